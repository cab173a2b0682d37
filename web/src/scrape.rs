//! The text of `/metrics`. It is sent in parts: whole, the gauges of 5,000 pools would take 6 MiB of buffers.

use std::fmt;
use std::time::{Duration, Instant};

use actix_web::HttpResponse;
use actix_web::body::{BodyStream, BoxBody};
use actix_web::web::{Bytes, Data};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use headroom_actors::Service;
use headroom_ledger::view::PoolView;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::answer::Answer;
use crate::shared::Shared;

const PREFIX: &str = "headroom";

/// A scrape goes without the remaining pools rather than wait longer for the actor in all.
const POOLS_TIMEOUT: Duration = Duration::from_secs(2);

const POOLS_PER_PART: usize = 128;

pub(crate) async fn metrics(shared: Data<Shared>) -> HttpResponse {
    let (service, mut registry) = (&shared.service, Registry::with_prefix(PREFIX));
    service.metrics().register(&mut registry, &service.standing(), service.clock().now());
    shared.telemetry.register(&mut registry);
    let pools = stream::iter(shared.pool_metrics.then(|| service.clone())).flat_map(pool_slices);
    let pools = pools.enumerate().map(|(part, pools)| encode_pools(pools, part == 0));
    let parts = stream::iter([encode(&registry)]).chain(pools).map_ok(Bytes::from);
    let head = Answer::ok("text/plain; version=0.0.4; charset=utf-8", "").into_response();
    head.set_body(BoxBody::new(BodyStream::new(parts)))
}

/// No slice is empty.
fn pool_slices(service: Service) -> impl Stream<Item = Vec<PoolView>> {
    let slices = stream::unfold((service, 0, POOLS_TIMEOUT), async |(service, start, patience)| {
        let (end, asked) = (start + POOLS_PER_PART, Instant::now());
        let read = service.inspect(move |ledger, _| {
            (start < ledger.pool_positions()).then(|| ledger.pool_views(start..end))
        });
        let pools = tokio::time::timeout(patience, read).await.ok()?.ok()??;
        Some((pools, (service, end, patience.checked_sub(asked.elapsed())?)))
    });
    slices.filter(|pools| std::future::ready(!pools.is_empty()))
}

fn encode(registry: &Registry) -> Result<String, fmt::Error> {
    let mut text = String::new();
    prometheus_text::encode(&mut text, registry).map(|()| text)
}

fn encode_pools(pools: Vec<PoolView>, is_first: bool) -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix(PREFIX);
    registry.register_collector(Box::new(PoolGauges(pools)));
    // A family has its HELP and TYPE lines only once.
    Ok(encode(&registry)?
        .split_inclusive('\n')
        .skip_while(|line| !is_first && line.starts_with('#'))
        .collect())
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
