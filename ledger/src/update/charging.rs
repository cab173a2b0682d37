//! Storing a logical volume and charging it to its pools, as one step.

use std::sync::Arc;
use std::time::Duration;

use crate::decide::charge::{charge_of, is_growing};
use crate::id::{NodeId, PoolId, VolumeId};
use crate::inventory::volumes::{Correction, Home, TaggedHome, VolumeRecord};
use crate::state::{State, Transaction};
use crate::time::Time;

/// How far our clock is assumed to be behind the API server's at most.
const CLOCK_SKEW: Duration = Duration::from_secs(3);

/// Why a volume is no longer charged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Departure {
    /// It has left the disk.
    Deleted,
    /// Nothing vouches for it any more, but it may still be on the disk.
    Disowned,
}

/// The home of a volume that is on the node now, in the pools that have one of the tags.
pub(super) fn tagged_home(state: &State, node: NodeId, tags: Arc<[Arc<str>]>) -> Box<TaggedHome> {
    let pools = state.inventory().tagged_pools(node, &tags);
    Box::new(TaggedHome { node, tags, pools, landed_at: Some(state.now()), implied: false })
}

/// Adds or replaces a volume. `reported` says that its pools' reports already include what it has on disk.
pub(super) fn store(tx: &mut Transaction<'_>, id: VolumeId, mut record: VolumeRecord, reported: bool) {
    let now = tx.now();
    let old = tx.inventory_mut().volumes_mut().remove(id);
    let unchanged =
        old.as_ref().filter(|old| old.actual_size == record.actual_size && old.phase == record.phase);
    if let Home::Tagged(home) = &mut record.home {
        if reported {
            home.landed_at = None;
        } else if let Some(old_home) = unchanged.and_then(VolumeRecord::tagged_home) {
            home.landed_at = old_home.landed_at;
        }
    }
    for &pool in old.iter().flat_map(VolumeRecord::pools) {
        if !record.pools().contains(&pool) {
            tx.pools_mut().edit_account(pool, |account| account.delete(id, now));
        }
    }
    for &pool in record.pools() {
        charge(tx, id, &record, pool, (!reported).then_some(now));
    }
    tx.inventory_mut().volumes_mut().insert(id, record);
}

pub(super) fn remove(tx: &mut Transaction<'_>, id: VolumeId, departure: Departure) {
    let Some(record) = tx.inventory_mut().volumes_mut().remove(id) else { return };
    tx.inventory_mut().volumes_mut().set_correction(id, Correction::default());
    // During the first listing there is no earlier capacity for a deleted volume to explain.
    let (is_listed, now) = (tx.inventory().is_listed(), tx.now());
    for &pool in record.pools() {
        tx.pools_mut().edit_account(pool, |account| match departure {
            _ if !is_listed => account.move_out(id),
            Departure::Deleted => account.delete(id, now),
            Departure::Disowned => account.disown(id, now),
        });
    }
}

/// Removes the volume if only a claim implied it.
pub(super) fn remove_implied(tx: &mut Transaction<'_>, id: VolumeId, departure: Departure) {
    if tx.inventory().volumes().implied(id).is_some() {
        remove(tx, id, departure);
    }
}

/// Notes that the volume began to leave so long `ago`, by the API server's clock. Its fact follows.
pub(super) fn date_leaving(tx: &mut Transaction<'_>, id: VolumeId, ago: Duration) {
    let now = tx.now();
    let marked = now.before(ago + CLOCK_SKEW);
    for pool in tx.inventory().volumes().get(id).map(|record| record.pools().to_vec()).unwrap_or_default() {
        tx.pools_mut().edit_account(pool, |account| account.start_leaving(id, Some(marked), now));
    }
}

/// Moves a tagged volume to the pools that now have its tags. Returns whether they differ from those that it had.
pub(super) fn rehome(tx: &mut Transaction<'_>, id: VolumeId) -> bool {
    let Some(old) = tx.inventory().volumes().get(id) else { return false };
    let Some(home) = old.tagged_home() else { return false };
    let pools = tx.inventory().tagged_pools(home.node, &home.tags);
    if pools == home.pools {
        return false;
    }
    let (former, landed_at) = (home.pools.clone(), home.landed_at);
    let record =
        VolumeRecord { home: Home::Tagged(Box::new(TaggedHome { pools, ..home.clone() })), ..old.clone() };
    for &pool in former.iter().filter(|pool| !record.pools().contains(pool)) {
        tx.pools_mut().edit_account(pool, |account| account.move_out(id));
    }
    for &pool in record.pools().iter().filter(|pool| !former.contains(pool)) {
        let lag = tx.inventory().reports()[pool].report().map(|report| report.lag).unwrap_or_default();
        charge(tx, id, &record, pool, landed_at.filter(|&landed_at| tx.now() < landed_at + lag));
    }
    tx.inventory_mut().volumes_mut().insert(id, record);
    true
}

/// Charges the volume in one of its pools anew, because something other than its size on the disk has changed.
pub(super) fn recharge(tx: &mut Transaction<'_>, id: VolumeId, pool: PoolId) {
    let Some(record) = tx.inventory().volumes().get(id).filter(|it| it.pools().contains(&pool)).cloned()
    else {
        return;
    };
    let (charge, now) = (charge_of(tx, id, &record, pool), tx.now());
    tx.pools_mut().edit_account(pool, |account| account.resize(id, charge, now));
    watch_if_growing(tx, id, &record, pool);
}

/// Takes in what the volume's claim says of its size.
pub(super) fn correct(tx: &mut Transaction<'_>, id: VolumeId, correction: Correction) {
    let former = tx.inventory().volumes().correction(id);
    let Some(record) = tx.inventory().volumes().get(id).filter(|_| former != correction).cloned() else {
        return;
    };
    tx.inventory_mut().volumes_mut().set_correction(id, correction);
    for &pool in record.pools() {
        if former.raid == correction.raid {
            charge(tx, id, &record, pool, Some(tx.now()));
        } else {
            recharge(tx, id, pool);
        }
    }
}

/// `landed_at` is as in [`Account::set`](crate::pools::account::Account::set).
fn charge(
    tx: &mut Transaction<'_>,
    id: VolumeId,
    record: &VolumeRecord,
    pool: PoolId,
    landed_at: Option<Time>,
) {
    let (charge, now) = (charge_of(tx, id, record, pool), tx.now());
    tx.pools_mut().edit_account(pool, |account| account.set(id, charge, landed_at, now));
    watch_if_growing(tx, id, record, pool);
}

fn watch_if_growing(tx: &mut Transaction<'_>, id: VolumeId, record: &VolumeRecord, pool: PoolId) {
    if is_growing(tx, id, record, pool) {
        tx.resizes_mut().watch(pool, id);
    }
}
