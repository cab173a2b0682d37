//! The sandbox itself. The other tests prove nothing if it cannot see a fault.

use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use headroom_integration::*;
use serde_json::json;

/// The control for every "no overflow" elsewhere.
#[tokio::test]
async fn without_an_extender_every_stand_in_records_an_overflow() -> Result<()> {
    let scene = Scene::shared("unchecked").await?;
    let nodes = scene.add_nodes(1).await?;
    let _scheduler = Scheduler::start(scene.plane, &scene.name, json!({})).await?;
    for driver in [Driver::Deckhouse, Driver::TopoLvm, Driver::OpenEbs, Driver::Capacity] {
        let class = scene.named(&format!("{driver:?}").to_lowercase());
        let delays = Delays { report: Duration::from_secs(600), ..Delays::default() };
        let disks = Provisioner::start(&scene, driver, &class, [(nodes[0].clone(), 10 * GI)], delays).await?;
        for name in [format!("{class}-a"), format!("{class}-b")] {
            scene.cluster.create(&objects::claim(&scene.name, &name, &class, 6 * GI)).await?;
            scene.cluster.create(&scene.pod(&name, &[&name])).await?;
        }
        eventually("one pod is placed and the other overflows", async || {
            ensure!(!disks.overflows()?.is_empty(), "no overflow");
            ensure!(scene.placements().await?.keys().any(|pod| pod.starts_with(&class)), "no pod is placed");
            Ok(())
        })
        .await?;
        assert_eq!(disks.disks()[&nodes[0]], Disk { total: 10 * GI, used: 6 * GI });
    }
    Ok(())
}

/// The test runs itself as the owner, which never drops what it starts, and kills that owner.
#[tokio::test]
async fn children_and_folders_go_when_their_owner_is_killed() -> Result<()> {
    const AS_OWNER: &str = "HEADROOM_TEST_AS_OWNER";
    if env::var_os(AS_OWNER).is_some() {
        let folder = Scratch::new()?;
        let child = Process::spawn(Command::new("sleep").arg("120"), &folder.path().join("log"))?;
        println!("\nowns {} {}", child.pid(), folder.path().display());
        thread::sleep(Duration::from_secs(120));
        return Ok(());
    }
    let scratch = Scratch::new()?;
    let mut command = Command::new(env::current_exe()?);
    command.args(["children_and_folders_go_when_their_owner_is_killed", "--nocapture"]).env(AS_OWNER, "1");
    let owner = Process::spawn(&mut command, &scratch.path().join("log"))?;
    let announcement = async || {
        let output = owner.output();
        output.lines().find_map(|line| line.strip_prefix("owns ")).map(str::to_owned).context("not yet")
    };
    let owned = owner.until("the owner has a child", announcement).await?;
    let (pid, folder) = owned.split_once(' ').context("no folder")?;
    // A zombie has no command line.
    let child_runs = || std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty());
    assert!(child_runs() && Path::new(folder).exists());

    owner.signal(Signal::Kill)?;
    eventually("both are gone", async || {
        ensure!(!child_runs(), "the child runs");
        ensure!(!Path::new(folder).exists(), "the folder is there");
        Ok(())
    })
    .await
}
