//! Many pods at once on the real scheduler, with disks that hold exactly sixty of them.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use headroom_integration::*;

const SIZES_GI: [i64; 10] = [20, 30, 40, 50, 60, 60, 70, 80, 90, 100];
const SECOND: Duration = Duration::from_secs(1);

async fn add_disks(scene: &Scene<'_>, delays: Delays) -> Result<Provisioner> {
    let sizes = scene.add_nodes(SIZES_GI.len()).await?.into_iter().zip(SIZES_GI.map(|size| size * GI));
    Provisioner::start(scene, Driver::Deckhouse, &scene.name, sizes, delays).await
}

/// Waits until exactly `placed` pods have a node and `refused` others were told there is no space.
pub async fn until_settled(scene: &Scene<'_>, placed: usize, refused: usize) -> Result<()> {
    scene.until_placed(placed).await?;
    eventually(&format!("the other {refused} pods are refused for space"), async || {
        let (placements, failures) = (scene.placements().await?, scene.scheduling_failures().await?);
        ensure!(placements.len() == placed, "{} pods are placed", placements.len());
        let waiting = failures.iter().filter(|(pod, _)| !placements.contains_key(pod));
        let told: BTreeSet<_> =
            waiting.filter(|(_, why)| why.contains("enough space")).map(|(pod, _)| pod).collect();
        ensure!(told.len() == refused, "the events: {failures:#?}");
        Ok(())
    })
    .await
}

async fn assert_exactly_full(headroom: &Headroom, disks: &Provisioner) -> Result<()> {
    for (node, disk) in disks.disks() {
        assert_eq!(disk.used, disk.total, "{node}");
        headroom.until_pool(&node, "held", 0).await?;
        headroom.until_pool(&node, "available", 0).await?;
    }
    assert_eq!(disks.overflows()?, []);
    Ok(())
}

#[tokio::test]
async fn sixty_pods_fill_the_disks_without_one_refusal() -> Result<()> {
    let _turn = heavy_turn().await;
    let scene = Scene::shared("burst-60").await?;
    let disks = add_disks(&scene, Delays { provision: SECOND, ..Delays::default() }).await?;
    let headroom = scene.headroom().start().await?;
    // The scheduler starts last, so it meets all the pods at once and has no refusal of its own to make.
    scene.add_pods("db", 60, 10 * GI).await?;
    let _scheduler = scene.scheduler(headroom.extender()).await?;
    let started = Instant::now();
    scene.until_placed(60).await?;
    println!("60 pods were placed in {:.1?}", started.elapsed());
    assert_exactly_full(&headroom, &disks).await?;
    assert_eq!(scene.scheduling_failures().await?, []);
    Ok(())
}

#[tokio::test]
async fn of_seventy_pods_exactly_sixty_are_placed() -> Result<()> {
    let _turn = heavy_turn().await;
    let scene = Scene::shared("burst-70").await?;
    let disks = add_disks(&scene, Delays { provision: SECOND, report: SECOND, ..Delays::default() }).await?;
    let headroom = scene.headroom().start().await?;
    let _scheduler = scene.scheduler(headroom.extender()).await?;
    scene.add_pods("db", 70, 10 * GI).await?;
    until_settled(&scene, 60, 10).await?;
    assert_exactly_full(&headroom, &disks).await
}

#[tokio::test]
async fn the_figures_hold_through_a_kill_in_mid_burst() -> Result<()> {
    let _turn = heavy_turn().await;
    let scene = Scene::shared("burst-killed").await?;
    // Slow enough that, at the restart, the pins are the only trace of the first pods.
    let disks = add_disks(&scene, Delays { request: 5 * SECOND, provision: SECOND, report: SECOND }).await?;
    let mut headroom = scene.headroom().start().await?;
    let _scheduler = scene.scheduler(headroom.extender()).await?;
    scene.add_pods("early", 35, 10 * GI).await?;
    eventually("fifteen claims are pinned", async || {
        let claims = scene.cluster.list("v1", "PersistentVolumeClaim", Some(&scene.name)).await?;
        let pinned = claims
            .iter()
            .filter(|claim| claim["metadata"]["annotations"][objects::SELECTED_NODE].is_string());
        ensure!(pinned.count() >= 15);
        Ok(())
    })
    .await?;

    headroom.process.signal(Signal::Kill)?;
    headroom.process.exited().await?;
    headroom.respawn()?;
    scene.add_pods("late", 35, 10 * GI).await?;
    until_settled(&scene, 60, 10).await?;
    assert_exactly_full(&headroom, &disks).await
}
