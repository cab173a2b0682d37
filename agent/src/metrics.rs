//! What the agent tells Prometheus.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    registry: Registry,
    commands: Family<Labels<2>, Counter>,
    command_seconds: Family<Labels<1>, Histogram, fn() -> Histogram>,
    reconciles: Family<Labels<2>, Counter>,
    pub queue_depth: Gauge,
    pub invalid_filters: Gauge,
    pub last_scan: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("headroom_agent"),
            commands: Family::default(),
            command_seconds: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.01, 2.0, 14))
            }),
            reconciles: Family::default(),
            queue_depth: Gauge::default(),
            invalid_filters: Gauge::default(),
            last_scan: Gauge::default(),
        };
        let registry = &mut metrics.registry;
        registry.register("commands", "Commands run", metrics.commands.clone());
        registry.register("command_seconds", "Time that commands took", metrics.command_seconds.clone());
        registry.register("reconciles", "Passes over a resource, and scans", metrics.reconciles.clone());
        registry.register("queue_depth", "Passes waiting for their turn", metrics.queue_depth.clone());
        registry.register("invalid_filters", "Invalid BlockDeviceFilters", metrics.invalid_filters.clone());
        registry.register("last_scan_timestamp_seconds", "The last good scan", metrics.last_scan.clone());
        metrics
    }

    pub fn count_command(&self, command: &'static str, outcome: &'static str, took: Duration) {
        self.commands.get_or_create(&[("command", command), ("outcome", outcome)]).inc();
        self.command_seconds.get_or_create(&[("command", command)]).observe(took.as_secs_f64());
    }

    pub fn count_pass(&self, kind: &'static str, outcome: &'static str) {
        self.reconciles.get_or_create(&[("kind", kind), ("outcome", outcome)]).inc();
    }

    pub fn encode(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        Ok(text)
    }
}
