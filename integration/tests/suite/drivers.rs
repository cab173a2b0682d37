//! TopoLVM, OpenEBS LVM and CSIStorageCapacity on the real scheduler, with reports ten seconds late.

use std::time::Duration;

use anyhow::{Result, ensure};
use headroom_integration::*;
use serde_json::json;

use crate::bursts::until_settled;
use crate::refusals::ensure_no_room;
use crate::sample;

const LATE: Delays =
    Delays { request: Duration::ZERO, provision: Duration::from_secs(1), report: Duration::from_secs(10) };

async fn until_reported(disks: &Provisioner) -> Result<()> {
    eventually("the reports catch up", async || {
        ensure!(disks.has_reported());
        Ok(())
    })
    .await
}

async fn a_burst_gets_exactly_what_there_is(name: &str, driver: Driver) -> Result<()> {
    let scene = Scene::shared(name).await?;
    let nodes = scene.add_nodes(1).await?;
    let disks = Provisioner::start(&scene, driver, name, [(nodes[0].clone(), 10 * GI)], LATE).await?;
    let headroom = scene.headroom().config(json!({"drivers": [driver.provisioner()]})).start().await?;
    let _scheduler = scene.scheduler(headroom.extender()).await?;

    scene.add_pods("db", 5, 3 * GI).await?;
    until_settled(&scene, 3, 2).await?;
    // The volumes exist and the last report still says 10Gi: the moment at which a careless ledger forgets.
    scene.cluster.create(&scene.claim("probe", 2 * GI)).await?;
    eventually("the reports catch up", async || {
        let verdict = headroom.filter(&scene.pod("probe", &["probe"]), &nodes).await?;
        assert!(verdict.passed.is_empty(), "2Gi were granted where 1Gi is left");
        ensure_no_room(&verdict)?;
        ensure!(disks.has_reported());
        Ok(())
    })
    .await?;

    scene.add_pods("last", 1, GI).await?;
    let placements = scene.until_placed(4).await?;
    assert!(placements.contains_key("last-0"), "{placements:?}");

    // Space that a volume gives back goes to one of the two pods that wait.
    let leaver = placements.keys().next().expect("four pods are placed");
    scene.cluster.delete(&scene.pod(leaver, &[])).await?;
    scene.cluster.delete(&scene.claim(leaver, 0)).await?;
    scene.until_placed(4).await?;
    until_reported(&disks).await?;
    assert_eq!((scene.placements().await?.len(), disks.disks()[&nodes[0]].used), (4, 10 * GI));
    assert_eq!(disks.overflows()?, []);
    Ok(())
}

#[tokio::test]
async fn topolvm_places_three_of_five_and_loses_no_space() -> Result<()> {
    a_burst_gets_exactly_what_there_is("topolvm", Driver::TopoLvm).await
}

#[tokio::test]
async fn openebs_places_three_of_five_and_loses_no_space() -> Result<()> {
    a_burst_gets_exactly_what_there_is("openebs", Driver::OpenEbs).await
}

#[tokio::test]
async fn storage_capacity_places_three_of_five_and_loses_no_space() -> Result<()> {
    a_burst_gets_exactly_what_there_is("capacity", Driver::Capacity).await
}

const DRIVERS: [Driver; 4] = [Driver::Deckhouse, Driver::TopoLvm, Driver::OpenEbs, Driver::Capacity];

fn class_of(scene: &Scene<'_>, driver: Driver) -> String {
    scene.named(&format!("{driver:?}").to_lowercase())
}

async fn start_with_all_drivers(scene: &Scene<'_>) -> Result<(Headroom, Scheduler)> {
    let headroom =
        scene.headroom().config(json!({"drivers": DRIVERS.map(Driver::provisioner)})).start().await?;
    let scheduler = scene.scheduler(headroom.extender()).await?;
    Ok((headroom, scheduler))
}

/// Creates a pod with a claim for each class and size.
async fn add_pod(scene: &Scene<'_>, name: &str, volumes: &[(String, i64)]) -> Result<()> {
    let names: Vec<_> = (0..volumes.len()).map(|index| format!("{name}-{index}")).collect();
    let claims = names
        .iter()
        .zip(volumes)
        .map(|(name, (class, size))| objects::claim(&scene.name, name, class, *size));
    scene.cluster.create_all(claims).await?;
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    scene.cluster.create(&scene.pod(name, &names)).await.map(drop)
}

#[tokio::test]
async fn every_driver_sums_a_pod_s_claims() -> Result<()> {
    let scene = Scene::shared("summed").await?;
    let nodes = scene.add_nodes(1).await?;
    let mut provisioners = Vec::new();
    for driver in DRIVERS {
        let sizes = [(nodes[0].clone(), 100 * GI)];
        provisioners.push(Provisioner::start(&scene, driver, &class_of(&scene, driver), sizes, LATE).await?);
    }
    let _running = start_with_all_drivers(&scene).await?;
    for class in DRIVERS.map(|driver| class_of(&scene, driver)) {
        add_pod(&scene, &class, &[(class.clone(), 70 * GI), (class.clone(), 50 * GI)]).await?;
    }
    until_settled(&scene, 0, DRIVERS.len()).await?;
    assert!(provisioners.iter().all(|disks| disks.disks()[&nodes[0]].used == 0));
    Ok(())
}

#[tokio::test]
async fn a_pod_that_mixes_drivers_is_held_all_or_nothing() -> Result<()> {
    let scene = Scene::shared("mixed").await?;
    // Each node but the last is too small for one of the drivers.
    let nodes = scene.add_nodes(DRIVERS.len() + 1).await?;
    let mut provisioners = Vec::new();
    for (driver, small) in DRIVERS.into_iter().zip(&nodes) {
        let sizes = nodes.iter().map(|node| (node.clone(), if node == small { 5 * GI } else { 15 * GI }));
        provisioners.push(Provisioner::start(&scene, driver, &class_of(&scene, driver), sizes, LATE).await?);
    }
    let (headroom, _scheduler) = start_with_all_drivers(&scene).await?;
    for name in ["first", "second"] {
        add_pod(&scene, name, &DRIVERS.map(|driver| (class_of(&scene, driver), 10 * GI))).await?;
    }
    until_settled(&scene, 1, 1).await?;

    assert!(scene.placements().await?.values().eq(nodes.last()));
    for disks in &provisioners {
        assert_eq!(disks.overflows()?, []);
    }
    let is_on_a_refused_node =
        |pool: &serde_json::Value| nodes[..DRIVERS.len()].iter().any(|node| pool["nodes"][0] == *node);
    let held: Vec<_> = headroom
        .pools()
        .await?
        .into_iter()
        .filter(is_on_a_refused_node)
        .map(|mut pool| pool["held"].take())
        .collect();
    assert_eq!(held, [0; DRIVERS.len() * DRIVERS.len()]);
    Ok(())
}

#[tokio::test]
async fn topolvm_s_own_paths_work_and_a_bad_annotation_fails_only_its_node() -> Result<()> {
    let nodes =
        [("roomy", "107374182400"), ("small", "1073741824"), ("garbled", "plenty")].map(|(name, free)| {
            objects::node(name)
                .with(json!({"metadata": {"annotations": {"capacity.topolvm.io/00default": free}}}))
        });
    let storage = [objects::class(sample::CLASS, "topolvm.io", json!({})), sample::claim("data", 10 * GI)];
    let launch = Headroom::on_snapshot(nodes.iter().cloned().chain(storage));
    let headroom = launch.config(json!({"drivers": ["topolvm.io"]})).start().await?;
    let request = json!({"Pod": sample::pod(&["data"]), "Nodes": {"items": nodes}});

    let answer = headroom.call("/predicate", &request).await?;
    assert_eq!(answer["nodes"]["items"], json!([nodes[0]]));
    let verdict = headroom.filter(&request["Pod"], &["roomy", "small", "garbled"]).await?;
    assert!(verdict.reason("small").contains("does not have enough space"), "{verdict:?}");
    assert!(verdict.reason("garbled").contains("annotation"), "{verdict:?}");

    let scores = headroom.call("/prioritize", &request).await?;
    let score =
        |node| scores.as_array().into_iter().flatten().find(|entry| entry["host"] == node)?["score"].as_i64();
    assert!(score("roomy") > score("small") && score("small").is_some(), "{scores}");
    Ok(())
}
