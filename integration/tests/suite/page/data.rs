//! What the page's polling costs, and whose figures it gets. These tests need no browser.

use std::time::Instant;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use headroom_integration::*;
use serde_json::json;

use crate::sample;

#[tokio::test]
async fn viewers_share_one_reading_and_leave_no_line_in_the_log() -> Result<()> {
    // The pools, the number of holds, the holds, the decisions and the troubles.
    const MESSAGES_PER_READING: u64 = 5;
    let headroom = Headroom::on_snapshot(sample::cluster(&[100])).config(json!({"pool-metrics": false}));
    let headroom = headroom.start().await?;
    let inspections =
        async || headroom.metric("headroom_mailbox_messages_total", &[("kind", "Inspect")]).await;

    let (began, first, before) = (Instant::now(), inspections().await?, inspections().await?);
    let of_a_scrape = before - first;
    let viewer = async |_| {
        let mut connection = headroom.api.connect().await?;
        for _ in 0..10 {
            connection.send("GET", "/page/status", "").await?.json()?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..5).map(viewer)).await?;
    let sent = (inspections().await? - before - of_a_scrape) as u64;
    // The service also looks for idle drivers, less than once a second, and counts a message only after its answer.
    let allowed = (MESSAGES_PER_READING + 1) * (began.elapsed().as_secs() + 1) + 2;
    assert!((1..=allowed).contains(&sent), "{sent} messages, where {allowed} would do");

    assert_eq!(headroom.api.get("/page/status?pools-sort=colour").await?.status, 400);
    assert_eq!(headroom.api.get("/page/../Cargo.toml").await?.status, 404);
    headroom.process.signal(Signal::Terminate)?;
    headroom.process.exited().await?;
    let logged = headroom.logs().into_iter().filter(|line| line["msg"] == "access");
    assert_eq!(logged.map(|line| line["http_status_code"].clone()).collect::<Vec<_>>(), [400, 404]);
    Ok(())
}

#[tokio::test]
async fn holds_that_are_read_in_slices_are_each_listed_once() -> Result<()> {
    let names: Vec<String> = (0..2500).map(|index| format!("claim-{index}")).collect();
    let claims = names.iter().map(|name| sample::claim(name, GI).with(objects::pinned_to("n0")));
    let headroom = Headroom::on_snapshot(sample::cluster(&[5000]).into_iter().chain(claims)).start().await?;

    let status = headroom.api.get("/page/status?holds-page=249").await?.json()?;
    assert_eq!(status["holds"]["all"], names.len());
    assert_eq!(status["holds"]["rows"][9]["id"], "shop/claim-2499");
    Ok(())
}

#[tokio::test]
async fn a_follower_shows_the_leader_s_holds_or_says_that_it_cannot() -> Result<()> {
    let scene = Scene::shared("page-follower").await?;
    let nodes = scene.add_groups(&[100 * GI]).await?;
    let authority = Authority::new()?;
    let launch = scene.headroom().authority(&authority).config(json!({"leader-election": true}));
    let leader = launch.clone().start().await?;
    eventually("the leader grants", async || leader.reserve("page-offer", "5m", GI, &nodes).await).await?;
    let follower = launch.start().await?;
    let status = async || follower.api.get("/page/status?holds-search=page-offer").await?.json();

    eventually("the follower shows the offer", async || {
        let status = status().await?;
        ensure!(
            status["holds"]["rows"][0]["state"] == "offered" && status["notices"] == json!([]),
            "{status}"
        );
        Ok(())
    })
    .await?;
    leader.process.signal(Signal::Kill)?;
    leader.process.exited().await?;
    let status = status().await?;
    assert_eq!(
        (&status["notices"][0]["title"], &status["holds"]["matching"]),
        (&json!("No leader"), &json!(0))
    );
    Ok(())
}
