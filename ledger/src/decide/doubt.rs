//! Which pools should pause, because their doubt is all that keeps a request out.

use super::balances::Balances;
use super::demand::own_holds;
use super::fit::Judge;
use super::resolve;
use crate::bytes::ByteSum;
use crate::id::{NodeId, PoolId};
use crate::reason::Cause;
use crate::request::Pod;
use crate::state::State;

/// The pools of the first node on which the pod may fit once their doubt has ended. A node that pauses already does so
/// for another pod, so a backlog gets as many nodes as it has pods.
pub(crate) fn pools_to_pause(state: &State, pod: &Pod, nodes: impl Iterator<Item = NodeId>) -> Vec<PoolId> {
    let Ok(demands) = resolve::demands(state, pod, true) else { return Vec::new() };
    let balances = Balances::without(state, own_holds(&demands));
    let mut judge = Judge::new(state, &balances, &demands);
    for node in nodes {
        let record = &state.inventory().nodes()[node];
        let may_pause = record.pools.iter().any(|&pool| state.pools().may_pause(pool));
        if !may_pause || !judge.judge(node, || &record.name).is_err_and(|it| it.cause == Cause::NoSpace) {
            continue;
        }
        let lacking = |pool| judge.needed(pool) - balances.get(pool).available_ignoring_offers();
        let pools = judge.takes().iter().map(|take| take.pool);
        let short: Vec<PoolId> = pools.filter(|&pool| lacking(pool) > ByteSum::ZERO).collect();
        if !short.is_empty() && short.iter().all(|&pool| may_be_in_doubt(state, pool, lacking(pool))) {
            return short;
        }
    }
    Vec::new()
}

/// The pool to pause for a caller of the reservation API that all of the `pools` have refused `size`.
pub(crate) fn pool_to_pause(state: &State, size: ByteSum, pools: &[PoolId]) -> Option<PoolId> {
    let may_have_it = |&pool: &PoolId| {
        let lacking = size - state.pools().balance(pool).available_ignoring_offers();
        lacking > ByteSum::ZERO && may_be_in_doubt(state, pool, lacking)
    };
    // The caller's retries must not close one pool after another.
    let candidates = || pools.iter().copied().filter(may_have_it);
    candidates().next().filter(|_| candidates().all(|pool| state.pools().may_pause(pool)))
}

fn may_be_in_doubt(state: &State, pool: PoolId, lacking: ByteSum) -> bool {
    lacking <= state.pools().deductions(pool).doubt.widen()
}
