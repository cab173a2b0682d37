//! LVMLogicalVolumeSnapshot.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::{conditions, immutable};

/// The snapshot to take.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "storage.deckhouse.io", version = "v1alpha1", kind = "LVMLogicalVolumeSnapshot")]
#[kube(shortname = "llvs", status = "LVMLogicalVolumeSnapshotStatus", derive = "PartialEq")]
#[kube(doc = "A snapshot of a thin LVMLogicalVolume.")]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Source", type_ = "string", json_path = ".spec.lvmLogicalVolumeName"))]
#[kube(printcolumn(name = "Node", type_ = "string", json_path = ".status.nodeName"))]
#[kube(printcolumn(name = "Size", type_ = "string", json_path = ".status.size"))]
#[kube(printcolumn(name = "Used", type_ = "string", json_path = ".status.usedSize"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"))]
#[serde(rename_all = "camelCase")]
pub struct LVMLogicalVolumeSnapshotSpec {
    /// The name that LVM gives the snapshot. By default, the resource's name.
    #[serde(rename = "actualSnapshotNameOnTheNode", skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1), extend("x-kubernetes-validations" = immutable()))]
    pub snapshot_name: Option<String>,
    /// The LVMLogicalVolume resource to take the snapshot of.
    #[schemars(length(min = 1), extend("x-kubernetes-validations" = immutable()))]
    pub lvm_logical_volume_name: String,
}

/// Where the snapshot lies, and how far it has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LVMLogicalVolumeSnapshotStatus {
    /// The node that has the snapshot. It is written before the snapshot is taken.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub node_name: String,
    /// The volume group, as LVM names it.
    #[serde(rename = "actualVGNameOnTheNode", skip_serializing_if = "String::is_empty")]
    pub vg_name: String,
    /// The source volume, as LVM names it.
    #[serde(rename = "actualLVNameOnTheNode", skip_serializing_if = "String::is_empty")]
    pub source_lv_name: String,
    /// Pending, Created or Failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<SnapshotPhase>,
    /// Why the snapshot is not Created.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The generation of the spec that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, which is true once the snapshot is Created.
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// The size of the source when the snapshot was taken.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub size: String,
    /// Space that held data when the snapshot was taken.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub used_size: String,
}

/// How far a snapshot has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SnapshotPhase {
    /// It exists on the node.
    Created,
    /// It waits for its source, for space or for a command.
    Pending,
    /// It cannot be taken as specified, or it has disappeared.
    Failed,
}
