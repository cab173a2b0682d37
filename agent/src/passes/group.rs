//! The pass over an LVMVolumeGroup.

use std::rc::Rc;

use headroom_cluster::names;
use headroom_cluster::resources::LVMVolumeGroup;
use kube::ResourceExt;
use serde_json::{Map, Value, json};
use slog::{debug, warn};

use super::error::{Pass, PassError};
use super::worker::Worker;
use crate::cluster::{ApiError, Kind, node_of};
use crate::conditions;
use crate::devices::{Device, labels};
use crate::lvm::command;
use crate::plan::group::{self, Step};
use crate::plan::group_status;
use crate::queue::Job;

/// A label by which a person or the central controller asks for a pass.
const UPDATE_TRIGGER: &str = "storage.deckhouse.io/update-trigger";

impl Worker {
    pub(super) async fn group_pass(&mut self, name: &str) -> Pass {
        let resource = self.cluster.resources.groups.get(name).cloned();
        let Some(mut resource) = resource.filter(|resource| node_of(resource) == self.args.node) else {
            self.nudge_volumes();
            return Ok(());
        };
        if resource.is_deleted() && !resource.has_finalizer() {
            return Ok(());
        }
        let is_new = applied(&resource).is_none_or(|(_, is_current)| !is_current);
        let mut is_fresh = is_new || self.scanned.is_none() || resource.labels().contains_key(UPDATE_TRIGGER);
        self.label(&mut resource).await?;
        if is_fresh {
            self.rescan().await?;
        }
        let plan = if resource.is_deleted() { group::remove } else { group::apply };
        let mut done = Vec::new();
        loop {
            match plan(self.view(), &resource) {
                Err(refusal) => {
                    break self.set_applied(&mut resource, refusal.reason, &refusal.message).await?;
                }
                Ok(None) if !resource.is_deleted() => {
                    break self.set_applied(&mut resource, "Applied", "").await?;
                }
                // Nothing is changed or let go on the strength of an old scan.
                Ok(_) if !is_fresh => {}
                Ok(None) => break self.cluster.remove_finalizer(&mut resource).await?,
                Ok(Some(step)) => {
                    self.check_takes(&mut resource, &step).await?;
                    self.announce(&mut resource).await?;
                    let result = match done.contains(&step.command) {
                        true => Err(PassError::NoEffect(step.command.name)),
                        false => self.take_step(&resource, &step).await,
                    };
                    if let Err(error) = result {
                        self.set_applied(&mut resource, step.failure_reason, &error.to_string()).await?;
                        return Err(error);
                    }
                    done.push(step.command);
                }
            }
            self.rescan().await?;
            is_fresh = true;
        }
        if is_fresh {
            self.nudge_volumes();
        }
        Ok(())
    }

    async fn label(&mut self, resource: &mut Rc<LVMVolumeGroup>) -> Pass {
        self.cluster.add_finalizer(resource).await?;
        let (name, mut changes) = (resource.name_any(), Map::new());
        if names::is_label_value(&name) && resource.labels().get(labels::NAME) != Some(&name) {
            changes.insert(labels::NAME.to_owned(), name.into());
        }
        if resource.labels().contains_key(UPDATE_TRIGGER) {
            changes.insert(UPDATE_TRIGGER.to_owned(), Value::Null);
        }
        if !changes.is_empty() {
            self.cluster.patch_metadata(resource, json!({"labels": changes})).await?;
        }
        Ok(())
    }

    /// Says that work is under way. A failure stays on show until its retry succeeds.
    async fn announce(&mut self, resource: &mut Rc<LVMVolumeGroup>) -> Pass {
        let idle = ["Applied", "ValidationFailed", "NoBlockDevices"];
        if applied(resource).is_some_and(|(reason, is_current)| is_current && !idle.contains(&reason)) {
            // Before a removal, this records the physical volumes: afterwards nothing else names them.
            let edited = (**resource).clone();
            return Ok(self.report_group(resource, edited).await?);
        }
        let reason = match self.view().existing_group_of(resource) {
            _ if resource.is_deleted() => "Terminating",
            Ok(_) => "Updating",
            Err(_) => "Creating",
        };
        self.set_applied(resource, reason, "").await
    }

    /// A disk that is refused changes nothing, so a group that works stays Ready.
    async fn check_takes(&mut self, resource: &mut Rc<LVMVolumeGroup>, step: &Step) -> Pass {
        for device in &step.takes {
            if let Err(error) = self.check_blank(device).await {
                self.set_applied(resource, "ValidationFailed", &error.to_string()).await?;
                return Err(error);
            }
        }
        Ok(())
    }

    async fn take_step(&mut self, resource: &LVMVolumeGroup, step: &Step) -> Pass {
        self.change(&resource.spec.vg_name, step.command.clone()).await?;
        let taken = step.takes.iter().map(|device| device.status.path.clone());
        let relabelled: Vec<_> = taken.chain(step.frees.iter().cloned()).collect();
        for command in command::refresh_udev(&relabelled).into_iter().filter(|_| !relabelled.is_empty()) {
            if let Err(error) = self.host.run(command).await {
                debug!(self.log, "udev was not refreshed"; "error" => %error);
            }
        }
        Ok(())
    }

    /// lsblk misses what udev has not seen, and a partition table with no partitions.
    async fn check_blank(&self, device: &Device) -> Pass {
        let path = &device.status.path;
        let found = self.host.run(command::signatures(path)).await?;
        match found.split_whitespace().find(|signature| *signature != device.status.fs_type) {
            None => Ok(()),
            Some(signature) => {
                Err(PassError::DeviceNotBlank { path: path.clone(), signature: signature.to_owned() })
            }
        }
    }

    async fn set_applied(&mut self, resource: &mut Rc<LVMVolumeGroup>, reason: &str, message: &str) -> Pass {
        let mut edited = (**resource).clone();
        group_status::set_condition(&mut edited, group_status::APPLIED, reason == "Applied", reason, message);
        Ok(self.report_group(resource, edited).await?)
    }

    /// Brings the status of each of the node's groups in line with the inventory.
    pub(super) async fn report_groups(&mut self) {
        self.metrics.set_thin_pools(&self.inventory);
        let groups = self.cluster.resources.groups_on(&self.args.node).filter(|group| group.has_finalizer());
        for mut resource in groups.cloned().collect::<Vec<_>>() {
            let edited = (*resource).clone();
            if let Err(error) = self.report_group(&mut resource, edited).await {
                if !matches!(error, ApiError::Outdated) {
                    warn!(self.log, "cannot report a group"; "name" => resource.name_any(), "error" => %error);
                }
                self.queue.nudge(Job::Group(resource.name_any()));
            }
        }
    }

    async fn report_group(
        &mut self,
        resource: &mut Rc<LVMVolumeGroup>,
        mut edited: LVMVolumeGroup,
    ) -> Result<(), ApiError> {
        match &self.scan_error {
            Some(error) => {
                group_status::set_condition(
                    &mut edited,
                    group_status::VG_READY,
                    false,
                    "ScanFailed",
                    &error.to_string(),
                );
            }
            None => group_status::observe(self.view(), &mut edited),
        }
        if !self.args.external_controller {
            group_status::summarise(&mut edited, &self.presence);
        }
        self.cluster.write_status(resource, edited).await
    }
}

/// The reason of the VGConfigurationApplied condition, and whether it is about the present spec.
fn applied(resource: &LVMVolumeGroup) -> Option<(&str, bool)> {
    let condition = conditions::find(&resource.status.as_ref()?.conditions, group_status::APPLIED)?;
    Some((&condition.reason, condition.observed_generation == resource.metadata.generation))
}
