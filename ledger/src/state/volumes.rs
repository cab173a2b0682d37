//! Volume resources, and what each is charged in its pool.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::account::Share;
use super::{Ledger, NodeId, PoolId};
use crate::bytes::percent_of;
use crate::facts::{Location, Phase, Size, Volume};
use crate::{Id, Time};

#[derive(Debug, Clone)]
enum Home {
    Pool(PoolId),
    Tagged(Box<Tagged>),
}

/// A volume whose pool is known only by its node and a tag.
#[derive(Debug, Clone)]
struct Tagged {
    node: NodeId,
    tags: Arc<[Arc<str>]>,
    pools: Vec<PoolId>,
    /// When it reached its present size; `None` if that was long ago.
    landed_at: Option<Time>,
    /// Inferred from a bound claim, for a driver that has no volume resources.
    implied: bool,
}

#[derive(Debug, Clone)]
struct Record {
    owner: Id,
    home: Home,
    size: Size,
    actual_size: Option<i64>,
    phase: Phase,
}

impl Record {
    fn pools(&self) -> &[PoolId] {
        match &self.home {
            Home::Pool(pool) => std::slice::from_ref(pool),
            Home::Tagged(tagged) => &tagged.pools,
        }
    }
}

/// A [`Record`] as it is kept. Nearly all are plain, and so take a quarter of the room.
#[derive(Debug, Clone)]
enum Stored {
    /// Named after its owner, in a known pool, and either absent from the disk or of the size asked for.
    Plain {
        pool: PoolId,
        bytes: i64,
        has_actual_size: bool,
        phase: Phase,
    },
    Other(Box<Record>),
}

impl Stored {
    fn new(id: Id, record: Record) -> Self {
        match record {
            Record { owner, home: Home::Pool(pool), size: Size::Bytes(bytes), actual_size, phase }
                if owner == id && actual_size.is_none_or(|actual| actual == bytes) =>
            {
                Self::Plain { pool, bytes, has_actual_size: actual_size.is_some(), phase }
            }
            record => Self::Other(Box::new(record)),
        }
    }

    fn record(&self, id: Id) -> Cow<'_, Record> {
        match *self {
            Self::Plain { pool, bytes, has_actual_size, phase } => Cow::Owned(Record {
                owner: id,
                home: Home::Pool(pool),
                size: Size::Bytes(bytes),
                actual_size: has_actual_size.then_some(bytes),
                phase,
            }),
            Self::Other(ref record) => Cow::Borrowed(record),
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Volumes {
    records: BTreeMap<Id, Stored>,
    /// Owner and volume, for the few volumes that are not named after their owner.
    replicas: BTreeSet<(Id, Id)>,
    tagged: BTreeSet<(NodeId, Id)>,
}

impl Volumes {
    fn get(&self, id: Id) -> Option<Cow<'_, Record>> {
        self.records.get(&id).map(|stored| stored.record(id))
    }

    /// The volume of this name, and the replicas that it owns.
    fn named(&self, name: Id) -> impl Iterator<Item = (Id, Cow<'_, Record>)> {
        let replicas = self.replicas.range((name, Id::MIN)..=(name, Id::MAX)).map(|&(_, volume)| volume);
        std::iter::once(name).chain(replicas).filter_map(|id| Some((id, self.get(id)?)))
    }

    /// The pools that hold the volume of this name, or a replica of it.
    pub fn pools_of(&self, name: Id) -> Vec<PoolId> {
        self.named(name).flat_map(|(_, record)| record.pools().to_vec()).collect()
    }

    pub fn is_on_disk(&self, name: Id) -> bool {
        self.named(name).any(|(_, record)| record.actual_size.is_some() || record.phase == Phase::Created)
    }

    pub fn copy_from(&mut self, other: &Self, name: Id) {
        other.named(name).for_each(|(id, record)| self.insert(id, record.into_owned()));
    }

    fn implied(&self, id: Id) -> Option<Cow<'_, Record>> {
        self.get(id).filter(|record| matches!(&record.home, Home::Tagged(at) if at.implied))
    }

    fn insert(&mut self, id: Id, record: Record) {
        if record.owner != id {
            self.replicas.insert((record.owner, id));
        }
        if let Home::Tagged(tagged) = &record.home {
            self.tagged.insert((tagged.node, id));
        }
        self.records.insert(id, Stored::new(id, record));
    }

    fn remove(&mut self, id: Id) -> Option<Record> {
        let record = self.records.remove(&id)?.record(id).into_owned();
        self.replicas.remove(&(record.owner, id));
        if let Home::Tagged(tagged) = &record.home {
            self.tagged.remove(&(tagged.node, id));
        }
        Some(record)
    }
}

impl Ledger {
    pub(super) fn set_volume(&mut self, id: Id, volume: Option<Volume>) {
        let owner = volume.as_ref().map(|volume| volume.owner).or(self.volumes.get(id).map(|old| old.owner));
        match volume {
            Some(Volume { owner, location, size, phase, actual_size, recent }) => {
                let home = match location {
                    Location::Pool(name) => Home::Pool(self.pools.intern(&name)),
                    Location::Tagged { node, tag } => {
                        let node = self.nodes.intern(&node);
                        self.tagged_home(node, Arc::new([tag]), false)
                    }
                };
                self.store_volume(
                    id,
                    Record { owner, home, size, actual_size, phase },
                    !self.listed && !recent,
                );
            }
            None => self.drop_volume(id, true),
        }
        self.refresh_holders(id, owner);
    }

    fn refresh_holders(&mut self, id: Id, owner: Option<Id>) {
        // A reservation may be named after the volume itself, or after its claim.
        self.refresh_claim(id);
        if let Some(owner) = owner {
            self.refresh_claim(self.claims.of_volume(owner).unwrap_or(owner));
        }
    }

    /// Records the volume that a bound claim implies. `actual_size` is its PersistentVolume's capacity.
    pub(super) fn imply_volume(
        &mut self,
        id: Id,
        (node, tags): (NodeId, Arc<[Arc<str>]>),
        size: i64,
        actual_size: Option<i64>,
        reported: bool,
    ) {
        let home = self.tagged_home(node, tags, true);
        let record = Record { owner: id, home, size: Size::Bytes(size), actual_size, phase: Phase::Pending };
        self.store_volume(id, record, reported);
    }

    /// With its claim gone, an implied volume is as large as its PersistentVolume says.
    pub(super) fn resize_implied_volume(&mut self, id: Id, capacity: i64) {
        if let Some(record) = self.volumes.implied(id).map(Cow::into_owned) {
            let (size, actual_size) = (Size::Bytes(capacity), Some(capacity));
            self.store_volume(id, Record { size, actual_size, ..record }, false);
        }
    }

    pub(super) fn drop_implied_volume(&mut self, id: Id, deleted: bool) {
        if self.volumes.implied(id).is_some() {
            self.drop_volume(id, deleted);
        }
    }

    fn tagged_home(&self, node: NodeId, tags: Arc<[Arc<str>]>, implied: bool) -> Home {
        let pools = self.tagged_pools(node, &tags);
        Home::Tagged(Box::new(Tagged { node, tags, pools, landed_at: Some(self.now), implied }))
    }

    fn tagged_pools(&self, node: NodeId, tags: &[Arc<str>]) -> Vec<PoolId> {
        let pools = self.nodes[node].pools.iter().copied();
        pools.filter(|&pool| self.pools[pool].tags().iter().any(|tag| tags.contains(tag))).collect()
    }

    fn store_volume(&mut self, id: Id, mut record: Record, reported: bool) {
        let old = self.volumes.remove(id);
        if let Home::Tagged(new) = &mut record.home {
            match &old {
                _ if reported => new.landed_at = None,
                Some(Record { home: Home::Tagged(was), actual_size, phase, .. })
                    if (*actual_size, *phase) == (record.actual_size, record.phase) =>
                {
                    new.landed_at = was.landed_at;
                }
                _ => {}
            }
        }
        let now = self.now;
        for &pool in old.iter().flat_map(Record::pools).filter(|pool| !record.pools().contains(pool)) {
            self.pools.edit_account(pool, |account| account.delete(id, now));
        }
        record.pools().iter().for_each(|&pool| self.charge_volume(id, &record, pool, reported));
        self.volumes.insert(id, record);
    }

    fn drop_volume(&mut self, id: Id, deleted: bool) {
        let (now, departs) = (self.now, deleted && self.listed);
        for &pool in self.volumes.remove(id).iter().flat_map(Record::pools) {
            self.pools.edit_account(
                pool,
                |account| if departs { account.delete(id, now) } else { account.disown(id) },
            );
        }
    }

    fn charge_volume(&mut self, id: Id, record: &Record, pool: PoolId, reported: bool) {
        let (share, now) = (self.share_of(record, pool), self.now);
        self.pools.edit_account(pool, |account| account.set(id, share, reported, now));
    }

    fn share_of(&self, record: &Record, pool: PoolId) -> Share {
        let total = self.pools[pool].report.as_ref().and_then(|report| report.total);
        let balance = self.pools.balance(pool);
        let wanted = balance.round(match record.size {
            Size::Bytes(bytes) => bytes,
            Size::PercentOfPool(percent) => percent_of(total.unwrap_or(0), percent),
        });
        let on_disk = match record.actual_size {
            Some(size) => balance.round(size),
            None if record.phase == Phase::Created => wanted,
            None => 0,
        };
        let stays_as_it_is = match record.phase {
            Phase::Leaving => on_disk > 0,
            // Failures are retried, but one that is larger than its pool can never succeed.
            Phase::Failed => total.is_some_and(|total| wanted > total),
            Phase::Pending | Phase::Created => false,
        };
        let charged = if stays_as_it_is { on_disk } else { wanted.max(on_disk) };
        let maybe_elsewhere = matches!(&record.home, Home::Tagged(at) if !at.implied && at.pools.len() > 1);
        Share { charged, on_disk, leaving: record.phase == Phase::Leaving, maybe_elsewhere }
    }

    /// Charges the pool's volumes anew, since percentages and rounding depend on its size and extent.
    pub(super) fn resize_volumes(&mut self, pool: PoolId) {
        for id in self.pools.account(pool).volumes() {
            let Some(record) = self.volumes.get(id) else { continue };
            let share = self.share_of(&record, pool);
            let (now, owner) = (self.now, record.owner);
            self.pools.edit_account(pool, |account| account.resize(id, share, now));
            self.refresh_holders(id, Some(owner));
        }
    }

    /// Moves the node's tagged volumes to the pools that now have their tags.
    pub(super) fn rehome_volumes(&mut self, node: NodeId) {
        let on_node = self.volumes.tagged.range((node, Id::MIN)..=(node, Id::MAX));
        for id in on_node.map(|&(_, id)| id).collect::<Vec<_>>() {
            let Some(mut record) = self.volumes.remove(id) else { continue };
            let Home::Tagged(tagged) = &mut record.home else { continue };
            let pools = self.tagged_pools(node, &tagged.tags);
            let (former, landed_at) = (std::mem::replace(&mut tagged.pools, pools.clone()), tagged.landed_at);
            for &pool in former.iter().filter(|pool| !pools.contains(pool)) {
                self.pools.edit_account(pool, |account| account.disown(id));
            }
            for &pool in pools.iter().filter(|pool| !former.contains(pool)) {
                let lag = self.pools[pool].report.as_ref().map(|report| report.lag).unwrap_or_default();
                self.charge_volume(id, &record, pool, landed_at.is_none_or(|at| at + lag <= self.now));
            }
            let owner = record.owner;
            self.volumes.insert(id, record);
            if pools != former {
                self.refresh_holders(id, Some(owner));
            }
        }
    }

    /// What the volume of this name, or each replica of it, is charged in each pool.
    pub(crate) fn volume_sizes(&self, name: Id) -> Vec<(PoolId, i64)> {
        let mut sizes = Vec::new();
        for (_, record) in self.volumes.named(name) {
            sizes.extend(record.pools().iter().map(|&pool| (pool, self.share_of(&record, pool).charged)));
        }
        sizes
    }
}
