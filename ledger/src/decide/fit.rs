//! Whether a pod's claims fit one node, all of them together, and the words for why not.

use super::demand::{Demand, Rule};
use crate::state::{Balance, Choice, NodeId, PoolId, Slot};
use crate::{Bytes, Cause, DriverId, Id, Ledger, Reason};

/// The first demand that a node fails, and why.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Miss {
    pub demand: usize,
    pub cause: Cause,
}

/// Space that one demand would take in one pool.
#[derive(Debug, Clone, Copy)]
pub(super) struct Take {
    pub demand: usize,
    pub pool: PoolId,
    pub size: i64,
    /// The volume is there already, so nothing more is needed while it stays.
    pub covered: bool,
}

/// Judges nodes for one pod. The pod's own holds must have been lifted.
pub(super) struct Judge<'a> {
    ledger: &'a Ledger,
    demands: &'a [Demand],
    /// The pod's claims by driver, with the first demand of each. Empty if no node limits attachments.
    attachments: Vec<(DriverId, usize, Vec<Id>)>,
    /// Whether slots that are offered to other pods, and about to settle, count as taken.
    pub count_settling_slots: bool,
    /// What the pod would take on the node last judged.
    pub takes: Vec<Take>,
}

impl<'a> Judge<'a> {
    pub fn new(ledger: &'a Ledger, demands: &'a [Demand]) -> Self {
        let mut attachments: Vec<(DriverId, usize, Vec<Id>)> = Vec::new();
        for (index, demand) in demands.iter().enumerate().filter(|_| ledger.attachments.has_limits()) {
            match attachments.iter_mut().find(|(driver, ..)| *driver == demand.driver) {
                Some((.., claims)) => claims.push(demand.id),
                None => attachments.push((demand.driver, index, vec![demand.id])),
            }
        }
        Self { ledger, demands, attachments, count_settling_slots: true, takes: Vec::new() }
    }

    /// The pod's one claim, if only its pool's space can stand in its way. Most pods are like that.
    pub fn plain_demand(&self) -> Option<&'a Demand> {
        let [demand] = self.demands else { return None };
        let is_new =
            demand.needs_space && demand.size > 0 && demand.covered.is_empty() && demand.replicas.is_empty();
        (is_new && demand.rules.is_empty() && self.attachments.is_empty()).then_some(demand)
    }

    /// A short cut past [`Judge::judge`] for a plain demand that fits: the pool, and the size there.
    #[inline]
    pub fn plain_fit(&self, demand: &Demand, node: NodeId) -> Option<(PoolId, i64)> {
        let &Slot::One(pool) = demand.slot(node) else { return None };
        let balance = self.ledger.pools.balance(pool);
        let size = balance.round(demand.size);
        balance.shortfall(size, size.into()).is_none().then_some((pool, size))
    }

    /// `name` is needed only for a node that no fact has mentioned.
    #[inline]
    pub fn judge<'n>(&mut self, node: NodeId, name: impl Fn() -> &'n str) -> Result<(), Miss> {
        self.takes.clear();
        // A shortage does not end the loop: `takes` is to show the whole need, and a lasting cause wins.
        let mut shortage: Option<Miss> = None;
        for (index, demand) in self.demands.iter().enumerate() {
            let miss = |cause| Miss { demand: index, cause };
            if let Some((_, cause)) = demand.rules.iter().find(|(rule, _)| !self.passes(rule, node, name())) {
                return Err(miss(*cause));
            }
            if !demand.needs_space || demand.replicas.contains(node.index()) {
                continue;
            }
            let cause = match demand.slot(node) {
                &Slot::One(pool) => self.take(index, pool),
                Slot::Open => None,
                Slot::Closed(_, Some(pool)) if demand.covered.contains(pool) => None,
                Slot::Closed(cause, _) => return Err(miss(*cause)),
                Slot::Several(choice) => self.take_among(index, choice),
            };
            if cause.is_some() && shortage.is_none_or(|earlier| earlier.cause == Cause::SpaceOffered) {
                shortage = cause.map(miss);
            }
        }
        if let Some(shortage) = shortage {
            return Err(shortage);
        }
        for (driver, demand, claims) in &self.attachments {
            if !self.ledger.has_slots(node, *driver, claims, self.count_settling_slots) {
                return Err(Miss { demand: *demand, cause: Cause::AttachLimit });
            }
        }
        Ok(())
    }

    fn passes(&self, rule: &Rule, node: NodeId, name: &str) -> bool {
        let record = &self.ledger.nodes[node];
        match rule {
            Rule::Allows(selector) => selector.allows(name, record.labels.as_deref()),
            Rule::Matches(selector) => record.matches(selector),
            Rule::Among(nodes) => nodes.contains(node.index()),
            Rule::InZones(zones) => record.zone.is_some_and(|zone| zones.contains(&zone)),
        }
    }

    /// What the pod's claims so far need in the pool.
    #[inline]
    pub fn needed(&self, pool: PoolId) -> i128 {
        self.takes
            .iter()
            .filter(|take| take.pool == pool && !take.covered)
            .map(|take| i128::from(take.size))
            .sum()
    }

    #[inline(always)]
    fn take(&mut self, index: usize, pool: PoolId) -> Option<Cause> {
        let (demand, balance) = (&self.demands[index], self.ledger.pools.balance(pool));
        let (size, covered) = (balance.round(demand.size), demand.covered.contains(&pool));
        let needed = self.needed(pool) + i128::from(size);
        self.takes.push(Take { demand: index, pool, size, covered });
        // A volume that is charged but not made yet, such as that of a failed attempt, still needs the room.
        let is_made = || self.ledger.volumes.is_on_disk(self.ledger.volume_for(demand.id));
        let has_its_space = covered && (balance.available() >= 0 || is_made());
        if has_its_space || size == 0 { None } else { balance.shortfall(size, needed) }
    }

    fn take_one_of_several(&mut self, index: usize, pool: PoolId) -> Option<Cause> {
        let cause = self.take(index, pool)?;
        let class = self.demands[index].class.as_ref();
        if cause == Cause::VolumeTooLarge
            && class.is_some_and(|class| self.ledger.is_only_shared(class, pool))
        {
            return self.ledger.pools.balance(pool).shortfall(0, self.needed(pool));
        }
        Some(cause)
    }

    fn take_among(&mut self, index: usize, choice: &Choice) -> Option<Cause> {
        match choice {
            Choice::Every(pools) => {
                pools.iter().filter_map(|&pool| self.take_one_of_several(index, pool)).min()
            }
            Choice::Tightest(pools) => {
                let demand = &self.demands[index];
                let present = pools.iter().copied().find(|pool| demand.covered.contains(pool));
                let left = |pool, balance: &Balance| balance.available() - self.needed(pool);
                let pool = present.or_else(|| self.ledger.tightest(pools, demand.size, left))?;
                let cause = self.take(index, pool)?;
                // Another of the pools may be short only of what is offered, which is worth waiting for.
                let hopeful = pools.iter().filter(|&&other| other != pool).any(|&other| {
                    let balance = self.ledger.pools.balance(other);
                    let needed = || self.needed(other) + i128::from(balance.round(demand.size));
                    balance.offered > 0 && needed() <= balance.available_unless_offered()
                });
                Some(if hopeful { Cause::SpaceOffered } else { cause })
            }
        }
    }
}

impl Ledger {
    /// The pool with the least left that still takes `size`; failing that, the one with the most.
    pub(crate) fn tightest(
        &self,
        pools: &[PoolId],
        size: i64,
        left: impl Fn(PoolId, &Balance) -> i128,
    ) -> Option<PoolId> {
        pools.iter().copied().min_by_key(|&pool| {
            let balance = self.pools.balance(pool);
            let after = left(pool, balance) - i128::from(balance.round(size));
            (after < 0, after.abs(), &self.pools[pool].name)
        })
    }

    /// Why a node's pool for the demand cannot be read, if that is the case.
    pub(super) fn fault_on(&self, demand: &Demand, node: NodeId) -> Option<&str> {
        self.pools[*demand.slot(node).pools().first()?].report.as_ref()?.fault.as_deref()
    }

    pub(super) fn describe(&self, demand: &Demand, cause: Cause, node: NodeId) -> Reason {
        let driver = &self.settings.drivers[usize::from(demand.driver.0)];
        let (claim, pool) = (demand.short_name(), driver.pool_noun);
        let class = demand.class.as_ref().map_or("", |class| &class.name);
        let replica_class = self.classes.replica_class(Id::of(class));
        let pinned =
            self.claims.get(demand.id).and_then(|it| it.claim.selected_node.as_deref()).unwrap_or_default();
        let replicas = || format!("{} x {}", replica_class.map_or(0, |it| it.replicas), Bytes(demand.size));
        let text = match cause {
            Cause::NoSpace => format!("{pool} does not have enough space for PVC {claim}"),
            Cause::SpaceOffered => {
                format!(
                    "{pool} does not have enough space for PVC {claim} while its space is offered to others"
                )
            }
            Cause::VolumeTooLarge => {
                format!("{pool} does not have enough space in one piece for PVC {claim}")
            }
            Cause::ThinPoolUsage => format!("thin pool for PVC {claim} is past its usage limit"),
            Cause::NoPools => {
                format!("node does not have any {pool}{}", if pool.ends_with('s') { "es" } else { "s" })
            }
            Cause::NoMatchingPool => match replica_class.filter(|_| driver.replicated) {
                Some(replicated) => format!("no LVG from RSP {} found on node", replicated.pool),
                None => format!(
                    "unable to match Storage Class's {pool} with the node's one, Storage Class: {class}"
                ),
            },
            Cause::ThinPoolMissing => {
                format!("thin pool of Storage Class {class} not found in the node's {pool}")
            }
            Cause::PoolNotReady => format!("{pool} for PVC {claim} is not ready"),
            Cause::PoolUnreadable => {
                format!(
                    "error checking space for PVC {claim}: {}",
                    self.fault_on(demand, node).unwrap_or_default()
                )
            }
            Cause::NodeDeleted => "node has been deleted".into(),
            Cause::PinnedElsewhere => format!("PVC {claim} is pinned to node {pinned}"),
            Cause::PinnedNodeGone => {
                format!("PVC {claim} is pinned to node {pinned}, which has been deleted")
            }
            Cause::PinnedPoolGone => {
                format!(
                    "PVC {claim} is pinned to node {pinned}, whose {pool} has been deleted or does not exist"
                )
            }
            Cause::VolumeAffinity => {
                format!("node does not match the node affinity of the volume of PVC {claim}")
            }
            Cause::AllowedTopologies => {
                format!("node is not in the allowedTopologies of Storage Class {class}")
            }
            Cause::SourceElsewhere => format!("the data source of PVC {claim} is on another node"),
            Cause::SourceUnknown => format!("the data source of PVC {claim} is not found or not ready"),
            Cause::AttachLimit => "node has reached its maximum volume count".into(),
            Cause::MissingLabel => {
                format!("node missing label {}", replica_class.map_or("", |it| it.required_label.1))
            }
            Cause::OutsideZones => {
                format!(
                    "node not in zones [{}]",
                    replica_class.map(|it| it.zones.join(" ")).unwrap_or_default()
                )
            }
            Cause::NoReplica => format!("PVC {claim}: node has no diskful replica (volumeAccess=Local)"),
            Cause::OutsideReplicaZone => {
                format!("PVC {claim}: node is not in the zone of its replicas (topology=Zonal)")
            }
            Cause::ZoneTooSmall => format!(
                "PVC {claim}: node's zone does not have enough space for all replicas ({}, topology=Zonal)",
                replicas()
            ),
            Cause::TooFewZones => {
                format!(
                    "PVC {claim}: too few zones have space for a replica ({}, topology=TransZonal)",
                    replicas()
                )
            }
            Cause::ClaimNotFound
            | Cause::ClaimDeleting
            | Cause::VolumeNotFound
            | Cause::InvalidClass
            | Cause::Unavailable => cause.code(),
        };
        Reason::new(cause, format!("[{}] {text}", driver.label))
    }
}
