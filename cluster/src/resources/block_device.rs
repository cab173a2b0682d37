//! BlockDevice and BlockDeviceFilter.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::{DeviceSelector, conditions};

/// Empty, since a device is found and not asked for.
// A BlockDevice has only a status, and that is no subresource: see `definitions`.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "storage.deckhouse.io", version = "v1alpha1", kind = "BlockDevice", shortname = "bd")]
#[kube(no_spec, status = "BlockDeviceStatus", derive = "PartialEq")]
#[kube(doc = "A disk or partition that the node agent found.")]
#[kube(printcolumn(name = "Node", type_ = "string", json_path = ".status.nodeName"))]
#[kube(printcolumn(name = "Consumable", type_ = "boolean", json_path = ".status.consumable"))]
#[kube(printcolumn(name = "Size", type_ = "string", json_path = ".status.size"))]
#[kube(printcolumn(name = "Path", type_ = "string", json_path = ".status.path"))]
#[kube(printcolumn(name = "VG", type_ = "string", json_path = ".status.actualVGNameOnTheNode"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct BlockDeviceSpec {}

/// What the node agent knows of the device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BlockDeviceStatus {
    /// The type that lsblk gives: disk, part, mpath, raid1 and so on.
    #[serde(rename = "type")]
    pub type_: String,
    /// LVM2_member for a physical volume, otherwise empty.
    pub fs_type: String,
    /// The node that has the device.
    pub node_name: String,
    /// Whether the device is blank, so that a volume group may take it.
    pub consumable: bool,
    /// The UUID of the LVM physical volume on the device, if there is one.
    #[serde(rename = "pvUUID")]
    pub pv_uuid: String,
    /// The UUID of the volume group that uses the device.
    #[serde(rename = "vgUUID")]
    pub vg_uuid: String,
    /// The partition's UUID. Empty for a whole disk.
    #[serde(rename = "partUUID")]
    pub part_uuid: String,
    /// The LVMVolumeGroup resource that uses the device.
    pub lvm_volume_group_name: String,
    /// The volume group that uses the device, as LVM names it.
    #[serde(rename = "actualVGNameOnTheNode")]
    pub vg_name: String,
    /// The World Wide Name of the device, or of the disk that it is part of.
    pub wwn: String,
    /// The serial number of the device, or of the disk that it is part of.
    pub serial: String,
    /// The device's path on the node, which may change at a reboot.
    pub path: String,
    /// The device's capacity, as a quantity.
    pub size: String,
    /// The model that the disk reports.
    pub model: String,
    /// Whether the disk rotates.
    pub rota: bool,
    /// Whether the device is removable.
    pub hot_plug: bool,
    /// The node's /etc/machine-id.
    pub machine_id: String,
    /// Consumable, with the reason if it is false.
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
}

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "storage.deckhouse.io", version = "v1alpha1", kind = "BlockDeviceFilter", shortname = "bdf")]
#[kube(
    derive = "PartialEq",
    doc = "Limits which devices become BlockDevices. A device must pass every filter."
)]
/// Which devices pass the filter.
#[serde(rename_all = "camelCase")]
pub struct BlockDeviceFilterSpec {
    /// Tests the labels that a device would have as a BlockDevice.
    pub block_device_selector: DeviceSelector,
}
