//! Scores from 1 to 10.

use super::balances::Balances;
use super::demand::{Demand, Locality, own_holds};
use crate::bytes::Bytes;
use crate::id::{NodeId, PoolId};
use crate::inventory::choice::PoolChoice;
use crate::pools::balance::Balance;
use crate::settings::Strategy;
use crate::state::State;

const MAX_SCORE: u8 = 10;

/// The score for each whole percentage left, since a logarithm for each node would cost more than the rest.
pub(super) struct Scale([u8; 101]);

impl Scale {
    pub fn new(strategy: Strategy, divisor: f64) -> Self {
        Self(std::array::from_fn(|percent| {
            let linear = 1.0 + (percent as f64 * f64::from(MAX_SCORE - 1) / 100.0).round();
            let score = match strategy {
                Strategy::Default => (percent as f64 / divisor).log2().round(),
                Strategy::Spread => linear,
                Strategy::Pack => f64::from(MAX_SCORE + 1) - linear,
            };
            (score as u8).clamp(1, MAX_SCORE)
        }))
    }

    fn capped_at(self, ceiling: u8) -> Self {
        Self(self.0.map(|score| score.min(ceiling)))
    }

    #[inline]
    pub fn score(&self, percent_left: i64) -> u8 {
        self.0[percent_left.clamp(0, 100) as usize]
    }
}

/// How much of the pool would be left after `size`, in whole percent toward zero.
#[inline]
pub(super) fn percent_left(balance: &Balance, size: Bytes) -> i64 {
    if balance.total() <= Bytes::ZERO {
        return 0;
    }
    let left = (balance.available() - size).clamped();
    ((left.0 as f64 / balance.total().0 as f64 * 100.0) as i64).clamp(-100, 100)
}

/// The score of each node for a pod with these demands, of which there must be at least one.
pub(crate) fn scores(state: &State, demands: &[Demand], nodes: &[NodeId]) -> Vec<u8> {
    let scorer = Scorer::new(state, demands);
    let mut by_node = vec![0; state.inventory().nodes().len()];
    for node in state.inventory().nodes().in_memory_order(nodes) {
        by_node[node.index()] = scorer.score(node);
    }
    nodes.iter().map(|node| by_node[node.index()]).collect()
}

struct Scorer<'a> {
    balances: Balances<'a>,
    demands: &'a [Demand],
    scale: Scale,
    /// Whether a fuller pool scores higher.
    packs: bool,
    /// How many of the demands favour a node that has their replica.
    favouring_replicas: usize,
}

impl<'a> Scorer<'a> {
    fn new(state: &'a State, demands: &'a [Demand]) -> Self {
        let of_first_class = demands.iter().find_map(|demand| demand.class.as_ref()?.strategy);
        let strategy = of_first_class.unwrap_or(state.settings().strategy);
        let favouring_replicas =
            demands.iter().filter(|demand| demand.locality != Locality::Indifferent).count();
        // Free space alone never ties with a node that has every replica.
        let ceiling = if favouring_replicas == 0 { MAX_SCORE } else { MAX_SCORE - 1 };
        Self {
            balances: Balances::without(state, own_holds(demands)),
            demands,
            scale: Scale::new(strategy, state.settings().divisor).capped_at(ceiling),
            packs: strategy == Strategy::Pack,
            favouring_replicas,
        }
    }

    #[inline]
    fn score(&self, node: NodeId) -> u8 {
        // A demand with no usable pool counts as the worst, whichever end of the scale that is.
        let worst = if self.packs { 100 } else { 0 };
        let (mut percent_sum, mut replicas_here) = (0, 0);
        for demand in self.demands {
            let has_replica =
                demand.locality != Locality::Indifferent && demand.replicas.contains(node.index());
            replicas_here += usize::from(has_replica);
            percent_sum += if has_replica || demand.locality == Locality::Required {
                worst
            } else {
                self.percent_left_on(demand, node).unwrap_or(worst)
            };
        }
        // Most pods have one claim, and a division for each node is costly.
        let mean =
            if self.demands.len() == 1 { percent_sum } else { percent_sum / self.demands.len() as i64 };
        let for_space = self.scale.score(mean);
        if replicas_here == 0 {
            return for_space;
        }
        let for_replicas = usize::from(MAX_SCORE) * replicas_here / self.favouring_replicas;
        for_space.max(for_replicas as u8)
    }

    /// `None` if the node has no usable pool for the demand.
    #[inline]
    fn percent_left_on(&self, demand: &Demand, node: NodeId) -> Option<i64> {
        match demand.choice_on(node) {
            &PoolChoice::One(pool) => self.percent_left_in(demand, pool),
            PoolChoice::Every(pools) => pools.iter().map(|&pool| self.percent_left_in(demand, pool)).min()?,
            PoolChoice::Tightest(pools) => {
                let pool = self.balances.tightest(pools, demand.size, |_, balance| balance.available())?;
                self.percent_left_in(demand, pool)
            }
            PoolChoice::Unmetered | PoolChoice::Closed { .. } => None,
        }
    }

    /// When packing, a pool that is too small would look the best of all, so it gives `None`.
    #[inline(always)]
    fn percent_left_in(&self, demand: &Demand, pool: PoolId) -> Option<i64> {
        let balance = self.balances.get(pool);
        // A volume that exists, and its growth, are in the balance already.
        let is_charged = demand.covered.contains(&pool) || (demand.bound && !demand.needs_space);
        let size = if is_charged { Bytes::ZERO } else { demand.size };
        if self.packs && balance.available() < size.widen() {
            return None;
        }
        Some(percent_left(&balance, size))
    }
}
