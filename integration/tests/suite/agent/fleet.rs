//! What concerns many nodes: LVMVolumeGroupSets, and agents that are gone.

use anyhow::{Result, ensure};
use headroom_integration::agent::SERIAL;
use headroom_integration::objects::{self, DECKHOUSE_API};
use headroom_integration::{GI, With, eventually};
use serde_json::json;

use super::node::{CHANGES, Node, chart_rules, condition};

#[tokio::test]
async fn a_set_makes_a_group_on_each_selected_node_from_the_disks_that_it_names() -> Result<()> {
    let Some(mut node) = Node::boot("sets", &[2 * GI, 2 * GI, 2 * GI]).await? else { return Ok(()) };
    node.start(&["--rescan-interval=2s"]).await?;
    let cluster = node.scene.cluster.clone();
    let selected = |value| json!({"metadata": {"labels": {"example.com/fleet": value}}});
    let spec = json!({
        "strategy": "PerNode",
        "nodeSelector": {"matchLabels": {"example.com/fleet": "yes"}},
        "lvmVolumeGroupTemplate": {
            "type": "Local", "actualVGNameOnTheNode": "fleet", "blockDeviceSelector": {},
            "metadata": {"labels": {"tier": "fast"}},
        },
    });
    let set = objects::object(DECKHOUSE_API, "LVMVolumeGroupSet", "fleet").with(json!({"spec": spec}));
    let template = |fields| json!({"spec": {"lvmVolumeGroupTemplate": fields}});
    let disks = |serials: &[&str]| {
        let named = json!({"key": SERIAL, "operator": "In", "values": serials});
        template(json!({"blockDeviceSelector": {"matchExpressions": [named]}}))
    };
    let name = format!("fleet-{}", node.name);
    let group = objects::object(DECKHOUSE_API, "LVMVolumeGroup", &name);
    let own_node = objects::node(&node.name);

    cluster.create(&set).await?;
    let refused = node.until_condition(&set, "Ready", "False", "must name the disks").await?;
    assert_eq!(refused["status"]["phase"], "NotCreated");
    cluster.patch(&set, disks(&["disk1"])).await?;
    node.until_condition(&set, "Ready", "False", "matches no node").await?;
    assert_eq!((cluster.find(&group).await?, node.count(&CHANGES)), (None, 0));

    cluster.patch(&own_node, selected(json!("yes"))).await?;
    let made = node.until_condition(&group, "Ready", "True", "").await?;
    assert_eq!(made["metadata"]["labels"]["tier"], "fast");
    assert_eq!(node.report("pvs -o pv_name,vg_name").await?, ["/dev/vdb fleet"]);
    let listed = json!([{"lvmVolumeGroupName": name, "nodeName": node.name}]);
    node.until(&set, json!({"phase": "Created", "createdLVMVolumeGroups": listed})).await?;

    let bare = cluster.create(&objects::node("without-agent").with(selected(json!("yes")))).await?;
    node.until_condition(&set, "Ready", "False", "without-agent (waiting for its agent)").await?;
    node.until(&set, json!({"currentLVMVolumeGroupsCount": 1, "desiredLVMVolumeGroupsCount": 2})).await?;
    cluster.delete(&bare).await?;

    let pools = template(json!({"thinPools": [{"name": "pool", "size": "1Gi"}]}));
    cluster.patch(&set, disks(&["disk1", "disk2"]).with(pools)).await?;
    node.until(&group, json!({"vgSize": "4088Mi", "thinPoolReady": "1/1"})).await?;
    node.until_condition(&set, "Ready", "True", "").await?;

    cluster.patch(&own_node, selected(json!(null))).await?;
    node.until(&set, json!({"phase": "Pending", "currentLVMVolumeGroupsCount": 0})).await?;
    node.remove(&set).await?;
    node.until_rescanned().await?;
    let left = node.until(&group, json!({"phase": "Ready"})).await?;
    assert!(left["metadata"]["ownerReferences"].is_null() && left["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(node.report("pvs -o pv_name,vg_name").await?, ["/dev/vdb fleet", "/dev/vdc fleet"]);
    Ok(())
}

#[tokio::test]
async fn no_new_volume_goes_to_a_group_whose_agent_is_gone() -> Result<()> {
    const BRIEF_LEASE: [&str; 1] = ["--lease-duration=5s"];
    let Some(mut node) = Node::boot("gone", &[2 * GI]).await? else { return Ok(()) };
    node.start(&BRIEF_LEASE).await?;
    let (cluster, plane) = (node.scene.cluster.clone(), node.scene.plane);
    let group = node.make(node.group(&[0], &[])).await?;
    let lease = format!("headroom-agent-{}", node.name);
    node.until_condition(&group, "AgentReady", "True", &format!("Lease default/{lease}")).await?;
    // As Deckhouse's agent and release 0.1.0 leave a group: with no Lease.
    let foreign = node.scene.named("foreign");
    let foreign = cluster.create(&objects::group(&foreign, &foreign, GI, GI)).await?;

    let class = node.scene.named("class");
    cluster.create(&objects::local_class(&class, &[&node.name])).await?;
    cluster.create(&objects::claim(&node.scene.name, "data", &class, GI)).await?;
    let (pod, nodes) = (node.scene.pod("db", &["data"]), [node.name.clone()]);
    let user = plane.restricted_user("extender", &node.scene.name, &chart_rules(plane, "extender")?).await?;
    let headroom = node.scene.headroom_as(&user).start().await?;
    let until_verdict = async |headroom: &headroom_integration::Headroom, reason: &str| {
        eventually(&format!("the filter says {reason:?}"), async || {
            let verdict = headroom.filter(&pod, &nodes).await?;
            let is_expected = verdict.passed.is_empty() != reason.is_empty();
            ensure!(is_expected && verdict.reason(&nodes[0]).contains(reason), "{verdict:?}");
            Ok(())
        })
        .await
    };
    until_verdict(&headroom, "").await?;

    node.kill();
    let marked = node.until(&group, json!({"phase": "NotReady"})).await?;
    assert!(condition(&marked, "Ready")["message"].to_string().contains("the agent is gone"), "{marked}");
    until_verdict(&headroom, "not ready").await?;
    node.start(&BRIEF_LEASE).await?;
    node.until_condition(&group, "AgentReady", "True", "Lease").await?;
    until_verdict(&headroom, "").await?;

    // An uninstall takes the extender and the agent at once, and the Lease may go with its namespace.
    drop(headroom);
    node.kill();
    let lease = objects::object("coordination.k8s.io/v1", "Lease", &lease);
    cluster.delete(&lease.with(json!({"metadata": {"namespace": "default"}}))).await?;
    let headroom = node.scene.headroom_as(&user).start().await?;
    node.until(&group, json!({"phase": "NotReady"})).await?;
    until_verdict(&headroom, "not ready").await?;
    assert_eq!(cluster.get(&foreign).await?, foreign);
    Ok(())
}
