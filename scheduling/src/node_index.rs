//! The nodes by position, name and label. A selector is put to all of them at once, which is much quicker than
//! looking into each node's labels.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use crate::node::Node;
use crate::selector::{LabelSelector, NodeSelector, Operator};

/// The nodes are fixed when it is made, so a position always means the same node.
#[derive(Debug, Clone, Default)]
pub(crate) struct NodeIndex {
    /// In order of name.
    nodes: Vec<Node>,
    positions: HashMap<Arc<str>, usize>,
    by_label: HashMap<Arc<str>, Topology>,
    /// What each node has of a resource. `i64::MAX` for a node that does not say.
    allocatable: HashMap<Arc<str>, Vec<i64>>,
    /// The same for a resource that no node has.
    nothing_allocatable: Vec<i64>,
    /// The nodes that are cordoned or tainted, which are usually few.
    restricted: Vec<usize>,
}

/// The nodes that have one label, grouped by its value.
#[derive(Debug, Clone, Default)]
struct Topology {
    domains: Vec<Domain>,
    by_value: HashMap<Arc<str>, usize>,
    /// See [`NodeIndex::domain_of_each`]. Few labels are ever asked for it.
    by_node: OnceLock<Vec<Option<usize>>>,
}

/// The nodes with one value of a label.
#[derive(Debug, Clone)]
pub(crate) struct Domain {
    pub value: Arc<str>,
    pub nodes: Vec<usize>,
}

impl NodeIndex {
    pub fn new(mut nodes: Vec<Node>) -> Self {
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        nodes.dedup_by(|a, b| a.name == b.name);
        let nothing_allocatable =
            nodes.iter().map(|node| if node.allocatable.is_some() { 0 } else { i64::MAX }).collect();
        let mut index = Self { nothing_allocatable, ..Self::default() };
        for (position, node) in nodes.iter().enumerate() {
            index.positions.insert(node.name.clone(), position);
            for (key, value) in &node.labels {
                let Topology { domains, by_value, .. } = index.by_label.entry(key.clone()).or_default();
                let domain = *by_value.entry(value.clone()).or_insert_with(|| {
                    domains.push(Domain { value: value.clone(), nodes: Vec::new() });
                    domains.len() - 1
                });
                domains[domain].nodes.push(position);
            }
            for (resource, amount) in node.allocatable.iter().flatten() {
                let amounts = index.allocatable.entry(resource.clone());
                amounts.or_insert_with(|| index.nothing_allocatable.clone())[position] = *amount;
            }
            if node.cordoned || !node.taints.is_empty() {
                index.restricted.push(position);
            }
        }
        Self { nodes, ..index }
    }

    pub fn all(&self) -> &[Node] {
        &self.nodes
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    pub fn restricted(&self) -> impl Iterator<Item = (usize, &Node)> {
        self.restricted.iter().map(|&position| (position, &self.nodes[position]))
    }

    pub fn allocatable(&self, resource: &str) -> &[i64] {
        self.allocatable.get(resource).unwrap_or(&self.nothing_allocatable)
    }

    pub fn count_without_allocatable(&self) -> usize {
        self.nothing_allocatable.iter().filter(|&&amount| amount != 0).count()
    }

    pub fn domains(&self, key: &str) -> &[Domain] {
        self.by_label.get(key).map_or(&[], |topology| &topology.domains)
    }

    /// For each node, the position of its domain among [`NodeIndex::domains`]. Empty if no node has the label.
    pub fn domain_of_each(&self, key: &str) -> &[Option<usize>] {
        let Some(topology) = self.by_label.get(key) else { return &[] };
        let domain_of = |node: &Node| topology.by_value.get(node.labels.get(key)?).copied();
        topology.by_node.get_or_init(|| self.nodes.iter().map(domain_of).collect())
    }

    pub fn labelled(&self, key: &str, value: &str) -> &[usize] {
        let domain = self.by_label.get(key).and_then(|it| Some(&it.domains[*it.by_value.get(value)?]));
        domain.map_or(&[], |domain| &domain.nodes)
    }

    /// For each node, whether its label `key` is as `operator` wants it.
    pub fn test_label(&self, key: &str, operator: &Operator) -> Vec<bool> {
        let if_absent = operator.accepts(None);
        let mut passes = vec![if_absent; self.len()];
        let mut flip = |nodes: &[usize]| nodes.iter().for_each(|&node| passes[node] = !if_absent);
        if let Operator::In(values) | Operator::NotIn(values) = operator {
            values.iter().for_each(|value| flip(self.labelled(key, value)));
        } else {
            let differs = |domain: &&Domain| operator.accepts(Some(&domain.value)) != if_absent;
            self.domains(key).iter().filter(differs).for_each(|domain| flip(&domain.nodes));
        }
        passes
    }

    /// For each node, whether it is selected.
    pub fn test_labels(&self, selector: &LabelSelector) -> Vec<bool> {
        let mut passes = vec![true; self.len()];
        for requirement in &selector.0 {
            keep_common(&mut passes, &self.test_label(&requirement.key, &requirement.operator));
        }
        passes
    }

    /// For each node, whether some term holds.
    pub fn test_terms(&self, selector: &NodeSelector) -> Vec<bool> {
        let mut passes = vec![false; self.len()];
        for term in &selector.0 {
            for (position, has_labels) in self.test_labels(&term.labels).into_iter().enumerate() {
                passes[position] |=
                    has_labels && term.name.iter().all(|it| it.accepts(Some(&self.nodes[position].name)));
            }
        }
        passes
    }

    /// The selected nodes, in time that goes with their number if the selector lists values, as those of local
    /// volumes and capacities do. There may be one of those for each node.
    pub fn select(&self, selector: &LabelSelector) -> Vec<usize> {
        let count = |key: &str, values: &[Arc<str>]| -> usize {
            values.iter().map(|value| self.labelled(key, value).len()).sum()
        };
        let mut nodes: Vec<usize> = match selector.listed_values().min_by_key(|(key, it)| count(key, it)) {
            Some((key, values)) => values.iter().flat_map(|it| self.labelled(key, it)).copied().collect(),
            None => (0..self.len()).collect(),
        };
        nodes.retain(|&node| selector.matches(&self.nodes[node].labels));
        nodes
    }

    /// The nodes that reach a volume with this affinity, in order.
    pub fn reaching(&self, affinity: &NodeSelector) -> Vec<usize> {
        let mut nodes: Vec<usize> = affinity.0.iter().flat_map(|term| self.select(&term.labels)).collect();
        nodes.sort_unstable();
        nodes.dedup();
        nodes
    }
}

/// Leaves true only what is true in both.
pub(crate) fn keep_common(passes: &mut [bool], other: &[bool]) {
    passes.iter_mut().zip(other).for_each(|(passes, other)| *passes &= other);
}
