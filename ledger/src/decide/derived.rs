//! What is held because of a claim's state alone: its pin or its growth. These holds come back after a restart.

use super::balances::Balances;
use super::origin::{Origin, origin_of};
use crate::bytes::Bytes;
use crate::facts::{Placement, VolumeAccess};
use crate::holds::part::{HoldPart, HoldState};
use crate::holds::sizes::PoolSizes;
use crate::id::{ClaimId, NodeId, PoolId};
use crate::inventory::choice::PoolChoice;
use crate::inventory::claims::ClaimRecord;
use crate::state::State;
use crate::time::Time;

/// A claim whose hold is being derived.
pub(crate) struct Derivation<'a> {
    pub state: &'a State,
    pub id: ClaimId,
    pub record: &'a ClaimRecord,
    /// What its volume, or each replica of it, is charged in each pool.
    pub charged: &'a [(PoolId, Bytes)],
}

impl Derivation<'_> {
    /// Whether the claim's volume has appeared on the claim's node.
    pub fn has_landed(&self) -> bool {
        self.record.selected_node.is_some_and(|node| {
            let pools = &self.state.inventory().nodes()[node].pools;
            self.charged.iter().any(|(pool, _)| pools.contains(pool))
        })
    }

    /// What should now be held.
    pub fn part(&self) -> Option<HoldPart> {
        let record = self.record;
        if record.claim.deleting || self.state.driver_of(record).is_none() {
            return None;
        }
        if let Some(node) = record.selected_node.filter(|_| !self.has_landed()) {
            if !record.is_bound() {
                return self.pin(node, Time::NEVER);
            }
            if self.state.now() < record.history.landing_until {
                return self.pin(node, record.history.landing_until);
            }
        }
        self.growth()
    }

    /// The whole volume, in the pools of the node that it may land in.
    fn pin(&self, node: NodeId, until: Time) -> Option<HoldPart> {
        let inventory = self.state.inventory();
        let (class_id, class) = (self.record.class()?, inventory.class_of(self.record)?);
        if inventory.nodes()[node].deleted || inventory.classes().is_unpublished(class) {
            return None;
        }
        if matches!(class.placement, Placement::Replicated) {
            let access = inventory.classes().replica_class(class_id)?.access;
            if !matches!(access, VolumeAccess::Local | VolumeAccess::EventuallyLocal) {
                return None;
            }
        }
        let choice = match origin_of(inventory, self.record) {
            Some(Origin::Pools(pools)) if class.placement.clones_into_source_pool() => {
                PoolChoice::every(pools)
            }
            _ => inventory.choice(class_id, node),
        };
        let size = class.sizing.apply(&self.record.claim);
        let pools = match &choice {
            PoolChoice::Tightest(pools) => Vec::from_iter(self.one_of(pools, size)),
            choice => choice.pools().to_vec(),
        };
        let sizes = pools.into_iter().map(|pool| (pool, self.state.pools().balance(pool).round_up(size)));
        Some(self.new_part(HoldState::Pinned, size, sizes.collect(), until))
    }

    /// The pool that a driver which takes the tightest would choose. A pin stays in the pool that it has.
    fn one_of(&self, pools: &[PoolId], size: Bytes) -> Option<PoolId> {
        let is_held = |pool: &PoolId| self.previous().is_some_and(|part| part.sizes.contains(*pool));
        pools.iter().copied().find(is_held).or_else(|| {
            let balances = Balances::without(self.state, [self.id.into()]);
            balances.tightest(pools, size, |_, balance| balance.available_ignoring_offers())
        })
    }

    /// What a bound claim asks for beyond its volume, or beyond each of its replicas.
    fn growth(&self) -> Option<HoldPart> {
        let (inventory, record) = (self.state.inventory(), self.record);
        let capacity = inventory.persistent_volumes().capacity(record.volume);
        let is_satisfied = capacity.is_some_and(|capacity| record.request() <= capacity);
        let until = if is_satisfied { record.history.growing_until } else { Time::NEVER };
        if !record.is_bound() || until <= self.state.now() {
            return None;
        }
        let size =
            inventory.class_of(record).map_or(record.request(), |class| class.sizing.apply(&record.claim));
        let present = if self.charged.is_empty() { &[self.presumed_volume()?] } else { self.charged };
        let lacking = |&(pool, has): &(PoolId, Bytes)| {
            (pool, self.state.pools().balance(pool).round_up(size).beyond(has))
        };
        let sizes: PoolSizes = present.iter().map(lacking).collect();
        Some(self.new_part(HoldState::Growing, sizes.largest()?, sizes, until))
    }

    /// With no logical volume to go by, the class and the PersistentVolume still tell its pool and its size.
    fn presumed_volume(&self) -> Option<(PoolId, Bytes)> {
        let inventory = self.state.inventory();
        let volume = inventory.persistent_volumes().get(self.record.volume)?;
        let (class, affinity) = (self.record.class()?, volume.affinity.as_ref()?);
        let node = inventory.nodes().ids().find(|&node| {
            let node = &inventory.nodes()[node];
            affinity.matches(&node.name, node.labels.as_deref())
        })?;
        let pool = *inventory.choice(class, node).pools().first()?;
        Some((pool, self.state.pools().balance(pool).round_up(Bytes(volume.capacity))))
    }

    fn previous(&self) -> Option<&HoldPart> {
        self.state.holds().get(self.id.into())?.derived.as_ref()
    }

    /// A part keeps its age for as long as it keeps its state.
    fn new_part(&self, state: HoldState, size: Bytes, sizes: PoolSizes, until: Time) -> HoldPart {
        let made =
            self.previous().filter(|part| part.state == state).map_or(self.state.now(), |part| part.made);
        HoldPart::new(state, size, sizes, made, until)
    }
}
