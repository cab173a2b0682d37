//! What one claim demands of a node.

use std::sync::Arc;

use crate::bitset::BitSet;
use crate::bytes::Bytes;
use crate::facts::Class;
use crate::id::{ClaimId, HoldId, NodeId, PoolId, VolumeId, ZoneId};
use crate::inventory::choice::PoolChoice;
use crate::inventory::layouts::Layout;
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
    pub class: Option<Arc<Class>>,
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
    /// Nodes that have a replica of it.
    pub replicas: BitSet,
    pub locality: Locality,
}

impl Demand {
    #[inline]
    pub fn choice_on(&self, node: NodeId) -> &PoolChoice {
        match &self.destination {
            Destination::ByClass(layout) => &layout[node.index()],
            Destination::Fixed(choice) => choice,
        }
    }

    /// Refuses, for this cause, the nodes that fail the test.
    pub fn require(&mut self, test: NodeTest, cause: Cause) {
        self.rules.push(Rule { test, cause });
    }
}

/// The holds that these demands ask for anew, and so must not compete with. A bound claim's growth is not among
/// them: it stays in the way of the pod's new claims.
pub(crate) fn own_holds(demands: &[Demand]) -> impl Iterator<Item = HoldId> {
    demands.iter().filter(|demand| demand.needs_space).map(|demand| demand.claim.into())
}

/// Something that a node must satisfy, whatever its space.
#[derive(Debug, Clone)]
pub(crate) struct Rule {
    pub test: NodeTest,
    pub cause: Cause,
}

#[derive(Debug, Clone)]
pub(crate) enum NodeTest {
    /// kube-scheduler checks it too, so a node whose labels are not known yet passes.
    Allows(Arc<Selector>),
    Matches(Arc<Selector>),
    Among(BitSet),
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

/// How a node that has a replica is favoured.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Locality {
    Indifferent,
    Preferred,
    Required,
}
