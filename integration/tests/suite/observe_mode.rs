//! With `mode: observe`, nothing is refused or delayed, and what enforcing would have refused is listed.

use anyhow::{Context, Result, ensure};
use headroom_integration::*;
use serde_json::{Value, json};

use crate::admission_route::review_of_pin;
use crate::sample;

pub fn observing(launch: Launch) -> Launch {
    launch.config(json!({"mode": "observe", "guarded": true, "resizes": "deny"}))
}

/// Waits until the claim is listed, and returns its entry.
async fn until_listed(headroom: &Headroom, claim: &str) -> Result<Value> {
    eventually("the claim is listed", async || {
        let mut observations = headroom.api.get("/v1/observations").await?.json()?;
        let mut listed = observations["misplaced"].as_array_mut().context("no list")?.iter_mut();
        Ok(listed.find(|entry| entry["claim"] == claim).context("it is not")?.take())
    })
    .await
}

async fn ensure_all_is_passed(headroom: &Headroom) -> Result<()> {
    let (pod, nodes) = (sample::pod(&["large", "missing"]), sample::node_names(3));
    ensure!(headroom.filter(&pod, &nodes).await?.passed == nodes);
    ensure!(headroom.prioritize(&pod, &nodes).await?.into_values().eq([0, 0, 0]));
    let victims = json!({"n0": {"Pods": [{"UID": "victim"}], "NumPDBViolations": 0}});
    let kept =
        headroom.call("/scheduler/preempt", &json!({"Pod": pod, "NodeNameToMetaVictims": victims})).await?;
    ensure!(kept["NodeNameToMetaVictims"] == victims, "{kept}");
    let review =
        headroom.call("/admission/claims", &review_of_pin(&sample::claim("large", 50 * GI), "n0")).await?;
    ensure!(review["response"] == json!({"uid": "review-1", "allowed": true}), "{review}");
    Ok(())
}

#[tokio::test]
async fn every_node_passes_with_the_same_score_and_nothing_is_held() -> Result<()> {
    let headroom =
        observing(Headroom::on_snapshot(sample::with_claims(&[10, 100], &[("large", 50)]))).start().await?;
    ensure_all_is_passed(&headroom).await?;
    assert_eq!(headroom.cache().await?, "");
    assert_eq!(headroom.metric("headroom_observing", &[]).await?, 1.0);
    Ok(())
}

#[tokio::test]
async fn nobody_waits_for_a_replica_that_cannot_read_the_cluster() -> Result<()> {
    let plane = ControlPlane::shared().await?;
    let headroom =
        observing(Headroom::on_cluster(plane.kubeconfig_of("observer-without-rights", "default")?))
            .spawn()?;
    headroom.process.until("it serves", async || headroom.api.get("/status").await?.ok()).await?;
    assert_eq!(headroom.probe.get("/readyz").await?.status, 503);
    ensure_all_is_passed(&headroom).await
}

#[tokio::test]
async fn a_claim_that_the_scheduler_puts_on_a_full_disk_is_listed_and_one_that_fits_is_not() -> Result<()> {
    let _turn = heavy_turn().await;
    let scene = Scene::shared("observed").await?;
    let node = &scene.add_groups(&[100 * GI]).await?[0];
    let headroom = observing(scene.headroom()).start().await?;
    let _scheduler = scene.scheduler(headroom.extender()).await?;
    scene.add_pods("fits", 1, 70 * GI).await?;
    headroom.until_pool(node, "held", 70 * GI).await?;
    scene.add_pods("excess", 1, 40 * GI).await?;

    let entry = until_listed(&headroom, "observed/excess-0").await?;
    assert_eq!((&entry["node"], &entry["size"], &entry["times"]), (&json!(node), &json!(40 * GI), &json!(1)));
    assert_eq!(entry["reason"]["cause"], "no-space");
    assert!(entry["reason"]["message"].to_string().contains("is short by 10Gi"), "{entry}");
    assert!(!headroom.api.get("/v1/observations").await?.ok()?.contains("observed/fits-0"));
    assert_eq!(scene.scheduling_failures().await?, []);
    // Other tests' claims are counted too.
    assert!(headroom.metric("headroom_misplaced_claims_total", &[]).await? >= 1.0);
    assert_eq!(headroom.metric("headroom_unguarded_pins_total", &[]).await?, 0.0);
    Ok(())
}
