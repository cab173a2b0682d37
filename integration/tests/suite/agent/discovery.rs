//! BlockDevices, filters, probes and metrics.

use anyhow::{Result, ensure};
use headroom_integration::agent::SERIAL;
use headroom_integration::objects::{self, DECKHOUSE_API, name_of};
use headroom_integration::{GI, MI, With, eventually, headroom_command};
use serde_json::json;

use super::node::{CHANGES, FILTERS, Node, text};

/// An MBR with one partition of 2 GiB, and the disk ID 04030201.
const PARTITION_VDD: &str = r"
    printf '\1\2\3\4\0\0\0\0\0\0\203\0\0\0\0\10\0\0\0\0\100\0' | dd of=/dev/vdd bs=1 seek=440
    printf '\125\252' | dd of=/dev/vdd bs=1 seek=510 conv=fsync
    blockdev --rereadpt /dev/vdd || true";

#[tokio::test]
async fn only_blank_disks_are_offered_and_filters_apply() -> Result<()> {
    let _filters = FILTERS.lock().await;
    let disks = [4 * GI, 4 * GI, 4 * GI, 4 * GI, 4 * GI, 500 * MI];
    let Some(mut node) = Node::boot("discovery", &disks).await? else { return Ok(()) };
    node.guest
        .sh(&format!("mkswap /dev/vdc; vgcreate theirs /dev/vde; {PARTITION_VDD}; udevadm settle"))
        .await?;
    node.start(&["--rescan-interval=1s"]).await?;
    let all = ["/dev/vda Available", "/dev/vdb Available", "/dev/vdd1 Available"];
    let devices = node.until_devices(&all).await?;
    let (first, cluster) = (&devices[0], node.scene.cluster.clone());
    let status = json!({"size": "4Gi", "serial": "disk0", "consumable": true, "machineId": "0123456789abcdef".repeat(2)});
    node.until(first, status).await?;
    assert_eq!(first["metadata"]["labels"][SERIAL], "disk0");
    node.until(&devices[2], json!({"type": "part", "partUUID": "04030201-01", "serial": "disk3"})).await?;

    // Filters are cluster-wide, so these exclude only by this node's device names.
    let filter = |name: &str, expressions| {
        let spec = json!({"spec": {"blockDeviceSelector": {"matchExpressions": expressions}}});
        objects::object(DECKHOUSE_API, "BlockDeviceFilter", name).with(spec)
    };
    let invalid = filter("invalid", json!([{"key": SERIAL, "operator": "Resembles", "values": ["disk0"]}]));
    let excluding = filter(
        "excluding",
        json!([
            {"key": SERIAL, "operator": "In", "values": []},
            {"key": SERIAL, "operator": "NotIn", "values": null},
            {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [name_of(&devices[1])]},
        ]),
    );
    cluster.create(&invalid).await?;
    cluster.create(&excluding).await?;
    node.until_devices(&[all[0], all[2]]).await?;
    eventually("the invalid filter is reported", async || {
        let events = cluster.list("v1", "Event", Some("default")).await?;
        ensure!(events.iter().any(|event| text(&event["message"]).contains("Resembles")), "{events:?}");
        let metrics = node.metrics.get("/metrics").await?.ok()?;
        ensure!(metrics.contains("headroom_agent_invalid_filters 1"), "{metrics}");
        ensure!(
            metrics.contains(r#"headroom_agent_commands_total{command="lsblk",outcome="ok"}"#),
            "{metrics}"
        );
        Ok(())
    })
    .await?;
    cluster.delete(&invalid).await?;
    cluster.delete(&excluding).await?;
    assert_eq!(name_of(&node.until_devices(&all).await?[1]), name_of(&devices[1]));

    let labelled = cluster.patch(first, json!({"metadata": {"labels": {"tier": "fast"}}})).await?;
    node.start(&["--rescan-interval=1s"]).await?;
    node.guest.sh("mkswap /dev/vdb").await?;
    let after = node.until_devices(&[all[0], all[2]]).await?;
    assert_eq!(after[0]["metadata"], labelled["metadata"], "neither a restart nor a scan rewrites a device");
    assert_eq!(node.count(&CHANGES), 0);
    node.probes.get("/healthz").await?.ok()?;

    node.spawn(&["--lvm-program=/nowhere/lvm"])?;
    assert_eq!(node.agent()?.exited().await?.code(), Some(1));
    assert!(node.agent()?.tail(3).contains("/nowhere/lvm: not found"), "{}", node.agent()?.tail(3));
    Ok(())
}

#[test]
fn an_empty_prefix_is_refused() -> Result<()> {
    // There is no cluster to reach, so even an agent that accepted it would run nothing.
    let output = headroom_command()?.args(["agent", "--node=n", "--command-prefix="]).output()?;
    assert!(!output.status.success());
    assert!(String::from_utf8(output.stderr)?.contains("it is empty"));
    Ok(())
}
