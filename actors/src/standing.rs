//! Whether this replica is fit to give out space: the state of its watches, and its role.

use std::sync::Arc;
use std::time::Duration;

use headroom_cluster::{Kind, Necessity, Stage};
use headroom_ledger::Time;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum WatchState {
    /// Not listed yet.
    Pending {
        problem: Option<Arc<str>>,
    },
    /// Current, unless `until` passes with no word since `since`.
    Live {
        since: Time,
        until: Time,
    },
    Broken {
        since: Time,
        problem: Arc<str>,
    },
    /// An optional kind that is absent or forbidden.
    Off {
        why: Arc<str>,
    },
}

#[derive(Debug, Clone)]
pub struct Watch {
    pub kind: &'static Kind,
    pub state: WatchState,
}

impl Watch {
    /// For how long events may have been missed.
    pub fn stale_for(&self, now: Time) -> Duration {
        match self.state {
            WatchState::Broken { since, .. } => now.since(since).max(Duration::from_millis(1)),
            WatchState::Live { since, until } if now > until => now.since(since),
            _ => Duration::ZERO,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Role {
    /// Not yet known, or about to lead once the stored reservations are back.
    Starting {
        problem: Option<Arc<str>>,
    },
    /// May grant until then. With no election that is for ever.
    Leader {
        until: Time,
    },
    /// Grants nothing new, but still narrows what it has offered.
    Resigning {
        until: Time,
    },
    Follower {
        leader: Option<Arc<str>>,
    },
}

impl Role {
    pub(crate) const SOLE: Self = Self::Leader { until: Time(u64::MAX) };

    /// Whether its holds are the ones that count.
    pub(crate) fn owns_holds(&self, now: Time) -> bool {
        matches!(*self, Self::Leader { until } | Self::Resigning { until } if now < until)
    }
}

/// Why nothing may be granted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Closure {
    /// It will pass within seconds.
    Starting(String),
    Doubt(String),
    /// Another replica grants, at this address if it is known.
    Elsewhere(Option<Arc<str>>),
}

#[derive(Debug, Clone)]
pub struct Standing {
    pub watches: Vec<Watch>,
    pub role: Role,
    /// Every kind has been listed once.
    pub listed: bool,
    pub(crate) attach_limits: bool,
    /// Until then, what an earlier process granted may still be on its way to the API server.
    pub(crate) quiet_until: Time,
    pub(crate) max_staleness: Option<Duration>,
}

impl Standing {
    /// False for a kind that is read only under a condition that does not hold.
    pub fn is_needed(&self, watch: &Watch) -> bool {
        watch.kind.necessity != Necessity::ForAttachLimits || self.attach_limits
    }

    fn pending(&self) -> impl Iterator<Item = (&'static Kind, Option<&str>)> {
        self.watches.iter().filter(|watch| self.is_needed(watch)).filter_map(|watch| match &watch.state {
            WatchState::Pending { problem } => Some((watch.kind, problem.as_deref())),
            _ => None,
        })
    }

    pub(crate) fn has_listed_all(&self) -> bool {
        self.pending().next().is_none()
    }

    /// Whether every kind of an earlier stage has been listed, or has been found to fail.
    pub(crate) fn has_reached(&self, stage: Stage) -> bool {
        !self.pending().any(|(kind, problem)| kind.stage < stage && problem.is_none())
    }

    fn required(&self) -> impl Iterator<Item = &Watch> {
        self.watches.iter().filter(|watch| watch.kind.necessity == Necessity::Required)
    }

    pub(crate) fn has_required_kinds(&self) -> bool {
        self.required().all(|watch| matches!(watch.state, WatchState::Live { .. }))
    }

    /// The required watch that has been broken for longest, if any is. An optional one keeps its last view.
    pub fn stalest(&self, now: Time) -> Option<(&Watch, Duration)> {
        let ages = self.required().map(|watch| (watch, watch.stale_for(now)));
        ages.filter(|(_, age)| !age.is_zero()).max_by_key(|(_, age)| *age)
    }

    /// The address of the replica that grants, if that is another and is known.
    pub fn leader(&self) -> Option<Arc<str>> {
        if let Role::Follower { leader } = &self.role { leader.clone() } else { None }
    }

    /// Why the replica should get no traffic yet. Once ready it stays so, even when stale: the scheduler goes
    /// on without an extender that it cannot reach, so a refusal is the safer answer.
    pub fn why_unready(&self, now: Time) -> Option<String> {
        match self.unsynced().or_else(|| self.starting(now)) {
            Some(Closure::Starting(why) | Closure::Doubt(why)) => Some(why),
            _ => None,
        }
    }

    /// Why new claims are refused, unless it is only that another replica grants.
    pub fn why_refusing(&self, now: Time) -> Option<String> {
        match self.closure(now)? {
            Closure::Starting(why) | Closure::Doubt(why) => Some(why),
            Closure::Elsewhere(_) => self.why_unready(now),
        }
    }

    fn unsynced(&self) -> Option<Closure> {
        // Only pods can be pending after the first listing. Until they are in, kube-scheduler's own check of
        // volume counts serves, which is better than refusing every pod.
        if self.listed {
            return None;
        }
        let problems: Vec<&str> = self.pending().filter_map(|(_, problem)| problem).collect();
        if !problems.is_empty() {
            return Some(Closure::Doubt(format!("not synced: {}", problems.join("; "))));
        }
        let kinds: Vec<&str> = self.pending().map(|(kind, _)| kind.plural).collect();
        (!kinds.is_empty())
            .then(|| Closure::Starting(format!("not synced: still listing {}", kinds.join(", "))))
    }

    fn starting(&self, now: Time) -> Option<Closure> {
        match &self.role {
            Role::Starting { problem: Some(problem) } => Some(Closure::Doubt(problem.to_string())),
            Role::Starting { problem: None } => Some(Closure::Starting("still rebuilding its state".into())),
            _ if now < self.quiet_until => {
                Some(Closure::Starting("still waiting for earlier grants to show".into()))
            }
            _ => None,
        }
    }

    pub(crate) fn too_stale(&self, now: Time) -> Option<Closure> {
        let limit = self.max_staleness?;
        let kind = self.stalest(now).filter(|(_, age)| *age > limit)?.0.kind.plural;
        Some(Closure::Doubt(format!(
            "its view is stale: {kind} have not been watched for more than {limit:?}"
        )))
    }

    pub(crate) fn closure(&self, now: Time) -> Option<Closure> {
        match &self.role {
            Role::Follower { leader: Some(leader) } => Some(Closure::Elsewhere(Some(leader.clone()))),
            Role::Starting { .. } => self.unsynced().or_else(|| self.starting(now)),
            Role::Leader { until } if now < *until => self.starting(now).or_else(|| self.too_stale(now)),
            // No leader is known. A stale view says more about why than that does.
            _ => self.too_stale(now).or(Some(Closure::Elsewhere(None))),
        }
    }
}
