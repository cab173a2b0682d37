//! Storage classes, and the settings that replicated ones take from other objects.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use super::reports::Reports;
use crate::bitset::BitSet;
use crate::bytes::Bytes;
use crate::collections::{Map, set_or_remove};
use crate::details::ClassDetails;
use crate::facts::{Claim, Class, Listed, Placement, Provider, ReplicaClass, ReplicaPool};
use crate::id::{ClassId, Id, NumbersInUse, PoolId};
use crate::settings::DriverId;

/// A class with its details.
#[derive(Debug)]
pub(crate) struct KnownClass {
    class: Class,
    pub details: ClassDetails,
}

impl Deref for KnownClass {
    type Target = Class;

    fn deref(&self) -> &Class {
        &self.class
    }
}

impl KnownClass {
    /// What the claim's volume takes of its pool if it asks for `request`, before rounding to extents.
    pub fn space_for(&self, claim: &Claim, request: Bytes) -> Bytes {
        self.with_overhead(self.sizing.apply(claim, request))
    }

    /// What a volume takes of its pool if `usable` is to be left for data.
    pub fn with_overhead(&self, usable: Bytes) -> Bytes {
        let volume = self.details.with_metadata.map_or(usable, |add| Bytes(add(usable.0)));
        self.details.raid.map_or(volume, |raid| raid.space_for(volume))
    }

    /// The largest request whose volume takes at most `space`.
    pub fn largest_request(&self, space: Bytes) -> Bytes {
        let (mut fitting, mut most) = (0, space.0);
        while fitting < most {
            let trial = most - (most - fitting) / 2;
            if self.with_overhead(Bytes(trial)) <= space {
                fitting = trial;
            } else {
                most = trial - 1;
            }
        }
        self.sizing.largest_request(Bytes(fitting))
    }
}

/// An entry in an ordered list of pools.
#[derive(Debug, Clone, Copy)]
pub(super) struct ListEntry {
    pub group: PoolId,
    pub pool: PoolId,
    pub position: u32,
}

/// An ordered list of pools. It may name thousands, and a node has only a few, so they are found by their group.
#[derive(Debug, Default)]
pub(super) struct PoolList {
    /// By group and pool.
    positions: BTreeMap<(PoolId, PoolId), u32>,
}

impl PoolList {
    fn new(entries: &[Listed], reports: &mut Reports) -> Arc<Self> {
        let mut positions = BTreeMap::new();
        for (entry, position) in entries.iter().zip(0..) {
            positions.entry((reports.intern(&entry.group), reports.intern(&entry.pool))).or_insert(position);
        }
        Arc::new(Self { positions })
    }

    pub fn in_group(&self, group: PoolId) -> impl Iterator<Item = ListEntry> {
        let entries = self.positions.range((group, PoolId::MIN)..=(group, PoolId::MAX));
        entries.map(|(&(group, pool), &position)| ListEntry { group, pool, position })
    }
}

#[derive(Debug, Clone)]
struct ClassRecord {
    /// A `Placement::FirstReady` has been emptied into `listed`.
    class: Arc<KnownClass>,
    listed: Arc<PoolList>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Classes {
    records: Map<ClassId, ClassRecord>,
    /// The details of classes whose fact is about to come.
    details: Map<ClassId, ClassDetails>,
    replica_classes: Map<ClassId, Arc<ReplicaClass>>,
    replica_pools: Map<Id, Arc<PoolList>>,
    /// By replica pool, for those that list their nodes.
    eligible_nodes: Map<Id, BitSet>,
    /// The drivers that publish their capacity.
    publishing: Vec<DriverId>,
}

impl Classes {
    pub fn get(&self, id: ClassId) -> Option<&Arc<KnownClass>> {
        self.records.get(&id).map(|record| &record.class)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<KnownClass>> {
        self.records.values().map(|record| &record.class)
    }

    /// The newest default, and of those the first by name, as Kubernetes chooses.
    pub fn default_class(&self) -> Option<&Arc<KnownClass>> {
        let defaults = self.iter().filter(|class| class.default_since.is_some());
        defaults.min_by_key(|class| (Reverse(class.default_since), &class.name))
    }

    pub fn replica_class(&self, id: ClassId) -> Option<&ReplicaClass> {
        self.replica_classes.get(&id).map(|class| &**class)
    }

    pub fn has_replica_pool(&self, name: &str) -> bool {
        self.replica_pools.contains_key(&Id::of(name))
    }

    pub fn eligible_nodes(&self, replica_pool: &str) -> Option<&BitSet> {
        self.eligible_nodes.get(&Id::of(replica_pool))
    }

    pub fn lists_group(&self, id: ClassId, group: PoolId) -> bool {
        self.pool_list(id).is_some_and(|list| list.in_group(group).next().is_some())
    }

    /// A list's pools are all thick or all thin.
    pub fn lists_thick_pools(&self, id: ClassId) -> bool {
        self.pool_list(id)
            .and_then(|list| list.positions.keys().next())
            .is_some_and(|(group, pool)| group == pool)
    }

    /// Whether the class's space would be known from what its driver publishes, but that publishes nothing.
    pub fn is_unpublished(&self, class: &Class) -> bool {
        let publishes =
            matches!(class.provider, Provider::Managed(driver) if self.publishing.contains(&driver));
        matches!(class.placement, Placement::Published { .. }) && !publishes
    }

    /// The tags of every pool that a class is charged in: its own first, then those that it shares bytes with.
    pub fn tags(&self, class: &Class) -> Arc<[Arc<str>]> {
        let (own, storage) = match &class.placement {
            Placement::Tagged(tag) => (tag, &None),
            Placement::Published { tag, shared } => (tag, shared),
            _ => return Arc::new([]),
        };
        let mut tags = vec![own.clone()];
        if storage.is_some() {
            for other in self.iter() {
                if let Placement::Published { tag, shared } = &other.placement
                    && shared == storage
                    && tag != own
                {
                    tags.push(tag.clone());
                }
            }
        }
        tags.into()
    }

    /// The pools that a class lists, itself or through its replica class.
    pub(super) fn pool_list(&self, id: ClassId) -> Option<&PoolList> {
        let record = self.records.get(&id)?;
        match record.class.placement {
            Placement::Replicated => Some(self.replica_pools.get(&Id::of(&self.replica_class(id)?.pool))?),
            _ => Some(&record.listed),
        }
    }

    pub(super) fn mark_numbers(&self, used: &mut NumbersInUse) {
        for list in self.records.values().map(|record| &record.listed).chain(self.replica_pools.values()) {
            used.mark_pools(list.positions.keys().flat_map(|&(group, pool)| [group, pool]));
        }
        self.eligible_nodes.values().for_each(|nodes| used.nodes.unite(nodes));
    }

    pub(super) fn set_details(&mut self, id: ClassId, details: ClassDetails) {
        self.details.insert(id, details);
    }

    pub(super) fn set(&mut self, id: ClassId, class: Option<Box<Class>>, reports: &mut Reports) {
        let details = self.details.remove(&id).unwrap_or_default();
        let record = class.map(|mut class| {
            let listed = match &mut class.placement {
                Placement::FirstReady(listed) => std::mem::take(listed),
                _ => Vec::new(),
            };
            ClassRecord {
                class: Arc::new(KnownClass { class: *class, details }),
                listed: PoolList::new(&listed, reports),
            }
        });
        set_or_remove(&mut self.records, id, record);
    }

    pub(super) fn set_replica_class(&mut self, id: ClassId, class: Option<ReplicaClass>) {
        set_or_remove(&mut self.replica_classes, id, class.map(Arc::new));
    }

    pub(super) fn set_replica_pool(&mut self, id: Id, pool: Option<ReplicaPool>, reports: &mut Reports) {
        if pool.is_none() {
            self.eligible_nodes.remove(&id);
        }
        set_or_remove(&mut self.replica_pools, id, pool.map(|pool| PoolList::new(&pool.pools, reports)));
    }

    pub(super) fn set_eligible_nodes(&mut self, replica_pool: Id, nodes: Option<BitSet>) {
        set_or_remove(&mut self.eligible_nodes, replica_pool, nodes);
    }

    pub(super) fn set_publishes(&mut self, driver: DriverId, publishes: bool) {
        self.publishing.retain(|&other| other != driver);
        self.publishing.extend(publishes.then_some(driver));
    }
}
