//! `volumeCleanup`.

use anyhow::{Context, Result};
use headroom_integration::guest::Fault;
use headroom_integration::{GI, With, eventually};
use serde_json::json;

use super::node::Node;

/// Succeeds if the text is in the part of the disk that the test's volumes lie in.
const FIND_SECRET: &str = "dd if=/dev/vda of=/tmp/disk bs=1M count=64 iflag=direct; busybox strings -n 10 /tmp/disk | busybox grep -c TOP-SECRET || true";

#[tokio::test]
async fn data_is_erased_before_its_volume_is_removed() -> Result<()> {
    let Some(mut node) = Node::boot("cleanup", &[2 * GI]).await? else { return Ok(()) };
    node.start(&[]).await?;
    let limit =
        json!({"spec": {"thinPools": [{"name": "thin-pool", "size": "16Mi", "allocationLimit": "1000%"}]}});
    let group = node.make(node.group(&[0], &[]).with(limit)).await?;
    let kept = node.make(node.volume("kept", "thin-pool", "4Mi")).await?;
    let checksum = node.fill("kept").await?;
    let secrets = async || anyhow::Ok(node.guest.sh(FIND_SECRET).await?.trim().parse::<u32>()?);
    let make_secret = async |pool: &str, mebibytes: i64, method: &str| {
        let cleanup = json!({"spec": {"volumeCleanup": method}});
        let volume = node.make(node.volume("secret", pool, &format!("{mebibytes}Mi")).with(cleanup)).await?;
        let write = |at| format!("echo TOP-SECRET | dd of=/dev/vg/secret bs=1 seek={at} conv=fsync");
        node.guest.sh(&[write(0), write((mebibytes << 20) - 11)].join("\n")).await?;
        assert_eq!(secrets().await?, 2, "{method}");
        anyhow::Ok(volume)
    };

    // The thin volume is larger than its pool: erasing all of it, not just its data, would fill that.
    for (pool, mebibytes, method, commands) in [
        ("", 8, "Discard", 1),
        ("thin-pool", 128, "RandomFillThreePass", 6),
        ("thin-pool", 8, "RandomFillSinglePass", 2),
    ] {
        let volume = make_secret(pool, mebibytes, method).await?;
        let before = node.count(&["dd", "blkdiscard"]);
        node.remove(&volume).await?;
        assert_eq!((secrets().await?, node.count(&["dd", "blkdiscard"]) - before), (0, commands), "{method}");
    }

    let volume = make_secret("", 8, "RandomFillSinglePass").await?;
    let holder = node.guest.sh("sleep 600 </dev/vg/secret >/dev/null 2>&1 & echo $!").await?;
    node.scene.cluster.delete(&volume).await?;
    node.until_condition(&volume, "Ready", "False", "in use").await?;
    node.guest.inject(&["dd"], Fault::Fail)?;
    node.guest.sh(&format!("kill {holder}")).await?;
    node.until_condition(&volume, "Ready", "False", "dd failed").await?;
    assert_eq!(secrets().await?, 2);

    node.guest.inject(&["dd"], Fault::StallBefore)?;
    node.spawn(&[])?;
    eventually("the erasure begins anew", async || node.guest.is_stalled().then_some(()).context("no dd"))
        .await?;
    node.guest.heal()?;
    node.start(&[]).await?;
    node.until_gone(&volume).await?;
    assert_eq!(node.guest.sh(FIND_SECRET).await?.trim(), "0");
    assert_eq!(node.checksum("/dev/vg/kept").await?, checksum);
    node.until(&kept, json!({"phase": "Created"})).await?;
    node.until(&group, json!({"thinPoolReady": "1/1"})).await.map(drop)
}
