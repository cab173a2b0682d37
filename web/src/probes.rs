//! The probe port: `/healthz`, `/readyz` and `/metrics`. It has its own thread, and needs no answer from the
//! actor but for the per-pool gauges, so it goes on answering under overload.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use headroom_ledger::view::PoolView;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::answer::Answer;
use crate::server::Shared;

/// A scrape goes without the pools rather than wait longer.
const POOLS_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) async fn handle(request: HttpRequest, shared: Data<Arc<Shared>>) -> HttpResponse {
    let service = &shared.service;
    let answer = match request.path() {
        "/healthz" => Answer::text("ok"),
        "/readyz" if shared.is_stopping() => Answer::unavailable("stopping"),
        "/readyz" => service
            .standing()
            .why_unready(service.clock().now())
            .map_or(Answer::text("ok"), Answer::unavailable),
        "/metrics" => metrics(&shared).await,
        _ => Answer::error(StatusCode::NOT_FOUND, "not found"),
    };
    answer.into_response()
}

async fn metrics(shared: &Shared) -> Answer {
    let service = &shared.service;
    let mut registry = Registry::with_prefix("headroom");
    if shared.pool_metrics
        && let Ok(Ok(pools)) = tokio::time::timeout(POOLS_TIMEOUT, service.pools()).await
    {
        registry.register_collector(Box::new(PoolGauges(pools)));
    }
    service.metrics().register(&mut registry, &service.standing(), service.clock().now());
    shared.telemetry.register(&mut registry);
    let mut text = String::new();
    match prometheus_text::encode(&mut text, &registry) {
        Ok(()) => Answer::ok("text/plain; version=0.0.4; charset=utf-8", text),
        Err(error) => Answer::error(StatusCode::INTERNAL_SERVER_ERROR, error),
    }
}

#[derive(Debug)]
struct PoolGauges(Vec<PoolView>);

impl Collector for PoolGauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut family =
            encoder.encode_descriptor("pool_bytes", "A pool's space, by part", None, MetricType::Gauge)?;
        for pool in &self.0 {
            // A pool that several nodes share is one series, so that sums stay right.
            let node = if let [node] = &pool.nodes[..] { node } else { "" };
            let parts = [
                ("total", pool.total),
                ("volumes", pool.volumes),
                ("unaccounted", pool.unaccounted),
                ("held", pool.held),
                ("available", pool.available),
            ];
            for (part, bytes) in parts {
                family
                    .encode_family(&[("pool", &*pool.name), ("node", node), ("part", part)])?
                    .encode_gauge(&bytes)?;
            }
        }
        Ok(())
    }
}
