//! Things that select nodes by label, indexed so that those of one node are found without trying them all.

use std::collections::{BTreeMap, BTreeSet};

use super::nodes::NodeRecord;
use crate::labels::{Anchor, Probe, Selector};

#[derive(Debug, Clone)]
pub(super) struct SelectorIndex<T> {
    /// Under `None` are the items that are tried for every node.
    items: BTreeSet<(Option<Anchor>, Option<T>)>,
    /// What to read of a node to find its anchors, and how many entries each leads to. Usually it is one label.
    probes: BTreeMap<Probe, usize>,
}

impl<T> Default for SelectorIndex<T> {
    fn default() -> Self {
        Self { items: BTreeSet::new(), probes: BTreeMap::new() }
    }
}

impl<T: Copy + Ord> SelectorIndex<T> {
    /// With no `selector`, the item selects every node.
    pub fn insert(&mut self, selector: Option<&Selector>, item: T) {
        for anchor in anchors(selector) {
            if self.items.insert((anchor, Some(item)))
                && let Some(anchor) = anchor
            {
                *self.probes.entry(anchor.probe).or_default() += 1;
            }
        }
    }

    pub fn remove(&mut self, selector: Option<&Selector>, item: T) {
        for anchor in anchors(selector) {
            if self.items.remove(&(anchor, Some(item)))
                && let Some(Anchor { probe, .. }) = anchor
                && let Some(entries) = self.probes.remove(&probe).filter(|&entries| entries > 1)
            {
                self.probes.insert(probe, entries - 1);
            }
        }
    }

    /// In order, every item whose selector matches the node, and perhaps some others.
    pub fn candidates(&self, node: &NodeRecord) -> Vec<T> {
        let anchors = self.probes.keys().filter_map(|it| it.anchor_of(&node.name, node.labels.as_deref()));
        let mut found = Vec::new();
        for anchor in anchors.map(Some).chain([None]) {
            // No item sorts before `None`, which is why they are kept as options.
            let under_it = self.items.range((anchor, None)..).take_while(|(other, _)| *other == anchor);
            found.extend(under_it.filter_map(|&(_, item)| item));
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

fn anchors(selector: Option<&Selector>) -> Vec<Option<Anchor>> {
    match selector.and_then(Selector::anchors) {
        Some(anchors) => anchors.into_iter().map(Some).collect(),
        None => vec![None],
    }
}
