//! The reservation API, whose callers name pools themselves.
//!
//! The replicated controller reserves and narrows each replica in turn, all under one name. For the next replica it
//! leaves out the nodes that have one, and to try a replica again it does not. So a narrowed reservation is replaced
//! only by one that had its pool to choose from.

use std::sync::Arc;
use std::time::Duration;

use super::refresh;
use crate::bytes::Bytes;
use crate::decide::doubt::pool_to_pause;
use crate::decide::reserve::{Granted, grant, size_to_hold};
use crate::holds::hold::{Grip, Hold};
use crate::holds::part::{HoldPart, HoldState};
use crate::holds::sizes::PoolSizes;
use crate::id::{HoldId, PoolId};
use crate::request::{Grant, Reservation, TooManyReservations};
use crate::settings::{MAX_REPLICAS, MAX_RESERVATIONS};
use crate::state::{State, Transaction};

pub(crate) fn reserve(
    tx: &mut Transaction<'_>,
    name: &Arc<str>,
    size: Bytes,
    pools: &[impl AsRef<str>],
    ttl: Duration,
) -> Result<Vec<Grant>, TooManyReservations> {
    let (id, now) = (HoldId::of(name), tx.now());
    if is_past_limit(tx, id, pools) {
        tx.clear_expired_holds();
    }
    if is_past_limit(tx, id, pools) {
        return Err(TooManyReservations);
    }
    let size = size_to_hold(tx, id, size);
    let Granted { grants, sizes } = grant(tx, id, size, pools);
    let asked: Vec<PoolId> =
        pools.iter().filter_map(|name| tx.inventory().reports().find(name.as_ref())).collect();
    if grants.is_empty() {
        if let Some(pool) = pool_to_pause(tx, size.widen(), &asked) {
            tx.pools_mut().edit_account(pool, |account| account.pause(now));
        }
    } else {
        // A retry whose earlier pool is refused now will go elsewhere, and its narrow will not know of that pool.
        let has_narrowed =
            |pool: &PoolId| tx.holds().get(id).is_some_and(|it| it.narrowed_in(*pool).is_some());
        let refused: Vec<PoolId> =
            asked.into_iter().filter(|&pool| !sizes.contains(pool)).filter(has_narrowed).collect();
        let part = HoldPart::new(HoldState::Offered, size, sizes, now, now + ttl);
        let serial = tx.attempts_mut().next_serial();
        tx.edit_or_add_hold(id, name, |hold| {
            hold.narrowed.retain(|earlier| !refused.iter().any(|&pool| earlier.sizes.contains(pool)));
            hold.reservation = Some(part);
            hold.reservation_serial = serial;
        });
    }
    Ok(grants)
}

/// Whether a reservation under this ID would be one too many.
fn is_past_limit(state: &State, id: HoldId, pools: &[impl AsRef<str>]) -> bool {
    let hold = state.holds().get(id);
    let has_room = state.holds().tally().reservations() < MAX_RESERVATIONS
        && hold.is_none_or(|hold| hold.narrowed.len() < MAX_REPLICAS);
    let replaces_one = |hold: &Hold| {
        let mut pools = pools.iter().filter_map(|name| state.inventory().reports().find(name.as_ref()));
        hold.reservation.is_some() || pools.any(|pool| hold.narrowed_in(pool).is_some())
    };
    !has_room && !hold.is_some_and(replaces_one)
}

/// Returns whether the pool is now held.
pub(crate) fn narrow(tx: &mut Transaction<'_>, id: HoldId, pool: &str, ttl: Duration) -> bool {
    let (pool, now) = (tx.inventory().reports().find(pool), tx.now());
    let mut is_held = false;
    tx.edit_hold(id, |hold| {
        // No route removes a reservation, so callers end one by narrowing it to nothing. A caller whose offer
        // was lost names a real pool and a TTL instead, and the replicas that it has placed stay held.
        if pool.is_none() || ttl.is_zero() {
            hold.narrowed.clear();
        }
        let Some(wide) = take_narrowable(hold, pool) else { return };
        let kept = pool.and_then(|pool| Some((pool, wide.sizes.get(pool)?)));
        let narrowed =
            HoldPart::new(HoldState::Narrowed, wide.size, PoolSizes::from_iter(kept), now, now + ttl);
        is_held = kept.is_some() && !narrowed.expired;
        hold.narrowed.retain(|earlier| !earlier.sizes.iter().any(|(pool, _)| wide.sizes.contains(pool)));
        hold.narrowed.push(narrowed);
    });
    // Of a node's pools, a pin holds the one that has been chosen.
    refresh::hold(tx, id);
    is_held
}

/// The live reservation; else the one that was narrowed to this pool, if the call is repeated; else the live offer,
/// since a caller may narrow what a filter offered to the claim.
fn take_narrowable(hold: &mut Hold, pool: Option<PoolId>) -> Option<HoldPart> {
    if let Some(reservation) = hold.reservation.take_if(|part| !part.expired) {
        return Some(reservation);
    }
    if let Some(narrowed) =
        hold.live_narrowed().find(|part| pool.is_some_and(|pool| part.sizes.contains(pool)))
    {
        return Some(narrowed.clone());
    }
    let offer = hold.offer.take_if(|offer| !offer.part.expired && offer.grip != Grip::Dormant)?.part;
    Some(HoldPart { sizes: hold.without_covered(&offer.sizes).into_owned(), ..offer })
}

/// Takes back a stored reservation, unless it has expired or its volume has appeared meanwhile.
pub(crate) fn restore(tx: &mut Transaction<'_>, stored: &Reservation) {
    let (size, now) = (Bytes(stored.size), tx.now());
    // Reservations may be restored before their pool has been reported.
    let pool = tx.inventory_mut().reports_mut().intern(&stored.pool);
    let sizes = PoolSizes::from_iter([(pool, tx.pools().balance(pool).round_up(size))]);
    tx.edit_or_add_hold(HoldId::of(&stored.id), &stored.id, |hold| {
        if stored.expires > now && !hold.is_covered_in(pool) {
            hold.narrowed.retain(|earlier| !earlier.sizes.contains(pool));
            hold.narrowed.push(HoldPart::new(HoldState::Narrowed, size, sizes, now, stored.expires));
        }
    });
}
