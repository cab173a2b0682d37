//! With the guard, the pin is the commit: the real API server asks Headroom before it writes one.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use headroom_integration::*;
use serde_json::json;

use crate::backlog::{
    Meanwhile, backlogged_scheduler, ensure_nothing_is_pinned_yet, ensure_one_pin, pins, slow_scheduler,
    until_offered,
};
use crate::pair::Pair;
use crate::refusals::ensure_no_room;

const DENIED: &str = "denied the request";

/// On the shared control plane, Headroom would see other tests' pins pass it by, and not rely on its guard.
async fn own_plane() -> Result<ControlPlane> {
    let _turn = heavy_turn().await;
    ControlPlane::start().await
}

fn guarded(scene: &Scene<'_>) -> Launch {
    scene.headroom().config(json!({"guarded": true}))
}

#[derive(Debug, PartialEq)]
struct Reliance {
    relied_on: f64,
    unguarded_pins: f64,
}

const RELIED_ON: Reliance = Reliance { relied_on: 1.0, unguarded_pins: 0.0 };

async fn until_reliance_is(headroom: &Headroom, expected: Reliance) -> Result<()> {
    eventually(&format!("the metrics show {expected:?}"), async || {
        let shown = Reliance {
            relied_on: headroom.metric("headroom_guard_relied_on", &[]).await?,
            unguarded_pins: headroom.metric("headroom_unguarded_pins_total", &[]).await?,
        };
        ensure!(shown == expected, "they show {shown:?}");
        Ok(())
    })
    .await
}

async fn add_disks(scene: &Scene<'_>, sizes_gi: &[i64]) -> Result<(Vec<String>, Provisioner)> {
    let nodes = scene.add_nodes(sizes_gi.len()).await?;
    let sizes = nodes.iter().cloned().zip(sizes_gi.iter().map(|size| size * GI));
    let delays = Delays { provision: Duration::from_secs(1), ..Delays::default() };
    Ok((nodes.clone(), Provisioner::start(scene, Driver::Deckhouse, &scene.name, sizes, delays).await?))
}

async fn guarded_pair(scene: &Scene<'_>) -> Result<Pair> {
    let pair = Pair::start_with(scene, guarded(scene), guarded(scene)).await?;
    scene.register_guard(&pair.follower, &pair.nodes[0]).await?;
    Ok(pair)
}

/// The crash comes as soon as the offer shows, so it may not be stored.
#[tokio::test]
async fn a_late_pin_is_the_only_one_after_a_handover_and_after_a_crash() -> Result<()> {
    let plane = own_plane().await?;
    for (name, meanwhile) in
        [("handover", Meanwhile::LeaderStops), ("crash", Meanwhile::LeaderCrashes(Duration::ZERO))]
    {
        let scene = Scene::on(&plane, name).await?;
        let pair = guarded_pair(&scene).await?;
        ensure_one_pin(&scene, &pair, meanwhile).await?;
        until_reliance_is(&pair.follower, RELIED_ON).await?;
    }
    Ok(())
}

#[tokio::test]
async fn one_of_two_pins_is_denied_when_the_first_is_over_a_minute_late() -> Result<()> {
    let plane = own_plane().await?;
    let scene = Scene::on(&plane, "minute").await?;
    let pair = guarded_pair(&scene).await?;
    ensure_one_pin(&scene, &pair, Meanwhile::TimePasses).await?;
    scene.until_refused("second", DENIED).await?;
    until_reliance_is(&pair.leader, RELIED_ON).await
}

#[tokio::test]
async fn the_guard_alone_lets_no_provisioning_fail() -> Result<()> {
    let scene = Scene::shared("guard-alone").await?;
    let (nodes, disks) = add_disks(&scene, &[20, 40]).await?;
    let headroom = guarded(&scene).start().await?;
    let registration = scene.register_guard(&headroom, &nodes[0]).await?;
    let unreachable = json!({"urlPrefix": format!("https://127.0.0.1:{}", free_port()?), "ignorable": true});
    scene.add_pods("db", 7, 10 * GI).await?;
    let _scheduler = slow_scheduler(&scene, &[headroom.extender().with(unreachable)]).await?;

    // Nothing steers the scheduler away from a full node, so only the pods that it happens to send well are placed.
    eventually("each pod is placed or has been denied", async || {
        let (placements, failures) = (scene.placements().await?, scene.scheduling_failures().await?);
        let denied = failures.iter().filter(|(_, why)| why.contains(DENIED) && why.contains("enough space"));
        let settled: BTreeSet<_> = denied.map(|(pod, _)| pod).chain(placements.keys()).collect();
        ensure!(settled.len() == 7 && placements.len() >= 4, "{placements:?} {failures:#?}");
        Ok(())
    })
    .await?;
    println!("the guard alone placed {} of the 6 pods that fit", scene.placements().await?.len());
    assert_eq!(disks.overflows()?, []);
    scene.cluster.delete(&registration).await
}

/// The stock scheduler has no Permit plugin, so a backlog keeps the four between their filter and their pin.
#[tokio::test]
async fn pods_that_wait_for_their_binding_are_not_refused_and_get_a_node_each() -> Result<()> {
    let plane = own_plane().await?;
    let scene = Scene::on(&plane, "waiting").await?;
    let (nodes, disks) = add_disks(&scene, &[10; 4]).await?;
    let headroom = guarded(&scene).start().await?;
    scene.register_guard(&headroom, &nodes[0]).await?;
    let names = ["db-0", "db-1", "db-2", "db-3"];
    scene.cluster.create_all(names.map(|name| scene.claim(name, 6 * GI))).await?;
    let _scheduler = backlogged_scheduler(&scene, &headroom, 25).await?;

    scene.cluster.create_all(names.map(|name| scene.pod(name, &[name]))).await?;
    for name in names {
        until_offered(&scene, &headroom, name).await?;
    }
    ensure_nothing_is_pinned_yet(&scene).await?;

    until_all_are_placed(&scene, &names).await?;
    assert_eq!(pins(&scene).await?.values().collect::<BTreeSet<_>>().len(), 4);
    assert_eq!(disks.overflows()?, []);
    let failures = scene.scheduling_failures().await?;
    println!("the scheduler's failures: {failures:#?}");
    assert!(failures.iter().all(|(_, why)| !why.contains("nodes are available")), "a filter refused a pod");
    until_reliance_is(&headroom, RELIED_ON).await
}

async fn until_all_are_placed(scene: &Scene<'_>, pods: &[&str]) -> Result<()> {
    within(Duration::from_secs(120), &format!("{pods:?} are placed"), async || {
        for name in pods {
            let pod = scene.cluster.get(&scene.pod(name, &[])).await?;
            ensure!(pod["spec"]["nodeName"].is_string(), "{name} has {}", pod["status"]);
        }
        Ok(())
    })
    .await
}

/// The scheduler pins a pod's claims one after the other, so the rival's pin comes between the two. It would fit
/// beside the first.
#[tokio::test]
async fn a_pod_is_not_stranded_with_one_volume_of_two() -> Result<()> {
    let plane = own_plane().await?;
    let scene = Scene::on(&plane, "two-claims").await?;
    let (nodes, disks) = add_disks(&scene, &[100]).await?;
    let headroom = guarded(&scene).start().await?;
    scene.register_guard(&headroom, &nodes[0]).await?;
    scene.cluster.create_all(["data", "logs", "rival"].map(|name| scene.claim(name, 40 * GI))).await?;
    let _scheduler = backlogged_scheduler(&scene, &headroom, 20).await?;

    scene.cluster.create(&scene.pod("db", &["data", "logs"])).await?;
    until_offered(&scene, &headroom, "data").await?;
    scene.cluster.create(&scene.pod("rival", &["rival"])).await?;
    until_offered(&scene, &headroom, "rival").await?;
    ensure_nothing_is_pinned_yet(&scene).await?;

    until_all_are_placed(&scene, &["db"]).await?;
    assert!(scene.until_refused("rival", DENIED).await?.contains("enough space"));
    assert_eq!(json!(pins(&scene).await?), json!({"data": nodes[0], "logs": nodes[0]}));
    assert_eq!(disks.overflows()?, []);
    Ok(())
}

#[tokio::test]
async fn a_pin_that_passes_the_guard_by_is_counted_and_old_offers_count_again() -> Result<()> {
    let plane = own_plane().await?;
    let scene = Scene::on(&plane, "missing").await?;
    let nodes = scene.add_groups(&[100 * GI]).await?;
    let headroom = guarded(&scene).start().await?;
    let registration = scene.register_guard(&headroom, &nodes[0]).await?;
    let pin = async |name: &str| {
        let claim = scene.cluster.create(&scene.claim(name, 10 * GI)).await?;
        scene.cluster.patch(&claim, objects::pinned_to(&nodes[0])).await
    };
    let filter = async |name: &str| {
        scene.cluster.create(&scene.claim(name, 70 * GI)).await?;
        headroom.filter(&scene.cluster.create(&scene.pod(name, &[name])).await?, &nodes).await
    };
    pin("guarded").await?;
    assert_eq!(filter("first").await?.passed, nodes);
    assert_eq!(filter("second").await?.passed, nodes, "the first offer is left to the guard");
    until_reliance_is(&headroom, RELIED_ON).await?;

    scene.cluster.delete(&registration).await?;
    eventually("the API server asks no more", async || scene.try_too_large_a_pin(&nodes[0]).await).await?;
    pin("unguarded").await?;
    until_reliance_is(&headroom, Reliance { relied_on: 0.0, unguarded_pins: 1.0 }).await?;
    ensure_no_room(&filter("third").await?)
}
