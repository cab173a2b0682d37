//! When requests start, and how long they took.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{hint, thread};

use anyhow::{Context, Result};
use hdrhistogram::Histogram;
use serde::Serialize;

/// A sleep overshoots, which would count as the server's time, so the last of a wait is spun.
const SPIN: Duration = Duration::from_micros(300);

pub enum Pace {
    /// Each round starts when the last has ended.
    Closed,
    /// Rounds are due at a fixed rate and timed from then, so a stall counts for all that it delays.
    Open { interval: Duration, due: Option<Instant> },
}

impl Pace {
    pub fn per_second(rate: Option<f64>) -> Self {
        rate.map_or(Self::Closed, |rate| Self::Open {
            interval: Duration::from_secs_f64(1.0 / rate),
            due: None,
        })
    }

    /// Waits for the next round, and gives the moment from which it is timed.
    pub fn wait(&mut self) -> Instant {
        let Self::Open { interval, due } = self else { return Instant::now() };
        let start = due.unwrap_or_else(Instant::now);
        *due = Some(start + *interval);
        thread::sleep(start.saturating_duration_since(Instant::now() + SPIN));
        while Instant::now() < start {
            hint::spin_loop();
        }
        start
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Call {
    Filter,
    FilterFloor,
    Prioritize,
    PrioritizeFloor,
    Guard,
    GuardFloor,
    FilterAndScore,
    NarrowReservation,
}

impl Call {
    pub fn name(self) -> &'static str {
        match self {
            Self::Filter => "filter",
            Self::FilterFloor => "filter floor",
            Self::Prioritize => "prioritize",
            Self::PrioritizeFloor => "prioritize floor",
            Self::Guard => "guard",
            Self::GuardFloor => "guard floor",
            Self::FilterAndScore => "filter-and-score",
            Self::NarrowReservation => "narrow-reservation",
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Latency {
    pub count: u64,
    pub p50_seconds: f64,
    pub p99_seconds: f64,
    pub max_seconds: f64,
}

/// An HDR histogram of nanoseconds for each call.
#[derive(Default)]
pub struct Timings(BTreeMap<Call, Histogram<u64>>);

impl Timings {
    pub fn latencies(&self) -> BTreeMap<Call, Latency> {
        let latency = |histogram: &Histogram<u64>| {
            let seconds = |quantile| histogram.value_at_quantile(quantile) as f64 / 1e9;
            Latency {
                count: histogram.len(),
                p50_seconds: seconds(0.5),
                p99_seconds: seconds(0.99),
                max_seconds: seconds(1.0),
            }
        };
        self.0.iter().map(|(call, histogram)| (*call, latency(histogram))).collect()
    }
}

impl Extend<(Call, Duration)> for Timings {
    fn extend<T: IntoIterator<Item = (Call, Duration)>>(&mut self, calls: T) {
        const HOUR: u64 = 3_600_000_000_000;
        for (call, elapsed) in calls {
            let new = || Histogram::new_with_max(HOUR, 3).expect("the bounds are valid");
            self.0.entry(call).or_insert_with(new).saturating_record(elapsed.as_nanos() as u64);
        }
    }
}

pub fn median(mut times: Vec<Duration>) -> Result<Duration> {
    times.sort();
    times.get(times.len() / 2).copied().context("nothing was timed")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_loop_times_rounds_from_when_they_were_due() {
        let (interval, stall_began) = (Duration::from_millis(1), Instant::now() - Duration::from_secs(1));
        let mut pace = Pace::Open { interval, due: Some(stall_began) };
        assert_eq!([pace.wait(), pace.wait()], [stall_began, stall_began + interval]);
    }

    #[test]
    fn percentiles_are_right_to_three_figures() {
        let mut timings = Timings::default();
        timings.extend((1..=1000).map(|millis| (Call::Filter, Duration::from_millis(millis))));
        let latency = timings.latencies()[&Call::Filter];
        for (actual, expected) in
            [(latency.p50_seconds, 0.5), (latency.p99_seconds, 0.99), (latency.max_seconds, 1.0)]
        {
            assert!((actual / expected - 1.0).abs() < 0.001, "{actual} for {expected}");
        }
    }
}
