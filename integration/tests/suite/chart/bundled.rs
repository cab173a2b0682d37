//! A plain cluster: the certificate hook and the chart's own kube-scheduler.

use anyhow::{Result, ensure};
use headroom_integration::*;
use serde_json::{Value, json};

use super::json::{items, text};
use super::kubelet::Pod;
use super::release::{NAME, Release, without_guard};

#[tokio::test]
async fn the_rendered_pods_place_by_free_space_with_only_the_charts_permissions() -> Result<()> {
    let _turn = heavy_turn().await;
    let scene = Scene::shared("chart-bundled").await?;
    let release = Release::prepare(&scene).await?;
    let values = json!({"scheduler": {"bundled": {"name": scene.name}}, "tls": {"verifyClients": true}});
    let notes = release.deploy(without_guard(values)).await?;
    assert!(notes.contains(&format!("schedulerName: {}", scene.name)), "{notes}");

    let nodes = scene.add_nodes(2).await?;
    let sizes = [(nodes[0].clone(), 5 * GI), (nodes[1].clone(), 20 * GI)];
    let disks = Provisioner::start(&scene, Driver::Deckhouse, &scene.name, sizes, Delays::default()).await?;
    let (leader, _) = release.start_replica().await?;
    // The scheduler gets the follower, so that every answer crosses the link between the replicas.
    let (follower, port) = release.start_replica().await?;
    let template = &release.get("apps/v1", "Deployment", "headroom-scheduler").await?["spec"]["template"];
    let route = (format!("{NAME}.{}.svc:8099", release.namespace), port);
    let scheduler = Pod::start(&release.home(), template, &[route]).await?;
    scheduler.until_probes_pass().await?;

    scene.add_pods("first", 1, 15 * GI).await?;
    assert_eq!(scene.until_placed(1).await?["first-0"], nodes[1]);
    scene.add_pods("second", 1, 15 * GI).await?;
    scene.until_refused("second-0", "does not have enough space").await?;
    disks.grow(&nodes[0], 10 * GI)?;
    assert_eq!(scene.until_placed(2).await?["second-0"], nodes[0]);
    assert_eq!(disks.overflows()?, []);

    // An orderly stop hands the Lease over, which needs permissions too.
    for replica in [leader, follower] {
        replica.process.signal(Signal::Terminate)?;
        assert!(replica.process.exited().await?.success());
    }
    release.ensure_never_forbidden(NAME)?;
    release.ensure_never_forbidden("headroom-scheduler")
}

#[tokio::test]
async fn the_default_values_install_upgrade_and_uninstall() -> Result<()> {
    let _turn = heavy_turn().await;
    let plane = ControlPlane::start_bare().await?;
    let scene = Scene::on(&plane, "chart-life").await?;
    let release = Release::prepare(&scene).await?;
    let secret = async || anyhow::Ok(release.get("v1", "Secret", "headroom-tls").await?["data"].take());
    let generation = async || {
        anyhow::Ok(release.get("apps/v1", "Deployment", NAME).await?["metadata"]["generation"].take())
    };

    release.deploy(json!({})).await?;
    let installed = secret().await?;
    release.deploy(json!({"tls": {"days": 7}})).await?;
    assert_eq!((secret().await?, generation().await?), (installed.clone(), json!(1)));
    assert!(release.renew().await?.contains("kept"));

    // A lost certificate is replaced by one of 7 days, which is then about to expire for a 365-day release.
    let stored = release.get("v1", "Secret", "headroom-tls").await?;
    release.cluster.patch(&stored, json!({"data": {"tls.crt": ""}})).await?;
    assert!(release.renew().await?.contains("renewed"));
    assert!((6..=7).contains(&days_left(&secret().await?)?));
    release.deploy(json!({"config": {"strategy": "pack"}})).await?;
    let renewed = secret().await?;
    assert_eq!((&renewed["ca.crt"], &renewed["ca.key"]), (&installed["ca.crt"], &installed["ca.key"]));
    assert!(days_left(&renewed)? > 360);
    assert_eq!(generation().await?, 2, "a new configuration rolls the pods");

    release.helm(&["uninstall", NAME]).await?;
    assert_eq!(leftovers(&release)?, Vec::<String>::new());
    assert_eq!(secret().await?, renewed, "a reinstall finds the CA that schedulers trust");
    Ok(())
}

#[tokio::test]
async fn on_plain_kubernetes_the_log_has_no_warning_and_no_word_of_deckhouses_kinds() -> Result<()> {
    let _turn = heavy_turn().await;
    let plane = ControlPlane::start_bare().await?;
    let scene = Scene::on(&plane, "plain").await?;
    let release = Release::prepare(&scene).await?;
    let image = json!({"repository": "example.com/headroom"});
    let notes =
        release.deploy(json!({"csi": {"enabled": true}, "image": image, "agent": {"image": image}})).await?;
    assert!(!notes.contains("WARNING"), "{notes}");
    let (replica, _) = release.start_replica().await?;
    // Stopping writes out the log.
    replica.process.signal(Signal::Terminate)?;
    replica.process.exited().await?;
    let log = replica.process.output();
    assert!(log.contains("became the leader"), "{log}");
    for word in ["WARN", "ERRO", "has no CRD", "moduleconfigs", "replicatedstorage"] {
        assert!(!log.contains(word), "{log}");
    }
    Ok(())
}

fn days_left(secret_data: &Value) -> Result<i32> {
    let pem = openssl::base64::decode_block(text(&secret_data["tls.crt"]))?;
    let now = openssl::asn1::Asn1Time::days_from_now(0)?;
    Ok(now.diff(openssl::x509::X509::from_pem(&pem)?.not_after())?.days)
}

fn leftovers(release: &Release<'_>) -> Result<Vec<String>> {
    let kinds = "deploy,svc,cm,sa,pdb,job,cronjob,role,rolebinding,clusterrole,clusterrolebinding,\
                 validatingwebhookconfiguration,priorityclass";
    let mut kubectl = release.plane.command("kubectl")?;
    let listed = kubectl.args(["get", kinds, "-n", &release.namespace, "-o", "json"]).output()?;
    ensure!(listed.status.success(), "{}", String::from_utf8_lossy(&listed.stderr));
    let listed: Value = serde_json::from_slice(&listed.stdout)?;
    let ours = items(&listed["items"]).filter(|it| it["metadata"].to_string().contains(&release.namespace));
    Ok(ours.map(|it| format!("{} {}", it["kind"], objects::name_of(it))).collect())
}
