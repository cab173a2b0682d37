//! The answer on one pod.

use std::sync::Arc;

use crate::findings::{Obstacle, Refusal, Unjudged};
use crate::node::Node;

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
    /// The first refusal of each node that has one. Empty until a node is refused.
    first: Vec<Option<Refusal<'a>>>,
}

impl<'a> Judgement<'a> {
    pub(crate) fn new(nodes: &'a [Node]) -> Self {
        Self {
            obstacles: Vec::new(),
            unjudged: Vec::new(),
            nodes,
            counts: vec![0; nodes.len()],
            first: Vec::new(),
        }
    }

    pub(crate) fn refuse(&mut self, position: usize, refusal: Refusal<'a>) {
        if self.counts[position] == 0 {
            self.first.resize(self.nodes.len(), None);
            self.first[position] = Some(refusal);
        }
        self.counts[position] = self.counts[position].saturating_add(1);
    }

    pub(crate) fn refuse_unless(&mut self, passes: &[bool], refusal: Refusal<'a>) {
        for (position, _) in passes.iter().enumerate().filter(|(_, passes)| !**passes) {
            self.refuse(position, refusal);
        }
    }

    pub(crate) fn cannot_judge(&mut self, what: Unjudged) {
        if !self.unjudged.contains(&what) {
            self.unjudged.push(what);
        }
    }

    /// Whether the pod can use the node.
    pub fn allows(&self, position: usize) -> bool {
        self.obstacles.is_empty() && self.counts.get(position) == Some(&0)
    }

    /// The first check that the node fails, which is the one that the scheduler reports.
    pub fn refusal(&self, position: usize) -> Option<Refusal<'a>> {
        *self.first.get(position)?
    }

    /// The node's refusal if it has no other, so that mending this one makes the node usable.
    pub fn only_refusal(&self, position: usize) -> Option<Refusal<'a>> {
        self.refusal(position).filter(|_| self.counts[position] == 1)
    }

    /// The names of the nodes that the pod can use, in order.
    pub fn usable(&self) -> impl Iterator<Item = &'a Arc<str>> {
        let nodes = self.nodes.iter().enumerate();
        nodes.filter(|(position, _)| self.allows(*position)).map(|(_, node)| &node.name)
    }
}
