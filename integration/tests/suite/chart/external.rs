//! One's own control plane and certificate, with every driver on.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use headroom_integration::*;
use serde_json::{Value, json};

use super::release::{NAME, Release};
use super::{items, text};

#[tokio::test]
async fn the_printed_configuration_asks_headroom_and_outlives_it() -> Result<()> {
    let _turn = heavy_turn().await;
    let scene = Scene::shared("chart-external").await?;
    let release = Release::prepare(&scene).await?;
    let complaint = scheduler_config(&release).unwrap_err().to_string();
    assert!(complaint.contains("has no Headroom Service") && complaint.lines().count() == 1, "{complaint}");

    let authority = add_own_secret(&release).await?;
    let drivers =
        [Driver::Deckhouse, Driver::TopoLvm, Driver::OpenEbs, Driver::Capacity].map(Driver::provisioner);
    let drivers = [&drivers[..], &["replicated.csi.storage.deckhouse.io"]].concat();
    let tls = json!({"mode": "secret", "secretName": "own"});
    release.deploy(json!({"scheduler": {"mode": "external"}, "tls": tls, "drivers": drivers})).await?;
    let nodes = scene.add_groups(&[10 * GI]).await?;
    let (replica, port) = release.start_replica().await?;

    let printed = scheduler_config(&release)?;
    assert_eq!(printed["percentageOfNodesToScore"], 100);
    let service = release.get("v1", "Service", NAME).await?;
    let mut extender = printed["extenders"][0].clone();
    assert_eq!(
        extender["urlPrefix"],
        format!("https://{}:8099/scheduler", text(&service["spec"]["clusterIP"]))
    );
    extender["urlPrefix"] = json!(format!("https://127.0.0.1:{port}/scheduler"));
    // Other tests share this cluster, so the scheduler takes the scene's name in place of the default one.
    let apart = json!({"extenders": [extender], "profiles": null, "clientConnection": null});
    let _scheduler = Scheduler::start(scene.plane, &scene.name, printed.with(apart)).await?;
    scene.add_pods("large", 1, 11 * GI).await?;
    scene.until_refused("large-0", "does not have enough space").await?;

    let api = Client::tls(port, &authority, None)?;
    let reserve = reservation("chart/volume", "1m", GI, &nodes).to_string();
    assert_eq!(api.post("/v1/lvg/filter-and-score", reserve).await?.json()?["lvgs"][0]["name"], nodes[0]);
    eventually("the reservation is stored", async || {
        let stored = release.cluster.list("v1", "ConfigMap", Some(&release.namespace)).await?;
        ensure!(stored.iter().any(|it| it["data"].to_string().contains("chart/volume")));
        Ok(())
    })
    .await?;
    release.ensure_never_forbidden(NAME)?;
    assert_eq!(unused_grants(&release).await?, BTreeSet::new(), "the chart grants too much");

    drop(replica);
    let template = &release.get("apps/v1", "Deployment", NAME).await?["spec"]["template"];
    let own_pod = scene.pod("headroom", &[]).with(json!({"spec": {"volumes": template["spec"]["volumes"]}}));
    scene.cluster.create(&own_pod).await?;
    eventually("Headroom's pod is placed while Headroom is down", async || {
        ensure!(scene.placements().await?.contains_key("headroom"));
        Ok(())
    })
    .await
}

async fn add_own_secret(release: &Release<'_>) -> Result<Authority> {
    let authority = Authority::new()?;
    let identity =
        authority.issue("own", None, &["localhost", &format!("{NAME}.{}.svc", release.namespace)])?;
    let files = json!({
        "ca.crt": authority.certificate_pem()?,
        "tls.crt": identity.certificate_pem()?,
        "tls.key": identity.key_pem()?,
    });
    let secret = objects::namespaced("v1", "Secret", &release.namespace, "own");
    release.cluster.create(&secret.with(json!({"stringData": files}))).await?;
    Ok(authority)
}

fn scheduler_config(release: &Release<'_>) -> Result<Value> {
    let mut command = headroom_command()?;
    command
        .args(["scheduler-config", "-n", &release.namespace, "--kubeconfig"])
        .arg(release.plane.kubeconfig());
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(definitions::parse_yaml(&String::from_utf8(output.stdout)?)?.remove(0))
}

/// The resources of the ClusterRole that the service never asked for.
async fn unused_grants(release: &Release<'_>) -> Result<BTreeSet<String>> {
    let name = format!("{NAME}.{}", release.namespace);
    let role =
        release.cluster.get(&objects::object("rbac.authorization.k8s.io/v1", "ClusterRole", &name)).await?;
    let requests = release.requests_of(NAME)?;
    let granted = items(&role["rules"]).flat_map(|rule| items(&rule["resources"]));
    let unused =
        granted.filter(|resource| requests.iter().all(|it| it["objectRef"]["resource"] != **resource));
    Ok(unused.map(|resource| text(resource).to_owned()).collect())
}
