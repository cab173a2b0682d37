//! The space arithmetic and the life of a hold, through HTTP and the watchers.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use headroom_integration::*;
use serde_json::json;

use crate::refusals::ensure_no_room;
use crate::sample;

const BEFORE_AN_OFFER_EXPIRES: Duration = Duration::from_secs(30);

#[tokio::test]
async fn simultaneous_reservations_get_exactly_what_there_is_every_time() -> Result<()> {
    const ROUNDS: usize = 10;
    let headroom = Headroom::on_snapshot(sample::cluster(&[100; 10 * ROUNDS])).start().await?;
    let mut connections = headroom.api.connect_many(64).await?;
    for groups in sample::node_names(10 * ROUNDS).chunks(10) {
        let calls = connections.iter_mut().enumerate().map(async |(index, connection)| {
            let request = reservation(&format!("{}-{index}", groups[0]), "10m", 30 * GI, groups);
            connection.send("POST", "/v1/lvg/filter-and-score", request.to_string()).await?.ok()
        });
        let answers = try_join_all(calls).await?.concat();
        for group in groups {
            assert_eq!(answers.matches(&format!("{group:?}")).count(), 3, "{group}");
        }
        assert_eq!(headroom.pool_bytes(&groups[0], "held").await?, 90 * GI);
    }
    Ok(())
}

#[tokio::test]
async fn a_pod_s_claims_are_summed_and_a_refusal_holds_nothing() -> Result<()> {
    let headroom =
        Headroom::on_snapshot(sample::with_claims(&[100], &[("a", 70), ("b", 50)])).start().await?;
    let verdict = headroom.filter(&sample::pod(&["a", "b"]), &["n0"]).await?;
    assert!(verdict.passed.is_empty());
    assert!(verdict.unresolvable["n0"].contains("does not have enough space"), "{verdict:?}");
    assert_eq!(headroom.cache().await?, "");
    Ok(())
}

#[tokio::test]
async fn nothing_competes_with_its_own_hold() -> Result<()> {
    let claims = [("a", 10), ("b", 10), ("c", 10)];
    let headroom = Headroom::on_snapshot(sample::with_claims(&[30, 100], &claims)).start().await?;
    for _ in 0..2 {
        assert_eq!(headroom.filter(&sample::pod(&["a", "b", "c"]), &["n0"]).await?.passed, ["n0"]);
        assert_eq!(headroom.pool_bytes("n0", "held").await?, 30 * GI);
        assert_eq!(headroom.reserve("same", "5m", 80 * GI, &["n1"]).await?, ["n1"]);
        assert_eq!(headroom.pool_bytes("n1", "held").await?, 80 * GI);
    }
    Ok(())
}

#[tokio::test]
async fn claims_are_rounded_up_to_extents() -> Result<()> {
    let names: Vec<_> = (0..10).map(|index| format!("c{index}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let size = 2709 * 4 * MI;
    let cluster =
        [objects::node("n0"), objects::group("n0", "n0", size, size), objects::local_class("local", &["n0"])];
    let claims = names.iter().map(|name| sample::claim(name, 1_136_234_735));
    let headroom = Headroom::on_snapshot(claims.chain(cluster)).start().await?;
    ensure_no_room(&headroom.filter(&sample::pod(&names), &["n0"]).await?)?;
    assert_eq!(headroom.filter(&sample::pod(&names[..9]), &["n0"]).await?.passed, ["n0"]);
    Ok(())
}

#[tokio::test]
async fn a_claim_is_charged_once_from_offer_to_volume() -> Result<()> {
    let scene = Scene::shared("charged-once").await?;
    let (cluster, nodes) = (&scene.cluster, scene.add_groups(&[100 * GI; 3]).await?);
    let claim = cluster.create(&scene.claim("data", 40 * GI)).await?;
    let headroom = scene.headroom().start().await?;
    let held = async || try_join_all(nodes.iter().map(|node| headroom.pool_bytes(node, "held"))).await;
    let pod = scene.pod("db", &["data"]);

    assert_eq!(headroom.filter(&pod, &nodes).await?.passed, nodes);
    assert_eq!(held().await?, [40 * GI; 3]);

    let scores = headroom.prioritize(&pod, &nodes[..2]).await?;
    assert_eq!(scores, BTreeMap::from([(nodes[0].clone(), 6), (nodes[1].clone(), 6)]));
    assert_eq!(held().await?, [40 * GI, 40 * GI, 0]);

    cluster.patch(&claim, objects::pinned_to(&nodes[0])).await?;
    within(BEFORE_AN_OFFER_EXPIRES, "pinning ends the other offers", async || {
        anyhow::ensure!(held().await? == [40 * GI, 0, 0]);
        Ok(())
    })
    .await?;

    let volume = objects::logical_volume(&objects::volume_name_of(&claim), &nodes[0], 40 * GI);
    cluster.create(&volume).await?;
    headroom.until_pool(&nodes[0], "volumes", 40 * GI).await?;
    assert_eq!(headroom.pool_bytes(&nodes[0], "available").await?, 60 * GI);

    cluster.delete(&claim).await?;
    cluster.delete(&volume).await?;
    headroom.until_pool(&nodes[0], "available", 100 * GI).await
}

#[tokio::test]
async fn a_pin_that_no_filter_saw_is_held_until_its_claim_is_deleted() -> Result<()> {
    let scene = Scene::shared("unseen-pin").await?;
    let nodes = scene.add_groups(&[100 * GI]).await?;
    let claim =
        scene.cluster.create(&scene.claim("data", 40 * GI).with(objects::pinned_to(&nodes[0]))).await?;
    let headroom = scene.headroom().start().await?;
    assert_eq!(headroom.pool_bytes(&nodes[0], "available").await?, 60 * GI);
    scene.cluster.delete(&claim).await?;
    headroom.until_pool(&nodes[0], "available", 100 * GI).await
}

#[tokio::test]
async fn space_taken_outside_kubernetes_stays_taken() -> Result<()> {
    let scene = Scene::shared("foreign").await?;
    let node = &scene.add_nodes(1).await?[0];
    let headroom = scene.headroom().start().await?;
    scene.cluster.create(&objects::group(node, node, 100 * GI, 30 * GI)).await?;
    headroom.until_pool(node, "available", 30 * GI).await?;
    scene.cluster.create(&objects::logical_volume(&scene.named("pending"), node, 20 * GI)).await?;
    headroom.until_pool(node, "available", 10 * GI).await
}

#[tokio::test]
async fn thin_pools_are_apart_from_each_other_and_from_their_group() -> Result<()> {
    let scene = Scene::shared("thin").await?;
    let nodes = scene.add_nodes(1).await?;
    let (node, thin_class) = (&nodes[0], scene.named("fast"));
    let pools = [objects::thin_pool("slow", 20 * GI, 20 * GI), objects::thin_pool("fast", 50 * GI, 50 * GI)];
    let group = objects::group(node, node, 70 * GI, 0).with(json!({"status": {"thinPools": pools}}));
    let created = scene.cluster.create_all([
        group.clone(),
        objects::local_class(&scene.name, &nodes),
        objects::local_class(&thin_class, &[format!("{node}/fast")]),
        scene.claim("thick", 4 * MI),
        objects::claim(&scene.name, "thin", &thin_class, 50 * GI),
    ]);
    created.await?;
    let headroom = scene.headroom().start().await?;

    ensure_no_room(&headroom.filter(&scene.pod("thick", &["thick"]), &nodes).await?)?;
    assert_eq!(headroom.filter(&scene.pod("thin", &["thin"]), &nodes).await?.passed, nodes);
    let slow = format!("{node}/slow");
    assert_eq!(headroom.pool_bytes(&slow, "available").await?, 20 * GI);

    scene.cluster.patch_status(&group, json!({"phase": "NotReady"})).await?;
    eventually("a group that is not Ready grants nothing", async || {
        anyhow::ensure!(headroom.reserve("probe", "0", GI, &[&slow]).await?.is_empty());
        Ok(())
    })
    .await
}

/// The second pod fits only if the first one's offer moves away, which is worth a short wait.
#[tokio::test]
async fn a_request_waits_for_an_offer_to_settle_unless_its_caller_has_gone() -> Result<()> {
    let scene = Scene::shared("parked").await?;
    let nodes = scene.add_groups(&[10 * GI; 3]).await?;
    scene.cluster.create_all(["first", "gone", "patient"].map(|name| scene.claim(name, 10 * GI))).await?;
    let headroom = scene.headroom().start().await?;
    let pod = |name| scene.pod(name, &[name]);
    assert_eq!(headroom.filter(&pod("first"), &nodes).await?.passed, nodes);

    let pause = Duration::from_millis(300);
    let abandoned = tokio::time::timeout(pause, headroom.filter(&pod("gone"), &nodes)).await;
    assert!(abandoned.is_err(), "it was answered at once: {abandoned:?}");
    let pin = async {
        tokio::time::sleep(pause).await;
        scene.cluster.patch(&scene.claim("first", 0), objects::pinned_to(&nodes[0])).await
    };
    let patient = pod("patient");
    let (verdict, _) = tokio::try_join!(headroom.filter(&patient, &nodes), pin)?;
    assert_eq!(verdict.passed, nodes[1..]);
    assert!(!headroom.cache().await?.contains("parked/gone"));
    Ok(())
}
