//! From blank disks to scheduled pods: the agent, the extender and kube-scheduler, all real.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use headroom_integration::objects::{self, LOCAL_DRIVER, SELECTED_NODE, name_of, volume_name_of};
use headroom_integration::{GI, MI, With, within};
use serde_json::{Value, json};

use super::node::{Node, bytes, text};

/// No multiple of an extent, so that rounding counts. LVM makes it 956 MiB.
const REQUEST: i64 = 1_000_000_000;
const ROUNDED: i64 = 956 * MI;
const PODS_PER_POOL: usize = 7;

/// One round of a stand-in for the CSI controller. It asks for whatever the scheduler granted, and never
/// looks at free space.
async fn provision(node: &Node, pools: &BTreeMap<String, String>) -> Result<Vec<Value>> {
    let cluster = &node.scene.cluster;
    let mut claims = cluster.list("v1", "PersistentVolumeClaim", Some(&node.scene.name)).await?;
    claims.retain(|claim| claim["metadata"]["annotations"][SELECTED_NODE] == node.name);
    for claim in claims.iter().filter(|claim| claim["status"]["phase"] != "Bound") {
        let (name, pool) = (volume_name_of(claim), &pools[text(&claim["spec"]["storageClassName"])]);
        let volume =
            objects::logical_volume(&name, pool, bytes(&claim["spec"]["resources"]["requests"]["storage"])?);
        match cluster.find(&volume).await? {
            None => drop(cluster.create(&volume).await?),
            Some(found) if found["status"]["phase"] == "Created" => {
                cluster.create(&objects::persistent_volume(claim, LOCAL_DRIVER, &node.name)).await?;
                cluster.patch(claim, objects::bound_to(&name)).await?;
                cluster.patch_status(claim, json!({"phase": "Bound"})).await?;
            }
            Some(_) => {}
        }
    }
    Ok(claims)
}

#[tokio::test]
async fn a_burst_of_pods_gets_exactly_the_space_that_lvm_has() -> Result<()> {
    let Some(mut node) = Node::boot("whole-way", &[4 * GI, 4 * GI]).await? else { return Ok(()) };
    node.start(&[]).await?;
    let (scene, cluster) = (&node.scene, &node.scene.cluster);
    let thin_pools =
        json!([{"name": "a", "size": "2Gi", "allocationLimit": "200%"}, {"name": "b", "size": "2Gi"}]);
    node.make(node.group(&[0, 1], &[]).with(json!({"spec": {"thinPools": thin_pools}}))).await?;
    let headroom = scene.headroom().start().await?;
    let _scheduler = scene.scheduler(headroom.extender()).await?;

    // A class for each pool: just under 4 GiB of thick space, 4 GiB in `a` and 3 GiB in `b`.
    let pools = BTreeMap::from(
        [("thick", ""), ("a", "/a"), ("b", "/b")]
            .map(|(class, pool)| (scene.named(class), format!("{}{pool}", node.name))),
    );
    let fitting = 4 + 4 + 3;
    let (mut claims, mut pods) = (Vec::new(), Vec::new());
    for (class, pool) in &pools {
        cluster.create(&objects::local_class(class, &[pool])).await?;
        for name in (0..PODS_PER_POOL).map(|index| format!("{class}-{index}")) {
            claims.push(objects::claim(&scene.name, &name, class, REQUEST));
            pods.push(scene.pod(&name, &[&name]));
        }
    }
    cluster.create_all(claims).await?;
    cluster.create_all(pods.clone()).await?;
    let granted = within(Duration::from_secs(150), "every pod is placed or refused", async || {
        let granted = provision(&node, &pools).await?;
        let (placed, refusals) = (scene.placements().await?, scene.scheduling_failures().await?);
        let is_refused = |pod| refusals.iter().any(|(name, why)| name == pod && why.contains("enough space"));
        ensure!(placed.len() >= fitting && placed.len() == granted.len(), "{} are placed", placed.len());
        ensure!(
            pods.iter().map(name_of).all(|pod| placed.contains_key(pod) || is_refused(pod)),
            "{refusals:?}"
        );
        Ok(granted)
    })
    .await?;
    assert_eq!(granted.len(), fitting);

    let as_lvs_lists_it = |claim: &Value| {
        let pool = pools[text(&claim["spec"]["storageClassName"])].split_once('/').unwrap_or_default().1;
        format!("{} {ROUNDED} {pool}", volume_name_of(claim)).trim().to_owned()
    };
    let mut expected: Vec<_> = granted.iter().map(as_lvs_lists_it).collect();
    expected.extend([format!("a {}", 2 * GI), format!("b {}", 2 * GI)]);
    expected.sort();
    assert_eq!(node.report("lvs -o lv_name,lv_size,pool_lv").await?, expected);

    let free = node.report("vgs vg -o vg_free").await?[0].parse()?;
    headroom.until_pool(&node.name, "available", free).await?;
    headroom.until_pool(&format!("{}/a", node.name), "available", 4 * GI - 4 * ROUNDED).await?;
    headroom.until_pool(&format!("{}/b", node.name), "available", 3 * GI - 3 * ROUNDED).await
}
