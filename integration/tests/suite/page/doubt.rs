//! Doubt is shown as doubt: on the page, by `pools`, and in the metrics.

use anyhow::{Context, Result};
use headroom_integration::*;
use serde_json::Value;

use super::browser::Browser;
use super::{FIRST_POOL, ensure_console_is_empty, ensure_fits_a_phone};
use crate::commands::{add_new_volume, report_free, run};

#[tokio::test]
async fn a_pool_in_doubt_is_not_drawn_as_full() -> Result<()> {
    let scene = Scene::shared("page-doubt").await?;
    let Some(mut browser) = Browser::start("doubt").await? else { return Ok(()) };
    let pool = &scene.add_groups(&[100 * GI]).await?[0];
    scene.add_pods("db", 1, 20 * GI).await?;
    let headroom = scene.headroom().start().await?;
    browser.open(&format!("{}/?pools-search={pool}", headroom.url())).await?;
    add_new_volume(&scene, pool, 45 * GI).await?;
    headroom.until_pool(pool, "volumes", 45 * GI).await?;
    report_free(&scene, pool, 50 * GI).await?;
    headroom.until_pool(pool, "doubt", 45 * GI).await?;

    let labels = [("pool", pool.as_str()), ("part", "doubt")];
    assert_eq!(headroom.metric("headroom_pool_unaccounted_bytes", &labels).await?, (45 * GI) as f64);
    assert_eq!(headroom.pool_bytes(pool, "unaccounted").await?, 50 * GI);

    let words = format!("pools --url {} --insecure-skip-tls-verify", headroom.url());
    let table = String::from_utf8(run(headroom_command()?, &words).await?.stdout)?;
    let row = table.lines().find(|line| line.starts_with(pool)).context(table.clone())?;
    let cells: Vec<&str> = row.split_whitespace().collect();
    assert!(cells.contains(&"█████████▓?????????·") && cells.contains(&"50%"), "{table}");
    assert!(table.contains("DOUBT  ENDS IN") && table.contains("is in doubt: it may be free"), "{table}");
    let report: Value =
        serde_json::from_slice(&run(headroom_command()?, &format!("{words} -o json")).await?.stdout)?;
    assert!(report["totals"]["doubt"].as_i64() >= Some(45 * GI), "{report}");
    assert!(report["totals"]["doubtEndsInSeconds"].as_u64() > Some(0), "{report}");

    let explained = words.replacen("pools", &format!("explain {}/db-0", scene.name), 1);
    let text = String::from_utf8(run(headroom_command()?, &format!("{explained} --all")).await?.stdout)?;
    assert!(text.contains("DOUBT  ENDS IN") && text.contains("is in doubt: it may be free"), "{text}");
    assert!(text.contains("lacks is in doubt, and may turn out to be free."), "{text}");

    browser.fill("#pod", &format!("{}/db-0", scene.name)).await?;
    browser.press_enter().await?;
    browser.until_shown(FIRST_POOL, "45Gi in doubt, which ends within").await?;
    browser.until_shown(FIRST_POOL, "45Gi 5Gi 0 5Gi 100Gi").await?;
    assert_eq!(browser.texts("#pools .badge").await?, ["Awaiting reports"]);
    browser.until("document.querySelector('#pools .part.doubt').style.width === '45%'").await?;
    browser.until_shown("#space", "Doubt").await?;
    let status = headroom.api.get(&format!("/page/status?pools-search={pool}&pools-attention=1")).await?;
    assert_eq!(status.json()?["pools"]["matching"], 0);
    browser
        .until_shown(".need", "100Gi total − 45Gi volumes − 5Gi unaccounted − 45Gi doubt = 5Gi free")
        .await?;
    ensure_fits_a_phone(&mut browser).await?;
    ensure_console_is_empty(&mut browser).await
}
