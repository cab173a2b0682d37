//! The actor's address, with the metering that every message goes through.
//!
//! actix puts no real bound on a mailbox. Requests are bounded by the `Service`, and each may be followed by one
//! `Remove`. Every other sender waits until its message is handled, so it has one in the mailbox at most and no
//! event is ever dropped. Sending fails only while the process is stopping, when nothing can be done about it.

use std::sync::Arc;

use actix::{Actor, Addr, Arbiter};
use headroom_ledger::Time;
use tokio::sync::{oneshot, watch};

use super::actor::{Caller, ReservationActor, Signals};
use super::messages::{Calibrate, FilterAndScore, Inspect, NAMES, Narrow, Remove, Update};
use crate::core::{Core, Event, Facts, Request, Standing, Undo};
use crate::meter::Meter;
use crate::metrics::Metrics;

#[derive(Clone)]
pub(crate) struct Mailbox {
    address: Addr<ReservationActor>,
    pub meter: Arc<Meter>,
    /// The core's standing as of its last message.
    pub standing: watch::Receiver<Standing>,
    pub signals: Arc<Signals>,
}

impl Mailbox {
    /// Starts the actor on a thread of its own, away from TLS and JSON.
    pub fn start(actor: ReservationActor, metrics: &Metrics) -> Self {
        let (standing, signals) = actor.subscribe();
        let address = ReservationActor::start_in_arbiter(&Arbiter::new().handle(), |_| actor);
        Self { address, meter: Meter::new(metrics, "reservation", &NAMES), standing, signals }
    }

    pub fn ask(&self, request: Request, caller: Caller) {
        let ticket = self.meter.ticket();
        match request {
            Request::Filter(_)
            | Request::Preempt(_)
            | Request::Admit(..)
            | Request::Classify(_)
            | Request::Reserve { .. } => {
                self.address.do_send(FilterAndScore { request, caller, ticket });
            }
            Request::Prioritize(_) | Request::Narrow { .. } => {
                self.address.do_send(Narrow { request, caller, ticket })
            }
        }
    }

    pub fn remove(&self, undo: Undo) {
        self.address.do_send(Remove { undo, ticket: self.meter.ticket() });
    }

    pub async fn calibrate(&self, facts: Facts) {
        let _ = self.address.send(Calibrate { facts, ticket: self.meter.ticket() }).await;
    }

    pub async fn update(&self, event: Event) {
        let _ = self.address.send(Update { event, ticket: self.meter.ticket() }).await;
    }

    /// Has `look` run in the actor, unless the receiver has been dropped by then.
    pub fn inspect<R: Send + 'static>(
        &self,
        look: impl FnOnce(&Core, Time) -> R + Send + 'static,
    ) -> oneshot::Receiver<R> {
        let (sender, receiver) = oneshot::channel();
        let look = Box::new(move |core: &Core, now| {
            if !sender.is_closed() {
                let _ = sender.send(look(core, now));
            }
        });
        self.address.do_send(Inspect { look, ticket: self.meter.ticket() });
        receiver
    }
}
