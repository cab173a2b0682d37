//! Another way to share a node's pools among a pod's claims, where taking each in turn has left one without room.
//!
//! This is only for drivers that ask Headroom for a volume's pool. Any other picks for itself, so a pod that would
//! fit in another way does not fit.

use std::cmp::Reverse;

use super::Judge;
use crate::id::{NodeId, PoolId};

/// The search gives up after so many tries on a node. That covers every way to put eight claims into two pools.
const MAX_TRIES: usize = 512;

/// A demand's position, and the pools that it may have.
type Movable<'a> = (usize, &'a [PoolId]);

impl Judge<'_> {
    /// Tells whether there is a way. If not, the takes stay as they are.
    pub(super) fn repack(&mut self, node: NodeId) -> bool {
        let demands = self.demands;
        let pools_of = |demand: usize| demands[demand].pools_to_choose_from(node);
        let mut movable: Vec<Movable<'_>> =
            self.takes.iter().filter_map(|take| Some((take.demand, pools_of(take.demand)?))).collect();
        if movable.len() < 2 {
            return false;
        }
        // The hardest first, so that a hopeless pod fails early, whatever the order of its claims.
        movable.sort_by_key(|&(demand, pools)| (pools.len(), Reverse(demands[demand].size)));
        let in_turn = self.takes.clone();
        self.takes.retain(|take| pools_of(take.demand).is_none());
        let mut tries_left = MAX_TRIES;
        let fits = self.take_all(&movable, &mut tries_left);
        if !fits {
            self.takes = in_turn;
        }
        fits
    }

    fn take_all(&mut self, movable: &[Movable<'_>], tries_left: &mut usize) -> bool {
        let Some((&(demand, pools), rest)) = movable.split_first() else { return true };
        for &pool in pools {
            if *tries_left == 0 {
                break;
            }
            *tries_left -= 1;
            if self.take(demand, pool).is_none() && self.take_all(rest, tries_left) {
                return true;
            }
            self.takes.pop();
        }
        false
    }
}
