//! Where the volume of an LVMLogicalVolumeSnapshot is. Taking a snapshot and restoring one both ask.

use headroom_cluster::resources::LVMLogicalVolumeSnapshot;
use kube::ResourceExt;

use crate::lvm::{Group, LogicalVolume, SNAPSHOT_TAG};

/// The name that LVM knows it by.
pub fn volume_name(resource: &LVMLogicalVolumeSnapshot) -> String {
    resource.spec.snapshot_name.clone().unwrap_or_else(|| resource.name_any())
}

/// The node and the LVM group, once an agent has taken the snapshot on. The source may be gone by then.
pub fn location(resource: &LVMLogicalVolumeSnapshot) -> Option<(&str, &str)> {
    let status = resource.status.as_ref().filter(|status| !status.node_name.is_empty())?;
    Some((&status.node_name, &status.vg_name))
}

/// The resource's volume: only its tag makes it so.
pub fn own_volume<'a>(resource: &LVMLogicalVolumeSnapshot, group: &'a Group) -> Option<&'a LogicalVolume> {
    let is_own = |volume: &&LogicalVolume| {
        volume.is_thin() && volume.tag(SNAPSHOT_TAG) == resource.metadata.name.as_deref()
    };
    group.volume(&volume_name(resource)).filter(is_own)
}
