//! The rows of a service that the real API server feeds: its memory, and how soon it is ready.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use kube::Client;
use kube::api::ListParams;
use serde::Deserialize;

use super::args::{Args, Row};
use crate::cluster::kinds::{KINDS, Kind};
use crate::cluster::shape::Shape;
use crate::cluster::store::Store;
use crate::load::{Load, Workload};
use crate::progress::progress;
use crate::report::{Figure, Limit, Report, Target};
use crate::runtime::block_on;
use crate::service::{Service, Source};

/// As Headroom's.
const PAGE_SIZE: u32 = 250;

pub fn measure(args: &Args, seed: u64, report: &mut Report) -> Result<()> {
    let usual = Shape { pending: args.rounds, ..Shape::usual(seed, args.nodes) };
    if args.wants(Row::Memory) {
        let bar = progress(&format!("starting a control plane and Headroom on {}", size(usual)), 0);
        let service = Service::start(usual, Source::ApiServer)?;
        drop(bar);
        memory(service, usual, 40, report)?;
    }
    if args.wants(Row::MemoryLarge) {
        let large = Shape { volumes: args.claims, ..usual };
        memory(start_timed(large, report)?, large, 100, report)?;
    }
    Ok(())
}

fn size(shape: Shape) -> String {
    format!("{} nodes and {} bound claims", shape.nodes, shape.volumes)
}

/// The lists are fetched before the start and after it, so that a steady drift cancels.
fn start_timed(shape: Shape, report: &mut Report) -> Result<Service> {
    let _bar = progress(&format!("starting a control plane and Headroom on {}", size(shape)), 0);
    let store = Store::api_server(shape)?;
    let client = block_on(store.client())?;
    let before = block_on(fetch_lists(&client))?;
    let began = Instant::now();
    let service = Service::start_on(shape, Some(store))?;
    let to_ready = Figure::Seconds(began.elapsed().as_secs_f64());
    let fetching = Figure::Seconds((before + block_on(fetch_lists(&client))?).as_secs_f64() / 2.0);
    let name = format!("start to ready, {}", size(shape));
    report.judge(Target::ratio(name, to_ready, "fetching the lists", fetching, Limit::AtMost(1.5)));
    Ok(service)
}

/// Fetches every kind at once, and reads nothing of a page but where the next begins.
async fn fetch_lists(client: &Client) -> Result<Duration> {
    #[derive(Deserialize)]
    struct Page {
        metadata: Continuation,
    }
    #[derive(Deserialize)]
    struct Continuation {
        r#continue: Option<String>,
    }
    let fetch = async |kind: &Kind| {
        let mut parameters = ListParams::default().limit(PAGE_SIZE);
        loop {
            let page: Page = client.request(kube::core::Request::new(kind.path()).list(&parameters)?).await?;
            parameters.continue_token = page.metadata.r#continue.filter(|token| !token.is_empty());
            if parameters.continue_token.is_none() {
                return anyhow::Ok(());
            }
        }
    };
    let began = Instant::now();
    try_join_all(KINDS.iter().map(fetch)).await?;
    Ok(began.elapsed())
}

fn memory(mut service: Service, shape: Shape, limit_mebibytes: u64, report: &mut Report) -> Result<()> {
    let mut resident_bytes = 0;
    for workload in [Workload::Reservations, Workload::Names] {
        let mut run = Load::closed(workload, shape.pending).run(&mut service, shape.seed)?;
        resident_bytes = resident_bytes.max(run.resident()?.value() as u64);
        run.name += &format!(", API server with {} claims", shape.volumes);
        report.runs.push(run);
    }
    let name = format!("resident memory, {}", size(shape));
    report.judge(Target::absolute(name, Figure::Bytes(resident_bytes), Figure::Bytes(limit_mebibytes << 20)));
    service.check_for_leaks()
}
