//! The true disks, and what the stand-in does to them and to the cluster as claims change.

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use headroom_cluster::quantity;
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::installation::{Installation, Site};
use super::resizer;
use crate::cluster::Cluster;
use crate::objects::{self, SELECTED_NODE, With, name_of, volume_name_of};

/// The default of external-provisioner's `--capacity-poll-interval`.
const POLL_EVERY: Duration = Duration::from_secs(60);

/// How slow the stand-in is. By default it does everything at once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Delays {
    /// From a claim's pinning to its volume resource.
    pub request: Duration,
    /// From there to the volume on disk and the claim's binding.
    pub provision: Duration,
    /// From a change on disk to its report, which shows the disk as it was then.
    pub report: Duration,
}

/// A node's disk as it truly is, whatever has been reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Disk {
    /// Its size in bytes.
    pub total: i64,
    /// The bytes that volumes take, rounded as the driver rounds them.
    pub used: i64,
}

/// A claim that was sent to a disk without room for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Overflow {
    /// The claim's name, without its namespace.
    pub claim: String,
    /// The node that it was pinned to.
    pub node: String,
}

/// When the disks are reported.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Manner {
    /// After each change, as the disk was then.
    NodeAgent,
    /// When a volume has been made, has failed or has been deleted, and once a minute, as the disk is when the report
    /// is sent. Volumes also grow, by external-resizer, which has nothing reported.
    ExternalProvisioner,
}

pub(super) struct Model {
    pub installation: Installation<Cluster>,
    pub is_binder_paused: watch::Sender<bool>,
    manner: Manner,
    delays: Delays,
    reports: mpsc::UnboundedSender<Report>,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub disks: BTreeMap<String, Disk>,
    /// By volume name. `None` while the volume is being made.
    pub volumes: HashMap<String, Option<Volume>>,
    pub overflows: Vec<Overflow>,
    pub unsent_reports: usize,
    pub errors: Vec<String>,
}

pub(super) struct Volume {
    node: String,
    bytes: i64,
    /// The largest size that it has been asked to have.
    wanted_bytes: i64,
    objects: Vec<Value>,
}

struct Report {
    due: Instant,
    node: String,
    /// `None` for the disk as it is when the report is sent.
    disk: Option<Disk>,
}

impl Model {
    pub fn start(
        installation: Installation<Cluster>,
        manner: Manner,
        delays: Delays,
        disks: Vec<(String, i64)>,
        tasks: &mut JoinSet<()>,
    ) -> Arc<Self> {
        let disks = disks.into_iter().map(|(node, total)| (node, Disk { total, used: 0 })).collect();
        let (reports, due_reports) = mpsc::unbounded_channel();
        let state = Mutex::new(State { disks, ..State::default() });
        let is_binder_paused = watch::Sender::new(false);
        let model = Arc::new(Self { installation, is_binder_paused, manner, delays, reports, state });
        tasks.spawn(model.clone().watch_claims());
        tasks.spawn(model.clone().send_reports(due_reports));
        if manner == Manner::ExternalProvisioner {
            tasks.spawn(model.clone().poll_capacity());
        }
        model
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn record(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.state().errors.push(format!("{error:#}"));
        }
    }

    pub fn change_disk(&self, state: &mut State, node: &str, change: impl FnOnce(&mut Disk)) -> Result<()> {
        let disk = state.disks.get_mut(node).with_context(|| format!("{node} has no disk"))?;
        change(disk);
        let changed = *disk;
        match self.manner {
            Manner::NodeAgent => self.queue_report(state, node, Some(changed)),
            Manner::ExternalProvisioner => Ok(()),
        }
    }

    /// Asks for a report, where a change alone brings none.
    fn refresh(&self, node: &str) -> Result<()> {
        match self.manner {
            Manner::NodeAgent => Ok(()),
            Manner::ExternalProvisioner => self.queue_report(&mut self.state(), node, None),
        }
    }

    pub fn refresh_all(&self) -> Result<()> {
        let nodes: Vec<String> = self.state().disks.keys().cloned().collect();
        nodes.iter().try_for_each(|node| self.refresh(node))
    }

    fn queue_report(&self, state: &mut State, node: &str, disk: Option<Disk>) -> Result<()> {
        state.unsent_reports += 1;
        let report = Report { due: Instant::now() + self.delays.report, node: node.into(), disk };
        self.reports.send(report).ok().context("the provisioner has stopped")
    }

    async fn poll_capacity(self: Arc<Self>) {
        loop {
            sleep(POLL_EVERY).await;
            self.record(self.refresh_all());
        }
    }

    async fn send_reports(self: Arc<Self>, mut reports: mpsc::UnboundedReceiver<Report>) {
        while let Some(Report { due, node, disk }) = reports.recv().await {
            sleep_until(due).await;
            let disk = disk.unwrap_or_else(|| self.state().disks[&node]);
            let site = Site::named_like(&node);
            self.record(self.installation.report(&site, disk.total, disk.total - disk.used).await);
            self.state().unsent_reports -= 1;
        }
    }

    async fn watch_claims(self: Arc<Self>) {
        let Installation { store: cluster, namespace, class, .. } = &self.installation;
        let claims = cluster.api("v1", "PersistentVolumeClaim", Some(namespace));
        let mut events = pin!(watcher(claims, watcher::Config::default()).default_backoff());
        let mut work = JoinSet::new();
        while let Some(event) = events.next().await {
            let (claim, is_deleted) = match event {
                Ok(watcher::Event::Apply(claim) | watcher::Event::InitApply(claim)) => (claim, false),
                Ok(watcher::Event::Delete(claim)) => (claim, true),
                _ => continue,
            };
            let claim = json!(claim).with(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim"}));
            if claim["spec"]["storageClassName"] != *class {
                continue;
            }
            let model = self.clone();
            if is_deleted {
                work.spawn(async move { model.record(model.remove(&claim).await) });
            } else if let Some(node) = self.take_on(&claim) {
                work.spawn(async move { model.record(model.provision(&claim, &node).await) });
            } else if let Some(growth) = self.take_on_growth(&claim) {
                work.spawn(async move { model.record(model.resize(&claim, growth).await) });
            }
            while work.try_join_next().is_some() {}
        }
    }

    /// The node of a claim that is pinned and not yet being served.
    fn take_on(&self, claim: &Value) -> Option<String> {
        let node = claim["metadata"]["annotations"][SELECTED_NODE].as_str()?;
        let (name, mut state) = (volume_name_of(claim), self.state());
        if !claim["spec"]["volumeName"].is_null() || state.volumes.contains_key(&name) {
            return None;
        }
        state.volumes.insert(name, None);
        Some(node.to_owned())
    }

    /// By how much a bound claim's volume is to grow, unless that is under way.
    fn take_on_growth(&self, claim: &Value) -> Option<i64> {
        if self.manner != Manner::ExternalProvisioner || claim["status"]["phase"] != "Bound" {
            return None;
        }
        let bytes = self.installation.driver.rounded(request_of(claim).ok()?);
        let mut state = self.state();
        let volume = state.volumes.get_mut(&volume_name_of(claim))?.as_mut()?;
        let growth = Some(bytes - volume.wanted_bytes).filter(|&growth| growth > 0)?;
        volume.wanted_bytes = bytes;
        Some(growth)
    }

    /// A growth that does not fit is recorded as an overflow, and stays in progress.
    async fn resize(&self, claim: &Value, growth: i64) -> Result<()> {
        let (cluster, name) = (&self.installation.store, volume_name_of(claim));
        resizer::mark_in_progress(cluster, claim).await?;
        let node = match self.state().volumes.get(&name) {
            Some(Some(volume)) => volume.node.clone(),
            _ => return Ok(()),
        };
        if !self.allocate(claim, &node, growth)? {
            return Ok(());
        }
        if let Some(Some(volume)) = self.state().volumes.get_mut(&name) {
            volume.bytes += growth;
        }
        resizer::mark_finished(cluster, claim).await
    }

    async fn provision(&self, claim: &Value, node: &str) -> Result<()> {
        let (installation, site) = (&self.installation, Site::named_like(node));
        let requested = request_of(claim)?;
        let bytes = installation.driver.rounded(requested);

        sleep(self.delays.request).await;
        let resource = installation.request_volume(claim, &site, requested).await?;
        sleep(self.delays.provision).await;
        if !self.allocate(claim, node, bytes)? {
            self.refresh_all()?;
            return self.give_up(claim, resource).await;
        }
        self.refresh(node)?;
        let objects = installation.deliver_volume(claim, &site, resource, bytes).await?;
        let persistent = objects.first().context("no PersistentVolume")?.clone();
        // Recorded before the binding, since a test may delete the claim as soon as it sees that.
        let volume = Volume { node: node.into(), bytes, wanted_bytes: bytes, objects };
        self.state().volumes.insert(volume_name_of(claim), Some(volume));

        self.until_binder_runs().await?;
        let present = installation.store.find(claim).await?;
        if present.is_some_and(|present| present["metadata"]["uid"] == claim["metadata"]["uid"]) {
            self.bind(claim, &persistent).await
        } else {
            self.remove(claim).await
        }
    }

    async fn until_binder_runs(&self) -> Result<()> {
        self.is_binder_paused.subscribe().wait_for(|is_paused| !is_paused).await?;
        Ok(())
    }

    /// The PersistentVolume controller's writes, in its order.
    pub async fn bind(&self, claim: &Value, volume: &Value) -> Result<()> {
        let cluster = &self.installation.store;
        let capacity = volume["spec"]["capacity"]["storage"].as_str().context("no capacity")?;
        cluster.patch_status(volume, json!({"phase": "Bound"})).await?;
        cluster.patch(claim, objects::bound_to(name_of(volume))).await?;
        cluster.patch_status(claim, objects::bound_status(capacity)).await.map(drop)
    }

    fn allocate(&self, claim: &Value, node: &str, bytes: i64) -> Result<bool> {
        let mut state = self.state();
        let fits = state.disks.get(node).is_some_and(|disk| disk.used + bytes <= disk.total);
        if fits {
            self.change_disk(&mut state, node, |disk| disk.used += bytes)?;
        } else {
            state.overflows.push(Overflow { claim: name_of(claim).into(), node: node.into() });
        }
        Ok(fits)
    }

    async fn give_up(&self, claim: &Value, resource: Option<Value>) -> Result<()> {
        let cluster = &self.installation.store;
        if let Some(resource) = resource {
            cluster.delete(&resource).await?;
        }
        self.state().volumes.remove(&volume_name_of(claim));
        cluster.patch(claim, json!({"metadata": {"annotations": {SELECTED_NODE: null}}})).await.map(drop)
    }

    async fn remove(&self, claim: &Value) -> Result<()> {
        // A volume is deleted only once the binder has released it.
        self.until_binder_runs().await?;
        let Some(Some(volume)) = self.state().volumes.remove(&volume_name_of(claim)) else { return Ok(()) };
        self.change_disk(&mut self.state(), &volume.node, |disk| disk.used -= volume.bytes)?;
        self.refresh(&volume.node)?;
        // The PersistentVolume goes last, so that whoever sees it gone knows that all is.
        for object in volume.objects.iter().rev() {
            self.installation.store.delete(object).await?;
        }
        Ok(())
    }
}

fn request_of(claim: &Value) -> Result<i64> {
    let size = claim["spec"]["resources"]["requests"]["storage"].as_str().context("no request")?;
    Ok(quantity::parse(size)?)
}
