//! Whether a pod's claims fit one node, all of them together.

mod packing;

use super::attach::{has_attach_slots, is_far_from_limits};
use super::balances::Balances;
use super::demand::{Demand, NodeTest, Rule};
use super::thin::Founder;
use crate::bytes::{ByteSum, Bytes};
use crate::id::{ClaimId, NodeId, PoolId};
use crate::inventory::choice::PoolChoice;
use crate::pools::balance::Balance;
use crate::reason::Cause;
use crate::settings::DriverId;
use crate::state::State;

/// Why a node is refused, before it is put into words.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Refusal {
    /// The position of the demand that the node fails.
    pub demand: usize,
    pub cause: Cause,
}

/// Space that one demand would take in one pool.
#[derive(Debug, Clone, Copy)]
pub(super) struct Take {
    /// The position of the demand.
    pub demand: usize,
    pub pool: PoolId,
    pub size: Bytes,
    /// The volume is there already, so nothing more is needed while it stays.
    pub covered: bool,
}

/// A pod's claims of one driver, which share that driver's attachment slots.
struct DriverClaims {
    driver: DriverId,
    first_demand: usize,
    claims: Vec<ClaimId>,
}

/// Judges nodes for one pod.
pub(super) struct Judge<'a> {
    state: &'a State,
    balances: &'a Balances<'a>,
    demands: &'a [Demand],
    /// Empty if no node limits attachments.
    by_driver: Vec<DriverClaims>,
    takes: Vec<Take>,
}

impl<'a> Judge<'a> {
    pub fn new(state: &'a State, balances: &'a Balances<'a>, demands: &'a [Demand]) -> Self {
        let has_limits = state.inventory().attachments().has_limits();
        let by_driver = if has_limits { group_by_driver(demands) } else { Vec::new() };
        Self { state, balances, demands, by_driver, takes: Vec::new() }
    }

    /// Whether only space and attachment slots can stand in the pod's way. Most pods are like that.
    pub fn is_plain(&self) -> bool {
        self.demands.iter().all(|demand| {
            let is_new = demand.covered.is_empty() && demand.at_hand.is_empty();
            is_new && demand.needs_space && demand.size > Bytes::ZERO && demand.rules.is_empty()
        })
    }

    /// A short cut past [`Judge::judge`] for a plain pod: the pool and its balance, if all the claims go to that
    /// one pool and simply fit.
    #[inline]
    pub fn plain_fit(&self, node: NodeId) -> Option<(PoolId, Balance)> {
        let &PoolChoice::One(pool) = self.demands.first()?.choice_on(node) else { return None };
        let (balance, mut needed) = (self.balances.get(pool), ByteSum::ZERO);
        for demand in self.demands {
            let size = balance.round_up(demand.size);
            needed += size;
            let goes_there = matches!(demand.choice_on(node), &PoolChoice::One(other) if other == pool);
            let for_class = self.balances.adjusted(balance, demand.class.as_deref(), pool);
            if !goes_there || for_class.shortfall(size, needed).is_some() {
                return None;
            }
        }
        self.surely_has_slots(node).then_some((pool, balance))
    }

    #[inline]
    fn surely_has_slots(&self, node: NodeId) -> bool {
        self.by_driver.is_empty() || is_far_from_limits(self.state, node, self.demands.len())
    }

    /// The node's `name` is asked for only when a rule needs it. A node that no fact has mentioned has no other.
    #[inline]
    pub fn judge<'n>(&mut self, node: NodeId, name: impl Fn() -> &'n str) -> Result<(), Refusal> {
        self.takes.clear();
        // A shortage does not end the loop: `takes` is to show the pod's whole need, and a later demand may fail
        // for a cause that waiting would not cure.
        let mut shortage: Option<Refusal> = None;
        let mut other_pools_may_help = true;
        for (index, demand) in self.demands.iter().enumerate() {
            let refusal = |cause| Refusal { demand: index, cause };
            let is_at_hand = demand.at_hand.contains(node.index())
                || (!self.balances.counts_settling_offers()
                    && demand.existing.once_settled.contains(node.index()));
            let applies = |rule: &&Rule| !(is_at_hand && rule.is_for_new_volume);
            let broken =
                demand.rules.iter().filter(applies).find(|rule| !self.passes(&rule.test, node, name()));
            let placed = match broken {
                Some(rule) if !rule.is_for_new_volume => return Err(refusal(rule.cause)),
                Some(rule) => Err(rule.cause),
                None if is_at_hand || !demand.needs_space => continue,
                None => self.place(index, node),
            };
            let cause = match placed {
                Ok(None) => None,
                // It needs no new volume here, if the claims that were offered the existing ones go elsewhere.
                _ if demand.existing.contested.contains(node.index()) => Some(Cause::SpaceOffered),
                Ok(shortage) => shortage,
                Err(cause) => return Err(refusal(cause)),
            };
            let Some(cause) = cause else { continue };
            other_pools_may_help &= placed.is_ok() && demand.pools_to_choose_from(node).is_some();
            if shortage.is_none_or(|earlier| earlier.cause == Cause::SpaceOffered) {
                shortage = Some(refusal(cause));
            }
        }
        if let Some(shortage) = shortage
            && !(other_pools_may_help && self.repack(node))
        {
            return Err(shortage);
        }
        if self.surely_has_slots(node) {
            return Ok(());
        }
        for group in &self.by_driver {
            let counts_settling = self.balances.counts_settling_offers();
            if !has_attach_slots(self.state, node, group.driver, &group.claims, counts_settling) {
                return Err(Refusal { demand: group.first_demand, cause: Cause::AttachLimit });
            }
        }
        Ok(())
    }

    /// Adds the demand's new volume to what the pod takes. Returns the shortage, if any, or why the node has no pool
    /// for it.
    #[inline(always)]
    fn place(&mut self, index: usize, node: NodeId) -> Result<Option<Cause>, Cause> {
        let demand = &self.demands[index];
        Ok(match demand.choice_on(node) {
            &PoolChoice::One(pool) => self.take(index, pool),
            PoolChoice::Every(pools) => self.take_in_every(index, pools),
            PoolChoice::Tightest(pools) | PoolChoice::AnyOf(pools) => self.take_in_tightest(index, pools),
            &PoolChoice::UnreportedThin { group, thin_pool } => {
                self.take_for_thin_pool(index, group, thin_pool)
            }
            PoolChoice::Unmetered => None,
            PoolChoice::Closed { expected_in, .. }
                if expected_in.iter().any(|pool| demand.covered.contains(pool)) =>
            {
                None
            }
            PoolChoice::Closed { cause, .. } => return Err(*cause),
        })
    }

    /// What the pod would take on the node last judged.
    #[inline]
    pub fn takes(&self) -> &[Take] {
        &self.takes
    }

    /// The sum of the [`Judge::takes`] that need new space in the pool.
    #[inline]
    pub fn needed(&self, pool: PoolId) -> ByteSum {
        self.takes.iter().filter(|take| take.pool == pool && !take.covered).map(|take| take.size).sum()
    }

    fn passes(&self, test: &NodeTest, node: NodeId, name: &str) -> bool {
        let record = &self.state.inventory().nodes()[node];
        match test {
            NodeTest::Allows(selector) => selector.allows(name, record.labels.as_deref()),
            NodeTest::Matches(selector) => record.matches(selector),
            NodeTest::Among(nodes) => nodes.contains(node.index()),
            NodeTest::NotAmong(nodes) => !nodes.contains(node.index()),
            NodeTest::InZones(zones) => record.zone.is_some_and(|zone| zones.contains(&zone)),
            NodeTest::Never => false,
        }
    }

    /// Adds the demand to what the pod takes in the pool, and returns why that does not fit.
    #[inline(always)]
    fn take(&mut self, index: usize, pool: PoolId) -> Option<Cause> {
        self.take_size(index, pool, self.demands[index].size)
    }

    #[inline(always)]
    fn take_size(&mut self, index: usize, pool: PoolId, size: Bytes) -> Option<Cause> {
        let demand = &self.demands[index];
        let balance = self.balances.for_class(demand.class.as_deref(), pool);
        let (size, covered) = (balance.round_up(size), demand.covered.contains(&pool));
        let needed = self.needed(pool) + size;
        self.takes.push(Take { demand: index, pool, size, covered });
        // A volume that is charged but not on the disk yet has its space only if the pool is not overdrawn. See
        // `a_volume_that_failed_for_lack_of_space_does_not_let_its_claim_pass`.
        let has_its_space = covered
            && (balance.available() >= ByteSum::ZERO
                || self.state.inventory().volumes().is_on_disk(demand.volume));
        if has_its_space || size == Bytes::ZERO { None } else { balance.shortfall(size, needed) }
    }

    fn take_for_thin_pool(&mut self, index: usize, group: PoolId, thin_pool: PoolId) -> Option<Cause> {
        if self.state.pools().outlook(thin_pool).has_volumes {
            return None;
        }
        let demand = &self.demands[index];
        let founder =
            Founder { claim: demand.claim, class: demand.class.as_deref()?, size: demand.size, group };
        self.take_size(index, group, founder.space(self.state, self.needed(group)))
    }

    fn take_in_every(&mut self, index: usize, pools: &[PoolId]) -> Option<Cause> {
        pools.iter().filter_map(|&pool| self.take_in_one_of_several(index, pool)).min()
    }

    fn take_in_one_of_several(&mut self, index: usize, pool: PoolId) -> Option<Cause> {
        let cause = self.take(index, pool)?;
        if cause == Cause::VolumeTooLarge
            && let Some(class) = &self.demands[index].class
            && self.state.inventory().is_only_shared(class, pool)
        {
            return self.balances.for_class(Some(class), pool).shortfall(Bytes::ZERO, self.needed(pool));
        }
        Some(cause)
    }

    fn take_in_tightest(&mut self, index: usize, pools: &[PoolId]) -> Option<Cause> {
        let demand = &self.demands[index];
        let present = pools.iter().copied().find(|pool| demand.covered.contains(pool));
        let space = |pool, balance: &Balance| balance.available() - self.needed(pool);
        let chosen =
            present.or_else(|| self.balances.tightest(demand.class.as_deref(), pools, demand.size, space))?;
        let cause = self.take(index, chosen)?;
        // Another of the pools may be short only of what is offered, which is worth waiting for.
        let fits_without_offers = |pool| {
            let balance = self.balances.for_class(demand.class.as_deref(), pool);
            balance.has_offers()
                && self.needed(pool) + balance.round_up(demand.size) <= balance.available_ignoring_offers()
        };
        let may_fit_soon = pools.iter().any(|&pool| pool != chosen && fits_without_offers(pool));
        Some(if may_fit_soon { Cause::SpaceOffered } else { cause })
    }
}

fn group_by_driver(demands: &[Demand]) -> Vec<DriverClaims> {
    let mut groups: Vec<DriverClaims> = Vec::new();
    for (index, demand) in demands.iter().enumerate() {
        match groups.iter_mut().find(|group| group.driver == demand.driver) {
            Some(group) => group.claims.push(demand.claim),
            None => groups.push(DriverClaims {
                driver: demand.driver,
                first_demand: index,
                claims: vec![demand.claim],
            }),
        }
    }
    groups
}
