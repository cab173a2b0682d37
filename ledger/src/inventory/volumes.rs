//! Logical volumes, and the pools that each lies in.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::bytes::Bytes;
use crate::collections::{Map, set_or_remove};
use crate::details::Raid;
use crate::facts::{Phase, VolumeSize};
use crate::id::{NodeId, NumbersInUse, PoolId, VolumeId};
use crate::packed_map::PackedMap;
use crate::time::Time;

#[derive(Debug, Clone)]
pub(crate) struct VolumeRecord {
    /// The PersistentVolume that it backs. That is its own name, unless it is a replica.
    pub owner: VolumeId,
    pub home: Home,
    pub size: VolumeSize,
    pub actual_size: Option<Bytes>,
    pub phase: Phase,
}

#[derive(Debug, Clone)]
pub(crate) enum Home {
    Pool(PoolId),
    Tagged(Box<TaggedHome>),
}

/// The home of a volume whose pool is known only by its node and a tag.
#[derive(Debug, Clone)]
pub(crate) struct TaggedHome {
    pub node: NodeId,
    pub tags: Arc<[Arc<str>]>,
    /// The node's pools that have one of the tags. The volume is charged in all of them.
    pub pools: Vec<PoolId>,
    /// When the volume reached its present size; `None` if that was long ago.
    pub landed_at: Option<Time>,
    /// The volume is inferred from a bound claim, because its driver has no volume resources.
    pub implied: bool,
}

impl VolumeRecord {
    pub fn pools(&self) -> &[PoolId] {
        match &self.home {
            Home::Pool(pool) => std::slice::from_ref(pool),
            Home::Tagged(home) => &home.pools,
        }
    }

    pub fn tagged_home(&self) -> Option<&TaggedHome> {
        match &self.home {
            Home::Pool(_) => None,
            Home::Tagged(home) => Some(home),
        }
    }
}

/// What only a volume's claim and class tell of its size. It outlasts the claim, as the volume may.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Correction {
    pub raid: Option<Raid>,
    /// It has no more than this yet, whatever its resource says.
    pub reached: Option<Bytes>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct LogicalVolumes {
    records: PackedMap<VolumeId, VolumeRecord>,
    /// Owner and volume, for the few volumes that are not named after their owner.
    replicas: BTreeSet<(VolumeId, VolumeId)>,
    tagged: BTreeSet<(NodeId, VolumeId)>,
    /// Only for the few that have one.
    corrections: Map<VolumeId, Correction>,
}

impl LogicalVolumes {
    pub fn get(&self, id: VolumeId) -> Option<&VolumeRecord> {
        self.records.get(&id)
    }

    /// The volume, if only a claim implies it.
    pub fn implied(&self, id: VolumeId) -> Option<&VolumeRecord> {
        self.get(id).filter(|record| record.tagged_home().is_some_and(|home| home.implied))
    }

    /// The volume of this name, and the replicas that it owns.
    pub fn with_replicas(&self, name: VolumeId) -> impl Iterator<Item = (VolumeId, &VolumeRecord)> {
        let replicas =
            self.replicas.range((name, VolumeId::MIN)..=(name, VolumeId::MAX)).map(|&(_, replica)| replica);
        std::iter::once(name).chain(replicas).filter_map(|id| Some((id, self.get(id)?)))
    }

    /// The pools that have the volume of this name, or a replica of it.
    pub fn pools_of(&self, name: VolumeId) -> Vec<PoolId> {
        self.with_replicas(name).flat_map(|(_, record)| record.pools()).copied().collect()
    }

    /// Whether the volume of this name, or a replica of it, has been made.
    pub fn is_on_disk(&self, name: VolumeId) -> bool {
        self.with_replicas(name)
            .any(|(_, record)| record.actual_size.is_some() || record.phase == Phase::Created)
    }

    pub fn correction(&self, id: VolumeId) -> Correction {
        self.corrections.get(&id).copied().unwrap_or_default()
    }

    pub fn set_correction(&mut self, id: VolumeId, correction: Correction) {
        set_or_remove(&mut self.corrections, id, Some(correction).filter(|it| *it != Correction::default()));
    }

    pub fn tagged_on(&self, node: NodeId) -> Vec<VolumeId> {
        self.tagged.range((node, VolumeId::MIN)..=(node, VolumeId::MAX)).map(|&(_, id)| id).collect()
    }

    pub(super) fn mark_numbers(&self, used: &mut NumbersInUse) {
        used.mark_nodes(self.tagged.iter().map(|&(node, _)| node));
        used.mark_pools(self.records.values().flat_map(|record| record.pools()).copied());
    }

    pub fn insert(&mut self, id: VolumeId, record: VolumeRecord) {
        self.remove(id);
        if record.owner != id {
            self.replicas.insert((record.owner, id));
        }
        if let Some(home) = record.tagged_home() {
            self.tagged.insert((home.node, id));
        }
        self.records.insert(id, record);
    }

    pub fn remove(&mut self, id: VolumeId) -> Option<VolumeRecord> {
        let record = self.records.remove(&id)?;
        self.replicas.remove(&(record.owner, id));
        if let Some(home) = record.tagged_home() {
            self.tagged.remove(&(home.node, id));
        }
        Some(record)
    }
}
