//! The answer on one pod.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::findings::{Obstacle, Refusal, Unjudged};
use crate::node::Node;
use crate::storage::Claim;

/// Which nodes kube-scheduler would offer its extenders for a pod. Nodes go by their
/// [position](crate::Cluster::position).
#[derive(Debug)]
pub struct Judgement<'a> {
    /// What keeps the pod off every node. The nodes are judged all the same, as if these were mended.
    pub obstacles: Vec<Obstacle>,
    /// What might change the answer.
    pub unjudged: Vec<Unjudged>,
    nodes: &'a [Node],
    /// How often each node was refused. It stops at 255.
    counts: Vec<u8>,
    /// For each node that has been refused, where in `refusals` its first is.
    first: Vec<u32>,
    /// One refusal often stands for thousands of nodes.
    refusals: Vec<Refusal<'a>>,
    unpublished: Vec<Unpublished<'a>>,
}

/// A claim for which too little capacity is published on a node.
#[derive(Debug, Clone, Copy)]
pub struct Unpublished<'a> {
    /// The node's position.
    pub node: usize,
    /// The claim.
    pub claim: &'a Claim,
    /// The largest volume that is published there. 0 if none is.
    pub largest_volume: i64,
}

impl<'a> Judgement<'a> {
    pub(crate) fn new(nodes: &'a [Node]) -> Self {
        Self {
            obstacles: Vec::new(),
            unjudged: Vec::new(),
            nodes,
            counts: vec![0; nodes.len()],
            first: vec![0; nodes.len()],
            refusals: Vec::new(),
            unpublished: Vec::new(),
        }
    }

    pub(crate) fn refuse(&mut self, position: usize, refusal: Refusal<'a>) {
        if let Refusal::Capacity { claim, published } = refusal {
            self.unpublished.push(Unpublished {
                node: position,
                claim,
                largest_volume: published.unwrap_or(0),
            });
        }
        self.refuse_all([position], refusal);
    }

    /// Not for [`Refusal::Capacity`], which is noted for each node.
    #[inline]
    pub(crate) fn refuse_all(&mut self, positions: impl IntoIterator<Item = usize>, refusal: Refusal<'a>) {
        let number = self.refusals.len() as u32;
        self.refusals.push(refusal);
        for position in positions {
            if self.counts[position] == 0 {
                self.first[position] = number;
            }
            self.counts[position] = self.counts[position].saturating_add(1);
        }
    }

    pub(crate) fn refuse_unless(&mut self, passes: &[bool], refusal: Refusal<'a>) {
        if passes.contains(&false) {
            self.refuse_all((0..passes.len()).filter(|&position| !passes[position]), refusal);
        }
    }

    pub(crate) fn cannot_judge(&mut self, what: Unjudged) {
        if !self.unjudged.contains(&what) {
            self.unjudged.push(what);
        }
    }

    /// Whether the pod can use the node.
    #[inline]
    pub fn allows(&self, position: usize) -> bool {
        self.obstacles.is_empty() && self.counts.get(position) == Some(&0)
    }

    /// The first check that the node fails, which is the one that the scheduler reports.
    pub fn refusal(&self, position: usize) -> Option<Refusal<'a>> {
        (*self.counts.get(position)? > 0).then(|| self.refusals[self.first[position] as usize])
    }

    /// The node's refusal if it has no other, so that mending this one makes the node usable.
    pub fn only_refusal(&self, position: usize) -> Option<Refusal<'a>> {
        self.refusal(position).filter(|_| self.counts[position] == 1)
    }

    /// By position, the nodes that lack nothing but published capacity, which more space would give them.
    pub fn short_of_capacity(&self) -> BTreeMap<usize, Vec<Unpublished<'a>>> {
        let mut by_node: BTreeMap<usize, Vec<Unpublished<'a>>> = BTreeMap::new();
        self.unpublished.iter().for_each(|it| by_node.entry(it.node).or_default().push(*it));
        by_node.retain(|node, claims| claims.len() == usize::from(self.counts[*node]));
        by_node
    }

    /// The names of the nodes that the pod can use, in order.
    pub fn usable(&self) -> impl Iterator<Item = &'a Arc<str>> {
        let nodes = self.nodes.iter().enumerate();
        nodes.filter(|(position, _)| self.allows(*position)).map(|(_, node)| &node.name)
    }
}
