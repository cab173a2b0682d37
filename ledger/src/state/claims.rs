//! Claims and their PersistentVolumes, and the holds that follow from their state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Choice, Hold, HoldState, Ledger, NodeId, Origin, Part, PoolId, Shares, Slot};
use crate::facts::{Binding, Change, Claim, Class, Fact, Placement, Provider, VolumeAccess};
use crate::labels::Selector;
use crate::{DriverId, Id, OFFER_TTL, Time};

#[derive(Debug, Clone)]
pub(crate) struct ClaimRecord {
    pub claim: Claim,
    version: u64,
    /// It has been offered or pinned before.
    pub attempted: bool,
    /// It was bound before its volume was seen, and its pin lasts until then at most.
    landing_until: Time,
    /// It or its PersistentVolume has grown, and the event of its volume's growth can come until then.
    growing_until: Time,
}

impl ClaimRecord {
    /// The name of its volume, present or future.
    pub fn volume(&self) -> Id {
        self.claim.bound_to.as_deref().map_or(self.claim.own_volume, Id::of)
    }

    pub fn class(&self) -> Option<Id> {
        self.claim.class.as_deref().map(Id::of)
    }

    fn awaits_volume(&self) -> bool {
        self.claim.bound_to.is_none() && !self.claim.deleting
    }
}

#[derive(Debug, Default)]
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
    to_confirm: Vec<Arc<str>>,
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
        self.bindings
            .extend(other.binding(record.volume()).map(|binding| (record.volume(), binding.clone())));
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
        if self.claims.of_volume(old.volume()) == Some(id) {
            self.claims.by_volume.remove(&old.volume());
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
                if let Some(record) = self.claims.records.get_mut(&claim).filter(|_| has_grown) {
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

    pub(crate) fn refresh_claim(&mut self, id: Id) {
        if self.listed {
            self.imply_claims_volume(id, false);
            self.refresh_hold(id);
        }
    }

    pub(super) fn refresh_claim_as_listed(&mut self, id: Id) {
        self.imply_claims_volume(id, true);
        self.refresh_hold(id);
    }

    /// A driver with no volume resources shows that a volume exists only by binding its claim.
    fn imply_claims_volume(&mut self, id: Id, as_listed: bool) {
        let Some(record) = self.claims.get(id).filter(|record| record.claim.bound_to.is_some()) else {
            return;
        };
        let (Some(class), Some(node)) = (self.class_of(record), self.selected_node(record)) else { return };
        if matches!(class.placement, Placement::Published { .. }) {
            let binding = self.claims.binding(record.volume());
            if binding.is_none() && record.landing_until <= self.now {
                return;
            }
            let reported = as_listed && binding.is_some_and(|binding| !binding.recent);
            let (size, capacity) =
                (class.sizing.apply(&record.claim), binding.map(|binding| binding.capacity));
            self.imply_volume(record.volume(), (node, self.classes.tags(class)), size, capacity, reported);
        }
    }

    /// Makes the hold of this ID agree with its claim and its volume.
    fn refresh_hold(&mut self, id: Id) {
        let Some(record) = self.claims.get(id) else {
            let covered = self.volumes.pools_of(id);
            return self.edit_hold(id, |hold| hold.cover(covered));
        };
        let (name, volumes) = (record.claim.name.clone(), self.volume_sizes(record.volume()));
        let (node, pinned) = (self.selected_node(record), record.awaits_volume());
        let has_landed =
            node.is_some_and(|node| volumes.iter().any(|(pool, _)| self.nodes[node].pools.contains(pool)));

        let old = self.lift(id);
        let Some(record) = self.claims.get(id) else { return };
        let is_single =
            self.class_of(record).is_some_and(|class| !matches!(class.placement, Placement::Replicated));
        let previous = old.as_ref().and_then(|hold| hold.derived.as_ref());
        let derived = match node.filter(|_| !has_landed) {
            _ if record.claim.deleting || self.driver_of(record).is_none() => None,
            Some(node) if pinned => self.pin(record, node, previous, Time::NEVER),
            Some(node) if self.now < record.landing_until => {
                self.pin(record, node, previous, record.landing_until)
            }
            _ => self.growth(record, &volumes, previous),
        };
        // A volume that is not on disk may be that of a failed attempt, and about to be deleted.
        if has_landed
            && self.volumes.is_on_disk(record.volume())
            && let Some(record) = self.claims.records.get_mut(&id)
        {
            record.landing_until = Time::default();
        }
        if old.is_none() && derived.is_none() {
            return;
        }
        let mut hold = old.unwrap_or_else(|| self.lift_or_new(id, &name));
        hold.derived = derived;
        hold.cover(volumes.iter().map(|&(pool, _)| pool).collect());
        if !hold.retried {
            if pinned && node.is_some() {
                hold.offer = None;
            } else if let Some(offer) = hold.offer.as_mut().filter(|_| is_single && !volumes.is_empty()) {
                offer.shares.keep(&volumes.iter().map(|(pool, _)| pool.index()).collect());
            }
        }
        self.put(id, hold);
    }

    fn pin(&self, record: &ClaimRecord, node: NodeId, previous: Option<&Part>, until: Time) -> Option<Part> {
        let (class_id, class) = (record.class()?, self.class_of(record)?);
        let local = |access| matches!(access, VolumeAccess::Local | VolumeAccess::EventuallyLocal);
        let slot = match (&class.placement, self.origin_of(record)) {
            (Placement::Published { .. }, _) if !self.classes.publishes(class.provider) => return None,
            (Placement::Replicated, _) if !local(self.classes.replica_class(class_id)?.access) => {
                return None;
            }
            (Placement::FirstReady(_) | Placement::Tagged(_), Some(Origin::Pools(pools))) => {
                Slot::every(pools)
            }
            _ => self.classes.slot(class_id, node, &self.nodes, &self.pools),
        };
        let size = class.sizing.apply(&record.claim);
        let pools: Vec<PoolId> = match &slot {
            _ if self.nodes[node].deleted => return None,
            Slot::Several(choice) if let Choice::Tightest(pools) = &**choice => {
                let kept = pools
                    .iter()
                    .copied()
                    .find(|&pool| previous.is_some_and(|p| p.shares.size_in(pool).is_some()));
                kept.or_else(|| self.tightest(pools, size, |_, balance| balance.available_unless_offered()))
                    .into_iter()
                    .collect()
            }
            slot => slot.pools().to_vec(),
        };
        let shares = pools.into_iter().map(|pool| (pool, self.pools.balance(pool).round(size))).collect();
        Some(self.derived_part(HoldState::Pinned, size, shares, previous, until))
    }

    /// What a bound claim asks for beyond its volume, or beyond each of its replicas.
    fn growth(
        &self,
        record: &ClaimRecord,
        volumes: &[(PoolId, i64)],
        previous: Option<&Part>,
    ) -> Option<Part> {
        record.claim.bound_to.as_ref()?;
        let binding = self.claims.binding(record.volume());
        let until = match binding {
            Some(binding) if record.claim.request <= binding.capacity => record.growing_until,
            _ => Time::NEVER,
        };
        if until <= self.now {
            return None;
        }
        let size =
            self.class_of(record).map_or(record.claim.request, |class| class.sizing.apply(&record.claim));
        let mut present = volumes.to_vec();
        if present.is_empty() {
            // With no volume resource, the class and the PersistentVolume still tell the pool.
            let (binding, class) = (binding?, record.class()?);
            let node = self.nodes.ids().find(|&node| {
                let node = &self.nodes[node];
                binding
                    .affinity
                    .as_ref()
                    .is_some_and(|affinity| affinity.matches(&node.name, node.labels.as_deref()))
            })?;
            let pool = *self.classes.slot(class, node, &self.nodes, &self.pools).pools().first()?;
            present.push((pool, self.pools.balance(pool).round(binding.capacity)));
        }
        let lacking =
            |&(pool, has): &(PoolId, i64)| (pool, self.pools.balance(pool).round(size).saturating_sub(has));
        let shares: Shares = present.iter().map(lacking).collect();
        let most = shares.iter().map(|(_, size)| size).max()?;
        Some(self.derived_part(HoldState::Growing, most, shares, previous, until))
    }

    fn derived_part(
        &self,
        state: HoldState,
        size: i64,
        shares: Shares,
        previous: Option<&Part>,
        until: Time,
    ) -> Part {
        let made = previous.filter(|part| part.state == state).map_or(self.now, |part| part.made);
        Part::new(state, size, shares, made, until)
    }

    pub(crate) fn ask_to_confirm(&mut self, id: Id) {
        let pinned =
            self.claims.get(id).is_some_and(|it| it.awaits_volume() && it.claim.selected_node.is_some());
        if let Some(hold) = self.holds.get(id).filter(|hold| pinned && hold.offer.is_some()) {
            self.claims.to_confirm.push(hold.name.clone());
        }
    }

    /// The claims, as `namespace/name`, to read directly and pass to [`Ledger::confirm`].
    ///
    /// When a claim is offered a second time, a pin that arrives next may belong to the first attempt and be
    /// about to be withdrawn. So the offer stays beside the pin until a read shows that the pin is current.
    pub fn take_claims_to_confirm(&mut self) -> Vec<Arc<str>> {
        std::mem::take(&mut self.claims.to_confirm)
    }

    /// Says that the claim is as a read that began at `read_at` found it. Assume that read's result first.
    pub fn confirm(&mut self, id: Id, read_at: Time, now: Time) {
        self.advance(now);
        if self.claims.get(id).is_some_and(|record| record.claim.selected_node.is_some()) {
            self.edit_hold(id, |hold| drop(hold.offer.take_if(|offer| offer.made <= read_at)));
            self.calibrate_changed();
        }
    }
}

impl Hold {
    /// Notes the pools in which the volume now is.
    fn cover(&mut self, pools: Vec<PoolId>) {
        let arrived: Vec<PoolId> =
            pools.iter().copied().filter(|pool| !self.covered.contains(pool)).collect();
        if let Some(reservation) = &mut self.reservation {
            arrived.iter().for_each(|&pool| reservation.shares.remove(pool));
        }
        self.covered = pools;
    }
}
