//! Fixed-size stand-ins for names, so that a large cluster costs few allocations.
//!
//! Facts carry a bare [`Id`]. Inside the ledger, an ID that one object uses to refer to another has a type that
//! says what it names. Nodes and pools are numbered instead, so that a decision finds them by index.

use std::hash::Hasher;

use siphasher::sip128::{Hasher128, SipHasher13};

use crate::bitset::BitSet;

/// A 128-bit fingerprint of a name. Equal names give equal IDs within one process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u64, u64);

impl Id {
    pub(crate) const MIN: Self = Self(0, 0);
    pub(crate) const MAX: Self = Self(u64::MAX, u64::MAX);

    /// The ID of a name.
    pub fn of(name: &str) -> Self {
        Self::joined(&[name])
    }

    /// The ID of `namespace/name`.
    pub fn namespaced(namespace: &str, name: &str) -> Self {
        Self::joined(&[namespace, "/", name])
    }

    /// The ID of the parts written one after the other.
    pub fn joined(parts: &[&str]) -> Self {
        let mut hasher = SipHasher13::new();
        parts.iter().for_each(|part| hasher.write(part.as_bytes()));
        let hash = hasher.finish128();
        Self(hash.h1, hash.h2)
    }

    /// A different ID for each scope, so that objects of two kinds may have one name.
    pub fn within(self, scope: &str) -> Self {
        let scope = Self::of(scope);
        Self(self.0 ^ scope.0, self.1 ^ scope.1)
    }

    /// Half of the ID, where 64 bits are enough.
    pub(crate) fn short(self) -> u64 {
        self.0
    }
}

/// A PersistentVolumeClaim, by `namespace/name`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ClaimId(pub Id);

impl ClaimId {
    pub const MIN: Self = Self(Id::MIN);
    pub const MAX: Self = Self(Id::MAX);

    pub fn of(name: &str) -> Self {
        Self(Id::of(name))
    }
}

/// A PersistentVolume, or a logical volume. One usually has the name of the other, and so the same ID.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct VolumeId(pub Id);

impl VolumeId {
    pub const MIN: Self = Self(Id::MIN);
    pub const MAX: Self = Self(Id::MAX);
}

/// A StorageClass.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ClassId(pub Id);

impl ClassId {
    pub fn of(name: &str) -> Self {
        Self(Id::of(name))
    }
}

/// A pod, by `namespace/name`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PodId(pub Id);

impl PodId {
    pub fn of(name: &str) -> Self {
        Self(Id::of(name))
    }
}

/// A topology zone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ZoneId(pub Id);

impl ZoneId {
    pub fn of(name: &str) -> Self {
        Self(Id::of(name))
    }
}

/// A hold. It is named after its claim or, at the choice of a caller of the reservation API, after its volume.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct HoldId(pub Id);

impl HoldId {
    pub fn of(name: &str) -> Self {
        Self(Id::of(name))
    }

    /// The claim of the hold's name, which may not exist.
    pub fn as_claim(self) -> ClaimId {
        ClaimId(self.0)
    }

    /// The volume of the hold's name, which may not exist.
    pub fn as_volume(self) -> VolumeId {
        VolumeId(self.0)
    }
}

impl From<ClaimId> for HoldId {
    fn from(claim: ClaimId) -> Self {
        Self(claim.0)
    }
}

impl From<VolumeId> for HoldId {
    fn from(volume: VolumeId) -> Self {
        Self(volume.0)
    }
}

/// A node's number, given when a fact first mentions its name and given again once nothing refers to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeId(u32);

impl NodeId {
    /// Stands for every name that no fact has mentioned. Requests add no names, so they cannot grow the ledger.
    pub const UNKNOWN: Self = Self(0);

    #[inline]
    pub fn at(index: usize) -> Self {
        Self(index as u32)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A pool's number, given when a fact first mentions its name and given again once nothing refers to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PoolId(u32);

impl PoolId {
    pub const MIN: Self = Self(0);
    pub const MAX: Self = Self(u32::MAX);

    #[inline]
    pub fn at(index: usize) -> Self {
        Self(index as u32)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The nodes and pools that something refers to.
#[derive(Debug)]
pub(crate) struct NumbersInUse {
    pub nodes: BitSet,
    pub pools: BitSet,
}

impl NumbersInUse {
    pub fn mark_nodes(&mut self, nodes: impl IntoIterator<Item = NodeId>) {
        nodes.into_iter().for_each(|node| self.nodes.insert(node.index()));
    }

    pub fn mark_pools(&mut self, pools: impl IntoIterator<Item = PoolId>) {
        pools.into_iter().for_each(|pool| self.pools.insert(pool.index()));
    }
}
