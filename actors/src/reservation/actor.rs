//! The actor gives the core its messages and the time, and passes its effects on. It decides nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use actix::{Actor, AsyncContext, Context};
use headroom_cluster::escape::printable;
use headroom_ledger::{HoldState, Time};
use prometheus_client::metrics::gauge::Gauge;
use slog::{Logger, info, warn};
use tokio::sync::{Notify, OwnedSemaphorePermit, mpsc, oneshot, watch};

use crate::clock::Clock;
use crate::core::{
    Answer, Core, Denial, Effect, Errand, Event, Finding, Message, Request, RequestId, Role, Standing, Undo,
};
use crate::metrics::Metrics;

const TICK: Duration = Duration::from_millis(100);

/// What a caller is sent.
pub(crate) struct Reply {
    pub answer: Result<Answer, Denial>,
    /// To be sent back in a `Remove` if the caller goes without taking the answer.
    pub undo: Option<Undo>,
}

/// The way back to a caller.
pub(crate) struct Caller {
    pub reply: oneshot::Sender<Reply>,
    /// The request is parked until then at most.
    pub wait_until: Time,
    /// Counts the request against the limit while it is in the mailbox. One that then waits for the API server
    /// costs the actor nothing, and must not get others shed.
    pub permit: OwnedSemaphorePermit,
}

/// What passes between the actor and others without going through its mailbox, which may be full.
#[derive(Debug, Default)]
pub(crate) struct Signals {
    /// Becomes `Event::WakeUpOwed` at the next tick.
    pub wake_up_owed: AtomicBool,
    /// Notified on `Effect::Resigned`.
    pub resigned: Notify,
}

pub(crate) struct ReservationActor {
    core: Core,
    clock: Clock,
    /// Those whose requests the core has not answered yet.
    callers: BTreeMap<RequestId, oneshot::Sender<Reply>>,
    requests_taken: u64,
    /// A copy for probes and background tasks, which must not depend on the mailbox.
    standing: watch::Sender<Standing>,
    /// The core sends few at a time: one for each open request, and one of each other kind or watch.
    errands: mpsc::UnboundedSender<Errand>,
    signals: Arc<Signals>,
    hold_gauges: [(HoldState, Gauge); 4],
    metrics: Metrics,
    /// For changes of role.
    log: Logger,
    pin_log: Logger,
}

impl ReservationActor {
    pub fn new(
        core: Core,
        clock: Clock,
        errands: mpsc::UnboundedSender<Errand>,
        metrics: &Metrics,
        log: Logger,
        pin_log: Logger,
    ) -> Self {
        Self {
            standing: watch::Sender::new(core.standing().clone()),
            core,
            clock,
            callers: BTreeMap::new(),
            requests_taken: 0,
            errands,
            signals: Arc::default(),
            hold_gauges: metrics.hold_gauges(),
            metrics: metrics.clone(),
            log,
            pin_log,
        }
    }

    pub(super) fn subscribe(&self) -> (watch::Receiver<Standing>, Arc<Signals>) {
        (self.standing.subscribe(), self.signals.clone())
    }

    /// Gives the core a request, unless its caller has gone while it was in the mailbox.
    pub(super) fn take_request(&mut self, request: Request, Caller { reply, wait_until, permit }: Caller) {
        drop(permit);
        if reply.is_closed() {
            return;
        }
        self.requests_taken += 1;
        let id = RequestId(self.requests_taken);
        self.callers.insert(id, reply);
        self.take(Message::Request { id, request, wait_until });
    }

    /// Gives the core a message, and returns the time at which it did.
    pub(super) fn take(&mut self, message: Message) -> Time {
        let now = self.clock.now();
        // First, or the message might win space for a parked request that nobody waits for.
        let gone: Vec<_> = self.callers.extract_if(.., |_, caller| caller.is_closed()).collect();
        for (id, _) in gone {
            self.step(Message::Abandon(id), now);
        }
        self.step(message, now);
        now
    }

    /// The core as it is now, for a look.
    pub(super) fn advanced(&mut self) -> (&Core, Time) {
        let now = self.take(Message::Advance);
        (&self.core, now)
    }

    fn tick(&mut self) {
        if self.signals.wake_up_owed.swap(false, Ordering::Relaxed) {
            self.take(Message::Update(Event::WakeUpOwed));
        }
        self.take(Message::Tick);
        self.publish_guard();
        let observed = &self.metrics.observed_pins;
        observed.inc_by(self.core.audit().tally().observed_pins - observed.get());
    }

    fn report(&self, finding: &Finding) {
        match finding {
            Finding::Unasked(pin) => {
                self.metrics.unasked_pins.inc();
                warn!(self.pin_log, "a claim was placed without asking Headroom: run `headroom doctor`";
                    "claim" => %pin.claim.escape_debug(), "node" => %pin.node.escape_debug());
            }
            Finding::Misplaced(pin, reason) => {
                self.metrics.misplaced_claims.inc();
                info!(self.pin_log, "enforcing would have refused a claim";
                    "claim" => %pin.claim.escape_debug(), "reason" => %printable(&reason.message));
            }
        }
    }

    fn publish_guard(&self) {
        let ledger = self.core.ledger();
        let was_relied_on = self.metrics.guard_relied_on.set(ledger.relies_on_guard().into()) == 1;
        let counted = self.metrics.unguarded_pins.get();
        self.metrics.unguarded_pins.inc_by(ledger.unguarded_pins() - counted);
        if was_relied_on && counted < ledger.unguarded_pins() {
            warn!(
                self.pin_log,
                "a pin did not come through the guard, so offers count until they settle: \
                check the ValidatingWebhookConfiguration, and that the API server can reach it"
            );
        }
    }

    fn step(&mut self, message: Message, now: Time) {
        let mut unclaimed = Vec::new();
        for effect in self.core.handle(message, now) {
            match effect {
                Effect::Answer { to, answer, undo } => {
                    unclaimed.extend(self.answer(to, Reply { answer, undo }))
                }
                Effect::StandingChanged => self.publish_standing(),
                Effect::Resigned => self.signals.resigned.notify_waiters(),
                Effect::Report(finding) => self.report(&finding),
                // It fails only while the process is stopping.
                Effect::Errand(errand) => drop(self.errands.send(errand)),
            }
        }
        for undo in unclaimed {
            self.step(Message::Remove(undo), now);
        }
        for (state, gauge) in &self.hold_gauges {
            gauge.set(self.core.ledger().hold_count(*state) as i64);
        }
        self.metrics.stuck_resizes.set(self.core.ledger().stuck_resizes().len() as i64);
    }

    /// Returns what takes the answer back, if its caller has gone.
    fn answer(&mut self, request: RequestId, reply: Reply) -> Option<Undo> {
        match self.callers.remove(&request) {
            Some(caller) => caller.send(reply).err()?.undo,
            None => reply.undo,
        }
    }

    fn publish_standing(&mut self) {
        let earlier = self.standing.send_replace(self.core.standing().clone()).role;
        match &self.core.standing().role {
            Role::Leader { .. } if !matches!(earlier, Role::Leader { .. }) => {
                info!(self.log, "became the leader")
            }
            role @ Role::Follower { leader: Some(leader) } if *role != earlier => {
                info!(self.log, "following"; "leader" => &**leader);
            }
            _ => {}
        }
    }
}

impl Actor for ReservationActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.tick();
        context.run_interval(TICK, |actor, _| actor.tick());
    }
}
