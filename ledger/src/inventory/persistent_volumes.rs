//! PersistentVolumes, as last seen.

use std::collections::BTreeSet;

use crate::bytes::Bytes;
use crate::collections::{Interner, Map, set_or_remove};
use crate::details::{Bindable, Unbound};
use crate::facts::PersistentVolume;
use crate::id::VolumeId;
use crate::labels::Selector;
use crate::packed_map::PackedMap;

#[derive(Debug, Clone, Default)]
pub(crate) struct PersistentVolumes {
    records: PackedMap<VolumeId, PersistentVolume>,
    /// All the volumes of one node have the same affinity.
    affinities: Interner<Selector>,
    /// The details of volumes whose fact is about to come.
    announced: Map<VolumeId, Box<Bindable>>,
    announced_unbound: Map<VolumeId, Unbound>,
    unbound: Map<VolumeId, Unbound>,
}

impl PersistentVolumes {
    pub fn get(&self, id: VolumeId) -> Option<&PersistentVolume> {
        self.records.get(&id)
    }

    pub fn capacity(&self, id: VolumeId) -> Option<Bytes> {
        self.get(id).map(|volume| Bytes(volume.capacity))
    }

    pub fn announce(&mut self, id: VolumeId, details: Box<Bindable>) {
        self.announced.insert(id, details);
    }

    pub fn announce_unbound(&mut self, id: VolumeId, details: Unbound) {
        self.announced_unbound.insert(id, details);
    }

    pub fn unbound(&self, id: VolumeId) -> Option<Unbound> {
        self.unbound.get(&id).copied()
    }

    /// In a set order.
    pub fn unbound_ids(&self) -> BTreeSet<VolumeId> {
        self.unbound.keys().copied().collect()
    }

    pub fn take_announced(&mut self, id: VolumeId) -> Option<Box<Bindable>> {
        self.announced.remove(&id)
    }

    pub fn insert(&mut self, id: VolumeId, mut volume: PersistentVolume) {
        volume.affinity = volume.affinity.map(|affinity| self.affinities.intern(affinity));
        set_or_remove(&mut self.unbound, id, self.announced_unbound.remove(&id));
        self.records.insert(id, volume);
    }

    pub fn remove(&mut self, id: VolumeId) -> Option<PersistentVolume> {
        self.unbound.remove(&id);
        self.records.remove(&id)
    }

    pub(super) fn forget_unused_values(&mut self) {
        self.affinities.forget_unused();
    }
}
