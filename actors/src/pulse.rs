//! A mailbox's last minute, second by second. The histograms count from the start, which hides the present.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const SECONDS: usize = 60;

/// The messages handled in one second.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Beat {
    pub messages: u64,
    pub queued: Duration,
    pub longest_queued: Duration,
    pub handling: Duration,
    pub longest_handling: Duration,
}

/// How busy the reservation actor is.
#[derive(Debug, Clone)]
pub struct Load {
    pub depth: i64,
    /// The last minute, oldest first.
    pub seconds: Vec<Beat>,
    pub timeouts: u64,
    pub rejections: u64,
}

#[derive(Debug)]
pub(crate) struct Pulse {
    start: Instant,
    /// A ring. Each place says which second it was last used for.
    beats: Mutex<[(usize, Beat); SECONDS]>,
}

impl Pulse {
    pub fn new(start: Instant) -> Self {
        Self { start, beats: Mutex::new([Default::default(); SECONDS]) }
    }

    fn second(&self, at: Instant) -> usize {
        SECONDS + at.saturating_duration_since(self.start).as_secs() as usize
    }

    pub fn record(&self, at: Instant, queued: Duration, handling: Duration) {
        let second = self.second(at);
        let mut beats = self.beats.lock().unwrap_or_else(PoisonError::into_inner);
        let (used_for, beat) = &mut beats[second % SECONDS];
        if *used_for != second {
            (*used_for, *beat) = (second, Beat::default());
        }
        beat.messages += 1;
        beat.queued += queued;
        beat.handling += handling;
        beat.longest_queued = beat.longest_queued.max(queued);
        beat.longest_handling = beat.longest_handling.max(handling);
    }

    pub fn last_minute(&self, now: Instant) -> Vec<Beat> {
        let (now, beats) = (self.second(now), *self.beats.lock().unwrap_or_else(PoisonError::into_inner));
        let beat = |second: usize| match beats[second % SECONDS] {
            (used_for, beat) if used_for == second => beat,
            _ => Beat::default(),
        };
        (now + 1 - SECONDS..=now).map(beat).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_shows_for_a_minute() {
        let (start, ms) = (Instant::now(), Duration::from_millis);
        let (pulse, at) = (Pulse::new(start), |second| start + Duration::from_secs(second));
        pulse.record(at(0), ms(1), ms(5));
        pulse.record(at(0), ms(3), ms(2));
        let both = Beat {
            messages: 2,
            queued: ms(4),
            longest_queued: ms(3),
            handling: ms(7),
            longest_handling: ms(5),
        };
        assert_eq!((pulse.last_minute(at(0))[59], pulse.last_minute(at(59))[0]), (both, both));
        assert_eq!(pulse.last_minute(at(60)), [Beat::default(); 60]);

        pulse.record(at(60), ms(1), ms(1));
        assert_eq!(pulse.last_minute(at(60))[59].messages, 1);
    }
}
