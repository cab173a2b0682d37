//! Nodes: their names, labels and pools.

use std::sync::Arc;

use super::{Ledger, PoolId};
use crate::facts::{Node, Reach};
use crate::labels::{Labels, Selector};
use crate::names::NameIndex;
use crate::{Id, Map};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NodeId(u32);

impl NodeId {
    /// Stands for every name that no fact has mentioned. Requests add no names, so they cannot grow the ledger.
    pub const UNKNOWN: Self = Self(0);

    pub fn at(index: usize) -> Self {
        Self(index as u32)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct NodeRecord {
    pub name: Arc<str>,
    /// `None` while there is no Node object.
    pub labels: Option<Arc<Labels>>,
    pub zone: Option<Id>,
    pub deleted: bool,
    pub pools: Vec<PoolId>,
}

impl NodeRecord {
    pub fn matches(&self, selector: &Selector) -> bool {
        self.labels.is_some() && selector.matches(&self.name, self.labels.as_deref())
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Nodes {
    records: Vec<NodeRecord>,
    by_name: NameIndex,
    /// The nodes that have a Node object.
    present: Map<Id, NodeId>,
}

impl Default for Nodes {
    fn default() -> Self {
        Self { records: vec![NodeRecord::default()], by_name: NameIndex::default(), present: Map::default() }
    }
}

impl Nodes {
    #[inline]
    pub fn find(&self, name: &str) -> NodeId {
        self.by_name.get(name).map_or(NodeId::UNKNOWN, NodeId)
    }

    pub fn intern(&mut self, name: &str) -> NodeId {
        if let Some(number) = self.by_name.get(name) {
            return NodeId(number);
        }
        let (id, name) = (NodeId::at(self.records.len()), Arc::<str>::from(name));
        self.by_name.insert(&name, id.0);
        self.records.push(NodeRecord { name, ..NodeRecord::default() });
        id
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (1..self.records.len()).map(NodeId::at)
    }

    /// Whether the node was deleted, or is missing from a cluster whose nodes are known.
    pub fn is_gone(&self, id: NodeId) -> bool {
        let node = &self[id];
        node.deleted || (node.labels.is_none() && node.pools.is_empty() && !self.present.is_empty())
    }

    pub fn attach(&mut self, node: NodeId, pool: PoolId, attached: bool) {
        let pools = &mut self.records[node.index()].pools;
        pools.retain(|&other| other != pool);
        pools.extend(attached.then_some(pool));
    }
}

impl std::ops::Index<NodeId> for Nodes {
    type Output = NodeRecord;

    #[inline]
    fn index(&self, id: NodeId) -> &NodeRecord {
        &self.records[id.index()]
    }
}

impl Ledger {
    pub(super) fn set_node(&mut self, id: Id, node: Option<Node>) {
        let node = match node {
            Some(Node { name, labels, zone }) => {
                let node = self.nodes.intern(&name);
                let record = &mut self.nodes.records[node.index()];
                if record.labels.as_deref() == Some(&labels) {
                    return;
                }
                (record.labels, record.zone, record.deleted) = (Some(Arc::new(labels)), zone, false);
                self.nodes.present.insert(id, node);
                node
            }
            None => {
                let Some(node) = self.nodes.present.remove(&id) else { return };
                let record = &mut self.nodes.records[node.index()];
                (record.labels, record.zone, record.deleted) = (None, None, true);
                node
            }
        };
        self.match_selected_pools(node);
        self.node_changed(node);
    }

    fn match_selected_pools(&mut self, node: NodeId) {
        for pool in self.pools.selected() {
            let Some(Reach::Selected(selector)) =
                self.pools[pool].report.as_ref().map(|report| &report.reach)
            else {
                continue;
            };
            let matches = self.nodes[node].matches(selector);
            if matches != self.nodes[node].pools.contains(&pool) {
                self.nodes.attach(node, pool, matches);
                self.pools.attach(pool, node, matches);
            }
        }
    }

    /// Brings up to date whatever depends on which pools the node has.
    pub(super) fn node_changed(&mut self, node: NodeId) {
        self.classes.refresh_layouts(node, &self.nodes, &self.pools);
        self.rehome_volumes(node);
        for claim in self.claims.pinned_to(node) {
            self.refresh_claim(claim);
        }
    }
}
