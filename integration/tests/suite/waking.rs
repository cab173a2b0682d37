//! A refused pod is placed soon after space appears, though kube-scheduler watches no storage resource.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use headroom_integration::*;

const NO_SPACE: &str = "does not have enough space";

/// Has a 10Gi pod refused, calls `make_room`, and waits for the pod's placement.
async fn is_woken(
    scene: &Scene<'_>,
    (cause, refusal): (&str, &str),
    make_room: impl AsyncFnOnce() -> Result<()>,
) -> Result<()> {
    let pod = format!("{cause}-0");
    scene.add_pods(cause, 1, 10 * GI).await?;
    scene.until_refused(&pod, refusal).await?;
    // Past the scheduler's own retries, which the claim's creation may have caused.
    throughout(Duration::from_secs(4), "the pod waits", async || {
        ensure!(!scene.placements().await?.contains_key(&pod));
        Ok(())
    })
    .await?;
    make_room().await?;
    let since = Instant::now();
    // Unwoken, it would wait five minutes.
    eventually(&format!("{pod} is placed"), async || {
        ensure!(scene.placements().await?.contains_key(&pod));
        Ok(())
    })
    .await?;
    println!("{cause}: placed after {:.1?}", since.elapsed());
    Ok(())
}

/// On a control plane of its own, because any other test's nodes and claims would wake the pods too.
#[tokio::test]
async fn a_refused_pod_is_placed_when_a_group_grows_a_volume_goes_or_a_hold_ends() -> Result<()> {
    let _turn = heavy_turn().await;
    let plane = ControlPlane::start().await?;
    let scene = Scene::on(&plane, "waking").await?;
    let nodes = scene.add_nodes(1).await?;
    let sizes = [(nodes[0].clone(), 20 * GI)];
    let disks = Provisioner::start(&scene, Driver::Deckhouse, &scene.name, sizes, Delays::default()).await?;
    let volume = scene.cluster.create(&objects::logical_volume("other", &nodes[0], 10 * GI)).await?;
    let relay = Relay::start(&plane).await?;
    let headroom = scene.headroom_as(relay.kubeconfig()).start().await?;
    let _scheduler = scene.scheduler(headroom.extender()).await?;
    assert_eq!(headroom.reserve("replica", "10m", 10 * GI, &nodes).await?, nodes);
    headroom.narrow("replica", "10m", &nodes[0]).await?;

    is_woken(&scene, ("group-grows", NO_SPACE), async || disks.grow(&nodes[0], 10 * GI)).await?;
    is_woken(&scene, ("volume-goes", NO_SPACE), async || scene.cluster.delete(&volume).await).await?;
    is_woken(&scene, ("hold-expires", NO_SPACE), async || headroom.narrow("replica", "1s", &nodes[0]).await)
        .await?;
    assert_eq!(disks.overflows()?, []);

    let writes: Vec<_> = relay.requests().into_iter().filter(|line| !line.starts_with("GET ")).collect();
    let is_own = |line: &String| line.contains("/configmaps") || line.contains("/csistoragecapacities");
    assert!(writes.iter().all(is_own), "no user's object is written: {writes:#?}");
    assert!(writes.len() < 30, "the rate is bounded: {writes:#?}");
    Ok(())
}

#[tokio::test]
async fn a_pod_that_was_refused_while_headroom_could_not_judge_it_is_placed_once_it_can() -> Result<()> {
    let _turn = heavy_turn().await;
    let plane = ControlPlane::start().await?;
    let scene = Scene::on(&plane, "waking-unsynced").await?;
    let sizes = [(scene.add_nodes(1).await?.remove(0), 20 * GI)];
    let _disks = Provisioner::start(&scene, Driver::Deckhouse, &scene.name, sizes, Delays::default()).await?;
    let relay = Relay::start(&plane).await?;
    relay.hold("/lvmlogicalvolumes?");
    let headroom = scene.headroom_as(relay.kubeconfig()).spawn()?;
    eventually("it listens", async || headroom.probe.get("/healthz").await?.ok()).await?;
    let _scheduler = scene.scheduler(headroom.extender()).await?;
    is_woken(&scene, ("synced", "Headroom is unavailable"), async || {
        relay.mend();
        Ok(())
    })
    .await
}
