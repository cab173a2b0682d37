//! Past a limit comes a quick, clear refusal, and the service goes on.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::{join_all, select_ok, try_join_all};
use headroom_integration::*;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::refusals::ensure_no_room;
use crate::sample;

const FILTER: &str = "/scheduler/filter";
const RESERVE: &str = "/v1/lvg/filter-and-score";

async fn service() -> Result<Headroom> {
    Headroom::on_snapshot(sample::with_claims(&[100], &[("data", 10)])).start().await
}

pub fn head(path: &str, length: usize) -> String {
    format!("POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n")
}

/// What the server says until it closes the connection, which it must.
async fn last_words(mut stream: impl AsyncRead + Unpin) -> Result<String> {
    let mut words = Vec::new();
    // A reset is a close too.
    let _ =
        timeout(Duration::from_secs(40), stream.read_to_end(&mut words)).await.context("it stays open")?;
    Ok(String::from_utf8_lossy(&words).into_owned())
}

#[tokio::test]
async fn a_body_that_is_too_large_is_refused_before_it_is_sent() -> Result<()> {
    let headroom = service().await?;
    for (path, length, status) in [(FILTER, 129 << 20, "500"), (RESERVE, 11 << 20, "400")] {
        let mut stream = headroom.api.tls_stream().await?;
        stream.write_all(head(path, length).as_bytes()).await?;
        let answer = last_words(stream).await?;
        assert!(
            answer.starts_with(&format!("HTTP/1.1 {status}")) && answer.contains("too large"),
            "{answer}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_request_past_a_limit_is_told_the_limit_and_holds_nothing() -> Result<()> {
    let headroom = service().await?;
    let reserve = |patch: Value| reservation("a", "1m", GI, &["n0"]).with(patch).to_string();
    let nested =
        |body: String| format!("{{\"x\":{}{},{}", "[".repeat(100_000), "]".repeat(100_000), &body[1..]);
    let claims: Vec<_> = (0..257).map(|index| format!("c{index}")).collect();
    let greedy =
        objects::pod(sample::NAMESPACE, "greedy", &claims.iter().map(String::as_str).collect::<Vec<_>>());
    let cases = [
        (RESERVE, reserve(json!({"reservationID": "x".repeat(513)})), 400, "512"),
        (RESERVE, reserve(json!({"reservationTTL": "24h1s"})), 400, "24h"),
        (RESERVE, reserve(json!({"lvgs": vec![json!({"name": "n0"}); 50_001]})), 400, "50000"),
        (RESERVE, nested(reserve(json!({}))), 400, "nested"),
        (FILTER, nested(extender_args(&sample::pod(&["data"]), &["n0"]).to_string()), 500, "nested"),
        (FILTER, extender_args(&sample::pod(&["data"]), &vec!["n0"; 200_001]).to_string(), 500, "200000"),
        (FILTER, extender_args(&greedy, &["n0"]).to_string(), 200, "256"),
    ];
    for (path, body, status, limit) in cases {
        let response = headroom.api.post(path, body).await?;
        assert!(response.status == status && response.text.contains(limit), "{limit}: {response:?}");
    }
    assert_eq!(headroom.cache().await?, "");
    assert_eq!(headroom.reserve(&"x".repeat(512), "24h", GI, &["n0"]).await?, ["n0"]);
    Ok(())
}

#[tokio::test]
async fn five_thousand_whole_nodes_are_within_the_limits() -> Result<()> {
    let _turn = heavy_turn().await;
    let headroom = service().await?;
    let bulk = json!({"metadata": {"annotations": {"bulk": "x".repeat(4000)}}});
    let nodes: Vec<_> =
        sample::node_names(5000).iter().map(|name| objects::node(name).with(bulk.clone())).collect();
    let request = json!({"Pod": sample::pod(&["data"]), "Nodes": {"items": nodes}});
    // An unoptimized build on a busy machine may miss the deadline of one attempt.
    eventually("the one node with a group passes", async || {
        ensure!(headroom.call(FILTER, &request).await?["nodes"]["items"] == json!([nodes[0]]));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn sizes_near_the_largest_integer_overflow_nothing() -> Result<()> {
    let most = i64::MAX - 4 * MI;
    let claims = [sample::claim("a", i64::MAX), sample::claim("b", most), sample::claim("c", most)];
    let mut cluster = sample::cluster(&[100, 100]);
    cluster.extend(claims);
    cluster.extend(["x", "y", "z"].map(|name| objects::logical_volume(name, "n1", most)));
    let headroom = Headroom::on_snapshot(cluster).start().await?;
    for claims in [&["a"][..], &["b", "c"], &["a", "b", "c"]] {
        let verdict = headroom.filter(&sample::pod(claims), &["n0", "n1"]).await?;
        ensure_no_room(&verdict).with_context(|| format!("{claims:?}"))?;
    }
    assert!(headroom.reserve("huge", "1m", i64::MAX, &["n0", "n1"]).await?.is_empty());
    assert_eq!(headroom.reserve("all", "1m", 100 * GI, &["n0", "n1"]).await?, ["n0"]);
    Ok(())
}

#[tokio::test]
async fn live_reservations_are_limited() -> Result<()> {
    const LIMIT: usize = 20_000;
    const CALLERS: usize = 4;
    let _turn = heavy_turn().await;
    let headroom = Headroom::on_snapshot(sample::cluster(&[100])).env("LOG_LEVEL", "1").start().await?;
    let request = |id: &str| reservation(id, "1h", 4 * MI, &["n0"]).to_string();
    let caller = async |first: usize| {
        let mut connection = headroom.api.connect().await?;
        for id in (first..LIMIT).step_by(CALLERS) {
            connection.send("POST", RESERVE, request(&id.to_string())).await?.ok()?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..CALLERS).map(caller)).await?;

    let response = headroom.api.post(RESERVE, request("one-more")).await?;
    assert!(response.status == 429 && response.text.contains("20000"), "{response:?}");
    assert_eq!(headroom.reserve("0", "1h", 4 * MI, &["n0"]).await?, ["n0"], "a renewal adds none");
    headroom.narrow("0", "0", "n0").await?;
    assert_eq!(headroom.reserve("one-more", "1h", 4 * MI, &["n0"]).await?, ["n0"]);
    Ok(())
}

#[tokio::test]
async fn a_caller_that_stalls_at_any_stage_is_cut_off_and_delays_nobody() -> Result<()> {
    let headroom = service().await?;
    let before_tls = headroom.api.tcp_stream().await?;
    let before_probe = headroom.probe.tcp_stream().await?;
    let (half_a_head, whole_request) = ("POST / HTTP/1.1\r\nHo", head("/status", 0));
    let stages = [String::new(), half_a_head.into(), head(RESERVE, 1000) + "{", whole_request + half_a_head];
    let mut stalled = Vec::new();
    for sent in &stages {
        let mut stream = headroom.api.tls_stream().await?;
        stream.write_all(sent.as_bytes()).await?;
        stalled.push(stream);
    }
    let since = Instant::now();
    assert_eq!(headroom.reserve("prompt", "1m", GI, &["n0"]).await?, ["n0"]);

    try_join_all([before_tls, before_probe].map(last_words)).await?;
    let answers = try_join_all(stalled.into_iter().map(last_words)).await?;
    println!("the last stalled connection was closed after {:.1?}", since.elapsed());
    assert!(answers[2].starts_with("HTTP/1.1 408"), "{answers:?}");
    Ok(())
}

#[tokio::test]
async fn unfinished_large_bodies_take_bounded_memory() -> Result<()> {
    let _turn = heavy_turn().await;
    let headroom = service().await?;
    let (before, part) = (headroom.process.resident_bytes()?, vec![b' '; 30 << 20]);
    let caller = async |_| {
        let mut stream = headroom.api.tls_stream().await?;
        stream.write_all(head(FILTER, 100 << 20).as_bytes()).await?;
        stream.write_all(&part).await?;
        anyhow::Ok(stream)
    };
    // Those that are shed fail to write. The others stay open until the memory is read.
    let callers = join_all((0..30).map(caller)).await;
    let grown = headroom.process.resident_bytes()?.saturating_sub(before) >> 20;
    println!("900 MiB of unfinished bodies took {grown} MiB");
    assert!(grown < 400 && callers.iter().any(Result::is_ok));
    drop(callers);
    eventually("it serves again", async || {
        ensure!(headroom.filter(&sample::pod(&["data"]), &["n0"]).await?.passed == ["n0"]);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn full_memory_for_bodies_stops_no_event_and_no_probe() -> Result<()> {
    const FILLER: usize = 1 << 20;
    let _turn = heavy_turn().await;
    let scene = Scene::shared("overload").await?;
    let nodes = scene.add_groups(&[100 * GI]).await?;
    scene.cluster.create(&scene.claim("data", 10 * GI)).await?;
    let headroom = scene.headroom().env("LOG_LEVEL", "1").start().await?;

    let connections = headroom.api.connect_many(100).await?;

    // Bodies that lack their last byte fill the memory for requests, however fast the machine is.
    let mut fillers = Vec::new();
    let padding = json!({"padding": "x".repeat(FILLER / 2)});
    let filter = extender_args(&scene.pod("db", &["data"]), &nodes).with(padding);
    for _ in 0..70 {
        let mut stream = headroom.api.tls_stream().await?;
        let _ = stream.write_all((head(RESERVE, FILLER / 2 + 1) + &" ".repeat(FILLER / 2)).as_bytes()).await;
        fillers.push(stream);
    }

    let caller = async |mut connection: Connection| {
        for _ in 0..20 {
            let response =
                connection.send("POST", RESERVE, reservation("a", "0", GI, &nodes).to_string()).await?;
            ensure!(matches!(response.status, 200 | 503), "{response:?}");
        }
        anyhow::Ok(())
    };
    let volumes =
        (0..50).map(|index| objects::logical_volume(&scene.named(&index.to_string()), &nodes[0], GI));
    let probes = throughout(Duration::from_secs(2), "the probes answer", async || {
        headroom.probe.get("/healthz").await?.ok()?;
        headroom.probe.get("/readyz").await?.ok().map(drop)
    });
    tokio::try_join!(
        try_join_all(connections.into_iter().map(caller)),
        scene.cluster.create_all(volumes),
        probes
    )?;

    drop(fillers);
    headroom.until_pool(&nodes[0], "volumes", 50 * GI).await?;
    eventually("it serves again", async || {
        ensure!(headroom.call(FILTER, &filter).await?["nodenames"] == json!(nodes));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_filter_for_which_there_is_no_memory_passes_no_node() -> Result<()> {
    let headroom = service().await?;
    // Three of these cannot be in memory together, so one of them is shed, or cut off when it stalls.
    let body = " ".repeat(50 << 20);
    let caller = async |_| {
        let (mut answers, mut requests) = tokio::io::split(headroom.api.tls_stream().await?);
        let mut answer = vec![0; 1000];
        let send = async {
            let _ = requests.write_all((head(FILTER, body.len() + 1) + &body).as_bytes()).await;
            std::future::pending().await
        };
        let length = tokio::select! { length = answers.read(&mut answer) => length?, never = send => never };
        anyhow::Ok(String::from_utf8_lossy(&answer[..length]).into_owned())
    };
    let (answer, _) = select_ok((0..3).map(|index| Box::pin(caller(index)))).await?;
    assert!(answer.starts_with("HTTP/1.1 200") && answer.contains(r#"{"nodenames":[],"#), "{answer}");
    assert!(headroom.metric("headroom_requests_total", &[("outcome", "unavailable")]).await? >= 1.0);
    Ok(())
}
