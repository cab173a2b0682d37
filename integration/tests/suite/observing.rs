//! What an operator sees: metrics and logs.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use headroom_integration::*;

use crate::sample;

#[tokio::test]
async fn metrics_follow_requests_holds_and_watchers() -> Result<()> {
    let scene = Scene::shared("metrics").await?;
    let nodes = scene.add_groups(&[100 * GI]).await?;
    scene.cluster.create_all([scene.claim("small", 10 * GI), scene.claim("huge", 500 * GI)]).await?;
    let headroom = scene.headroom().start().await?;
    headroom.filter(&scene.pod("small", &["small"]), &nodes).await?;
    headroom.filter(&scene.pod("huge", &["huge"]), &nodes).await?;
    headroom.reserve("replica", "5m", 20 * GI, &nodes).await?;
    headroom.narrow("replica", "5m", &nodes[0]).await?;

    assert_eq!(headroom.metric("headroom_requests_total", &[]).await?, 4.0);
    assert_eq!(headroom.metric("headroom_request_seconds_count", &[]).await?, 4.0);
    assert_eq!(headroom.metric("headroom_refusals_total", &[]).await?, 1.0);
    assert_eq!(headroom.metric("headroom_leader", &[]).await?, 1.0);
    for state in ["offered", "narrowed"] {
        assert_eq!(headroom.metric("headroom_holds", &[("state", state)]).await?, 1.0, "{state}");
    }
    for (part, size) in [("total", 100), ("held", 30), ("available", 70)] {
        let labels = [("pool", nodes[0].as_str()), ("node", nodes[0].as_str()), ("part", part)];
        assert_eq!(headroom.metric("headroom_pool_bytes", &labels).await?, (size * GI) as f64, "{part}");
    }
    let required =
        ["persistentvolumeclaims", "persistentvolumes", "storageclasses", "nodes", "lvmvolumegroups"];
    for kind in required.into_iter().chain(["lvmlogicalvolumes"]) {
        assert_eq!(headroom.metric("headroom_watcher_synced", &[("kind", kind)]).await?, 1.0, "{kind}");
    }
    for actor in ["reservation", "watcher-lvmvolumegroups"] {
        let of = async |name| headroom.metric(&format!("headroom_mailbox_{name}"), &[("actor", actor)]).await;
        for busy in ["messages_total", "queued_seconds_count", "handling_seconds_count"] {
            assert!(of(busy).await? > 0.0, "{busy} of {actor}");
        }
        assert_eq!((of("timeouts_total").await?, of("rejections_total").await?), (0.0, 0.0));
        eventually("the mailbox is empty", async || {
            ensure!(of("depth").await? == 0.0);
            Ok(())
        })
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn each_request_logs_an_access_line_with_a_trace_id_of_its_own() -> Result<()> {
    let headroom = Headroom::on_snapshot(sample::with_claims(&[100], &[("data", 10)])).start().await?;
    for _ in 0..3 {
        headroom.filter(&sample::pod(&["data"]), &["n0"]).await?;
    }
    let lines = eventually("three access lines are logged", async || {
        let lines: Vec<_> =
            headroom.logs().into_iter().filter(|line| line["url"] == "/scheduler/filter").collect();
        ensure!(lines.len() == 3, "{} are", lines.len());
        Ok(lines)
    })
    .await?;
    let mut ids = HashSet::new();
    for line in &lines {
        let id = line["traceid"].as_str().context("no traceid")?;
        assert!(id.len() == 16 && id.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')), "{id}");
        assert!(ids.insert(id), "{id} came twice");
        assert!(line["http_status_code"] == 200 && line["http_method"] == "POST", "{line}");
        for key in
            ["response_time", "protocol", "http_host", "request_size", "response_size", "remote_ipaddr"]
        {
            assert!(!line[key].is_null(), "no {key} in {line}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_caller_s_text_forges_no_line_in_the_log_the_cache_or_the_metrics() -> Result<()> {
    let headroom = Headroom::on_snapshot(sample::cluster(&[100])).env("LOG_LEVEL", "4").start().await?;
    let id = "a\"\nPool: forged, reserved: 1Gi";
    headroom.api.post("/v1/lvg/filter-and-score", reservation(id, "5m", GI, &["n0"]).to_string()).await?;
    headroom.api.get("/forged").await?;

    assert!(!headroom.cache().await?.lines().any(|line| line.starts_with("Pool: forged")));
    assert!(!headroom.probe.get("/metrics").await?.ok()?.contains("forged"));
    headroom.process.signal(Signal::Terminate)?;
    headroom.process.exited().await?;
    assert_eq!(headroom.logs().len(), headroom.process.output().lines().count(), "every line is JSON");
    Ok(())
}

#[tokio::test]
async fn the_gauges_of_many_pools_have_one_head_for_each_family_and_each_series_once() -> Result<()> {
    const POOLS: usize = 300;
    let headroom = Headroom::on_snapshot(crate::sample::cluster(&[100; POOLS])).start().await?;
    let text = headroom.probe.get("/metrics").await?.text;
    for (name, parts) in [("headroom_pool_bytes", 5), ("headroom_pool_unaccounted_bytes", 2)] {
        let family: Vec<_> = text.lines().filter(|line| line.contains(name)).collect();
        assert!(family[0].starts_with("# HELP") && family[1].starts_with("# TYPE"), "{:?}", &family[..2]);
        let series: HashSet<_> = family.iter().filter(|line| line.starts_with(name)).collect();
        assert_eq!((series.len(), family.len()), (parts * POOLS, parts * POOLS + 2));
    }
    Ok(())
}
