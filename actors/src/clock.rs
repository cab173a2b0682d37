//! The monotonic clock that the ledger's time comes from.

use std::time::Instant;

use headroom_ledger::Time;
use jiff::{SignedDuration, Timestamp};

/// Counts from the start of the process, and goes on counting while the process is stopped.
#[derive(Debug, Clone, Copy)]
pub struct Clock(Instant);

impl Clock {
    pub(crate) fn start() -> Self {
        Self(Instant::now())
    }

    /// The present time.
    pub fn now(&self) -> Time {
        self.at(Instant::now())
    }

    pub(crate) fn at(&self, instant: Instant) -> Time {
        Time::default() + instant.saturating_duration_since(self.0)
    }

    /// What the wall clock shows, or will show, at that time.
    pub fn to_wall(&self, time: Time) -> Timestamp {
        let ahead = SignedDuration::from_millis((time.0 as i64).saturating_sub(self.now().0 as i64));
        Timestamp::now().checked_add(ahead).unwrap_or(Timestamp::MAX)
    }

    /// A moment in the past gives the present.
    pub(crate) fn when_wall_shows(&self, wall: Timestamp) -> Time {
        self.now() + wall.duration_since(Timestamp::now()).try_into().unwrap_or_default()
    }
}
