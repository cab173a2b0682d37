//! What must hold in a history that never goes quiet.
//!
//! - **Safe.** Each grant fits. The only excuse is the extent that was taken by hand, until it is reported.
//! - **Live.** No pool has room for a waiting job for longer than [`longest_run_of_refusals`], without a break.
//! - **Full.** Once a disturbance has had the time of one doubt, the space that jobs can use is [`LEAST_FULL`] on average.

use std::fmt;

use headroom_ledger::Bytes;

use super::{Backlog, DISTURBED_AT, Disturbance, History, NODES, POOL_SIZE, REPORT_DELAY};
use crate::disks::EXTENT;
use crate::timing::{Millis, SECOND, WATCH_LASTS};

/// In percent.
const LEAST_FULL: f64 = 90.0;

/// Doubt lasts one lag, and then until the watches have been heard. Without it, only a late report keeps a job waiting.
fn longest_refusal(history: History) -> Millis {
    let without_doubt = 2 * REPORT_DELAY.end() + SECOND;
    match history.disturbance {
        Disturbance::None => without_doubt,
        Disturbance::TakenByHand | Disturbance::Start => without_doubt + history.driver.lag() + WATCH_LASTS,
    }
}

/// A sure volume that is deleted just as a doubt ends may have been counted already, and so starts another doubt. Only
/// long jobs have sure volumes, and their deletions race the reports only where those come first.
fn longest_run_of_refusals(history: History) -> Millis {
    let may_repeat =
        history.are_jobs_long && history.reports_first && history.disturbance != Disturbance::None;
    longest_refusal(history) + if may_repeat { 2 * (history.driver.lag() + WATCH_LASTS) } else { 0 }
}

/// What a history that passed has measured.
#[derive(Debug)]
pub struct Outcome {
    history: History,
    percent_full: f64,
    longest_refusal: Millis,
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.longest_refusal as f64 / SECOND as f64;
        write!(formatter, "{:.1}% full, refused for {seconds:5.1} s: {}", self.percent_full, self.history)
    }
}

pub(super) struct Observer {
    history: History,
    /// By node, since when it has had room for a waiting job.
    has_room_since: [Option<Millis>; NODES],
    longest_refusal: Millis,
    /// The share of the usable space that was in use at each tick.
    shares: Vec<f64>,
    /// When the extent that was taken by hand is reported at the latest.
    stray_reported_by: Option<Millis>,
}

impl Observer {
    pub fn new(history: History) -> Self {
        Self {
            history,
            has_room_since: [None; NODES],
            longest_refusal: 0,
            shares: Vec::new(),
            stray_reported_by: None,
        }
    }

    pub fn recovered_by(&self) -> Millis {
        DISTURBED_AT + longest_refusal(self.history)
    }

    pub fn note_stray(&mut self, reported_by: Millis) {
        self.stray_reported_by = Some(reported_by);
    }

    pub fn conclude(&self) -> Result<Outcome, String> {
        let percent_full = 100.0 * self.shares.iter().sum::<f64>() / self.shares.len() as f64;
        let outcome = Outcome { history: self.history, percent_full, longest_refusal: self.longest_refusal };
        let mut findings = Vec::new();
        if self.history.disturbance == Disturbance::TakenByHand && self.stray_reported_by.is_none() {
            findings.push("nothing was taken by hand".to_owned());
        }
        if self.longest_refusal > longest_run_of_refusals(self.history) {
            findings.push(format!("jobs that fit are refused for {} s", self.longest_refusal / SECOND));
        }
        if percent_full < LEAST_FULL {
            findings.push(format!("the disks are only {percent_full:.1}% full"));
        }
        if findings.is_empty() { Ok(outcome) } else { Err(findings.join(", and ")) }
    }
}

impl Backlog {
    pub(super) fn check_grant(&self, node: usize, size: i64) -> Result<(), String> {
        let is_stray_unseen = node == 0 && self.observer.stray_reported_by.is_some_and(|by| self.now <= by);
        let room = self.room(node) + if is_stray_unseen { EXTENT } else { 0 };
        if size <= room {
            return Ok(());
        }
        Err(format!(
            "unsafe at {} ms: {} passes on n{node}, where {} is left",
            self.now,
            Bytes(size),
            Bytes(room)
        ))
    }

    /// Looks at the disks just after the scheduler has had its turn.
    pub(super) fn observe(&mut self) {
        let refused = self.jobs.values().filter(|job| job.node.is_none() && !job.is_due);
        let smallest = refused.map(|job| job.size).min();
        for node in 0..NODES {
            let has_room = smallest.is_some_and(|size| size <= self.room(node));
            let since = has_room.then(|| self.observer.has_room_since[node].unwrap_or(self.now));
            self.observer.has_room_since[node] = since;
            self.observer.longest_refusal =
                self.observer.longest_refusal.max(self.now - since.unwrap_or(self.now));
        }
        if self.observer.recovered_by() <= self.now {
            let used: i64 = self.pools.iter().map(|pools| POOL_SIZE - pools[0].free()).sum();
            self.observer.shares.push(used as f64 / self.history.usable_space() as f64);
        }
    }
}
