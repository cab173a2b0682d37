//! The page keeps still for its viewer: when paused, under the pointer and the focus, and across a reload.

use anyhow::Result;
use headroom_integration::*;

use super::browser::Browser;
use crate::sample;

const FIRST_POOL: &str = "#pools tbody tr";
const PODS: &str = "#decisions [data-pod]";

#[tokio::test]
async fn a_pause_holds_the_figures_and_the_url_keeps_the_view() -> Result<()> {
    let Some(mut browser) = Browser::start("pause").await? else { return Ok(()) };
    let sizes: Vec<i64> = (1034..1074).collect();
    let objects = sample::with_claims(&sizes, &[("data", 10)]);
    let pod = objects::pod(sample::NAMESPACE, "db", &["data"]);
    let headroom = Headroom::on_snapshot(objects.into_iter().chain([pod])).start().await?;
    browser.open(&format!("{}/?pools-sort=colour&pools-page=-1", headroom.url())).await?;

    browser.click("#pause").await?;
    browser.until_shown("#state", "Paused").await?;
    browser.click("#pools .next").await?;
    browser.until_shown(FIRST_POOL, "n15 n15").await?;
    headroom.reserve("later", "5m", GI, &sample::node_names(40)).await?;
    eventually("another viewer sees the hold", async || {
        anyhow::ensure!(headroom.api.get("/page/status").await?.json()?["holds"]["all"] == 1);
        Ok(())
    })
    .await?;
    browser.click("#pools [data-sort=total]").await?;
    browser.until_shown(FIRST_POOL, "n39 n39 0 0 0 1073Gi 1073Gi").await?;
    browser.fill("#pools [type=search]", "n").await?;
    browser.until("location.search.includes('pools-search=n')").await?;
    browser.click("#pools .next").await?;
    browser.until_shown(FIRST_POOL, "n24 n24 0 0 0 1058Gi 1058Gi").await?;
    assert_eq!(browser.texts("#holds .empty, .notice").await?, ["No space is held."]);
    browser.click("#pause").await?;
    browser.until_shown(FIRST_POOL, "n24 n24 0 0 1Gi 1057Gi 1058Gi").await?;

    browser.click("#decisions [type=checkbox]").await?;
    browser.until("location.search.includes('decisions-attention')").await?;
    browser.fill("#pod", "shop/db").await?;
    browser.press_enter().await?;
    browser.until_shown("#verdict", "shop/db").await?;
    let url: String = browser.evaluate("location.href").await?;
    browser.leave().await?;
    browser.open(&url).await?;
    browser.until_shown(FIRST_POOL, "n24 n24").await?;
    browser.until_shown("#verdict", "shop/db").await?;
    browser.until("document.querySelector('#pools [type=search]').value === 'n'").await?;
    browser.until("document.querySelector('#decisions [type=checkbox]').checked").await
}

#[tokio::test]
async fn rows_stay_under_the_pointer_and_the_focus_and_retries_are_one_row() -> Result<()> {
    let Some(mut browser) = Browser::start("rows").await? else { return Ok(()) };
    let headroom = Headroom::on_snapshot(sample::with_claims(&[10; 14], &[("data", 50)])).start().await?;
    let refuse = async |pod| headroom.filter(&objects::pod(sample::NAMESPACE, pod, &["data"]), &["n0"]).await;
    for pod in ["a", "a", "b"] {
        refuse(pod).await?;
    }
    browser.open(&headroom.url()).await?;
    assert_eq!(browser.texts(PODS).await?, ["shop/b", "shop/a"]);

    let (retried, its_row) = ("[data-pod='shop/a']", "#decisions li:has([data-pod='shop/a'])");
    let top = format!("Math.round(document.querySelector({retried:?}).getBoundingClientRect().top)");
    browser.point_at(retried).await?;
    let before: i64 = browser.evaluate(&top).await?;
    refuse("a").await?;
    refuse("c").await?;
    browser.until_shown(its_row, "3 tries").await?;
    browser.until_shown("#decisions .held-back", "stay in place").await?;
    assert_eq!(browser.texts(PODS).await?, ["shop/b", "shop/a"]);
    assert_eq!(browser.evaluate::<i64>(&top).await?, before);

    browser.evaluate::<()>(&format!("document.querySelector({retried:?}).focus()")).await?;
    browser.point_at("#decisions-title").await?;
    refuse("a").await?;
    browser.until_shown(its_row, "4 tries").await?;
    assert_eq!(browser.texts(":focus").await?, ["shop/a"]);
    assert_eq!(browser.texts(PODS).await?, ["shop/b", "shop/a"]);

    browser.evaluate::<()>("document.activeElement.blur()").await?;
    browser.until_shown(PODS, "shop/a").await?;
    assert_eq!(browser.texts(PODS).await?, ["shop/a", "shop/c", "shop/b"]);

    // The notice of an outage is seen from down here, and pushes no row away.
    browser.point_at(retried).await?;
    let before: i64 = browser.evaluate(&top).await?;
    headroom.process.signal(Signal::Kill)?;
    browser.until_shown("#notices", "Unreachable").await?;
    browser
        .until("scrollY > 300 && document.querySelector('.notice').getBoundingClientRect().top >= 0")
        .await?;
    assert!((browser.evaluate::<i64>(&top).await? - before).abs() <= 1);
    Ok(())
}
