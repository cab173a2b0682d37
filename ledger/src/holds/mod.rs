//! The owner of what has been promised: space for volumes that have not appeared yet, existing volumes, and
//! attachment slots.
//!
//! Every change of a hold goes through [`Holds::set`], which moves the balances, the counts and the expiry
//! with it.

pub(crate) mod attempts;
pub(crate) mod guard;
pub(crate) mod hold;
pub(crate) mod part;
pub(crate) mod resizes;
pub(crate) mod sizes;
pub(crate) mod slot_offers;
pub(crate) mod tally;

use std::collections::BTreeSet;
use std::sync::Arc;

use self::attempts::{Attempt, Attempts};
use self::guard::Guard;
use self::hold::Hold;
use self::resizes::Resizes;
use self::slot_offers::SlotOffers;
use self::tally::Tally;
use crate::collections::Map;
use crate::id::{HoldId, NumbersInUse};
use crate::pools::Pools;
use crate::pools::balance::Firmness;
use crate::time::Time;

#[derive(Debug, Clone, Default)]
pub(crate) struct Holds {
    records: Map<HoldId, Box<Hold>>,
    /// When the next part of each hold expires.
    expiries: BTreeSet<(Time, HoldId)>,
    tally: Tally,
    /// Until the pod is seen on a node.
    attach_offers: SlotOffers,
    /// Until the claim is seen bound or pinned.
    volume_offers: SlotOffers,
    resizes: Resizes,
    attempts: Attempts,
    guard: Guard,
    /// Claims that are to be read directly, because only that can end an offer or an admitted write.
    to_confirm: Vec<Arc<str>>,
    changed: bool,
}

impl Holds {
    pub fn get(&self, id: HoldId) -> Option<&Hold> {
        self.records.get(&id).map(|hold| &**hold)
    }

    pub fn iter(&self) -> impl Iterator<Item = (HoldId, &Hold)> {
        self.records.iter().map(|(id, hold)| (*id, &**hold))
    }

    pub fn ids_where(&self, wanted: impl Fn(&Hold) -> bool) -> Vec<HoldId> {
        self.iter().filter(|(_, hold)| wanted(hold)).map(|(id, _)| id).collect()
    }

    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    pub fn attach_offers(&self) -> &SlotOffers {
        &self.attach_offers
    }

    pub fn attach_offers_mut(&mut self) -> &mut SlotOffers {
        &mut self.attach_offers
    }

    pub fn volume_offers(&self) -> &SlotOffers {
        &self.volume_offers
    }

    pub fn volume_offers_mut(&mut self) -> &mut SlotOffers {
        &mut self.volume_offers
    }

    pub fn attempts(&self) -> &Attempts {
        &self.attempts
    }

    pub fn attempts_mut(&mut self) -> &mut Attempts {
        &mut self.attempts
    }

    /// Whether any space or existing volume is still offered to the attempt's pod.
    pub fn has_offers_for(&self, attempt: &Attempt) -> bool {
        let pod = attempt.pod.pod_id();
        attempt.pod.claim_ids().any(|claim| {
            let space = self.get(claim.into()).and_then(|hold| hold.offer.as_ref());
            space.is_some_and(|offer| offer.pod == pod && !offer.part.expired)
                || self.volume_offers.get(claim).is_some_and(|offer| offer.pod == pod)
        })
    }

    pub fn guard(&self) -> &Guard {
        &self.guard
    }

    pub fn guard_mut(&mut self) -> &mut Guard {
        &mut self.guard
    }

    pub fn resizes(&self) -> &Resizes {
        &self.resizes
    }

    pub fn resizes_mut(&mut self) -> &mut Resizes {
        &mut self.resizes
    }

    /// Adds, replaces or removes a hold. Parts with no pool are dropped, and so is a hold with no part.
    pub fn set(&mut self, id: HoldId, mut new: Option<Hold>, pools: &mut Pools) {
        if let Some(hold) = &mut new {
            hold.drop_parts(|part| part.sizes.is_empty());
        }
        let new = new.filter(|hold| hold.parts().next().is_some());
        if self.get(id) == new.as_ref() {
            return;
        }
        self.changed = true;
        let old = self.records.remove(&id);
        rebalance(id, old.as_deref(), new.as_ref(), pools);
        if let Some(old) = old {
            self.tally.remove(id, &old);
            if let Some(expires) = old.next_expiry() {
                self.expiries.remove(&(expires, id));
            }
        }
        if let Some(new) = new {
            self.tally.add(id, &new);
            if let Some(expires) = new.next_expiry() {
                self.expiries.insert((expires, id));
            }
            self.records.insert(id, Box::new(new));
        }
    }

    /// Changes a hold, if there is one.
    pub fn edit(&mut self, id: HoldId, pools: &mut Pools, edit: impl FnOnce(&mut Hold)) {
        if let Some(mut hold) = self.get(id).cloned() {
            edit(&mut hold);
            self.set(id, Some(hold), pools);
        }
    }

    pub fn has_expiries_due(&self, now: Time) -> bool {
        self.first_expired(now).is_some()
            || self.attach_offers.has_expiries_due(now)
            || self.volume_offers.has_expiries_due(now)
    }

    /// Stops counting whatever has expired.
    pub fn expire_due(&mut self, now: Time, pools: &mut Pools) {
        while let Some(id) = self.first_expired(now) {
            self.edit(id, pools, |hold| hold.expire(now));
        }
        self.attach_offers.expire_due(now);
        self.volume_offers.expire_due(now);
    }

    /// Forgets the parts that have expired, which until now were still shown.
    pub fn clear_expired(&mut self, pools: &mut Pools) {
        if self.tally.expired_parts() == 0 {
            return;
        }
        for id in self.ids_where(|hold| hold.parts().any(|part| part.expired)) {
            self.edit(id, pools, |hold| hold.drop_parts(|part| part.expired));
        }
    }

    fn first_expired(&self, now: Time) -> Option<HoldId> {
        self.expiries.first().filter(|(expires, _)| *expires <= now).map(|&(_, id)| id)
    }

    pub fn mark_numbers(&self, used: &mut NumbersInUse) {
        self.records.values().for_each(|hold| hold.mark_numbers(used));
        self.attempts.iter().for_each(|(_, attempt)| used.nodes.unite(&attempt.nodes));
        self.attach_offers.iter().for_each(|(_, offer)| used.nodes.unite(&offer.choices));
        for (_, write) in self.guard.all_admitted() {
            used.mark_nodes(write.node);
            write.part.sizes.mark_numbers(used);
        }
    }

    pub fn ask_to_confirm(&mut self, claim: Arc<str>) {
        self.to_confirm.push(claim);
    }

    pub fn take_claims_to_confirm(&mut self) -> Vec<Arc<str>> {
        std::mem::take(&mut self.to_confirm)
    }

    /// Whether a hold or an offer has changed since the last call.
    pub fn take_changed(&mut self) -> bool {
        let changed = [
            self.attach_offers.take_changed(),
            self.volume_offers.take_changed(),
            std::mem::take(&mut self.changed),
        ];
        changed.contains(&true)
    }
}

/// False for a reservation that is named after a claim which has not been seen. Its volume may be in the pool
/// already, with nothing to link the two, and both together could then explain away a foreign volume. See
/// `a_reservation_and_its_unrecognised_volume_do_not_add_up_to_explain_away_a_foreign_one`.
fn knows_its_volume(id: HoldId, hold: &Hold) -> bool {
    let is_named_after_claim = hold.name.contains('/');
    !is_named_after_claim || hold.volume != id.as_volume()
}

/// Takes the old state of a hold out of the pools, and puts the new one in.
fn rebalance(id: HoldId, old: Option<&Hold>, new: Option<&Hold>, pools: &mut Pools) {
    let before = old.map(Hold::counted).unwrap_or_default();
    let after = new.map(Hold::counted).unwrap_or_default();
    // Renewing an offer changes only its times, and it may span thousands of pools.
    if before == after && old.map(|hold| hold.volume) == new.map(|hold| hold.volume) {
        return;
    }
    for part in before {
        let firmness = part.state.firmness();
        part.added.iter().for_each(|(pool, size)| pools.release(pool, firmness, size));
        if firmness == Firmness::Firm {
            for (pool, _) in part.added.iter() {
                pools.end_promise(pool, id);
            }
        }
    }
    let Some(new) = new else { return };
    for part in after {
        let firmness = part.state.firmness();
        part.added.iter().for_each(|(pool, size)| pools.hold(pool, firmness, size));
        if firmness == Firmness::Firm && knows_its_volume(id, new) {
            for (pool, _) in part.added.iter() {
                let size = part.whole.get(pool).unwrap_or_default();
                pools.promise(pool, id, new.volume, size);
            }
        }
    }
}
