//! NodeExpandVolume and NodeGetVolumeStats.

use bpfman_csi::v1::volume_usage::Unit;
use bpfman_csi::v1::{self as csi, VolumeUsage};
use tonic::Code;

use super::Node;
use super::host::Sight;
use crate::failure::{Failure, Outcome};
use crate::plan::command;
use crate::plan::mounts::{Device, Mount, Table};
use crate::plan::request::{Sizes, required};

impl Node {
    pub(super) async fn expand(
        &self,
        request: &csi::NodeExpandVolumeRequest,
    ) -> Outcome<csi::NodeExpandVolumeResponse> {
        let (device, mount, table) = self.mounted(&request.volume_id, &request.volume_path).await?;
        let sizes = Sizes::read(request.capacity_range.as_ref())?;
        let [capacity_bytes] = self.host.numbers(&command::device_bytes(&device.path)).await?;
        if capacity_bytes < sizes.least {
            let message = format!("{} has {capacity_bytes} bytes, and not yet {}", device.path, sizes.least);
            return Err(Failure::new(Code::Unavailable, message));
        }
        if device.is_filesystem_of(&mount) {
            // The pod's own path may be read-only.
            let writable = table.mounts.iter().find(|it| device.is_filesystem_of(it) && !it.is_read_only());
            let writable = writable
                .ok_or_else(|| Failure::precondition("it is mounted read-only, so it cannot grow"))?;
            self.host.run(&command::grow(mount.fstype.parse()?, &device.path, &writable.target)).await?;
        }
        Ok(csi::NodeExpandVolumeResponse { capacity_bytes })
    }

    pub(super) async fn statistics(
        &self,
        request: &csi::NodeGetVolumeStatsRequest,
    ) -> Outcome<csi::NodeGetVolumeStatsResponse> {
        let (device, mount, _) = self.mounted(&request.volume_id, &request.volume_path).await?;
        let of = |unit: Unit, [total, used, available]: [i64; 3]| VolumeUsage {
            total,
            used,
            available,
            unit: unit.into(),
        };
        let usage = if device.is_filesystem_of(&mount) {
            let [block, blocks, free, available, inodes, free_inodes] =
                self.host.numbers(&command::usage(&mount.target)).await?;
            let bytes =
                [blocks, blocks.saturating_sub(free), available].map(|count| count.saturating_mul(block));
            vec![
                of(Unit::Bytes, bytes),
                of(Unit::Inodes, [inodes, inodes.saturating_sub(free_inodes), free_inodes]),
            ]
        } else {
            let [bytes] = self.host.numbers(&command::device_bytes(&device.path)).await?;
            vec![of(Unit::Bytes, [bytes, 0, 0])]
        };
        Ok(csi::NodeGetVolumeStatsResponse { usage, volume_condition: None })
    }

    async fn mounted(&self, id: &str, path: &str) -> Outcome<(Device, Mount, Table)> {
        let (id, path) = (required("volume_id", id)?, required("volume_path", path)?);
        let absent = || Failure::new(Code::NotFound, format!("{id} is not mounted at {path}"));
        if !path.starts_with('/') {
            return Err(absent());
        }
        let device_path = self.device_path(id).await?;
        let Sight { device, table, paths: [resolved] } = self.host.look(Some(&device_path), [path]).await?;
        let found = device.zip(table.at(&resolved).cloned()).filter(|(device, mount)| device.is_in(mount));
        found.map(|(device, mount)| (device, mount, table)).ok_or_else(absent)
    }
}
