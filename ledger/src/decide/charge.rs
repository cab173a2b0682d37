//! What a logical volume costs its pool.

use crate::bytes::Bytes;
use crate::facts::{Phase, VolumeSize};
use crate::id::{PoolId, VolumeId};
use crate::inventory::volumes::VolumeRecord;
use crate::pools::account::Charge;
use crate::state::State;

pub(crate) fn charge_of(state: &State, volume: &VolumeRecord, pool: PoolId) -> Charge {
    let total = state.inventory().reports()[pool].report().and_then(|report| report.total).map(Bytes);
    let balance = state.pools().balance(pool);
    let wanted = balance.round_up(match volume.size {
        VolumeSize::Bytes(bytes) => Bytes(bytes),
        VolumeSize::PercentOfPool(percent) => total.unwrap_or_default().percent(percent),
    });
    let on_disk = match volume.actual_size {
        Some(size) => balance.round_up(size),
        None if volume.phase == Phase::Created => wanted,
        None => Bytes::ZERO,
    };
    let will_not_grow = match volume.phase {
        Phase::Leaving => on_disk > Bytes::ZERO,
        // Failures are retried, but one that is larger than its pool can never succeed.
        Phase::Failed => total.is_some_and(|total| wanted > total),
        Phase::Pending | Phase::Created => false,
    };
    Charge {
        size: if will_not_grow { on_disk } else { wanted.max(on_disk) },
        on_disk,
        leaving: volume.phase == Phase::Leaving,
        maybe_elsewhere: volume.tagged_home().is_some_and(|home| !home.implied && home.pools.len() > 1),
    }
}

/// What the volume of this name, or each replica of it, is charged in each pool.
pub(crate) fn charged_sizes(state: &State, name: VolumeId) -> Vec<(PoolId, Bytes)> {
    let mut sizes = Vec::new();
    for (_, volume) in state.inventory().volumes().with_replicas(name) {
        for &pool in volume.pools() {
            sizes.push((pool, charge_of(state, volume, pool).size));
        }
    }
    sizes
}
