//! Metering for mailboxes. actix has no depth to read, so each message carries a ticket that counts it.

use std::sync::Arc;
use std::time::Instant;

use actix::Message;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;

use crate::Metrics;
use crate::pulse::{Load, Pulse};

#[derive(Debug)]
pub(crate) struct Meter {
    depth: Gauge,
    queued: Histogram,
    handling: Histogram,
    messages: Vec<(&'static str, Counter)>,
    pulse: Pulse,
    pub timeouts: Counter,
    pub rejections: Counter,
}

impl Meter {
    pub fn new(metrics: &Metrics, actor: &str, kinds: &[&'static str]) -> Arc<Self> {
        let label = [("actor", actor.to_owned())];
        let counter =
            |kind: &str| metrics.messages.get_or_create_owned(&[label[0].clone(), ("kind", kind.into())]);
        Arc::new(Self {
            depth: metrics.depth.get_or_create_owned(&label),
            queued: metrics.queued.get_or_create_owned(&label),
            handling: metrics.handling.get_or_create_owned(&label),
            messages: kinds.iter().map(|&kind| (kind, counter(kind))).collect(),
            pulse: Pulse::new(Instant::now()),
            timeouts: metrics.timeouts.get_or_create_owned(&label),
            rejections: metrics.rejections.get_or_create_owned(&label),
        })
    }

    pub fn load(&self) -> Load {
        Load {
            depth: self.depth.get(),
            seconds: self.pulse.last_minute(Instant::now()),
            timeouts: self.timeouts.get(),
            rejections: self.rejections.get(),
        }
    }

    pub fn wrap<M: Handled<A>, A>(self: &Arc<Self>, message: M) -> Metered<M, M::Reply> {
        self.depth.inc();
        Metered {
            message,
            ticket: Ticket { meter: self.clone(), sent: Instant::now() },
            reply: Default::default(),
        }
    }
}

/// A message that actor `A` handles in one synchronous step.
pub(crate) trait Handled<A>: Send + 'static {
    /// Its name in `headroom_mailbox_messages_total`.
    const KIND: &'static str;
    type Reply: Send + 'static;

    fn handle(self, actor: &mut A) -> Self::Reply;
}

struct Ticket {
    meter: Arc<Meter>,
    sent: Instant,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.meter.depth.dec();
    }
}

pub(crate) struct Metered<M, R> {
    message: M,
    ticket: Ticket,
    reply: std::marker::PhantomData<fn() -> R>,
}

impl<M, R: 'static> Message for Metered<M, R> {
    type Result = R;
}

impl<M, R> Metered<M, R> {
    /// Handles the message, and then calls `afterwards` within the time that is measured.
    pub fn deliver<A>(self, actor: &mut A, afterwards: impl FnOnce(&mut A)) -> R
    where
        M: Handled<A, Reply = R>,
    {
        let (meter, begun) = (&self.ticket.meter, Instant::now());
        let reply = self.message.handle(actor);
        afterwards(actor);
        let (queued, handling) = (begun.duration_since(self.ticket.sent), begun.elapsed());
        meter.queued.observe(queued.as_secs_f64());
        meter.handling.observe(handling.as_secs_f64());
        meter.pulse.record(begun, queued, handling);
        if let Some((_, counter)) = meter.messages.iter().find(|(kind, _)| *kind == M::KIND) {
            counter.inc();
        }
        reply
    }
}
