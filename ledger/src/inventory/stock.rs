//! The volumes of one class that any claim may have, and which nodes can use which.

use std::sync::Arc;

use super::bindable::Slot;
use super::nodes::Nodes;
use super::selector_index::SelectorIndex;
use crate::bytes::Bytes;
use crate::collections::Map;
use crate::id::NodeId;
use crate::labels::Selector;

type Affinity = Option<Arc<Selector>>;

/// Volumes that have the same affinity.
#[derive(Debug, Clone, Default)]
struct Lot {
    affinity: Affinity,
    /// Sorted, so the smallest is first.
    volumes: Vec<(Bytes, Slot)>,
}

/// Nodes that can all use the same volumes. Where volumes belong to a zone, they are so matched once for the zone and
/// not once for each node.
#[derive(Debug)]
pub(crate) struct Area {
    pub nodes: Box<[NodeId]>,
    lots: Box<[usize]>,
}

impl Area {
    /// The area of a volume that is in no stock.
    pub fn of(nodes: Box<[NodeId]>) -> Self {
        Self { nodes, lots: Box::default() }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Stock {
    lots: Vec<Lot>,
    /// The places in `lots` that are empty.
    vacant: Vec<usize>,
    by_affinity: Map<Affinity, usize>,
    by_anchor: SelectorIndex<usize>,
    /// With the [`Nodes::generation`] that they are of. They outlast volumes that are taken, since a lot that has been
    /// emptied does no harm until its place is given again.
    cached_areas: Option<(u64, Arc<[Area]>)>,
}

impl Stock {
    pub fn is_empty(&self) -> bool {
        self.by_affinity.is_empty()
    }

    /// Each node that can use a volume is in one of them.
    pub fn areas(&self, nodes: &Nodes) -> Arc<[Area]> {
        match &self.cached_areas {
            Some((generation, areas)) if *generation == nodes.generation() => areas.clone(),
            _ => self.find_areas(nodes),
        }
    }

    /// Sets `volumes` to those that the area can use, smallest first.
    #[inline]
    pub fn list_volumes(&self, area: &Area, volumes: &mut Vec<(Bytes, Slot)>) {
        volumes.clear();
        area.lots.iter().for_each(|&lot| volumes.extend_from_slice(&self.lots[lot].volumes));
        if area.lots.len() > 1 {
            volumes.sort();
        }
    }

    /// It changes how long [`Stock::areas`] takes, and nothing else.
    pub(super) fn cache_areas(&mut self, nodes: &Nodes) {
        self.cached_areas = Some((nodes.generation(), self.areas(nodes)));
    }

    fn find_areas(&self, nodes: &Nodes) -> Arc<[Area]> {
        let (mut found, mut positions) = (Vec::<(Vec<usize>, Vec<NodeId>)>::new(), Map::default());
        for id in nodes.ids() {
            let node = &nodes[id];
            let mut lots = self.by_anchor.candidates(node);
            lots.retain(|&lot| node.can_use(self.lots[lot].affinity.as_deref()));
            if !lots.is_empty() {
                let position = *positions.entry(lots.clone()).or_insert(found.len());
                if position == found.len() {
                    found.push((lots, Vec::new()));
                }
                found[position].1.push(id);
            }
        }
        found.iter().map(|(lots, nodes)| Area { nodes: nodes[..].into(), lots: lots[..].into() }).collect()
    }

    pub(super) fn insert(&mut self, affinity: &Affinity, capacity: Bytes, slot: Slot) {
        let lot = self.by_affinity.get(affinity).copied().unwrap_or_else(|| self.add_lot(affinity));
        let volumes = &mut self.lots[lot].volumes;
        volumes.insert(volumes.partition_point(|&other| other < (capacity, slot)), (capacity, slot));
    }

    fn add_lot(&mut self, affinity: &Affinity) -> usize {
        let lot = self.vacant.pop().unwrap_or_else(|| {
            self.lots.push(Lot::default());
            self.lots.len() - 1
        });
        self.lots[lot].affinity.clone_from(affinity);
        self.by_affinity.insert(affinity.clone(), lot);
        self.by_anchor.insert(affinity.as_deref(), lot);
        self.cached_areas = None;
        lot
    }

    pub(super) fn remove(&mut self, affinity: &Affinity, slot: Slot) {
        let Some(&lot) = self.by_affinity.get(affinity) else { return };
        self.lots[lot].volumes.retain(|&(_, other)| other != slot);
        if self.lots[lot].volumes.is_empty() {
            self.lots[lot] = Lot::default();
            self.by_affinity.remove(affinity);
            self.by_anchor.remove(affinity.as_deref(), lot);
            self.vacant.push(lot);
        }
    }
}
