//! When kube-scheduler is woken. It does not watch the storage resources, so a pod that Headroom refused would
//! otherwise wait five minutes after space appears.

use std::time::Duration;

use headroom_ledger::{Ledger, Time};

use super::standing::Gate;

/// Each wake-up makes the scheduler retry every refused pod.
const MIN_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Waking {
    is_owed: bool,
    not_before: Time,
}

impl Waking {
    /// The process that this one replaces may have refused a pod, and ended before it could wake the scheduler.
    pub fn owed_from_the_start() -> Self {
        Self { is_owed: true, not_before: Time(0) }
    }

    /// For pods that may have been refused, and that the ledger does not know of.
    pub fn owe(&mut self) {
        self.is_owed = true;
    }

    /// Whether to wake the scheduler now.
    pub fn is_due(&mut self, ledger: &mut Ledger, gate: &Gate, now: Time) -> bool {
        // A pod that came back while no replica grants would only be refused again.
        if !matches!(gate, Gate::Open | Gate::Elsewhere(Some(_))) {
            return false;
        }
        self.is_owed |= ledger.should_wake(now);
        if !self.is_owed || now < self.not_before {
            return false;
        }
        self.is_owed = false;
        self.not_before = now + MIN_INTERVAL;
        true
    }
}
