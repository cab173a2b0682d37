//! The main job: a real kube-scheduler asks, and pods land only where their volumes fit.

use anyhow::Result;
use headroom_integration::*;
use serde_json::json;

async fn pods_land_only_where_they_fit(name: &str, node_cache_capable: bool) -> Result<()> {
    let scene = Scene::shared(name).await?;
    let nodes = scene.add_nodes(3).await?;
    let sizes = nodes.iter().cloned().zip([10 * GI, 100 * GI, 10 * GI]);
    let disks = Provisioner::start(&scene, Driver::Deckhouse, name, sizes, Delays::default()).await?;
    let headroom = scene.headroom().start().await?;
    let extender = headroom.extender().with(json!({"nodeCacheCapable": node_cache_capable}));
    let _scheduler = scene.scheduler(extender).await?;

    scene.add_pods("fits", 3, 30 * GI).await?;
    scene.cluster.create(&scene.pod("stateless", &[])).await?;
    let placements = scene.until_placed(4).await?;
    for pod in ["fits-0", "fits-1", "fits-2"] {
        assert_eq!(placements[pod], nodes[1]);
    }

    scene.add_pods("large", 1, 11 * GI).await?;
    let event = scene.until_refused("large-0", "does not have enough space").await?;
    assert_eq!(event.matches("does not have enough space").count(), 1, "one cause, one text: {event}");
    assert_eq!(disks.overflows()?, []);
    headroom.until_pool(&nodes[1], "held", 0).await?;
    headroom.until_pool(&nodes[1], "available", 10 * GI).await
}

#[tokio::test]
async fn a_scheduler_that_sends_node_names_places_by_space() -> Result<()> {
    pods_land_only_where_they_fit("by-names", true).await
}

#[tokio::test]
async fn a_scheduler_that_sends_whole_nodes_places_by_space() -> Result<()> {
    pods_land_only_where_they_fit("by-nodes", false).await
}

#[tokio::test]
async fn scores_steer_the_scheduler_by_the_class_s_strategy() -> Result<()> {
    let scene = Scene::shared("steering").await?;
    let nodes = scene.add_nodes(3).await?;
    let sizes = nodes.iter().cloned().zip([20 * GI, 11 * GI, 500 * GI]);
    let _disks = Provisioner::start(&scene, Driver::Deckhouse, &scene.name, sizes, Delays::default()).await?;
    let packing = objects::local_class(&scene.named("pack"), &nodes)
        .with(json!({"metadata": {"annotations": {"headroom.dev/strategy": "pack"}}}));
    scene.cluster.create(&packing).await?;
    let headroom = scene.headroom().start().await?;
    let _scheduler = scene.scheduler(headroom.extender()).await?;

    scene.add_pods("roomy", 1, 10 * GI).await?;
    assert_eq!(scene.until_placed(1).await?["roomy-0"], nodes[2]);

    let tight = objects::claim(&scene.name, "tight", &scene.named("pack"), 10 * GI);
    scene.cluster.create_all([tight, scene.pod("tight", &["tight"])]).await?;
    eventually("the packed claim is pinned to the tightest node", async || {
        let claim = scene.cluster.get(&scene.claim("tight", 0)).await?;
        anyhow::ensure!(claim["metadata"]["annotations"][objects::SELECTED_NODE] == *nodes[1], "{claim}");
        Ok(())
    })
    .await
}
