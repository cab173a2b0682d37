//! The pass over an LVMLogicalVolume.

use std::rc::Rc;

use headroom_cluster::resources::{LVMLogicalVolume, LVMVolumeGroup, VolumePhase, ZEROED_CONDITION};
use kube::ResourceExt;

use super::error::{Pass, PassError};
use super::worker::Worker;
use crate::cluster::{Kind, node_of};
use crate::plan::obstacle::Obstacle;
use crate::plan::ownership;
use crate::plan::volume::{self, VolumePlan};
use crate::plan::zeroing::{self, ZeroStep};
use crate::queue::Job;
use crate::{conditions, size};

impl Worker {
    pub(super) async fn volume_pass(&mut self, name: &str) -> Pass {
        let Some(mut resource) = self.cluster.resources.volumes.get(name).cloned() else {
            self.zeroed_bytes.remove(name);
            return Ok(());
        };
        if resource.is_deleted() && !(resource.has_finalizer() && resource.is_due_for_removal()) {
            return Ok(());
        }
        let Some(parent) = self.cluster.resources.groups.get(&resource.spec.lvm_volume_group_name).cloned()
        else {
            return self.volume_without_group(&mut resource).await;
        };
        if node_of(&parent) != self.args.node {
            return Ok(());
        }
        let result = match resource.is_deleted() {
            true => self.remove_volume(&parent, &mut resource).await,
            false => self.apply_volume(&parent, &mut resource).await,
        };
        if let Err(error) = &result
            && !matches!(error, PassError::Api(_))
        {
            self.set_volume_phase(&mut resource, VolumePhase::Failed, &error.to_string()).await?;
        }
        result
    }

    /// No node is responsible, so every agent does this. They all write the same, and only the first need.
    async fn volume_without_group(&mut self, resource: &mut Rc<LVMLogicalVolume>) -> Pass {
        let group = resource.spec.lvm_volume_group_name.clone();
        let reason = format!("LVMVolumeGroup {group} not found");
        let edited = with_phase(resource, VolumePhase::Failed, &reason, &reason);
        if resource.is_deleted() || edited != **resource {
            self.cluster.confirm_absent::<LVMVolumeGroup>(&group).await?;
        }
        match resource.is_deleted() {
            true => Ok(self.cluster.remove_finalizer(resource).await?),
            false => Ok(self.cluster.write_status(resource, edited).await?),
        }
    }

    async fn apply_volume(&mut self, parent: &LVMVolumeGroup, resource: &mut Rc<LVMLogicalVolume>) -> Pass {
        let (group, name) = (&parent.spec.vg_name, resource.spec.lv_name.clone());
        let (mut is_fresh, mut done) = (false, None);
        let mut zero_steps = Vec::new();
        loop {
            let phase = resource.status.as_ref().and_then(|status| status.phase);
            let plan = match self.scanned {
                Some(_) => volume::apply(self.view(), parent, resource),
                None => Err(Obstacle::waiting(self.why_not_scanned())),
            };
            // Creating needs no read first: if the inventory is out of date, LVM refuses.
            let needs_reading = match &plan {
                Ok(VolumePlan::Create(_)) => self.unread.contains(group),
                Ok(VolumePlan::Zero(ZeroStep::Create(_))) => {
                    self.unread.contains(group) || ownership::was_created(resource)
                }
                Ok(
                    VolumePlan::Adopt(_)
                    | VolumePlan::Activate(_)
                    | VolumePlan::Extend(_)
                    | VolumePlan::Zero(_),
                ) => true,
                Ok(VolumePlan::Created { .. }) => !ownership::was_created(resource),
                Err(Obstacle::Gone) => phase != Some(VolumePhase::Failed),
                _ => false,
            };
            let (command, progress) = match plan {
                _ if needs_reading && !is_fresh => {
                    self.read_group(group).await?;
                    is_fresh = true;
                    continue;
                }
                Ok(VolumePlan::Zero(step)) if zero_steps.contains(&step) => {
                    return Err(PassError::NoEffect("a step of zeroing"));
                }
                Ok(VolumePlan::Zero(step)) => {
                    zero_steps.push(step.clone());
                    if !self.take_zero_step(group, resource, step).await? {
                        self.queue.wake(Job::Volume(resource.name_any()));
                        return Ok(());
                    }
                    is_fresh = true;
                    continue;
                }
                Ok(VolumePlan::Adopt(command) | VolumePlan::Activate(command))
                    if phase == Some(VolumePhase::Created) =>
                {
                    (command, VolumePhase::Created)
                }
                Ok(
                    VolumePlan::Create(command) | VolumePlan::Adopt(command) | VolumePlan::Activate(command),
                ) => (command, VolumePhase::Pending),
                Ok(VolumePlan::Extend(command)) => (command, VolumePhase::Resizing),
                Ok(VolumePlan::Created { bytes }) => return self.volume_created(resource, bytes).await,
                // That the group cannot be seen just now says nothing about the volume.
                Err(Obstacle::Waiting(_)) if phase == Some(VolumePhase::Created) => return Ok(()),
                Err(obstacle) => {
                    let is_waiting = matches!(obstacle, Obstacle::Waiting(_));
                    let phase = if is_waiting { VolumePhase::Pending } else { VolumePhase::Failed };
                    let edited = with_phase(resource, phase, obstacle.reason(), &obstacle.message());
                    return Ok(self.cluster.write_status(resource, edited).await?);
                }
            };
            if done.replace(command.clone()).as_ref() == Some(&command) {
                return Err(PassError::NoEffect(command.name));
            }
            // First the finalizer: killed after the command, the agent must still hear of a deletion.
            self.cluster.add_finalizer(resource).await?;
            self.set_volume_progress(resource, progress).await?;
            if let Err(error) = self.change_volume(group, &name, command).await {
                // "Already exists" only means that the inventory was out of date.
                if is_fresh || !self.turns_out_to_exist(group, &name).await {
                    return Err(error);
                }
            }
            is_fresh = true;
        }
    }

    async fn turns_out_to_exist(&mut self, group: &str, volume: &str) -> bool {
        self.read_group(group).await.is_ok()
            && self.inventory.groups.iter().any(|read| read.name == group && read.volume(volume).is_some())
    }

    async fn volume_created(&mut self, resource: &mut Rc<LVMLogicalVolume>, bytes: i64) -> Pass {
        self.cluster.add_finalizer(resource).await?;
        let mut edited = with_phase(resource, VolumePhase::Created, "", "");
        let status = edited.status.get_or_insert_default();
        status.actual_size = size::format(bytes);
        status.contiguous = ownership::is_contiguous(resource).then_some(true);
        if zeroing::is_zeroed(resource) && !ownership::was_created(resource) {
            conditions::set(
                &mut status.conditions,
                ZEROED_CONDITION,
                true,
                "Annotated",
                "",
                resource.metadata.generation,
            );
        }
        Ok(self.cluster.write_status(resource, edited).await?)
    }

    /// A failure of the present spec stays on show until its retry succeeds.
    pub(super) async fn set_volume_progress(
        &mut self,
        resource: &mut Rc<LVMLogicalVolume>,
        phase: VolumePhase,
    ) -> Pass {
        let is_retry = resource.status.as_ref().is_some_and(|status| {
            status.phase == Some(VolumePhase::Failed)
                && status.observed_generation == resource.metadata.generation
        });
        if is_retry { Ok(()) } else { self.set_volume_phase(resource, phase, "").await }
    }

    pub(super) async fn set_volume_phase(
        &mut self,
        resource: &mut Rc<LVMLogicalVolume>,
        phase: VolumePhase,
        reason: &str,
    ) -> Pass {
        let edited = with_phase(resource, phase, reason, reason);
        Ok(self.cluster.write_status(resource, edited).await?)
    }
}

fn with_phase(
    resource: &LVMLogicalVolume,
    phase: VolumePhase,
    reason: &str,
    message: &str,
) -> LVMLogicalVolume {
    let (mut edited, generation) = (resource.clone(), resource.metadata.generation);
    let status = edited.status.get_or_insert_default();
    (status.phase, status.reason, status.observed_generation) = (Some(phase), reason.to_owned(), generation);
    let summary = match phase {
        VolumePhase::Created => "Reconciled",
        VolumePhase::Pending => "Pending",
        VolumePhase::Resizing => "Resizing",
        VolumePhase::Cleaning => "Cleaning",
        VolumePhase::Failed => "ReconcileFailed",
    };
    conditions::set(
        &mut status.conditions,
        "Ready",
        phase == VolumePhase::Created,
        summary,
        message,
        generation,
    );
    edited
}
