//! The rate at which the real kube-scheduler places pods.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use headroom_integration::objects::{self, name_of};
use headroom_integration::{ControlPlane, Delays, Driver, GI, Provisioner, Scene, Scheduler, Signal, within};
use serde_json::{Value, json};

use super::args::{Args, Row};
use crate::cluster::shape::CLAIM_BYTES;
use crate::floor::FloorServer;
use crate::placements::Placements;
use crate::progress::progress;
use crate::report::{Figure, Limit, Report, Target};
use crate::runtime::block_on;

const BURST_LIMIT: Duration = Duration::from_secs(240);

#[derive(Clone, Copy)]
enum Extender {
    None,
    Canned,
    GuardedHeadroom,
}

pub fn measure(args: &Args, report: &mut Report) -> Result<()> {
    if !args.wants(Row::Scheduler) {
        return Ok(());
    }
    let nodes = args.nodes / 5;
    let [none, canned, headroom] = block_on(rates(nodes, args.pods))?;
    let name = format!("pods placed by kube-scheduler, {nodes} nodes, the guard on");
    report.judge(Target::ratio(name.clone(), headroom, "canned replies", canned, Limit::AtLeast(0.9)));
    report.judge(Target::ratio(name, headroom, "no extender", none, Limit::AtLeast(0.8)));
    Ok(())
}

/// In the order of [`Extender`].
async fn rates(nodes: usize, pods: usize) -> Result<[Figure; 3]> {
    let order = [Extender::None, Extender::Canned, Extender::GuardedHeadroom];
    let bar = progress(&format!("kube-scheduler on {nodes} nodes, with each extender"), 2 * order.len());
    let plane = ControlPlane::start().await?;
    let scene = Scene::on(&plane, "rate").await?;
    // Room for any placement, so that all sides do the same work.
    let disk_bytes = 1024 * GI + pods as i64 * CLAIM_BYTES;
    let nodes = scene.add_nodes(nodes).await?;
    let disks = nodes.iter().map(|node| (node.clone(), disk_bytes));
    let provisioner =
        Provisioner::start(&scene, Driver::Deckhouse, &scene.name, disks, Delays::default()).await?;
    let canned = FloorServer::start(&nodes).await?;
    let mut elapsed = [Duration::ZERO; 3];
    // There and back, so that a steady drift cancels.
    for (index, extender) in order.into_iter().chain(order.into_iter().rev()).enumerate() {
        if index > 0 {
            clear(&scene, &provisioner).await?;
        }
        let prefix = format!("burst{index}");
        elapsed[extender as usize] += match extender {
            Extender::None => place(&scene, None, &prefix, pods).await?,
            Extender::Canned => place(&scene, Some(canned.extender()), &prefix, pods).await?,
            Extender::GuardedHeadroom => place_guarded(&scene, &nodes[0], &prefix, pods).await?,
        };
        ensure!(provisioner.overflows()?.is_empty(), "a claim was sent to a disk with no room");
        bar.inc(1);
    }
    Ok(elapsed.map(|elapsed| Figure::PerSecond(2.0 * pods as f64 / elapsed.as_secs_f64())))
}

async fn place_guarded(scene: &Scene<'_>, any_node: &str, prefix: &str, pods: usize) -> Result<Duration> {
    let headroom = scene.headroom().config(json!({"guarded": true})).quiet().start().await?;
    let mut registration = scene.register_guard(&headroom, any_node).await?;
    // Simpler than the chart's condition, but in a burst it also lets only the pins through.
    let is_unbound = "!has(object.spec.volumeName) || object.spec.volumeName == ''";
    let mut webhooks = registration["webhooks"].take();
    webhooks[0]["matchConditions"] = json!([{"name": "is-unbound", "expression": is_unbound}]);
    scene.cluster.patch(&registration, json!({"webhooks": webhooks})).await?;
    let elapsed = place(scene, Some(headroom.extender()), prefix, pods).await?;
    let asked = headroom.metric("headroom_requests_total", &[]).await?;
    ensure!(asked >= 3.0 * pods as f64, "Headroom got only {asked} requests for {pods} pods");
    scene.cluster.delete(&registration).await?;
    Ok(elapsed)
}

/// The time that a new scheduler takes to bind `pods` pods.
async fn place(scene: &Scene<'_>, extender: Option<Value>, prefix: &str, pods: usize) -> Result<Duration> {
    let extenders = Vec::from_iter(extender);
    let scheduler = Scheduler::start(scene.plane, &scene.name, json!({"extenders": extenders})).await?;
    // Paused, or the rate at which pods can be created would cap both sides alike.
    scheduler.process.signal(Signal::Stop)?;
    scene.add_pods(prefix, pods, CLAIM_BYTES).await?;
    let placements = Placements::watch(scene).await?;
    scheduler.process.signal(Signal::Continue)?;
    let (placed, elapsed) = placements.until(pods, BURST_LIMIT).await?;
    ensure!(placed == pods, "only {placed} of {pods} pods were placed in {BURST_LIMIT:?}");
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
