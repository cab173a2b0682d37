//! A small node for the unit tests: the resource `lvg` is the group `vg`, on the 10 GiB device `a`.

use headroom_cluster::resources::{
    BlockDevice, BlockDeviceStatus, LVMLogicalVolume, LVMLogicalVolumeSnapshot, LVMVolumeGroup,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::cluster::Resources;
use crate::devices::{Device, labels};
use crate::lvm::{
    GROUP_TAG, Group, Inventory, LogicalVolume, MANAGED_TAG, PhysicalVolume, SNAPSHOT_TAG, VOLUME_TAG,
};
use crate::plan::view::View;

pub const GI: i64 = 1 << 30;
pub const EXTENT: i64 = 4 << 20;

pub fn merged<T: DeserializeOwned>(mut base: Value, patch: Value) -> T {
    json_patch::merge(&mut base, &patch);
    serde_json::from_value(base).unwrap()
}

pub fn lvg(patch: Value) -> LVMVolumeGroup {
    let spec = json!({
        "type": "Local", "local": {"nodeName": "n"}, "actualVGNameOnTheNode": "vg", "blockDeviceSelector": {},
    });
    merged(json!({"metadata": {"name": "lvg"}, "spec": spec}), patch)
}

pub fn llv(name: &str, patch: Value) -> LVMLogicalVolume {
    let spec =
        json!({"type": "Thick", "size": "1Gi", "lvmVolumeGroupName": "lvg", "actualLVNameOnTheNode": name});
    merged(json!({"metadata": {"name": name}, "spec": spec}), patch)
}

pub fn llvs(name: &str, patch: Value) -> LVMLogicalVolumeSnapshot {
    merged(json!({"metadata": {"name": name}, "spec": {"lvmLogicalVolumeName": "source"}}), patch)
}

/// A volume from `NAME ATTRIBUTES GIB [used=MIB] [meta=PERCENT] [pool=P] [origin=O] [llv=OWNER] [llvs=OWNER]`.
fn volume(line: &str) -> LogicalVolume {
    let words: Vec<_> = line.split(' ').collect();
    let option = |key| words.iter().find_map(|word| word.strip_prefix(key));
    let tags = [("llv=", VOLUME_TAG), ("llvs=", SNAPSHOT_TAG)];
    LogicalVolume {
        name: words[0].into(),
        attributes: words[1].into(),
        size: words[2].parse::<i64>().unwrap() * GI,
        used: option("used=").map_or(0, |mebibytes| mebibytes.parse::<i64>().unwrap() << 20),
        metadata_percent: option("meta=").map_or(0.0, |percent| percent.parse().unwrap()),
        pool: option("pool=").unwrap_or_default().into(),
        origin: option("origin=").unwrap_or_default().into(),
        tags: tags.iter().filter_map(|(key, tag)| Some(format!("{tag}{}", option(key)?))).collect(),
    }
}

pub fn group(volumes: &[&str]) -> Group {
    let volumes: Vec<_> = volumes.iter().map(|line| volume(line)).collect();
    let taken: i64 = volumes.iter().filter(|volume| volume.pool.is_empty()).map(|volume| volume.size).sum();
    Group {
        name: "vg".into(),
        uuid: "vg-uuid".into(),
        attributes: "wz--n-".into(),
        size: 10 * GI - EXTENT,
        free: 10 * GI - EXTENT - taken,
        extent: EXTENT,
        tags: vec![MANAGED_TAG.into(), format!("{GROUP_TAG}lvg")],
        volumes,
    }
}

pub fn inventory(group: Group) -> Inventory {
    let physical = PhysicalVolume {
        path: "/dev/a".into(),
        number: "8:0".into(),
        uuid: "pv-a".into(),
        group_uuid: group.uuid.clone(),
        is_unused: false,
        size: group.size,
        device_size: 10 * GI,
        overhead: 1 << 20,
        sector_bytes: Some(512),
    };
    Inventory { groups: vec![group], physical: vec![physical], left_out: Vec::new() }
}

/// A blank disk.
pub fn device(name: &str) -> Device {
    let status = BlockDeviceStatus { path: format!("/dev/{name}"), consumable: true, ..Default::default() };
    Device {
        name: name.into(),
        bytes: 10 * GI,
        sector_bytes: 512,
        status,
        reason: "Available",
        is_free: true,
    }
}

/// A disk of `vg`.
pub fn member(name: &str) -> Device {
    let mut device = Device { reason: "HasFilesystem", is_free: false, ..device(name) };
    device.status.consumable = false;
    (device.status.pv_uuid, device.status.vg_uuid) = (format!("pv-{name}"), "vg-uuid".into());
    device
}

#[derive(Default)]
pub struct Node {
    pub resources: Resources,
    pub inventory: Inventory,
    devices: Vec<Device>,
}

impl Node {
    /// With `lvg`, and `vg` holding these volumes.
    pub fn with_group(volumes: &[&str]) -> Self {
        let mut node = Self { inventory: inventory(group(volumes)), ..Self::default() }.and(member("a"));
        node.resources.groups.assume(lvg(json!({})));
        node
    }

    pub fn and(mut self, device: Device) -> Self {
        let labels = labels::of_device(&device.name, &device.status);
        let object = json!({"metadata": {"name": device.name, "labels": labels}, "status": device.status});
        self.resources.devices.assume(serde_json::from_value::<BlockDevice>(object).unwrap());
        self.devices.push(device);
        self
    }

    pub fn view(&self) -> View<'_> {
        View { node: "n", resources: &self.resources, inventory: &self.inventory, devices: &self.devices }
    }
}

#[track_caller]
pub fn assert_has(outcome: &str, expected: &str) {
    assert!(outcome.contains(expected), "expected {expected:?} in {outcome:?}");
}
