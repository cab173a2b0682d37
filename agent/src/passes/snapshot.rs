//! The pass over an LVMLogicalVolumeSnapshot.

use std::rc::Rc;

use headroom_cluster::resources::{
    LVMLogicalVolume, LVMLogicalVolumeSnapshot, LVMVolumeGroup, SnapshotPhase,
};

use super::error::{Pass, PassError};
use super::worker::Worker;
use crate::cluster::Kind;
use crate::plan::obstacle::Obstacle;
use crate::plan::snapshot::{self, Missing, SnapshotPlan};
use crate::plan::{ownership, snapshot_place};
use crate::{conditions, lvm, size};

type Snapshot = LVMLogicalVolumeSnapshot;

impl Worker {
    pub(super) async fn snapshot_pass(&mut self, name: &str) -> Pass {
        let Some(mut resource) = self.cluster.resources.snapshots.get(name).cloned() else { return Ok(()) };
        if resource.is_deleted() && !(resource.has_finalizer() && resource.is_due_for_removal()) {
            return Ok(());
        }
        let result =
            match snapshot::node(&self.cluster.resources, &resource).map(|node| node == self.args.node) {
                // The location is written before anything is made, so there is nothing to remove.
                _ if resource.is_deleted() && snapshot_place::location(&resource).is_none() => {
                    return Ok(self.cluster.remove_finalizer(&mut resource).await?);
                }
                Ok(false) => return Ok(()),
                Ok(true) if resource.is_deleted() => self.remove_snapshot(&mut resource).await,
                Ok(true) => self.apply_snapshot(&mut resource).await,
                Err(_) => self.snapshot_without_node(&mut resource).await,
            };
        if let Err(error) = &result
            && !matches!(error, PassError::Api(_))
        {
            let edited = with_obstacle(&resource, &Obstacle::waiting(error));
            self.cluster.write_status(&mut resource, edited).await?;
        }
        result
    }

    /// Every agent does this, as for a volume without a group.
    async fn snapshot_without_node(&mut self, resource: &mut Rc<Snapshot>) -> Pass {
        let Err(missing) = snapshot::node(&self.cluster.resources, resource) else { return Ok(()) };
        let edited = with_obstacle(resource, &missing.obstacle());
        match missing {
            _ if edited == **resource => {}
            Missing::Volume(name) => self.cluster.confirm_absent::<LVMLogicalVolume>(&name).await?,
            Missing::Group(name) => self.cluster.confirm_absent::<LVMVolumeGroup>(&name).await?,
        }
        Ok(self.cluster.write_status(resource, edited).await?)
    }

    async fn apply_snapshot(&mut self, resource: &mut Rc<Snapshot>) -> Pass {
        let (mut is_fresh, mut has_run) = (false, false);
        loop {
            let status = resource.status.clone().unwrap_or_default();
            let plan = match self.scanned {
                Some(_) => snapshot::apply(self.view(), resource),
                None => Err(Obstacle::waiting(self.why_not_scanned())),
            };
            match plan {
                Ok(SnapshotPlan::Create { group, .. }) if !is_fresh && self.unread.contains(&group) => {
                    self.read_group(&group).await?
                }
                Ok(SnapshotPlan::Created { group, .. }) if !is_fresh && status.size.is_empty() => {
                    self.read_group(&group).await?
                }
                Ok(SnapshotPlan::Create { command, .. }) if has_run => {
                    return Err(PassError::NoEffect(command.name));
                }
                Ok(SnapshotPlan::Create { command, group, source }) => {
                    let mut edited =
                        with_phase(resource, SnapshotPhase::Pending, &status.reason, &status.reason);
                    let status = edited.status.get_or_insert_default();
                    (status.node_name, status.vg_name) = (self.args.node.clone(), group.clone());
                    status.source_lv_name = source;
                    self.cluster.write_status(resource, edited).await?;
                    self.cluster.add_finalizer(resource).await?;
                    self.change_volume(&group, &snapshot_place::volume_name(resource), command).await?;
                    has_run = true;
                }
                Ok(SnapshotPlan::Created { group, bytes, used }) => {
                    let mut edited = with_phase(resource, SnapshotPhase::Created, "", "");
                    let status = edited.status.get_or_insert_default();
                    (status.node_name, status.vg_name) = (self.args.node.clone(), group);
                    if status.size.is_empty() {
                        (status.size, status.used_size) = (size::format(bytes), size::format(used));
                    }
                    self.cluster.write_status(resource, edited).await?;
                    return Ok(self.cluster.add_finalizer(resource).await?);
                }
                Err(Obstacle::Gone) if !is_fresh && status.phase != Some(SnapshotPhase::Failed) => {
                    self.read_group(&status.vg_name).await?;
                }
                Err(Obstacle::Waiting(_)) if status.phase == Some(SnapshotPhase::Created) => return Ok(()),
                Err(obstacle) => {
                    let edited = with_obstacle(resource, &obstacle);
                    return Ok(self.cluster.write_status(resource, edited).await?);
                }
            }
            is_fresh = true;
        }
    }

    async fn remove_snapshot(&mut self, resource: &mut Rc<Snapshot>) -> Pass {
        let name = snapshot_place::location(resource).unwrap_or_default().1.to_owned();
        let parent =
            self.cluster.resources.groups_on(&self.args.node).any(|group| group.spec.vg_name == name);
        let is_listed = self.inventory.groups.iter().any(|group| group.name == name);
        // A group that is lost for good lets its snapshots go once its own resource has been deleted.
        if parent || is_listed || self.scanned.is_none() {
            lvm::check_name("actualVGNameOnTheNode", &name)?;
            self.read_group(&name).await?;
            let group = self.inventory.groups.iter().find(|group| group.name == name && group.is_managed());
            if let Some((group, own)) =
                group.and_then(|group| Some((group, snapshot_place::own_volume(resource, group)?)))
            {
                ownership::check_no_dependants(group, own)?;
                self.remove(&name, &snapshot_place::volume_name(resource)).await?;
            }
        }
        Ok(self.cluster.remove_finalizer(resource).await?)
    }
}

fn with_obstacle(resource: &Snapshot, obstacle: &Obstacle) -> Snapshot {
    let phase = match obstacle {
        Obstacle::Waiting(_) | Obstacle::NoSpace { .. } | Obstacle::PoolFull(_) => SnapshotPhase::Pending,
        Obstacle::Invalid(_) | Obstacle::Gone => SnapshotPhase::Failed,
    };
    with_phase(resource, phase, obstacle.reason(), &obstacle.message())
}

fn with_phase(resource: &Snapshot, phase: SnapshotPhase, reason: &str, message: &str) -> Snapshot {
    let (mut edited, generation) = (resource.clone(), resource.metadata.generation);
    let status = edited.status.get_or_insert_default();
    (status.phase, status.reason, status.observed_generation) = (Some(phase), reason.to_owned(), generation);
    let summary = match phase {
        SnapshotPhase::Created => "Reconciled",
        SnapshotPhase::Pending => "Pending",
        SnapshotPhase::Failed => "ReconcileFailed",
    };
    conditions::set(
        &mut status.conditions,
        "Ready",
        phase == SnapshotPhase::Created,
        summary,
        message,
        generation,
    );
    edited
}
