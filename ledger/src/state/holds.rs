//! Holds: space that is promised to a volume which has not appeared yet.
//!
//! One ID can be held for three reasons at once: the cluster's state, a caller of the reservation API, and
//! an offer to the scheduler. They all stand for the same volume, so a pool is charged only the largest, and
//! nothing once the volume is there.
//!
//! A hold changes by being lifted out of the balances and put back. Lifting is also how a claim avoids
//! competing with itself.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Ledger, PoolId, Timer};
use crate::bitset::BitSet;
use crate::settings::OFFER_FRESH_FOR;
use crate::{Id, Map, Time};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum HoldState {
    /// Held in every pool that passed, until one is chosen.
    Offered,
    /// The claim has its node, and its volume is awaited.
    Pinned,
    /// The API's caller has chosen its pool.
    Narrowed,
    /// A bound claim asks for more than its volume has.
    Growing,
}

impl HoldState {
    pub const ALL: [Self; 4] = [Self::Offered, Self::Pinned, Self::Narrowed, Self::Growing];

    pub fn name(self) -> &'static str {
        ["offered", "pinned", "narrowed", "growing"][self as usize]
    }
}

/// The size held in each pool. Sizes differ only where extents do, so pools are grouped by size.
#[derive(Debug, Clone, Default)]
pub(crate) struct Shares(Vec<(i64, BitSet)>);

impl Shares {
    /// Adds a pool. `bound` sizes a new group so that it need not grow.
    #[inline]
    pub fn add(&mut self, pool: PoolId, size: i64, bound: usize) {
        match self.0.iter_mut().find(|(other, _)| *other == size) {
            Some((_, pools)) => pools.insert(pool.index()),
            None => self.add_group(pool, size, bound),
        }
    }

    #[cold]
    fn add_group(&mut self, pool: PoolId, size: i64, bound: usize) {
        let mut pools = BitSet::below(bound);
        pools.insert(pool.index());
        self.0.reserve_exact(1);
        self.0.push((size, pools));
    }

    pub fn size_in(&self, pool: PoolId) -> Option<i64> {
        self.0.iter().find(|(_, pools)| pools.contains(pool.index())).map(|(size, _)| *size)
    }

    pub fn iter(&self) -> impl Iterator<Item = (PoolId, i64)> {
        self.0.iter().flat_map(|(size, pools)| pools.iter().map(|pool| (PoolId::at(pool), *size)))
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|(_, pools)| pools.len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|(_, pools)| pools.is_empty())
    }

    pub fn keep(&mut self, kept: &BitSet) {
        self.0.iter_mut().for_each(|(_, pools)| pools.intersect(kept));
    }

    pub fn remove(&mut self, pool: PoolId) {
        self.0.iter_mut().for_each(|(_, pools)| pools.remove(pool.index()));
    }
}

impl FromIterator<(PoolId, i64)> for Shares {
    fn from_iter<I: IntoIterator<Item = (PoolId, i64)>>(pairs: I) -> Self {
        let mut shares = Self::default();
        pairs.into_iter().filter(|&(_, size)| size > 0).for_each(|(pool, size)| shares.add(pool, size, 0));
        shares
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Part {
    pub state: HoldState,
    /// The size asked for, before rounding.
    pub size: i64,
    pub shares: Shares,
    pub made: Time,
    pub expires: Time,
    /// No longer counted, but still shown until the next sweep.
    pub expired: bool,
}

impl Part {
    pub fn new(state: HoldState, size: i64, shares: Shares, made: Time, expires: Time) -> Self {
        Self { state, size, shares, made, expires, expired: expires <= made }
    }

    pub fn is_fresh(&self, now: Time) -> bool {
        self.state == HoldState::Offered && !self.expired && now < self.made + OFFER_FRESH_FOR
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Hold {
    pub name: Arc<str>,
    /// Follows from the claim's state: pinned or growing.
    pub derived: Option<Part>,
    /// Made through the reservation API.
    pub reservation: Option<Part>,
    /// Made by a filter.
    pub offer: Option<Part>,
    /// The pod that the offer was made to.
    pub pod: Option<Id>,
    /// Whether the scheduler will pin the offered claim. It pins neither hints nor bound claims.
    pub will_be_pinned: bool,
    /// The claim had been offered or pinned before this offer, so events of that attempt may still arrive.
    pub retried: bool,
    /// Pools in which the volume already is. The offer counts there again if the volume is deleted.
    pub covered: Vec<PoolId>,
}

impl Hold {
    fn new(name: Arc<str>, covered: Vec<PoolId>) -> Self {
        let (derived, reservation, offer, pod) = (None, None, None, None);
        Self { name, derived, reservation, offer, pod, will_be_pinned: false, retried: false, covered }
    }

    /// Firm parts come first.
    pub fn parts(&self) -> impl Iterator<Item = &Part> + Clone {
        [&self.derived, &self.reservation, &self.offer].into_iter().flatten()
    }

    fn slots(&mut self) -> [&mut Option<Part>; 3] {
        [&mut self.derived, &mut self.reservation, &mut self.offer]
    }

    fn due(&self) -> Option<Time> {
        self.parts()
            .filter(|part| !part.expired)
            .map(|part| part.expires)
            .min()
            .filter(|&due| due != Time::NEVER)
    }

    /// The pools in which this part does not count. Only an offer has any: the others end there for good.
    pub fn covered_for(&self, part: &Part) -> &[PoolId] {
        if self.offer.as_ref().is_some_and(|offer| std::ptr::eq(offer, part)) { &self.covered } else { &[] }
    }

    /// Calls `each` with what every live part adds to every pool.
    #[inline]
    pub fn charges(&self, mut each: impl FnMut(&Part, PoolId, i64)) {
        let live = self.parts().filter(|part| !part.expired);
        for (position, part) in live.clone().enumerate() {
            let covered = self.covered_for(part);
            if position == 0 && covered.is_empty() {
                // The usual case, as plain loops: an offer can span thousands of pools.
                for (size, pools) in &part.shares.0 {
                    for pool in pools.iter() {
                        each(part, PoolId::at(pool), *size);
                    }
                }
                continue;
            }
            for (pool, size) in part.shares.iter() {
                let earlier =
                    live.clone().take(position).filter_map(|earlier| earlier.shares.size_in(pool)).max();
                if !covered.contains(&pool) && size > earlier.unwrap_or(0) {
                    each(part, pool, size - earlier.unwrap_or(0));
                }
            }
        }
    }

    /// Whether it has an offer that is about to shrink to one pool.
    fn is_settling(&self, now: Time) -> bool {
        let offer = self.offer.as_ref().filter(|_| self.will_be_pinned);
        offer.into_iter().chain(&self.reservation).any(|part| part.is_fresh(now) && part.shares.len() > 1)
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Holds {
    records: Map<Id, Box<Hold>>,
    /// Live parts, by state.
    pub counts: [usize; 4],
    expired: usize,
    /// Holds with a reservation, expired or not.
    pub reservations: usize,
    /// Changes whenever the set of narrowed reservations does.
    pub narrowed_digest: u64,
}

impl Holds {
    pub fn get(&self, id: Id) -> Option<&Hold> {
        self.records.get(&id).map(|hold| &**hold)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &Hold)> {
        self.records.iter().map(|(id, hold)| (*id, &**hold))
    }

    fn ids_where(&self, wanted: impl Fn(&Hold) -> bool) -> Vec<Id> {
        self.iter().filter(|(_, hold)| wanted(hold)).map(|(id, _)| id).collect()
    }

    pub fn have_expired_parts(&self) -> bool {
        self.expired > 0
    }

    pub fn settling(&self, now: Time) -> Vec<Id> {
        self.ids_where(|hold| hold.is_settling(now))
    }
}

impl Ledger {
    /// Takes the hold out of the ledger and out of every balance.
    pub(crate) fn lift(&mut self, id: Id) -> Option<Box<Hold>> {
        let hold = self.holds.records.remove(&id)?;
        self.count(id, &hold, false);
        Some(hold)
    }

    pub(crate) fn lift_or_new(&mut self, id: Id, name: &Arc<str>) -> Box<Hold> {
        self.lift(id)
            .unwrap_or_else(|| Box::new(Hold::new(name.clone(), self.volumes.pools_of(self.volume_for(id)))))
    }

    /// The name of the volume that a hold stands for: a hold is named after its claim, or after the volume.
    pub(crate) fn volume_for(&self, hold: Id) -> Id {
        self.claims.get(hold).map_or(hold, |record| record.volume())
    }

    /// Puts a lifted hold back, unless nothing is left of it.
    pub(crate) fn put(&mut self, id: Id, mut hold: Box<Hold>) {
        for slot in hold.slots() {
            slot.take_if(|part| part.shares.is_empty());
        }
        if hold.parts().next().is_some() {
            self.count(id, &hold, true);
            self.holds.records.insert(id, hold);
        }
    }

    pub(crate) fn edit_hold(&mut self, id: Id, edit: impl FnOnce(&mut Hold)) {
        if let Some(mut hold) = self.lift(id) {
            edit(&mut hold);
            self.put(id, hold);
            self.revision += 1;
        }
    }

    fn count(&mut self, id: Id, hold: &Hold, adding: bool) {
        let (sign, pools) = (if adding { 1 } else { -1 }, &mut self.pools);
        let mut firm = Vec::new();
        hold.charges(|part, pool, size| {
            let balance = &mut pools.balances[pool.index()];
            if part.state == HoldState::Offered {
                balance.offered += i128::from(sign * size);
            } else {
                balance.firm += i128::from(sign * size);
                firm.push((pool, part.shares.size_in(pool).filter(|_| adding)));
            }
        });
        for (pool, promised) in firm {
            let volume = self.volume_for(id);
            self.pools.edit_account(pool, |account| account.promise(id, volume, promised));
        }
        let step = |count: &mut usize| *count = count.wrapping_add_signed(sign as isize);
        for part in hold.parts().filter(|part| !part.expired) {
            step(&mut self.holds.counts[part.state as usize]);
            if part.state == HoldState::Narrowed {
                let pool = part.shares.iter().next().map_or(0, |(pool, _)| pool.index() as u64);
                self.holds.narrowed_digest ^= id.short().wrapping_mul((part.expires.0 << 20 ^ pool) << 1 | 1);
            }
        }
        hold.parts().filter(|part| part.expired).for_each(|_| step(&mut self.holds.expired));
        if hold.reservation.is_some() {
            step(&mut self.holds.reservations);
        }
        if let Some(timer) = hold.due().map(|due| (due, Timer::Hold(id))) {
            let _ = if adding { self.timers.insert(timer) } else { self.timers.remove(&timer) };
        }
    }

    pub(super) fn expire_hold(&mut self, id: Id) {
        let now = self.now;
        self.edit_hold(id, |hold| {
            hold.slots().into_iter().flatten().for_each(|part| part.expired |= part.expires <= now);
        });
    }

    pub(crate) fn clear_expired_holds(&mut self) {
        for id in self.holds.ids_where(|hold| hold.parts().any(|part| part.expired)) {
            self.edit_hold(id, |hold| {
                hold.slots().into_iter().for_each(|slot| drop(slot.take_if(|part| part.expired)));
            });
        }
    }

    pub(super) fn drop_holds_on(&mut self, pool: PoolId) {
        for id in self.holds.ids_where(|hold| hold.parts().any(|part| part.shares.size_in(pool).is_some())) {
            self.edit_hold(id, |hold| {
                hold.slots().into_iter().flatten().for_each(|part| part.shares.remove(pool))
            });
        }
    }
}
