//! Nodes: their names, labels and pools.

use std::ops::Index;
use std::sync::Arc;

use super::numbering::Numbering;
use crate::bitset::BitSet;
use crate::collections::Map;
use crate::facts::Node;
use crate::id::{Id, NodeId, NumbersInUse, PoolId, ZoneId};
use crate::labels::{Labels, Selector};
use crate::names::{NameIndex, NodeNames};

/// A name that some fact has used for a node. There may be no Node object of that name.
#[derive(Debug, Clone, Default)]
pub(crate) struct NodeRecord {
    pub name: Arc<str>,
    /// `None` while there is no Node object.
    pub labels: Option<Arc<Labels>>,
    pub zone: Option<ZoneId>,
    pub deleted: bool,
    pub pools: Vec<PoolId>,
}

impl NodeRecord {
    /// Whether there is a Node object, and it matches.
    pub fn matches(&self, selector: &Selector) -> bool {
        self.labels.is_some() && selector.matches(&self.name, self.labels.as_deref())
    }

    /// Whether it is known to reach a volume with this affinity.
    pub fn can_use(&self, affinity: Option<&Selector>) -> bool {
        affinity.is_none_or(|affinity| affinity.matches(&self.name, self.labels.as_deref()))
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Nodes {
    /// By node. The first is [`NodeId::UNKNOWN`].
    records: Vec<NodeRecord>,
    numbering: Numbering,
    by_name: NameIndex,
    /// The nodes that have a Node object, by the object's ID.
    by_object: Map<Id, NodeId>,
    generation: u64,
}

impl Default for Nodes {
    fn default() -> Self {
        let mut numbering = Numbering::default();
        numbering.give("");
        Self {
            records: vec![NodeRecord::default()],
            numbering,
            by_name: NameIndex::default(),
            by_object: Map::default(),
            generation: 0,
        }
    }
}

impl Nodes {
    #[inline]
    pub fn find(&self, name: &str) -> NodeId {
        self.by_name.get(name).map_or(NodeId::UNKNOWN, |number| NodeId::at(number as usize))
    }

    pub fn find_all(&self, names: &NodeNames) -> Vec<NodeId> {
        names.iter().map(|name| self.find(name)).collect()
    }

    /// Each of the nodes once, by number. A request names them in any order, and to read each one's pool and
    /// balance in that order costs two cache misses a node, which is most of the time that judging takes.
    pub fn in_memory_order(&self, nodes: &[NodeId]) -> Vec<NodeId> {
        let mut named = BitSet::below(self.len());
        nodes.iter().for_each(|node| named.insert(node.index()));
        let mut ordered = Vec::with_capacity(nodes.len());
        named.iter().for_each(|index| ordered.push(NodeId::at(index)));
        ordered
    }

    /// One more than the highest node number.
    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Every node but [`NodeId::UNKNOWN`].
    pub fn ids(&self) -> impl Iterator<Item = NodeId> {
        (1..self.records.len()).filter(|&number| !self.numbering.is_vacant(number)).map(NodeId::at)
    }

    /// Grows whenever a node's number, name or labels change.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn numbering(&self) -> &Numbering {
        &self.numbering
    }

    /// How many names have neither a Node object nor a pool.
    pub fn dangling(&self) -> usize {
        self.numbering.count() - self.existing().count()
    }

    fn existing(&self) -> impl Iterator<Item = NodeId> {
        let exists = |&node: &NodeId| self[node].labels.is_some() || !self[node].pools.is_empty();
        (0..self.len()).map(NodeId::at).filter(exists)
    }

    pub(super) fn mark_numbers(&self, used: &mut NumbersInUse) {
        used.mark_nodes([NodeId::UNKNOWN]);
        used.mark_nodes(self.existing());
        used.mark_nodes(self.by_object.values().copied());
    }

    pub(super) fn forget_all_but(&mut self, used: &BitSet) {
        self.generation += 1;
        self.numbering.keep_only(used, &mut self.records, |record| &record.name);
        self.by_name = NameIndex::default();
        for number in used.iter().filter(|&number| number != NodeId::UNKNOWN.index()) {
            self.by_name.insert(&self.records[number].name, number as u32);
        }
        self.by_object.shrink_to_fit();
    }

    /// Whether the node was deleted, or is missing from a cluster whose nodes are known.
    pub fn is_gone(&self, id: NodeId) -> bool {
        let node = &self[id];
        node.deleted || (node.labels.is_none() && node.pools.is_empty() && !self.by_object.is_empty())
    }

    /// Whether the Node object is known as it is. Most of its events are changes of status, which say nothing new.
    pub fn knows(&self, node: &Node) -> bool {
        self[self.find(&node.name)].labels.as_deref() == Some(&node.labels)
    }

    pub(super) fn intern(&mut self, name: &str) -> NodeId {
        let known = self.find(name);
        if known != NodeId::UNKNOWN {
            return known;
        }
        self.generation += 1;
        let number = self.numbering.give(name);
        self.by_name.insert(name, number as u32);
        if number == self.records.len() {
            self.records.push(NodeRecord::default());
        }
        self.records[number].name = name.into();
        NodeId::at(number)
    }

    pub(super) fn insert(&mut self, object: Id, node: Node) -> NodeId {
        let id = self.intern(&node.name);
        self.generation += 1;
        let record = &mut self.records[id.index()];
        record.labels = Some(Arc::new(node.labels));
        record.zone = node.zone.map(ZoneId);
        record.deleted = false;
        self.by_object.insert(object, id);
        id
    }

    pub(super) fn remove(&mut self, object: Id) -> Option<NodeId> {
        let id = self.by_object.remove(&object)?;
        self.generation += 1;
        let record = &mut self.records[id.index()];
        record.labels = None;
        record.zone = None;
        record.deleted = true;
        Some(id)
    }

    pub(super) fn set_has_pool(&mut self, node: NodeId, pool: PoolId, has_it: bool) {
        let pools = &mut self.records[node.index()].pools;
        pools.retain(|&other| other != pool);
        pools.extend(has_it.then_some(pool));
    }
}

impl Index<NodeId> for Nodes {
    type Output = NodeRecord;

    #[inline]
    fn index(&self, id: NodeId) -> &NodeRecord {
        &self.records[id.index()]
    }
}
