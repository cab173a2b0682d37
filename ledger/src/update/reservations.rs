//! The reservation API, whose callers name pools themselves.

use std::sync::Arc;
use std::time::Duration;

use crate::bytes::Bytes;
use crate::decide::reserve::{Granted, grant};
use crate::holds::hold::Hold;
use crate::holds::part::{HoldPart, HoldState};
use crate::holds::sizes::PoolSizes;
use crate::id::HoldId;
use crate::request::{Grant, Reservation, TooManyReservations};
use crate::settings::MAX_RESERVATIONS;
use crate::state::{State, Transaction};

pub(crate) fn reserve(
    tx: &mut Transaction<'_>,
    name: &Arc<str>,
    size: Bytes,
    pools: &[impl AsRef<str>],
    ttl: Duration,
) -> Result<Vec<Grant>, TooManyReservations> {
    let (id, now) = (HoldId::of(name), tx.now());
    if is_past_limit(tx, id) {
        tx.clear_expired_holds();
    }
    if is_past_limit(tx, id) {
        return Err(TooManyReservations);
    }
    let Granted { grants, sizes } = grant(tx, id, size, pools);
    if !grants.is_empty() {
        let part = HoldPart::new(HoldState::Offered, size, sizes, now, now + ttl);
        tx.edit_or_add_hold(id, name, |hold| hold.reservation = Some(part));
    }
    Ok(grants)
}

/// Whether a reservation under this ID would be one too many.
fn is_past_limit(state: &State, id: HoldId) -> bool {
    let replaces_one = state.holds().get(id).is_some_and(|hold| hold.reservation.is_some());
    !replaces_one && state.holds().tally().reservations() >= MAX_RESERVATIONS
}

/// Returns whether the pool is now held.
pub(crate) fn narrow(tx: &mut Transaction<'_>, id: HoldId, pool: &str, ttl: Duration) -> bool {
    let (pool, now) = (tx.inventory().reports().find(pool), tx.now());
    let mut is_held = false;
    tx.edit_hold(id, |hold| {
        let Some(wide) = take_narrowable(hold) else { return };
        let kept = pool.and_then(|pool| Some((pool, wide.sizes.get(pool)?)));
        let narrowed =
            HoldPart::new(HoldState::Narrowed, wide.size, PoolSizes::from_iter(kept), now, now + ttl);
        is_held = kept.is_some() && !narrowed.expired;
        hold.reservation = Some(narrowed);
    });
    is_held
}

/// The live reservation or else, since a caller may narrow what a filter offered to the claim, the live offer.
fn take_narrowable(hold: &mut Hold) -> Option<HoldPart> {
    if let Some(reservation) = hold.reservation.take_if(|part| !part.expired) {
        return Some(reservation);
    }
    let offer = hold.offer.take_if(|offer| !offer.part.expired)?.part;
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
            hold.reservation = Some(HoldPart::new(HoldState::Narrowed, size, sizes, now, stored.expires));
        }
    });
}
