//! Everything that is held for one volume.
//!
//! A volume can be held for several reasons at once: the cluster's state, a write that the guard has admitted, a
//! caller of the reservation API, and an offer to the scheduler. It will be made only once, so a pool counts only the
//! largest.
//!
//! A replicated volume's replicas are reserved in turn under one name, so a hold may have several narrowed parts.

use std::borrow::Cow;
use std::sync::Arc;

use super::part::{HoldPart, HoldState};
use super::sizes::PoolSizes;
use crate::bytes::Bytes;
use crate::id::{NumbersInUse, PodId, PoolId, VolumeId};
use crate::scheduling::Serial;
use crate::time::Time;

/// What a filter held for one claim.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Offer {
    pub part: HoldPart,
    pub pod: PodId,
    /// Whether the scheduler will pin the claim. It pins neither hints nor bound claims.
    pub will_be_pinned: bool,
    /// The claim had been offered or pinned before, so events of that attempt may still arrive.
    pub retried: bool,
    /// As [`Attempt::may_fail_unseen`](super::attempts::Attempt::may_fail_unseen), so it will not stand for long.
    pub is_doubtful: bool,
    pub grip: Grip,
}

/// Whom an offer keeps out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grip {
    /// Other filters and reservations. While the guard is relied on, another claim's pin may take its place.
    Open,
    /// Everyone, since its node is known.
    Committed,
    /// Nobody. The guard will check its pin, and it is kept to tell which claims belong together.
    Dormant,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Hold {
    pub name: Arc<str>,
    /// The volume that the space is held for.
    pub volume: VolumeId,
    /// Follows from the claim's state: pinned or growing.
    pub derived: Option<HoldPart>,
    /// A pin or a growth that the guard has admitted, and that has not been seen yet.
    pub admitted: Option<HoldPart>,
    /// Chosen through the reservation API, each in a pool of its own.
    pub narrowed: Vec<HoldPart>,
    /// Offered through the reservation API, and not narrowed yet.
    pub reservation: Option<HoldPart>,
    pub reservation_serial: Serial,
    pub offer: Option<Offer>,
    /// Pools in which the volume already is. The offer does not count there, but it does again if the volume is
    /// deleted, as that of a failed attempt will be.
    covered: Vec<PoolId>,
}

/// A live part of a hold, as the balances count it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Counted<'a> {
    pub state: HoldState,
    /// All that the part holds in each pool.
    pub whole: &'a PoolSizes,
    /// What that adds to the volume and to the hold's earlier parts.
    pub added: Cow<'a, PoolSizes>,
}

impl Hold {
    /// A hold with no part yet.
    pub fn new(name: Arc<str>, volume: VolumeId, covered: Vec<PoolId>) -> Self {
        Self {
            name,
            volume,
            derived: None,
            admitted: None,
            reservation_serial: Serial::default(),
            narrowed: Vec::new(),
            reservation: None,
            offer: None,
            covered,
        }
    }

    /// The parts that can be firm come first.
    pub fn parts(&self) -> impl Iterator<Item = &HoldPart> {
        let offer = self.offer.as_ref().map(|offer| &offer.part);
        let firm = self.derived.iter().chain(&self.admitted).chain(&self.narrowed);
        firm.chain(&self.reservation).chain(offer)
    }

    /// Whether the claim's pin has this pool, or what led up to the pin does: the guard's admission or the offer.
    pub fn is_promised_in(&self, pool: PoolId) -> bool {
        let parts =
            [self.derived.as_ref(), self.admitted.as_ref(), self.offer.as_ref().map(|offer| &offer.part)];
        parts.into_iter().flatten().any(|part| !part.expired && part.sizes.contains(pool))
    }

    pub fn mark_numbers(&self, used: &mut NumbersInUse) {
        self.parts().for_each(|part| part.sizes.mark_numbers(used));
        used.mark_pools(self.covered.iter().copied());
    }

    fn parts_mut(&mut self) -> impl Iterator<Item = &mut HoldPart> {
        let offer = self.offer.as_mut().map(|offer| &mut offer.part);
        let firm = self.derived.iter_mut().chain(&mut self.admitted).chain(&mut self.narrowed);
        firm.chain(&mut self.reservation).chain(offer)
    }

    /// Each part but a dormant offer, with its sizes less the pools in which the volume's presence suspends it.
    pub fn uncovered_parts(&self) -> impl Iterator<Item = (&HoldPart, Cow<'_, PoolSizes>)> {
        fn whole(part: &HoldPart) -> (&HoldPart, Cow<'_, PoolSizes>) {
            (part, Cow::Borrowed(&part.sizes))
        }
        let admitted = self.admitted.iter().map(|part| match part.state {
            HoldState::Growing => whole(part),
            _ => (part, self.without_covered(&part.sizes)),
        });
        let offer = self.offer.iter().filter(|offer| offer.grip != Grip::Dormant);
        (self.derived.iter().map(whole))
            .chain(admitted)
            .chain(self.narrowed.iter().chain(&self.reservation).map(whole))
            .chain(offer.map(|offer| (&offer.part, self.without_covered(&offer.part.sizes))))
    }

    pub fn without_covered<'a>(&self, sizes: &'a PoolSizes) -> Cow<'a, PoolSizes> {
        let mut sizes = Cow::Borrowed(sizes);
        for &pool in &self.covered {
            sizes.to_mut().remove(pool);
        }
        sizes
    }

    /// What each live part adds to the balances.
    pub fn counted(&self) -> Vec<Counted<'_>> {
        let mut counted: Vec<Counted<'_>> = Vec::new();
        for (part, mut added) in self.uncovered_parts().filter(|(part, _)| !part.expired) {
            if !counted.is_empty() {
                let held_already = |pool| {
                    counted.iter().filter_map(|earlier| earlier.whole.get(pool)).max().unwrap_or_default()
                };
                added = Cow::Owned(
                    added.iter().map(|(pool, size)| (pool, size.beyond(held_already(pool)))).collect(),
                );
            }
            counted.push(Counted { state: part.state, whole: &part.sizes, added });
        }
        counted
    }

    /// Whether this one of its parts is a dormant offer.
    pub fn is_dormant(&self, part: &HoldPart) -> bool {
        self.offer
            .as_ref()
            .is_some_and(|offer| offer.grip == Grip::Dormant && std::ptr::eq(&offer.part, part))
    }

    pub fn is_covered_in(&self, pool: PoolId) -> bool {
        self.covered.contains(&pool)
    }

    pub fn live_narrowed(&self) -> impl Iterator<Item = &HoldPart> {
        self.narrowed.iter().filter(|part| !part.expired)
    }

    /// What a live narrowed reservation holds in the pool.
    pub fn narrowed_in(&self, pool: PoolId) -> Option<Bytes> {
        self.live_narrowed().find_map(|part| part.sizes.get(pool))
    }

    /// How many it counts for against the limit on reservations, expired or not.
    pub fn reservation_count(&self) -> usize {
        self.narrowed.len() + usize::from(self.reservation.is_some())
    }

    /// Whether it has an offer that is about to shrink to one pool, or to end.
    pub fn is_settling(&self, now: Time) -> bool {
        let is_settling = |it: &Offer| it.part.is_settling(now) || (it.is_doubtful && it.part.is_fresh(now));
        self.offer.as_ref().is_some_and(|offer| offer.will_be_pinned && is_settling(offer))
            || self.reservation.as_ref().is_some_and(|part| part.is_settling(now))
    }

    /// Whether it has a fresh offer that is about to stop counting, if the guard is relied on.
    pub fn will_be_dormant(&self, now: Time) -> bool {
        self.offer
            .as_ref()
            .is_some_and(|it| it.will_be_pinned && it.grip == Grip::Open && it.part.is_fresh(now))
    }

    pub fn next_expiry(&self) -> Option<Time> {
        let live = self.parts().filter(|part| !part.expired);
        live.map(|part| part.expires).min().filter(|&expires| expires != Time::NEVER)
    }

    /// Notes the pools in which the volume now is. Reservations end for good in those that it has just reached.
    pub fn set_covered(&mut self, pools: Vec<PoolId>) {
        for reservation in self.narrowed.iter_mut().chain(&mut self.reservation) {
            for &pool in pools.iter().filter(|pool| !self.covered.contains(pool)) {
                reservation.sizes.remove(pool);
            }
        }
        self.covered = pools;
    }

    pub fn expire(&mut self, now: Time) {
        for part in self.parts_mut() {
            part.expired |= part.expires <= now;
        }
    }

    /// Takes a pool that is gone out of what the cluster's state holds. What was promised there stays until its time:
    /// the pool's report may only be unreadable, or being made again.
    pub fn remove_pool(&mut self, pool: PoolId) {
        if let Some(derived) = &mut self.derived {
            derived.sizes.remove(pool);
        }
    }

    /// Has the offer and the admitted write hold as much in `pool` as they do in one of its `twins`.
    pub fn extend_promises(&mut self, twins: &[PoolId], pool: PoolId) {
        let offer = self.offer.as_mut().map(|offer| &mut offer.part);
        for part in self.admitted.iter_mut().chain(offer).filter(|part| !part.sizes.contains(pool)) {
            if let Some(size) = twins.iter().find_map(|&twin| part.sizes.get(twin)) {
                part.sizes.add(pool, size, 0);
            }
        }
    }

    pub fn drop_parts(&mut self, unwanted: impl Fn(&HoldPart) -> bool) {
        self.derived.take_if(|part| unwanted(part));
        self.admitted.take_if(|part| unwanted(part));
        self.narrowed.retain(|part| !unwanted(part));
        self.reservation.take_if(|part| unwanted(part));
        self.offer.take_if(|offer| unwanted(&offer.part));
    }
}
