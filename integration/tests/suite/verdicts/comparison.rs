//! For seeded clusters and pods, the nodes that kube-scheduler offers an extender are those that `explain` finds usable.
//!
//! The extender refuses every node, so no pod is ever placed and each is judged against the same cluster. A new
//! scheduler starts for each cluster, once all its objects exist, so that its view cannot be behind.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use headroom_integration::objects::name_of;
use headroom_integration::*;
use kube::api::{DeleteParams, ListParams};
use serde_json::{Value, json};

use super::seeded::{NAMESPACES, RUNTIME_CLASS, SCHEDULER, World};
use super::{explain, items, refusal_of, text};
use crate::commands::run;
use crate::veto::Veto;

const CLUSTERS: u64 = 12;
const PODS_PER_CLUSTER: usize = 50;

/// Each must decide some case alone, or the comparison says nothing about it.
const CHECKS: [&str; 24] = [
    "allowed-topologies",
    "anti-affinity",
    "attach-limit",
    "claim-in-use",
    "claim-not-found",
    "class-not-found",
    "cordoned",
    "host-port",
    "immediate-claim",
    "insufficient-cpu",
    "insufficient-memory",
    "insufficient-resource",
    "no-matching-volume",
    "node-affinity",
    "node-selector",
    "pinned-elsewhere",
    "pod-affinity",
    "storage-capacity",
    "taint",
    "too-many-pods",
    "topology-spread",
    "usable",
    "volume-affinity",
    "volume-zone",
];

#[tokio::test]
async fn the_scheduler_offers_exactly_the_nodes_that_explain_finds_usable() -> Result<()> {
    let _turn = heavy_turn().await;
    let plane = ControlPlane::start_bare().await?;
    let cluster = plane.cluster().await?;
    cluster.create_all(NAMESPACES.map(objects::namespace)).await?;
    let overhead = json!({"handler": "heavy", "overhead": {"podFixed": {"cpu": "1", "memory": "1Gi"}}});
    cluster.create(&objects::object("node.k8s.io/v1", "RuntimeClass", RUNTIME_CLASS).with(overhead)).await?;

    let first = std::env::var("HEADROOM_TEST_SEED").map_or(Ok(0), |seed| seed.parse())?;
    let mut decided = BTreeMap::new();
    for seed in first..first + CLUSTERS {
        compare(&plane, seed, &mut decided).await.map_err(|error| error.context(format!("seed {seed}")))?;
        clear(&cluster).await?;
    }
    println!("cases that each check decided alone: {decided:?}");
    let idle: Vec<_> = CHECKS.iter().filter(|check| !decided.contains_key(**check)).collect();
    assert!(idle.is_empty(), "{idle:?} decided no case");
    Ok(())
}

async fn compare(plane: &ControlPlane, seed: u64, decided: &mut BTreeMap<String, usize>) -> Result<()> {
    let (cluster, scratch) = (plane.cluster().await?, Scratch::new()?);
    create_world(&cluster, seed).await?;
    let veto = Veto::of_every_pod().await?;
    let scheduler = Scheduler::start(plane, SCHEDULER, json!({"extenders": [veto.extender()]})).await?;
    let probes = eventually("the scheduler has refused every probe", async || {
        let mut pods = cluster.list("v1", "Pod", None).await?;
        pods.retain(|pod| pod["spec"]["nodeName"].is_null());
        ensure!(pods.len() == PODS_PER_CLUSTER && pods.iter().all(|pod| refusal_of(pod).is_some()));
        Ok(pods)
    })
    .await?;
    drop(scheduler);

    // Through a snapshot, which must keep all that the checks read. No class is of the one managed driver.
    let (file, config) =
        (scratch.path().join("snapshot.json"), scratch.write("config", "drivers: [topolvm.io]")?);
    let words = format!("snapshot {} --kubeconfig {}", file.display(), plane.kubeconfig().display());
    let taken = run(headroom_command()?, &words).await?;
    ensure!(taken.status.success(), "{taken:?}");
    let (_, answer) =
        explain(&format!("-A --all --snapshot {} --config {}", file.display(), config.display())).await?;

    for probe in &probes {
        let name = format!("{}/{}", text(&probe["metadata"]["namespace"]), name_of(probe));
        let diagnosis = items(&answer["pods"]).find(|pod| pod["pod"] == name).unwrap_or(&Value::Null);
        let (usable, offered) = (usable_nodes(diagnosis), veto.offered(name_of(probe)));
        ensure!(
            usable == offered && diagnosis["schedulableCount"] == offered.len(),
            "{name} was offered {offered:?}, and explain finds {usable:?}\nscheduler: {:?}\nexplain: {} {}\npod: {}",
            refusal_of(probe),
            diagnosis["causes"],
            diagnosis["refusals"],
            probe["spec"],
        );
        for check in deciding_checks(diagnosis).into_iter().chain((!usable.is_empty()).then_some("usable")) {
            *decided.entry(check.into()).or_default() += 1;
        }
    }
    Ok(())
}

async fn create_world(cluster: &Cluster, seed: u64) -> Result<()> {
    let mut world = World::new(seed);
    for namespace in NAMESPACES.map(objects::namespace) {
        cluster.patch(&namespace, json!({"metadata": {"labels": world.namespace_labels()}})).await?;
    }
    let probes: Vec<Value> = (0..PODS_PER_CLUSTER).map(|index| world.probe(index)).collect();
    let created = cluster.create_all(world.objects.into_iter().chain(probes)).await?;
    // With no kubelet, these stay terminating.
    for pod in created.iter().filter(|object| object["status"]["phase"] == "Running").step_by(6) {
        let pods = cluster.api("v1", "Pod", pod["metadata"]["namespace"].as_str());
        pods.delete(name_of(pod), &DeleteParams::default().grace_period(600)).await?;
    }
    Ok(())
}

async fn clear(cluster: &Cluster) -> Result<()> {
    const STORAGE: &str = "storage.k8s.io/v1";
    let mut apis = vec![cluster.api(STORAGE, "CSIStorageCapacity", Some("default"))];
    apis.extend(["CSIDriver", "CSINode", "StorageClass"].map(|kind| cluster.api(STORAGE, kind, None)));
    apis.extend(["Node", "PersistentVolume"].map(|kind| cluster.api("v1", kind, None)));
    for namespace in NAMESPACES {
        apis.extend(["Pod", "PersistentVolumeClaim"].map(|kind| cluster.api("v1", kind, Some(namespace))));
    }
    let (at_once, all) = (DeleteParams::default().grace_period(0), ListParams::default());
    futures::future::try_join_all(apis.iter().map(|api| api.delete_collection(&at_once, &all))).await?;
    Ok(())
}

fn usable_nodes(diagnosis: &Value) -> BTreeSet<String> {
    let passing = items(&diagnosis["usableGroups"]).filter(|group| group["cause"].is_null());
    let nodes = passing.flat_map(|group| items(&group["nodes"])).map(|node| text(&node["node"]).to_owned());
    nodes.filter(|_| diagnosis["schedulable"] == true).collect()
}

fn deciding_checks(diagnosis: &Value) -> Vec<&str> {
    let obstacles: Vec<&str> = items(&diagnosis["causes"])
        .filter(|cause| cause["blocks"] == true)
        .map(|it| text(&it["code"]))
        .collect();
    if !obstacles.is_empty() {
        return obstacles;
    }
    let decides = |group: &&Value| items(&group["nodes"]).any(|node| node["isOnlyFault"] == true);
    items(&diagnosis["refusals"]).filter(decides).map(|group| text(&group["code"])).collect()
}
