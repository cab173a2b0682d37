use std::fs;

use anyhow::Result;
use headroom_integration::*;
use serde_json::{Value, json};

use super::watch::Watch;

fn config_map(scene: &Scene, name: &str, data: Value) -> Value {
    objects::namespaced("v1", "ConfigMap", &scene.name, name).with(json!({"data": data}))
}

#[tokio::test]
async fn a_change_is_a_diff_without_noise_and_is_saved() -> Result<()> {
    let scene = Scene::shared("debug-diff").await?;
    let groups = scene.add_groups(&[100 * GI, 100 * GI]).await?;
    let [group, other] =
        [0, 1].map(|index| objects::object(objects::DECKHOUSE_API, "LVMVolumeGroup", &groups[index]));
    let target = format!("lvg/{}", groups[0]);
    let watch =
        Watch::start(scene.plane.kubeconfig(), &[&target, "--only", "--log=copy", "--snapshots=saved"])?;
    watch.until(&format!("[lvg] ADDED {}", groups[0])).await?;

    let only_noise = json!({"kubectl.kubernetes.io/last-applied-configuration": "{}"});
    scene.cluster.patch(&group, json!({"metadata": {"annotations": only_noise}})).await?;
    scene.cluster.patch_status(&other, json!({"vgFree": "1Gi"})).await?;
    scene.cluster.patch_status(&group, json!({"vgFree": "90Gi"})).await?;
    scene
        .cluster
        .patch(&group, json!({"metadata": {"annotations": {"note": "\u{1b}[2Jgone\u{9b}\n\u{7}"}}}))
        .await?;
    scene.cluster.delete(&group).await?;
    let output = watch.until(&format!("[lvg] DELETED {}", groups[0])).await?;

    assert_eq!(output.matches("MODIFIED").count(), 2, "{output}");
    assert!(
        output.contains("  │ ── status\n  │ -  vgFree: ") && output.contains("\n  │ +  vgFree: 90Gi\n  └\n"),
        "{output}"
    );
    assert!(output.contains(r"\u{1b}[2Jgone") && !output.contains(['\u{1b}', '\u{9b}', '\u{7}']), "{output}");
    for hidden in ["managedFields", "resourceVersion", "last-applied", &groups[1]] {
        assert!(!output.contains(hidden), "{hidden} in {output}");
    }
    assert_eq!(fs::read_to_string(watch.scratch.path().join("copy"))?, output);
    let saved: Vec<_> = fs::read_dir(watch.scratch.path().join("saved"))?.collect::<Result<_, _>>()?;
    assert_eq!(saved.len(), 4);
    for file in saved {
        let object = definitions::parse_yaml(&fs::read_to_string(file.path())?)?.remove(0);
        assert!(object["kind"] == "LVMVolumeGroup" && object["metadata"]["uid"].is_string(), "{object}");
    }
    Ok(())
}

#[tokio::test]
async fn a_pod_brings_in_its_claims_but_not_other_pods() -> Result<()> {
    let scene = Scene::shared("debug-related").await?;
    scene.add_pods("db", 2, GI).await?;
    let rules = [objects::rule("", &["pods", "persistentvolumeclaims"], &["list", "watch"])];
    let kubeconfig = scene.plane.restricted_user(&scene.name, &scene.name, &rules).await?;
    let user = Cluster::connect(&kubeconfig).await?;
    eventually("the user's role is in force", async || user.list("v1", "Pod", None).await).await?;
    let watch = Watch::start(&kubeconfig, &["po/db-0"])?;
    watch.until("[pvc] following 2").await?;
    scene.cluster.patch(&scene.claim("db-0", GI), objects::pinned_to("n1")).await?;
    watch.until("[po] ADDED db-0").await?;
    let output = watch.until("selected-node: n1").await?;
    assert!(output.contains("left out: pv; sc; node") && !output.contains("db-1"), "{output}");
    Ok(())
}

#[tokio::test]
async fn it_carries_on_when_the_api_server_returns() -> Result<()> {
    let _turn = heavy_turn().await;
    let plane = ControlPlane::start().await?;
    let scene = Scene::on(&plane, "debug").await?;
    let [kept, edited, removed] =
        ["kept", "edited", "removed"].map(|name| config_map(&scene, name, json!({"a": "x"})));
    scene.cluster.create_all([kept, edited.clone(), removed.clone()]).await?;
    let watch = Watch::start(plane.kubeconfig(), &["configmaps", "-n", "debug"])?;
    watch.until("ADDED removed").await?;

    plane.stop_api_server().await;
    watch.until("cannot follow configmaps in debug").await?;
    watch.process.signal(Signal::Stop)?;
    plane.start_api_server().await?;
    let cluster = plane.cluster().await?;
    cluster.patch(&edited, json!({"data": {"a": "z"}})).await?;
    cluster.delete(&removed).await?;
    watch.process.signal(Signal::Continue)?;
    watch.until("DELETED removed").await?;
    let output = watch.until("+  a: z").await?;
    assert_eq!(
        (output.matches("ADDED").count(), output.matches("cannot follow").count()),
        (3, 1),
        "{output}"
    );
    Ok(())
}

#[tokio::test]
async fn what_cannot_be_watched_gets_one_line() -> Result<()> {
    let plane = ControlPlane::shared().await?;
    let nobody = plane.kubeconfig_of("debug-nobody", "default")?;
    for (kubeconfig, args, expected) in [
        (plane.kubeconfig(), &["pod", "db-0"][..], "one object is KIND/NAME"),
        (plane.kubeconfig(), &["pods", "-l", "a in b"], "cannot watch pods in default: unable to parse"),
        (&nobody, &["nodes"], "cannot watch nodes: nodes is forbidden"),
    ] {
        let watch = Watch::start(kubeconfig, args)?;
        assert_eq!(watch.process.exited().await?.code(), Some(1));
        let output = watch.process.output();
        assert!(output.contains(expected) && output.lines().count() == 1, "{output}");
    }
    Ok(())
}
