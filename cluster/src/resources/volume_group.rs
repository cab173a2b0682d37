//! LVMVolumeGroup.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::{DeviceSelector, Size, conditions, immutable};

const LIMIT_PATTERN: &str = "^[1-9][0-9]{2,3}%$";

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "storage.deckhouse.io", version = "v1alpha1", kind = "LVMVolumeGroup", shortname = "lvg")]
#[kube(status = "LVMVolumeGroupStatus", derive = "PartialEq")]
#[kube(doc = "An LVM volume group on one node, with its thin pools.")]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Node", type_ = "string", json_path = ".spec.local.nodeName"))]
#[kube(printcolumn(name = "VG", type_ = "string", json_path = ".spec.actualVGNameOnTheNode"))]
#[kube(printcolumn(name = "Size", type_ = "string", json_path = ".status.vgSize"))]
#[kube(printcolumn(name = "Free", type_ = "string", json_path = ".status.vgFree"))]
#[kube(printcolumn(name = "ThinPools", type_ = "string", json_path = ".status.thinPoolReady"))]
#[kube(printcolumn(name = "Applied", type_ = "string", json_path = ".status.configurationApplied"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.type != 'Local' || has(self.local)", "message": "a Local group needs local.nodeName"},
    {
        "rule": "has(self.blockDeviceSelector) || (has(self.fileDevices) && size(self.fileDevices) > 0)",
        "message": "a group needs blockDeviceSelector or fileDevices",
    },
]))]
pub struct LVMVolumeGroupSpec {
    #[serde(rename = "type")]
    #[schemars(extend("x-kubernetes-validations" = immutable()))]
    pub type_: GroupType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local: Option<LocalGroup>,
    /// The node's BlockDevices that make up the group. Devices can be added, but not taken away.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_device_selector: Option<DeviceSelector>,
    /// The name that LVM gives the group.
    #[serde(rename = "actualVGNameOnTheNode")]
    #[schemars(extend("x-kubernetes-validations" = immutable()))]
    pub vg_name: String,
    /// Files used as disks. Headroom's agent refuses a group that has any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub file_devices: Vec<FileDeviceSpec>,
    /// Pools for thin volumes. A pool can grow, and stays when it is dropped from this list.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub thin_pools: Vec<ThinPoolSpec>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum GroupType {
    #[default]
    Local,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalGroup {
    /// The node that has the disks.
    #[schemars(extend("x-kubernetes-validations" = immutable()))]
    pub node_name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileDeviceSpec {
    pub name: String,
    pub directory: String,
    pub size: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ThinPoolSpec {
    pub name: String,
    /// A quantity, or a percentage of the group's size.
    pub size: Size,
    /// How large the pool's volumes may be together, as a percentage of the pool's size.
    #[serde(default = "ThinPoolSpec::default_allocation_limit")]
    #[schemars(pattern(LIMIT_PATTERN))]
    pub allocation_limit: String,
}

impl ThinPoolSpec {
    pub fn default_allocation_limit() -> String {
        "150%".to_owned()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LVMVolumeGroupStatus {
    /// Only a Ready group is offered to pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<GroupPhase>,
    /// Thin pools that are ready, out of all.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub thin_pool_ready: String,
    /// The status of the VGConfigurationApplied condition.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub configuration_applied: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    #[serde(rename = "vgUUID", skip_serializing_if = "String::is_empty")]
    pub vg_uuid: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub vg_size: String,
    /// Space left for thick volumes and thin pools.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub vg_free: String,
    /// Every volume's size is rounded up to a multiple of this.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub extent_size: String,
    /// vgSize less vgFree.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub allocated_size: String,
    pub thin_pools: Vec<ThinPoolStatus>,
    pub nodes: Vec<GroupNode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum GroupPhase {
    Pending,
    Ready,
    NotReady,
    Terminating,
    #[serde(rename = "")]
    Unset,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ThinPoolStatus {
    pub name: String,
    pub actual_size: String,
    /// Space that holds data.
    pub used_size: String,
    /// The sum of the sizes of the pool's volumes and snapshots.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub allocated_size: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schemars(pattern(LIMIT_PATTERN))]
    pub allocation_limit: String,
    /// actualSize times allocationLimit, less allocatedSize. May be negative.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub available_space: String,
    pub ready: bool,
    /// Why the pool is not ready.
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupNode {
    pub name: String,
    pub devices: Vec<GroupDevice>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub file_devices: Vec<FileDeviceStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupDevice {
    pub block_device: String,
    pub path: String,
    pub dev_size: String,
    pub pv_size: String,
    #[serde(rename = "pvUUID")]
    pub pv_uuid: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FileDeviceStatus {
    pub name: String,
    pub file_path: String,
    pub loop_device: String,
    pub size: String,
    #[serde(rename = "pvUUID")]
    pub pv_uuid: String,
}
