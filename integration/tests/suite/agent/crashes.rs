//! The agent is killed around every command that changes LVM, and converges all the same.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use headroom_integration::agent::selecting;
use headroom_integration::guest::Fault;
use headroom_integration::{GI, MI, With, within};
use serde_json::{Value, json};

use super::node::{CHANGES, Node, condition, copying};

/// Kills the agent just before each change and again just after it, until each object is Ready or, if
/// deleted, gone. Returns the commands that were run.
pub async fn crash_until_settled(node: &mut Node, objects: &[&Value]) -> Result<Vec<String>> {
    let mut ran = Vec::new();
    for fault in [Fault::StallBefore, Fault::StallAfter].into_iter().cycle().take(40) {
        node.guest.inject(&CHANGES, fault)?;
        node.spawn(&[])?;
        let is_settled = within(Duration::from_secs(120), "the agent stalls or is done", async || {
            if node.guest.is_stalled() {
                return Ok(false);
            }
            for object in objects {
                let Some(found) = node.scene.cluster.find(object).await? else { continue };
                let ready = condition(&found, "Ready");
                let is_current = ready["observedGeneration"] == found["metadata"]["generation"];
                let is_deleted = !found["metadata"]["deletionTimestamp"].is_null();
                let is_applied = condition(&found, "VGConfigurationApplied")["status"] != "False";
                ensure!(ready["status"] == "True" && is_current && is_applied && !is_deleted, "{found}");
            }
            Ok(true)
        })
        .await?;
        node.kill();
        if is_settled {
            return Ok(ran);
        }
        ran.extend(node.commands().pop().filter(|_| fault == Fault::StallAfter));
    }
    None.with_context(|| format!("the agent does not converge: {ran:?}"))
}

#[tokio::test]
async fn killed_at_any_command_it_leaves_no_duplicate_and_no_orphan() -> Result<()> {
    let Some(mut node) = Node::boot("crashes", &[2 * GI, 2 * GI]).await? else { return Ok(()) };
    let cluster = node.scene.cluster.clone();
    let group = cluster.create(&node.group(&[0], &[("pool", "1Gi")])).await?;
    let thin = cluster.create(&node.volume("thin", "pool", "8Mi")).await?;
    let snapshot = cluster.create(&node.snapshot("then", &thin)).await?;
    let restored = cluster.create(&node.volume("restored", "pool", "16Mi").with(copying(&snapshot))).await?;
    let ran = crash_until_settled(&mut node, &[&group, &thin, &snapshot, &restored]).await?;
    assert_eq!(ran, ["vgcreate", "lvcreate", "lvcreate", "lvcreate", "lvcreate", "lvextend"]);
    let expected = [("pool", GI), ("restored", 16 * MI), ("then", 8 * MI), ("thin", 8 * MI)];
    assert_eq!(
        node.report("lvs -o lv_name,lv_size").await?,
        expected.map(|(name, bytes)| format!("{name} {bytes}"))
    );

    cluster.patch(&group, selecting(&[0, 1]).with(json!({"spec": {"thinPools": []}}))).await?;
    assert_eq!(crash_until_settled(&mut node, &[&group]).await?, ["vgextend"]);

    // Made, never reported, and deleted while no agent runs.
    let unreported = cluster.create(&node.volume("unreported", "", "8Mi")).await?;
    node.guest.inject(&CHANGES, Fault::StallAfter)?;
    node.spawn(&[])?;
    node.agent()?
        .until("lvcreate has run", async || node.guest.is_stalled().then_some(()).context("no"))
        .await?;
    node.kill();
    let volumes = [&thin, &snapshot, &restored, &unreported];
    for volume in volumes {
        cluster.delete(volume).await?;
    }
    assert_eq!(crash_until_settled(&mut node, &volumes).await?, ["lvremove"; 4]);
    assert_eq!(node.report("lvs -o lv_name").await?, ["pool"]);

    node.guest.sh("lvremove -y vg/pool").await?;
    cluster.delete(&group).await?;
    assert_eq!(crash_until_settled(&mut node, &[&group]).await?, ["vgremove", "pvremove"]);
    assert_eq!(node.report("pvs").await?, [""; 0]);
    Ok(())
}
