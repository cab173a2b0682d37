//! PersistentVolumes that a claim could bind to.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::nodes::{NodeRecord, Nodes};
use super::stock::Stock;
use crate::bitset::BitSet;
use crate::bytes::Bytes;
use crate::collections::Map;
use crate::details::{Bindable, ClaimDetails};
use crate::facts::{Claim, PersistentVolume};
use crate::id::{ClaimId, ClassId, VolumeId};
use crate::labels::Selector;

/// A volume's number while it can be bound. It is given again afterwards.
pub(crate) type Slot = usize;

#[derive(Debug, Clone)]
pub(crate) struct BindableRecord {
    pub id: VolumeId,
    pub version: u64,
    pub capacity: Bytes,
    pub details: Bindable,
    affinity: Option<Arc<Selector>>,
}

impl BindableRecord {
    pub fn new(id: VolumeId, version: u64, volume: &PersistentVolume, details: Bindable) -> Self {
        Self { id, version, capacity: Bytes(volume.capacity), details, affinity: volume.affinity.clone() }
    }

    /// Whether kube-scheduler's binder would give it to this claim of its class, on a node that can use it.
    #[inline]
    pub fn suits(&self, claim: &Claim, wanted: &ClaimDetails) -> bool {
        let offered = &self.details;
        let is_alike = self.capacity >= Bytes(claim.request)
            && offered.block_mode == claim.block_mode
            && offered.terms.attributes_class == wanted.terms.attributes_class;
        match offered.kept_for {
            // Whoever wrote the reference has chosen, so the binder looks no further.
            Some(reference) => is_alike && reference.own_volume.is_none_or(|own| own == claim.own_volume),
            None => {
                is_alike
                    && wanted.terms.access_modes & !offered.terms.access_modes == 0
                    && wanted.selector.as_ref().is_none_or(|it| it.matches("", Some(&offered.labels)))
            }
        }
    }

    pub fn is_usable_on(&self, node: &NodeRecord) -> bool {
        node.can_use(self.affinity.as_deref())
    }

    fn class(&self) -> ClassId {
        ClassId(self.details.class)
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Bindables {
    records: Vec<Option<BindableRecord>>,
    unused_slots: Vec<Slot>,
    by_id: Map<VolumeId, Slot>,
    by_class: Map<ClassId, Stock>,
    kept: BTreeSet<(ClaimId, Slot)>,
    /// The slots of the volumes that a claim has been seen to name.
    named: BitSet,
}

impl Bindables {
    #[inline]
    pub fn get(&self, slot: Slot) -> Option<&BindableRecord> {
        self.records.get(slot)?.as_ref()
    }

    pub fn find(&self, id: VolumeId) -> Option<&BindableRecord> {
        self.get(*self.by_id.get(&id)?)
    }

    pub fn ids(&self) -> impl Iterator<Item = VolumeId> {
        self.by_id.keys().copied()
    }

    /// The volumes of the class whose `claimRef` names the claim.
    pub fn kept_for(&self, claim: ClaimId, class: ClassId) -> impl Iterator<Item = Slot> {
        let slots = self.kept.range((claim, 0)..=(claim, Slot::MAX)).map(|&(_, slot)| slot);
        slots.filter(move |&slot| self.get(slot).is_some_and(|record| record.class() == class))
    }

    /// `None` unless the class has a volume that any claim may have.
    pub fn stock(&self, class: ClassId) -> Option<&Stock> {
        self.by_class.get(&class)
    }

    /// False if surely no claim names the volume, which spares a filter from looking for one for each of thousands.
    #[inline]
    pub(super) fn may_be_named(&self, slot: Slot) -> bool {
        self.named.contains(slot)
    }

    pub(super) fn note_named(&mut self, id: VolumeId) {
        if let Some(&slot) = self.by_id.get(&id) {
            self.named.insert(slot);
        }
    }

    pub(super) fn cache_areas(&mut self, class: ClassId, nodes: &Nodes) {
        if let Some(stock) = self.by_class.get_mut(&class) {
            stock.cache_areas(nodes);
        }
    }

    /// A volume that is known already keeps its slot.
    pub(super) fn insert(&mut self, record: BindableRecord) {
        self.remove(record.id);
        let slot = self.unused_slots.pop().unwrap_or_else(|| {
            self.records.push(None);
            self.records.len() - 1
        });
        if let Some(reference) = record.details.kept_for {
            self.kept.insert((ClaimId(reference.claim), slot));
        } else {
            self.by_class.entry(record.class()).or_default().insert(&record.affinity, record.capacity, slot);
        }
        self.by_id.insert(record.id, slot);
        self.records[slot] = Some(record);
    }

    /// Returns the slot that it had.
    pub fn remove(&mut self, id: VolumeId) -> Option<Slot> {
        let slot = self.by_id.remove(&id)?;
        let record = self.records[slot].take()?;
        if let Some(reference) = record.details.kept_for {
            self.kept.remove(&(ClaimId(reference.claim), slot));
        } else if let Some(stock) = self.by_class.get_mut(&record.class()) {
            stock.remove(&record.affinity, slot);
            if stock.is_empty() {
                self.by_class.remove(&record.class());
            }
        }
        self.named.remove(slot);
        self.unused_slots.push(slot);
        Some(slot)
    }
}
