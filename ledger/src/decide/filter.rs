//! Filter: the verdict on each node, and what should be held because of it.

use super::balances::Balances;
use super::demand::{Demand, own_holds};
use super::fit::{Judge, Refusal};
use super::{resolve, wording};
use crate::bitset::BitSet;
use crate::bytes::Bytes;
use crate::holds::sizes::PoolSizes;
use crate::id::NodeId;
use crate::names::NodeNames;
use crate::reason::Cause;
use crate::request::{Access, Outcome, Pod, Verdicts};
use crate::state::State;

/// What a filter found. It holds only for the state that it was found in, so act on it in the same transaction.
pub(crate) enum Finding {
    /// Some node passed, and the pod's space is to be held.
    Fits(Fit),
    /// None of the `nodes` can take the pod.
    Refused { outcome: Outcome<Verdicts>, nodes: Vec<NodeId> },
    /// Nothing is to change: it was a dry run, there is nothing to hold, or the caller is to ask again.
    AnswerOnly(Outcome<Verdicts>),
}

pub(crate) struct Fit {
    pub demands: Vec<Demand>,
    /// For each demand, what it takes in its pools on the nodes that passed.
    pub sizes: Vec<PoolSizes>,
    pub nodes: Vec<NodeId>,
    pub verdicts: Verdicts,
}

pub(crate) fn filter(state: &State, pod: &Pod, names: &NodeNames, access: Access) -> Finding {
    let find_nodes = || state.inventory().nodes().find_all(names);
    let demands = match resolve::demands(state, pod, access.may_grant) {
        Ok(demands) => demands,
        Err(Outcome::Failed(reason)) if access.may_hold => {
            return Finding::Refused { outcome: Outcome::Failed(reason), nodes: find_nodes() };
        }
        Err(early) => return Finding::AnswerOnly(early.into_outcome()),
    };
    let nodes = find_nodes();
    let balances = Balances::without(state, own_holds(&demands));
    let (verdicts, sizes) = judge_all(state, &balances, &demands, &nodes, names);
    let is_refused = verdicts.passed() == 0;

    if is_refused && access.may_wait && blames_offers(&verdicts) {
        let once_settled = balances.without_settling_offers();
        let mut judge = Judge::new(state, &once_settled, &demands);
        if nodes.iter().zip(names.iter()).any(|(&node, name)| judge.judge(node, || name).is_ok()) {
            return Finding::AnswerOnly(Outcome::Wait);
        }
    }
    if !access.may_hold {
        Finding::AnswerOnly(Outcome::Decided(verdicts))
    } else if is_refused {
        Finding::Refused { outcome: Outcome::Decided(verdicts), nodes }
    } else {
        Finding::Fits(Fit { demands, sizes, nodes, verdicts })
    }
}

/// Whether a filter would now pass the pod on one of the nodes.
pub(crate) fn fits_any(state: &State, pod: &Pod, mut nodes: impl Iterator<Item = NodeId>) -> bool {
    let demands = match resolve::demands(state, pod, true) {
        Ok(demands) => demands,
        Err(early) => return early == Outcome::Unmanaged,
    };
    let balances = Balances::without(state, own_holds(&demands));
    let mut judge = Judge::new(state, &balances, &demands);
    nodes.any(|node| judge.judge(node, || &state.inventory().nodes()[node].name).is_ok())
}

/// Whether some node is refused for a cause that other pods' offers can bring about.
pub(crate) fn blames_offers(verdicts: &Verdicts) -> bool {
    verdicts
        .reasons()
        .iter()
        .any(|(reason, _)| matches!(reason.cause, Cause::SpaceOffered | Cause::AttachLimit))
}

/// The verdicts, and what each demand takes on the nodes that pass.
fn judge_all(
    state: &State,
    balances: &Balances<'_>,
    demands: &[Demand],
    nodes: &[NodeId],
    names: &NodeNames,
) -> (Verdicts, Vec<PoolSizes>) {
    let mut judge = Judge::new(state, balances, demands);
    let pool_count = state.inventory().reports().len();
    let mut verdicts = Verdicts::with_capacity(nodes.len());
    let mut sizes = vec![PoolSizes::default(); demands.len()];
    let mut plainly_fit = BitSet::below(state.inventory().nodes().len());
    if judge.is_plain() {
        for node in state.inventory().nodes().in_memory_order(nodes) {
            let Some((pool, balance)) = judge.plain_fit(node) else { continue };
            for (sizes, demand) in sizes.iter_mut().zip(demands) {
                sizes.add(pool, balance.round_up(demand.size), pool_count);
            }
            plainly_fit.insert(node.index());
        }
    }
    // Each distinct refusal is put into words once. These are in the order of the verdicts' reasons.
    let mut refusals: Vec<Refusal> = Vec::new();
    for (index, &node) in nodes.iter().enumerate() {
        if plainly_fit.contains(node.index()) {
            verdicts.pass_next();
            continue;
        }
        match judge.judge(node, || names.get(index)) {
            Ok(()) => {
                for take in judge.takes().iter().filter(|take| take.size > Bytes::ZERO) {
                    sizes[take.demand].add(take.pool, take.size, pool_count);
                }
                verdicts.pass_next();
            }
            Err(refusal) => {
                let reason = refusals.iter().position(|&other| other == refusal).unwrap_or_else(|| {
                    refusals.push(refusal);
                    verdicts.add_reason(wording::node_refused(
                        state,
                        &demands[refusal.demand],
                        refusal.cause,
                        node,
                    ))
                });
                verdicts.refuse_next(reason);
            }
        }
    }
    (verdicts, sizes)
}
