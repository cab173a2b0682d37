//! The life of a volume with a filesystem.

use anyhow::Result;
use headroom_integration::MI;
use headroom_integration::csi::{NODE, Rig, TOPOLOGY_KEY};
use tonic::Code;

use super::caller::{Volume, refused};

/// The mount table escapes the space.
const WRITER: &str = "a writer";

pub async fn ext4_is_mounted_measured_and_grown(rig: &mut Rig) -> Result<()> {
    let volume = Volume::thick(rig, "ext4", "ext4", 30 * MI);
    let (writer, reader) = (volume.target(WRITER), volume.target("reader"));
    // As on a node whose kubelet folder has been moved to another disk.
    rig.guest.sh("mkdir /tmp/moved; ln -s moved /tmp/pvc-ext4").await?;
    for _ in 0..2 {
        let made = volume.create().await?;
        assert_eq!(
            (made.capacity_bytes, &*made.accessible_topology[0].segments[TOPOLOGY_KEY]),
            (32 * MI, NODE)
        );
        volume.stage().await?;
        volume.publish(WRITER, false).await?;
        volume.publish("reader", true).await?;
    }
    let mounts = rig.guest.sh("findmnt -rn -t ext4 -o VFS-OPTIONS").await?;
    assert_eq!(mounts, "rw,nosuid,noatime\nrw,nosuid,noatime\nro,nosuid,noatime\n");
    let script = format!("echo kept >'{writer}/file'; sync; touch {reader}/other 2>&1 || cat {reader}/file");
    assert!(rig.guest.sh(&script).await?.ends_with("Read-only file system\nkept\n"));
    refused(volume.publish("reader", false).await, Code::AlreadyExists, "read-only")?;
    refused(volume.delete().await, Code::FailedPrecondition, "mounted")?;
    refused(volume.snapshot("snapshot-thick").await, Code::InvalidArgument, "thinPool")?;

    for _ in 0..2 {
        let grown = volume.expand(64 * MI).await?;
        assert_eq!((grown.capacity_bytes, grown.node_expansion_required), (64 * MI, true));
        assert_eq!(volume.expand_on_node("reader", 64 * MI).await?, 64 * MI);
    }
    let df =
        rig.guest.sh(&format!("sync; df -B1 --output=size,used,avail,itotal,iused,iavail {reader}")).await?;
    let by_df: Vec<i64> = df.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    assert_eq!(volume.usage(reader).await?, by_df);
    assert!(by_df[0] > 48 * MI, "{df}");

    for _ in 0..2 {
        volume.unpublish(WRITER).await?;
        volume.unpublish("reader").await?;
        volume.unstage().await?;
    }
    assert_eq!(
        rig.guest.sh("echo /tmp/moved/* /tmp/moved/*/*").await?,
        "/tmp/moved/staging /tmp/moved/*/*\n"
    );
    volume.stage().await?;
    assert_eq!(rig.guest.sh(&format!("cat {}/file", volume.staging())).await?, "kept\n");
    volume.remove().await?;
    volume.delete().await
}

pub async fn xfs_is_cloned_and_restored(rig: &mut Rig) -> Result<()> {
    let source = Volume::thin(rig, "source", "xfs", MI);
    assert_eq!(source.create().await?.capacity_bytes, 300 * MI);
    source.stage().await?;
    // With no sync: a snapshot must hold what has been written.
    rig.guest.sh(&format!("echo first >{}/file", source.staging())).await?;
    let snapshot = source.snapshot("snapshot-1").await?;
    assert_eq!((snapshot.size_bytes, snapshot.ready_to_use), (300 * MI, true));
    rig.guest.sh(&format!("echo second >{}/file", source.staging())).await?;

    // Mounted beside its source, whose UUID it has.
    let clone = Volume::thin(rig, "clone", "xfs", 300 * MI).copying(&source.id);
    clone.create().await?;
    clone.stage().await?;
    let thick = Volume::thick(rig, "thick", "xfs", 300 * MI).copying(&source.id);
    refused(thick.create().await, Code::InvalidArgument, "thinPool")?;
    source.remove().await?;

    let restored = Volume::thin(rig, "restored", "xfs", 400 * MI).copying(&snapshot.snapshot_id);
    assert_eq!(restored.create().await?.content_source, restored.request.volume_content_source);
    source.delete_snapshot(&snapshot.snapshot_id).await?;
    restored.stage().await?;
    let files = rig.guest.sh(&format!("cat {}/file {}/file", restored.staging(), clone.staging())).await?;
    assert_eq!(files, "first\nsecond\n");
    let total = async |volume: &Volume| anyhow::Ok(volume.usage(volume.staging()).await?[0]);
    assert_eq!(total(&restored).await? - total(&clone).await?, 100 * MI);

    clone.expand(400 * MI).await?;
    clone.expand_on_node("staging", 400 * MI).await?;
    assert_eq!(total(&clone).await?, total(&restored).await?);
    clone.remove().await?;
    restored.remove().await
}
