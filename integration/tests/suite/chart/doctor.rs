//! `headroom doctor` on one's own control plane, with each thing broken in turn. `adoption` has the bundled scheduler.

use std::time::Duration;

use anyhow::{Result, ensure};
use headroom_integration::*;
use serde_json::{Value, json};

use super::json::{items, text};
use super::kubelet::Pod;
use super::patient::Patient;
use super::release::NAME;
use super::tunnel::Tunnel;
use crate::commands::run;

const DEFAULT: &str = "default-scheduler";

/// Longer than the doctor allows for clocks to differ, and than a timestamp is rounded by.
const CLOCK_SKEW: Duration = Duration::from_secs(7);

#[tokio::test]
async fn each_broken_thing_fails_its_own_check() -> Result<()> {
    let turn = heavy_turn().await;
    let tunnel = Tunnel::start()?;
    let plane = ControlPlane::start_with(vec![tunnel.flag.clone()]).await?;
    let scene = Scene::on(&plane, "ward").await?;
    let nodes = scene.add_groups(&[100 * GI]).await?;
    let patient = Patient::prepare(&scene).await?;
    patient.until_failing("", &[("release", "No release")]).await?;

    misspelt_driver(&patient).await?;
    let (replica, port) = patient.deploy(json!({"scheduler": {"mode": "external"}})).await?;
    drop(turn);
    patient.until_failing("", &[]).await?;
    let config = scheduler_config(&patient, port).await?;
    wrong_ca(&scene, &patient, &replica, config.clone()).await?;

    patient.connect_webhooks(&replica).await?;
    let scheduler = Scheduler::start(&plane, DEFAULT, config.clone()).await?;
    patient.until_failing("--probe", &[]).await?;
    let pods = scene.cluster.list("v1", "Pod", Some(&patient.release.namespace)).await?;
    assert!(pods.iter().all(|pod| !objects::name_of(pod).contains("probe")), "the probe is left behind");
    helm_test_passes_and_only_reads(&patient).await?;

    broken_objects(&scene, &patient, &nodes[0]).await?;
    late_pin(&scene, &patient, &nodes[0]).await?;
    drop(scheduler);
    probe_evicts_nobody(&scene, &patient, config.clone()).await?;
    sampling(&scene, &patient, config).await?;
    ending_certificate(&patient, &replica).await?;

    drop(replica);
    let (code, printed) = patient.doctor("").await?;
    assert!(code != 0 && printed.contains("unchecked") && printed.contains("cannot be asked"), "{printed}");
    let stranger = plane.kubeconfig_of("stranger", "default")?;
    let refused = run(headroom_command()?, &format!("doctor --kubeconfig {}", stranger.display())).await?;
    assert_eq!((refused.status.code(), refused.stdout.len()), (Some(2), 0));
    Ok(())
}

async fn misspelt_driver(patient: &Patient<'_>) -> Result<()> {
    let values = json!({"scheduler": {"mode": "external"}, "drivers": ["local.csi"]});
    let misspelt =
        [("drivers", "write local.csi.storage.deckhouse.io instead"), ("classes", "Class ward is local")];
    let (replica, _) = patient.deploy(values).await?;
    patient.until_failing("", &misspelt).await?;
    until_logged(&replica, "a driver matches no StorageClass").await?;
    let failure = patient.release.helm(&["test", NAME]).await.expect_err("helm test passed").to_string();
    ensure!(failure.contains("headroom-doctor"), "{failure}");

    replica.process.signal(Signal::Terminate)?;
    replica.process.exited().await?;
    patient.release.cluster.delete(&patient.release.get("v1", "Pod", "replica").await?).await?;
    patient.until_failing("", &[&misspelt[..], &[("leader", "has no pod")]].concat()).await.map(drop)
}

async fn until_logged(replica: &Pod, words: &str) -> Result<()> {
    let is_logged = async || {
        ensure!(replica.process.output().contains(words));
        Ok(())
    };
    replica.process.until(words, is_logged).await
}

/// What `scheduler-config` prints, with the replica's port for the cluster IP.
async fn scheduler_config(patient: &Patient<'_>, port: u16) -> Result<Value> {
    let (kubeconfig, namespace) = (patient.release.plane.kubeconfig().display(), &patient.release.namespace);
    let printed =
        run(headroom_command()?, &format!("scheduler-config -n {namespace} --kubeconfig {kubeconfig}"))
            .await?;
    let mut config = definitions::parse_yaml(&String::from_utf8(printed.stdout)?)?.remove(0);
    config["extenders"][0]["urlPrefix"] = json!(format!("https://127.0.0.1:{port}/scheduler"));
    config["clientConnection"]["kubeconfig"] = json!(patient.release.plane.kubeconfig());
    Ok(config)
}

/// The scheduler skips Headroom without a word, and the API server cannot reach the guard.
async fn wrong_ca(scene: &Scene<'_>, patient: &Patient<'_>, replica: &Pod, mut config: Value) -> Result<()> {
    let other_ca = openssl::base64::encode_block(Authority::new()?.certificate_pem()?.as_bytes());
    config["extenders"][0]["tlsConfig"]["caData"] = other_ca.into();
    patient.proxy.stand_in_for(&patient.release).await?;
    let (scheduler, ()) =
        tokio::join!(Scheduler::start(scene.plane, DEFAULT, config), tokio::time::sleep(CLOCK_SKEW));
    let _scheduler = scheduler?;

    scene.cluster.create(&objects::pod(&scene.name, "web", &[])).await?;
    patient.until_failing("", &[("scheduler", "placed pod ward/web without asking")]).await?;
    let brief = scene.cluster.create(&objects::pod(&scene.name, "brief", &[])).await?;
    patient.until_failing("", &[("scheduler", "placed pod ward/brief without asking")]).await?;
    scene.cluster.delete(&brief).await?;
    patient.until_failing("", &[("scheduler", "placed pod ward/web without asking")]).await?;
    scene.cluster.create_all([scene.claim("data", GI), objects::pod(&scene.name, "db", &["data"])]).await?;
    patient
        .until_failing("", &[("scheduler", "scheduler-config"), ("guard", "pinned without the guard")])
        .await?;
    until_logged(replica, "a claim was placed without asking Headroom").await?;
    let metrics = Client::plain(replica.port("metrics")?).get("/metrics").await?.ok()?;
    ensure!(metrics.contains("headroom_unasked_pins_total 1\n"), "{metrics}");
    let by_probe = [("scheduler", "placed the probe without asking"), ("guard", "did not get to ask")];
    patient.until_failing("--probe", &by_probe).await.map(drop)
}

async fn helm_test_passes_and_only_reads(patient: &Patient<'_>) -> Result<()> {
    patient.release.helm(&["test", NAME]).await?;
    patient.release.ensure_never_forbidden("headroom-doctor")?;
    for request in patient.release.requests_of("headroom-doctor")? {
        let is_question = request["objectRef"]["resource"] == "subjectaccessreviews";
        ensure!(is_question || ["get", "list"].contains(&text(&request["verb"])), "{request}");
    }
    Ok(())
}

/// Breaks one object after the other, and puts each back.
async fn broken_objects(scene: &Scene<'_>, patient: &Patient<'_>, group: &str) -> Result<()> {
    let (cluster, release) = (&scene.cluster, &patient.release);
    let while_patched = async |object: &Value, patch: Value, expected: (&str, &str)| {
        let stored = cluster.get(object).await?;
        let keys = patch.as_object().into_iter().flat_map(|patch| patch.keys());
        let original: Value = keys.map(|key| (key.clone(), stored[key].clone())).collect();
        cluster.patch(object, patch).await?;
        patient.until_failing("", &[expected]).await?;
        cluster.patch(object, original).await
    };
    let while_present = async |objects: &[Value], expected: &[(&str, &str)]| {
        cluster.create_all(objects.to_vec()).await?;
        patient.until_failing("", expected).await?;
        futures::future::try_join_all(objects.iter().map(|object| cluster.delete(object))).await
    };

    let name = format!("{NAME}.{}", release.namespace);
    let guard = objects::object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", &name);
    let mut webhooks = cluster.get(&guard).await?["webhooks"].take();
    let other_ca = openssl::base64::encode_block(Authority::new()?.certificate_pem()?.as_bytes());
    let right_ca = std::mem::replace(&mut webhooks[0]["clientConfig"]["caBundle"], other_ca.into());
    while_patched(&guard, json!({"webhooks": webhooks}), ("certificates", "does not accept")).await?;
    webhooks[0]["clientConfig"] =
        webhooks[0]["clientConfig"].take().with(json!({"caBundle": right_ca, "service": {"name": "other"}}));
    while_patched(&guard, json!({"webhooks": webhooks}), ("certificates", "hostname mismatch")).await?;

    let role = release.get("rbac.authorization.k8s.io/v1", "Role", NAME).await?;
    let rules: Vec<&Value> = items(&role["rules"]).filter(|rule| rule["verbs"] != json!(["patch"])).collect();
    while_patched(
        &role,
        json!({"rules": rules}),
        ("permissions", "patch csistoragecapacities headroom-wake"),
    )
    .await?;

    let mut evicted = objects::namespaced("v1", "Pod", &release.namespace, "evicted");
    evicted["metadata"]["labels"] = release.get("v1", "Service", NAME).await?["spec"]["selector"].take();
    evicted["spec"] = release.get("apps/v1", "Deployment", NAME).await?["spec"]["template"]["spec"].take();
    evicted["spec"]["schedulerName"] = "none".into();
    cluster.patch_status(&cluster.create(&evicted).await?, json!({"phase": "Failed"})).await?;
    patient.until_failing("", &[]).await?;
    cluster.delete(&evicted).await?;

    let lease = release.get("coordination.k8s.io/v1", "Lease", NAME).await?;
    cluster.patch(&lease, json!({"spec": {"holderIdentity": "127.0.0.1:1_0000000000000001"}})).await?;
    patient.until_failing("", &[("leader", "No replica leads")]).await?;
    cluster.patch(&lease, json!({"spec": {"holderIdentity": ""}})).await?;

    let invalid = objects::class("invalid", objects::LOCAL_DRIVER, json!({}));
    let left_out = objects::class("left-out", "topolvm.io", json!({}));
    while_present(
        &[invalid, left_out],
        &[("classes", "invalid cannot be used"), ("classes", "Add topolvm.io")],
    )
    .await?;
    let dead = objects::group("dead", group, GI, GI).with(json!({"status": {"phase": "NotReady"}}));
    while_present(&[dead], &[("agents", "not ready: dead")]).await?;
    let labels = release.get("v1", "Service", NAME).await?["metadata"]["labels"].take();
    let twin = json!({"metadata": {"labels": labels}, "spec": {"ports": [{"port": 8099}]}});
    let twin = objects::namespaced("v1", "Service", &scene.name, "twin").with(twin);
    while_present(&[twin], &[("release", "more than once")]).await?;

    let registration = cluster.get(&guard).await?["webhooks"].take();
    cluster.patch(&guard, json!({"webhooks": []})).await?;
    patient.until_failing("", &[("guard", "or empty")]).await?;
    cluster.delete(&guard).await?;
    patient.until_failing("", &[("guard", "is gone")]).await?;
    cluster.create(&guard.with(json!({"webhooks": registration}))).await?;
    patient.until_failing("--probe", &[]).await.map(drop)
}

const LATE: (&str, &str) = ("rate", "qps: 1000");

/// The test is the slow scheduler here. The check goes on failing for an hour.
async fn late_pin(scene: &Scene<'_>, patient: &Patient<'_>, node: &str) -> Result<()> {
    let claim = scene.cluster.create(&scene.claim("late", GI)).await?;
    let filter = extender_args(&scene.pod("late", &["late"]), &[node]).to_string().into_bytes();
    let path = format!(
        "/api/v1/namespaces/{}/services/https:{NAME}:8099/proxy/scheduler/filter",
        patient.release.namespace
    );
    let answer = scene.cluster.client().request_text(http::Request::post(path).body(filter)?).await?;
    ensure!(serde_json::from_str::<Value>(&answer)? == json!({"nodenames": [node]}), "{answer}");
    tokio::time::sleep(Duration::from_secs(11)).await;
    scene.cluster.patch(&claim, objects::pinned_to(node)).await?;
    patient.until_failing("", &[LATE]).await.map(drop)
}

/// Headroom refuses the probe, so a scheduler that does not ask it about preemption looks for a victim.
async fn probe_evicts_nobody(scene: &Scene<'_>, patient: &Patient<'_>, mut config: Value) -> Result<()> {
    let cluster = &scene.cluster;
    let full = objects::node("full").with(json!({"status": {"allocatable": {"pods": "1"}}}));
    let lowly = objects::object("scheduling.k8s.io/v1", "PriorityClass", "lowly").with(json!({"value": -1}));
    cluster.create_all([full.clone(), lowly]).await?;
    let victim = objects::pod(&scene.name, "victim", &[])
        .with(json!({"spec": {"nodeName": "full", "priorityClassName": "lowly"}}));
    // Admission learns of a new PriorityClass through a watch.
    eventually("the victim is admitted", async || cluster.create(&victim).await).await?;
    config["extenders"][0]["preemptVerb"] = Value::Null;
    let _scheduler = Scheduler::start(scene.plane, DEFAULT, config).await?;

    patient.until_failing("--probe", &[LATE]).await?;
    throughout(Duration::from_secs(1), "the victim stays", async || cluster.get(&victim).await.map(drop))
        .await?;

    // The control: the same pod without the probe's class does evict.
    let control = cluster.create(&objects::pod(&scene.name, "probe-by-headroom-doctor-control", &[])).await?;
    eventually("the victim is evicted", async || {
        ensure!(cluster.find(&victim).await?.is_none());
        Ok(())
    })
    .await?;
    cluster.delete(&control).await?;
    cluster.delete(&full).await
}

async fn sampling(scene: &Scene<'_>, patient: &Patient<'_>, config: Value) -> Result<()> {
    scene.cluster.create_all((0..120).map(|index| objects::node(&format!("more-{index}")))).await?;
    let scheduler = Scheduler::start(scene.plane, DEFAULT, config.clone()).await?;
    let report = patient.until_failing("--probe", &[LATE]).await?;
    ensure!(report.to_string().contains("offered 121 of 121 nodes"), "{report}");
    drop(scheduler);

    let _scheduler =
        Scheduler::start(scene.plane, DEFAULT, config.with(json!({"percentageOfNodesToScore": 0}))).await?;
    patient.until_failing("--probe", &[LATE, ("sampling", "100 of 121 nodes")]).await?;
    let report = patient.until_failing("", &[LATE]).await?;
    ensure!(report.to_string().contains("the size of its default sample"), "{report}");
    Ok(())
}

async fn ending_certificate(patient: &Patient<'_>, replica: &Pod) -> Result<()> {
    let identity = Authority::new()?.issue_for_days(1, "own", None, &["localhost"])?;
    let files = json!({"tls.crt": identity.certificate_pem()?, "tls.key": identity.key_pem()?});
    let secret = patient.release.get("v1", "Secret", "headroom-tls").await?;
    patient.release.cluster.patch(&secret, json!({"stringData": files})).await?;
    replica.refresh_secrets(&patient.release.home()).await?;
    patient.until_failing("", &[LATE, ("certificates", "valid only until")]).await.map(drop)
}
