//! Evicting a pod frees its CPUs but never its disk, so it must not be done for lack of space.

use std::time::Duration;

use anyhow::{Result, ensure};
use headroom_integration::*;
use serde_json::{Value, json};

/// Nodes of 10Gi and 100Gi, whose CPUs are all taken. The scheduler would rather evict from the first.
async fn add_busy_nodes(scene: &Scene<'_>) -> Result<(Vec<String>, Provisioner)> {
    let nodes = scene.add_nodes(2).await?;
    let sizes = nodes.iter().cloned().zip([10 * GI, 100 * GI]);
    let disks = Provisioner::start(scene, Driver::Deckhouse, &scene.name, sizes, Delays::default()).await?;
    for (name, value) in [("cheap", 1), ("dear", 2), ("urgent", 1000)] {
        let class = objects::object("scheduling.k8s.io/v1", "PriorityClass", &scene.named(name));
        scene.cluster.create(&class.with(json!({"value": value}))).await?;
    }
    for (name, node) in ["cheap", "dear"].into_iter().zip(&nodes) {
        let pod = greedy_pod(scene, name, &[]).with(json!({"spec": {"nodeName": node}}));
        // Admission learns of a new PriorityClass through a watch.
        eventually("the pod is admitted", async || scene.cluster.create(&pod).await).await?;
    }
    Ok((nodes, disks))
}

fn greedy_pod(scene: &Scene<'_>, name: &str, claims: &[&str]) -> Value {
    let container =
        json!({"name": "main", "image": "never-pulled", "resources": {"requests": {"cpu": "64"}}});
    scene
        .pod(name, claims)
        .with(json!({"spec": {"containers": [container], "priorityClassName": scene.named(name)}}))
}

async fn add_urgent_pod(scene: &Scene<'_>, bytes: i64) -> Result<()> {
    scene.cluster.create(&scene.claim("data", bytes)).await?;
    scene.cluster.create(&greedy_pod(scene, "urgent", &["data"])).await.map(drop)
}

#[tokio::test]
async fn the_victim_is_on_the_node_where_the_volume_fits() -> Result<()> {
    let scene = Scene::shared("useful-eviction").await?;
    let (nodes, _disks) = add_busy_nodes(&scene).await?;
    add_urgent_pod(&scene, 50 * GI).await?;
    let headroom = scene.headroom().start().await?;
    let _scheduler = scene.scheduler(headroom.extender()).await?;
    let placements = eventually("the urgent pod is placed", async || {
        let placements = scene.placements().await?;
        ensure!(placements.contains_key("urgent"), "{placements:?}");
        Ok(placements)
    });
    assert_eq!(json!(placements.await?), json!({"cheap": nodes[0], "urgent": nodes[1]}));
    Ok(())
}

#[tokio::test]
async fn nobody_is_evicted_for_a_volume_that_fits_nowhere() -> Result<()> {
    let scene = Scene::shared("vain-eviction").await?;
    let _storage = add_busy_nodes(&scene).await?;
    add_urgent_pod(&scene, 500 * GI).await?;
    let headroom = scene.headroom().start().await?;
    let both_run = async || {
        let placements = scene.placements().await?;
        ensure!(placements.keys().eq(["cheap", "dear"]), "{placements:?}");
        Ok(())
    };
    let scheduler = scene.scheduler(headroom.extender()).await?;
    scene.until_refused("urgent", "").await?;
    throughout(Duration::from_secs(2), "nobody is evicted", both_run).await?;
    drop(scheduler);

    // The control: a scheduler that does not ask does evict.
    let _scheduler = scene.scheduler(headroom.extender().with(json!({"preemptVerb": null}))).await?;
    eventually("somebody is evicted", async || {
        ensure!(!scene.placements().await?.contains_key("cheap"));
        Ok(())
    })
    .await
}
