//! The agent never loses data.

use anyhow::{Result, ensure};
use headroom_integration::agent::selecting;
use headroom_integration::guest::Fault;
use headroom_integration::{GI, With, eventually};
use serde_json::json;

use super::node::{CHANGES, Node, condition};

#[tokio::test]
async fn disks_and_groups_of_others_are_left_alone() -> Result<()> {
    let Some(mut node) = Node::boot("others", &[2 * GI; 5]).await? else { return Ok(()) };
    // vdc has a partition table but no partition. udev does not learn of vdd's filesystem.
    let script = r"mkswap /dev/vda; vgcreate theirs /dev/vdb
        printf '\125\252' | dd of=/dev/vdc bs=1 seek=510 conv=fsync
        udevadm settle; udevadm control --exit; mkfs.minix /dev/vdd 1024";
    node.guest.sh(script).await?;
    let fingerprint = "for disk in a b c d; do dd if=/dev/vd$disk bs=1M count=2 iflag=direct | cksum; done";
    let before = node.guest.sh(fingerprint).await?;
    node.start(&[]).await?;

    let named = |name: &str| json!({"spec": {"actualVGNameOnTheNode": name}});
    for (group, refusal) in [
        (node.group(&[0], &[]), "no BlockDevice"),
        (node.group(&[1], &[]), "no BlockDevice"),
        (node.group(&[2], &[]), "signature of type dos"),
        (node.group(&[3], &[]), "signature of type minix"),
        (node.group(&[4], &[]).with(named("theirs")), "is not managed"),
        (node.group(&[4], &[]).with(named("--force")), "not a valid LVM name"),
        (node.group(&[4], &[]).with(named("/dev/vda")), "not a valid LVM name"),
        (node.group(&[4], &[("../theirs/x", "1Gi")]), "not a valid LVM name"),
    ] {
        node.scene.cluster.create(&group).await?;
        let refused = node.until_condition(&group, "VGConfigurationApplied", "False", refusal).await?;
        assert_eq!(refused["status"]["phase"], "Pending");
        node.remove(&group).await?;
    }
    assert_eq!((node.count(&CHANGES), node.guest.sh(fingerprint).await?), (0, before));

    let group = node.make(node.group(&[4], &[])).await?;
    node.scene.cluster.patch(&group, selecting(&[3, 4])).await?;
    let refused = node.until_condition(&group, "VGConfigurationApplied", "False", "type minix").await?;
    assert_eq!(condition(&refused, "VGConfigurationApplied")["reason"], "ValidationFailed");
    assert_eq!(refused["status"]["phase"], "Ready");
    Ok(())
}

#[tokio::test]
async fn a_volume_is_removed_only_by_its_own_resource() -> Result<()> {
    let Some(mut node) = Node::boot("owners", &[4 * GI]).await? else { return Ok(()) };
    node.start(&["--rescan-interval=1s"]).await?;
    let cluster = node.scene.cluster.clone();
    let group = node.make(node.group(&[0], &[("pool", "1Gi")])).await?;
    let thick = node.make(node.volume("thick", "", "8Mi")).await?;
    let thin = node.make(node.volume("thin", "pool", "8Mi")).await?;
    node.guest.sh("lvcreate -T vg/pool -V 8m -n hand-made; lvcreate -s -L 4m -n backup vg/thick").await?;
    let checksum = node.fill("thin").await?;
    node.until(&group, json!({"thinPools": [{"allocatedSize": "16Mi"}]})).await?;

    // A resource is force-deleted to keep its data, another adopts that, and the first comes back.
    let first = node.make(node.volume("passed-on", "", "8Mi")).await?;
    node.kill();
    cluster.patch(&first, json!({"metadata": {"finalizers": null}})).await?;
    node.remove(&first).await?;
    node.start(&["--rescan-interval=1s"]).await?;
    let heir = node.scene.named("heir");
    node.make(node.volume("passed-on", "", "8Mi").with(json!({"metadata": {"name": heir}}))).await?;
    let tag = format!("storage.deckhouse.io/lvmLogicalVolumeName={heir}");
    assert_eq!(node.report("lvs -o lv_tags vg/passed-on").await?, [tag]);

    let changes = node.count(&CHANGES);
    let first = cluster.create(&node.volume("passed-on", "", "8Mi")).await?;
    node.until_condition(&first, "Ready", "False", &format!("belongs to LVMLogicalVolume {heir}")).await?;
    node.remove(&first).await?;

    let other_name = json!({"metadata": {"name": node.scene.named("intruder")}});
    for (intruder, refusal) in [
        (node.volume("thin", "pool", "16Mi"), "belongs to LVMLogicalVolume"),
        (node.volume("pool", "", "1Gi"), "not a thick volume"),
        (node.volume("hand-made", "", "8Mi"), "not a thick volume"),
        (node.volume("new", "--yes", "8Mi"), "not a valid LVM name"),
        (node.snapshot("hand-made", &thin), "is not this snapshot"),
        (node.snapshot("../vg/thin", &thin), "not a valid LVM name"),
    ] {
        let intruder = cluster.create(&intruder.with(other_name.clone())).await?;
        node.until_condition(&intruder, "Ready", "False", refusal).await?;
        // As if it came from a backup, or from an agent that was less careful.
        let finalizer = json!({"metadata": {"finalizers": ["storage.deckhouse.io/sds-node-configurator"]}});
        cluster.patch(&intruder, finalizer).await?;
        node.remove(&intruder).await?;
    }

    let rival = cluster.create(&node.group(&[0], &[]).with(other_name)).await?;
    node.until_condition(&rival, "VGConfigurationApplied", "False", "belongs to").await?;
    node.remove(&rival).await?;
    cluster.delete(&thick).await?;
    node.until_condition(&thick, "Ready", "False", "the snapshot backup depends").await?;
    cluster.patch(&thin, json!({"metadata": {"finalizers": ["storage.deckhouse.io/sds-node-configurator", "example.com/csi"]}})).await?;
    cluster.delete(&thin).await?;
    cluster.delete(&group).await?;
    node.until(&group, json!({"phase": "Terminating"})).await?;
    node.until_rescanned().await?;

    assert_eq!(node.count(&CHANGES), changes);
    assert_eq!(
        node.report("lvs -o lv_name").await?,
        ["backup", "hand-made", "passed-on", "pool", "thick", "thin"]
    );
    assert_eq!(node.checksum("/dev/vg/thin").await?, checksum);
    Ok(())
}

#[tokio::test]
async fn an_lvs_that_fails_or_hangs_is_not_a_volume_that_is_gone() -> Result<()> {
    let Some(mut node) = Node::boot("blind", &[4 * GI]).await? else { return Ok(()) };
    node.start(&[]).await?;
    let cluster = node.scene.cluster.clone();
    let group = node.make(node.group(&[0], &[])).await?;
    let kept = node.make(node.volume("kept", "", "8Mi")).await?;
    let doomed = node.make(node.volume("doomed", "", "8Mi")).await?;
    let checksum = node.fill("kept").await?;
    let flags = ["--rescan-interval=1s", "--retry-interval=100ms", "--command-timeout=5s"];
    node.start(&flags).await?;
    let changes = node.count(&CHANGES);

    node.guest.inject(&["lvs"], Fault::Fail)?;
    cluster.delete(&doomed).await?;
    for (fault, message) in [
        (Fault::Fail, "lvs failed: Injected fault."),
        (Fault::Mute, "cannot understand"),
        (Fault::StallBefore, "was killed"),
    ] {
        node.guest.inject(&["lvs"], fault)?;
        // The first scan of a new agent has no earlier one to fall back on.
        node.spawn(&flags)?;
        node.until_condition(&doomed, "Ready", "False", message).await?;
        let blind = node.until_condition(&group, "VGReady", "False", message).await?;
        assert_eq!([&blind["status"]["phase"], &blind["status"]["vgFree"]], ["NotReady", "4076Mi"]);
        assert_eq!(node.probes.get("/readyz").await?.status, 503);
        node.probes.get("/healthz").await?.ok()?;
        assert_eq!((cluster.get(&kept).await?, node.count(&CHANGES)), (kept.clone(), changes));
    }
    node.guest.heal()?;
    node.until_gone(&doomed).await?;
    node.until(&group, json!({"phase": "Ready", "vgFree": "4084Mi"})).await?;
    assert_eq!(node.checksum("/dev/vg/kept").await?, checksum);

    // One that really is gone is reported, and not replaced by a blank one.
    node.guest.sh("lvremove -y vg/kept").await?;
    node.until_condition(&kept, "Ready", "False", "has disappeared").await?;
    assert_eq!(node.count(&["lvcreate"]), 2);

    node.guest.inject(&["lvcreate"], Fault::Fail)?;
    let unlucky = cluster.create(&node.volume("unlucky", "", "8Mi")).await?;
    let waits = eventually("it is retried", async || {
        let log = node.agent()?.output();
        let failures = log.lines().filter(|line| line.contains("blind-unlucky") && line.contains("retry_in"));
        let wait = |line| anyhow::Ok(serde_json::from_str::<serde_json::Value>(line)?["retry_in"].take());
        let waits = failures.take(3).map(wait).collect::<Result<Vec<_>>>()?;
        ensure!(waits.len() == 3, "{waits:?}");
        Ok(waits)
    });
    assert_eq!(waits.await?, ["100ms", "200ms", "400ms"]);
    assert_eq!(
        condition(&cluster.get(&unlucky).await?, "Ready")["message"],
        "lvcreate failed: Injected fault."
    );
    node.guest.heal()?;
    node.until(&unlucky, json!({"phase": "Created"})).await?;

    // Made, but not read back: it is read again, not made again.
    let created = node.count(&["lvcreate"]);
    node.guest.inject(&["lvs"], Fault::Fail)?;
    let unread = cluster.create(&node.volume("unread", "", "8Mi")).await?;
    node.until_condition(&unread, "Ready", "False", "lvs failed").await?;
    node.guest.heal()?;
    node.until(&unread, json!({"phase": "Created"})).await?;
    assert_eq!(node.count(&["lvcreate"]), created + 1);
    Ok(())
}
