//! What an object says beyond its [`Fact`](crate::facts::Fact). Sizes are in bytes.
//!
//! The structs of `facts` are released with all their fields public, so they can gain none. These can: only
//! Headroom's own crates use them. An object's details come just before its fact, under the same ID and version.
//! They take effect with that fact, and end when it says that the object is gone.

use std::sync::Arc;
use std::time::Duration;

use crate::bytes::Bytes;
use crate::id::Id;
use crate::labels::{Labels, Selector};
use crate::settings::{DriverId, Provider, Spare};
use crate::volume_name::VolumeName;

/// The details of one object. `None` takes back those that it had.
#[derive(Debug, Clone)]
pub enum Details {
    /// Of a PersistentVolumeClaim.
    Claim(Option<Box<ClaimDetails>>),
    /// Of a PersistentVolume that a claim could bind to.
    Bindable(Box<Bindable>),
    /// Of a PersistentVolume that was made for a claim, and is not bound to it yet or any more.
    Unbound(Unbound),
    /// Of a PersistentVolume whose volume is to be deleted: how long ago it was released.
    Released(Duration),
    /// Of a logical volume: how long ago its deletion was asked for.
    Leaving(Duration),
    /// Of a StorageClass.
    Class(ClassDetails),
    /// Of each pool in a report.
    Pools(Vec<PoolDetails>),
    /// Of a link: what a restore through it must agree with.
    Link(LinkDetails),
    /// Of a logical volume that is a snapshot: the link under which its CSI handle leads to it.
    Handle(Id),
    /// Of a snapshot that takes space. It is charged as the logical volume of this ID.
    Snapshot(Option<Snapshot>),
    /// Of a replica pool: the names of the only nodes on which its volumes can be attached.
    EligibleNodes(Option<Vec<String>>),
    /// Of a CSINode: the drivers that are registered with no limit.
    Unlimited(Vec<DriverId>),
}

/// Most claims have none once they are bound.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ClaimDetails {
    /// What an existing volume must offer it.
    pub terms: Terms,
    /// The labels that an existing volume must have. No volume is ever made for a claim with a selector.
    /// The replicas of a plan share it.
    pub selector: Option<Arc<Selector>>,
    /// A populator makes its volume, through a prime claim.
    pub is_populated: bool,
    /// For a prime claim, the [`own_volume`](crate::facts::Claim::own_volume) of the claim that it fills.
    pub fills: Option<Id>,
    /// It names a volume, but is still Pending or has lost it.
    pub only_names_volume: bool,
    /// Absent only if its status shows that its volume has reached its request.
    pub resize: Option<Resize>,
}

/// What a claim asks of a volume, or a volume offers, besides its class, size and mode.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Terms {
    /// A bit for each access mode.
    pub access_modes: u8,
    /// The name of its VolumeAttributesClass.
    pub attributes_class: Option<Id>,
}

/// How far a claim's growth has got.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Resize {
    /// The size that the volume is known to have reached.
    pub reached: Option<i64>,
    /// The size that the driver has been asked for. A lower request does not call that off.
    pub allocated: Option<i64>,
    /// The driver has said that it will never give that size.
    pub is_infeasible: bool,
}

/// A PersistentVolume that is not bound.
#[derive(Debug, Clone)]
pub struct Bindable {
    /// Its name.
    pub name: VolumeName,
    /// The name of its StorageClass.
    pub class: Id,
    /// Whether it is a raw device rather than a filesystem.
    pub block_mode: bool,
    /// What it offers.
    pub terms: Terms,
    /// All of its labels.
    pub labels: Labels,
    /// The only claim that may have it.
    pub kept_for: Option<ClaimReference>,
}

/// A PersistentVolume that no claim may be there to tell of.
#[derive(Debug, Clone, Copy)]
pub struct Unbound {
    /// The name of its StorageClass.
    pub class: Id,
    /// Its provisioner is about to delete its volume.
    pub is_leaving: bool,
}

/// A PersistentVolume's `claimRef`.
#[derive(Debug, Clone, Copy)]
pub struct ClaimReference {
    /// The ID of `namespace/name`.
    pub claim: Id,
    /// The claim's [`own_volume`](crate::facts::Claim::own_volume), if the reference gives a UID.
    pub own_volume: Option<Id>,
}

/// How a class's driver treats its volumes.
#[derive(Debug, Clone, Copy, Default)]
pub struct ClassDetails {
    /// The size of the logical volume that the driver asks for, given the size that is to be usable.
    pub with_metadata: Option<fn(i64) -> i64>,
    /// How LVM spreads a logical volume over disks.
    pub raid: Option<Raid>,
    /// Replaces the configured spare for its claims.
    pub spare: Option<Spare>,
    /// Each volume must lie on one disk.
    pub contiguous: bool,
    /// The driver writes a new size into its resources before the volume has it, and leaves it there if that fails.
    pub claims_growth_early: bool,
    /// Why the driver rejects every clone into this class.
    pub rejects_clones: Option<&'static str>,
    /// Why it rejects every restore.
    pub rejects_restores: Option<&'static str>,
    /// Its driver asks the reservation API which of a node's pools to use, and takes the first of the answer. It
    /// makes a clone or a restore in the pool of its source.
    pub asks_for_pool: bool,
    /// A clone or a restore can be made on any node.
    pub restores_anywhere: bool,
    /// Its `volumeBindingMode` is `Immediate`, so a volume is made before any node is judged.
    pub is_immediate: bool,
}

/// A volume's data is split over `data_disks`, and takes as much on each of `disks`. Neither is zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Raid {
    /// All the disks.
    pub disks: u8,
    /// As many as the data alone would fill.
    pub data_disks: u8,
}

impl Raid {
    /// LVM's default. A driver that makes RAID volumes does not publish its own.
    const EXTENT: Bytes = Bytes(4 << 20);

    /// What a volume of this size takes: on each disk, its share in whole extents and one more for metadata.
    pub(crate) fn space_for(self, size: Bytes) -> Bytes {
        let share = size.0.max(0).unsigned_abs().div_ceil(self.data_disks.max(1).into());
        let on_each = Bytes(share.cast_signed()).round_up(Self::EXTENT).widen() + Self::EXTENT;
        on_each.times(self.disks.into()).clamped()
    }
}

/// What else is reported of a pool.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PoolDetails {
    /// As [`PoolReport::name`](crate::facts::PoolReport::name).
    pub name: String,
    /// For a thin pool, the name of its group's own pool.
    pub group: Option<String>,
    /// For a group, the name of the thin pool that its first thin volume creates.
    pub thin_pool: Option<String>,
    /// No disk of the group is larger.
    pub largest_disk: Option<i64>,
    /// Why it is not ready, if the report says.
    pub problem: Option<String>,
}

/// What is known of a snapshot's data, besides where it lies.
#[derive(Debug, Clone, Copy)]
pub struct LinkDetails {
    /// The smallest claim that it can be restored to.
    pub size: Option<i64>,
    /// The driver that made it.
    pub provider: Provider,
    /// It exists, even if nothing tells where.
    pub is_made: bool,
}

/// A snapshot that takes space, made or yet to be made.
#[derive(Debug, Clone)]
pub struct Snapshot {
    /// The pool that it is in.
    pub place: SnapshotPlace,
    /// `None` if it will be as large as its source.
    pub size: Option<i64>,
    /// It is on the disk.
    pub is_made: bool,
    /// It is being deleted.
    pub is_leaving: bool,
    /// As [`LogicalVolume::recent`](crate::facts::LogicalVolume::recent).
    pub recent: bool,
}

/// How a snapshot's resource tells its pool.
#[derive(Debug, Clone)]
pub enum SnapshotPlace {
    /// By name.
    Pool(String),
    /// It is that of this logical volume, its source.
    Beside(Id),
}
