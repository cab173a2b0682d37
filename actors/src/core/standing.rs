//! A replica's standing (its watches and its role), and the gate that follows from it: may it grant?

use std::sync::Arc;
use std::time::Duration;

use headroom_cluster::{Kind, Necessity};
use headroom_ledger::Time;

use super::guard::Guard;
use super::mode::Mode;
use super::problems;
use super::watches::{Watch, WatchState};

/// A time that never comes.
pub(super) const NEVER: Time = Time(u64::MAX);

/// A replica's part among the replicas.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Role {
    /// Not yet known, or about to lead for the first time.
    Starting {
        /// What keeps it from getting on.
        problem: Option<Arc<str>>,
    },
    /// The one replica that grants.
    Leader {
        /// It may grant until then. With no election that is for ever.
        until: Time,
    },
    /// Grants nothing new, but still narrows what it has offered.
    Resigning {
        /// It may narrow until then.
        until: Time,
    },
    /// Answers for pods that need no new space, and leaves the rest to the leader.
    Follower {
        /// The leader's address, if one is known.
        leader: Option<Arc<str>>,
    },
}

impl Role {
    /// Whether its holds are the ones that count.
    pub fn owns_holds(&self, now: Time) -> bool {
        matches!(*self, Self::Leader { until } | Self::Resigning { until } if now < until)
    }
}

/// Whether this replica may give out space.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Gate {
    /// It may.
    Open,
    /// No replica is known to grant, because of this.
    Closed(Closed),
    /// Granting is up to another replica, at this address if it is known.
    Elsewhere(Option<Arc<str>>),
}

/// Why the gate is closed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Closed {
    /// These kinds have not been listed yet.
    #[error("not synced: still listing {}", .0.join(", "))]
    Listing(Vec<&'static str>),
    /// The first listing fails with these problems.
    #[error("not synced: {}", .0.join("; "))]
    CannotList(Vec<Arc<str>>),
    /// The Lease or the store are being read.
    #[error("still rebuilding its state")]
    Rebuilding,
    /// The Lease or the store cannot be read.
    #[error("{0}")]
    CannotRebuild(Arc<str>),
    /// The pause after the first listing has not passed.
    #[error("still waiting for earlier grants to show")]
    Pausing,
    /// A required watch has been broken for longer than the configured limit.
    #[error("its view is stale: {kind} have not been watched for more than {limit:?}")]
    Stale {
        /// The kind's plural.
        kind: &'static str,
        /// The configured limit.
        limit: Duration,
    },
}

impl Closed {
    /// Whether it should end by itself within seconds, so that a request does well to wait.
    pub(super) fn is_brief(&self) -> bool {
        matches!(self, Self::Listing(_) | Self::Rebuilding | Self::Pausing)
    }
}

/// All that decides whether a replica may grant.
#[derive(Debug, Clone)]
pub struct Standing {
    /// One for each kind that the drivers need.
    pub watches: Vec<Watch>,
    /// Its part among the replicas.
    pub role: Role,
    /// Every kind has been listed once.
    pub listed: bool,
    /// Some node limits a managed driver's volumes, so pods are watched.
    pub(super) attach_limits: bool,
    /// Why this replica, which holds the Lease, cannot begin to grant.
    pub(super) takeover_problem: Option<Arc<str>>,
    /// The end of the pause after the first listing.
    pub(super) paused_until: Time,
    pub(super) max_staleness: Option<Duration>,
    pub(crate) guard: Guard,
    pub(crate) mode: Mode,
}

impl Standing {
    /// May this replica grant?
    pub fn gate(&self, now: Time) -> Gate {
        let (closed, otherwise) = match &self.role {
            Role::Follower { leader: Some(leader) } => return Gate::Elsewhere(Some(leader.clone())),
            Role::Starting { .. } => (self.still_starting(now), Gate::Closed(Closed::Rebuilding)),
            Role::Leader { until } if now < *until => {
                (self.still_starting(now).or_else(|| self.too_stale(now)), Gate::Open)
            }
            // No leader is known. Either of these says more about why than that does.
            _ => {
                let stuck = self.takeover_problem.clone().map(Closed::CannotRebuild);
                (stuck.or_else(|| self.too_stale(now)), Gate::Elsewhere(None))
            }
        };
        closed.map_or(otherwise, Gate::Closed)
    }

    /// Why the replica should get no traffic yet. Once ready it stays so, even when stale: the scheduler goes
    /// on without an extender that it cannot reach, so a refusal is the safer answer.
    pub fn why_unready(&self, now: Time) -> Option<String> {
        self.still_starting(now).map(|closed| closed.to_string())
    }

    /// Why new claims are refused, unless it is only that another replica grants.
    pub fn why_refusing(&self, now: Time) -> Option<String> {
        match self.gate(now) {
            Gate::Open => None,
            Gate::Closed(closed) => Some(closed.to_string()),
            Gate::Elsewhere(_) => self.why_unready(now),
        }
    }

    /// The address of the replica that grants, if that is another and is known.
    pub fn leader(&self) -> Option<Arc<str>> {
        if let Role::Follower { leader } = &self.role { leader.clone() } else { None }
    }

    /// False for a kind that is read only under a condition that does not hold.
    pub fn is_needed(&self, watch: &Watch) -> bool {
        watch.kind.necessity != Necessity::ForAttachLimits || self.attach_limits
    }

    /// The required watch that has been broken for longest, if any is. An optional one keeps its last view.
    pub fn stalest(&self, now: Time) -> Option<(&Watch, Duration)> {
        let ages = self.required().map(|watch| (watch, watch.stale_for(now)));
        ages.filter(|(_, age)| !age.is_zero()).max_by_key(|(_, age)| *age)
    }

    /// Whether the watch at this position may make its first list: it is needed, and every kind of an earlier
    /// stage has been listed or has been found to fail.
    pub fn may_list(&self, position: usize) -> bool {
        let watch = &self.watches[position];
        let stage = watch.kind.stage;
        self.is_needed(watch)
            && !self.unlisted().any(|(kind, problem)| kind.stage < stage && problem.is_none())
    }

    /// Whether every required kind is being watched, which shows that the API server as a whole works.
    pub(crate) fn has_required_kinds(&self) -> bool {
        self.required().all(|watch| matches!(watch.state, WatchState::Live { .. }))
    }

    /// Whether the filter and the guard's call for every new pin should come to this replica's core.
    pub(super) fn is_asked_about_pins(&self, now: Time) -> bool {
        self.mode == Mode::Enforce && self.role.owns_holds(now) && self.paused_until <= now
    }

    pub(super) fn has_listed_all(&self) -> bool {
        self.unlisted().next().is_none()
    }

    pub(super) fn too_stale(&self, now: Time) -> Option<Closed> {
        let limit = self.max_staleness?;
        let (watch, age) = self.stalest(now)?;
        (age > limit).then_some(Closed::Stale { kind: watch.kind.plural, limit })
    }

    fn still_starting(&self, now: Time) -> Option<Closed> {
        // Only pods can be unlisted once `listed` is set. Until they are in, kube-scheduler's own check of
        // volume counts serves, which is better than refusing every pod.
        if !self.listed {
            let failing = self.unlisted().filter_map(|(kind, problem)| Some((kind, &**problem?)));
            let problems = problems::each_once(failing);
            return Some(if problems.is_empty() {
                Closed::Listing(self.unlisted().map(|(kind, _)| kind.plural).collect())
            } else {
                Closed::CannotList(problems)
            });
        }
        match &self.role {
            Role::Starting { problem: Some(problem) } => Some(Closed::CannotRebuild(problem.clone())),
            Role::Starting { problem: None } => Some(Closed::Rebuilding),
            _ => (now < self.paused_until).then_some(Closed::Pausing),
        }
    }

    fn required(&self) -> impl Iterator<Item = &Watch> {
        self.watches.iter().filter(|watch| watch.kind.necessity == Necessity::Required)
    }

    /// The needed kinds that have not been listed, each with the problem of its last try.
    fn unlisted(&self) -> impl Iterator<Item = (&'static Kind, Option<&Arc<str>>)> {
        self.watches.iter().filter(|watch| self.is_needed(watch)).filter_map(|watch| match &watch.state {
            WatchState::Pending { problem } => Some((watch.kind, problem.as_ref())),
            _ => None,
        })
    }
}
