//! Answers that are far larger than their requests, or that nobody reads.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use headroom_integration::*;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::requests::{filter_of, whole_nodes};
use super::{FILTER, capped, ensure_bounded, peak_mib};
use crate::limits::head;
use crate::sample;

#[tokio::test]
async fn answers_that_are_not_read_give_way() -> Result<()> {
    let _turn = heavy_turn().await;
    let headroom = capped(Headroom::on_snapshot(sample::cluster(&[100]))).await?;
    let body = filter_of(&sample::pod(&[]), &whole_nodes(1400));
    let request = head(FILTER, body.len()) + &body;
    let mut unread = Vec::new();
    for _ in 0..8 {
        let mut stream = headroom.api.tls_stream().await?;
        stream.write_all(request.as_bytes()).await?;
        let mut start = [0; 400];
        stream.read_exact(&mut start).await?;
        let start = String::from_utf8_lossy(&start);
        ensure!(start.contains(r#"{"nodenames":["n0","#), "{start}");
        unread.push(stream);
    }
    ensure_bounded(&headroom, "eight unread answers")?;

    // The first was given up, and its caller can tell.
    let mut rest = Vec::new();
    let _ = unread[0].read_to_end(&mut rest).await;
    ensure!(rest.len() < body.len() / 2, "{} bytes came", rest.len());
    Ok(())
}

#[tokio::test]
async fn one_long_reason_for_200_000_nodes_is_in_memory_once() -> Result<()> {
    const NODES: usize = 200_000;
    let _turn = heavy_turn().await;
    let headroom = capped(Headroom::on_snapshot(sample::cluster(&[100]))).await?;
    let (before, claim) = (peak_mib(&headroom)?, "c".repeat(253));
    let request = extender_args(&objects::pod(sample::NAMESPACE, "p", &[&claim]), &sample::node_names(NODES));
    let reply = headroom.api.post(FILTER, request.to_string()).await?.ok()?;
    assert_eq!(reply.split("\",\"n").count(), NODES);
    let (grown, reply_mib) = (peak_mib(&headroom)? - before, reply.len() as u64 >> 20);
    println!("a reply of {reply_mib} MiB raised the peak by {grown} MiB");
    ensure!(reply_mib > 50 && grown < reply_mib / 2, "it grew by {grown} MiB for {reply_mib}");
    Ok(())
}

/// The text grows with the length of the names as it does with their number, and this takes less time to set up.
#[tokio::test]
async fn cache_is_written_as_it_is_read() -> Result<()> {
    const RESERVATIONS: usize = 1000;
    let _turn = heavy_turn().await;
    let thin_pools: Vec<String> = (0..100).map(|index| format!("{index:0>250}")).collect();
    let thin_pool = |name| json!({"name": name, "ready": true, "actualSize": "1Ti", "availableSpace": "1Ti"});
    let status = json!({"thinPools": thin_pools.iter().map(thin_pool).collect::<Vec<_>>()});
    let group = objects::group("g", "n0", GI, GI).with(json!({"status": status}));
    let headroom = capped(Headroom::on_snapshot([group])).await?;
    let pools: Vec<String> = thin_pools.iter().map(|name| format!("g/{name}")).collect();
    let template = reservation("ID", "1h", 4 * MI, &pools).to_string();
    let mut connection = headroom.api.connect().await?;
    for id in 0..RESERVATIONS {
        connection
            .send("POST", "/v1/lvg/filter-and-score", template.replace("ID\",", &format!("{id}\",")))
            .await?
            .ok()?;
    }

    let before = peak_mib(&headroom)?;
    let texts = try_join_all([headroom.cache(), headroom.cache()]).await?;
    assert!(texts.iter().all(|text| text.lines().count() == pools.len() + RESERVATIONS));
    let (grown, text_mib) = (peak_mib(&headroom)? - before, texts[0].len() as u64 >> 20);
    println!("two texts of {text_mib} MiB raised the peak by {grown} MiB");
    ensure!(grown < text_mib / 2, "it grew by {grown} MiB for {text_mib}");
    Ok(())
}
