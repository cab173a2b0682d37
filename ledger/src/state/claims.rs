//! Claims and their PersistentVolumes, as last seen.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Ledger, NodeId};
use crate::facts::{Binding, Change, Claim, Class, Fact, Provider};
use crate::labels::Selector;
use crate::{DriverId, Id, OFFER_TTL, Time};

#[derive(Debug, Clone)]
pub(crate) struct ClaimRecord {
    pub claim: Claim,
    version: u64,
    /// It has been offered or pinned before.
    pub attempted: bool,
    /// It was bound before its volume was seen, and its pin lasts until then at most.
    pub(super) landing_until: Time,
    /// It or its PersistentVolume has grown, and the event of its volume's growth can come until then.
    pub(super) growing_until: Time,
}

impl ClaimRecord {
    /// The name of its volume, present or future.
    pub fn volume(&self) -> Id {
        self.claim.bound_to.as_ref().map_or(self.claim.own_volume, |name| Id::of(&name.to_string()))
    }

    pub fn class(&self) -> Option<Id> {
        self.claim.class.as_deref().map(Id::of)
    }

    pub(super) fn awaits_volume(&self) -> bool {
        self.claim.bound_to.is_none() && !self.claim.deleting
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Claims {
    records: BTreeMap<Id, Box<ClaimRecord>>,
    by_volume: BTreeMap<Id, Id>,
    /// Unbound claims, by their selected node.
    pinned: BTreeSet<(NodeId, Id)>,
    bindings: BTreeMap<Id, Binding>,
    /// Values that many objects have in common are stored once.
    class_names: foldhash::HashSet<Arc<str>>,
    affinities: foldhash::HashSet<Arc<Selector>>,
    /// The watcher has passed this version, so an older claim that it does not know has been deleted.
    deleted_through: u64,
    /// Pinned claims whose offer stays until a direct read shows that the pin is not an old one.
    pub(super) to_confirm: Vec<Arc<str>>,
}

fn shared<T: ?Sized + Eq + std::hash::Hash>(
    known: &mut foldhash::HashSet<Arc<T>>,
    value: &mut Option<Arc<T>>,
) {
    if let Some(value) = value {
        match known.get(value) {
            Some(same) => *value = same.clone(),
            None => drop(known.insert(value.clone())),
        }
    }
}

impl Claims {
    pub fn get(&self, id: Id) -> Option<&ClaimRecord> {
        self.records.get(&id).map(|record| &**record)
    }

    pub(super) fn get_mut(&mut self, id: Id) -> Option<&mut ClaimRecord> {
        self.records.get_mut(&id).map(|record| &mut **record)
    }

    pub fn binding(&self, volume: Id) -> Option<&Binding> {
        self.bindings.get(&volume)
    }

    pub fn of_volume(&self, volume: Id) -> Option<Id> {
        self.by_volume.get(&volume).copied()
    }

    pub fn ids(&self) -> Vec<Id> {
        self.records.keys().copied().collect()
    }

    pub fn pinned(&self) -> Vec<Id> {
        self.pinned.iter().map(|&(_, id)| id).collect()
    }

    pub fn pinned_to(&self, node: NodeId) -> Vec<Id> {
        self.pinned.range((node, Id::MIN)..=(node, Id::MAX)).map(|&(_, id)| id).collect()
    }

    /// Notes an offer, and returns whether there was an earlier attempt.
    pub fn attempt(&mut self, id: Id) -> bool {
        self.records.get_mut(&id).is_some_and(|record| std::mem::replace(&mut record.attempted, true))
    }

    /// Copies one claim and its PersistentVolume.
    pub fn copy_from(&mut self, other: &Self, id: Id) {
        let Some(record) = other.records.get(&id) else { return };
        let volume = record.volume();
        self.bindings.extend(other.binding(volume).map(|binding| (volume, binding.clone())));
        self.records.insert(id, record.clone());
    }

    pub fn copy_pins_from(&mut self, other: &Self) {
        self.pinned.clone_from(&other.pinned);
    }

    /// A watcher's copy replaces a claim only if it is not older.
    pub(super) fn admit_watched(&mut self, change: &Change) -> bool {
        if matches!(change.fact, Fact::Claim(None)) {
            self.deleted_through = self.deleted_through.max(change.version);
        }
        self.get(change.id).is_none_or(|known| change.version >= known.version)
    }

    pub(super) fn admit_read(&self, change: &Change) -> bool {
        change.version > self.get(change.id).map_or(self.deleted_through, |known| known.version)
    }

    pub(super) fn forget_unused_values(&mut self) {
        self.class_names.retain(|name| Arc::strong_count(name) > 1);
        self.affinities.retain(|affinity| Arc::strong_count(affinity) > 1);
    }
}

impl Ledger {
    pub(super) fn set_claim(&mut self, id: Id, version: u64, claim: Option<Claim>) {
        let old = self.take_claim(id);
        let same = old
            .as_deref()
            .filter(|old| claim.as_ref().is_some_and(|new| new.own_volume == old.claim.own_volume));
        if let (Some(old), None) = (&old, same) {
            self.release_claim(id, old.volume());
        }
        let Some(mut claim) = claim else { return };
        shared(&mut self.claims.class_names, &mut claim.class);
        let node = claim.selected_node.as_deref().map(|name| self.nodes.intern(name));
        claim.selected_node = node.map(|node| self.nodes[node].name.clone());

        let just_bound = claim.bound_to.is_some() && same.is_some_and(|old| old.claim.bound_to.is_none());
        // A relist or a direct read can skip the states in between.
        let is_new = same.is_none() && self.listed;
        let soon = |changed: bool| changed.then_some(self.now + OFFER_TTL);
        let landing_until = soon(just_bound || (is_new && claim.bound_to.is_some()))
            .or(same.map(|old| old.landing_until))
            .unwrap_or_default();
        let growing_until = soon(is_new || same.is_some_and(|old| old.claim.request < claim.request))
            .filter(|_| claim.bound_to.is_some())
            .or(same.map(|old| old.growing_until))
            .unwrap_or_default();
        let attempted = node.is_some() || same.is_some_and(|old| old.attempted);
        let record = Box::new(ClaimRecord { claim, version, attempted, landing_until, growing_until });
        if just_bound || record.claim.deleting {
            self.edit_hold(id, |hold| hold.offer = None);
        }
        if let Some(node) = node.filter(|_| record.awaits_volume()) {
            self.claims.pinned.insert((node, id));
            self.narrow_slot_offer(id, node);
        }
        self.claims.by_volume.insert(record.volume(), id);
        self.claims.records.insert(id, record);
        self.refresh_claim(id);
        self.ask_to_confirm(id);
    }

    fn take_claim(&mut self, id: Id) -> Option<Box<ClaimRecord>> {
        let old = self.claims.records.remove(&id)?;
        let volume = old.volume();
        if self.claims.of_volume(volume) == Some(id) {
            self.claims.by_volume.remove(&volume);
        }
        self.claims.pinned.remove(&(self.selected_node(&old).unwrap_or(NodeId::UNKNOWN), id));
        Some(old)
    }

    fn release_claim(&mut self, id: Id, volume: Id) {
        self.lift(id);
        self.set_slot_offer(id, None);
        match self.claims.binding(volume) {
            Some(binding) => self.resize_implied_volume(volume, binding.capacity),
            // Its PersistentVolume may be yet to come, so nothing says that it has left the disk.
            None => self.drop_implied_volume(volume, false),
        }
    }

    pub(super) fn set_binding(&mut self, volume: Id, binding: Option<Binding>) {
        if let Some(mut binding) = binding {
            shared(&mut self.claims.affinities, &mut binding.affinity);
            let capacity = binding.capacity;
            let has_grown = self.claims.binding(volume).is_some_and(|old| old.capacity < capacity);
            self.claims.bindings.insert(volume, binding);
            if let Some(claim) = self.claims.of_volume(volume) {
                if let Some(record) = self.claims.get_mut(claim).filter(|_| has_grown) {
                    record.growing_until = self.now + OFFER_TTL;
                }
                self.refresh_claim(claim);
            } else {
                self.resize_implied_volume(volume, capacity);
            }
        } else if self.claims.bindings.remove(&volume).is_some() {
            self.drop_implied_volume(volume, true);
        }
    }

    pub(crate) fn selected_node(&self, record: &ClaimRecord) -> Option<NodeId> {
        record.claim.selected_node.as_deref().map(|name| self.nodes.find(name))
    }

    pub(crate) fn class_of(&self, record: &ClaimRecord) -> Option<&Arc<Class>> {
        self.classes.get(record.class()?)
    }

    /// The claim's own annotation says whose it is; else its class; else its PersistentVolume.
    pub(crate) fn provider_of(&self, record: &ClaimRecord) -> Provider {
        let stated = |provider: Provider| (provider != Provider::Unstated).then_some(provider);
        stated(record.claim.provider)
            .or_else(|| stated(self.class_of(record)?.provider))
            .or_else(|| Some(self.claims.binding(record.volume())?.provider))
            .unwrap_or(Provider::Unstated)
    }

    /// The claim's driver, unless its claims are known to be left alone.
    pub(crate) fn driver_of(&self, record: &ClaimRecord) -> Option<DriverId> {
        let Provider::Managed(driver) = self.provider_of(record) else { return None };
        let replicated = self.settings.drivers.get(usize::from(driver.0))?.replicated;
        (!replicated || self.replication != Some(false)).then_some(driver)
    }
}
