//! The reservation API: callers that name pools themselves.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use super::score::{Scale, percent_left};
use crate::state::{Part, Shares};
use crate::{HoldState, Id, Ledger, MAX_RESERVATIONS, Time};

/// A pool that was granted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Grant {
    /// Its position in the request.
    pub index: usize,
    pub score: u8,
}

/// A narrowed reservation, as it is stored and restored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reservation {
    pub id: Arc<str>,
    pub pool: Arc<str>,
    pub size: i64,
    pub expires: Time,
}

/// [`MAX_RESERVATIONS`] are live.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TooManyReservations;

impl Ledger {
    /// Holds `size` in each named pool that has it, in place of what this ID held, and returns those pools,
    /// best first. If none has it, the ID keeps what it held.
    pub fn reserve(
        &mut self,
        name: &Arc<str>,
        size: i64,
        pools: &[impl AsRef<str>],
        ttl: Duration,
        now: Time,
    ) -> Result<Vec<Grant>, TooManyReservations> {
        self.advance(now);
        let id = Id::of(name);
        self.make_room_for(id)?;
        let mut hold = self.lift_or_new(id, name);
        let present = self.volume_sizes(self.volume_for(id));
        let scale = Scale::new(self.settings.strategy, self.settings.divisor);
        let (mut granted, mut shares) = (Vec::new(), Shares::default());
        for (index, pool) in pools.iter().enumerate() {
            let Some(pool) = self.pools.find(pool.as_ref()).filter(|&pool| self.pools[pool].is_ready())
            else {
                continue;
            };
            let balance = self.pools.balance(pool);
            let rounded = balance.round(size);
            let exists = present.iter().any(|&(other, has)| other == pool && has >= rounded);
            if exists || balance.shortfall(rounded, rounded.into()).is_none() {
                let score = scale.score(percent_left(balance, if exists { 0 } else { size }));
                granted.push((Grant { index, score }, balance.available()));
                if !exists {
                    shares.add(pool, rounded, 0);
                }
            }
        }
        if !granted.is_empty() {
            hold.reservation = Some(Part::new(HoldState::Offered, size, shares, self.now, self.now + ttl));
            self.revision += 1;
        }
        self.put(id, hold);
        self.calibrate_changed();
        granted.sort_by_key(|&(grant, available)| Reverse((grant.score, available)));
        Ok(granted.into_iter().map(|(grant, _)| grant).collect())
    }

    fn make_room_for(&mut self, id: Id) -> Result<(), TooManyReservations> {
        let is_full = |ledger: &Self| {
            ledger.holds.reservations >= MAX_RESERVATIONS
                && ledger.holds.get(id).is_none_or(|hold| hold.reservation.is_none())
        };
        if is_full(self) && self.holds.have_expired_parts() {
            self.clear_expired_holds();
        }
        if is_full(self) { Err(TooManyReservations) } else { Ok(()) }
    }

    /// Keeps the ID's reservation in one pool only, for a new `ttl`. It never adds a pool, and never revives
    /// a reservation that has expired. Returns whether the pool is now held.
    pub fn narrow(&mut self, name: &str, pool: &str, ttl: Duration, now: Time) -> bool {
        self.advance(now);
        let (pool, now, mut held) = (self.pools.find(pool), self.now, false);
        self.edit_hold(Id::of(name), |hold| {
            // A caller may also narrow what a filter offered under the claim's name.
            let is_live = |part: &mut Part| !part.expired;
            let uncovered_offer = || {
                let mut offer = hold.offer.take_if(is_live)?;
                hold.covered.iter().for_each(|&pool| offer.shares.remove(pool));
                Some(offer)
            };
            let Some(old) = hold.reservation.take_if(is_live).or_else(uncovered_offer) else { return };
            let share = pool.and_then(|pool| Some((pool, old.shares.size_in(pool)?)));
            let narrowed =
                Part::new(HoldState::Narrowed, old.size, share.into_iter().collect(), now, now + ttl);
            held = share.is_some() && !narrowed.expired;
            hold.reservation = Some(narrowed);
        });
        self.calibrate_changed();
        held
    }

    /// Ends the ID's reservation.
    pub fn remove(&mut self, name: &str, now: Time) {
        self.advance(now);
        self.edit_hold(Id::of(name), |hold| hold.reservation = None);
        self.calibrate_changed();
    }

    /// Takes back a stored reservation, without asking whether it fits: it was promised already.
    pub fn restore(&mut self, stored: &Reservation, now: Time) {
        self.advance(now);
        let (id, pool) = (Id::of(&stored.id), self.pools.intern(&stored.pool));
        let mut hold = self.lift_or_new(id, &stored.id);
        if stored.expires > self.now && !hold.covered.contains(&pool) {
            let shares = [(pool, self.pools.balance(pool).round(stored.size))].into_iter().collect();
            hold.reservation =
                Some(Part::new(HoldState::Narrowed, stored.size, shares, self.now, stored.expires));
        }
        self.put(id, hold);
        self.revision += 1;
        self.calibrate_changed();
    }

    /// The live narrowed reservations, in no set order.
    pub fn narrowed(&self) -> Vec<Reservation> {
        let narrowed = self.holds.iter().filter_map(|(_, hold)| {
            let part =
                hold.reservation.as_ref().filter(|it| it.state == HoldState::Narrowed && !it.expired)?;
            let pool = self.pools[part.shares.iter().next()?.0].name.clone();
            Some(Reservation { id: hold.name.clone(), pool, size: part.size, expires: part.expires })
        });
        narrowed.collect()
    }

    /// Changes whenever [`Ledger::narrowed`] does, and costs nothing to read.
    pub fn narrowed_digest(&self) -> u64 {
        self.holds.narrowed_digest
    }

    /// Whether any offer is recent enough that its holder may still be acting on it.
    pub fn has_fresh_offers(&self) -> bool {
        self.holds.iter().any(|(_, hold)| hold.parts().any(|part| part.is_fresh(self.now)))
    }
}
