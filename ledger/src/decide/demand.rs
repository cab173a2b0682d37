//! What one claim demands of a node.

use std::sync::Arc;

use crate::bitset::BitSet;
use crate::bytes::Bytes;
use crate::id::{ClaimId, HoldId, NodeId, PoolId, VolumeId, ZoneId};
use crate::inventory::bindable::Slot;
use crate::inventory::choice::PoolChoice;
use crate::inventory::classes::KnownClass;
use crate::inventory::layouts::Layout;
use crate::inventory::stock::Area;
use crate::labels::Selector;
use crate::reason::Cause;
use crate::settings::DriverId;

#[derive(Debug, Clone)]
pub(crate) struct Demand {
    pub claim: ClaimId,
    /// The claim's `namespace/name`.
    pub name: Arc<str>,
    pub volume: VolumeId,
    pub driver: DriverId,
    pub class: Option<Arc<KnownClass>>,
    pub bound: bool,
    pub hint: bool,
    /// The first that a node fails gives the cause of its refusal.
    pub rules: Vec<Rule>,
    pub destination: Destination,
    /// Whether a new volume must fit. If not, `size` only counts in the score.
    pub needs_space: bool,
    pub size: Bytes,
    /// Pools in which its volume already is.
    pub covered: Vec<PoolId>,
    /// Nodes on which it needs no new volume: they have a replica of it, or a volume that it will bind to.
    pub at_hand: BitSet,
    pub locality: Locality,
    pub existing: Existing,
    /// The hold of the populated claim that this one fills, while that still stands for the volume.
    pub stands_in_for: Option<HoldId>,
    /// Why the driver would make its volume on no node.
    pub rejection: Option<String>,
}

/// The existing volumes that a claim could bind to.
#[derive(Debug, Clone, Default)]
pub(crate) struct Existing {
    pub matches: Matches,
    /// Nodes on which other claims' offers may leave it none.
    pub contested: BitSet,
    /// Those of them on which only fresh offers are in the way.
    pub once_settled: BitSet,
}

/// The volumes that suit a claim in each area. There may be thousands of areas, so they share one list.
#[derive(Debug, Clone, Default)]
pub(crate) struct Matches {
    areas: Arc<[Area]>,
    /// For each area, where its part of `volumes` ends, and [`Match::chosen`].
    ends: Vec<(usize, Option<Slot>)>,
    volumes: Vec<Slot>,
}

/// The volumes that suit a claim on each of some nodes.
pub(crate) struct Match<'a> {
    pub nodes: &'a [NodeId],
    pub volumes: &'a [Slot],
    /// The one that it would get, were no other pod about to bind.
    pub chosen: Option<Slot>,
}

impl Matches {
    /// Call [`Matches::push`] for each of the areas in turn.
    pub fn for_areas(areas: Arc<[Area]>) -> Self {
        Self { ends: Vec::with_capacity(areas.len()), volumes: Vec::with_capacity(areas.len()), areas }
    }

    #[inline]
    pub fn push(&mut self, volumes: &[Slot], chosen: Option<Slot>) {
        self.volumes.extend(volumes);
        self.ends.push((self.volumes.len(), chosen));
    }

    pub fn iter(&self) -> impl Iterator<Item = Match<'_>> {
        let mut start = 0;
        self.areas.iter().zip(&self.ends).map(move |(area, &(end, chosen))| Match {
            nodes: &area.nodes,
            volumes: &self.volumes[std::mem::replace(&mut start, end)..end],
            chosen,
        })
    }
}

impl Existing {
    /// The volumes that suit it on some of the nodes.
    pub fn on_any_of(&self, nodes: &BitSet) -> BitSet {
        let mut volumes = BitSet::default();
        for found in self.matches.iter().filter(|it| it.nodes.iter().any(|node| nodes.contains(node.index())))
        {
            found.volumes.iter().for_each(|&slot| volumes.insert(slot));
        }
        volumes
    }

    pub fn chosen_on(&self, node: NodeId) -> Option<Slot> {
        self.matches.iter().find(|it| it.nodes.contains(&node))?.chosen
    }
}

impl Demand {
    #[inline]
    pub fn choice_on(&self, node: NodeId) -> &PoolChoice {
        match &self.destination {
            Destination::ByClass(layout) => &layout[node.index()],
            Destination::Fixed(choice) => choice,
        }
    }

    /// The node's pools that would do for it, if its volume is yet to be made and will go where Headroom says.
    pub fn pools_to_choose_from(&self, node: NodeId) -> Option<&[PoolId]> {
        let is_told = self.class.as_ref().is_some_and(|class| class.details.asks_for_pool);
        let choice = self.choice_on(node);
        let takes_one = matches!(choice, PoolChoice::One(_) | PoolChoice::Tightest(_));
        (is_told && takes_one && self.covered.is_empty()).then(|| choice.pools())
    }

    /// Refuses, for this cause, the nodes that fail the test.
    pub fn require(&mut self, test: NodeTest, cause: Cause) {
        self.rules.push(Rule { test, cause, is_for_new_volume: false });
    }

    /// As [`Demand::require`], but only where a volume has to be made.
    pub fn require_for_new_volume(&mut self, test: NodeTest, cause: Cause) {
        self.rules.push(Rule { test, cause, is_for_new_volume: true });
    }

    /// Notes that it will bind to an existing volume on the node. That keeps data in use, so it is preferred.
    #[inline]
    pub fn serve_on(&mut self, node: NodeId) {
        self.at_hand.insert(node.index());
        self.locality = Locality::Preferred;
    }

    /// Whether some node would have to make a volume for it.
    pub fn may_be_provisioned(&self) -> bool {
        self.needs_space && self.rules.iter().all(|rule| rule.cause != Cause::NoMatchingVolume)
    }
}

/// The holds that these demands ask for anew, and so must not compete with. A bound claim's growth is not among
/// them: it stays in the way of the pod's new claims.
pub(crate) fn own_holds(demands: &[Demand]) -> impl Iterator<Item = HoldId> {
    let asking = demands.iter().filter(|demand| demand.needs_space);
    asking.flat_map(|demand| [Some(demand.claim.into()), demand.stands_in_for]).flatten()
}

/// Something that a node must satisfy, whatever its space.
#[derive(Debug, Clone)]
pub(crate) struct Rule {
    pub test: NodeTest,
    pub cause: Cause,
    pub is_for_new_volume: bool,
}

#[derive(Debug, Clone)]
pub(crate) enum NodeTest {
    /// kube-scheduler checks it too, so a node whose labels are not known yet passes.
    Allows(Arc<Selector>),
    Matches(Arc<Selector>),
    Among(BitSet),
    NotAmong(BitSet),
    InZones(Vec<ZoneId>),
    Never,
}

impl NodeTest {
    pub fn only(nodes: impl IntoIterator<Item = NodeId>) -> Self {
        Self::Among(known_nodes(nodes))
    }
}

/// Leaves out [`NodeId::UNKNOWN`], which would stand for every unknown name at once.
pub(crate) fn known_nodes(nodes: impl IntoIterator<Item = NodeId>) -> BitSet {
    nodes.into_iter().filter(|&node| node != NodeId::UNKNOWN).map(NodeId::index).collect()
}

/// Where a claim's volume would go.
#[derive(Debug, Clone)]
pub(crate) enum Destination {
    ByClass(Layout),
    /// The same on every node that the rules let through.
    Fixed(PoolChoice),
}

/// How a node that has the volume at hand is favoured.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Locality {
    Indifferent,
    Preferred,
    Required,
}
