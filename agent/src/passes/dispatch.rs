//! From what the watchers saw to jobs, and from each job to its pass and its next turn.

use std::time::{Duration, Instant};

use kube::ResourceExt;
use slog::{debug, warn};

use super::error::PassError;
use super::worker::Worker;
use crate::cluster::{ApiError, Change, node_of};
use crate::plan::group_status::Presence;
use crate::queue::Job;

/// The first wait after losing a race for a resource.
const CONFLICT_WAIT: Duration = Duration::from_millis(10);

impl Worker {
    /// Takes in what a watcher saw. The echo of the agent's own write is no news, and starts nothing.
    pub fn absorb(&mut self, change: Change) {
        let resources = &mut self.cluster.resources;
        let (names, job): (_, fn(String) -> Job) = match change {
            Change::Device(update) => (resources.devices.absorb(update), |_| Job::Scan),
            Change::Filter(update) => (resources.filters.absorb(update), |_| Job::Scan),
            Change::Volume(update) => (resources.volumes.absorb(update), Job::Volume),
            Change::Snapshot(update) => (resources.snapshots.absorb(update), Job::Snapshot),
            Change::Group(update) => (resources.groups.absorb(update), Job::Group),
            Change::Set(update) => (resources.sets.absorb(update), Job::Set),
            Change::OwnNode(update) => {
                if !resources.own_node.absorb(update).is_empty() {
                    self.nudge_sets();
                }
                return;
            }
        };
        names.into_iter().for_each(|name| self.wake(job(name)));
    }

    pub fn set_presence(&mut self, presence: Presence) {
        self.presence = presence;
        for group in self.cluster.resources.groups_on(&self.args.node) {
            self.queue.nudge(Job::Group(group.name_any()));
        }
    }

    fn wake(&mut self, job: Job) {
        let is_elsewhere = matches!(&job, Job::Group(name)
            if self.cluster.resources.groups.get(name).is_some_and(|group| node_of(group) != self.args.node));
        if !is_elsewhere {
            self.queue.wake(job);
        }
    }

    /// The jobs of the objects that a direct read found changed.
    fn corrected_jobs(&mut self) -> Vec<Job> {
        let resources = &mut self.cluster.resources;
        let scans = [resources.devices.take_corrected(), resources.filters.take_corrected()].concat();
        (scans.into_iter().map(|_| Job::Scan))
            .chain(resources.groups.take_corrected().into_iter().map(Job::Group))
            .chain(resources.volumes.take_corrected().into_iter().map(Job::Volume))
            .chain(resources.snapshots.take_corrected().into_iter().map(Job::Snapshot))
            .chain(resources.sets.take_corrected().into_iter().map(Job::Set))
            .collect()
    }

    pub fn next_job(&mut self) -> Option<Job> {
        self.metrics.queue_depth.set(self.queue.depth() as i64);
        self.cluster.resources.awaited().is_none().then(|| self.queue.pop(Instant::now()))?
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.queue.next_due()
    }

    pub async fn run(&mut self, job: Job) {
        let result = match &job {
            Job::Scan => self.scan_pass().await,
            Job::Group(name) => self.group_pass(name).await,
            Job::Set(name) => self.set_pass(name).await,
            Job::Volume(name) => self.volume_pass(name).await,
            Job::Snapshot(name) => self.snapshot_pass(name).await,
        };
        if std::mem::take(&mut self.has_news) {
            self.report_groups().await;
        }
        let (kind, name) = job.kind_and_name();
        let outcome = match result {
            Ok(()) => {
                self.queue.succeeded(&job);
                "ok"
            }
            Err(PassError::Api(ApiError::Outdated)) => {
                self.queue.failed(job.clone(), CONFLICT_WAIT, Instant::now());
                debug!(self.log, "changed meanwhile; trying again"; "kind" => kind, "name" => name);
                "conflict"
            }
            Err(error) => {
                let wait = self.queue.failed(job.clone(), self.args.retry_interval, Instant::now());
                warn!(self.log, "failed; will try again";
                    "kind" => kind, "name" => name, "error" => %error, "retry_in" => ?wait);
                "failed"
            }
        };
        self.metrics.count_pass(kind, outcome);
        for corrected in self.corrected_jobs() {
            // The loser of a race keeps its short wait.
            if corrected != job || outcome != "conflict" {
                self.wake(corrected);
            }
        }
    }

    /// Marks the node's groups as unserved, so that no new volume is sent here.
    pub async fn sign_off(&mut self) {
        if self.scanned.is_some() && !self.args.external_controller {
            self.presence = Presence::Stopped;
            self.report_groups().await;
        }
    }
}
