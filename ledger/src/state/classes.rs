//! Storage classes, and the pool that each uses on each node.

use std::sync::Arc;

use super::{Ledger, NodeId, Nodes, PoolId, Pools, set};
use crate::facts::{Class, Listed, Placement, Provider, ReplicaClass, ReplicaPool};
use crate::{Cause, DriverId, Id, Map};

/// Each kept layout is updated whenever a node changes, so their number is bounded.
const MAX_LAYOUTS: usize = 64;

/// Where a class puts a volume on one node.
#[derive(Debug, Clone)]
pub(crate) enum Slot {
    One(PoolId),
    Several(Box<Choice>),
    /// Allowed, with no budget to hold against.
    Open,
    /// Takes no new volume. One that is already on its way is still expected in the pool.
    Closed(Cause, Option<PoolId>),
}

#[derive(Debug, Clone)]
pub(crate) enum Choice {
    Every(Vec<PoolId>),
    Tightest(Vec<PoolId>),
}

impl Slot {
    pub fn every(pools: Vec<PoolId>) -> Self {
        Self::among(pools, Choice::Every)
    }

    fn among(pools: Vec<PoolId>, choice: fn(Vec<PoolId>) -> Choice) -> Self {
        match pools[..] {
            [] => Self::Closed(Cause::NoMatchingPool, None),
            [pool] => Self::One(pool),
            _ => Self::Several(Box::new(choice(pools))),
        }
    }

    /// Every pool that a volume might land in.
    #[inline]
    pub fn pools(&self) -> &[PoolId] {
        match self {
            Self::One(pool) | Self::Closed(_, Some(pool)) => std::slice::from_ref(pool),
            Self::Several(choice) => match &**choice {
                Choice::Every(pools) | Choice::Tightest(pools) => pools,
            },
            Self::Open | Self::Closed(_, None) => &[],
        }
    }
}

/// A class's slot on each node, by the node's index.
pub(crate) type Layout = Arc<Vec<Slot>>;

/// For each group in a list, its position and the pool that the entry names.
type Ranks = Arc<Map<PoolId, (u32, PoolId)>>;

#[derive(Debug, Clone, Default)]
pub(crate) struct Classes {
    /// A listed placement is kept as its ranks, with the names dropped.
    records: Map<Id, (Arc<Class>, Ranks)>,
    replica_classes: Map<Id, Arc<ReplicaClass>>,
    replica_pools: Map<Id, Ranks>,
    publishing: Vec<DriverId>,
    layouts: Map<Id, Layout>,
}

fn ranks(list: Vec<Listed>, pools: &mut Pools) -> Ranks {
    let rank =
        |(entry, rank): (&Listed, u32)| (pools.intern(&entry.group), (rank, pools.intern(&entry.pool)));
    let ranked: Vec<_> = list.iter().zip(0..).map(rank).collect();
    // Reversed, so that the first of two entries for a pool is the one that stays.
    Arc::new(ranked.into_iter().rev().collect())
}

impl Classes {
    pub fn get(&self, id: Id) -> Option<&Arc<Class>> {
        self.records.get(&id).map(|(class, _)| class)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Class>> {
        self.records.values().map(|(class, _)| class)
    }

    pub fn replica_class(&self, id: Id) -> Option<&Arc<ReplicaClass>> {
        self.replica_classes.get(&id)
    }

    pub fn has_replica_pool(&self, name: &str) -> bool {
        self.replica_pools.contains_key(&Id::of(name))
    }

    pub fn publishes(&self, provider: Provider) -> bool {
        matches!(provider, Provider::Managed(driver) if self.publishing.contains(&driver))
    }

    pub(super) fn set(&mut self, id: Id, class: Option<Box<Class>>, pools: &mut Pools) {
        let record = class.map(|mut class| {
            let listed = match &mut class.placement {
                Placement::FirstReady(names) => std::mem::take(names),
                _ => Vec::new(),
            };
            (Arc::from(class), ranks(listed, pools))
        });
        set(&mut self.records, id, record);
    }

    pub(super) fn set_replica_class(&mut self, id: Id, class: Option<ReplicaClass>) {
        set(&mut self.replica_classes, id, class.map(Arc::new));
    }

    pub(super) fn set_replica_pool(&mut self, id: Id, pool: Option<ReplicaPool>, pools: &mut Pools) {
        set(&mut self.replica_pools, id, pool.map(|pool| ranks(pool.pools, pools)));
    }

    pub(super) fn set_publishes(&mut self, driver: DriverId, publishes: bool) {
        self.publishing.retain(|&other| other != driver);
        self.publishing.extend(publishes.then_some(driver));
    }

    pub(super) fn forget_layouts(&mut self) {
        self.layouts.clear();
    }

    /// The tags of every pool that a class is charged in: its own first, then those that it shares bytes with.
    pub fn tags(&self, class: &Class) -> Arc<[Arc<str>]> {
        let (own, shared) = match &class.placement {
            Placement::Tagged(tag) => (tag, None),
            Placement::Published { tag, shared } => (tag, shared.as_ref()),
            _ => return Arc::new([]),
        };
        let siblings = shared.into_iter().flat_map(|name| {
            self.iter().filter_map(move |other| match &other.placement {
                Placement::Published { tag, shared: Some(other) } if other == name && tag != own => Some(tag),
                _ => None,
            })
        });
        std::iter::once(own).chain(siblings).cloned().collect()
    }

    pub fn layout(&mut self, id: Id, nodes: &Nodes, pools: &Pools) -> Layout {
        let mut layout = self.layouts.remove(&id).unwrap_or_default();
        if layout.len() < nodes.len() {
            let added = (layout.len()..nodes.len()).map(|node| self.slot(id, NodeId::at(node), nodes, pools));
            Arc::make_mut(&mut layout).extend(added);
        }
        if self.layouts.len() >= MAX_LAYOUTS {
            self.layouts.clear();
        }
        self.layouts.insert(id, layout.clone());
        layout
    }

    pub(super) fn refresh_layouts(&mut self, node: NodeId, nodes: &Nodes, pools: &Pools) {
        let mut layouts = std::mem::take(&mut self.layouts);
        for (&id, layout) in layouts.iter_mut().filter(|(_, layout)| node.index() < layout.len()) {
            Arc::make_mut(layout)[node.index()] = self.slot(id, node, nodes, pools);
        }
        self.layouts = layouts;
    }

    pub fn slot(&self, id: Id, node: NodeId, nodes: &Nodes, pools: &Pools) -> Slot {
        let Some((class, ranks)) = self.records.get(&id) else { return Slot::Open };
        let here = &nodes[node].pools;
        let tagged = |wanted: &dyn Fn(&str) -> bool| -> Vec<PoolId> {
            here.iter().copied().filter(|&pool| pools[pool].tags().iter().any(|tag| wanted(tag))).collect()
        };
        let slot = match &class.placement {
            Placement::Anywhere | Placement::Invalid(_) => return Slot::Open,
            _ if nodes[node].deleted => return Slot::Closed(Cause::NodeDeleted, None),
            _ if here.is_empty() => return Slot::Closed(Cause::NoPools, None),
            Placement::FirstReady(_) => first_ready(here, Some(ranks), pools),
            Placement::Replicated => {
                let pool =
                    self.replica_class(id).and_then(|class| self.replica_pools.get(&Id::of(&class.pool)));
                first_ready(here, pool, pools)
            }
            Placement::Tagged(own) | Placement::Published { tag: own, .. } => {
                if tagged(&|tag| tag == &**own).is_empty() {
                    return Slot::Closed(Cause::NoMatchingPool, None);
                }
                let tags = self.tags(class);
                Slot::every(tagged(&|tag| tags.iter().any(|wanted| &**wanted == tag)))
            }
            Placement::Tightest(pattern) => {
                let matching = tagged(&*pattern.0);
                let ready: Vec<_> = matching.iter().copied().filter(|&pool| pools[pool].is_ready()).collect();
                Slot::among(if ready.is_empty() { matching } else { ready }, Choice::Tightest)
            }
            Placement::Unmetered(pattern) if tagged(&*pattern.0).is_empty() => Slot::every(Vec::new()),
            Placement::Unmetered(_) => Slot::Open,
        };
        slot.unless_unready(pools)
    }
}

impl Slot {
    pub fn unless_unready(self, pools: &Pools) -> Self {
        let Some(&unready) = self.pools().iter().find(|&&pool| !pools[pool].is_ready()) else { return self };
        let unreadable = pools[unready].report.as_ref().is_some_and(|report| report.fault.is_some());
        Self::Closed(if unreadable { Cause::PoolUnreadable } else { Cause::PoolNotReady }, Some(unready))
    }
}

fn first_ready(here: &[PoolId], ranks: Option<&Ranks>, pools: &Pools) -> Slot {
    let listed = here.iter().filter_map(|group| Some((!pools[*group].is_ready(), ranks?.get(group)?)));
    match listed.min() {
        None => Slot::Closed(Cause::NoMatchingPool, None),
        Some((_, &(_, pool))) if pools[pool].report.is_none() => Slot::Closed(Cause::ThinPoolMissing, None),
        Some((_, &(_, pool))) => Slot::One(pool),
    }
}

impl Ledger {
    /// Whether the pool is another class's view of the same bytes, whose largest volume does not bind this one.
    pub(crate) fn is_only_shared(&self, class: &Class, pool: PoolId) -> bool {
        matches!(&class.placement, Placement::Published { tag, .. } if !self.pools[pool].tags().contains(tag))
    }

    pub(super) fn change_classes(&mut self, change: impl FnOnce(&mut Classes, &mut Pools)) {
        change(&mut self.classes, &mut self.pools);
        self.classes.forget_layouts();
        for claim in self.claims.pinned() {
            self.refresh_claim(claim);
        }
    }
}
