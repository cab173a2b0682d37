//! LVMVolumeGroupSet.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::{DeviceSelector, conditions, immutable};
use super::volume_group::{FileDeviceSpec, GroupType, ThinPoolSpec};

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "storage.deckhouse.io",
    version = "v1alpha1",
    kind = "LVMVolumeGroupSet",
    shortname = "lvgset"
)]
#[kube(status = "LVMVolumeGroupSetStatus", derive = "PartialEq")]
#[kube(doc = "An LVMVolumeGroup on each node that it selects. Deleting the set leaves its groups.")]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(
    name = "VG",
    type_ = "string",
    json_path = ".spec.lvmVolumeGroupTemplate.actualVGNameOnTheNode"
))]
#[kube(printcolumn(name = "Groups", type_ = "integer", json_path = ".status.currentLVMVolumeGroupsCount"))]
#[kube(printcolumn(name = "Nodes", type_ = "integer", json_path = ".status.desiredLVMVolumeGroupsCount"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"))]
#[serde(rename_all = "camelCase")]
/// The groups to make.
pub struct LVMVolumeGroupSetSpec {
    /// Always PerNode: one group on each selected node.
    pub strategy: SetStrategy,
    /// The nodes that get a group. An empty selector matches all.
    pub node_selector: DeviceSelector,
    /// What each group is like. A change is passed on to the groups of the selected nodes.
    #[serde(rename = "lvmVolumeGroupTemplate")]
    pub template: GroupTemplate,
}

/// How a set spreads its groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SetStrategy {
    /// One on each selected node.
    PerNode,
}

/// An LVMVolumeGroup without its name and its node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupTemplate {
    /// What each group's metadata gets.
    #[serde(default)]
    pub metadata: TemplateMetadata,
    /// Always Local: the disks belong to one node.
    #[serde(rename = "type")]
    pub type_: GroupType,
    /// The BlockDevices to format on each node. It must name them, with matchLabels, In or Exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_device_selector: Option<DeviceSelector>,
    /// The name that LVM gives the group on each node.
    #[serde(rename = "actualVGNameOnTheNode")]
    #[schemars(extend("x-kubernetes-validations" = immutable()))]
    pub vg_name: String,
    /// Files used as disks. Headroom's agent refuses a set that has any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub file_devices: Vec<FileDeviceSpec>,
    /// Pools for thin volumes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub thin_pools: Vec<ThinPoolSpec>,
}

/// The metadata that a set gives its groups.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    /// Added to each group. One that is dropped from here stays on the groups.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

/// Which of the selected nodes have their LVMVolumeGroup. Each group's own status tells whether it works.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LVMVolumeGroupSetStatus {
    /// Absent until an agent has looked at the set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<SetPhase>,
    /// Why the set is not Created.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The generation of the spec that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, which is true while the phase is Created.
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// The set's groups on the selected nodes.
    #[serde(rename = "createdLVMVolumeGroups")]
    pub groups: Vec<CreatedGroup>,
    /// How many those are.
    #[serde(rename = "currentLVMVolumeGroupsCount")]
    pub current_count: i64,
    /// How many nodes are selected. It is 0 until one of them has a group.
    #[serde(rename = "desiredLVMVolumeGroupsCount")]
    pub desired_count: i64,
}

/// How far a set has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SetPhase {
    /// Every selected node has its LVMVolumeGroup.
    Created,
    /// A selected node lacks its group, or none is selected.
    Pending,
    /// The spec is refused, for the status's reason.
    NotCreated,
    /// No controller has judged it yet.
    #[serde(rename = "")]
    Unset,
}

/// One group of a set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CreatedGroup {
    /// The name of the LVMVolumeGroup.
    #[serde(rename = "lvmVolumeGroupName")]
    pub group_name: String,
    /// The node that has it.
    pub node_name: String,
}
