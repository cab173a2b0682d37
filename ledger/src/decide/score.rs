//! Prioritize: scores from 1 to 10, and narrowing the pod's offers to the nodes still in the running.

use super::demand::{Demand, Locality};
use super::{Access, Outcome, Pod};
use crate::bitset::BitSet;
use crate::state::{Balance, Choice, NodeId, PoolId, Slot};
use crate::{Ledger, NodeNames, OFFER_TTL, Strategy, Time};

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

    #[inline]
    pub fn score(&self, percent_left: i64) -> u8 {
        self.0[percent_left.clamp(0, 100) as usize]
    }
}

/// The share of the pool that would be left, in whole percent toward zero.
#[inline]
pub(super) fn percent_left(balance: &Balance, size: i64) -> i64 {
    if balance.total <= 0 {
        return 0;
    }
    let left = crate::bytes::clamp(balance.available() - i128::from(size));
    ((left as f64 / balance.total as f64 * 100.0) as i64).clamp(-100, 100)
}

impl Ledger {
    /// Scores each node, and gives up what the pod was offered on any other.
    pub fn prioritize(
        &mut self,
        pod: &Pod,
        names: &NodeNames,
        access: Access,
        now: Time,
    ) -> Outcome<Vec<u8>> {
        self.advance(now);
        let demands = match self.demands(pod, access.may_grant) {
            Ok(demands) => demands,
            Err(outcome) => return outcome,
        };
        let nodes = self.find_nodes(names);
        let mut own = self.lift_own(&demands);
        let scores = self.scores(&demands, &nodes);
        if access.may_hold {
            for (demand, hold) in demands.iter().zip(&mut own) {
                if let Some(offer) =
                    hold.as_mut().and_then(|hold| hold.offer.as_mut()).filter(|it| !it.expired)
                {
                    let mut kept = BitSet::below(self.pools.len());
                    nodes
                        .iter()
                        .flat_map(|&node| demand.slot(node).pools())
                        .for_each(|pool| kept.insert(pool.index()));
                    if !kept.is_empty() {
                        offer.shares.keep(&kept);
                        offer.expires = self.now + OFFER_TTL;
                    }
                }
                if let Some(offer) = self.attachments.offers.get_mut(&demand.id) {
                    offer.nodes.intersect(&nodes.iter().map(|node| node.index()).collect());
                }
            }
            self.revision += 1;
        }
        self.put_own(&demands, own);
        self.calibrate_changed();
        Outcome::Decided(scores)
    }

    pub(super) fn scores(&self, demands: &[Demand], nodes: &[NodeId]) -> Vec<u8> {
        let strategy = self.strategy_for(demands);
        let scale = Scale::new(strategy, self.settings.divisor);
        // A node with no usable pool counts as the worst, whichever end of the scale that is.
        let packs = strategy == Strategy::Pack;
        let without_pool = if packs { 100 } else { 0 };
        let favouring = demands.iter().filter(|demand| demand.locality != Locality::Indifferent).count();
        // Free space alone never ties with a node that has every replica.
        let ceiling = if favouring == 0 { MAX_SCORE } else { MAX_SCORE - 1 };
        let scale = Scale(scale.0.map(|score| score.min(ceiling)));
        let score = |&node: &NodeId| {
            let (mut sum, mut hits) = (0, 0);
            for demand in demands {
                let hit = demand.locality != Locality::Indifferent && demand.replicas.contains(node.index());
                hits += usize::from(hit);
                let counts = !hit && demand.locality != Locality::Required;
                sum += counts
                    .then(|| self.percent_left_on(demand, node, packs))
                    .flatten()
                    .unwrap_or(without_pool);
            }
            let base = scale.score(if demands.len() == 1 { sum } else { sum / demands.len() as i64 });
            if hits == 0 { base } else { base.max((usize::from(MAX_SCORE) * hits / favouring) as u8) }
        };
        nodes.iter().map(score).collect()
    }

    /// `None` without a pool. To a strategy that `packs`, one that is too small would look best, so it is none.
    #[inline]
    fn percent_left_on(&self, demand: &Demand, node: NodeId, packs: bool) -> Option<i64> {
        let left_in = |pool: PoolId| {
            let balance = self.pools.balance(pool);
            // A volume that exists, and its growth, are in the balance already.
            let charged = demand.covered.contains(&pool) || (demand.bound && !demand.needs_space);
            let size = if charged { 0 } else { demand.size };
            (!packs || balance.available() >= i128::from(size)).then(|| percent_left(balance, size))
        };
        match demand.slot(node) {
            &Slot::One(pool) => left_in(pool),
            Slot::Several(choice) => match &**choice {
                Choice::Every(pools) => pools.iter().map(|&pool| left_in(pool)).min()?,
                Choice::Tightest(pools) => {
                    self.tightest(pools, demand.size, |_, it| it.available()).and_then(left_in)
                }
            },
            Slot::Open | Slot::Closed(..) => None,
        }
    }
}
