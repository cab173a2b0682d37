//! The state that the passes share, and the steps that several of them take.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use slog::Logger;

use super::error::{NotReady, Pass};
use crate::args::Args;
use crate::cluster::{Cluster, node_of};
use crate::devices::Device;
use crate::lvm::{Command, CommandError, Host, Inventory};
use crate::metrics::Metrics;
use crate::plan;
use crate::plan::cleanup::Erasure;
use crate::plan::group_status::Presence;
use crate::plan::view::View;
use crate::queue::{Job, Queue};

/// A scan follows a change once the node has been quiet this long, so that it delays no burst of volumes.
const QUIET_BEFORE_SCAN: Duration = Duration::from_secs(1);

/// How long erasing or zeroing goes on before the other resources get their turn.
pub(super) const LONG_WORK_TURN: Duration = Duration::from_secs(2);

/// All that the agent knows, and the means to act on it.
pub struct Worker {
    pub(super) args: Args,
    pub(super) machine_id: String,
    pub(super) cluster: Cluster,
    pub(super) host: Host,
    pub(super) metrics: Arc<Metrics>,
    pub(super) log: Logger,
    pub(super) queue: Queue,
    pub(super) presence: Presence,

    pub(super) inventory: Inventory,
    pub(super) devices: Vec<Device>,
    /// When the last good scan ended. Before the first, the empty inventory means nothing.
    pub(super) scanned: Option<Instant>,
    pub(super) scan_error: Option<CommandError>,
    /// Groups in which a command has run, or may have, since they were last read.
    pub(super) unread: HashSet<String>,
    /// Whether this pass has read something that the groups' statuses should show.
    pub(super) has_news: bool,
    /// By the UID of the LVMLogicalVolume.
    pub(super) erasures: HashMap<String, Erasure>,
    /// How much of each LVMLogicalVolume's blank is zeroed. It is not saved: after a restart zeroing begins again.
    pub(super) zeroed_bytes: HashMap<String, i64>,
    /// What the last scan had to complain of, so that the next does not say it again.
    pub(super) remarks: HashSet<String>,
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
            presence: Presence::Running,
            inventory: Inventory::default(),
            devices: Vec::new(),
            scanned: None,
            scan_error: None,
            unread: HashSet::new(),
            has_news: false,
            erasures: HashMap::new(),
            zeroed_bytes: HashMap::new(),
            remarks: HashSet::new(),
        }
    }

    pub fn readiness(&self) -> Result<(), NotReady> {
        match self.cluster.resources.awaited() {
            Some(kind) => Err(NotReady::Listing(kind)),
            None if self.scanned.is_none() || self.scan_error.is_some() => Err(self.why_not_scanned()),
            None => Ok(()),
        }
    }

    pub(super) fn view(&self) -> View<'_> {
        let (node, resources) = (&self.args.node, &self.cluster.resources);
        View { node, resources, inventory: &self.inventory, devices: &self.devices }
    }

    pub(super) fn why_not_scanned(&self) -> NotReady {
        self.scan_error.clone().map_or(NotReady::FirstScan, NotReady::ScanFailed)
    }

    /// Gives a turn to everything of this node's, and to what no node has. One that is in order costs no
    /// command and no write.
    pub(super) fn nudge_volumes(&mut self) {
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
    pub(super) async fn change(&mut self, group: &str, command: Command) -> Pass {
        self.unread.insert(group.to_owned());
        self.host.run(command).await?;
        Ok(())
    }

    /// Creates or extends a volume, and reads just that one back, with the group's free space.
    pub(super) async fn change_volume(&mut self, group: &str, volume: &str, command: Command) -> Pass {
        self.change(group, command).await?;
        let mut read = self.host.volume(group, volume).await?;
        let known = self.inventory.groups.iter().filter(|known| known.uuid == read.uuid);
        read.volumes
            .extend(known.flat_map(|known| &known.volumes).filter(|other| other.name != volume).cloned());
        self.record(read);
        self.scan_soon();
        Ok(())
    }

    pub(super) async fn read_group(&mut self, group: &str) -> Pass {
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

    pub(super) fn scan_soon(&mut self) {
        let soon = Instant::now() + QUIET_BEFORE_SCAN;
        let regular = self.scanned.map_or(soon, |scanned| scanned + self.args.rescan_interval);
        // One that already waits for its turn keeps it, or a steady stream of volumes would starve it.
        if !self.queue.is_waiting(&Job::Scan) {
            self.queue.delay(Job::Scan, soon.min(regular));
        }
    }
}
