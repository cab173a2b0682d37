//! Disks and pools that are dead, full, odd or hidden.

use anyhow::{Context, Result};
use headroom_cluster::resources::NO_SPACE_REASON;
use headroom_integration::agent::selecting;
use headroom_integration::{GI, With};
use serde_json::json;

use super::node::{CHANGES, MANAGED, Node};

const APPLIED: &str = "VGConfigurationApplied";

/// Makes `vg` by hand, for the agent to adopt under the node's name.
fn vgcreate(node: &Node, arguments: &str) -> String {
    let owner = format!("storage.deckhouse.io/lvmVolumeGroupName={}", node.name);
    format!("vgcreate vg {arguments} --addtag {MANAGED} --addtag {owner}")
}

#[tokio::test]
async fn after_a_reboot_with_a_dead_disk_what_is_whole_comes_back() -> Result<()> {
    let Some(mut node) = Node::boot("dead-disk", &[2 * GI, 2 * GI]).await? else { return Ok(()) };
    let script = "lvcreate -n good -L 8m vg /dev/vda; lvcreate -T -L 64m vg/sound /dev/vda
        lvcreate -n bad -L 8m vg /dev/vdb; lvcreate -T -L 64m vg/broken /dev/vdb";
    node.guest.sh(&format!("{}; {script}", vgcreate(&node, "/dev/vda /dev/vdb"))).await?;
    node.start(&[]).await?;
    let group = node.until_condition(&node.group(&[], &[]), "Ready", "True", "").await?;
    let good = node.make(node.volume("good", "", "8Mi")).await?;
    let bad = node.make(node.volume("bad", "", "8Mi")).await?;
    let thin = node.make(node.volume("thin", "sound", "8Mi")).await?;
    let lost = node.make(node.volume("lost", "broken", "8Mi")).await?;
    let lost_copy = node.make(node.snapshot("lost-copy", &lost)).await?;
    let checksums = [node.fill("good").await?, node.fill("thin").await?];

    node.kill();
    node.guest.sh("vgchange -an vg; echo 1 >/sys/block/vdb/device/../remove").await?;
    node.start(&[]).await?;
    for object in [&bad, &lost, &lost_copy] {
        let found = node.until_condition(object, "Ready", "False", "a disk that is missing").await?;
        assert_eq!(found["status"]["phase"], "Failed");
    }
    let pools = json!([{"name": "broken", "ready": false}, {"name": "sound", "ready": true}]);
    node.until(&group, json!({"phase": "NotReady", "thinPools": pools})).await?;
    node.until_condition(&group, APPLIED, "False", "is gone").await?;
    assert_eq!(node.report("lvs -o lv_name -S lv_active=active").await?, ["good", "sound", "thin"]);
    assert_eq!([node.checksum("/dev/vg/good").await?, node.checksum("/dev/vg/thin").await?], checksums);
    for whole in [&good, &thin] {
        node.until(whole, json!({"phase": "Created"})).await?;
    }

    node.guest.sh("echo 1 >/sys/bus/pci/rescan; udevadm settle").await?;
    node.trigger(&group).await?;
    for object in [&bad, &lost, &lost_copy, &group] {
        node.until_condition(object, "Ready", "True", "").await?;
    }
    assert_eq!(node.report("lvs -o lv_name -S lv_active!=active").await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_pool_whose_metadata_is_nearly_full_is_not_ready() -> Result<()> {
    let Some(mut node) = Node::boot("metadata", &[2 * GI]).await? else { return Ok(()) };
    let pool = "lvcreate -T -L 64m --poolmetadatasize 2m vg/pool";
    node.guest.sh(&format!("{}; {pool}", vgcreate(&node, "/dev/vda -s 1m"))).await?;
    node.start(&[]).await?;
    let group = node.until_condition(&node.group(&[], &[]), "Ready", "True", "").await?;
    let first = node.make(node.volume("first", "pool", "8Mi")).await?;
    node.fill("first").await?;

    // Each thin device takes one of the metadata's 512 blocks, and dmsetup makes them much faster than LVM.
    let fill = "for id in $(seq 1000 1364); do dmsetup message vg-pool-tpool 0 create_thin $id; done";
    node.guest.sh(fill).await?;
    let refusal = node.guest.sh("lvcreate -T vg/pool -V 8m -n probe").await.err().context("LVM has room")?;
    assert!(refusal.to_string().contains("free space in thin pool"), "{refusal}");
    let percent: f64 = node.report("lvs vg/pool -o metadata_percent").await?[0].parse()?;

    node.trigger(&group).await?;
    let message =
        format!("the pool's metadata is {percent:.0}% full; grow it with `lvextend --poolmetadatasize`");
    node.until(&group, json!({"phase": "Ready", "thinPools": [{"ready": false, "message": message}]}))
        .await?;
    let metrics = node.metrics.get("/metrics").await?.ok()?;
    for (part, expected) in [("metadata", percent / 100.0), ("data", 1.0 / 64.0)] {
        let name = format!(r#"headroom_agent_thin_pool_{part}_used_ratio{{vg="vg",pool="pool"}} "#);
        let value: f64 = metrics.lines().find_map(|line| line.strip_prefix(&name)).context(name)?.parse()?;
        assert!((value - expected).abs() < 0.001, "{part}: {value}");
    }
    let waiting = [node.volume("second", "pool", "8Mi"), node.snapshot("copy", &first)];
    for object in &waiting {
        node.scene.cluster.create(object).await?;
        let found = node.until_condition(object, "Ready", "False", &message).await?;
        assert_eq!(found["status"]["reason"], NO_SPACE_REASON);
    }

    node.guest.sh("lvextend --poolmetadatasize 8m vg/pool").await?;
    node.trigger(&group).await?;
    for object in &waiting {
        node.until_condition(object, "Ready", "True", "").await?;
    }
    node.until(&group, json!({"thinPoolReady": "1/1"})).await.map(drop)
}

#[tokio::test]
async fn a_disk_under_a_mapper_device_or_with_other_sectors_is_not_taken() -> Result<()> {
    let Some(mut node) = Node::boot_with_4kn("odd-disks", &[2 * GI; 4], &[1]).await? else { return Ok(()) };
    let table = r"0 2048 linear /dev/vdc 0\n2048 2048 linear /dev/vdd 0\n";
    node.guest.sh(&format!("printf '{table}' | dmsetup create both --noudevsync; dmsetup mknodes")).await?;
    node.start(&[]).await?;
    node.until_devices(&["/dev/vda Available", "/dev/vdb Available"]).await?;

    let group = node.scene.cluster.create(&node.group(&[0, 1], &[])).await?;
    node.until_condition(&group, APPLIED, "False", "has sectors of").await?;
    node.scene.cluster.patch(&group, selecting(&[0])).await?;
    node.until_condition(&group, "Ready", "True", "").await?;
    node.scene.cluster.patch(&group, selecting(&[0, 1])).await?;
    let refused =
        node.until_condition(&group, APPLIED, "False", "(/dev/vdb) has sectors of 4096 bytes").await?;
    assert_eq!((&refused["status"]["phase"], node.count(&CHANGES)), (&json!("Ready"), 1));
    Ok(())
}

#[tokio::test]
async fn a_group_that_is_exported_or_not_in_the_devices_file_is_said_to_be_so() -> Result<()> {
    let Some(mut node) = Node::boot("hidden", &[2 * GI, 2 * GI, 2 * GI]).await? else { return Ok(()) };
    // What LVM does by default since 2.03.26: its errors go into the JSON.
    node.guest.sh("echo log/report_command_log=1 >>/etc/lvm/lvm.conf").await?;
    node.start(&["--retry-interval=100ms"]).await?;
    let cluster = node.scene.cluster.clone();
    let group = node.make(node.group(&[0, 1], &[])).await?;
    let kept = node.make(node.volume("kept", "", "8Mi")).await?;
    let doomed = node.make(node.volume("doomed", "", "8Mi")).await?;
    let checksum = node.fill("kept").await?;
    let free = cluster.get(&group).await?["status"]["vgFree"].take();

    node.kill();
    node.guest.sh("vgchange -an vg; vgexport vg").await?;
    node.start(&["--retry-interval=100ms"]).await?;
    node.until_condition(&group, "VGReady", "False", "vgimport vg").await?;
    node.until(&group, json!({"phase": "NotReady", "vgFree": free})).await?;
    node.until_condition(&kept, "Ready", "False", "vgimport vg").await?;
    cluster.delete(&doomed).await?;
    node.until_condition(&doomed, "Ready", "False", "lvs failed: Volume group vg is exported").await?;
    node.guest.sh("vgimport vg").await?;
    node.trigger(&group).await?;
    node.until_gone(&doomed).await?;
    node.until_condition(&kept, "Ready", "True", "").await?;

    let script = "echo devices/use_devicesfile=1 >>/etc/lvm/lvm.conf
        mkdir -p /etc/lvm/devices; touch /etc/lvm/devices/system.devices";
    node.guest.sh(script).await?;
    let changes = node.count(&CHANGES);
    let name = node.scene.named("namesake");
    let namesake = cluster.create(&node.group(&[2], &[]).with(json!({"metadata": {"name": name}}))).await?;
    node.until_condition(&namesake, APPLIED, "False", "devices file leaves out").await?;
    node.remove(&namesake).await?;
    for disk in ["/dev/vda", "/dev/vdb"] {
        let cure = format!("lvmdevices --adddev {disk}");
        node.until_condition(&group, "VGReady", "False", &cure).await?;
        node.until_condition(&group, "Ready", "False", "devices file").await?;
        node.guest.sh(&format!("lvm {cure}")).await?;
        node.trigger(&group).await?;
    }
    node.until_condition(&group, "Ready", "True", "").await?;
    node.until_condition(&kept, "Ready", "True", "").await?;
    assert_eq!((node.count(&CHANGES), node.checksum("/dev/vg/kept").await?), (changes, checksum));
    Ok(())
}
