//! What the agent tells Prometheus.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::lvm::Inventory;

type PoolRatios = Family<[(&'static str, String); 2], Gauge<f64, AtomicU64>>;
type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    registry: Registry,
    commands: Family<Labels<2>, Counter>,
    command_seconds: Family<Labels<1>, Histogram, fn() -> Histogram>,
    reconciles: Family<Labels<2>, Counter>,
    pool_data: PoolRatios,
    pool_metadata: PoolRatios,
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
            pool_data: Family::default(),
            pool_metadata: Family::default(),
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
        registry.register(
            "thin_pool_data_used_ratio",
            "How full a pool's data is",
            metrics.pool_data.clone(),
        );
        registry.register(
            "thin_pool_metadata_used_ratio",
            "How full its metadata is",
            metrics.pool_metadata.clone(),
        );
        metrics
    }

    /// LVM gives no usage for a pool that is inactive. Its names have no character that needs escaping.
    pub fn set_thin_pools(&self, inventory: &Inventory) {
        self.pool_data.clear();
        self.pool_metadata.clear();
        for group in inventory.groups.iter().filter(|group| group.is_managed()) {
            for pool in group.pools().filter(|pool| pool.metadata_percent > 0.0) {
                let labels = [("vg", group.name.clone()), ("pool", pool.name.clone())];
                self.pool_data.get_or_create(&labels).set(pool.used as f64 / pool.size.max(1) as f64);
                self.pool_metadata.get_or_create(&labels).set(pool.metadata_percent / 100.0);
            }
        }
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
