//! Requests for space, and one try at deciding one.

use std::sync::Arc;
use std::time::Duration;

use headroom_ledger::scheduling::{Candidate, ClaimWrite, PodState, Serial};
use headroom_ledger::{Access, Grant, Ledger, Lookup, NodeNames, Outcome, Pod, Reason, Time, Verdicts};

use super::denial::Denial;
use super::guard::Admission;
use super::standing::{Gate, Standing};

/// Tells which request an answer or a direct read belongs to. The sender numbers its requests.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub u64);

/// What a caller asks for.
#[derive(Debug, Clone)]
pub enum Request {
    /// Judge each node, and hold the pod's space on all that pass.
    Filter(PodRequest),
    /// As `Filter`, for the nodes on which pods could be evicted for it. The hold lasts if it is nominated to one.
    Preempt(PodRequest),
    /// Check a write to a claim, and hold its space until it is seen.
    Admit(Box<ClaimWrite>, Intent),
    /// Score each node, and give up what the pod was offered on any other.
    Prioritize(PodRequest),
    /// Tell whether the pod has a managed claim. Any replica can.
    Classify(Pod),
    /// Hold space in each of the pools that has it.
    Reserve {
        /// The reservation's ID.
        id: Arc<str>,
        /// In bytes.
        size: i64,
        /// The candidates, by name.
        pools: Arc<[String]>,
        /// How long the offer lasts.
        ttl: Duration,
    },
    /// Keep a reservation in one pool only.
    Narrow {
        /// The reservation's ID.
        id: Arc<str>,
        /// The pool that was chosen.
        pool: Arc<str>,
        /// How long the reservation lasts from now.
        ttl: Duration,
    },
}

/// A pod, and the nodes that the scheduler offers it.
#[derive(Debug, Clone)]
pub struct PodRequest {
    /// The pod's claims.
    pub pod: Pod,
    /// How far the scheduler has got with it.
    pub state: PodState,
    /// The candidates.
    pub nodes: Arc<NodeNames>,
    /// Whether holds are to change.
    pub intent: Intent,
}

/// Whether the caller means to act on the answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// It does, so space is held for it.
    Hold,
    /// It only asks, and every hold stays as it is.
    DryRun,
}

/// What a request that is not denied gets.
#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    /// For a filter, a prioritize or a classify: the pod has no managed claim.
    Unmanaged,
    /// For a classify: it has one.
    Managed,
    /// For a filter or a preempt.
    Verdicts(Verdicts),
    /// For a prioritize.
    Scores(Vec<u8>),
    /// For a reserve: the pools that hold it, best first.
    Grants(Vec<Grant>),
    /// For an admit.
    Admission(Admission),
    /// For a narrow.
    Narrowed {
        /// False if the reservation had ended, or had never been in that pool.
        is_held: bool,
    },
}

/// Takes back a grant whose answer did not reach its caller, unless a retry has replaced it.
#[derive(Debug, Clone)]
pub enum Undo {
    /// What a filter offered to this pod.
    Offer(Pod, Serial),
    /// What a reserve offered under this ID.
    Reservation(Arc<str>, Serial),
}

/// One answered filter request.
#[derive(Debug, Clone)]
pub struct Decision {
    /// When it was answered.
    pub at: Time,
    /// `namespace/name`.
    pub pod: Arc<str>,
    /// How many nodes passed.
    pub passed: usize,
    /// Each reason, and how many nodes it refused.
    pub refusals: Vec<(Reason, usize)>,
}

/// How one try ended.
pub(super) enum Attempt {
    Done(Result<Answer, Denial>),
    /// The gate is about to open, or offers in the way are about to settle.
    Park,
    /// The watchers have not delivered these objects, so they must be read directly.
    Read(Vec<Lookup>),
    /// The reservation of this ID was narrowed, and its caller may be told so once that is stored.
    Store(Arc<str>),
}

impl Request {
    /// Tries once. Checking and holding happen in this one call.
    pub(super) fn attempt(
        &self,
        ledger: &mut Ledger,
        standing: &Standing,
        may_wait: bool,
        now: Time,
    ) -> Attempt {
        let gate = standing.gate(now);
        let access =
            |intent| Access { may_grant: gate == Gate::Open, may_wait, may_hold: intent == Intent::Hold };
        let outcome = match self {
            Self::Filter(request) | Self::Preempt(request) => {
                let PodRequest { pod, state, nodes, intent } = request;
                let candidate = Candidate { pod, state, preempts: matches!(self, Self::Preempt(_)) };
                ledger.judge(candidate, nodes, access(*intent), now).map(Answer::Verdicts)
            }
            Self::Admit(write, intent) => {
                return match ledger.admit(write, access(*intent), now) {
                    Outcome::Lookup(lookups) => Attempt::Read(lookups),
                    Outcome::Decided(()) | Outcome::Unmanaged => {
                        Attempt::Done(Ok(Answer::Admission(Admission::Allowed)))
                    }
                    Outcome::Failed(reason) => objection(standing, write, reason),
                    // The claim is managed, so it must not get through as it may when the guard fails.
                    Outcome::Closed | Outcome::Wait => match stopped_at(gate, may_wait) {
                        Attempt::Done(Err(denial @ Denial::Unavailable(_))) => {
                            objection(standing, write, denial.unchecked())
                        }
                        other => other,
                    },
                };
            }
            Self::Prioritize(PodRequest { pod, nodes, intent, .. }) => {
                ledger.prioritize(pod, nodes, access(*intent), now).map(Answer::Scores)
            }
            Self::Classify(pod) => {
                return match ledger.has_managed_claim(pod) {
                    Outcome::Lookup(lookups) => Attempt::Read(lookups),
                    Outcome::Decided(()) => Attempt::Done(Ok(Answer::Managed)),
                    _ => Attempt::Done(Ok(Answer::Unmanaged)),
                };
            }
            Self::Reserve { id, size, pools, ttl } if gate == Gate::Open => {
                let grants = ledger.reserve(id, *size, pools, *ttl, now);
                return Attempt::Done(grants.map(Answer::Grants).map_err(|_| Denial::TooManyReservations));
            }
            // Narrowing gives out nothing new, so a stale view or a resignation does not stand in its way.
            Self::Narrow { id, pool, ttl } if standing.role.owns_holds(now) => {
                let is_held = ledger.narrow(id, pool, *ttl, now);
                return if is_held {
                    Attempt::Store(id.clone())
                } else {
                    Attempt::Done(Ok(Answer::Narrowed { is_held }))
                };
            }
            Self::Reserve { .. } | Self::Narrow { .. } => Outcome::Closed,
        };
        // Even a bound claim takes an attachment slot, and the leader alone knows those on offer.
        let needs_leader = matches!(gate, Gate::Elsewhere(Some(_))) && ledger.has_attach_limits();
        match outcome {
            Outcome::Decided(_) if needs_leader => stopped_at(gate, may_wait),
            Outcome::Decided(answer) => Attempt::Done(Ok(answer)),
            Outcome::Unmanaged => Attempt::Done(Ok(Answer::Unmanaged)),
            Outcome::Failed(reason) => Attempt::Done(Err(Denial::Claims(reason))),
            Outcome::Lookup(lookups) => Attempt::Read(lookups),
            Outcome::Wait => Attempt::Park,
            Outcome::Closed => stopped_at(gate, may_wait),
        }
    }

    /// Notes that these objects are being read, so that the next try does not ask for them again.
    pub(super) fn note_lookups(&mut self, lookups: &[Lookup]) {
        match self {
            Self::Filter(request) | Self::Preempt(request) | Self::Prioritize(request) => {
                request.pod.looked_up.extend_from_slice(lookups);
            }
            Self::Admit(write, _) => write.looked_up.extend_from_slice(lookups),
            Self::Classify(pod) => pod.looked_up.extend_from_slice(lookups),
            Self::Reserve { .. } | Self::Narrow { .. } => {}
        }
    }

    /// What takes the answer back, if it was the `last_grant`. An admitted write may land though its answer is lost.
    pub(super) fn undo(&self, answer: &Answer, last_grant: Serial) -> Option<Undo> {
        match (self, answer) {
            (Self::Filter(request) | Self::Preempt(request), Answer::Verdicts(verdicts)) => {
                let is_held = request.intent == Intent::Hold && verdicts.passed() > 0;
                is_held.then(|| Undo::Offer(request.pod.clone(), last_grant))
            }
            (Self::Reserve { id, .. }, Answer::Grants(grants)) => {
                (!grants.is_empty()).then(|| Undo::Reservation(id.clone(), last_grant))
            }
            _ => None,
        }
    }

    /// The record of a filter that was decided here, for a pod with managed claims.
    pub(super) fn decision(&self, answer: &Result<Answer, Denial>, at: Time) -> Option<Decision> {
        let Self::Filter(PodRequest { pod, nodes, intent: Intent::Hold, .. }) = self else { return None };
        let (passed, refusals) = match answer {
            Ok(Answer::Verdicts(verdicts)) => (verdicts.passed(), verdicts.reasons().to_vec()),
            Err(denial @ (Denial::Claims(_) | Denial::Unavailable(_))) => {
                (0, vec![(denial.reason(), nodes.len())])
            }
            _ => return None,
        };
        Some(Decision { at, pod: pod.name.clone(), passed, refusals })
    }
}

fn objection(standing: &Standing, write: &ClaimWrite, reason: Reason) -> Attempt {
    Attempt::Done(Ok(Answer::Admission(standing.guard.object_to(write, reason))))
}

/// For a request that needs a grant which this replica cannot give.
fn stopped_at(gate: Gate, may_wait: bool) -> Attempt {
    let denial = match gate {
        Gate::Closed(why) if may_wait && why.is_brief() => return Attempt::Park,
        Gate::Closed(why) => Denial::Unavailable(why.to_string()),
        Gate::Elsewhere(leader) => Denial::Elsewhere(leader),
        // The ledger says so only before the first listing, which the gate waits for too.
        Gate::Open => Denial::Unavailable("not synced".into()),
    };
    Attempt::Done(Err(denial))
}
