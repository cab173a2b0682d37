//! Claims, as last seen, and what their history says of events that are still to come.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::bytes::Bytes;
use crate::collections::{Interner, Map, place_in};
use crate::details::{ClaimDetails, Terms};
use crate::facts::Claim;
use crate::id::{ClaimId, ClassId, Id, NodeId, NumbersInUse, VolumeId};
use crate::packed_map::PackedMap;
use crate::settings::OFFER_TTL;
use crate::time::Time;

#[derive(Debug, Clone)]
pub(crate) struct ClaimRecord {
    pub claim: Claim,
    pub version: u64,
    /// The name of its volume, present or future.
    pub volume: VolumeId,
    pub selected_node: Option<NodeId>,
    pub history: History,
}

impl ClaimRecord {
    pub fn new(claim: Claim, version: u64, selected_node: Option<NodeId>, history: History) -> Self {
        let volume = claim.bound_to.as_ref().map_or(claim.own_volume, |name| Id::of(&name.to_string()));
        Self { claim, version, volume: VolumeId(volume), selected_node, history }
    }

    pub fn class(&self) -> Option<ClassId> {
        self.claim.class.as_deref().map(ClassId::of)
    }

    pub fn request(&self) -> Bytes {
        Bytes(self.claim.request)
    }

    pub fn is_bound(&self) -> bool {
        self.claim.bound_to.is_some()
    }

    /// The sizes that the resizer is working towards. It finishes a growth that it has begun before it takes up a
    /// new request, and hardly ever tries a size again that the driver has called infeasible.
    pub fn pursued_sizes(&self, details: &ClaimDetails) -> [Option<Bytes>; 2] {
        let resize = details.resize.unwrap_or_default();
        let (request, allocated) = (self.request(), resize.allocated.map(Bytes));
        if resize.is_infeasible {
            [allocated.is_some_and(|allocated| allocated != request).then_some(request), None]
        } else {
            [Some(request), allocated]
        }
    }

    /// The node on which the scheduler has asked for its volume, while that is still awaited.
    pub fn pinned_node(&self) -> Option<NodeId> {
        self.selected_node.filter(|_| !self.is_bound() && !self.claim.deleting)
    }
}

/// What a claim's present state does not show. Claims, PersistentVolumes and logical volumes come on separate
/// watches, so the event of a logical volume can arrive after the events that it caused.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct History {
    /// It has been offered or pinned before.
    pub attempted: bool,
    /// It has just been bound. Until then, it keeps its pin if its logical volume has not been seen.
    pub landing_until: Time,
    /// It or its PersistentVolume has just grown. Until then, the growth stays held if its logical volume has not
    /// been seen to grow.
    pub growing_until: Time,
}

impl History {
    /// The history of `claim`, given the last that was seen of the same claim.
    pub fn following(earlier: Option<&ClaimRecord>, claim: &Claim, is_listed: bool, now: Time) -> Self {
        let mut history = earlier.map(|earlier| earlier.history).unwrap_or_default();
        history.attempted |= claim.selected_node.is_some();
        if claim.bound_to.is_none() {
            return history;
        }
        // A relist or a direct read can skip states, so a claim that is first seen bound may have just been bound
        // or grown. Those of the first listing are taken to be old.
        let is_new = earlier.is_none() && is_listed;
        if is_new || earlier.is_some_and(|earlier| !earlier.is_bound()) {
            history.landing_until = now + OFFER_TTL;
        }
        if is_new || earlier.is_some_and(|earlier| earlier.claim.request < claim.request) {
            history.growing_until = now + OFFER_TTL;
        }
        history
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Claims {
    records: PackedMap<ClaimId, ClaimRecord>,
    /// Only for the few that have any.
    details: Map<ClaimId, Box<ClaimDetails>>,
    /// Several claims may name one volume, though only one can have it.
    by_volume: PackedMap<(VolumeId, ClaimId), ()>,
    /// The volume that a populated claim would have had, and a prime claim that makes it instead.
    primes: BTreeSet<(VolumeId, ClaimId)>,
    pinned: BTreeSet<(NodeId, ClaimId)>,
    /// How many of `pinned` each node has, by its index. A filter reads them all.
    pin_counts: Vec<u32>,
    class_names: Interner<str>,
}

impl Claims {
    pub fn get(&self, id: ClaimId) -> Option<&ClaimRecord> {
        self.records.get(&id)
    }

    pub fn details(&self, id: ClaimId) -> &ClaimDetails {
        static NONE: ClaimDetails = ClaimDetails {
            terms: Terms { access_modes: 0, attributes_class: None },
            selector: None,
            is_populated: false,
            fills: None,
            only_names_volume: false,
            resize: None,
        };
        self.details.get(&id).map_or(&NONE, |details| details)
    }

    /// The claims that name the volume, or whose own volume it would be.
    pub fn of_volume(&self, volume: VolumeId) -> impl Iterator<Item = ClaimId> {
        self.by_volume.keys_under(volume.0).map(|(_, claim)| claim)
    }

    /// Of those, one that does not only name it.
    pub fn owner_of(&self, volume: VolumeId) -> Option<ClaimId> {
        self.of_volume(volume).find(|&id| !self.details(id).only_names_volume)
    }

    /// The claims that say that they fill this one.
    pub fn primes_of(&self, record: &ClaimRecord) -> impl Iterator<Item = ClaimId> {
        let volume = VolumeId(record.claim.own_volume);
        self.primes.range((volume, ClaimId::MIN)..=(volume, ClaimId::MAX)).map(|&(_, claim)| claim)
    }

    /// The populated claim that a claim with these details fills, while that is unbound.
    pub fn filled_by(&self, prime: &ClaimDetails) -> Option<ClaimId> {
        self.of_volume(VolumeId(prime.fills?)).find(|&id| self.details(id).is_populated)
    }

    pub fn set_details(&mut self, id: ClaimId, details: Option<Box<ClaimDetails>>) {
        if let Some(target) = self.details.remove(&id).and_then(|former| former.fills) {
            self.primes.remove(&(VolumeId(target), id));
        }
        if let Some(details) = details {
            self.primes.extend(details.fills.map(|target| (VolumeId(target), id)));
            self.details.insert(id, details);
        }
    }

    pub fn ids(&self) -> Vec<ClaimId> {
        self.records.iter().map(|&(id, _)| id).collect()
    }

    pub fn pinned(&self) -> Vec<ClaimId> {
        self.pinned.iter().map(|&(_, id)| id).collect()
    }

    pub fn pinned_to(&self, node: NodeId) -> Vec<ClaimId> {
        self.pinned.range((node, ClaimId::MIN)..=(node, ClaimId::MAX)).map(|&(_, id)| id).collect()
    }

    #[inline]
    pub fn pin_count(&self, node: NodeId) -> usize {
        self.pin_counts.get(node.index()).map_or(0, |&count| count as usize)
    }

    pub fn forget_versions(&mut self) {
        self.records.values_mut().for_each(|record| record.version = 0);
    }

    pub fn edit_history(&mut self, id: ClaimId, edit: impl FnOnce(&mut History)) {
        if let Some(record) = self.records.get_mut(&id) {
            edit(&mut record.history);
        }
    }

    pub fn remove(&mut self, id: ClaimId) -> Option<ClaimRecord> {
        let record = self.records.remove(&id)?;
        self.by_volume.remove(&(record.volume, id));
        if let Some(node) = record.pinned_node().filter(|&node| self.pinned.remove(&(node, id))) {
            self.pin_counts[node.index()] -= 1;
        }
        Some(record)
    }

    pub(super) fn insert(&mut self, id: ClaimId, mut record: ClaimRecord) {
        self.remove(id);
        // The original lies among the remains of a list's pages, and would keep their memory from being returned.
        record.claim.name = Arc::from(&*record.claim.name);
        record.claim.class = record.claim.class.map(|name| self.class_names.intern(name));
        if let Some(node) = record.pinned_node().filter(|&node| self.pinned.insert((node, id))) {
            *place_in(&mut self.pin_counts, node.index()) += 1;
        }
        self.by_volume.insert((record.volume, id), ());
        self.records.insert(id, record);
    }

    /// Copies a claim into an excerpt, which takes the index of pins whole.
    pub(super) fn copy_record_from<'a>(&mut self, other: &'a Self, id: ClaimId) -> Option<&'a ClaimRecord> {
        let record = other.get(id)?;
        self.set_details(id, other.details.get(&id).cloned());
        self.by_volume.insert((record.volume, id), ());
        self.records.insert(id, record.clone());
        Some(record)
    }

    pub(super) fn copy_pins_from(&mut self, other: &Self) {
        self.pinned.clone_from(&other.pinned);
        self.pin_counts.clone_from(&other.pin_counts);
    }

    pub(super) fn mark_numbers(&self, used: &mut NumbersInUse) {
        used.mark_nodes(self.records.values().filter_map(|record| record.selected_node));
    }

    pub(super) fn forget_unused_values(&mut self) {
        self.class_names.forget_unused();
    }
}
