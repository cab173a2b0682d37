//! Requests that are large, that swell when they are read, or that never end.

use anyhow::{Result, ensure};
use headroom_integration::*;
use serde_json::{Value, json};

use super::{FILTER, cap, capped, ensure_bounded, peak_mib};
use crate::pair::Pair;
use crate::sample;

const POD: &str = r#"{"kind":"Pod","metadata":{"name":"p"},"spec":{}}"#;

pub async fn service() -> Result<Headroom> {
    capped(Headroom::on_snapshot(sample::with_claims(&[100], &[("data", 10)]))).await
}

fn list_of(item: &str, count: usize) -> String {
    format!("[{}]", vec![item; count].join(","))
}

/// YAML in which each level repeats the one before eight times.
fn aliases(levels: usize) -> String {
    let level = |level| format!("l{level}: &l{level} {}\n", list_of(&format!("*l{}", level - 1), 8));
    "l0: &l0 {a: b}\n".to_owned() + &(1..levels).map(level).collect::<String>()
}

#[tokio::test]
async fn manifests_that_would_swell_are_refused_with_the_cause() -> Result<()> {
    let headroom = service().await?;
    let pod_with =
        |maps| format!(r#"{{"kind":"Pod","metadata":{{"name":"p"}},"x":{}}}"#, list_of(r#"{"a":1}"#, maps));
    let cases = [
        (pod_with(520_000), "too many values"),
        (pod_with(150_000), "20000 maps"),
        (format!("kind: Pod\nx: {}", list_of("{a: 1}", 30_000)), "20000 maps"),
        (format!("kind: Pod\nmetadata: {{name: p}}\n{}", aliases(10)), "aliases repeat too much"),
        (format!(r#"{{"kind":"PodList","items":{}}}"#, list_of("{}", 60_000)), "too many objects"),
        (
            format!(r#"{{"kind":"{}List","items":{}}}"#, "x".repeat(1 << 20), list_of("{}", 1000)),
            "longer than any",
        ),
    ];
    for (manifests, cause) in cases {
        let response = headroom.api.post("/v1/plan", manifests).await?;
        ensure!(response.status == 400 && response.text.contains(cause), "{cause}: {response:?}");
    }
    let definition = format!(r#"{{"kind":"CustomResourceDefinition","x":{}}}"#, list_of("{}", 30_000));
    headroom.api.post("/v1/plan", definition + POD).await?.ok()?;
    ensure_bounded(&headroom, "manifests that swell")
}

#[tokio::test]
async fn aliases_in_the_parameter_of_a_class_make_it_invalid_and_take_no_memory() -> Result<()> {
    let headroom = service().await?;
    let before = peak_mib(&headroom)?;
    let groups = format!("- name: n0\n  {}", aliases(10).replace('\n', "\n  "));
    let parameter = json!({format!("{}/lvm-volume-groups", objects::LOCAL_DRIVER): groups});
    let class = objects::local_class("swollen", &["n0"]).with(json!({"parameters": parameter}));
    let claim = objects::claim(sample::NAMESPACE, "new", "swollen", GI);
    let plan =
        headroom.api.post("/v1/plan", format!("{class}{claim}{}", sample::pod(&["new"]))).await?.ok()?;
    ensure!(plan.contains("lvm-volume-groups"), "{plan}");
    let grown = peak_mib(&headroom)? - before;
    println!("aliases in a class: the peak grew by {grown} MiB");
    ensure!(grown < 20, "it grew by {grown} MiB");
    Ok(())
}

#[tokio::test]
async fn filters_that_would_swell_are_told_the_limit() -> Result<()> {
    let headroom = service().await?;
    let long = |bytes| json!("x".repeat(bytes)).to_string();
    let cases = [
        (format!(r#"{{"Pod":{{"status":{{"conditions":{}}}}}}}"#, list_of("{}", 1_000_000)), "100000 maps"),
        (format!(r#"{{"NodeNames":{}}}"#, list_of(&long(1 << 20), 9)), "8 MiB for all"),
        (format!(r#"{{"dryRun":{}}}"#, long(4 << 20)), "a string is too long"),
    ];
    for (body, limit) in cases {
        let response = headroom.api.post(FILTER, body).await?;
        ensure!(response.status == 500 && response.text.contains(limit), "{limit}: {}", response.status);
    }
    ensure_bounded(&headroom, "filters that swell")
}

/// Nodes of 25 KiB each, as the items of a list.
pub fn whole_nodes(count: usize) -> String {
    let bulk = "x".repeat((25 << 10) - 60);
    let node = |name| format!(r#"{{"metadata":{{"name":"{name}","annotations":{{"bulk":"{bulk}"}}}}}}"#);
    format!("[{}]", sample::node_names(count).iter().map(node).collect::<Vec<_>>().join(","))
}

pub fn filter_of(pod: &Value, whole_nodes: &str) -> String {
    format!(r#"{{"Pod":{pod},"Nodes":{{"items":{whole_nodes}}}}}"#)
}

/// An unoptimized build on a busy machine may miss the deadline of one attempt.
async fn until_all_pass(headroom: &Headroom, count: usize) -> Result<()> {
    let nodes = whole_nodes(count);
    let end_of_reply = format!(r#""nodes":{{"items":{nodes}}}}}"#);
    let request = bytes::Bytes::from(filter_of(&sample::pod(&[]), &nodes));
    headroom
        .process
        .until("every Node comes back", async || {
            ensure!(headroom.api.post(FILTER, request.clone()).await?.ok()?.ends_with(&end_of_reply));
            Ok(())
        })
        .await
}

#[tokio::test]
async fn five_thousand_whole_nodes_of_25_kib_all_come_back() -> Result<()> {
    let _turn = heavy_turn().await;
    let headroom = service().await?;
    until_all_pass(&headroom, 5000).await?;
    ensure_bounded(&headroom, "5,000 whole Nodes")
}

#[tokio::test]
async fn a_follower_passes_whole_nodes_on_and_back_without_a_copy() -> Result<()> {
    const NODES: usize = 1000;
    let _turn = heavy_turn().await;
    let scene = Scene::shared("forwarded-nodes").await?;
    let Pair { follower, leader: _leader, nodes: names } = Pair::start(&scene).await?;
    cap(&follower)?;
    let before = peak_mib(&follower)?;
    // Only the leader answers for a managed claim, and passes the one node that has a pool.
    scene.cluster.create(&scene.claim("data", GI)).await?;
    let node =
        objects::node(&names[0]).with(json!({"metadata": {"annotations": {"bulk": "x".repeat(25 << 10)}}}));
    let (nodes, pod) = (list_of(&node.to_string(), NODES), scene.pod("db", &["data"]));
    eventually("every Node comes back from the leader", async || {
        ensure!(follower.api.post(FILTER, filter_of(&pod, &nodes)).await?.ok()?.len() > nodes.len());
        Ok(())
    })
    .await?;
    let labels = [("route", FILTER), ("outcome", "forwarded")];
    ensure!(follower.metric("headroom_requests_total", &labels).await? >= 1.0);
    let (grown, request) = (peak_mib(&follower)? - before, nodes.len() as u64 >> 20);
    println!("a request of {request} MiB raised the follower's peak by {grown} MiB");
    ensure!(grown < request * 7 / 4, "it grew by {grown} MiB");
    Ok(())
}

#[tokio::test]
async fn the_selector_of_a_claim_template_is_in_memory_once_for_all_replicas() -> Result<()> {
    let headroom = service().await?;
    let labels: Value = (0..2000).map(|label| (format!("k{label}"), json!("v"))).collect();
    let spec = json!({"storageClassName": sample::CLASS, "selector": {"matchLabels": labels}, "resources": {"requests": {"storage": "1Gi"}}});
    let claim = json!({"metadata": {"name": "data"}, "spec": spec});
    let set = json!({
        "kind": "StatefulSet", "metadata": {"name": "db"},
        "spec": {"replicas": 5000, "template": {}, "volumeClaimTemplates": [claim]},
    });
    // A loaded machine may run out of time for so many pods, but only after it has expanded them.
    let reply = headroom.api.post("/v1/plan", set.to_string()).await?;
    assert!([200, 503].contains(&reply.status), "{}", reply.text);
    ensure_bounded(&headroom, "a selector for 5,000 replicas")
}
