//! The HTTP API as the original's callers know it: forms, statuses and texts.

use anyhow::{Result, ensure};
use headroom_integration::*;
use serde_json::{Value, json};

use crate::sample;

const FILTER: &str = "/scheduler/filter";
const PRIORITIZE: &str = "/scheduler/prioritize";
const RESERVE: &str = "/v1/lvg/filter-and-score";
const NARROW: &str = "/v1/lvg/narrow-reservation";

/// `n0` has room for the claim `data`, and `n1` has not.
async fn service() -> Result<Headroom> {
    Headroom::on_snapshot(sample::with_claims(&[100, 5], &[("data", 10)])).start().await
}

#[tokio::test]
async fn filter_answers_in_the_form_that_was_asked() -> Result<()> {
    let (headroom, pod) = (service().await?, sample::pod(&["data"]));
    let by_names = headroom.call(FILTER, &extender_args(&pod, &["n0", "n1"])).await?;
    assert_eq!(by_names["nodenames"], json!(["n0"]));
    assert_eq!((by_names.get("nodes"), by_names.get("error")), (None, None));

    let nodes = [objects::node("n0"), objects::node("n1")];
    let by_nodes =
        headroom.call(FILTER, &json!({"Pod": pod, "Nodes": {"items": nodes}, "NodeNames": null})).await?;
    assert_eq!(by_nodes["nodes"]["items"], json!([nodes[0]]));

    let none = headroom.call(FILTER, &extender_args(&pod, &["n1"])).await?;
    assert_eq!(none["nodenames"], json!([]));
    Ok(())
}

#[tokio::test]
async fn keys_come_in_any_case_and_trailing_bytes_are_ignored() -> Result<()> {
    let (headroom, pod) = (service().await?, sample::pod(&["data"]));
    for (pod_key, names_key) in [("pod", "nodenames"), ("POD", "NODENAMES"), ("pOd", "nodeNames")] {
        let body = json!({pod_key: pod, names_key: ["n0", "n1"], "unknown": 1});
        let response = headroom.api.post(FILTER, format!("{body}\n trailing")).await?;
        assert_eq!(response.header("content-type"), "application/json");
        assert_eq!(response.json()?["nodenames"], json!(["n0"]), "{body}");
    }
    let body = json!({"RESERVATIONID": "a", "reservationttl": "1m", "Size": GI, "LVGs": [{"Name": "n1"}]});
    assert_eq!(headroom.call(RESERVE, &body).await?["lvgs"][0]["name"], "n1");
    Ok(())
}

#[tokio::test]
async fn a_pod_without_a_managed_claim_passes_in_order_and_scores_zero() -> Result<()> {
    let other = sample::claim("nfs", GI).with(json!({"spec": {"storageClassName": "nfs"}}));
    let foreign = [objects::class("nfs", "nfs.example.com", json!({})), other];
    let headroom = Headroom::on_snapshot(sample::cluster(&[1, 1]).into_iter().chain(foreign)).start().await?;
    for pod in [sample::pod(&[]), sample::pod(&["nfs"])] {
        let nodes = ["n1", "unknown", "n0"];
        assert_eq!(headroom.call(FILTER, &extender_args(&pod, &nodes)).await?, json!({"nodenames": nodes}));
        assert_eq!(headroom.prioritize(&pod, &nodes).await?.into_values().collect::<Vec<_>>(), [0, 0, 0]);
    }
    Ok(())
}

#[tokio::test]
async fn a_missing_claim_fails_every_node_with_status_200() -> Result<()> {
    let (headroom, pod) = (service().await?, sample::pod(&["absent"]));
    let verdict = headroom.filter(&pod, &["n0", "n1"]).await?;
    assert!(verdict.passed.is_empty());
    for node in ["n0", "n1"] {
        assert!(verdict.reason(node).contains(r#"persistentvolumeclaim "absent" not found"#), "{verdict:?}");
    }
    assert_eq!(headroom.api.post(PRIORITIZE, extender_args(&pod, &["n0"]).to_string()).await?.status, 500);
    Ok(())
}

#[tokio::test]
async fn reservations_are_scored_narrowed_and_listed() -> Result<()> {
    let headroom = Headroom::on_snapshot(sample::cluster(&[12, 100, 5])).start().await?;
    let request = reservation("shop/data", "5m", 10 * GI, &["n0", "n1", "n2", "unknown"]);
    let answer = headroom.call(RESERVE, &request).await?;
    assert_eq!(answer, json!({"lvgs": [{"name": "n1", "score": 6}, {"name": "n0", "score": 4}]}));

    headroom.narrow("shop/data", "1m0s", "n1").await?;
    headroom.narrow("never-made", "1m0s", "n0").await?;
    let cache = headroom.cache().await?;
    let lines: Vec<_> = cache.lines().collect();
    assert_eq!((lines.len(), lines[0]), (2, "Pool: n1, reserved: 10Gi"), "{cache}");
    assert!(lines[1].starts_with("Reservation: shop/data, size: 10Gi, expires: "), "{cache}");
    assert!(lines[1].ends_with(", pools: [n1]"), "{cache}");

    let stat = headroom.api.get("/stat").await?.ok()?;
    let expected = "Filter request count: 0, Prioritize request count: 0, Filter-and-score request count: 1\n\
        Pools: 1, Reservations: 1 (active: 1, expired: 0)\n\
        Total reserved across all pools: 10Gi\n\
        Pools detail: {\"n1\":10737418240}\n";
    assert!(stat.starts_with(expected), "{stat}");

    assert!(headroom.reserve("shop/data", "5m", 500 * GI, &["n1"]).await?.is_empty());
    assert_eq!(headroom.pool_bytes("n1", "held").await?, 10 * GI, "a refusal keeps the older reservation");
    Ok(())
}

#[tokio::test]
async fn an_expired_reservation_stops_counting_at_once_and_is_swept_later() -> Result<()> {
    let headroom = service().await?;
    assert_eq!(headroom.reserve("brief", "300ms", 100 * GI, &["n0"]).await?, ["n0"]);
    eventually("it shows as expired", async || {
        ensure!(headroom.cache().await?.contains("[EXPIRED] Reservation: brief, size: 100Gi"));
        Ok(())
    })
    .await?;
    headroom.narrow("brief", "5m", "n0").await?;
    assert_eq!(headroom.pool_bytes("n0", "available").await?, 100 * GI, "narrowing revives nothing");
    eventually("the sweep clears it", async || {
        ensure!(headroom.cache().await?.is_empty());
        Ok(())
    })
    .await
}

/// The path, the body, the status and a part of the message.
fn bad_requests() -> Vec<(&'static str, String, u16, &'static str)> {
    let reserve = |patch: Value| reservation("kept", "1m", GI, &["n1"]).with(patch).to_string();
    let narrow = |patch: Value| {
        json!({"reservationID": "kept", "reservationTTL": "1m", "lvg": {"name": "n1"}})
            .with(patch)
            .to_string()
    };
    let mut cases = vec![
        (RESERVE, "{".into(), 400, "bad request"),
        (RESERVE, reserve(json!({"size": "1Gi"})), 400, "size"),
        (RESERVE, reserve(json!({"size": 1e30})), 400, "size"),
        (RESERVE, reserve(json!({"reservationID": "", "lvgs": []})), 400, "reservationID is required"),
        (RESERVE, reserve(json!({"lvgs": [], "size": 0})), 400, "lvgs list is empty"),
        (RESERVE, reserve(json!({"size": 0, "reservationTTL": ""})), 400, "invalid size"),
        (RESERVE, reserve(json!({"size": -1})), 400, "invalid size"),
        (NARROW, "[]".into(), 400, "bad request"),
        (NARROW, narrow(json!({"reservationID": null, "lvg": null})), 400, "reservationID is required"),
        (NARROW, narrow(json!({"lvg": null, "reservationTTL": ""})), 400, "lvg name is required"),
    ];
    for ttl in [json!(null), json!(""), json!("60"), json!("1 minute"), json!("1d")] {
        cases.push((RESERVE, reserve(json!({"reservationTTL": ttl})), 400, "invalid reservationTTL"));
        cases.push((NARROW, narrow(json!({"reservationTTL": ttl})), 400, "invalid reservationTTL"));
    }
    let args = |patch: Value| extender_args(&sample::pod(&["data"]), &["n0"]).with(patch).to_string();
    for path in [FILTER, PRIORITIZE] {
        cases.extend([
            (path, String::new(), 500, "internal server error"),
            (path, "<xml/>".into(), 500, "internal server error"),
            (path, args(json!({"NodeNames": 7})), 500, "NodeNames"),
            (path, args(json!({"Pod": null})), 400, "bad request"),
            (path, args(json!({"NodeNames": null})), 400, "bad request"),
        ]);
    }
    cases
}

#[tokio::test]
async fn a_bad_body_gets_the_contract_s_status_and_changes_nothing() -> Result<()> {
    let headroom = service().await?;
    headroom.reserve("kept", "10m", 20 * GI, &["n0"]).await?;
    let before = headroom.pools().await?;
    let mut wrong = Vec::new();
    for (path, body, status, message) in bad_requests() {
        let response = headroom.api.post(path, body.clone()).await?;
        let is_text =
            response.header("content-type") == "text/plain; charset=utf-8" && response.text.ends_with('\n');
        if response.status != status || !response.text.contains(message) || !is_text {
            wrong.push(format!("{path} {body}: wanted {status} {message:?}, got {response:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_eq!(headroom.pools().await?, before);
    Ok(())
}

#[tokio::test]
async fn paths_match_exactly_and_reservations_need_post() -> Result<()> {
    let headroom = service().await?;
    for (path, status, text) in [
        ("/status", 200, "ok"),
        ("/scheduler/filter/", 404, "not found\n"),
        ("/api/v1/volumes/filter-prioritize", 404, "not found\n"),
        (RESERVE, 405, "method not allowed\n"),
        (NARROW, 405, "method not allowed\n"),
    ] {
        let response = headroom.api.get(path).await?;
        assert_eq!((response.status, response.text.as_str()), (status, text), "{path}");
    }
    for path in ["/healthz", "/readyz"] {
        assert_eq!(headroom.probe.get(path).await?.ok()?, "ok");
    }
    assert_eq!(headroom.probe.post(RESERVE, "{}").await?.status, 404, "the plain port serves no API");
    Ok(())
}
