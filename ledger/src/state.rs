//! The three owners together, and the one way to change them.

use std::ops::Deref;
use std::sync::Arc;

use crate::facts::{DataSource, Provider};
use crate::holds::Holds;
use crate::holds::attempts::Attempts;
use crate::holds::guard::Guard;
use crate::holds::hold::Hold;
use crate::holds::resizes::Resizes;
use crate::holds::slot_offers::SlotOffers;
use crate::id::{ClaimId, HoldId};
use crate::inventory::Inventory;
use crate::inventory::claims::ClaimRecord;
use crate::inventory::direct_reads::DirectReads;
use crate::pools::Pools;
use crate::settings::{Driver, DriverId, Settings};
use crate::time::Time;

/// Everything that an answer depends on. Between transactions, every balance is up to date.
#[derive(Debug, Clone)]
pub(crate) struct State {
    settings: Settings,
    now: Time,
    inventory: Inventory,
    pools: Pools,
    holds: Holds,
    revision: u64,
}

impl State {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            now: Time::default(),
            inventory: Inventory::default(),
            pools: Pools::default(),
            holds: Holds::default(),
            revision: 0,
        }
    }

    /// Lets time pass up to `now`, makes the change, and calibrates the pools that it touched. The revision moves
    /// if, and only if, one of the owners was changed.
    pub fn transaction<T>(&mut self, now: Time, change: impl FnOnce(&mut Transaction<'_>) -> T) -> T {
        self.now = self.now.max(now);
        self.pools.touch_due(self.now);
        self.holds.expire_due(self.now, &mut self.pools);
        self.calibrate_touched();

        let mut transaction = Transaction { state: self, inventory_changed: false };
        let result = change(&mut transaction);
        let inventory_changed = transaction.inventory_changed;

        self.calibrate_touched();
        let pools_changed = self.pools.take_changed();
        let holds_changed = self.holds.take_changed();
        if inventory_changed || pools_changed || holds_changed {
            self.revision += 1;
        }
        result
    }

    fn calibrate_touched(&mut self) {
        // Before the listing ends, volumes that have not been listed yet would look like unaccounted space.
        if self.inventory.is_listed() {
            let reports = self.inventory.reports();
            self.pools.calibrate_touched(|pool| reports[pool].report(), &self.settings, self.now);
        }
    }

    /// Makes questions about these claims faster. It changes no answer, so it needs no transaction.
    pub fn cache_layouts(&mut self, claims: impl Iterator<Item = ClaimId>) {
        for claim in claims {
            self.inventory.cache_layout_for(claim);
        }
    }

    /// Frees memory. It changes no answer, so it needs no transaction.
    pub fn forget_unused_values(&mut self) {
        self.inventory.forget_unused_values();
    }

    /// Whether letting time pass up to `now` would do more than set the clock.
    pub fn has_work_due(&self, now: Time) -> bool {
        self.holds.has_expiries_due(now) || self.pools.has_doubts_due(now)
    }

    /// A copy whose pools are frozen, and which has only the claims and volumes that `sources` lead to.
    pub fn excerpt(&self, sources: &[DataSource], now: Time) -> Self {
        Self {
            settings: self.settings.clone(),
            now: self.now.max(now),
            inventory: self.inventory.excerpt(sources),
            pools: self.pools.frozen(),
            holds: self.holds.clone(),
            revision: 0,
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn now(&self) -> Time {
        self.now
    }

    #[inline]
    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    #[inline]
    pub fn pools(&self) -> &Pools {
        &self.pools
    }

    pub fn holds(&self) -> &Holds {
        &self.holds
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The claim's driver, unless its claims are known to be left alone.
    pub fn driver_of(&self, record: &ClaimRecord) -> Option<DriverId> {
        self.managing(self.inventory.provider_of(record))
    }

    /// The provider as a driver, unless its claims are known to be left alone.
    pub fn managing(&self, provider: Provider) -> Option<DriverId> {
        let Provider::Managed(id) = provider else { return None };
        let driver = self.settings.drivers.get(usize::from(id.0))?;
        let is_left_alone = driver.replicated && self.inventory.is_replication_off();
        (!is_left_alone).then_some(id)
    }

    /// A driver that [`State::driver_of`] returned.
    pub fn driver(&self, id: DriverId) -> &Driver {
        &self.settings.drivers[usize::from(id.0)]
    }
}

/// Write access to the [`State`], which it also reads as. A pool's held space follows each edit at once, and its
/// room follows when the transaction ends.
pub(crate) struct Transaction<'a> {
    state: &'a mut State,
    inventory_changed: bool,
}

impl Deref for Transaction<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        self.state
    }
}

impl Transaction<'_> {
    /// Taking it counts as a change, since facts are not compared with those that they replace.
    pub fn inventory_mut(&mut self) -> &mut Inventory {
        self.inventory_changed = true;
        &mut self.state.inventory
    }

    /// Noting where an object came from does not count as a change.
    pub fn direct_reads_mut(&mut self) -> &mut DirectReads {
        self.state.inventory.direct_reads_mut()
    }

    pub fn pools_mut(&mut self) -> &mut Pools {
        &mut self.state.pools
    }

    pub fn attach_offers_mut(&mut self) -> &mut SlotOffers {
        self.state.holds.attach_offers_mut()
    }

    pub fn volume_offers_mut(&mut self) -> &mut SlotOffers {
        self.state.holds.volume_offers_mut()
    }

    pub fn attempts_mut(&mut self) -> &mut Attempts {
        self.state.holds.attempts_mut()
    }

    pub fn guard_mut(&mut self) -> &mut Guard {
        self.state.holds.guard_mut()
    }

    pub fn resizes_mut(&mut self) -> &mut Resizes {
        self.state.holds.resizes_mut()
    }

    /// Changes a hold, if there is one.
    pub fn edit_hold(&mut self, id: HoldId, edit: impl FnOnce(&mut Hold)) {
        self.state.holds.edit(id, &mut self.state.pools, edit);
    }

    /// Changes a hold, starting from an empty one if there is none.
    pub fn edit_or_add_hold(&mut self, id: HoldId, name: &Arc<str>, edit: impl FnOnce(&mut Hold)) {
        let mut hold = self.holds.get(id).cloned().unwrap_or_else(|| {
            let volume = self.inventory.volume_for(id);
            Hold::new(name.clone(), volume, self.inventory.volumes().pools_of(volume))
        });
        edit(&mut hold);
        self.state.holds.set(id, Some(hold), &mut self.state.pools);
    }

    pub fn clear_expired_holds(&mut self) {
        self.state.holds.clear_expired(&mut self.state.pools);
    }

    pub fn ask_to_confirm(&mut self, claim: Arc<str>) {
        self.state.holds.ask_to_confirm(claim);
    }

    pub fn take_claims_to_confirm(&mut self) -> Vec<Arc<str>> {
        self.state.holds.take_claims_to_confirm()
    }
}
