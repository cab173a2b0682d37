//! The `storage.deckhouse.io/v1alpha1` resources that the node agent works on, and the
//! CustomResourceDefinitions generated from them.
//!
//! Doc comments here become the descriptions that `kubectl explain` shows; an optional field of an enum type
//! shows that of the enum. Sizes in a status are quantities kept as text: read them with
//! [`crate::quantity::parse`].

// Clippy takes the `type_` of one printer column for a repeat of another's.
#![allow(clippy::duplicated_attributes)]

mod block_device;
mod definitions;
mod group_set;
mod logical_volume;
mod schema;
mod snapshot;
mod volume_group;

pub use block_device::{
    BlockDevice, BlockDeviceFilter, BlockDeviceFilterSpec, BlockDeviceSpec, BlockDeviceStatus,
};
pub use definitions::{definitions, foreign_definitions};
pub use group_set::{
    CreatedGroup, GroupTemplate, LVMVolumeGroupSet, LVMVolumeGroupSetSpec, LVMVolumeGroupSetStatus, SetPhase,
    SetStrategy, TemplateMetadata,
};
pub use logical_volume::{
    LVMLogicalVolume, LVMLogicalVolumeSpec, LVMLogicalVolumeStatus, NO_SPACE_REASON, SourceKind,
    ThickOptions, ThinOptions, VolumeCleanup, VolumePhase, VolumeSource, VolumeType, ZEROED_ANNOTATION,
    ZEROED_CONDITION,
};
pub use schema::{DeviceSelector, SelectorExpression, SpecSize, SpecSize as Size};
pub use snapshot::{
    LVMLogicalVolumeSnapshot, LVMLogicalVolumeSnapshotSpec, LVMLogicalVolumeSnapshotStatus, SnapshotPhase,
};
pub use volume_group::{
    FileDeviceSpec, FileDeviceStatus, GroupDevice, GroupNode, GroupPhase, GroupType, LVMVolumeGroup,
    LVMVolumeGroupSpec, LVMVolumeGroupStatus, LocalGroup, ThinPoolSpec, ThinPoolStatus,
};
