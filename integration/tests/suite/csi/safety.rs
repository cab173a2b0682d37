//! What keeps one tenant's data from being lost, or shown to the next.

use anyhow::Result;
use headroom_integration::MI;
use headroom_integration::csi::{Part, Rig};
use headroom_integration::objects;
use tonic::Code;

use super::caller::{Volume, refused, until_gone};

/// Fails unless the device has nothing but zeros from `start` to `end`.
async fn check_blank(rig: &Rig, device: &str, start: i64, end: i64) -> Result<()> {
    rig.guest.sh(&format!("busybox dd if={device} bs=1M skip={} | cksum >/tmp/found", start / MI)).await?;
    let sums = rig.guest.sh(&format!("head -c {} /dev/zero | cksum; cat /tmp/found", end - start)).await?;
    assert_eq!(sums.lines().next(), sums.lines().nth(1));
    Ok(())
}

pub async fn a_raw_volume_is_blank_and_stays_while_it_is_published(rig: &mut Rig) -> Result<()> {
    let fill =
        |device: &str| format!("yes secret | dd of={device} bs=1M count=8 iflag=fullblock oflag=direct");
    let earlier = Volume::thick(rig, "earlier", "", 8 * MI);
    earlier.create().await?;
    let extents = async |volume: &Volume| {
        rig.guest.sh(&format!("lvs --noheadings -o devices fast/{}", volume.id)).await
    };
    let place = extents(&earlier).await?;
    rig.guest.sh(&fill(&earlier.device())).await?;
    earlier.delete().await?;

    let volume = Volume::thick(rig, "raw", "", 4 * MI);
    let target = volume.target("pod");
    volume.create().await?;
    volume.stage().await?;
    volume.publish("pod", false).await?;
    check_blank(rig, &target, 0, 4 * MI).await?;
    assert!(!volume.expand(8 * MI).await?.node_expansion_required);
    check_blank(rig, &target, 4 * MI, 8 * MI).await?;
    assert_eq!(extents(&volume).await?, place, "it does not lie where the earlier one did");
    assert_eq!(volume.usage(target.clone()).await?, [8 * MI, 0, 0]);

    rig.guest.sh(&fill(&target)).await?;
    refused(volume.publish("reader", true).await, Code::FailedPrecondition, "writable")?;
    volume.unpublish("pod").await?;
    volume.publish("pod", true).await?;
    let script = format!("dd if=/dev/zero of={target} count=1 2>/dev/null || head -n 1 {target}");
    assert_eq!(rig.guest.sh(&script).await?, "secret\n");

    // Nothing has the device open, so LVM would let it go. By the time that another is made, the agent has seen this.
    rig.cluster.delete(&volume.resource()).await?;
    volume.unstage().await?;
    earlier.create().await?;
    earlier.delete().await?;
    assert_eq!(rig.volumes().await?, [format!("fast/pvc-raw {}", 8 * MI)]);

    // After a reboot nothing is mounted, and the kubelet may have forgotten the volume.
    rig.kill(Part::Node);
    rig.guest.sh(&format!("umount {target}")).await?;
    rig.restart(Part::Node).await?;
    until_gone(rig, &volume.resource()).await
}

pub async fn a_device_that_may_hold_data_is_not_formatted(rig: &mut Rig) -> Result<()> {
    let volume = Volume::thick(rig, "signed", "ext4", 16 * MI);
    let device = volume.device();
    volume.create().await?;
    let checksum = format!("dd if={device} bs=1M count=2 iflag=direct | cksum");
    let check_untouched = async |damage: String, cause: &str| {
        let before = rig.guest.sh(&format!("{{ {damage}; }} >/dev/null; sync; {checksum}")).await?;
        refused(volume.stage().await, Code::FailedPrecondition, cause)?;
        assert_eq!(rig.guest.sh(&checksum).await?, before);
        rig.guest.sh(&format!("wipefs --all --force {device}")).await
    };
    check_untouched(format!("mkswap {device}"), "signature swap").await?;
    check_untouched(format!(r"printf '\125\252' | dd of={device} bs=1 seek=510"), "signature dos").await?;

    // A filesystem that has lost its superblock can still be repaired.
    volume.stage().await?;
    let other = Volume::thick(rig, "signed", "xfs", 16 * MI);
    refused(other.stage().await, Code::AlreadyExists, "staged as ext4")?;
    volume.unstage().await?;
    refused(other.stage().await, Code::FailedPrecondition, "signature ext4, not xfs")?;
    check_untouched(format!("wipefs --all {device}"), "has been used").await?;
    volume.delete().await?;

    let by_hand = objects::logical_volume(&volume.id, "fast", 4 * MI);
    rig.cluster.create(&by_hand).await?;
    refused(volume.create().await, Code::AlreadyExists, "did not make it")?;
    refused(volume.delete().await, Code::FailedPrecondition, "did not make it")?;
    rig.cluster.delete(&by_hand).await?;
    until_gone(rig, &by_hand).await
}
