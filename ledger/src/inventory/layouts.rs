//! A cache of each class's choice of pool on every node.
//!
//! Reading it never fills it. A question that finds a layout missing works it out for itself, so the cache
//! changes how long an answer takes and nothing else. A node's entry is refreshed when one of that node's pools
//! changes, which is enough because a thin pool is on the same nodes as its group.

use std::sync::Arc;

use super::choice::PoolChoice;
use super::classes::Classes;
use super::nodes::Nodes;
use super::reports::Reports;
use crate::collections::Map;
use crate::id::{ClassId, NodeId};

/// Each cached layout is updated whenever a node changes, so their number is bounded.
const MAX_LAYOUTS: usize = 64;

/// One class's choice on each node, by the node's index.
pub(crate) type Layout = Arc<Vec<PoolChoice>>;

/// The facts that a layout follows from.
#[derive(Clone, Copy)]
pub(super) struct Chooser<'a> {
    pub classes: &'a Classes,
    pub nodes: &'a Nodes,
    pub reports: &'a Reports,
}

impl Chooser<'_> {
    pub fn choice(self, class: ClassId, node: NodeId) -> PoolChoice {
        PoolChoice::of(class, &self.nodes[node], self.classes, self.reports)
    }

    /// Adds the nodes that are newer than the layout.
    fn complete(self, class: ClassId, mut layout: Layout) -> Layout {
        let missing = layout.len()..self.nodes.len();
        if !missing.is_empty() {
            Arc::make_mut(&mut layout).extend(missing.map(|node| self.choice(class, NodeId::at(node))));
        }
        layout
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Layouts {
    cached: Map<ClassId, Layout>,
}

impl Layouts {
    pub fn get(&self, class: ClassId, chooser: Chooser<'_>) -> Layout {
        chooser.complete(class, self.cached.get(&class).cloned().unwrap_or_default())
    }

    pub fn cache(&mut self, class: ClassId, chooser: Chooser<'_>) {
        let layout = chooser.complete(class, self.cached.remove(&class).unwrap_or_default());
        if self.cached.len() >= MAX_LAYOUTS {
            self.clear();
        }
        self.cached.insert(class, layout);
    }

    pub fn refresh(&mut self, node: NodeId, chooser: Chooser<'_>) {
        for (&class, layout) in &mut self.cached {
            if node.index() < layout.len() {
                Arc::make_mut(layout)[node.index()] = chooser.choice(class, node);
            }
        }
    }

    pub fn clear(&mut self) {
        self.cached.clear();
    }
}
