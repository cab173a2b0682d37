//! From a pod's claim names to what each claim demands of a node.

use std::sync::Arc;

use super::{Lookup, Outcome, Pod, PodClaim};
use crate::bitset::BitSet;
use crate::facts::{Class, Placement, Provider};
use crate::labels::Selector;
use crate::names::short_name;
use crate::state::{ClaimRecord, Layout, NodeId, Origin, PoolId, Slot};
use crate::{Cause, DriverId, Id, Ledger, Reason, Strategy};

/// A test that a node must pass, whatever its space.
#[derive(Debug, Clone)]
pub(super) enum Rule {
    /// kube-scheduler checks it too, so a node whose labels are not known yet passes.
    Allows(Arc<Selector>),
    Matches(Arc<Selector>),
    Among(BitSet),
    InZones(Vec<Id>),
}

impl Rule {
    pub fn never() -> Self {
        Self::Among(BitSet::default())
    }

    fn only(nodes: impl IntoIterator<Item = NodeId>) -> Self {
        Self::Among(nodes.into_iter().filter(|&node| node != NodeId::UNKNOWN).map(NodeId::index).collect())
    }
}

/// Where a claim's volume would go.
#[derive(Debug, Clone)]
pub(super) enum Placed {
    ByClass(Layout),
    /// The same on every node that the rules let through.
    Fixed(Slot),
}

/// How a node that has a replica is favoured.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Locality {
    Indifferent,
    Preferred,
    Required,
}

#[derive(Debug, Clone)]
pub(super) struct Demand {
    pub id: Id,
    pub name: Arc<str>,
    pub driver: DriverId,
    pub class: Option<Arc<Class>>,
    pub bound: bool,
    pub hint: bool,
    pub rules: Vec<(Rule, Cause)>,
    pub placed: Placed,
    /// Whether a new volume must fit. If not, `size` only counts in the score.
    pub needs_space: bool,
    pub size: i64,
    /// Pools in which its volume already is.
    pub covered: Vec<PoolId>,
    /// Nodes that have a replica of it.
    pub replicas: BitSet,
    pub locality: Locality,
}

impl Demand {
    #[inline]
    pub fn slot(&self, node: NodeId) -> &Slot {
        match &self.placed {
            Placed::ByClass(layout) => &layout[node.index()],
            Placed::Fixed(slot) => slot,
        }
    }

    pub fn short_name(&self) -> &str {
        short_name(&self.name)
    }
}

/// Why a claim gives no demand.
pub(super) enum Obstacle {
    Unmanaged,
    Lookup(Lookup),
    Failed(Reason),
    /// The facts that would tell are not all in yet.
    Unlisted,
}

impl Ledger {
    /// The pod's demands, or the outcome if there is nothing to judge node by node.
    pub(super) fn demands<T>(&mut self, pod: &Pod, may_grant: bool) -> Result<Vec<Demand>, Outcome<T>> {
        let (mut demands, mut lookups, mut failure, mut unlisted) = (Vec::new(), Vec::new(), None, false);
        for claim in &pod.claims {
            match self.demand(pod, claim) {
                Ok(demand) => demands.push(demand),
                Err(Obstacle::Lookup(lookup)) if !lookups.contains(&lookup) => lookups.push(lookup),
                Err(Obstacle::Failed(reason)) if !claim.hint => failure = failure.or(Some(reason)),
                Err(Obstacle::Unlisted) => unlisted = true,
                Err(_) => {}
            }
        }
        let takes_slots = self.attachments.has_limits() && !demands.is_empty();
        match failure {
            Some(reason) => Err(Outcome::Failed(reason)),
            None if !lookups.is_empty() => Err(Outcome::Lookup(lookups)),
            None if unlisted => Err(Outcome::Closed),
            None if demands.is_empty() => Err(Outcome::Unmanaged),
            None if !may_grant && demands.iter().any(|it| it.needs_space || (takes_slots && !it.bound)) => {
                Err(Outcome::Closed)
            }
            None => Ok(demands),
        }
    }

    fn demand(&mut self, pod: &Pod, claim: &PodClaim) -> Result<Demand, Obstacle> {
        let id = Id::of(&claim.name);
        let record = self.resolve(pod, claim, id)?.clone();
        let driver = self.driver_of(&record).ok_or(Obstacle::Unmanaged)?;
        let bound = record.claim.bound_to.is_some();
        let class = self.class_of(&record).filter(|class| class.provider != Provider::Other).cloned();
        let placed = match record.class().filter(|_| class.is_some() && self.listed) {
            Some(class) => Placed::ByClass(self.classes.layout(class, &self.nodes, &self.pools)),
            None => Placed::Fixed(Slot::Open),
        };
        let mut demand = Demand {
            id,
            name: record.claim.name.clone(),
            driver,
            size: class.as_ref().map_or(record.claim.request, |class| class.sizing.apply(&record.claim)),
            class,
            bound,
            hint: claim.hint,
            rules: Vec::new(),
            placed,
            needs_space: !bound,
            covered: self.volumes.pools_of(record.volume()),
            replicas: BitSet::default(),
            locality: Locality::Indifferent,
        };
        if bound {
            self.restrict_bound(&record, &mut demand)?
        } else {
            self.restrict_unbound(&record, &mut demand)?
        };
        if demand.class.as_ref().is_some_and(|class| matches!(class.placement, Placement::Replicated)) {
            self.restrict_replicated(&record, &mut demand)?;
        }
        Ok(demand)
    }

    /// The claim's record, once everything that tells whose it is has been seen or looked up.
    fn resolve(&self, pod: &Pod, claim: &PodClaim, id: Id) -> Result<&ClaimRecord, Obstacle> {
        let refuse = |cause, what| {
            look_up(pod, Lookup::Claim(claim.name.clone()))?;
            let message = format!("persistentvolumeclaim {:?} {what}", short_name(&claim.name));
            Err(Obstacle::Failed(Reason::new(cause, message)))
        };
        let record = match self.claims.get(id) {
            None => return refuse(Cause::ClaimNotFound, "not found"),
            // The scheduler would not ask about such a claim, so it may have seen a new one of this name.
            Some(record) if record.claim.deleting => return refuse(Cause::ClaimDeleting, "is being deleted"),
            Some(record) => record,
        };
        if self.provider_of(record) != Provider::Other {
            // A listing tells nothing of a claim that came and went unwatched, and its name may be in new use.
            if self.is_only_assumed(id) {
                look_up(pod, Lookup::Claim(claim.name.clone()))?;
            }
            match (&record.claim.bound_to, &record.claim.class) {
                (Some(volume), _) if self.claims.binding(record.volume()).is_none() => {
                    look_up(pod, Lookup::Binding(volume.to_string().into()))?;
                }
                (None, Some(class)) if self.class_of(record).is_none() => {
                    look_up(pod, Lookup::Class(class.clone()))?
                }
                _ => {}
            }
        }
        Ok(record)
    }

    fn restrict_bound(&self, record: &ClaimRecord, demand: &mut Demand) -> Result<(), Obstacle> {
        let Some(binding) = self.claims.binding(record.volume()) else {
            let message = format!(
                "persistentvolume {:?} not found",
                record.claim.bound_to.as_ref().map(ToString::to_string).unwrap_or_default()
            );
            return Err(Obstacle::Failed(Reason::new(Cause::VolumeNotFound, message)));
        };
        demand
            .rules
            .extend(binding.affinity.clone().map(|affinity| (Rule::Allows(affinity), Cause::VolumeAffinity)));
        demand.size = record.claim.request.saturating_sub(binding.capacity).max(0);
        Ok(())
    }

    fn restrict_unbound(&self, record: &ClaimRecord, demand: &mut Demand) -> Result<(), Obstacle> {
        // With no class, the claim can only be bound to a volume that exists already.
        let class = demand.class.clone().ok_or(Obstacle::Unmanaged)?;
        match &class.placement {
            Placement::Invalid(why) => return Err(invalid_class(&class, why)),
            _ if !self.listed => return Err(Obstacle::Unlisted),
            Placement::Anywhere => demand.needs_space = false,
            Placement::Published { .. } if !self.classes.publishes(class.provider) => {
                (demand.needs_space, demand.placed) = (false, Placed::Fixed(Slot::Open));
            }
            _ => {}
        }
        if let Some(node) = self.selected_node(record) {
            let lacks_pool = matches!(demand.slot(node), Slot::Closed(_, None))
                && !matches!(class.placement, Placement::Replicated);
            demand.rules.push(match () {
                () if self.nodes.is_gone(node) => (Rule::never(), Cause::PinnedNodeGone),
                () if lacks_pool => (Rule::never(), Cause::PinnedPoolGone),
                () => (Rule::only([node]), Cause::PinnedElsewhere),
            });
        }
        let topologies = class.allowed_topologies.clone();
        demand.rules.extend(topologies.map(|selector| (Rule::Allows(selector), Cause::AllowedTopologies)));
        self.restrict_to_source(record, &class, demand);
        Ok(())
    }

    fn restrict_to_source(&self, record: &ClaimRecord, class: &Class, demand: &mut Demand) {
        let is_lvm = match class.placement {
            Placement::Replicated | Placement::Anywhere => return,
            Placement::Published { .. } => false,
            _ => true,
        };
        let rule = match self.origin_of(record) {
            Some(Origin::Pools(pools)) => {
                let rule = Rule::only(pools.iter().flat_map(|&pool| self.pools[pool].nodes.iter().copied()));
                if matches!(class.placement, Placement::FirstReady(_) | Placement::Tagged(_)) {
                    demand.placed = Placed::Fixed(Slot::every(pools).unless_unready(&self.pools));
                }
                rule
            }
            Some(Origin::Node(node)) => Rule::only([node]),
            Some(Origin::Affinity(affinity)) => Rule::Allows(affinity),
            Some(Origin::Unknown) if is_lvm => {
                return demand.rules.push((Rule::never(), Cause::SourceUnknown));
            }
            Some(Origin::Unknown) | None => return,
        };
        demand.rules.push((rule, Cause::SourceElsewhere));
    }

    /// The strategy of the first claim whose class names one, else the configured one.
    pub(super) fn strategy_for(&self, demands: &[Demand]) -> Strategy {
        demands.iter().find_map(|demand| demand.class.as_ref()?.strategy).unwrap_or(self.settings.strategy)
    }
}

fn look_up(pod: &Pod, lookup: Lookup) -> Result<(), Obstacle> {
    if pod.looked_up.contains(&lookup) { Ok(()) } else { Err(Obstacle::Lookup(lookup)) }
}

pub(super) fn invalid_class(class: &Class, why: &str) -> Obstacle {
    let message = format!("unable to get StorageClasses: StorageClass {}: {why}", class.name);
    Obstacle::Failed(Reason::new(Cause::InvalidClass, message))
}
