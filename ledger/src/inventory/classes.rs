//! Storage classes, and the settings that replicated ones take from other objects.

use std::sync::Arc;

use super::reports::Reports;
use crate::collections::{Map, set_or_remove};
use crate::facts::{Class, Listed, Placement, Provider, ReplicaClass, ReplicaPool};
use crate::id::{ClassId, Id, PoolId};
use crate::settings::DriverId;

/// An entry in an ordered list of pools.
#[derive(Debug, Clone, Copy)]
pub(super) struct ListEntry {
    pub position: u32,
    pub pool: PoolId,
}

/// An ordered list of pools, by the group that each is in. It may name thousands, and a node has only a few.
pub(super) type PoolList = Map<PoolId, ListEntry>;

#[derive(Debug, Clone)]
struct ClassRecord {
    /// A `Placement::FirstReady` has been emptied into `listed`.
    class: Arc<Class>,
    listed: Arc<PoolList>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Classes {
    records: Map<ClassId, ClassRecord>,
    replica_classes: Map<ClassId, Arc<ReplicaClass>>,
    replica_pools: Map<Id, Arc<PoolList>>,
    /// The drivers that publish their capacity.
    publishing: Vec<DriverId>,
}

impl Classes {
    pub fn get(&self, id: ClassId) -> Option<&Arc<Class>> {
        self.records.get(&id).map(|record| &record.class)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Class>> {
        self.records.values().map(|record| &record.class)
    }

    pub fn replica_class(&self, id: ClassId) -> Option<&ReplicaClass> {
        self.replica_classes.get(&id).map(|class| &**class)
    }

    pub fn has_replica_pool(&self, name: &str) -> bool {
        self.replica_pools.contains_key(&Id::of(name))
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

    pub(super) fn set(&mut self, id: ClassId, class: Option<Box<Class>>, reports: &mut Reports) {
        let record = class.map(|mut class| {
            let listed = match &mut class.placement {
                Placement::FirstReady(listed) => std::mem::take(listed),
                _ => Vec::new(),
            };
            ClassRecord { class: Arc::from(class), listed: pool_list(&listed, reports) }
        });
        set_or_remove(&mut self.records, id, record);
    }

    pub(super) fn set_replica_class(&mut self, id: ClassId, class: Option<ReplicaClass>) {
        set_or_remove(&mut self.replica_classes, id, class.map(Arc::new));
    }

    pub(super) fn set_replica_pool(&mut self, id: Id, pool: Option<ReplicaPool>, reports: &mut Reports) {
        set_or_remove(&mut self.replica_pools, id, pool.map(|pool| pool_list(&pool.pools, reports)));
    }

    pub(super) fn set_publishes(&mut self, driver: DriverId, publishes: bool) {
        self.publishing.retain(|&other| other != driver);
        self.publishing.extend(publishes.then_some(driver));
    }
}

/// Of two entries for one group, the first counts.
fn pool_list(entries: &[Listed], reports: &mut Reports) -> Arc<PoolList> {
    let mut list = PoolList::default();
    for (entry, position) in entries.iter().zip(0..) {
        let (group, pool) = (reports.intern(&entry.group), reports.intern(&entry.pool));
        list.entry(group).or_insert(ListEntry { position, pool });
    }
    Arc::new(list)
}
