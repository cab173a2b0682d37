//! What became of claims: which were pinned without Headroom's being asked, which went where it would have refused,
//! and how long they wait.
//!
//! It goes by the pins that the watcher delivers, so it works just when the scheduler and the guard do not.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use headroom_ledger::facts::{Change, Fact};
use headroom_ledger::scheduling::NewPin;
use headroom_ledger::{Id, Ledger, Reason, Time};

use super::mode::Mode;
use super::standing::Standing;

/// kube-scheduler gives up on a pod's volumes after this long, so no pin comes later after its filter.
const PIN_FOLLOWS_WITHIN: Duration = Duration::from_secs(600);

const SLOWEST_PIN_KEPT_FOR: Duration = Duration::from_secs(3600);
const MISPLACED_KEPT: usize = 1000;

/// News of a pin, to be counted and logged.
#[derive(Debug)]
pub enum Finding {
    /// No filter had passed its pod.
    Unasked(NewPin),
    /// In observe mode: enforcing would have refused it. A claim is reported once, however often it is tried.
    Misplaced(NewPin, Reason),
}

/// A claim that went where enforcing would have refused it.
#[derive(Debug, Clone)]
pub struct Misplaced {
    /// The latest such pin.
    pub pin: NewPin,
    /// Why that would have been refused.
    pub reason: Reason,
    /// When it was seen.
    pub at: Time,
    /// How many such pins the claim has had. Each is a provisioning that is likely to have failed.
    pub times: u32,
}

/// What has been seen since the process started.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tally {
    /// The pins that observe mode has judged.
    pub observed_pins: u64,
    /// The claims among them that were misplaced.
    pub misplaced_claims: u64,
    /// The pins that no filter came before.
    pub unasked_pins: u64,
    /// When the latest of those was seen.
    pub last_unasked: Option<Time>,
    /// The longest time from a filter to its pin in about the last hour, and when that pin was seen.
    pub slowest_pin: Option<(Duration, Time)>,
}

/// The record of one replica.
#[derive(Debug, Default)]
pub struct Audit {
    /// When a filter last passed each unbound claim.
    asked: BTreeMap<Id, Time>,
    /// When each pin was first seen.
    pinned: BTreeMap<Id, Time>,
    /// The latest first.
    misplaced: VecDeque<Misplaced>,
    tally: Tally,
}

impl Audit {
    /// The counts.
    pub fn tally(&self) -> Tally {
        self.tally
    }

    /// The latest first.
    pub fn misplaced(&self) -> impl Iterator<Item = &Misplaced> {
        self.misplaced.iter()
    }

    /// The longest that a claim which is still unbound has had its pin.
    pub fn longest_pin(&self, ledger: &Ledger, now: Time) -> Duration {
        let seen = ledger.pinned_claims().filter_map(|claim| self.pinned.get(&claim));
        seen.map(|&at| now.since(at)).max().unwrap_or_default()
    }

    /// Notes that a filter has passed a pod with these claims, each `namespace/name`.
    pub(super) fn note_filter<'a>(
        &mut self,
        claims: impl Iterator<Item = &'a str>,
        ledger: &Ledger,
        now: Time,
    ) {
        self.asked.extend(claims.map(Id::of).filter(|&id| ledger.is_unbound(id)).map(|id| (id, now)));
    }

    /// Looks at a change that the ledger is about to take in.
    pub(super) fn review(
        &mut self,
        change: &Change,
        ledger: &mut Ledger,
        standing: &Standing,
        now: Time,
    ) -> Option<Finding> {
        let Fact::Claim(Some(claim)) = &change.fact else { return None };
        let pin = ledger.new_pin(change)?;
        self.pinned.insert(change.id, now);
        match standing.mode {
            // Every replica judges, so that the list outlives a change of leader.
            Mode::Observe => {
                self.tally.observed_pins += 1;
                let reason = ledger.objection_to_pin(claim, self.misplaced.iter().map(|it| &it.pin))?;
                self.note_misplaced(pin, reason, now)
            }
            Mode::Enforce if standing.is_asked_about_pins(now) => self.match_with_filter(change.id, pin, now),
            Mode::Enforce => None,
        }
    }

    fn note_misplaced(&mut self, pin: NewPin, reason: Reason, now: Time) -> Option<Finding> {
        let position = self.misplaced.iter().position(|earlier| earlier.pin.own_volume == pin.own_volume);
        let earlier_times = position.and_then(|at| self.misplaced.remove(at)).map_or(0, |it| it.times);
        let times = earlier_times.saturating_add(1);
        self.misplaced.truncate(MISPLACED_KEPT - 1);
        self.misplaced.push_front(Misplaced { pin: pin.clone(), reason: reason.clone(), at: now, times });
        if earlier_times > 0 {
            return None;
        }
        self.tally.misplaced_claims += 1;
        Some(Finding::Misplaced(pin, reason))
    }

    /// The filter is not forgotten at its pin, which may be that of an earlier attempt, delivered late.
    fn match_with_filter(&mut self, claim: Id, pin: NewPin, now: Time) -> Option<Finding> {
        if let Some(&asked) = self.asked.get(&claim) {
            self.tally.slowest_pin = self.tally.slowest_pin.max(Some((now.since(asked), now)));
            return None;
        }
        if pin.is_of_populator {
            return None;
        }
        self.tally.unasked_pins += 1;
        self.tally.last_unasked = Some(now);
        Some(Finding::Unasked(pin))
    }

    /// Forgets the claims that wait no more, and takes up the pins that the first listing found.
    pub(super) fn sweep(&mut self, ledger: &Ledger, now: Time) {
        self.asked.retain(|&claim, at| now < *at + PIN_FOLLOWS_WITHIN && ledger.is_unbound(claim));
        let first_seen = |claim| (claim, self.pinned.get(&claim).copied().unwrap_or(now));
        self.pinned = ledger.pinned_claims().map(first_seen).collect();
        self.tally.slowest_pin.take_if(|(_, at)| *at + SLOWEST_PIN_KEPT_FOR <= now);
    }
}
