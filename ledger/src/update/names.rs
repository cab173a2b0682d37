//! Forgetting the names of nodes and pools that nothing refers to any more, so that memory follows what exists.
//!
//! Their numbers are then given to new names. So every place that keeps a number must be looked at here, and one
//! that is left out would come to mean another node or pool.

use crate::bitset::BitSet;
use crate::id::NumbersInUse;
use crate::state::{State, Transaction};

/// Looking for unused names reads every claim and volume, so it waits until it is worth that.
const MAX_DANGLING: usize = 64;

/// Whether so many names have been added that they should not wait for the next sweep.
pub(crate) fn have_piled_up(state: &State) -> bool {
    let (nodes, pools) = (state.inventory().nodes().numbering(), state.inventory().reports().numbering());
    // A sketch has only some of the facts, and is gone in a moment.
    (nodes.has_doubled() || pools.has_doubled()) && !state.pools().is_frozen()
}

/// Whether many names belong to no Node object and no report.
pub(crate) fn many_dangle(state: &State) -> bool {
    let inventory = state.inventory();
    inventory.nodes().dangling() + inventory.reports().dangling() > MAX_DANGLING
}

/// `also_used` has the nodes that are referred to from outside the state.
pub(crate) fn forget_unused(tx: &mut Transaction<'_>, also_used: BitSet) {
    let mut used = NumbersInUse { nodes: also_used, pools: BitSet::default() };
    tx.holds().mark_numbers(&mut used);
    tx.inventory().mark_numbers(&mut used);

    tx.inventory_mut().forget_all_but(&used);
    let pool_count = tx.inventory().reports().len();
    tx.pools_mut().forget_all_but(&used.pools, pool_count);
    tx.resizes_mut().forget_all_but(&used.pools);
}
