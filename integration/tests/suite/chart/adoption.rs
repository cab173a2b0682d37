//! A managed cluster's life with Headroom: observing, enforcing for operators' pods, and the manual's way out.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use headroom_integration::*;
use kube::api::PostParams;
use serde_json::{Value, json};

use super::json::text;
use super::kubelet::Pod;
use super::patient::Patient;
use super::release::{NAME, chart_path};
use super::tunnel::Tunnel;

const DEFAULT: &str = "default-scheduler";

fn adopting() -> Value {
    json!({"scheduler": {"bundled": {"adoptPods": true}}})
}

/// The scheduler that the API server would give a new pod with this claim.
async fn scheduler_of(scene: &Scene<'_>, claim: &str, change: Value) -> Result<String> {
    let pod = serde_json::from_value(objects::pod(&scene.name, "trial", &[claim]).with(change))?;
    let trial = PostParams { dry_run: true, ..Default::default() };
    let admitted = scene.cluster.api("v1", "Pod", Some(&scene.name)).create(&trial, &pod).await?;
    Ok(text(&admitted.data["spec"]["schedulerName"]).into())
}

async fn until_scheduler_is(scene: &Scene<'_>, expected: &str) -> Result<()> {
    eventually(&format!("a new pod gets {expected}"), async || {
        ensure!(scheduler_of(scene, "misplaced", json!({})).await? == expected);
        Ok(())
    })
    .await
}

async fn stop(pod: Pod) -> Result<()> {
    pod.process.signal(Signal::Terminate)?;
    pod.process.exited().await.map(drop)
}

#[tokio::test]
async fn it_observes_then_adopts_operators_pods_and_leaves_none_stranded() -> Result<()> {
    let turn = heavy_turn().await;
    let tunnel = Tunnel::start()?;
    let plane = ControlPlane::start_with(vec![tunnel.flag.clone()]).await?;
    let scene = Scene::on(&plane, "operator").await?;
    let nodes = scene.add_groups(&[10 * GI, 100 * GI]).await?;
    let patient = Patient::prepare(&scene).await?;
    observe(&scene, &patient, &nodes[0]).await?;

    let (replica, port) = patient.deploy(adopting()).await?;
    patient.connect_webhooks(&replica).await?;
    until_scheduler_is(&scene, NAME).await?;
    for change in [
        json!({"spec": {"schedulerName": "volcano"}}),
        json!({"metadata": {"labels": {"headroom.dev/adopt": "false"}}}),
    ] {
        assert_ne!(scheduler_of(&scene, "misplaced", change).await?, NAME);
    }

    let template =
        &patient.release.get("apps/v1", "Deployment", "headroom-scheduler").await?["spec"]["template"];
    let route = (format!("{NAME}.{}.svc:8099", patient.release.namespace), port);
    let scheduler = Pod::start(&patient.release.home(), template, &[route]).await?;
    scheduler.until_probes_pass().await?;
    drop(turn);
    // Each pod follows its claim at once, as an operator's does.
    for (name, size) in [("fits", 50 * GI), ("waits", 500 * GI)] {
        scene.cluster.create(&scene.claim(name, size)).await?;
        scene.cluster.create(&objects::pod(&scene.name, name, &[name])).await?;
    }
    scene.until_refused("waits", "does not have enough space").await?;
    eventually("the other claim is pinned where it fits", async || {
        let claim = scene.cluster.get(&scene.claim("fits", 0)).await?;
        ensure!(claim["metadata"]["annotations"][objects::SELECTED_NODE] == nodes[1]);
        Ok(())
    })
    .await?;
    let report = patient.until_failing("--probe", &[]).await?;
    assert!(report.to_string().contains("gets scheduler headroom"), "{report}");

    // It fails open.
    patient.proxy.lead_to(free_port()?);
    until_scheduler_is(&scene, DEFAULT).await?;
    patient
        .until_failing("--probe", &[("adoption", "did not get scheduler"), ("guard", "did not get to ask")])
        .await?;
    patient.connect_webhooks(&replica).await?;
    until_scheduler_is(&scene, NAME).await?;

    agent_and_rate(&scene, &patient).await?;
    leave(&scene, &patient).await
}

/// With no scheduler running yet.
async fn observe(scene: &Scene<'_>, patient: &Patient<'_>, small_node: &str) -> Result<()> {
    let values = adopting().with(json!({"mode": "observe", "guard": {"failurePolicy": "Fail"}}));
    let (replica, _) = patient.deploy(values).await?;
    let claim =
        scene.cluster.create(&scene.claim("misplaced", 11 * GI).with(objects::pinned_to(small_node))).await?;
    let report = patient.until_failing("", &[("scheduler", "is not running")]).await?;
    ensure!(report["observations"]["misplaced"][0]["claim"] == "operator/misplaced", "{report}");
    let (_, table) = patient.doctor("").await?;
    ensure!(table.contains("Enforcing would have refused:") && table.contains("is short by 1Gi"), "{table}");
    until_scheduler_is(scene, DEFAULT).await?;
    scene.cluster.patch(&claim, json!({"metadata": {"annotations": null}})).await?;
    stop(replica).await
}

/// This upgrade is also the first step of the way out. No controller runs here, so the agent gets no pod.
async fn agent_and_rate(scene: &Scene<'_>, patient: &Patient<'_>) -> Result<()> {
    let release = &patient.release;
    let values =
        json!({"agent": {"enabled": true}, "scheduler": {"qps": 50}, "guard": {"port": patient.proxy.port}});
    release.deploy(values).await?;
    let slow = ("rate", "only 50 requests a second");
    patient.until_failing("", &[slow, ("agents", "0 of 0 pods"), ("agents", "enforce=privileged")]).await?;

    let privileged = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "privileged"}}});
    scene.cluster.patch(&objects::namespace(&release.namespace), privileged).await?;
    let agents = release.get("apps/v1", "DaemonSet", "headroom-agent").await?;
    scene.cluster.patch_status(&agents, json!({"desiredNumberScheduled": 2, "numberReady": 1})).await?;
    patient.until_failing("", &[slow, ("agents", "1 of 2 pods")]).await?;
    scene.cluster.patch_status(&agents, json!({"numberReady": 2})).await?;
    patient.until_failing("", &[slow]).await.map(drop)
}

async fn leave(scene: &Scene<'_>, patient: &Patient<'_>) -> Result<()> {
    until_scheduler_is(scene, DEFAULT).await?;
    let named = |name| objects::pod(&scene.name, name, &[]).with(json!({"spec": {"schedulerName": NAME}}));
    let labels = json!({"app": "db"});
    let template = json!({"metadata": {"labels": labels}, "spec": named("db")["spec"]});
    let set = json!({"spec": {"selector": {"matchLabels": labels}, "template": template}});
    let set = objects::namespaced("apps/v1", "StatefulSet", &scene.name, "db").with(set);
    scene.cluster.create_all([set.clone(), named("running")]).await?;
    scene.until_placed(1).await?;
    assert_eq!(still_naming_the_scheduler(scene.plane)?, ["StatefulSet db", "Pod fits", "Pod waits"]);

    scene.cluster.patch(&set, json!({"spec": {"template": {"spec": {"schedulerName": null}}}})).await?;
    for pod in ["fits", "waits"] {
        scene.cluster.delete(&named(pod)).await?;
    }
    let remade = scene.cluster.create(&objects::pod(&scene.name, "waits", &["waits"])).await?;
    assert_eq!(remade["spec"]["schedulerName"], DEFAULT);
    assert_eq!(still_naming_the_scheduler(scene.plane)?, [""; 0]);
    patient.release.helm(&["uninstall", NAME]).await?;
    patient.until_failing("", &[("release", "No release")]).await.map(drop)
}

/// The kind and name on each line that the manual's command prints.
fn still_naming_the_scheduler(plane: &ControlPlane) -> Result<Vec<String>> {
    let page = std::fs::read_to_string(chart_path().join("../docs/uninstall.md"))?;
    let mut blocks = page.split("```sh").filter_map(|rest| Some(rest.split_once("```")?.0));
    let command =
        blocks.find(|block| block.contains("kubectl get")).context("the manual has no such command")?;
    let output = Command::new("sh")
        .args(["-c", &command.replace("kubectl", r#""$0""#)])
        .arg(program("kubectl")?)
        .envs(plane.command("kubectl")?.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .output()?;
    ensure!(output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    let kind_and_name = |line: &str| line.split_whitespace().step_by(2).take(2).collect::<Vec<_>>().join(" ");
    Ok(String::from_utf8(output.stdout)?.lines().map(kind_and_name).collect())
}
