//! The dashboard and the alert rules, against the metrics of a running service.

use std::collections::BTreeSet;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, ensure};
use headroom_integration::*;
use serde_json::{Value, json};

use super::json::{items, text};
use super::release::render;

/// Labels that Prometheus adds.
const NOT_OURS: [&str; 2] = ["job", "namespace"];

/// The agent needs a guest, where `agent::faults` reads this metric. The PodMonitor adds `node`.
const AGENTS_SERIES: &str = r#"headroom_agent_thin_pool_metadata_used_ratio{vg="a",pool="b",node="c"} 0"#;

#[tokio::test]
async fn every_metric_and_label_that_the_chart_names_exists() -> Result<()> {
    let on = json!({"enabled": true});
    let rendered = render(json!({"monitoring": {"alerts": on, "dashboard": on}}))?;
    let rules = rendered.iter().find(|it| it["kind"] == "PrometheusRule").context("no rules")?;
    let dashboard =
        rendered.iter().find_map(|it| it["data"]["headroom.json"].as_str()).context("no dashboard")?;
    let dashboard: Value = serde_json::from_str(dashboard)?;
    let alerts = items(&rules["spec"]["groups"]).flat_map(|group| items(&group["rules"]));
    let panels = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    let queries: Vec<_> = alerts.chain(panels).map(|it| text(&it["expr"])).collect();
    assert!(queries.len() > 20 && queries.iter().all(|it| it.contains("headroom_") && !it.contains("SCOPE")));

    let scene = Scene::shared("chart-metrics").await?;
    let nodes = scene.add_groups(&[10 * GI, GI]).await?;
    let thin_pool = objects::thin_pool("thin", GI, GI).with(json!({"usedSize": "512Mi"}));
    let group = objects::object(objects::DECKHOUSE_API, "LVMVolumeGroup", &nodes[1]);
    scene.cluster.patch_status(&group, json!({"thinPools": [thin_pool]})).await?;
    scene.cluster.create(&scene.claim("data", 5 * GI)).await?;
    let headroom = scene.headroom().start().await?;
    let largest = headroom.metric("headroom_class_largest_claim_bytes", &[("class", &scene.name)]).await?;
    assert_eq!(largest, (10 * GI) as f64);
    assert_eq!(headroom.metric("headroom_thin_pool_data_used_ratio", &[("node", &nodes[1])]).await?, 0.5);
    let expiry = headroom.metric("headroom_certificate_expiry_timestamp_seconds", &[]).await?;
    assert_eq!(((expiry - UNIX_EPOCH.elapsed()?.as_secs_f64()) / 86400.0).round(), 30.0);
    let verdict = headroom.filter(&scene.pod("db", &["data"]), &nodes).await?;
    assert_eq!(verdict.passed, nodes[..1]);

    let exposed = headroom.probe.get("/metrics").await?.ok()? + AGENTS_SERIES;
    queries.iter().try_for_each(|query| check(query, &exposed).with_context(|| query.to_string()))
}

#[test]
fn a_wrong_name_label_or_value_is_noticed() {
    let exposed = "headroom_bytes{part=\"held\",pool=\"a\"} 1";
    check(r#"sum by (pool) (headroom_bytes{job="x", part="held"})"#, exposed).unwrap();
    for query in ["headroom_byte{}", r#"headroom_bytes{part="free"}"#, "sum by (node) (headroom_bytes{})"] {
        assert!(check(query, exposed).is_err(), "{query}");
    }
}

/// Each selector of `query` must match a series that has the labels which the query groups by.
fn check(query: &str, exposed: &str) -> Result<()> {
    let groupings = query.split("by (").skip(1).filter_map(|rest| rest.split(')').next());
    let grouped: BTreeSet<_> = groupings.flat_map(|labels| labels.split(", ")).collect();
    for (start, _) in query.match_indices("headroom_") {
        let (name, rest) = query[start..].split_once('{').context("a selector without a scope")?;
        let matchers = rest.split('}').next().unwrap_or_default().split(", ");
        let ours =
            matchers.filter(|matcher| !NOT_OURS.contains(&matcher.split('=').next().unwrap_or_default()));
        let (excluded, required): (Vec<_>, Vec<_>) = ours.partition(|matcher| matcher.contains("!="));
        let labels = grouped.iter().map(|label| format!("{label}=\""));
        let wanted: Vec<_> = required.into_iter().map(String::from).chain(labels).collect();
        let series = || exposed.lines().filter(|line| line.split(['{', ' ']).next() == Some(name));
        ensure!(
            series().any(|line| wanted.iter().all(|part| line.contains(part))),
            "no series {name} with {wanted:?}"
        );
        for label in excluded.iter().map(|matcher| matcher.replace("!=", "=")) {
            ensure!(series().any(|line| line.contains(&label)), "no series {name} with {label} to leave out");
        }
    }
    Ok(())
}
