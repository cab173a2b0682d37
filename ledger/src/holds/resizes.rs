//! The volumes that are asked to grow. Whether a growth is held depends on its pool, so it is judged again whenever
//! that changes.

use std::collections::{BTreeMap, BTreeSet};

use crate::bitset::BitSet;
use crate::id::{ClaimId, PoolId, VolumeId};
use crate::view::StuckResize;

#[derive(Debug, Clone, Default)]
pub(crate) struct Resizes {
    /// It may also have volumes that have since grown or gone. They leave at their next review.
    to_review: BTreeSet<(PoolId, VolumeId)>,
    stuck: BTreeMap<ClaimId, StuckResize>,
}

impl Resizes {
    pub fn stuck(&self) -> impl ExactSizeIterator<Item = &StuckResize> {
        self.stuck.values()
    }

    pub fn set_stuck(&mut self, claim: ClaimId, stuck: Option<StuckResize>) {
        match stuck {
            Some(stuck) => self.stuck.insert(claim, stuck),
            None => self.stuck.remove(&claim),
        };
    }

    /// Has the volume reviewed when the pool's free space next changes.
    pub fn watch(&mut self, pool: PoolId, volume: VolumeId) {
        self.to_review.insert((pool, volume));
    }

    pub fn forget_all_but(&mut self, used: &BitSet) {
        self.to_review.retain(|(pool, _)| used.contains(pool.index()));
    }

    /// The review watches again those that still have to grow.
    pub fn take_in(&mut self, pool: PoolId) -> Vec<VolumeId> {
        let in_pool = self.to_review.extract_if((pool, VolumeId::MIN)..=(pool, VolumeId::MAX), |_| true);
        in_pool.map(|(_, volume)| volume).collect()
    }
}
