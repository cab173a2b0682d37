//! What a bound claim's growth holds.
//!
//! A resize that has been written cannot be refused, so a growth is held even where that overdraws the pool. But one that the disk
//! cannot give will fail however often it is tried, and to hold it would close the pool for nothing.

use super::charge::can_grow;
use crate::bytes::Bytes;
use crate::holds::sizes::PoolSizes;
use crate::id::{ClaimId, PoolId};
use crate::inventory::claims::ClaimRecord;
use crate::state::State;
use crate::time::Time;
use crate::view::StuckResize;

#[derive(Default)]
pub(crate) struct Growth {
    /// What to hold, and until when.
    pub sizes: PoolSizes,
    pub until: Time,
    /// The pools whose free space decides that.
    pub pools: Vec<PoolId>,
    pub stuck: Option<StuckResize>,
}

/// What the claim asks for beyond its volume or each of its replicas, which are `charged` so much in their pools.
pub(crate) fn growth_of(
    state: &State,
    id: ClaimId,
    record: &ClaimRecord,
    charged: &[(PoolId, Bytes)],
) -> Growth {
    let inventory = state.inventory();
    let details = inventory.claims().details(id);
    let mut growth = Growth::default();
    if !record.is_bound() || details.only_names_volume || record.claim.deleting {
        return growth;
    }
    let (pursued, present) = (record.pursued_sizes(details), inventory.present_size(id, record));
    let largest = pursued.iter().flatten().copied().fold(record.request(), Bytes::max);
    let is_satisfied = present.is_some_and(|present| largest <= present);
    growth.until = if is_satisfied { record.history.growing_until } else { Time::NEVER };
    if growth.until <= state.now() || state.driver_of(record).is_none() {
        return growth;
    }

    let stuck_in = |pool: Option<PoolId>| StuckResize {
        claim: record.claim.name.clone(),
        size: present.unwrap_or_default().0,
        requested: largest.0,
        pool: pool.map(|pool| inventory.reports()[pool].name.clone()),
    };
    if pursued == [None, None] {
        growth.stuck = Some(stuck_in(None));
    }
    // The last growth may not show in the volume's resource yet, and a next one that is too large must not hide it.
    let reached = details.resize.map_or(Some(record.request()), |resize| resize.reached.map(Bytes));
    let mut held = Vec::new();
    for (pool, has) in present_sizes(state, record, charged) {
        let mut most = Bytes::ZERO;
        for &size in pursued.iter().flatten().chain(&reached) {
            let lacking = lacking(state, record, size, pool, has);
            // A size that the volume has reached is taken, however little the report has left.
            let is_reached = Some(size) <= present.max(reached);
            if is_reached || can_grow(state, pool, lacking) {
                most = most.max(lacking);
            } else if !is_satisfied {
                growth.stuck = Some(stuck_in(Some(pool)));
            }
        }
        held.push((pool, most));
        growth.pools.push(pool);
    }
    growth.sizes = held.into_iter().collect();
    growth
}

/// What the claim's volume, or each replica of it, takes now of each pool in which a growth would take more.
pub(crate) fn present_sizes(
    state: &State,
    record: &ClaimRecord,
    charged: &[(PoolId, Bytes)],
) -> Vec<(PoolId, Bytes)> {
    if state.inventory().class_of(record).is_some_and(|class| !class.placement.has_budget()) {
        Vec::new()
    } else if charged.is_empty() {
        let presumed = presumed_volume(state, record);
        Vec::from_iter(presumed.map(|(pool, size)| (pool, lacking(state, record, size, pool, Bytes::ZERO))))
    } else {
        charged.to_vec()
    }
}

/// What a volume that `has` so much of the pool needs more, to give the claim `size`.
pub(crate) fn lacking(state: &State, record: &ClaimRecord, size: Bytes, pool: PoolId, has: Bytes) -> Bytes {
    let space = state.inventory().class_of(record).map_or(size, |class| class.space_for(&record.claim, size));
    state.pools().balance(pool).round_up(space).beyond(has)
}

/// With no logical volume to go by, the class and the PersistentVolume still tell its pool and its size.
fn presumed_volume(state: &State, record: &ClaimRecord) -> Option<(PoolId, Bytes)> {
    let inventory = state.inventory();
    let volume = inventory.persistent_volumes().get(record.volume)?;
    let pool = *inventory.choice(record.class()?, inventory.node_with(record.volume)?).pools().first()?;
    Some((pool, Bytes(volume.capacity)))
}
