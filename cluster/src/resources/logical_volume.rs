//! LVMLogicalVolume.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::{SpecSize, conditions, immutable};

/// With the value `true`, a volume never shows what its disks held before: whatever it gains reads as zeros.
pub const ZEROED_ANNOTATION: &str = "lvm.headroom.dev/zeroed";

/// The condition of a volume that was made as [`ZEROED_ANNOTATION`] asks. Other agents ignore that annotation.
pub const ZEROED_CONDITION: &str = "Zeroed";

/// The `status.reason` of a volume or a snapshot for which its group or its thin pool has no room.
pub const NO_SPACE_REASON: &str = "not enough space";

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "storage.deckhouse.io", version = "v1alpha1", kind = "LVMLogicalVolume", shortname = "llv")]
#[kube(status = "LVMLogicalVolumeStatus", derive = "PartialEq", doc = "A thick or thin LVM logical volume.")]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Group", type_ = "string", json_path = ".spec.lvmVolumeGroupName"))]
#[kube(printcolumn(name = "ThinPool", type_ = "string", json_path = ".spec.thin.poolName"))]
#[kube(printcolumn(name = "LV", type_ = "string", json_path = ".spec.actualLVNameOnTheNode"))]
#[kube(printcolumn(name = "Size", type_ = "string", json_path = ".status.actualSize"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"))]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "self.type != 'Thin' || (has(self.thin) && !has(self.thick))",
        "message": "a Thin volume needs thin.poolName and cannot have thick",
    },
    {
        // Kubernetes 1.29 cannot bound the cost of comparing two optionals.
        "rule": "self.?thick.?contiguous.hasValue() == oldSelf.?thick.?contiguous.hasValue() && self.?thick.?contiguous.orValue(false) == oldSelf.?thick.?contiguous.orValue(false)",
        "message": "thick.contiguous cannot be changed",
    },
    {
        "rule": "self.type == 'Thick' || self.?volumeCleanup.orValue('') != 'Discard'",
        "message": "volumeCleanup Discard is for Thick volumes only",
    },
]))]
/// The volume to make.
pub struct LVMLogicalVolumeSpec {
    /// The name that LVM gives the volume.
    #[serde(rename = "actualLVNameOnTheNode")]
    #[schemars(pattern("^[a-z0-9]([-a-z0-9._]{0,251}[a-z0-9])?$"))]
    #[schemars(extend("x-kubernetes-validations" = immutable()))]
    pub lv_name: String,
    /// Thick takes its space from the group at once, and Thin from a thin pool as it is written.
    #[serde(rename = "type")]
    #[schemars(extend("x-kubernetes-validations" = immutable()))]
    pub type_: VolumeType,
    /// A quantity, or a percentage of the group's size (thick) or of the pool's allocation limit (thin).
    /// A volume can grow, and never shrinks.
    pub size: SpecSize,
    /// The LVMVolumeGroup resource that holds the volume.
    #[schemars(pattern("^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$"))]
    #[schemars(extend("x-kubernetes-validations" = immutable()))]
    pub lvm_volume_group_name: String,
    /// If absent, the data is not erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_cleanup: Option<VolumeCleanup>,
    /// Required for a Thin volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = immutable()))]
    pub thin: Option<ThinOptions>,
    /// Allowed only for a Thick volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thick: Option<ThickOptions>,
    /// The thin volume to clone, or the snapshot to restore.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = immutable()))]
    pub source: Option<VolumeSource>,
}

/// When a volume takes its space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum VolumeType {
    /// At once, from the group.
    Thick,
    /// As it is written, from a thin pool.
    Thin,
}

/// How to erase the data before the volume is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum VolumeCleanup {
    /// Overwritten with random bytes three times.
    RandomFillThreePass,
    /// Overwritten with random bytes once.
    RandomFillSinglePass,
    /// The disk is told to drop the blocks.
    Discard,
}

/// Where a thin volume lies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ThinOptions {
    /// One of the group's thin pools.
    #[schemars(length(min = 1))]
    pub pool_name: String,
}

/// How a thick volume is laid out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ThickOptions {
    /// Whether the volume must be one unbroken run of extents.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contiguous: Option<bool>,
}

/// What a new volume starts as a copy of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VolumeSource {
    /// LVMLogicalVolume to clone, or LVMLogicalVolumeSnapshot to restore.
    pub kind: SourceKind,
    /// The name of that resource.
    #[schemars(length(min = 1))]
    pub name: String,
}

/// The kinds that a volume can be copied from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SourceKind {
    /// The copy is a clone.
    LVMLogicalVolume,
    /// The copy is a restore.
    LVMLogicalVolumeSnapshot,
}

/// How far the volume has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LVMLogicalVolumeStatus {
    /// Absent until an agent has looked at the volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<VolumePhase>,
    /// Why the volume is not Created.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The generation of the spec that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, which is true while the phase is Created.
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// The size that LVM reports.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub actual_size: String,
    /// True if the volume is one unbroken run of extents, and otherwise absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contiguous: Option<bool>,
}

/// How far a volume has come. Failed is not final: the agent tries again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum VolumePhase {
    /// It exists, and is at least as large as its spec asks.
    Created,
    /// It is being made, or waits for another resource.
    Pending,
    /// It was deleted, and its data is being erased.
    Cleaning,
    /// It is being grown.
    Resizing,
    /// The last attempt failed, for the status's reason.
    Failed,
}
