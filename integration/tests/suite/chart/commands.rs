//! The read-only commands find the release. They look at the whole cluster, so the test has one of its own.

use std::path::Path;

use anyhow::{Result, ensure};
use headroom_integration::*;
use serde_json::{Value, json};

use super::json::text;
use super::release::{NAME, Release, without_guard};
use super::tunnel::{Tunnel, publish_no_pod, publish_replica};
use crate::commands::{add_new_volume, report_free, run};

async fn answer(kubeconfig: &Path, words: &str) -> Result<Value> {
    let output =
        run(headroom_command()?, &format!("--kubeconfig {} -o json {words}", kubeconfig.display())).await?;
    ensure!(!output.stdout.is_empty(), "{words}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// `pools` must have this note, and show so much available in all.
async fn expect(kubeconfig: &Path, flags: &str, note: &str, available: i64) -> Result<()> {
    eventually(note, async || {
        let report = answer(kubeconfig, &format!("pools {flags}")).await?;
        ensure!(
            report["notes"].to_string().contains(note) && report["totals"]["available"] == available,
            "{report}"
        );
        Ok(())
    })
    .await
}

#[tokio::test]
async fn they_use_the_release_s_config_and_holds_or_say_why_not() -> Result<()> {
    let _turn = heavy_turn().await;
    let tunnel = Tunnel::start()?;
    let plane = ControlPlane::start_with(vec![tunnel.flag.clone()]).await?;
    let (scene, admin) = (Scene::on(&plane, "shop").await?, plane.kubeconfig());
    let nodes = scene.add_groups(&[100 * GI]).await?;
    scene.add_pods("db", 2, 50 * GI).await?;
    expect(admin, "", "chart is not installed here", 100 * GI).await?;

    let release = Release::prepare(&scene).await?;
    let values = without_guard(json!({"config": {"spare": "10Gi"}, "scheduler": {"mode": "external"}}));
    release.deploy(values.clone()).await?;
    publish_no_pod(&release).await?;
    expect(admin, "", "but not its offers and reservations: no endpoints available", 90 * GI).await?;

    let (replica, port) = release.start_replica().await?;
    publish_replica(&release, &replica).await?;
    let (scratch, secret) = (Scratch::new()?, release.get("v1", "Secret", "headroom-tls").await?);
    let ca_file = scratch.write("ca.crt", openssl::base64::decode_block(text(&secret["data"]["ca.crt"]))?)?;
    let service = Client::of_url(&format!("https://localhost:{port}"), Some(&ca_file))?;
    let offered = scene.cluster.get(&scene.pod("db-0", &[])).await?;
    service
        .post("/v1/lvg/filter-and-score", reservation("backup", "5m", 5 * GI, &nodes).to_string())
        .await?
        .ok()?;
    service.post("/scheduler/filter", extender_args(&offered, &nodes).to_string()).await?.ok()?;
    let used = format!(
        "Using the config and holds of release shop-system/headroom ({}).",
        env!("CARGO_PKG_VERSION")
    );
    expect(admin, "", &used, 35 * GI).await?;
    for (pod, fits) in [("shop/db-0", true), ("shop/db-1", false)] {
        let ours = answer(admin, &format!("explain {pod}")).await?;
        let theirs = service.get(&format!("/v1/explain?pod={pod}")).await?.json()?;
        assert_eq!((&ours["fits"], &ours["groups"]), (&json!(fits), &theirs["groups"]), "{pod}");
    }
    expect(admin, "--release none", "use --url to count them", 100 * GI).await?;
    let unknown = answer(admin, "pools --release shop/headroom").await.unwrap_err();
    assert!(unknown.to_string().contains("there is no release shop/headroom"), "{unknown}");

    let lists = [
        json!({"apiGroups": ["storage.k8s.io", "storage.deckhouse.io"], "resources": ["*"], "verbs": ["list"]}),
        json!({"apiGroups": [""], "resources": ["nodes", "persistentvolumes", "persistentvolumeclaims"], "verbs": ["list"]}),
    ];
    let may_get = |resource, name| json!({"apiGroups": [""], "resources": [resource], "resourceNames": [name], "verbs": ["get"]});
    let named = "--release shop-system/headroom";
    let reader = plane.restricted_user("reader", "shop", &lists).await?;
    expect(&reader, "", "You may not list services", 100 * GI).await?;
    expect(&reader, named, "Cannot use release shop-system/headroom (you may not get configmaps", 100 * GI)
        .await?;
    for (rule, note, available) in [
        (may_get("configmaps", NAME), "you may not get services/proxy in shop-system", 90 * GI),
        (may_get("services/proxy", "https:headroom:8099"), "Using the holds of release", 35 * GI),
    ] {
        let rules = [&lists[..], &[rule]].concat();
        scene.cluster.patch(&objects::cluster_role("reader", &[]), json!({"rules": rules})).await?;
        expect(&reader, named, note, available).await?;
    }

    // Only the service knows that the volume is too new for the report to be taken at its word.
    add_new_volume(&scene, &nodes[0], 20 * GI).await?;
    expect(admin, "", &used, 15 * GI).await?;
    report_free(&scene, &nodes[0], 75 * GI).await?;
    expect(admin, "", "20Gi in 1 pool is in doubt", -10 * GI).await?;
    let claim = scratch.write("claim.json", scene.claim("more", 5 * GI).to_string())?;
    let plan = answer(admin, &format!("plan -f {}", claim.display())).await?;
    assert!(plan["fits"] == false && plan["notes"].to_string().contains("is in doubt"), "{plan}");

    release.deploy(values.with(json!({"tls": {"verifyClients": true}}))).await?;
    expect(admin, "", "only callers with a client certificate", 65 * GI).await?;

    let twin = release.get("v1", "Service", NAME).await?["metadata"]["labels"].take();
    let twin = json!({"metadata": {"labels": twin}, "spec": {"ports": [{"port": 8099}]}});
    scene.cluster.create(&objects::namespaced("v1", "Service", "shop", "twin").with(twin)).await?;
    expect(admin, "", "installed more than once (shop", 75 * GI).await?;
    expect(admin, named, "Using the config of release shop-system/headroom", 65 * GI).await
}
