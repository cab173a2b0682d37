//! Leader election by Lease: from the Lease as it was seen, and the time, to the next call.
//!
//! No replica trusts another's clock. A holder grants for [`GRANTS_FOR`] from the moment it *began* its last
//! renewal; another takes over only after seeing the Lease unchanged for [`LEASE_DURATION`]. Both are measured
//! on monotonic clocks that keep running while a process is stopped, and the gate checks the first at every
//! grant, so a leader that wakes up late grants nothing.
//!
//! No crate serves: kube has no election, and those built on it either need an older kube, or write the Lease
//! without its resource version and trust the holder's clock.

use std::sync::Arc;
use std::time::Duration;

use headroom_ledger::Time;

/// How long the Lease must be seen unchanged before it is taken from its holder.
pub const LEASE_DURATION: Duration = Duration::from_secs(15);

/// The 5 s that are left of the Lease let the holder's last grants reach the API server.
const GRANTS_FOR: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_millis(300);

/// This replica in the election.
#[derive(Debug, Clone)]
pub struct Candidate {
    /// `HOST:PORT` at which other replicas reach it.
    pub address: Arc<str>,
    /// Tells it from an earlier process that had the same address.
    pub nonce: u64,
}

impl Candidate {
    /// Its name in the Lease.
    pub fn identity(&self) -> Arc<str> {
        format!("{}_{:016x}", self.address, self.nonce).into()
    }
}

/// What the election needs of the Lease object.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lease {
    /// Its resource version.
    pub version: Arc<str>,
    /// `ADDRESS_NONCE`, or empty once it is released.
    pub holder: Arc<str>,
}

/// A call to the API server. There is one at a time, and each gets a [`LeaseReply`]. A write applies to the
/// Lease as the last read found it, and fails if that has changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LeaseCall {
    /// Read the Lease.
    Read,
    /// Take or renew it, as this holder.
    Hold(Arc<str>),
    /// Leave it with no holder.
    Release,
}

/// How a [`LeaseCall`] ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LeaseReply {
    /// The Lease, if it exists.
    Read(Option<Lease>),
    /// The write took effect.
    Written,
    /// Another replica wrote first.
    Conflict,
    /// The call failed with this problem. A write may have taken effect all the same.
    Failed(Arc<str>),
}

/// Who has the Lease, as far as this replica knows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Holder {
    /// It has not been read, or has no holder.
    Nobody,
    Me {
        grants_until: Time,
    },
    /// There is no address to give if the holder's time has run out, or if it was at this replica's address.
    Other {
        address: Option<Arc<str>>,
    },
}

/// Where a round is. Each is a read, at most one write, and a rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Activity {
    Resting { until: Time },
    Reading,
    Holding { begun: Time },
    Releasing,
}

/// A version of the Lease (`None` while there has been no Lease), and when it was first seen.
#[derive(Debug)]
struct Sighting {
    version: Option<Arc<str>>,
    since: Time,
}

#[derive(Debug)]
pub(super) struct Election {
    address: Arc<str>,
    identity: Arc<str>,
    holder: Holder,
    activity: Activity,
    last_change: Option<Sighting>,
    /// The Lease may name this replica, so giving up takes a write.
    may_name_me: bool,
    is_giving_up: bool,
    /// Why the last call failed.
    problem: Option<Arc<str>>,
}

impl Election {
    pub fn new(candidate: Candidate) -> Self {
        Self {
            identity: candidate.identity(),
            address: candidate.address,
            holder: Holder::Nobody,
            activity: Activity::Resting { until: Time(0) },
            last_change: None,
            may_name_me: false,
            is_giving_up: false,
            problem: None,
        }
    }

    pub fn holder(&self) -> &Holder {
        &self.holder
    }

    pub fn problem(&self) -> Option<&Arc<str>> {
        self.problem.as_ref()
    }

    /// Until when this replica may grant, if that is still ahead.
    pub fn grants_until(&self, now: Time) -> Option<Time> {
        match self.holder {
            Holder::Me { grants_until } if now < grants_until => Some(grants_until),
            _ => None,
        }
    }

    /// Stops holding the Lease at once, and tries once to release it so that a successor need not wait.
    pub fn give_up(&mut self, now: Time) {
        if !self.may_name_me {
            return;
        }
        self.holder = Holder::Nobody;
        self.is_giving_up = true;
        if let Activity::Resting { until } = &mut self.activity {
            *until = now;
        }
    }

    pub fn is_giving_up(&self) -> bool {
        self.is_giving_up
    }

    /// Begins a round if one is due.
    pub fn poll(&mut self, now: Time) -> Option<LeaseCall> {
        let is_due = matches!(self.activity, Activity::Resting { until } if until <= now);
        is_due.then(|| {
            self.activity = Activity::Reading;
            LeaseCall::Read
        })
    }

    /// Takes the reply to the last call, and returns the next. `may_take` says that this replica is fit to lead.
    pub fn step(&mut self, reply: LeaseReply, may_take: bool, now: Time) -> Option<LeaseCall> {
        match (self.activity, reply) {
            (Activity::Reading, LeaseReply::Read(lease)) => {
                if let Some(call) = self.judge(lease.as_ref(), may_take, now) {
                    self.activity = match call {
                        LeaseCall::Release => Activity::Releasing,
                        _ => Activity::Holding { begun: now },
                    };
                    self.may_name_me = true;
                    return Some(call);
                }
                self.problem = None;
            }
            // The renewal crossed the decision to give up, so the release is still to be made.
            (Activity::Holding { .. }, _) if self.is_giving_up => {
                self.activity = Activity::Reading;
                return Some(LeaseCall::Read);
            }
            (Activity::Holding { begun }, LeaseReply::Written) => {
                self.holder = Holder::Me { grants_until: begun + GRANTS_FOR };
                self.problem = None;
            }
            (_, LeaseReply::Failed(problem)) => self.problem = Some(problem),
            // After a conflict, the next round finds out who was quicker.
            _ => self.problem = None,
        }
        // The round is over. A release gets one try only, since the process may be waiting to end.
        self.is_giving_up = false;
        let holds_securely = self.grants_until(now).is_some() && self.problem.is_none();
        self.activity =
            Activity::Resting { until: now + if holds_securely { RENEW_EVERY } else { POLL_EVERY } };
        None
    }

    /// The write that the Lease calls for, if any.
    fn judge(&mut self, lease: Option<&Lease>, may_take: bool, now: Time) -> Option<LeaseCall> {
        let has_run_out = self.unchanged_for(lease, now) >= LEASE_DURATION;
        let leads = self.grants_until(now).is_some();
        let (is_mine, is_free) = match lease {
            Some(lease) => (lease.holder == self.identity, lease.holder.is_empty()),
            // A Lease that was deleted under its holder is free only once it has run out.
            None => (leads, self.last_change.as_ref().is_some_and(|seen| seen.version.is_none())),
        };
        if self.is_giving_up && is_mine {
            return Some(LeaseCall::Release);
        }
        let may_take = may_take && !self.is_giving_up;
        if (is_mine && leads) || (may_take && (is_mine || is_free || has_run_out)) {
            return Some(LeaseCall::Hold(self.identity.clone()));
        }
        self.may_name_me = is_mine;
        self.holder = match lease.filter(|lease| !lease.holder.is_empty()) {
            None => Holder::Nobody,
            Some(lease) => {
                let address = lease.holder.rsplit_once('_').map(|(address, _)| address);
                let reachable = address.filter(|&address| address != &*self.address && !has_run_out);
                Holder::Other { address: reachable.map(Arc::from) }
            }
        };
        None
    }

    /// Notes the Lease's version, and returns how long it has had it. Being deleted is no change.
    fn unchanged_for(&mut self, lease: Option<&Lease>, now: Time) -> Duration {
        let version = lease.map(|lease| lease.version.clone());
        match &self.last_change {
            Some(seen) if version.is_none() || seen.version == version => now.since(seen.since),
            _ => {
                self.last_change = Some(Sighting { version, since: now });
                Duration::ZERO
            }
        }
    }
}
