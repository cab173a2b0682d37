//! The `ReservationActor`: the one owner of the ledger. Each message is one whole, synchronous decision.

mod messages;
mod requests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use actix::{Actor, Addr, AsyncContext, Context, Handler, MessageResult};
use headroom_ledger::{HoldState, Id, Ledger, Reason, Time};
pub(crate) use messages::{Calibrate, Inspect, Remove, Update};
use prometheus_client::metrics::gauge::Gauge;
use requests::Parked;
pub(crate) use requests::{FilterAndScore, Narrow, PodRequest, Reply};
use tokio::sync::{Notify, mpsc, watch};

use crate::mailbox::{Handled, Meter, Metered};
use crate::standing::{Closure, Standing};
use crate::{Clock, Metrics};

/// How often parked requests and refused pods are looked at when no message comes.
const TICK: Duration = Duration::from_millis(100);
const SWEEP_EVERY: Duration = Duration::from_secs(30);
const DECISIONS_KEPT: usize = 100;

/// One answered filter request.
#[derive(Debug, Clone)]
pub struct Decision {
    pub at: Time,
    /// `namespace/name`.
    pub pod: Arc<str>,
    pub passed: usize,
    /// Each reason, and how many nodes it refused.
    pub refusals: Vec<(Reason, usize)>,
}

/// Asks for kube-scheduler to be woken.
#[derive(Debug, Default)]
pub(crate) struct WakeUp {
    pub now: Notify,
    /// A pod was refused without being judged, so it is owed another try once that is possible.
    pub owed: AtomicBool,
}

pub(crate) struct ReservationActor {
    pub ledger: Ledger,
    pub decisions: VecDeque<Decision>,
    clock: Clock,
    standing: Standing,
    /// A copy for probes and background tasks, which must not depend on the mailbox.
    published: watch::Sender<Standing>,
    parked: VecDeque<Parked>,
    /// The ledger's revision when the parked requests were last tried.
    parked_at_revision: u64,
    wake_up: Arc<WakeUp>,
    /// `None` for a snapshot, which has nothing newer to read.
    to_confirm: Option<mpsc::Sender<Arc<str>>>,
    hold_gauges: [(HoldState, Gauge); 4],
}

/// The actor's address, with the metering that every message goes through.
#[derive(Clone)]
pub(crate) struct Mailbox {
    address: Addr<ReservationActor>,
    pub meter: Arc<Meter>,
}

impl Mailbox {
    pub fn post<M: Handled<ReservationActor>>(&self, message: M) {
        self.address.do_send(self.meter.wrap(message));
    }

    /// Waits until the message is handled. Senders that do so have one message each in the mailbox, which is
    /// what bounds it without ever dropping an event. `None` means that the process is stopping.
    pub async fn send<M: Handled<ReservationActor>>(&self, message: M) -> Option<M::Reply> {
        self.address.send(self.meter.wrap(message)).await.ok()
    }

    pub async fn inspect<R: Send + 'static>(
        &self,
        look: impl FnOnce(&mut Ledger, Time) -> R + Send + 'static,
    ) -> Option<R> {
        self.send(Inspect(|actor: &mut ReservationActor, now| look(&mut actor.ledger, now))).await
    }
}

impl ReservationActor {
    /// Starts the actor on a thread of its own, away from TLS and JSON.
    pub fn spawn(
        ledger: Ledger,
        standing: Standing,
        (clock, metrics): (Clock, &Metrics),
        wake_up: Arc<WakeUp>,
        to_confirm: Option<mpsc::Sender<Arc<str>>>,
    ) -> (Mailbox, watch::Receiver<Standing>) {
        let (published, receiver) = watch::channel(standing.clone());
        let actor = Self {
            ledger,
            decisions: VecDeque::new(),
            clock,
            standing,
            published,
            parked: VecDeque::new(),
            parked_at_revision: 0,
            wake_up,
            to_confirm,
            hold_gauges: metrics.hold_gauges(),
        };
        let kinds = ["FilterAndScore", "Narrow", "Remove", "Calibrate", "Update", "Inspect"];
        let address = Self::start_in_arbiter(&actix::Arbiter::new().handle(), |_| actor);
        (Mailbox { address, meter: Meter::new(metrics, "reservation", &kinds) }, receiver)
    }

    fn after_message(&mut self) {
        if !self.parked.is_empty() && self.parked_at_revision != self.ledger.revision() {
            self.retry_parked();
        }
        for claim in self.ledger.take_claims_to_confirm() {
            match &self.to_confirm {
                // If the queue is full, the offer just lasts until its claim is bound or its TTL passes.
                Some(queue) => drop(queue.try_send(claim)),
                None => self.ledger.confirm(Id::of(&claim), true, self.clock.now(), self.clock.now()),
            }
        }
        for (state, gauge) in &self.hold_gauges {
            gauge.set(self.ledger.hold_count(*state) as i64);
        }
    }

    fn tick(&mut self) {
        let now = self.clock.now();
        self.ledger.set_reports_delayed(self.standing.stalest(now).is_some());
        self.ledger.advance(now);
        self.retry_parked();
        let closure = self.standing.closure(now);
        let is_served = matches!(closure, None | Some(Closure::Elsewhere(Some(_))));
        let owed = is_served && self.wake_up.owed.swap(false, Ordering::Relaxed);
        if owed | (is_served && self.ledger.should_wake(now)) {
            self.wake_up.now.notify_one();
        }
        self.after_message();
    }

    fn publish_standing(&mut self) {
        self.standing.attach_limits = self.ledger.has_attach_limits();
        if !self.standing.listed && self.standing.has_listed_all() {
            self.ledger.finish_listing(self.clock.now());
            self.standing.listed = true;
        }
        self.ledger.set_reports_delayed(self.standing.stalest(self.clock.now()).is_some());
        self.published.send_replace(self.standing.clone());
    }

    fn record(&mut self, decision: Decision) {
        self.decisions.truncate(DECISIONS_KEPT - 1);
        self.decisions.push_front(decision);
    }
}

impl Actor for ReservationActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.after_message();
        context.run_interval(TICK, |actor, _| actor.tick());
        context.run_interval(SWEEP_EVERY, |actor, _| actor.ledger.sweep(actor.clock.now()));
    }
}

impl<M: Handled<Self, Reply = R>, R: 'static> Handler<Metered<M, R>> for ReservationActor {
    type Result = MessageResult<Metered<M, R>>;

    fn handle(&mut self, message: Metered<M, R>, _: &mut Context<Self>) -> Self::Result {
        MessageResult(message.deliver(self, Self::after_message))
    }
}
