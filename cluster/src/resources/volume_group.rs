//! LVMVolumeGroup.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::{DeviceSelector, SpecSize, conditions, immutable};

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
/// The group to make or to adopt.
pub struct LVMVolumeGroupSpec {
    /// Always Local: the disks belong to one node.
    #[serde(rename = "type")]
    #[schemars(extend("x-kubernetes-validations" = immutable()))]
    pub type_: GroupType,
    /// Where the group is.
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

/// How nodes reach a group's disks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum GroupType {
    /// They belong to one node.
    #[default]
    Local,
}

/// The place of a Local group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalGroup {
    /// The node that has the disks.
    #[schemars(extend("x-kubernetes-validations" = immutable()))]
    pub node_name: String,
}

/// A file to use as a disk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileDeviceSpec {
    /// Tells the file from the group's others.
    pub name: String,
    /// The directory on the node that holds the file.
    pub directory: String,
    /// The file's size, as a quantity.
    pub size: String,
}

/// A thin pool to make.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ThinPoolSpec {
    /// The name that LVM gives the pool.
    pub name: String,
    /// A quantity, or a percentage of the group's size.
    pub size: SpecSize,
    /// How large the pool's volumes may be together, as a percentage of the pool's size.
    #[serde(default = "ThinPoolSpec::default_allocation_limit")]
    #[schemars(pattern(LIMIT_PATTERN))]
    pub allocation_limit: String,
}

impl ThinPoolSpec {
    /// The limit of a pool that states none.
    pub fn default_allocation_limit() -> String {
        "150%".to_owned()
    }
}

/// The group as LVM last reported it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LVMVolumeGroupStatus {
    /// Absent until the agent or a controller has judged the group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<GroupPhase>,
    /// Thin pools that are ready, out of all.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub thin_pool_ready: String,
    /// The status of the VGConfigurationApplied condition.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub configuration_applied: String,
    /// The generation of the spec that was last applied or refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// VGConfigurationApplied, VGReady, NodeReady and AgentReady, and Ready, which sums them up.
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// The UUID that LVM gave the group.
    #[serde(rename = "vgUUID", skip_serializing_if = "String::is_empty")]
    pub vg_uuid: String,
    /// The group's capacity, as a quantity.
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
    /// Every thin pool in the group, also one that the spec does not list.
    pub thin_pools: Vec<ThinPoolStatus>,
    /// The node that has the group, with its devices.
    pub nodes: Vec<GroupNode>,
}

/// Whether a group can be used. Only a Ready group is offered to pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum GroupPhase {
    /// It has not been created yet.
    Pending,
    /// It works.
    Ready,
    /// A command or a scan failed, a disk is missing, or the agent is gone.
    NotReady,
    /// It was deleted, and something holds it back.
    Terminating,
    /// No controller has judged it yet.
    #[serde(rename = "")]
    Unset,
}

/// A thin pool as LVM last reported it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ThinPoolStatus {
    /// The pool's name in LVM.
    pub name: String,
    /// The space that the pool has for data.
    pub actual_size: String,
    /// Space that holds data.
    pub used_size: String,
    /// The sum of the sizes of the pool's volumes and snapshots.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub allocated_size: String,
    /// How large the pool's volumes may be together, as a percentage of actualSize.
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schemars(pattern(LIMIT_PATTERN))]
    pub allocation_limit: String,
    /// actualSize times allocationLimit, less allocatedSize. May be negative.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub available_space: String,
    /// Whether the pool is active and sound.
    pub ready: bool,
    /// Why the pool is not ready.
    pub message: String,
}

/// A node that has the group's disks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupNode {
    /// The node's name.
    pub name: String,
    /// The group's physical volumes on this node.
    pub devices: Vec<GroupDevice>,
    /// Files used as disks. Headroom's agent reports none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub file_devices: Vec<FileDeviceStatus>,
}

/// One physical volume of a group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupDevice {
    /// The name of its BlockDevice.
    pub block_device: String,
    /// The device's path on the node.
    pub path: String,
    /// The size of the device.
    pub dev_size: String,
    /// The part of the device that the group can use.
    pub pv_size: String,
    /// The UUID that LVM gave the physical volume.
    #[serde(rename = "pvUUID")]
    pub pv_uuid: String,
}

/// A file that is used as a disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FileDeviceStatus {
    /// As in the spec.
    pub name: String,
    /// The file's path on the node.
    pub file_path: String,
    /// The loop device that presents the file.
    pub loop_device: String,
    /// The file's size, as a quantity.
    pub size: String,
    /// The UUID that LVM gave the physical volume.
    #[serde(rename = "pvUUID")]
    pub pv_uuid: String,
}
