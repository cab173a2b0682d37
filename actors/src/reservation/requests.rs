//! Requests for space. One that cannot be decided yet is parked, and the actor goes on working.

use std::sync::Arc;
use std::time::Duration;

use headroom_ledger::facts::Change;
use headroom_ledger::{Access, Grant, Ledger, NodeNames, Outcome, Pod, Time, Verdicts};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::{Decision, Remove, ReservationActor};
use crate::mailbox::Handled;
use crate::service::{Denial, Effect};
use crate::standing::Closure;

/// Each parked request is judged again whenever the ledger changes. A scheduler has one at a time.
const MAX_PARKED: usize = 128;

/// The way back to a caller.
pub(crate) struct Reply<T> {
    /// With the answer goes the message that would undo it.
    pub sender: oneshot::Sender<(Result<T, Denial>, Option<Remove>)>,
    /// The request is answered by then, whatever it is waiting for.
    pub wait_until: Time,
    /// The request's place in the mailbox, kept while it is parked.
    pub _place: OwnedSemaphorePermit,
}

pub(crate) struct PodRequest<T> {
    pub pod: Pod,
    pub nodes: Arc<NodeNames>,
    pub effect: Effect,
    /// What direct reads have found since the last try.
    pub found: Vec<Change>,
    pub reply: Reply<Outcome<T>>,
}

/// Checks and holds in one step.
pub(crate) enum FilterAndScore {
    Pod(PodRequest<Verdicts>),
    Pools { id: Arc<str>, size: i64, pools: Arc<[String]>, ttl: Duration, reply: Reply<Vec<Grant>> },
}

/// Gives up what was held elsewhere than in the places named.
pub(crate) enum Narrow {
    /// Answers with the nodes' scores.
    Pod(PodRequest<Vec<u8>>),
    /// Answers whether the pool is now held.
    Reservation { id: Arc<str>, pool: Arc<str>, ttl: Duration, reply: Reply<bool> },
}

pub(super) enum Parked {
    FilterAndScore(FilterAndScore),
    Narrow(Narrow),
}

impl Handled<ReservationActor> for FilterAndScore {
    const KIND: &'static str = "FilterAndScore";
    type Reply = ();

    fn handle(self, actor: &mut ReservationActor) {
        let parked = actor.filter_and_score(self).map(Parked::FilterAndScore);
        actor.parked.extend(parked);
    }
}

impl Handled<ReservationActor> for Narrow {
    const KIND: &'static str = "Narrow";
    type Reply = ();

    fn handle(self, actor: &mut ReservationActor) {
        let parked = actor.narrow(self).map(Parked::Narrow);
        actor.parked.extend(parked);
    }
}

/// What to do with a request now.
enum Step<T> {
    Answer(Result<T, Denial>, Option<Remove>),
    Park,
}

type Decide<T> = fn(&mut Ledger, &Pod, &NodeNames, Access, Time) -> Outcome<T>;

impl ReservationActor {
    pub(super) fn retry_parked(&mut self) {
        for request in std::mem::take(&mut self.parked) {
            let still_parked = match request {
                Parked::FilterAndScore(request) => self.filter_and_score(request).map(Parked::FilterAndScore),
                Parked::Narrow(request) => self.narrow(request).map(Parked::Narrow),
            };
            self.parked.extend(still_parked);
        }
        self.parked_at_revision = self.ledger.revision();
    }

    /// Returns the request if it is to be parked.
    fn filter_and_score(&mut self, request: FilterAndScore) -> Option<FilterAndScore> {
        match request {
            FilterAndScore::Pod(PodRequest { pod, nodes, effect, mut found, reply }) => {
                let reply = self.answer(reply, |actor, may_wait| {
                    let step = actor.judge(Ledger::filter, (&pod, &nodes, effect), &mut found, may_wait);
                    if effect == Effect::Hold { actor.note_filter(step, &pod, nodes.len()) } else { step }
                })?;
                Some(FilterAndScore::Pod(PodRequest { pod, nodes, effect, found, reply }))
            }
            FilterAndScore::Pools { id, size, pools, ttl, reply } => {
                let reply = self.answer(reply, |actor, may_wait| {
                    let now = actor.clock.now();
                    if let Some(closure) = actor.standing.closure(now) {
                        return closed(closure, may_wait);
                    }
                    let granted = actor.ledger.reserve(&id, size, &pools, ttl, now);
                    let undo = granted
                        .as_ref()
                        .is_ok_and(|it| !it.is_empty())
                        .then(|| Remove::Reservation(id.clone()));
                    Step::Answer(granted.map_err(|_| Denial::TooManyReservations), undo)
                })?;
                Some(FilterAndScore::Pools { id, size, pools, ttl, reply })
            }
        }
    }

    fn narrow(&mut self, request: Narrow) -> Option<Narrow> {
        match request {
            Narrow::Pod(PodRequest { pod, nodes, effect, mut found, reply }) => {
                let reply = self.answer(reply, |actor, may_wait| {
                    actor.judge(Ledger::prioritize, (&pod, &nodes, effect), &mut found, may_wait)
                })?;
                Some(Narrow::Pod(PodRequest { pod, nodes, effect, found, reply }))
            }
            Narrow::Reservation { id, pool, ttl, reply } => {
                let reply = self.answer(reply, |actor, may_wait| {
                    let now = actor.clock.now();
                    // Narrowing gives out nothing new, so a stale view does not stand in its way.
                    match actor.standing.closure(now).filter(|_| !actor.standing.role.owns_holds(now)) {
                        Some(closure) => closed(closure, may_wait),
                        None => Step::Answer(Ok(actor.ledger.narrow(&id, &pool, ttl, now)), None),
                    }
                })?;
                Some(Narrow::Reservation { id, pool, ttl, reply })
            }
        }
    }

    /// Takes one step for a caller that is still there. Returns the reply if the request is to be parked.
    fn answer<T>(
        &mut self,
        reply: Reply<T>,
        step: impl FnOnce(&mut Self, bool) -> Step<T>,
    ) -> Option<Reply<T>> {
        if reply.sender.is_closed() {
            return None;
        }
        let may_wait = self.clock.now() < reply.wait_until && self.parked.len() < MAX_PARKED;
        let Step::Answer(answer, undo) = step(self, may_wait) else { return Some(reply) };
        if let Err((_, Some(undo))) = reply.sender.send((answer, undo)) {
            undo.handle(self);
        }
        None
    }

    fn judge<T>(
        &mut self,
        decide: Decide<T>,
        (pod, nodes, effect): (&Pod, &NodeNames, Effect),
        found: &mut Vec<Change>,
        may_wait: bool,
    ) -> Step<Outcome<T>> {
        let now = self.clock.now();
        found.drain(..).for_each(|change| self.ledger.assume(change, now));
        let closure = self.standing.closure(now);
        let access = Access { may_grant: closure.is_none(), may_wait, may_hold: effect == Effect::Hold };
        match (decide(&mut self.ledger, pod, nodes, access, now), closure) {
            (Outcome::Wait, _) => Step::Park,
            (Outcome::Closed, Some(closure)) => closed(closure, may_wait),
            // Even a bound claim takes an attachment slot, and the leader alone knows those on offer.
            (Outcome::Decided(_), Some(Closure::Elsewhere(Some(leader))))
                if self.ledger.has_attach_limits() =>
            {
                Step::Answer(Err(Denial::Elsewhere(Some(leader))), None)
            }
            (outcome, _) => Step::Answer(Ok(outcome), None),
        }
    }

    /// Records a filter's decision, and adds the way to undo it.
    fn note_filter(
        &mut self,
        step: Step<Outcome<Verdicts>>,
        pod: &Pod,
        nodes: usize,
    ) -> Step<Outcome<Verdicts>> {
        let Step::Answer(answer, _) = step else { return step };
        let (passed, refusals) = match &answer {
            Ok(Outcome::Decided(verdicts)) => (verdicts.passed(), verdicts.reasons().to_vec()),
            Ok(Outcome::Failed(reason)) => (0, vec![(reason.clone(), nodes)]),
            Err(denial @ Denial::Unavailable(_)) => (0, vec![(denial.reason(), nodes)]),
            _ => return Step::Answer(answer, None),
        };
        self.record(Decision { at: self.clock.now(), pod: pod.name.clone(), passed, refusals });
        Step::Answer(answer, (passed > 0).then(|| Remove::Offer(pod.clone())))
    }
}

fn closed<T>(closure: Closure, may_wait: bool) -> Step<T> {
    let denial = match closure {
        Closure::Starting(_) if may_wait => return Step::Park,
        Closure::Starting(why) | Closure::Doubt(why) => Denial::Unavailable(why),
        Closure::Elsewhere(leader) => Denial::Elsewhere(leader),
    };
    Step::Answer(Err(denial), None)
}
