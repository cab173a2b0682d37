//! The text of `/metrics`. It is sent in parts: whole, the gauges of 5,000 pools would take 6 MiB of buffers.

use std::fmt;
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::body::{BodyStream, BoxBody};
use actix_web::web::Bytes;
use headroom_ledger::view::PoolView;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::answer::Answer;
use crate::server::Shared;

const PREFIX: &str = "headroom";

/// A scrape goes without the pools rather than wait longer.
const POOLS_TIMEOUT: Duration = Duration::from_secs(2);

const POOLS_PER_PART: usize = 64;

pub(crate) async fn answer(shared: &Shared) -> HttpResponse {
    let (service, mut pools) = (&shared.service, Vec::new());
    if shared.pool_metrics
        && let Ok(Ok(all)) = tokio::time::timeout(POOLS_TIMEOUT, service.pools()).await
    {
        pools = all;
    }
    let mut registry = Registry::with_prefix(PREFIX);
    service.metrics().register(&mut registry, &service.standing(), service.clock().now());
    shared.telemetry.register(&mut registry);
    let parts = [encode(&registry)].into_iter().chain(pool_parts(pools)).map(|part| part.map(Bytes::from));
    let head = Answer::ok("text/plain; version=0.0.4; charset=utf-8", "").into_response();
    head.set_body(BoxBody::new(BodyStream::new(futures::stream::iter(parts))))
}

fn encode(registry: &Registry) -> Result<String, fmt::Error> {
    let mut text = String::new();
    prometheus_text::encode(&mut text, registry).map(|()| text)
}

fn pool_parts(pools: Vec<PoolView>) -> impl Iterator<Item = Result<String, fmt::Error>> {
    let (parts, mut pools) = (pools.len().div_ceil(POOLS_PER_PART), pools.into_iter());
    (0..parts).map(move |part| {
        let mut registry = Registry::with_prefix(PREFIX);
        registry.register_collector(Box::new(PoolGauges(pools.by_ref().take(POOLS_PER_PART).collect())));
        let text = encode(&registry)?;
        // A family has its HELP and TYPE lines only once.
        Ok(text.split_inclusive('\n').skip_while(|line| part > 0 && line.starts_with('#')).collect())
    })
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_parts_add_up_to_the_text_of_all_pools_at_once() {
        let pool = |index: usize| {
            let view = json!({
                "name": format!("vg\n# {index}"), "nodes": ["node"], "ready": true, "total": index, "volumes": 1,
                "unaccounted": 2, "reportedFree": 3, "spare": 4, "held": 5, "available": 6,
            });
            serde_json::from_value(view).unwrap()
        };
        for count in [1, POOLS_PER_PART, 2 * POOLS_PER_PART + 1] {
            let pools: Vec<PoolView> = (0..count).map(pool).collect();
            let mut whole = Registry::with_prefix(PREFIX);
            whole.register_collector(Box::new(PoolGauges(pools.clone())));
            assert_eq!(pool_parts(pools).collect::<Result<String, _>>(), encode(&whole));
        }
    }
}
