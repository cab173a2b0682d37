//! The page of a service in observe mode.

use anyhow::Result;
use headroom_integration::*;

use super::browser::Browser;
use super::{ensure_console_is_empty, ensure_fits_a_phone};
use crate::observe_mode::observing;

#[tokio::test]
async fn it_says_that_it_only_observes_and_lists_what_it_would_have_refused() -> Result<()> {
    let scene = Scene::shared("page-observing").await?;
    let Some(mut browser) = Browser::start("observing").await? else { return Ok(()) };
    let node = &scene.add_groups(&[10 * GI]).await?[0];
    let headroom = observing(scene.headroom()).start().await?;
    scene.cluster.create(&scene.claim("data", 11 * GI).with(objects::pinned_to(node))).await?;

    browser.open(&format!("{}/?misplaced-search={}", headroom.url(), scene.name)).await?;
    browser.until_shown("#notices", "Observing").await?;
    browser.until_shown("#misplaced li", "page-observing/data 11Gi").await?;
    browser.until_shown("#misplaced li", "is short by 1Gi").await?;
    browser.until("document.querySelector('#decisions').hidden").await?;
    ensure_fits_a_phone(&mut browser).await?;
    ensure_console_is_empty(&mut browser).await
}
