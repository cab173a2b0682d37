//! The text of `/metrics`.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::web::Data;
use headroom_actors::Denial;
use headroom_cluster::escape::printable;
use headroom_ledger::view::PoolFigures;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use crate::answer::Answer;
use crate::budget::Budget;
use crate::error::RequestError;
use crate::limits;
use crate::outcome_gauges::{OutcomeGauges, gauges};
use crate::shared::Shared;

/// A scrape goes without the gauges that only the actor knows rather than wait longer for it.
const ACTOR_TIMEOUT: Duration = Duration::from_secs(2);

/// Room for the text is reserved at once, since a buffer of megabytes that grows may be copied, and then
/// exists twice. These are generous: room that is never written to costs no memory.
const TEXT_BYTES_WITHOUT_POOLS: usize = 256 << 10;
const TEXT_BYTES_PER_POOL: usize = 3 << 9;

pub(crate) async fn metrics(shared: Data<Shared>, budget: Data<Budget>) -> HttpResponse {
    let mut lease = budget.lease(0);
    if let Err(error) = lease.grow_to(limits::REPORT_MEMORY).await {
        return RequestError::Overloaded(error.into()).into_answer().into_response(lease);
    }
    let service = &shared.service;
    let is_listed = service.standing().listed;
    let pools = async { if shared.pool_metrics { service.pool_figures().await } else { Ok(Vec::new()) } };
    let (pools, outcomes) = tokio::join!(in_time(pools), in_time(OutcomeGauges::read(service)));
    let pools = pools.unwrap_or_default();
    let mut text = String::with_capacity(TEXT_BYTES_WITHOUT_POOLS + pools.len() * TEXT_BYTES_PER_POOL);

    let mut registry = Registry::with_prefix("headroom");
    service.metrics().register(&mut registry, &service.standing(), service.clock().now());
    shared.telemetry.register(&mut registry);
    registry.register("build_info", "The version", gauges("version", [(env!("CARGO_PKG_VERSION"), 1)]));
    if let Some(expiry) = shared.tls.as_ref().and_then(|tls| tls.expiry()) {
        let help = "When the serving certificate or its authority ends";
        registry.register("certificate_expiry_timestamp_seconds", help, ConstGauge::new(expiry));
    }
    // Before the first listing they would say that nothing is managed, and that nothing fits.
    if let Some(outcomes) = outcomes.filter(|_| is_listed) {
        outcomes.register(&mut registry);
    }
    if !pools.is_empty() {
        registry.register_collector(Box::new(PoolGauges(pools)));
    }
    if prometheus_text::encode(&mut text, &registry).is_err() {
        return HttpResponse::InternalServerError().finish();
    }
    Answer::ok("text/plain; version=0.0.4; charset=utf-8", text).into_response(lease)
}

/// `None` if the actor is too busy: the other metrics matter most just then.
async fn in_time<T>(reading: impl Future<Output = Result<T, Denial>>) -> Option<T> {
    tokio::time::timeout(ACTOR_TIMEOUT, reading).await.ok()?.ok()
}

/// The values of the labels `pool` and `node`. A pool that several nodes share is one series, so that sums stay right.
fn names_of(pool: &PoolFigures) -> (Cow<'_, str>, Cow<'_, str>) {
    let node = if let [node] = &pool.nodes[..] { node } else { "" };
    (printable(&pool.name), printable(node))
}

/// Writes each series straight from its pool, where a `Family` would first keep a copy of all their labels.
#[derive(Debug)]
struct PoolGauges(Vec<PoolFigures>);

impl PoolGauges {
    fn encode_family<const PARTS: usize>(
        &self,
        encoder: &mut DescriptorEncoder<'_>,
        name: &str,
        help: &str,
        parts_of: fn(&PoolFigures) -> [(&'static str, i64); PARTS],
    ) -> fmt::Result {
        let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for pool in &self.0 {
            let (name, node) = names_of(pool);
            for (part, bytes) in parts_of(pool) {
                family
                    .encode_family(&[("pool", &*name), ("node", &*node), ("part", part)])?
                    .encode_gauge(&bytes)?;
            }
        }
        Ok(())
    }

    fn encode_thin_usage(&self, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let help = "How much of a thin pool's real size is written";
        let mut family =
            encoder.encode_descriptor("thin_pool_data_used_ratio", help, None, MetricType::Gauge)?;
        for (pool, percent) in self.0.iter().filter_map(|pool| Some((pool, pool.thin_usage?))) {
            let (name, node) = names_of(pool);
            family
                .encode_family(&[("pool", &*name), ("node", &*node)])?
                .encode_gauge(&(f64::from(percent) / 100.0))?;
        }
        Ok(())
    }
}

impl Collector for PoolGauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        self.encode_family(&mut encoder, "pool_bytes", "A pool's space, by part", |pool| {
            [
                ("total", pool.total),
                ("volumes", pool.volumes),
                ("unaccounted", pool.unaccounted),
                ("held", pool.held),
                ("available", pool.available),
            ]
        })?;
        // As parts of `pool_bytes`, these would count twice in every sum over its parts.
        let help = "The parts of a pool's unaccounted space that have a name";
        self.encode_family(&mut encoder, "pool_unaccounted_bytes", help, |pool| {
            [("doubt", pool.doubt), ("thin-pools", pool.thin_pools)]
        })?;
        self.encode_thin_usage(&mut encoder)
    }
}
