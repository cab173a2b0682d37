//! A time in which a pool takes no new volume, and what its reports suggest meanwhile.

use std::time::Duration;

use crate::bytes::ByteSum;
use crate::time::Time;

/// A report that is ahead of a deletion suggests too much until that event comes, so a briefer figure is not remembered.
const REMEMBERED_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy)]
pub(super) struct Pause {
    pub since: Time,
    highest: Option<ByteSum>,
    /// The capacity that is suggested now, and since when.
    latest: Option<(ByteSum, Time)>,
}

impl Pause {
    pub fn begin(now: Time) -> Self {
        Self { since: now, highest: None, latest: None }
    }

    /// For the second half of the pause. By then reports are likely to include every new volume, so a lower figure
    /// means a deletion that is not reported yet.
    pub fn note_suggestion(&mut self, capacity: ByteSum, now: Time) {
        if let Some((earlier, since)) = self.latest.take_if(|(earlier, _)| *earlier != capacity)
            && since + REMEMBERED_AFTER <= now
        {
            self.highest = self.highest.max(Some(earlier));
        }
        self.latest.get_or_insert((capacity, now));
    }

    /// The highest capacity that reports have suggested.
    pub fn likely(&self) -> Option<ByteSum> {
        self.highest.max(self.latest.map(|(capacity, _)| capacity))
    }
}
