//! Passes: each carries out the plan for one resource, or scans the node, and writes what came of it.

mod group;
mod removal;
mod scan;
mod snapshot;
mod volume;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use slog::{Logger, debug, warn};

use crate::Args;
use crate::cluster::{ApiError, Change, Cluster, node_of};
use crate::devices::Device;
use crate::lvm::{Command, CommandError, Host, Inventory};
use crate::metrics::Metrics;
use crate::plan::cleanup::Erasure;
use crate::plan::{self, View};
use crate::queue::{Job, Queue};

/// A scan follows a change once the node has been quiet this long, so that it delays no burst of volumes.
const QUIET_BEFORE_SCAN: Duration = Duration::from_secs(1);
/// The first wait after losing a race for a resource.
const CONFLICT_WAIT: Duration = Duration::from_millis(10);

#[derive(Debug, thiserror::Error)]
enum PassError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Command(#[from] CommandError),
    #[error("{0} succeeded, but LVM shows no change")]
    NoEffect(&'static str),
    /// Something on the node must change first.
    #[error("{0}")]
    Blocked(String),
}

type Pass<T = ()> = Result<T, PassError>;

/// All that the agent knows, and the means to act on it.
pub struct Worker {
    args: Args,
    machine_id: String,
    cluster: Cluster,
    host: Host,
    metrics: Arc<Metrics>,
    log: Logger,
    queue: Queue,

    inventory: Inventory,
    devices: Vec<Device>,
    /// When the last good scan ended. Before the first, the empty inventory means nothing.
    scanned: Option<Instant>,
    scan_error: Option<CommandError>,
    /// Groups in which a command has run, or may have, since they were last read.
    unread: HashSet<String>,
    /// Whether this pass has read something that the groups' statuses should show.
    has_news: bool,
    /// By the UID of the LVMLogicalVolume.
    erasures: HashMap<String, Erasure>,
    /// What the last scan had to complain of, so that the next does not say it again.
    remarks: HashSet<String>,
}

impl Worker {
    pub fn new(
        args: &Args,
        machine_id: String,
        cluster: Cluster,
        host: Host,
        metrics: Arc<Metrics>,
        log: Logger,
    ) -> Self {
        let mut queue = Queue::default();
        queue.wake(Job::Scan);
        Self {
            args: args.clone(),
            machine_id,
            cluster,
            host,
            metrics,
            log,
            queue,
            inventory: Inventory::default(),
            devices: Vec::new(),
            scanned: None,
            scan_error: None,
            unread: HashSet::new(),
            has_news: false,
            erasures: HashMap::new(),
            remarks: HashSet::new(),
        }
    }

    pub fn readiness(&self) -> Result<(), String> {
        match self.cluster.resources.awaited() {
            Some(kind) => Err(format!("waiting for the list of {kind}")),
            None if self.scanned.is_none() || self.scan_error.is_some() => Err(self.why_not_scanned()),
            None => Ok(()),
        }
    }

    /// Takes in what a watcher saw. The echo of the agent's own write is no news, and starts nothing.
    pub fn absorb(&mut self, change: Change) {
        let resources = &mut self.cluster.resources;
        let (names, job): (_, fn(String) -> Job) = match change {
            Change::Device(update) => (resources.devices.absorb(update), |_| Job::Scan),
            Change::Filter(update) => (resources.filters.absorb(update), |_| Job::Scan),
            Change::Volume(update) => (resources.volumes.absorb(update), Job::Volume),
            Change::Snapshot(update) => (resources.snapshots.absorb(update), Job::Snapshot),
            Change::Group(update) => (resources.groups.absorb(update), Job::Group),
        };
        names.into_iter().for_each(|name| self.wake(job(name)));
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
            Job::Volume(name) => self.volume_pass(name).await,
            Job::Snapshot(name) => self.snapshot_pass(name).await,
        };
        if std::mem::take(&mut self.has_news) {
            self.report_groups(true).await;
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
            self.report_groups(false).await;
        }
    }

    fn view(&self) -> View<'_> {
        let (node, resources) = (&self.args.node, &self.cluster.resources);
        View { node, resources, inventory: &self.inventory, devices: &self.devices }
    }

    fn why_not_scanned(&self) -> String {
        self.scan_error.as_ref().map_or("waiting for the first scan".to_owned(), ToString::to_string)
    }

    /// Gives a turn to everything of this node's, and to what no node has. One that is in order costs no
    /// command and no write.
    fn nudge_volumes(&mut self) {
        let (resources, node) = (&self.cluster.resources, &self.args.node);
        for volume in resources.volumes.iter() {
            if resources
                .groups
                .get(&volume.spec.lvm_volume_group_name)
                .is_none_or(|group| node_of(group) == node)
            {
                self.queue.nudge(Job::Volume(volume.name_any()));
            }
        }
        for snapshot in resources.snapshots.iter() {
            if plan::snapshot::node(resources, snapshot).ok().is_none_or(|owner| owner == node) {
                self.queue.nudge(Job::Snapshot(snapshot.name_any()));
            }
        }
    }

    /// Runs a command that changes a group's volumes. Even one that fails may have done so.
    async fn change(&mut self, group: &str, command: Command) -> Pass {
        self.unread.insert(group.to_owned());
        self.host.run(command).await?;
        Ok(())
    }

    /// Creates or extends a volume, and reads just that one back, with the group's free space.
    async fn change_volume(&mut self, group: &str, volume: &str, command: Command) -> Pass {
        self.change(group, command).await?;
        let mut read = self.host.volume(group, volume).await?;
        let known = self.inventory.groups.iter().filter(|known| known.uuid == read.uuid);
        read.volumes
            .extend(known.flat_map(|known| &known.volumes).filter(|other| other.name != volume).cloned());
        self.record(read);
        self.scan_soon();
        Ok(())
    }

    async fn read_group(&mut self, group: &str) -> Pass {
        let read = self.host.group(group).await?;
        self.record(read);
        Ok(())
    }

    fn record(&mut self, mut group: crate::lvm::Group) {
        group.volumes.sort_by(|one, other| one.name.cmp(&other.name));
        self.unread.remove(&group.name);
        self.inventory.groups.retain(|known| known.name != group.name);
        self.inventory.groups.push(group);
        self.has_news = true;
    }

    fn scan_soon(&mut self) {
        let soon = Instant::now() + QUIET_BEFORE_SCAN;
        let regular = self.scanned.map_or(soon, |scanned| scanned + self.args.rescan_interval);
        // One that already waits for its turn keeps it, or a steady stream of volumes would starve it.
        if !self.queue.is_waiting(&Job::Scan) {
            self.queue.delay(Job::Scan, soon.min(regular));
        }
    }
}
