//! The actors' metrics.

use std::sync::atomic::AtomicU64;

use headroom_cluster::Kind;
use headroom_ledger::{Cause, HoldState};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use slog::{Logger, warn};

use crate::core::{Mode, Role, Standing, WatchState};

type Label = [(&'static str, String); 1];
type Histograms = Family<Label, Histogram, fn() -> Histogram>;

/// Buckets from 10 µs to 5 s.
pub fn latency_histogram() -> Histogram {
    Histogram::new(exponential_buckets(1e-5, 2.0, 20))
}

/// Cheap to clone: every clone counts into the same series.
#[derive(Debug, Clone)]
pub struct Metrics {
    pub(crate) depth: Family<Label, Gauge>,
    pub(crate) queued: Histograms,
    pub(crate) handling: Histograms,
    pub(crate) messages: Family<[(&'static str, String); 2], Counter>,
    pub(crate) timeouts: Family<Label, Counter>,
    pub(crate) rejections: Family<Label, Counter>,
    pub(crate) guard_relied_on: Gauge,
    pub(crate) unguarded_pins: Counter,
    pub(crate) unasked_pins: Counter,
    pub(crate) observed_pins: Counter,
    pub(crate) misplaced_claims: Counter,
    holds: Family<Label, Gauge>,
    pub(crate) stuck_resizes: Gauge,
    unreadable: Family<Label, Counter>,
    refusals: Family<Label, Counter>,
}

impl Metrics {
    pub(crate) fn new(kinds: &[&Kind]) -> Self {
        let metrics = Self {
            depth: Family::default(),
            queued: Family::new_with_constructor(latency_histogram),
            handling: Family::new_with_constructor(latency_histogram),
            messages: Family::default(),
            timeouts: Family::default(),
            rejections: Family::default(),
            guard_relied_on: Gauge::default(),
            unguarded_pins: Counter::default(),
            unasked_pins: Counter::default(),
            observed_pins: Counter::default(),
            misplaced_claims: Counter::default(),
            holds: Family::default(),
            stuck_resizes: Gauge::default(),
            unreadable: Family::default(),
            refusals: Family::default(),
        };
        // A series that starts at zero lets `increase()` see its first event.
        Cause::ALL.into_iter().for_each(|cause| metrics.count_refusals(cause, 0));
        for kind in kinds {
            metrics.unreadable.get_or_create_owned(&[("kind", kind.plural.into())]);
        }
        metrics
    }

    /// Counts nodes refused for a cause.
    pub fn count_refusals(&self, cause: Cause, nodes: usize) {
        self.refusals.get_or_create(&[("reason", cause.code())]).inc_by(nodes as u64);
    }

    /// How often an object of this kind, by its plural, has been left out since the start.
    pub fn unreadable(&self, kind: &str) -> u64 {
        self.unreadable.get(&[("kind", kind.into())]).map_or(0, |count| count.get())
    }

    /// Logs and counts an object that is left out. `kind` is its plural.
    pub(crate) fn report_unreadable(&self, log: &Logger, kind: &str, name: &str, why: &str) {
        self.unreadable.get_or_create(&[("kind", kind.into())]).inc();
        warn!(log, "an object cannot be read and is left out"; "kind" => kind, "name" => name, "error" => why);
    }

    pub(crate) fn hold_gauges(&self) -> [(HoldState, Gauge); 4] {
        HoldState::ALL.map(|state| (state, self.holds.get_or_create_owned(&[("state", state.name().into())])))
    }

    /// Adds the series to a registry that is made for one scrape.
    pub fn register(&self, registry: &mut Registry, standing: &Standing, now: headroom_ledger::Time) {
        let this = self.clone();
        registry.register("mailbox_depth", "Messages waiting for an actor or being handled", this.depth);
        registry.register("mailbox_queued_seconds", "Time that messages waited", this.queued);
        registry.register("mailbox_handling_seconds", "Time that handling a message took", this.handling);
        registry.register("mailbox_messages", "Messages handled", this.messages);
        registry.register("mailbox_timeouts", "Requests not answered by their deadline", this.timeouts);
        registry.register(
            "mailbox_rejections",
            "Requests shed because the mailbox was full",
            this.rejections,
        );
        registry.register("holds", "Live holds", this.holds);
        registry.register("stuck_resizes", "Claims whose growth cannot happen", this.stuck_resizes);
        registry.register(
            "unreadable_objects",
            "Objects left out because they cannot be read",
            this.unreadable,
        );
        registry.register(
            "guard_relied_on",
            "Whether old offers are left to the guard",
            this.guard_relied_on,
        );
        registry.register(
            "unguarded_pins",
            "Pins that should have come through the guard and did not",
            this.unguarded_pins,
        );
        registry.register("unasked_pins", "Pins of claims whose pod no filter had passed", this.unasked_pins);
        registry.register("observed_pins", "Pins that observe mode has judged", this.observed_pins);
        registry.register(
            "misplaced_claims",
            "Claims that went where enforcing would have refused them",
            this.misplaced_claims,
        );
        let observing = Gauge::<i64>::default();
        observing.set((standing.mode == Mode::Observe).into());
        registry.register("observing", "Whether it runs in observe mode, and so refuses nothing", observing);
        registry.register("refusals", "Nodes refused by filter", this.refusals);

        let synced = Family::<Label, Gauge>::default();
        let staleness = Family::<Label, Gauge<f64, AtomicU64>>::default();
        for watch in standing.watches.iter().filter(|watch| standing.is_needed(watch)) {
            if !matches!(watch.state, WatchState::Off { .. }) {
                let (label, stale_for) = ([("kind", watch.kind.plural.to_owned())], watch.stale_for(now));
                let current = matches!(watch.state, WatchState::Live { .. }) && stale_for.is_zero();
                synced.get_or_create(&label).set(current.into());
                staleness.get_or_create(&label).set(stale_for.as_secs_f64());
            }
        }
        registry.register("watcher_synced", "Whether a kind is listed and being watched", synced);
        registry.register("watcher_staleness_seconds", "How long a kind's watch has been broken", staleness);
        let leader = Gauge::<i64>::default();
        leader.set(matches!(standing.role, Role::Leader { until } if now < until).into());
        registry.register("leader", "Whether this replica is the one that grants", leader);
    }
}
