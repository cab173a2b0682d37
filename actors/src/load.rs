//! A mailbox's last minute, second by second. The histograms count from the start, which hides the present.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const SECONDS: usize = 60;

/// The messages handled in one second.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SecondOfLoad {
    /// How many there were.
    pub messages: u64,
    /// How long they waited, in all.
    pub queued: Duration,
    /// The longest that one waited.
    pub longest_queued: Duration,
    /// How long handling them took, in all.
    pub handling: Duration,
    /// The longest that handling one took.
    pub longest_handling: Duration,
}

/// How busy the reservation actor is.
#[derive(Debug, Clone)]
pub struct Load {
    /// Messages that wait or are being handled.
    pub depth: i64,
    /// The last minute, oldest first.
    pub seconds: Vec<SecondOfLoad>,
    /// Requests that were not answered by their deadline, since the start.
    pub timeouts: u64,
    /// Requests that were shed, since the start.
    pub rejections: u64,
}

#[derive(Debug)]
pub(crate) struct LastMinute {
    start: Instant,
    /// A ring. Each place says which second it was last used for.
    seconds: Mutex<[(usize, SecondOfLoad); SECONDS]>,
}

impl LastMinute {
    pub fn new(start: Instant) -> Self {
        Self { start, seconds: Mutex::new([Default::default(); SECONDS]) }
    }

    fn second(&self, at: Instant) -> usize {
        SECONDS + at.saturating_duration_since(self.start).as_secs() as usize
    }

    pub fn record(&self, at: Instant, queued: Duration, handling: Duration) {
        let second = self.second(at);
        let mut seconds = self.seconds.lock().unwrap_or_else(PoisonError::into_inner);
        let (used_for, load) = &mut seconds[second % SECONDS];
        if *used_for != second {
            (*used_for, *load) = (second, SecondOfLoad::default());
        }
        load.messages += 1;
        load.queued += queued;
        load.handling += handling;
        load.longest_queued = load.longest_queued.max(queued);
        load.longest_handling = load.longest_handling.max(handling);
    }

    pub fn seconds(&self, now: Instant) -> Vec<SecondOfLoad> {
        let (now, seconds) = (self.second(now), *self.seconds.lock().unwrap_or_else(PoisonError::into_inner));
        let load = |second: usize| match seconds[second % SECONDS] {
            (used_for, load) if used_for == second => load,
            _ => SecondOfLoad::default(),
        };
        (now + 1 - SECONDS..=now).map(load).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_shows_for_a_minute() {
        let (start, ms) = (Instant::now(), Duration::from_millis);
        let (minute, at) = (LastMinute::new(start), |second| start + Duration::from_secs(second));
        minute.record(at(0), ms(1), ms(5));
        minute.record(at(0), ms(3), ms(2));
        let both = SecondOfLoad {
            messages: 2,
            queued: ms(4),
            longest_queued: ms(3),
            handling: ms(7),
            longest_handling: ms(5),
        };
        assert_eq!((minute.seconds(at(0))[59], minute.seconds(at(59))[0]), (both, both));
        assert_eq!(minute.seconds(at(60)), [SecondOfLoad::default(); 60]);

        minute.record(at(60), ms(1), ms(1));
        assert_eq!(minute.seconds(at(60))[59].messages, 1);
    }
}
