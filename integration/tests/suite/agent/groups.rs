//! LVMVolumeGroups.

use anyhow::{Result, ensure};
use headroom_integration::agent::selecting;
use headroom_integration::objects::{self, DECKHOUSE_API};
use headroom_integration::{GI, MI, With, eventually};
use serde_json::{Value, json};

use super::node::{CHANGES, MANAGED, Node, bytes, condition, text};

const APPLIED: &str = "VGConfigurationApplied";

async fn assert_status_is_lvms(node: &Node, group: &Value) -> Result<()> {
    let status = &group["status"];
    let ours =
        format!("{} {} {}", bytes(&status["vgSize"])?, bytes(&status["vgFree"])?, text(&status["vgUUID"]));
    assert_eq!(node.report("vgs vg -o vg_size,vg_free,vg_uuid").await?, [ours]);
    Ok(())
}

#[tokio::test]
async fn a_group_is_created_extended_and_removed() -> Result<()> {
    let Some(mut node) = Node::boot("groups", &[10 * GI, 4 * GI]).await? else { return Ok(()) };
    node.start(&[]).await?;
    let cluster = node.scene.cluster.clone();
    let pools = |fast: &str, limit: &str| {
        let pools = json!([{"name": "fast", "size": fast, "allocationLimit": limit}, {"name": "slow", "size": "25%"}]);
        json!({"spec": {"thinPools": pools}})
    };
    let group = node.make(node.group(&[0], &[]).with(pools("2Gi", "200%"))).await?;
    let devices = node.until_devices(&["/dev/vda HasFilesystem", "/dev/vdb Available"]).await?;
    let device = json!({"blockDevice": devices[0]["metadata"]["name"], "pvUUID": devices[0]["status"]["pvUUID"], "devSize": "10Gi"});
    let status = json!({
        "phase": "Ready", "thinPoolReady": "2/2", "configurationApplied": "True", "observedGeneration": 1,
        "extentSize": "4Mi", "nodes": [{"name": node.name, "devices": [device]}],
        "thinPools": [
            {"name": "fast", "actualSize": "2Gi", "availableSpace": "4Gi", "usedSize": "0", "ready": true},
            {"name": "slow", "actualSize": "2560Mi", "availableSpace": "3840Mi", "allocationLimit": "150%"},
        ],
    });
    assert_status_is_lvms(&node, &node.until(&group, status).await?).await?;
    assert_eq!(devices[0]["status"]["lvmVolumeGroupName"], node.name);

    cluster.patch(&group, pools("3Gi", "100%").with(selecting(&[0, 1]))).await?;
    assert_status_is_lvms(&node, &node.until_condition(&group, APPLIED, "True", "").await?).await?;
    let grown = json!([{"actualSize": "3Gi", "availableSpace": "3Gi"}, {"actualSize": "3584Mi"}]);
    node.until(&group, json!({"vgSize": "14328Mi", "thinPools": grown})).await?;

    let changes = node.count(&CHANGES);
    for (patch, refusal) in [
        (pools("1Gi", "100%"), "cannot shrink"),
        (pools("3Gi", "100%").with(selecting(&[1])), "must stay selected"),
        (
            json!({"spec": {"fileDevices": [{"name": "f", "directory": "/d", "size": "1Gi"}]}}),
            "not support fileDevices",
        ),
    ] {
        cluster.patch(&group, patch).await?;
        let refused = node.until_condition(&group, APPLIED, "False", refusal).await?;
        assert_eq!(refused["status"]["phase"], "Ready", "what the group has still works");
    }

    let protection =
        |value| json!({"metadata": {"annotations": {"storage.deckhouse.io/deletion-protection": value}}});
    cluster.patch(&group, protection(json!(""))).await?;
    cluster.delete(&group).await?;
    node.until_condition(&group, APPLIED, "False", "prevents deletion").await?;
    cluster.patch(&group, protection(Value::Null)).await?;
    let blocked = node.until_condition(&group, APPLIED, "False", "fast, slow").await?;
    assert_eq!((text(&blocked["status"]["phase"]), node.count(&CHANGES)), ("Terminating", changes));

    node.guest.sh("lvremove -y vg/fast vg/slow").await?;
    cluster
        .patch(&group, json!({"metadata": {"labels": {"storage.deckhouse.io/update-trigger": "1"}}}))
        .await?;
    node.until_gone(&group).await?;
    assert_eq!(node.report("pvs").await?, [""; 0]);
    node.until_devices(&["/dev/vda Available", "/dev/vdb Available"]).await.map(drop)
}

#[tokio::test]
async fn a_pool_of_the_whole_group_follows_it_and_comes_back_after_a_reboot() -> Result<()> {
    let Some(mut node) = Node::boot("whole-pool", &[4 * GI, 4 * GI]).await? else { return Ok(()) };
    // An unused physical volume that is smaller than its disk, as after the disk has grown.
    node.guest.sh("pvcreate -y --setphysicalvolumesize 2g /dev/vdb").await?;
    node.start(&[]).await?;
    let group = node.make(node.group(&[0], &[("all", "100%")])).await?;
    assert_eq!(group["status"]["vgFree"], "0");
    node.scene.cluster.patch(&group, selecting(&[0, 1])).await?;
    let grown = node.until_condition(&group, APPLIED, "True", "").await?;
    assert_eq!(grown["status"]["vgSize"], "8184Mi");
    assert!(bytes(&grown["status"]["thinPools"][0]["actualSize"])? > 8150 * MI, "{grown}");

    node.terminate().await?;
    node.until(&group, json!({"phase": "NotReady"})).await?;
    node.guest.sh("vgchange -an vg").await?;
    node.start(&[]).await?;
    node.until(&group, json!({"phase": "Ready", "thinPoolReady": "1/1"})).await.map(drop)
}

#[tokio::test]
async fn pools_may_share_out_the_whole_group_in_percent() -> Result<()> {
    let Some(mut node) = Node::boot("shares", &[10 * GI, 10 * GI]).await? else { return Ok(()) };
    node.start(&[]).await?;
    let group = node.make(node.group(&[0], &[("a", "40%"), ("b", "30%"), ("c", "30%")])).await?;
    for (disks, third) in [(&[0][..], 3 * GI), (&[0, 1], 6 * GI)] {
        node.scene.cluster.patch(&group, selecting(disks)).await?;
        let status = node.until_condition(&group, APPLIED, "True", "").await?["status"].take();
        let last = bytes(&status["thinPools"][2]["actualSize"])?;
        assert!((third - 64 * MI..third).contains(&last) && status["thinPoolReady"] == "3/3", "{status}");
    }
    Ok(())
}

#[tokio::test]
async fn tagged_groups_are_adopted_and_the_phase_can_be_left_to_a_controller() -> Result<()> {
    let Some(mut node) = Node::boot("adoption", &[4 * GI, 4 * GI, 4 * GI]).await? else { return Ok(()) };
    let script = format!(
        "vgcreate vg /dev/vda --addtag {MANAGED} --addtag storage.deckhouse.io/lvmVolumeGroupName={}
         lvcreate -T -L 1g vg/pool; lvcreate -n old -L 64m vg
         vgcreate legacy /dev/vdb --addtag linstor-data; vgcreate theirs /dev/vdc",
        node.name
    );
    node.guest.sh(&script).await?;
    let checksum = node.fill("old").await?;
    node.start(&["--external-controller"]).await?;

    let group = node.group(&[], &[]);
    eventually("the group is imported", async || node.scene.cluster.get(&group).await).await?;
    let imported = node.until_condition(&group, APPLIED, "True", "").await?;
    assert_eq!(
        imported["spec"]["thinPools"],
        json!([{"name": "pool", "size": "1Gi", "allocationLimit": "150%"}])
    );
    assert_status_is_lvms(&node, &imported).await?;
    assert_eq!([&imported["status"]["phase"], condition(&imported, "Ready")], [&Value::Null; 2]);

    node.scene.cluster.patch_status(&group, json!({"phase": "Pending"})).await?;
    node.make(node.volume("old", "", "128Mi")).await?;
    assert_eq!(node.checksum("/dev/vg/old").await?, checksum);
    let free = bytes(&imported["status"]["vgFree"])? - 64 * MI;
    node.until(&group, json!({"phase": "Pending", "vgFree": format!("{}Mi", free / MI)})).await?;

    let uuid = node.report("vgs legacy -o vg_uuid").await?.remove(0).to_lowercase();
    let legacy = objects::object(DECKHOUSE_API, "LVMVolumeGroup", &format!("vg-{uuid}"));
    node.until_condition(&legacy, APPLIED, "True", "").await?;
    let tags = node.report("vgs legacy theirs -o vg_name,vg_tags").await?;
    ensure!(
        tags == [&format!("legacy {MANAGED},storage.deckhouse.io/lvmVolumeGroupName=vg-{uuid}"), "theirs"],
        "{tags:?}"
    );
    Ok(())
}
