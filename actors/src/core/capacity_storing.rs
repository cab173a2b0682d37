//! When the pools' capacities are written to the store. They change only when space is taken or freed by hand.
//!
//! A new process tries its first reports against them. Without them it must doubt each volume that is newer than the
//! report's lag. One that is missing or out of date costs no more than that, so nothing waits for this store.

use std::time::Duration;

use headroom_ledger::scheduling::StoredCapacity;
use headroom_ledger::{Ledger, Time};

const LOOK_EVERY: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct CapacityStoring {
    /// What the store has, or will once the write under way is made; `None` if that is not known.
    stored: Option<Vec<StoredCapacity>>,
    is_writing: bool,
    next_look: Time,
}

impl CapacityStoring {
    /// Begins a write if one is due, and returns its content.
    pub fn begin_write(&mut self, ledger: &Ledger, now: Time) -> Option<Vec<StoredCapacity>> {
        if self.is_writing || now < self.next_look {
            return None;
        }
        self.next_look = now + LOOK_EVERY;
        let capacities = Some(ledger.capacities()).filter(|it| self.stored.as_ref() != Some(it))?;
        self.is_writing = true;
        self.stored = Some(capacities.clone());
        Some(capacities)
    }

    pub fn end_write(&mut self, has_succeeded: bool) {
        self.is_writing = false;
        self.stored.take_if(|_| !has_succeeded);
    }

    /// Another replica may have written meanwhile.
    pub fn forget_what_is_stored(&mut self) {
        self.stored = None;
    }
}
