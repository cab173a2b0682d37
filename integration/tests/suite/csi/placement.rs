//! Which pool a volume goes to, and the answers when there is none.

use anyhow::Result;
use headroom_integration::csi::{NODE, Rig, THIN_POOL, class, immediate};
use headroom_integration::objects::{self, pinned_to};
use headroom_integration::{GI, MI, With};
use serde_json::{Value, json};
use tonic::Code;

use super::caller::{Volume, refused};

async fn group_of(rig: &Rig, volume: &Volume) -> Result<Value> {
    Ok(rig.cluster.get(&volume.resource()).await?["spec"]["lvmVolumeGroupName"].take())
}

/// `fast` has just under 2Gi for thick volumes, and `slow` just under 1Gi.
pub async fn the_driver_and_the_extender_agree(rig: &mut Rig) -> Result<()> {
    let (waiting, at_once) = (class("any", json!({})), class("at-once", json!({})).with(immediate()));
    rig.cluster.create_all([waiting.clone(), at_once.clone()]).await?;
    // The smaller claim is promised the fuller group, though the other comes first by name and by score.
    let (small_claim, small) = Volume::claimed(rig, "small", &waiting, 512 * MI, pinned_to(NODE)).await?;
    rig.headroom.until_pool("slow", "held", 512 * MI).await?;
    let (large_claim, large) = Volume::claimed(rig, "large", &waiting, GI, pinned_to(NODE)).await?;
    rig.headroom.until_pool("fast", "held", GI).await?;

    // Both groups are empty, but what they have is promised.
    let (late_claim, late) = Volume::claimed(rig, "late", &at_once, 1020 * MI, json!({})).await?;
    refused(late.create().await, Code::ResourceExhausted, "1020Mi available")?;
    small.create().await?;
    // Each fits only in `fast`, and not both.
    let (left_claim, left) = Volume::claimed(rig, "left", &at_once, 600 * MI, json!({})).await?;
    let (right_claim, right) = Volume::claimed(rig, "right", &at_once, 600 * MI, json!({})).await?;
    let (winner, lost) = match tokio::join!(left.create(), right.create()) {
        (Ok(_), lost) => (&left, lost),
        (lost, _) => (&right, lost),
    };
    refused(lost, Code::ResourceExhausted, "600Mi available")?;
    large.create().await?;
    for (volume, group) in [(&small, "slow"), (&large, "fast"), (winner, "fast")] {
        assert_eq!(group_of(rig, volume).await?, group);
    }
    rig.headroom.until_pool("fast", "held", 0).await?;

    for claim in [small_claim, large_claim, late_claim, left_claim, right_claim] {
        rig.cluster.delete(&claim).await?;
    }
    for volume in [&small, &large, winner] {
        volume.delete().await?;
    }
    Ok(())
}

/// As when a pod has not met the extender, or space was taken by hand.
pub async fn a_node_without_room_keeps_nothing(rig: &mut Rig) -> Result<()> {
    for (name, parameters, cause) in [
        ("thick", json!({"groups": "tier=slow"}), "not enough space"),
        ("thin", json!({"thinPool": THIN_POOL}), "not enough space"),
        ("unmatched", json!({"groups": "tier=none"}), "groups \"tier=none\" is ready on the node worker"),
    ] {
        let (claim, volume) =
            Volume::claimed(rig, name, &class(name, parameters), 4 * GI, pinned_to(NODE)).await?;
        refused(volume.create().await, Code::ResourceExhausted, cause)?;
        assert_eq!(rig.cluster.find(&volume.resource()).await?, None);
        rig.cluster.delete(&claim).await?;
    }

    let volume = Volume::thin(rig, "growing", "ext4", 16 * MI);
    volume.create().await?;
    refused(volume.expand(4 * GI).await, Code::OutOfRange, "not enough space")?;
    assert_eq!(rig.cluster.get(&volume.resource()).await?["spec"]["size"], "16Mi");
    assert_eq!(volume.expand(2 * GI).await?.capacity_bytes, 2 * GI);
    refused(volume.snapshot("snapshot-large").await, Code::ResourceExhausted, "not enough space")?;
    volume.delete().await
}

pub async fn a_bad_parameter_is_named_to_the_claim(rig: &mut Rig) -> Result<()> {
    let misspelt = rig.cluster.create(&class("misspelt", json!({"thinpool": THIN_POOL}))).await?;
    let (_, volume) = Volume::claimed(rig, "misspelt", &misspelt, GI, json!({})).await?;
    let cause = "parameter \"thinpool\" is not known";
    refused(volume.create().await, Code::InvalidArgument, cause)?;
    // No provisioner is ever called for it, because the extender refuses its pod.
    rig.until_told("misspelt", cause).await?;
    let verdict = rig.headroom.filter(&objects::pod("default", "db", &["misspelt"]), &[NODE]).await?;
    assert!(verdict.reason(NODE).contains(cause), "{verdict:?}");
    Ok(())
}
