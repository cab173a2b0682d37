//! When the narrowed reservations are written to the store.
//!
//! There is one write at a time, of all of them. Callers that narrow during a write share the next one.

use std::time::Duration;

use headroom_ledger::{Ledger, Reservation, Time};

use super::requests::RequestId;

/// How soon a reservation that ended early is also removed from the store.
const TIDY_EVERY: Duration = Duration::from_secs(2);

#[derive(Debug)]
struct Write {
    /// The ledger's digest of what is being written.
    digest: u64,
    callers: Vec<RequestId>,
}

#[derive(Debug, Default)]
pub(super) struct Storing {
    /// The digest of what the store has; `None` if that is not known.
    stored_digest: Option<u64>,
    under_way: Option<Write>,
    /// The callers that wait for the next write.
    callers: Vec<RequestId>,
    /// The next write is due at once, though no caller waits.
    is_hurried: bool,
    next_tidy: Time,
}

impl Storing {
    pub fn add_caller(&mut self, id: RequestId) {
        self.callers.push(id);
    }

    /// The callers of a write that will not be made.
    pub fn cancel_next_write(&mut self) -> Vec<RequestId> {
        self.is_hurried = false;
        std::mem::take(&mut self.callers)
    }

    /// Asks for one more write, which [`Storing::is_idle`] then waits for.
    pub fn hurry(&mut self) {
        self.is_hurried = true;
    }

    pub fn is_idle(&self) -> bool {
        self.under_way.is_none() && self.callers.is_empty() && !self.is_hurried
    }

    /// Another replica may have written meanwhile.
    pub fn forget_what_is_stored(&mut self) {
        self.stored_digest = None;
    }

    /// Begins a write if one is due, and returns its content.
    pub fn begin_write(&mut self, ledger: &Ledger, now: Time) -> Option<Vec<Reservation>> {
        let digest = ledger.narrowed_digest();
        let is_untidy = self.next_tidy <= now && self.stored_digest != Some(digest);
        let is_due = self.is_hurried || !self.callers.is_empty() || is_untidy;
        if self.under_way.is_some() || !is_due {
            return None;
        }
        self.is_hurried = false;
        self.under_way = Some(Write { digest, callers: std::mem::take(&mut self.callers) });
        Some(ledger.narrowed())
    }

    /// Returns the callers that waited for the write.
    pub fn end_write(&mut self, has_succeeded: bool, now: Time) -> Vec<RequestId> {
        let Some(write) = self.under_way.take() else { return Vec::new() };
        self.stored_digest = has_succeeded.then_some(write.digest);
        self.next_tidy = now + TIDY_EVERY;
        write.callers
    }
}
