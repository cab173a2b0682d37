//! `explain`, `pools`, `plan` and `snapshot` on a real cluster.

use std::process::{Command, Output};

use anyhow::{Result, ensure};
use headroom_integration::*;
use serde_json::{Value, json};

const DRIVERS: [Driver; 4] = [Driver::Deckhouse, Driver::TopoLvm, Driver::OpenEbs, Driver::Capacity];

/// Off the test's thread, which the provisioners need.
pub async fn run(mut command: Command, words: &str) -> Result<Output> {
    command.args(words.split_whitespace());
    Ok(tokio::task::spawn_blocking(move || command.output()).await??)
}

/// Adds a volume to a group of 100Gi. Once a service has seen it, [`report_free`] can put it in doubt.
pub async fn add_new_volume(scene: &Scene<'_>, group: &str, bytes: i64) -> Result<()> {
    let status = json!({"status": objects::created_status(&bytes.to_string())});
    scene
        .cluster
        .create(&objects::logical_volume(&scene.named("new"), group, bytes).with(status))
        .await
        .map(drop)
}

/// Has a group of 100Gi report a figure. One that its new volume does not explain may or may not include it.
pub async fn report_free(scene: &Scene<'_>, group: &str, bytes: i64) -> Result<()> {
    let group = objects::group(group, group, 100 * GI, bytes);
    scene.cluster.patch_status(&group, objects::group_space(100 * GI, bytes)).await.map(drop)
}

async fn answer(words: &str) -> Result<Value> {
    let output = run(headroom_command()?, &format!("{words} -o json")).await?;
    ensure!(!output.stdout.is_empty(), "{words}: {}", String::from_utf8_lossy(&output.stderr));
    let mut answer: Value = serde_json::from_slice(&output.stdout)?;
    answer["notes"].take();
    Ok(answer)
}

/// A pod with 15Gi of each driver, on nodes that have 10Gi and 20Gi of each.
async fn add_storage(scene: &Scene<'_>) -> Result<(Vec<String>, Vec<Provisioner>)> {
    let (nodes, mut provisioners) = (scene.add_nodes(2).await?, Vec::new());
    let names = ["a", "b", "c", "d"];
    let delays =
        Delays { request: Default::default(), provision: Default::default(), report: Default::default() };
    for (driver, name) in DRIVERS.into_iter().zip(names) {
        let sizes = nodes.iter().cloned().zip([10 * GI, 20 * GI]);
        provisioners.push(Provisioner::start(scene, driver, name, sizes, delays).await?);
        scene.cluster.create(&objects::claim(&scene.name, name, name, 15 * GI)).await?;
    }
    let container = json!({"name": "main", "image": "none", "env": [{"name": "KEY", "value": "HUNTER2"}]});
    scene.cluster.create(&scene.pod("db", &names).with(json!({"spec": {"containers": [container]}}))).await?;
    Ok((nodes, provisioners))
}

#[tokio::test]
async fn the_cluster_its_snapshot_and_the_service_agree_for_every_driver() -> Result<()> {
    // The commands look at the whole cluster, which other tests would change under them.
    let _turn = heavy_turn().await;
    let (plane, scratch) = (ControlPlane::start().await?, Scratch::new()?);
    let scene = Scene::on(&plane, "shop").await?;
    let (nodes, _provisioners) = add_storage(&scene).await?;
    let headroom =
        scene.headroom().config(json!({"drivers": DRIVERS.map(Driver::provisioner)})).start().await?;

    let (file, pod) = (scratch.path().join("snapshot.json"), scene.pod("new", &["a", "d"]));
    let cluster = format!("--kubeconfig {}", plane.kubeconfig().display());
    let service =
        format!("--url {} --certificate-authority {}", headroom.url(), headroom.ca_file().display());
    let taken = run(headroom_command()?, &format!("snapshot {} {cluster}", file.display())).await?;
    assert!(taken.status.success(), "{taken:?}");
    let text = std::fs::read_to_string(&file)?;
    assert!(!text.contains("HUNTER2") && !text.contains("managedFields"), "{text}");

    let plan = format!("plan -f {}", scratch.write("pod.json", pod.to_string())?.display());
    for question in ["pools", "explain shop/db", &plan] {
        let direct = answer(&format!("{question} {cluster}")).await?;
        assert_eq!(answer(&format!("{question} --snapshot {}", file.display())).await?, direct, "{question}");
        let served = answer(&format!("{question} {service}")).await?;
        if question == plan {
            // The service judges storage only.
            assert_eq!([&served["summary"], &served["pools"]], [&direct["summary"], &direct["pools"]]);
        } else if question == "pools" {
            assert_eq!(served, direct);
        } else {
            for key in ["summary", "claims", "groups", "nearestMiss", "remedies"] {
                assert_eq!(served[key], direct[key], "{key}");
            }
        }
    }
    let report = answer(&format!("explain db -n shop {cluster}")).await?;
    assert_eq!(report["groups"][0]["nodes"][0]["node"], nodes[1]);
    assert_eq!(report["groups"][1]["nodes"][0]["shortBy"], 4 * 5 * GI);

    // Only the service knows of a reservation.
    let pool = report["groups"][0]["nodes"][0]["needs"][0]["pool"]["name"].as_str().unwrap_or_default();
    headroom.reserve("backup", "5m", 10 * GI, &[pool.to_owned()]).await?;
    let report = answer(&format!("explain shop/db {service}")).await?;
    assert_eq!(report["groups"][0]["nodes"][0]["needs"][0]["heldBy"][0]["id"], "backup");
    assert_eq!(report["nearestMiss"], json!({"node": nodes[1], "shortBy": 5 * GI}));
    Ok(())
}

#[tokio::test]
async fn kubectl_runs_them_as_a_plugin() -> Result<()> {
    let (scene, scratch) = (Scene::shared("plugin").await?, Scratch::new()?);
    scene.add_groups(&[10 * GI]).await?;
    scene.add_pods("small", 1, GI).await?;
    scene.add_pods("large", 1, 11 * GI).await?;
    std::os::unix::fs::symlink(headroom_binary()?.canonicalize()?, scratch.path().join("kubectl-headroom"))?;
    let stranger = scene.plane.kubeconfig_of("plugin-stranger", &scene.name)?;
    for (words, code, text) in [
        ("-n plugin --release none explain small-0", 0, "plugin/small-0 fits on 1 of"),
        ("explain large-0 -n plugin --release none", 1, "Nearest miss: plugin-n0, short by 1Gi."),
        ("explain nobody -n plugin", 2, "pod plugin/nobody not found"),
        (&format!("pools --kubeconfig {}", stranger.display()), 2, "you may not list storageclasses"),
        ("", 2, "Usage: kubectl headroom"),
    ] {
        let mut kubectl = scene.plane.command("kubectl")?;
        kubectl.env("PATH", scratch.path()).arg("headroom");
        let output = run(kubectl, words).await?;
        let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
        assert!(output.status.code() == Some(code) && printed.contains(text), "{words}: {printed}");
    }
    Ok(())
}
