//! Uploads that stop one byte short of their end must not keep the scheduler's requests out.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::join_all;
use headroom_integration::*;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::requests::{filter_of, service, whole_nodes};
use super::{FILTER, ensure_bounded};
use crate::limits::head;
use crate::sample;

const UPLOADS: usize = 40;

/// A busy machine can hold up the test's own filter for half a second, which is then rightly cut off as stalled. So
/// each try has a new service and new uploads: a service that lets them keep a filter out fails every one.
async fn in_some_try<T>(what: &str, scenario: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let _turn = heavy_turn().await;
    within(Duration::from_secs(180), what, scenario).await
}

fn ensure_all_pass(reply: Response, node_count: usize) -> Result<()> {
    ensure!(reply.json()?["nodenames"] == json!(sample::node_names(node_count)), "the filter was shed");
    Ok(())
}

#[tokio::test]
async fn forty_uploads_that_stall_together_do_not_keep_a_pod_out() -> Result<()> {
    for (upload_bytes, node_count) in [(3 << 20, 20), (20 << 20, 200)] {
        let (upload, filter) =
            (" ".repeat(upload_bytes), filter_of(&sample::pod(&[]), &whole_nodes(node_count)));
        in_some_try("a filter among the uploads is answered", async || {
            let headroom = service().await?;
            let (mut scheduler, mut streams) = (headroom.api.connect_many(1).await?.remove(0), Vec::new());
            for _ in 0..UPLOADS {
                let mut stream = headroom.api.tls_stream().await?;
                stream.write_all(head(FILTER, upload_bytes + 1).as_bytes()).await?;
                streams.push(stream);
            }
            // One that is cut off or shed fails to write.
            let uploads = join_all(streams.iter_mut().map(|stream| stream.write_all(upload.as_bytes())));
            let (_, reply) = tokio::join!(biased; uploads, scheduler.send("POST", FILTER, filter.clone()));
            ensure_all_pass(reply?, node_count)
        })
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn forty_stalled_uploads_do_not_keep_a_pod_out() -> Result<()> {
    // Each size fills one share of the memory, and the filter after it needs that share.
    for (upload_bytes, node_count) in [(1 << 20, 20), (5 << 20, 200)] {
        let upload = head(FILTER, upload_bytes + 1) + &" ".repeat(upload_bytes);
        let filter = filter_of(&sample::pod(&[]), &whole_nodes(node_count));
        let headroom = in_some_try("a filter after the uploads is answered", async || {
            let (headroom, mut stalled) = (service().await?, Vec::new());
            for _ in 0..UPLOADS {
                let mut stream = headroom.api.tls_stream().await?;
                // One that is cut off meanwhile fails to write.
                let _ = stream.write_all(upload.as_bytes()).await;
                stalled.push(stream);
            }
            ensure_all_pass(headroom.api.post(FILTER, filter.clone()).await?, node_count)?;
            ensure!(headroom.filter(&sample::pod(&["data"]), &["n0"]).await?.passed == ["n0"]);
            Ok(headroom)
        })
        .await?;
        ensure_bounded(&headroom, "stalled uploads")?;
    }
    Ok(())
}
