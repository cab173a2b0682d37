//! LVMLogicalVolumes and their snapshots.

use anyhow::{Context, Result};
use headroom_integration::guest::Fault;
use headroom_integration::{GI, MI, Relay, With, eventually};
use serde_json::{Value, json};

use super::node::{CHANGES, FILTERS, Node, copying};

fn sized(size: &str) -> Value {
    json!({"spec": {"size": size}})
}

#[tokio::test]
async fn volumes_are_created_grown_and_removed() -> Result<()> {
    let Some(mut node) = Node::boot("volumes", &[10 * GI]).await? else { return Ok(()) };
    node.start(&["--rescan-interval=1h"]).await?;
    let cluster = node.scene.cluster.clone();
    let early = cluster.create(&node.volume("thick", "", "1G")).await?;
    node.until(
        &early,
        json!({"phase": "Failed", "reason": format!("LVMVolumeGroup {} not found", node.name)}),
    )
    .await?;
    let group = node.make(node.group(&[0], &[("pool", "2Gi")])).await?;
    let thick =
        node.until(&early, json!({"phase": "Created", "actualSize": "956Mi", "reason": null})).await?;
    let thin = node.make(node.volume("thin", "pool", "50%")).await?;
    let whole = node
        .make(node.volume("whole", "", "10%").with(json!({"spec": {"thick": {"contiguous": true}}})))
        .await?;
    assert_eq!([&thin["status"]["actualSize"], &whole["status"]["actualSize"]], ["1536Mi", "1Gi"]);
    assert_eq!(whole["status"]["contiguous"], true);

    let checksum = node.fill("thick").await?;
    cluster.patch(&thick, sized("2Gi")).await?;
    node.until(&thick, json!({"phase": "Created", "actualSize": "2Gi"})).await?;
    cluster.patch(&thick, sized("1Gi")).await?;
    node.until(&thick, json!({"phase": "Created", "actualSize": "2Gi", "observedGeneration": 3})).await?;
    assert_eq!(node.checksum("/dev/vg/thick").await?, checksum);

    // A volume sized in percent follows its pool's limit.
    let limit = json!([{"name": "pool", "size": "2Gi", "allocationLimit": "200%"}]);
    cluster.patch(&group, json!({"spec": {"thinPools": limit}})).await?;
    node.until(&thin, json!({"phase": "Created", "actualSize": "2Gi"})).await?;

    let large = cluster.create(&node.volume("large", "pool", "3Gi")).await?;
    node.until(&large, json!({"phase": "Failed", "reason": "not enough space"})).await?;
    node.remove(&thin).await?;
    node.until(&large, json!({"phase": "Created"})).await?;

    let reserved = cluster.create(&node.volume("snapshot1", "", "1Gi")).await?;
    node.until_condition(&reserved, "Ready", "False", "are reserved").await?;
    node.remove(&reserved).await?;

    node.remove(&thick).await?;
    let expected = [format!("large {}", 3 * GI), format!("pool {}", 2 * GI), format!("whole {GI}")];
    assert_eq!(node.report("lvs -o lv_name,lv_size").await?, expected);
    let free = node.report("vgs -o vg_free").await?[0].parse::<i64>()? / MI;
    node.until(&group, json!({"vgFree": format!("{free}Mi"), "thinPools": [{"availableSpace": "1Gi"}]}))
        .await
        .map(drop)
}

#[tokio::test]
async fn snapshots_clones_and_restores_hold_the_data_of_their_moment() -> Result<()> {
    let Some(mut node) = Node::boot("copies", &[10 * GI]).await? else { return Ok(()) };
    node.start(&[]).await?;
    let cluster = node.scene.cluster.clone();
    let source = node.volume("source", "pool", "1Gi");
    let early = cluster.create(&node.snapshot("early", &source)).await?;
    node.until_condition(&early, "Ready", "False", "not found").await?;
    let group = node.make(node.group(&[0], &[("pool", "4Gi")])).await?;
    let source = node.make(source).await?;
    node.until(&early, json!({"phase": "Created"})).await?;
    node.remove(&early).await?;

    let before = node.fill("source").await?;
    let unnamed = json!({"spec": {"actualSnapshotNameOnTheNode": null}});
    let snapshot = node.make(node.snapshot("then", &source).with(unnamed)).await?;
    let place =
        json!({"nodeName": node.name, "actualVGNameOnTheNode": "vg", "actualLVNameOnTheNode": "source"});
    node.until(&snapshot, place.with(json!({"size": "1Gi", "usedSize": "1073741"}))).await?;
    let after = node.fill("source").await?;
    node.make(node.volume("clone", "pool", "1Gi").with(copying(&source))).await?;
    node.remove(&source).await?;
    let restored = node.make(node.volume("restored", "pool", "2Gi").with(copying(&snapshot))).await?;
    assert_eq!(restored["status"]["actualSize"], "2Gi");
    node.until(&group, json!({"thinPools": [{"allocatedSize": "4Gi", "availableSpace": "2Gi"}]})).await?;

    node.remove(&snapshot).await?;
    assert_eq!(node.report("lvs -o lv_name").await?, ["clone", "pool", "restored"]);
    assert_eq!(
        [node.checksum("/dev/vg/restored").await?, node.checksum("/dev/vg/clone").await?],
        [before, after]
    );

    let thick = node.make(node.volume("thick", "", "4Mi")).await?;
    let impossible = cluster.create(&node.snapshot("impossible", &thick)).await?;
    node.until(&impossible, json!({"phase": "Failed"})).await.map(drop)
}

#[tokio::test]
async fn a_volume_takes_two_commands_and_a_late_watch_repeats_nothing() -> Result<()> {
    let _filters = FILTERS.lock().await;
    let Some(mut node) = Node::boot("one-pass", &[10 * GI]).await? else { return Ok(()) };
    let relay = Relay::start(node.scene.plane).await?;
    node.kubeconfig = relay.kubeconfig().to_owned();
    node.start(&["--rescan-interval=1h"]).await?;
    let group = node.make(node.group(&[0], &[])).await?;

    // With scans hanging, only the pass itself can report the volume and the space.
    node.guest.inject(&["pvs"], Fault::StallBefore)?;
    let before = node.commands().len();
    let first = node.make(node.volume("first", "", "1Gi")).await?;
    node.until(&group, json!({"vgFree": "9212Mi"})).await?;
    assert_eq!(node.commands()[before..][..2], ["lvcreate", "lvs"]);
    assert!(node.guest.journal()[before + 1].contains(&"vg/first".to_owned()));
    eventually("a scan follows the change", async || node.guest.is_stalled().then_some(()).context("none"))
        .await?;
    node.guest.heal()?;
    node.start(&["--rescan-interval=1h"]).await?;

    // The agent hears of this volume, and then of nothing: not even of its own writes.
    node.guest.inject(&["lvcreate"], Fault::Fail)?;
    let second = node.scene.cluster.create(&node.volume("second", "", "1Gi")).await?;
    node.until_condition(&second, "Ready", "False", "Injected fault").await?;
    relay.hold("watch=true");
    node.guest.heal()?;
    let second = node.until(&second, json!({"phase": "Created"})).await?;
    node.until(&group, json!({"vgFree": "8188Mi"})).await?;
    let changes = node.count(&CHANGES);
    relay.mend();
    // Events come in order, so once this one has been served the old ones have been seen.
    node.remove(&first).await?;
    assert_eq!(node.count(&CHANGES), changes + 1);
    assert_eq!(node.scene.cluster.get(&second).await?, second);

    // Made behind the agent's back since its last scan.
    node.start(&["--rescan-interval=1h"]).await?;
    node.guest.sh("lvcreate -n hand-made -L 8m vg").await?;
    node.make(node.volume("hand-made", "", "8Mi")).await?;
    assert!(!node.agent()?.output().contains("already exists"), "it was adopted without failing first");
    Ok(())
}
