//! The time from a leader's SIGTERM to its successor's first grant, on the real API server.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use headroom_integration::{Authority, Headroom, Launch, MI, Signal, eventually};
use serde_json::json;

use crate::cluster::shape::{self, NAMESPACE, Shape};
use crate::cluster::store::Store;
use crate::flags::at_least;
use crate::progress::progress;
use crate::report::{Figure, Report, Target};
use crate::runtime::block_on;
use crate::workload::timing::median;
use crate::workload::truth::Truth;

const BUDGET: Duration = Duration::from_secs(2);

/// Short beside a handover, whose time it adds to.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Far past the time in which a Lease runs out: reaching it means that nobody takes over.
const HANDOVER_LIMIT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Args {
    /// Nodes, each with one volume group
    #[arg(long, default_value_t = 5000, value_parser = at_least(1))]
    nodes: usize,
    /// Bound claims in all, each with its volume [default: 4 for each node]
    #[arg(long, value_parser = at_least(0))]
    volumes: Option<usize>,
    /// Handovers, each to a newly started replica
    #[arg(long, default_value_t = 5, value_parser = at_least(1))]
    rounds: usize,
}

pub fn run(args: &Args, seed: u64, report: &mut Report) -> Result<()> {
    let usual = Shape::usual(seed, args.nodes);
    let shape = Shape { volumes: args.volumes.unwrap_or(usual.volumes), ..usual };
    let cluster = format!("{} nodes and {} bound claims", shape.nodes, shape.volumes);
    let bar = progress(&format!("handovers on {cluster}"), args.rounds);
    let (store, truth) = (Store::api_server(shape)?, Truth::of_shape(shape));
    // Without the pools' series, asking `/metrics` who leads costs the successor next to nothing.
    let config = json!({"namespace": NAMESPACE, "leader-election": true, "pool-metrics": false});
    let replica =
        Headroom::on_cluster(store.kubeconfig()).authority(&Authority::new()?).config(config).quiet();

    let mut leader = block_on(start(&replica))?;
    let mut times = Vec::new();
    for _ in 0..args.rounds {
        let follower = block_on(start(&replica))?;
        times.push(block_on(time_handover(&leader, &follower, &truth))?);
        leader = follower;
        bar.inc(1);
    }

    let slowest = times.iter().copied().max().context("nothing was timed")?;
    for (which, time) in [("median", median(times)?), ("slowest", slowest)] {
        let name = format!("handover after SIGTERM, {which} of {}, {cluster}", args.rounds);
        let (measured, budget) = (Figure::Seconds(time.as_secs_f64()), Figure::Seconds(BUDGET.as_secs_f64()));
        report.judge(Target::absolute(name, measured, budget));
    }
    Ok(())
}

/// Starts a replica, and waits until it grants, by itself or through the leader.
async fn start(replica: &Launch) -> Result<Headroom> {
    let replica = replica.clone().start().await?;
    eventually("the replica grants", async || ensure_grants(&replica).await).await?;
    Ok(replica)
}

async fn time_handover(leader: &Headroom, follower: &Headroom, truth: &Truth) -> Result<Duration> {
    ensure!(leads(leader).await? && !leads(follower).await?, "the older replica does not lead");
    leader.process.signal(Signal::Terminate)?;
    let began = Instant::now();
    // A grant alone proves nothing, since the follower may have got it from the old leader.
    while !leads(follower).await? {
        ensure!(began.elapsed() < HANDOVER_LIMIT, "the follower did not lead within {HANDOVER_LIMIT:?}");
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    eventually("the successor grants", async || ensure_grants(follower).await).await?;
    let elapsed = began.elapsed();

    truth
        .check_settled(&follower.api.get("/v1/pools").await?.ok()?)
        .context("the successor's pools are wrong")?;
    let status = leader.process.exited().await?;
    ensure!(status.success(), "the old leader ended with {status}");
    Ok(elapsed)
}

async fn leads(replica: &Headroom) -> Result<bool> {
    Ok(replica.metric("headroom_leader", &[]).await? == 1.0)
}

/// The reservation expires at once, so it leaves no offer for a leader to wait for.
async fn ensure_grants(replica: &Headroom) -> Result<()> {
    let pools = [shape::group_name(0)];
    ensure!(replica.reserve("probe", "0", 4 * MI, &pools).await? == pools, "it finds no room");
    Ok(())
}
