//! The rows that need a real API server.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use headroom_integration::objects::{self, name_of};
use headroom_integration::{
    ControlPlane, Delays, Driver, GI, Headroom, Provisioner, Scene, Scheduler, Signal, within,
};
use serde_json::json;

use super::args::{Args, Row};
use crate::cluster::shape::{CLAIM_BYTES, Shape};
use crate::load::{Load, Workload};
use crate::placements::Placements;
use crate::progress::progress;
use crate::report::{Figure, Limit, Report, Target};
use crate::runtime::block_on;
use crate::service::{Service, Source};

const BURST_LIMIT: Duration = Duration::from_secs(240);

pub fn measure(args: &Args, seed: u64, report: &mut Report) -> Result<()> {
    if args.wants(Row::Scheduler) {
        report.judge(block_on(scheduling_rate(args.nodes / 5, args.pods))?);
    }
    let usual = Shape { pending: args.rounds, ..Shape::usual(seed, args.nodes) };
    if args.wants(Row::Memory) {
        memory(usual, 40, report)?;
    }
    if args.wants(Row::MemoryLarge) {
        memory(Shape { volumes: args.claims, ..usual }, 150, report)?;
    }
    Ok(())
}

fn memory(shape: Shape, limit_mebibytes: u64, report: &mut Report) -> Result<()> {
    let cluster = format!("{} nodes and {} bound claims", shape.nodes, shape.volumes);
    let bar = progress(&format!("starting a control plane and Headroom on {cluster}"), 0);
    let mut service = Service::start(shape, Source::ApiServer)?;
    drop(bar);
    let mut resident_bytes = 0;
    for workload in [Workload::Reservations, Workload::Names] {
        let mut run = Load::closed(workload, shape.pending).run(&mut service, shape.seed)?;
        resident_bytes = resident_bytes.max(run.resident()?.value() as u64);
        run.name += &format!(", API server with {} claims", shape.volumes);
        report.runs.push(run);
    }
    let name = format!("resident memory, {cluster}");
    report.judge(Target::absolute(name, Figure::Bytes(resident_bytes), Figure::Bytes(limit_mebibytes << 20)));
    service.check_for_leaks()
}

async fn scheduling_rate(nodes: usize, pods: usize) -> Result<Target> {
    let bar = progress(&format!("kube-scheduler on {nodes} nodes, with and without Headroom"), 4);
    let plane = ControlPlane::start().await?;
    let scene = Scene::on(&plane, "rate").await?;
    // Room for any placement, so that both sides do the same work.
    let disk_bytes = 1024 * GI + pods as i64 * CLAIM_BYTES;
    let disks = scene.add_nodes(nodes).await?.into_iter().map(|node| (node, disk_bytes));
    let provisioner =
        Provisioner::start(&scene, Driver::Deckhouse, &scene.name, disks, Delays::default()).await?;
    let (mut with, mut without) = (Duration::ZERO, Duration::ZERO);
    // In this order, a steady drift cancels.
    for (index, has_headroom) in [false, true, true, false].into_iter().enumerate() {
        if index > 0 {
            clear(&scene, &provisioner).await?;
        }
        let headroom = if has_headroom { Some(scene.headroom().quiet().start().await?) } else { None };
        let elapsed = place(&scene, headroom.as_ref(), &format!("burst{index}"), pods).await?;
        *(if has_headroom { &mut with } else { &mut without }) += elapsed;
        ensure!(provisioner.overflows()?.is_empty(), "a claim was sent to a disk with no room");
        bar.inc(1);
    }
    let rate = |elapsed: Duration| Figure::PerSecond(2.0 * pods as f64 / elapsed.as_secs_f64());
    let name = format!("pods placed by kube-scheduler, {nodes} nodes");
    Ok(Target::ratio(name, rate(with), "no extender", rate(without), Limit::AtLeast(0.8)))
}

/// The time that a new scheduler takes to bind `pods` pods.
async fn place(
    scene: &Scene<'_>,
    headroom: Option<&Headroom>,
    prefix: &str,
    pods: usize,
) -> Result<Duration> {
    let extenders: Vec<_> = headroom.map(Headroom::extender).into_iter().collect();
    let scheduler = Scheduler::start(scene.plane, &scene.name, json!({"extenders": extenders})).await?;
    // Paused, or the rate at which pods can be created would cap both sides alike.
    scheduler.process.signal(Signal::Stop)?;
    scene.add_pods(prefix, pods, CLAIM_BYTES).await?;
    let placements = Placements::watch(scene).await?;
    scheduler.process.signal(Signal::Continue)?;
    let (placed, elapsed) = placements.until(pods, BURST_LIMIT).await?;
    ensure!(placed == pods, "only {placed} of {pods} pods were placed in {BURST_LIMIT:?}");
    if let Some(headroom) = headroom {
        let asked = headroom.metric("headroom_requests_total", &[]).await?;
        ensure!(asked >= pods as f64, "Headroom got only {asked} requests for {pods} pods");
    }
    Ok(elapsed)
}

/// kube-scheduler goes through a class's volumes for each node, so each burst must start with none.
async fn clear(scene: &Scene<'_>, provisioner: &Provisioner) -> Result<()> {
    let cluster = &scene.cluster;
    for kind in ["Pod", "PersistentVolumeClaim"] {
        let found = cluster.list("v1", kind, Some(&scene.name)).await?;
        let delete = async |object| {
            cluster.delete(&objects::namespaced("v1", kind, &scene.name, name_of(object))).await
        };
        stream::iter(&found).map(delete).buffer_unordered(16).try_collect::<()>().await?;
    }
    let is_empty = async || {
        ensure!(provisioner.has_reported(), "a report is pending");
        ensure!(cluster.list("v1", "PersistentVolume", None).await?.is_empty(), "volumes are left");
        Ok(())
    };
    within(BURST_LIMIT, "the last burst's volumes are gone", is_empty)
        .await
        .context("cannot clear the cluster")
}
