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
pub(super) struct Scale {
    scores: [u8; 101],
    /// Whether a fuller pool scores higher.
    packs: bool,
}

impl Scale {
    pub fn new(strategy: Strategy, divisor: f64) -> Self {
        let scores = std::array::from_fn(|percent| {
            let linear = 1.0 + (percent as f64 * f64::from(MAX_SCORE - 1) / 100.0).round();
            let score = match strategy {
                Strategy::Default => (percent as f64 / divisor).log2().round(),
                Strategy::Spread => linear,
                Strategy::Pack => f64::from(MAX_SCORE + 1) - linear,
            };
            (score as u8).clamp(1, MAX_SCORE)
        });
        Self { scores, packs: strategy == Strategy::Pack }
    }

    /// The percentage to score a pool by, if it is a thin pool of which so much is `written`.
    #[inline]
    pub fn heeding_usage(&self, percent_left: i64, written: Option<u8>) -> i64 {
        match written.map(i64::from).filter(|written| 100 - written < percent_left) {
            None => percent_left,
            // Packing is about what is promised. A pool that is filling with data must not gain by it.
            Some(written) if self.packs => percent_left.max(written),
            Some(written) => 100 - written,
        }
    }

    #[inline]
    pub fn score(&self, percent_left: i64) -> u8 {
        self.scores[percent_left.clamp(0, 100) as usize]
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

pub(super) struct Scorer<'a> {
    state: &'a State,
    balances: Balances<'a>,
    demands: &'a [Demand],
    scale: Scale,
    /// How many of the demands favour a node that has their replica, or an existing volume for them.
    favouring_replicas: usize,
}

impl<'a> Scorer<'a> {
    pub fn new(state: &'a State, demands: &'a [Demand]) -> Self {
        let of_first_class = demands.iter().find_map(|demand| demand.class.as_ref()?.strategy);
        let strategy = of_first_class.unwrap_or(state.settings().strategy);
        let favouring_replicas =
            demands.iter().filter(|demand| demand.locality != Locality::Indifferent).count();
        Self {
            state,
            balances: Balances::without(state, own_holds(demands)),
            demands,
            scale: Scale::new(strategy, state.settings().divisor),
            favouring_replicas,
        }
    }

    /// No node scores higher.
    pub fn ceiling(&self) -> u8 {
        let for_space = self.scale.scores.iter().copied().max().unwrap_or(MAX_SCORE);
        if self.favouring_replicas == 0 { for_space } else { MAX_SCORE }
    }

    #[inline]
    pub fn score(&self, node: NodeId) -> u8 {
        // A demand with no usable pool counts as the worst, whichever end of the scale that is.
        let worst = if self.scale.packs { 100 } else { 0 };
        let (mut percent_sum, mut replicas_here) = (0, 0);
        for demand in self.demands {
            let has_replica =
                demand.locality != Locality::Indifferent && demand.at_hand.contains(node.index());
            replicas_here += usize::from(has_replica);
            percent_sum += if has_replica || demand.locality == Locality::Required {
                worst
            } else {
                self.percent_left_on(demand, node).unwrap_or(worst)
            };
        }
        // Most pods have one claim or two, and a division by any other number for each node is costly.
        let mean = match self.demands.len() {
            1 => percent_sum,
            2 => percent_sum / 2,
            count => percent_sum / count as i64,
        };
        let for_space = self.scale.score(mean);
        if self.favouring_replicas == 0 {
            return for_space;
        }
        // Each number of replicas has a band of scores, and free space only ranks a node within its band.
        let band_starts = |replicas: usize| usize::from(MAX_SCORE) * replicas / self.favouring_replicas;
        let (lowest, next_band) = (band_starts(replicas_here).max(1), band_starts(replicas_here + 1));
        usize::from(for_space).min(next_band.saturating_sub(1)).max(lowest) as u8
    }

    /// `None` if the node has no usable pool for the demand.
    #[inline]
    fn percent_left_on(&self, demand: &Demand, node: NodeId) -> Option<i64> {
        match demand.choice_on(node) {
            &PoolChoice::One(pool) => self.percent_left_in(demand, pool),
            PoolChoice::Every(pools) => pools.iter().map(|&pool| self.percent_left_in(demand, pool)).min()?,
            PoolChoice::Tightest(pools) => {
                let pool =
                    self.balances.tightest(demand.class.as_deref(), pools, demand.size, |_, balance| {
                        balance.available()
                    })?;
                self.percent_left_in(demand, pool)
            }
            PoolChoice::AnyOf(pools) => {
                let percents = pools.iter().filter_map(|&pool| self.percent_left_in(demand, pool));
                percents.max_by_key(|&percent| (self.scale.score(percent), percent))
            }
            // The pool will be made, and extended, out of what the group has left.
            &PoolChoice::UnreportedThin { group, .. } => Some(
                percent_left(&self.balances.for_class(demand.class.as_deref(), group), demand.size).max(0),
            ),
            PoolChoice::Unmetered | PoolChoice::Closed { .. } => None,
        }
    }

    /// When packing, a pool that is too small would look the best of all, so it gives `None`.
    #[inline(always)]
    fn percent_left_in(&self, demand: &Demand, pool: PoolId) -> Option<i64> {
        let balance = self.balances.for_class(demand.class.as_deref(), pool);
        // A volume that exists, and its growth, are in the balance already.
        let is_charged = demand.covered.contains(&pool) || (demand.bound && !demand.needs_space);
        let size = if is_charged { Bytes::ZERO } else { demand.size };
        if self.scale.packs && balance.available() < size.widen() {
            return None;
        }
        Some(self.scale.heeding_usage(percent_left(&balance, size), self.state.pools().outlook(pool).written))
    }
}
