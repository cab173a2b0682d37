//! NodePublishVolume and NodeUnpublishVolume.

use bpfman_csi::v1 as csi;

use super::Node;
use super::host::Sight;
use crate::failure::{Failure, Outcome};
use crate::plan::mounts::{Device, Table};
use crate::plan::request::{Access, absolute_path, required};
use crate::plan::{command, publish};

impl Node {
    pub(super) async fn publish(
        &self,
        request: &csi::NodePublishVolumeRequest,
    ) -> Outcome<csi::NodePublishVolumeResponse> {
        let id = required("volume_id", &request.volume_id)?;
        let target = absolute_path("target_path", &request.target_path)?;
        let mut access = Access::read(request.volume_capability.as_ref())?;
        access.is_read_only |= request.readonly;
        let staging = absolute_path("staging_target_path", &request.staging_target_path)?;
        let device_path = self.device_path(id).await?;
        let Sight { device, table, paths: [staging, target] } =
            self.host.look(Some(&device_path), [staging, target]).await?;
        let device = device.ok_or_else(|| Failure::precondition(format!("there is no {device_path}")))?;
        for command in publish::commands(&table, &device, &access, &staging, &target)? {
            self.host.run(&command).await?;
        }
        Ok(csi::NodePublishVolumeResponse {})
    }

    pub(super) async fn unpublish(
        &self,
        request: &csi::NodeUnpublishVolumeRequest,
    ) -> Outcome<csi::NodeUnpublishVolumeResponse> {
        let id = required("volume_id", &request.volume_id)?;
        let target = absolute_path("target_path", &request.target_path)?;
        let device_path = self.device_path_if_any(id).await?;
        let Sight { device, table, paths: [target] } =
            self.host.look(device_path.as_deref(), [target]).await?;
        self.unmount(&table, device.as_ref(), &target).await?;
        self.host.run(&command::remove(&target)).await?;
        Ok(csi::NodeUnpublishVolumeResponse {})
    }

    /// Leaves alone what is known to be another volume. With no device to compare with, the kubelet's word counts.
    pub(super) async fn unmount(&self, table: &Table, device: Option<&Device>, path: &str) -> Outcome {
        for mount in table.mounts.iter().rev().filter(|mount| mount.target == path) {
            if device.is_some_and(|device| !device.is_in(mount)) {
                return Err(Failure::precondition(format!("something else is mounted at {path}")));
            }
            self.host.run(&command::unmount(path)).await?;
        }
        Ok(())
    }
}
