//! Metering for mailboxes. actix has no depth to read, so each message carries a ticket that counts it.

use std::sync::Arc;
use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;

use crate::load::{LastMinute, Load};
use crate::metrics::Metrics;

/// The figures of one actor's mailbox.
#[derive(Debug)]
pub(crate) struct Meter {
    depth: Gauge,
    queued: Histogram,
    handling: Histogram,
    /// By the message's name.
    handled: Vec<(&'static str, Counter)>,
    last_minute: LastMinute,
    pub timeouts: Counter,
    pub rejections: Counter,
}

impl Meter {
    /// `messages` are the names that [`Ticket::measure`] will be given.
    pub fn new(metrics: &Metrics, actor: &str, messages: &[&'static str]) -> Arc<Self> {
        let label = [("actor", actor.to_owned())];
        let counter =
            |name: &str| metrics.messages.get_or_create_owned(&[label[0].clone(), ("kind", name.into())]);
        Arc::new(Self {
            depth: metrics.depth.get_or_create_owned(&label),
            queued: metrics.queued.get_or_create_owned(&label),
            handling: metrics.handling.get_or_create_owned(&label),
            handled: messages.iter().map(|&name| (name, counter(name))).collect(),
            last_minute: LastMinute::new(Instant::now()),
            timeouts: metrics.timeouts.get_or_create_owned(&label),
            rejections: metrics.rejections.get_or_create_owned(&label),
        })
    }

    pub fn load(&self) -> Load {
        Load {
            depth: self.depth.get(),
            seconds: self.last_minute.seconds(Instant::now()),
            timeouts: self.timeouts.get(),
            rejections: self.rejections.get(),
        }
    }

    /// For a message that is about to be sent.
    pub fn ticket(self: &Arc<Self>) -> Ticket {
        self.depth.inc();
        Ticket { meter: self.clone(), sent: Instant::now() }
    }
}

/// Counts one message as being in the mailbox, until it is handled or dropped.
pub(crate) struct Ticket {
    meter: Arc<Meter>,
    sent: Instant,
}

impl Ticket {
    /// Runs the message's handler, and records how long the message waited and how long that took.
    pub fn measure<R>(self, message: &str, handle: impl FnOnce() -> R) -> R {
        let begun = Instant::now();
        let reply = handle();
        let (queued, handling) = (begun.duration_since(self.sent), begun.elapsed());
        self.meter.queued.observe(queued.as_secs_f64());
        self.meter.handling.observe(handling.as_secs_f64());
        self.meter.last_minute.record(begun, queued, handling);
        if let Some((_, handled)) = self.meter.handled.iter().find(|(name, _)| *name == message) {
            handled.inc();
        }
        reply
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.meter.depth.dec();
    }
}
