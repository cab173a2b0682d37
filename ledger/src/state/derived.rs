//! The holds and volumes that follow from a claim's state alone, and so come back after a restart.

use std::sync::Arc;

use super::{Choice, ClaimRecord, Hold, HoldState, Ledger, NodeId, Origin, Part, PoolId, Shares, Slot};
use crate::facts::{Placement, VolumeAccess};
use crate::{Id, Time};

impl Ledger {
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
        let volume = record.volume();
        let (name, volumes) = (record.claim.name.clone(), self.volume_sizes(volume));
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
            && self.volumes.is_on_disk(volume)
            && let Some(record) = self.claims.get_mut(id)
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
    ///
    /// A claim that no longer `exists` says nothing of its pin, and its volume may lie wherever it was offered.
    pub fn confirm(&mut self, id: Id, exists: bool, read_at: Time, now: Time) {
        self.advance(now);
        if exists && self.claims.get(id).is_some_and(|record| record.claim.selected_node.is_some()) {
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
