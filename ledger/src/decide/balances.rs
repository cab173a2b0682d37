//! The pools' balances as they would be without some of the holds.

use std::borrow::Cow;

use crate::bytes::{ByteSum, Bytes};
use crate::holds::hold::{Counted, Grip, Offer};
use crate::id::{HoldId, PoolId};
use crate::inventory::classes::KnownClass;
use crate::pools::balance::{Balance, Firmness};
use crate::state::State;

/// A view of the balances. A claim must never compete with its own hold, so each question leaves out the holds of
/// the claims that it is about.
#[derive(Clone)]
pub(crate) struct Balances<'a> {
    state: &'a State,
    by_pool: Cow<'a, [Balance]>,
    left_out: Vec<HoldId>,
    /// What the holds that are left out add to `by_pool`. They are few, so each reading subtracts them, which
    /// spares a request for a few nodes from copying every balance.
    left_out_parts: Vec<Counted<'a>>,
    counts_settling_offers: bool,
}

impl<'a> Balances<'a> {
    pub fn without(state: &'a State, holds: impl IntoIterator<Item = HoldId>) -> Self {
        let mut left_out: Vec<HoldId> = holds.into_iter().collect();
        left_out.sort_unstable();
        left_out.dedup();
        let left_out_parts =
            left_out.iter().filter_map(|&id| state.holds().get(id)).flat_map(|hold| hold.counted()).collect();
        let by_pool = Cow::Borrowed(state.pools().balances());
        Self { state, by_pool, left_out, left_out_parts, counts_settling_offers: true }
    }

    /// Also leaves out the holds whose offer is about to settle. They may be many, so they are subtracted once, in
    /// a copy.
    pub fn without_settling_offers(&self) -> Self {
        let mut view = Self { counts_settling_offers: false, ..self.clone() };
        let now = self.state.now();
        let relies_on_guard = self.state.holds().guard().is_relied_on(now);
        for (id, hold) in self.state.holds().iter() {
            let is_settling = hold.is_settling(now) || (relies_on_guard && hold.will_be_dormant(now));
            if is_settling && !self.leaves_out(id) {
                let by_pool = view.by_pool.to_mut();
                for part in hold.counted() {
                    let firmness = part.state.firmness();
                    part.added.iter().for_each(|(pool, size)| by_pool[pool.index()].release(firmness, size));
                }
            }
        }
        view
    }

    /// While the guard is relied on, also leaves out the offers whose pin it will check. The first pin then wins,
    /// where otherwise two offers of the same bytes would keep each other out.
    pub fn for_the_guard(mut self) -> Self {
        if !self.state.holds().guard().is_relied_on(self.state.now()) {
            return self;
        }
        for (id, hold) in self.state.holds().iter() {
            let is_open =
                |offer: &Offer| offer.will_be_pinned && offer.grip == Grip::Open && !offer.part.expired;
            // An offer is the last part to be counted.
            if hold.offer.as_ref().is_some_and(is_open)
                && !self.leaves_out(id)
                && let Some(offer) = hold.counted().pop()
            {
                let by_pool = self.by_pool.to_mut();
                offer
                    .added
                    .iter()
                    .for_each(|(pool, size)| by_pool[pool.index()].release(Firmness::Offered, size));
            }
        }
        self
    }

    #[inline(always)]
    pub fn get(&self, pool: PoolId) -> Balance {
        let mut balance = self.by_pool.get(pool.index()).copied().unwrap_or_default();
        for part in &self.left_out_parts {
            for size in part.added.all_in(pool) {
                balance.release(part.state.firmness(), size);
            }
        }
        balance
    }

    /// The balance for a class, which may have a spare and a largest volume of its own.
    #[inline(always)]
    pub fn for_class(&self, class: Option<&KnownClass>, pool: PoolId) -> Balance {
        self.adjusted(self.get(pool), class, pool)
    }

    /// [`Balances::for_class`], given the pool's `balance`.
    #[inline(always)]
    pub fn adjusted(&self, mut balance: Balance, class: Option<&KnownClass>, pool: PoolId) -> Balance {
        let Some(details) = class.map(|class| &class.details) else { return balance };
        if let Some(spare) = details.spare {
            balance =
                balance.with_spare(spare.of(balance.total()), self.state.pools().deductions(pool).spare);
        }
        if details.contiguous
            && let Some(disk) = self.state.inventory().reports()[pool].largest_disk
        {
            balance = balance.with_limit(disk);
        }
        balance
    }

    /// Whether the hold was named to [`Balances::without`].
    pub fn leaves_out(&self, hold: HoldId) -> bool {
        self.left_out.contains(&hold)
    }

    pub fn counts_settling_offers(&self) -> bool {
        self.counts_settling_offers
    }

    /// The pool with the least `space` that still takes `size`; failing that, the one with the most.
    pub fn tightest(
        &self,
        class: Option<&KnownClass>,
        pools: &[PoolId],
        size: Bytes,
        space: impl Fn(PoolId, &Balance) -> ByteSum,
    ) -> Option<PoolId> {
        pools.iter().copied().min_by_key(|&pool| {
            let balance = self.for_class(class, pool);
            let left = space(pool, &balance) - balance.round_up(size);
            let is_too_small = left < ByteSum::ZERO;
            let is_closed = balance.round_up(size) > balance.largest_volume();
            (is_closed, is_too_small, left.abs(), &self.state.inventory().reports()[pool].name)
        })
    }
}
