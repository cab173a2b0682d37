//! `plan` admits and refuses what the real API server does, and counts as it does.

use anyhow::{Result, ensure};
use headroom_cluster::quantity;
use headroom_integration::*;
use serde_json::{Value, json};

use crate::commands::run;

const NAMESPACE: &str = "quotas";

fn object(kind: &str, name: &str, rest: Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": NAMESPACE}}).with(rest)
}

/// No controller runs here, so the status is written as it would write it for an empty namespace.
fn quota(name: &str, hard: Value, scopes: Value) -> Value {
    let used: Value =
        hard.as_object().into_iter().flatten().map(|(resource, _)| (resource.clone(), "0")).collect();
    object(
        "ResourceQuota",
        name,
        json!({"spec": scopes.with(json!({"hard": hard})), "status": {"hard": hard, "used": used}}),
    )
}

fn rules() -> Vec<Value> {
    let urgent = json!({"scopeName": "PriorityClass", "operator": "In", "values": ["quotas-urgent"]});
    let storage = json!({
        "requests.storage": "20Gi",
        "persistentvolumeclaims": "4",
        "quotas.storageclass.storage.k8s.io/requests.storage": "10Gi",
    });
    let limits = json!([
        {"type": "Container", "default": {"memory": "64Mi"}, "defaultRequest": {"memory": "32Mi"}},
        {"type": "PersistentVolumeClaim", "min": {"storage": "1Gi"}},
    ]);
    vec![
        object("LimitRange", "defaults", json!({"spec": {"limits": limits}})),
        quota("storage", storage, json!({})),
        quota(
            "compute",
            json!({"cpu": "4", "requests.memory": "1Gi", "limits.memory": "1Gi", "pods": "5"}),
            json!({}),
        ),
        quota("batch", json!({"pods": "1"}), json!({"scopes": ["Terminating"]})),
        quota(
            "urgent",
            json!({"requests.cpu": "300m"}),
            json!({"scopeSelector": {"matchExpressions": [urgent]}}),
        ),
    ]
}

fn claims() -> Vec<Value> {
    let claim = |name, class, size| objects::claim(NAMESPACE, name, class, size);
    vec![
        claim("first", "quotas", 6 * GI),
        claim("past-its-class", "quotas", 5 * GI),
        claim("too-small", "quotas", GI / 2),
        claim("other-class", "quotas-b", 9 * GI),
        claim("past-all-storage", "quotas-b", 6 * GI),
        claim("third", "quotas", 4 * GI),
    ]
}

fn pods() -> Vec<Value> {
    let container = |name, resources| json!({"name": name, "image": "none", "resources": resources});
    let asks = |name, cpu| container(name, json!({"requests": {"cpu": cpu}}));
    let pod = |name, cpu, spec: Value| {
        object("Pod", name, json!({"spec": json!({"containers": [asks("main", cpu)]}).with(spec)}))
    };
    let sidecar = asks("sidecar", "500m").with(json!({"restartPolicy": "Always"}));
    let only_limits = container("main", json!({"limits": {"cpu": "250m", "memory": "500Mi"}}));
    let (job, urgent) = (json!({"activeDeadlineSeconds": 60}), json!({"priorityClassName": "quotas-urgent"}));
    vec![
        pod("states-no-cpu", "", json!({"containers": [container("main", json!({}))]})),
        pod("with-sidecar", "1", json!({"initContainers": [sidecar, asks("prepare", "2")]})),
        pod("only-limits", "", json!({"containers": [only_limits]})),
        pod("past-memory-limits", "", json!({"containers": [only_limits]})),
        pod("past-cpu", "1251m", json!({})),
        pod("job", "100m", job.clone()),
        pod("second-job", "100m", job),
        pod("past-urgent", "301m", urgent.clone()),
        pod("urgent", "300m", urgent),
        pod("fifth", "850m", json!({})),
        pod("sixth", "0", json!({})),
    ]
}

async fn plan(scene: &Scene<'_>, manifests: &[Value]) -> Result<Value> {
    let scratch = Scratch::new()?;
    let file = scratch.write("all.json", json!({"kind": "List", "items": manifests}).to_string())?;
    let words =
        format!("plan -o json -f {} --kubeconfig {}", file.display(), scene.plane.kubeconfig().display());
    let output = run(headroom_command()?, &words).await?;
    ensure!(!output.stdout.is_empty(), "{output:?}");
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn rows<'a>(answer: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    answer[key].as_array().into_iter().flatten()
}

/// Any failure but a refusal fails the test.
fn is_admitted(written: Result<Value>) -> Result<bool> {
    match written {
        Ok(_) => Ok(true),
        Err(error) if format!("{error:#}").contains("is forbidden") => Ok(false),
        Err(error) => Err(error),
    }
}

#[tokio::test]
async fn a_plan_admits_and_counts_as_the_api_server_does() -> Result<()> {
    let scene = Scene::shared(NAMESPACE).await?;
    let cluster = &scene.cluster;
    scene.add_groups(&[100 * GI]).await?;
    let class = cluster.get(&json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": NAMESPACE}})).await?;
    let mut other_class = class.with(json!({"allowVolumeExpansion": true}));
    other_class["metadata"] = json!({"name": "quotas-b"});
    cluster.create(&other_class).await?;
    let priority = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "quotas-urgent"}, "value": 1});
    cluster.create(&priority).await?;
    for rule in rules() {
        cluster.create(&rule).await?;
    }
    // The admission plugins read from caches, and the last rule to arrive is the one that refuses this pod.
    let probe = serde_json::from_value(pods()[7].clone())?;
    let dry_run = kube::api::PostParams { dry_run: true, ..Default::default() };
    eventually("the rules are in force", async || {
        let created = cluster.api("v1", "Pod", Some(NAMESPACE)).create(&dry_run, &probe).await;
        ensure!(created.is_err_and(|error| error.to_string().contains("exceeded quota: urgent")), "not yet");
        Ok(())
    })
    .await?;

    let manifests = [claims(), pods()].concat();
    let answer = plan(&scene, &manifests).await?;
    let placements = rows(&answer, "claims").chain(rows(&answer, "workloads").map(|it| &it["pods"][0]));
    let (mut foretold, mut real) = (Vec::new(), Vec::new());
    for (manifest, placement) in manifests.iter().zip(placements) {
        let cause = placement["cause"].as_str().unwrap_or_default();
        foretold.push((&placement["name"], !cause.starts_with("quota") && !cause.starts_with("LimitRange")));
        real.push((&placement["name"], is_admitted(cluster.create(manifest).await)?));
    }
    assert_eq!(foretold, real);
    assert_eq!((real.len(), real.iter().filter(|(_, is_admitted)| *is_admitted).count()), (17, 8));

    assert_eq!(rows(&answer, "quotas").count(), 9);
    for planned in rows(&answer, "quotas") {
        let [name, resource, amount] =
            ["quota", "resource", "planned"].map(|key| planned[key].as_str().unwrap_or_default());
        let stored =
            cluster.get(&object("ResourceQuota", name.trim_start_matches("quotas/"), json!({}))).await?;
        let used = stored["status"]["used"][resource].as_str().unwrap_or_default();
        // The same thousandths are spelt in one way only, and bytes in several.
        let is_same = if resource.ends_with("cpu") {
            used == amount
        } else {
            quantity::parse(used)? == quantity::parse(amount)?
        };
        assert!(is_same, "{name} {resource}: the plan has {amount}, and the API server {used}");
    }

    // A growth is charged the difference, and 1Gi is left.
    let claim = &claims()[3];
    cluster.patch(claim, objects::bound_to("quotas-volume")).await?;
    cluster.patch_status(claim, json!({"phase": "Bound", "capacity": {"storage": "9Gi"}})).await?;
    for (size, is_allowed) in [("10241Mi", false), ("10Gi", true)] {
        let request = json!({"spec": {"resources": {"requests": {"storage": size}}}});
        let answer = plan(&scene, &[claim.clone().with(request.clone())]).await?;
        assert_eq!(
            rows(&answer, "growths").all(|growth| growth["forbidden"].is_null()),
            is_allowed,
            "{answer}"
        );
        assert_eq!(is_admitted(cluster.patch(claim, request).await)?, is_allowed, "{size}");
    }
    Ok(())
}
