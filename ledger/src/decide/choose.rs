//! The node that filter and prioritize together would lead the scheduler to, found without holding space on each.

use super::balances::Balances;
use super::demand::{Demand, own_holds};
use super::fit::Judge;
use super::score::Scorer;
use crate::id::NodeId;
use crate::state::State;

/// The position of the first of the nodes with the best score, among those that fit. `name_at` gives a node's name.
pub(crate) fn best_node<'n>(
    state: &State,
    demands: &[Demand],
    nodes: impl Iterator<Item = NodeId>,
    name_at: impl Fn(usize) -> &'n str,
) -> Option<usize> {
    let (scorer, balances) = (Scorer::new(state, demands), Balances::without(state, own_holds(demands)));
    let mut judge = Judge::new(state, &balances, demands);
    // Every score is above 0.
    let (mut best, mut best_score, ceiling) = (None, 0, scorer.ceiling());
    for (position, node) in nodes.enumerate() {
        let score = scorer.score(node);
        if score > best_score && judge.judge(node, || name_at(position)).is_ok() {
            (best, best_score) = (Some(position), score);
            if score == ceiling {
                break;
            }
        }
    }
    best
}
