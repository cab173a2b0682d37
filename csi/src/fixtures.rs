//! Requests, resources and mount tables for the tests of the plans.

use std::fmt::Debug;

use bpfman_csi::v1::volume_capability::access_mode::Mode;
use bpfman_csi::v1::volume_capability::{AccessMode, AccessType, MountVolume};
use bpfman_csi::v1::{CapacityRange, CreateVolumeRequest, VolumeCapability};
use headroom_cluster::csi_class::DRIVER;
use headroom_cluster::resources::{LVMLogicalVolume, LVMLogicalVolumeSnapshot, LVMVolumeGroup};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::plan::marks::MANAGED_BY;
use crate::plan::mounts::{Device, Table};
use crate::plan::volume::{Source, Wanted};

pub const MI: i64 = 1 << 20;
pub const GI: i64 = 1 << 30;

#[track_caller]
pub fn assert_has(found: impl Debug, expected: &str) {
    let found = format!("{found:?}");
    assert!(found.contains(expected), "{found} lacks {expected}");
}

fn merged<T: DeserializeOwned>(mut base: Value, patch: &Value) -> T {
    json_patch::merge(&mut base, patch);
    serde_json::from_value(base).unwrap()
}

pub fn lvg(name: &str, node: &str, patch: Value) -> LVMVolumeGroup {
    let spec = json!({"type": "Local", "local": {"nodeName": node}, "actualVGNameOnTheNode": "vg"});
    merged(json!({"metadata": {"name": name}, "spec": spec, "status": {"phase": "Ready"}}), &patch)
}

/// A thick volume of the driver's own, of 1Gi in the group `g`.
pub fn llv(patch: Value) -> LVMLogicalVolume {
    let spec =
        json!({"actualLVNameOnTheNode": "pvc-1", "type": "Thick", "size": "1Gi", "lvmVolumeGroupName": "g"});
    merged(json!({"metadata": {"name": "pvc-1", "labels": {MANAGED_BY: DRIVER}}, "spec": spec}), &patch)
}

pub fn llvs(patch: Value) -> LVMLogicalVolumeSnapshot {
    merged(json!({"metadata": {"name": "snapshot-1"}, "spec": {"lvmLogicalVolumeName": "pvc-1"}}), &patch)
}

pub fn source(group: &str, thin_pool: &str) -> Source {
    Source { group: group.into(), thin_pool: thin_pool.into(), bytes: 2 * GI, is_used: true }
}

pub fn capability(mode: Mode, filesystem: &str, flags: &[&str]) -> VolumeCapability {
    let mount_flags = flags.iter().map(ToString::to_string).collect();
    let mount = MountVolume { fs_type: filesystem.into(), mount_flags, ..MountVolume::default() };
    VolumeCapability {
        access_mode: Some(AccessMode { mode: mode.into() }),
        access_type: Some(AccessType::Mount(mount)),
    }
}

pub fn create_request(
    parameters: &[(&str, &str)],
    required_bytes: i64,
    limit_bytes: i64,
) -> CreateVolumeRequest {
    CreateVolumeRequest {
        name: "pvc-1".into(),
        capacity_range: Some(CapacityRange { required_bytes, limit_bytes }),
        volume_capabilities: vec![capability(Mode::SingleNodeWriter, "", &[])],
        parameters: parameters.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
        ..CreateVolumeRequest::default()
    }
}

pub fn wanted(parameters: &[(&str, &str)], required_bytes: i64, limit_bytes: i64) -> Wanted {
    Wanted::read(&create_request(parameters, required_bytes, limit_bytes)).unwrap()
}

pub fn device() -> Device {
    Device::parse("/dev/dm-10".into(), "fd a block special file\n").unwrap()
}

/// Each line is `TARGET WHAT OPTIONS`, where `WHAT` is [`device`] as `ext4` or `raw`, or `other`.
pub fn table(lines: &[&str]) -> Table {
    let mount = |line: &&str| {
        let words: Vec<_> = line.split(' ').collect();
        let (number, root, fstype) = match words[1] {
            "ext4" => ("253:10", "/", "ext4"),
            "raw" => ("0:5", "/dm-10", "devtmpfs"),
            _ => ("253:1", "/dm-10", "ext4"),
        };
        json!({"target": words[0], "maj:min": number, "fsroot": root, "fstype": fstype, "vfs-options": words[2]})
    };
    Table::parse(&json!({"filesystems": lines.iter().map(mount).collect::<Vec<_>>()}).to_string()).unwrap()
}
