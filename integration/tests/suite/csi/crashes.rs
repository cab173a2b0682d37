//! Each part of the driver is killed in the middle of a call, and the call is then repeated.

use anyhow::{Result, bail, ensure};
use headroom_integration::csi::{Part, Rig};
use headroom_integration::guest::Fault;
use headroom_integration::objects::{self, DECKHOUSE_API};
use headroom_integration::{MI, Signal, eventually};
use serde_json::Value;

use super::caller::Volume;

/// Starts the call, and kills the part as soon as the call has come so far.
async fn kill_during<T>(
    rig: &mut Rig,
    part: Part,
    call: impl Future<Output = Result<T>>,
    has_come_so_far: impl AsyncFn(&Rig) -> Result<bool>,
) -> Result<()> {
    let mut call = std::pin::pin!(call);
    let midway = eventually("the call is midway", async || {
        ensure!(has_come_so_far(rig).await?, "it is not");
        Ok(())
    });
    tokio::select! {
        ended = &mut call => bail!("the call ended first: {:?}", ended.map(drop)),
        reached = midway => reached?,
    }
    rig.kill(part);
    Ok(())
}

/// Kills the controller once it has written the resource, and before the agent has seen that.
async fn repeat_on_controller<T>(
    rig: &mut Rig,
    resource: &Value,
    call: impl AsyncFn() -> Result<T>,
) -> Result<T> {
    let generation = async |rig: &Rig| {
        anyhow::Ok(rig.cluster.find(resource).await?.map(|it| it["metadata"]["generation"].clone()))
    };
    let before = generation(rig).await?;
    rig.agent.signal(Signal::Stop)?;
    kill_during(rig, Part::Controller, call(), async |rig| Ok(generation(rig).await? != before)).await?;
    rig.restart(Part::Controller).await?;
    rig.agent.signal(Signal::Continue)?;
    call().await
}

pub async fn the_controller_is_killed_in_each_call(rig: &mut Rig) -> Result<()> {
    let volume = Volume::thin(rig, "crash", "ext4", 16 * MI);
    let snapshot = objects::object(DECKHOUSE_API, "LVMLogicalVolumeSnapshot", "snapshot-crash");
    repeat_on_controller(rig, &volume.resource(), async || volume.create().await).await?;
    repeat_on_controller(rig, &snapshot, async || volume.snapshot("snapshot-crash").await).await?;
    repeat_on_controller(rig, &volume.resource(), async || volume.expand(32 * MI).await).await?;
    assert_eq!(
        rig.volumes().await?,
        [format!("fast/pvc-crash {}", 32 * MI), format!("fast/snap-crash {}", 16 * MI)]
    );
    repeat_on_controller(rig, &snapshot, async || volume.delete_snapshot("snapshot-crash").await).await?;
    repeat_on_controller(rig, &volume.resource(), async || volume.delete().await).await
}

/// Kills the node's part just before or after it runs `program`, and starts it again.
async fn kill_at<T>(
    rig: &mut Rig,
    fault: Fault,
    program: &str,
    call: impl Future<Output = Result<T>>,
) -> Result<()> {
    rig.guest.inject(&[program], fault)?;
    kill_during(rig, Part::Node, call, async |rig| Ok(rig.guest.is_stalled())).await?;
    rig.guest.heal()?;
    rig.restart(Part::Node).await
}

pub async fn the_node_is_killed_in_each_call(rig: &mut Rig) -> Result<()> {
    let volume = Volume::thin(rig, "crash", "xfs", 300 * MI);
    let (device, target) = (volume.device(), volume.target("pod"));
    let formats = |rig: &Rig| rig.guest.journal().iter().filter(|words| words[0] == "mkfs.xfs").count();
    let formats_before = formats(rig);
    volume.create().await?;

    kill_at(rig, Fault::StallAfter, "mkfs.xfs", volume.stage()).await?;
    // Had mkfs been killed too, it would have left the superblock marked as unfinished.
    rig.guest.sh(&format!(r"printf '\1' | dd of={device} bs=1 seek=126 conv=fsync")).await?;
    kill_at(rig, Fault::StallAfter, "mount", volume.stage()).await?;
    rig.guest.sh(&format!("echo kept >{}/file", volume.staging())).await?;
    volume.stage().await?;

    kill_at(rig, Fault::StallBefore, "mount", volume.publish("pod", true)).await?;
    // Had mount been killed between its two steps, the bind would be writable.
    rig.guest.sh(&format!("mount --bind {} {target}", volume.staging())).await?;
    volume.publish("pod", true).await?;
    assert_eq!(
        rig.guest.sh("findmnt -rn -t xfs -o VFS-OPTIONS").await?,
        "rw,nosuid,noatime\nro,nosuid,noatime\n"
    );

    volume.expand(320 * MI).await?;
    kill_at(rig, Fault::StallAfter, "xfs_growfs", volume.expand_on_node("pod", 320 * MI)).await?;
    assert_eq!(volume.expand_on_node("pod", 320 * MI).await?, 320 * MI);
    assert_eq!(rig.guest.sh(&format!("cat {target}/file")).await?, "kept\n");
    assert_eq!(formats(rig) - formats_before, 2);

    kill_at(rig, Fault::StallAfter, "umount", volume.unpublish("pod")).await?;
    volume.unpublish("pod").await?;
    rig.guest.sh(&format!("test ! -e {target}")).await?;
    kill_at(rig, Fault::StallAfter, "umount", volume.unstage()).await?;
    volume.unstage().await?;
    volume.delete().await
}
