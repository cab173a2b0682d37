//! Volumes that never show an earlier tenant's data.

use anyhow::{Context, Result};
use headroom_cluster::resources::{NO_SPACE_REASON, ZEROED_ANNOTATION, ZEROED_CONDITION};
use headroom_integration::guest::Fault;
use headroom_integration::{GI, With};
use serde_json::{Value, json};

use super::crashes::crash_until_settled;
use super::node::Node;

/// A secret at the end of each of the disk's first 64 MiB but the very first, which LVM keeps for itself.
const LEAVE_SECRETS: &str = "for at in $(seq 2 64); do
    echo TOP-SECRET | dd of=/dev/vda bs=512 seek=$((at * 2048 - 1)) conv=sync oflag=direct status=none; done";

async fn secrets_in(node: &Node, volume: &str) -> Result<u32> {
    let script = format!(
        "dd if=/dev/vg/{volume} of=/tmp/copy bs=1M iflag=direct
         busybox strings -n 10 /tmp/copy | busybox grep -c TOP-SECRET || true"
    );
    Ok(node.guest.sh(&script).await?.trim().parse()?)
}

fn zeroed(volume: Value) -> Value {
    volume.with(json!({"metadata": {"annotations": {ZEROED_ANNOTATION: "true"}}}))
}

#[tokio::test]
async fn a_zeroed_volume_shows_no_old_data_when_made_or_grown_even_across_crashes() -> Result<()> {
    let Some(mut node) = Node::boot("zeroing", &[2 * GI]).await? else { return Ok(()) };
    node.guest.sh(LEAVE_SECRETS).await?;
    node.start(&[]).await?;
    let cluster = node.scene.cluster.clone();
    let group = node.make(node.group(&[0], &[])).await?;
    node.make(node.volume("by-hand", "", "4Mi")).await?;
    assert_eq!(secrets_in(&node, "by-hand").await?, 4, "without the annotation, old data shows");

    node.kill();
    let volume = cluster.create(&zeroed(node.volume("clean", "", "8Mi"))).await?;
    assert_eq!(crash_until_settled(&mut node, &[&volume]).await?, ["lvcreate", "lvrename"]);
    assert_eq!(secrets_in(&node, "clean").await?, 0);
    node.until_condition(&volume, ZEROED_CONDITION, "True", "").await?;
    let checksum = node.fill("clean").await?;

    // Left to itself, lvextend would take the 4 MiB next to the volume, and the blank is too large for them.
    node.guest.sh("lvcreate -n gap -L 4m vg; lvcreate -n wall -L 4m vg; lvremove -y vg/gap").await?;
    node.guest.inject(&["blkdiscard"], Fault::Fail)?;
    cluster.patch(&volume, json!({"spec": {"size": "16Mi"}})).await?;
    node.start(&[]).await?;
    node.until_condition(&volume, "Ready", "False", "blkdiscard failed").await?;
    assert_eq!(node.report("lvs vg/clean -o lv_size").await?, ["8388608"], "it grows only once that is safe");
    node.guest.inject(&["lvextend"], Fault::StallBefore)?;
    node.agent()?
        .until("the blank is removed", async || node.guest.is_stalled().then_some(()).context("no"))
        .await?;
    node.kill();
    node.guest.heal()?;
    node.start(&[]).await?;
    node.until(&volume, json!({"phase": "Created", "actualSize": "16Mi"})).await?;
    assert_eq!((secrets_in(&node, "clean").await?, node.checksum("/dev/vg/clean").await?), (0, checksum));

    // Larger than one command's piece. Then it asks for more than there is.
    let before = node.count(&["blkdiscard"]);
    let large = node.make(zeroed(node.volume("large", "", "1028Mi"))).await?;
    assert_eq!(node.count(&["blkdiscard"]) - before, 5);
    cluster.patch(&large, json!({"spec": {"size": "2Gi"}})).await?;
    node.until(&large, json!({"phase": "Failed", "reason": NO_SPACE_REASON})).await?;
    node.remove(&large).await?;

    node.guest.inject(&["blkdiscard"], Fault::Fail)?;
    let unfinished = cluster.create(&zeroed(node.volume("unfinished", "", "8Mi"))).await?;
    node.until_condition(&unfinished, "Ready", "False", "blkdiscard failed").await?;
    node.remove(&unfinished).await?;
    assert_eq!(node.report("lvs -o lv_name").await?, ["by-hand", "clean", "wall"]);

    node.guest.sh("lvcreate -T -L 16m -Z n vg/pool").await?;
    node.trigger(&group).await?;
    let thin = cluster.create(&zeroed(node.volume("thin", "pool", "8Mi"))).await?;
    node.until_condition(&thin, "Ready", "False", "lvchange -Z y vg/pool").await?;
    node.guest.sh("lvchange -Z y vg/pool").await?;
    node.trigger(&group).await?;
    node.until_condition(&thin, "Ready", "True", "").await.map(drop)
}
