//! What a change to a node's label costs, where each node's pool selects it by label.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use headroom_integration::{Headroom, With, eventually};
use serde_json::json;

use super::args::{Args, Row};
use crate::cluster::shape::{self, Shape, Variant};
use crate::cluster::store::Store;
use crate::cluster::writer::Writer;
use crate::progress::progress;
use crate::report::{Figure, Limit, Report, Target};
use crate::runtime::block_on;
use crate::service::{Service, Source};

const TURNS: usize = 3;
const CHANGES_PER_ROUND: usize = 5;
/// Long enough for the changes, so that the first look at the metrics finds them done.
const TURN_LASTS: Duration = Duration::from_millis(500);
const ACTOR: (&str, &str) = ("actor", "reservation");

pub fn measure(args: &Args, seed: u64, report: &mut Report) -> Result<()> {
    if !args.wants(Row::Labels) {
        return Ok(());
    }
    let bar = progress("changing the labels of nodes", TURNS);
    let start = |nodes| {
        Service::start(Shape { variant: Variant::Capacity, ..Shape::usual(seed, nodes) }, Source::Replay)
    };
    let (large, small) = (start(args.nodes)?, start(args.nodes / 10)?);
    let changes = CHANGES_PER_ROUND * args.rounds;
    let (mut random, mut in_large, mut in_small) = (fastrand::Rng::with_seed(seed), 0.0, 0.0);
    for _ in 0..TURNS {
        for (service, seconds) in [(&large, &mut in_large), (&small, &mut in_small)] {
            // The actor also has its ticks, and the looks at its metrics, which go with the number of nodes.
            let idle = block_on(relabel(service, 0, &mut random))?;
            *seconds += block_on(relabel(service, changes, &mut random))? - idle;
        }
        bar.inc(1);
    }
    ensure!(in_large > 0.0 && in_small > 0.0, "the changes are lost in the noise: raise --rounds");
    let each = |seconds: f64| Figure::Seconds(seconds / (TURNS * changes) as f64);
    let name = format!("a node's label changes, CSIStorageCapacity, {} nodes", args.nodes);
    let against = format!("{} nodes", args.nodes / 10);
    report.judge(Target::ratio(name, each(in_large), &against, each(in_small), Limit::AtMost(2.0)));
    Ok(())
}

/// Makes so many changes, and gives the seconds for which the actor was busy meanwhile.
async fn relabel(service: &Service, changes: usize, random: &mut fastrand::Rng) -> Result<f64> {
    let Some(Writer { store: Store::Replay(replay), .. }) = &service.writer else {
        unreachable!("the source is a replay");
    };
    let headroom = service.headroom.as_ref().context("the service is the harness's own")?;
    let (handled, busy) = (events_handled(headroom).await?, seconds_busy(headroom).await?);
    for _ in 0..changes {
        let label = json!({"metadata": {"labels": {"bench.headroom.dev/mark": random.u64(..).to_string()}}});
        replay.put(shape::node(random.usize(..service.truth.nodes.len())).with(label));
    }
    tokio::time::sleep(TURN_LASTS).await;
    eventually("the service has taken in every change", async || {
        ensure!(events_handled(headroom).await? >= handled + changes as f64, "it has not");
        Ok(())
    })
    .await?;
    Ok(seconds_busy(headroom).await? - busy)
}

async fn events_handled(headroom: &Headroom) -> Result<f64> {
    headroom.metric("headroom_mailbox_messages_total", &[ACTOR, ("kind", "Calibrate")]).await
}

async fn seconds_busy(headroom: &Headroom) -> Result<f64> {
    headroom.metric("headroom_mailbox_handling_seconds_sum", &[ACTOR]).await
}
