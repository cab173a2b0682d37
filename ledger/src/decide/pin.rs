//! What a claim's pin holds. It follows from the claim's state alone, so it comes back after a restart.

use super::balances::Balances;
use super::origin::{Origin, origin_of};
use super::thin::Founder;
use crate::bytes::{ByteSum, Bytes};
use crate::facts::{Placement, VolumeAccess};
use crate::holds::hold::Hold;
use crate::holds::part::HoldState;
use crate::holds::sizes::PoolSizes;
use crate::id::{ClaimId, NodeId, PoolId};
use crate::inventory::choice::PoolChoice;
use crate::inventory::claims::ClaimRecord;
use crate::inventory::classes::KnownClass;
use crate::state::State;
use crate::time::Time;

pub(crate) struct Pin {
    /// Before rounding to extents.
    pub size: Bytes,
    /// Empty if no volume will come of it.
    pub sizes: PoolSizes,
    pub until: Time,
}

/// A claim whose pin is being worked out.
pub(crate) struct Pinning<'a> {
    pub state: &'a State,
    pub id: ClaimId,
    pub record: &'a ClaimRecord,
    /// What its volume, or each replica of it, is charged in each pool.
    pub charged: &'a [(PoolId, Bytes)],
}

impl Pinning<'_> {
    /// Whether the claim's volume has appeared on the claim's node.
    pub fn has_landed(&self) -> bool {
        self.record.selected_node.is_some_and(|node| {
            let pools = &self.state.inventory().nodes()[node].pools;
            self.charged.iter().any(|(pool, _)| pools.contains(pool))
        })
    }

    /// `None` unless the claim's volume is awaited on its node.
    pub fn pin(&self) -> Option<Pin> {
        let (inventory, record) = (self.state.inventory(), self.record);
        let node = record.selected_node.filter(|_| !record.claim.deleting && !self.has_landed())?;
        let until = if record.is_bound() { record.history.landing_until } else { Time::NEVER };
        if until <= self.state.now() && self.held_pools().is_empty() {
            return None;
        }
        let class = inventory.class_of(record).filter(|_| self.state.driver_of(record).is_some())?;
        // A claim can be bound, raised and lowered again before its volume has been seen.
        let pursued = record.pursued_sizes(inventory.claims().details(self.id)).into_iter().flatten();
        let mut size = class.space_for(&record.claim, pursued.fold(record.request(), Bytes::max));
        if let Some(taken_over) = inventory.taken_over_by_prime(self.id, record) {
            size = size.beyond(class.space_for(&record.claim, taken_over));
        }
        let pools = match self.choice(class, node) {
            PoolChoice::UnreportedThin { group, thin_pool } => {
                return self.for_thin_pool(&Founder { claim: self.id, class, size, group }, thin_pool, until);
            }
            PoolChoice::Tightest(pools) | PoolChoice::AnyOf(pools) => {
                Vec::from_iter(self.one_of(class, &pools, size))
            }
            choice => choice.pools().to_vec(),
        };
        let sizes = pools.into_iter().map(|pool| (pool, self.state.pools().balance(pool).round_up(size)));
        (self.state.now() < until).then(|| Pin { size, sizes: sizes.collect(), until })
    }

    /// Where on the node the volume may land. It is `Unmetered` too where none will be made.
    fn choice(&self, class: &KnownClass, node: NodeId) -> PoolChoice {
        let inventory = self.state.inventory();
        let Some(class_id) = self.record.class() else { return PoolChoice::Unmetered };
        let access = inventory.classes().replica_class(class_id).map(|class| class.access);
        let is_made_elsewhere = matches!(class.placement, Placement::Replicated)
            && !matches!(access, Some(VolumeAccess::Local | VolumeAccess::EventuallyLocal));
        if is_made_elsewhere
            || inventory.nodes()[node].deleted
            || inventory.classes().is_unpublished(class)
            || inventory.claims().details(self.id).selector.is_some()
        {
            return PoolChoice::Unmetered;
        }
        match origin_of(inventory, self.record, class) {
            Origin::Pools(pools) => PoolChoice::every(pools),
            // The source may have changed since the driver accepted it, so a pin that holds space goes on holding it.
            Origin::Rejected(_) if self.held_pools().is_empty() => PoolChoice::Unmetered,
            Origin::Rejected(_) => PoolChoice::every(self.held_pools()),
            _ => inventory.choice(class_id, node),
        }
    }

    /// The pool that the driver's controller has reserved; else the one that the pin has; else the one that was promised,
    /// if the driver will follow that; else the tightest.
    fn one_of(&self, class: &KnownClass, pools: &[PoolId], size: Bytes) -> Option<PoolId> {
        let is_reserved = |pool: &PoolId| self.hold().is_some_and(|hold| hold.narrowed_in(*pool).is_some());
        let held = self.held_pools();
        let known =
            pools.iter().copied().find(is_reserved).or(pools.iter().copied().find(|it| held.contains(it)));
        let is_promised = |pool: &PoolId| self.hold().is_some_and(|hold| hold.is_promised_in(*pool));
        let promised = pools.iter().copied().find(is_promised).filter(|_| class.details.asks_for_pool);
        known.or(promised).or_else(|| {
            let balances = Balances::without(self.state, [self.id.into()]);
            balances.tightest(Some(class), pools, size, |_, balance| balance.available_ignoring_offers())
        })
    }

    /// The thin pool that the volume creates. It has no resource of its own, so it stays held until a report must
    /// include it.
    fn for_thin_pool(&self, founder: &Founder<'_>, thin_pool: PoolId, landing_until: Time) -> Option<Pin> {
        let Founder { group, size, .. } = *founder;
        let held = self.hold().and_then(|hold| hold.derived.as_ref()?.sizes.get(group));
        let taken = if self.state.pools().outlook(thin_pool).has_volumes {
            held?
        } else {
            // The group's report may show the pool already, and that must not make it look smaller.
            founder.space(self.state, ByteSum::ZERO).max(held.unwrap_or_default())
        };
        let lag = self.state.inventory().reports()[group].report()?.lag;
        let until = if self.record.is_bound() { landing_until + lag } else { landing_until };
        Some(Pin { size, sizes: PoolSizes::from_iter([(group, taken)]), until })
    }

    fn hold(&self) -> Option<&Hold> {
        self.state.holds().get(self.id.into())
    }

    fn held_pools(&self) -> Vec<PoolId> {
        let pin =
            self.hold().and_then(|hold| hold.derived.as_ref()).filter(|it| it.state == HoldState::Pinned);
        pin.into_iter().flat_map(|pin| pin.sizes.iter()).map(|(pool, _)| pool).collect()
    }
}
