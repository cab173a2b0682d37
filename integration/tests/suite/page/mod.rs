//! The status page, in a real browser.

mod browser;
mod data;
mod doubt;
mod limits;
mod observing;
mod proxy;
mod steady;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use browser::Browser;
use headroom_integration::*;
use serde_json::{Value, json};

use crate::sample;

const FIRST_POOL: &str = "#pools tbody tr";

/// Longer than the page waits between two polls.
const A_POLL: Duration = Duration::from_millis(2500);

async fn ensure_console_is_empty(browser: &mut Browser) -> Result<()> {
    let console = browser.console().await?;
    ensure!(console.is_empty(), "the console shows {console:#?}");
    Ok(())
}

async fn ensure_fits_a_phone(browser: &mut Browser) -> Result<()> {
    let width: u32 = browser.evaluate("innerWidth").await?;
    let phone = json!({"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": false});
    browser.send("Emulation.setDeviceMetricsOverride", phone).await?;
    let root = "document.documentElement";
    let excess: i64 = browser.evaluate(&format!("{root}.scrollWidth - {root}.clientWidth")).await?;
    ensure!(excess == 0, "the page is {excess} pixels wider than a phone");
    browser.send("Emulation.clearDeviceMetricsOverride", json!({})).await?;
    // The window grows back later, and a click that was aimed before then would miss.
    browser.until(&format!("innerWidth === {width}")).await
}

#[tokio::test]
async fn the_demo_shows_its_space_holds_and_decisions_and_explains_a_pod() -> Result<()> {
    let Some(mut browser) = Browser::start("demo").await? else { return Ok(()) };
    let scratch = Scratch::new()?;
    let demo = Process::spawn(headroom_command()?.arg("demo"), &scratch.path().join("output"))?;
    let printed_url = async || {
        let output = demo.output();
        let line = output.lines().find_map(|line| line.strip_prefix("Status page")).context("no URL")?;
        Ok(line.trim().to_owned())
    };
    let url = demo.until("the demo prints its URL", printed_url).await?;
    browser.open(&url).await?;

    assert_eq!(browser.texts(FIRST_POOL).await?[0], "vg-db-1 db-1 300Gi 80Gi 0 120Gi 500Gi");
    let percentages = "[...document.querySelector('#pools .bar').children]
        .map((part) => Math.round(100 * part.offsetWidth / part.parentNode.offsetWidth))";
    assert_eq!(browser.evaluate::<Vec<u8>>(percentages).await?, [60, 16, 24]);
    browser.until_shown("#holds tbody tr", "shop/data-postgres-0 vg-db-3 pinned 110Gi").await?;
    browser.until_shown("#mailbox", "0 waiting").await?;
    ensure!(!browser.texts("#mailbox").await?[0].contains("max 0 µs"), "no latency was measured");

    browser.click("#decisions [type=checkbox]").await?;
    browser.until_shown("#decisions li", "shop/warehouse-0 Refused").await?;
    browser
        .until_shown("#decisions li", "3 nodes: [local] LVMVolumeGroup does not have enough space")
        .await?;
    browser.click("[data-pod='shop/postgres-2']").await?;
    browser.until_shown("#verdict", "Does not fit").await?;
    browser.until_shown(".node", "Needs 160Gi in vg-db-2 Short by 20Gi").await?;
    browser.until_shown(".node", "500Gi total − 200Gi thin pools − 160Gi held = 140Gi free").await?;
    browser.until_shown(".node", "shop/data-postgres-1 (110Gi, pinned)").await?;
    browser.until_shown(".remedies", "20Gi").await?;
    ensure_fits_a_phone(&mut browser).await?;

    browser.fill("#pod", " shop/redis-0 ").await?;
    browser.press_enter().await?;
    browser.until_shown("#verdict", "Storage fits shop/redis-0").await?;
    browser.fill("#pod", "shop/postgres-1").await?;
    browser.press_enter().await?;
    browser.until_shown("#explanation", "The pod's own holds (160Gi) are left out").await?;
    ensure_console_is_empty(&mut browser).await?;
    let requests = browser.requests().await?;
    ensure!(requests.iter().all(|request| request.starts_with(&url)), "{requests:#?}");

    browser.fill("#pod", "shop/nobody").await?;
    browser.press_enter().await?;
    browser.until_shown("#verdict .problem", "shop/nobody").await?;
    assert_eq!(browser.texts("#explanation").await?, [""]);
    for malformed in ["shop redis-0", "Shop/redis-0", "shop/pod/redis-0"] {
        browser.fill("#pod", malformed).await?;
        browser.press_enter().await?;
        browser
            .until_shown(
                "#verdict .problem",
                &format!("{malformed}” is not a pod's name. Write namespace/pod"),
            )
            .await?;
    }
    Ok(())
}

#[tokio::test]
async fn five_thousand_nodes_are_searched_sorted_and_paged() -> Result<()> {
    let Some(mut browser) = Browser::start("5,000 nodes").await? else { return Ok(()) };
    // Every size from 100Gi to 5099Gi, in another order than the names.
    let sizes: Vec<i64> = (0..5000).map(|node| 100 + (node * 7) % 5000).collect();
    let headroom = Headroom::on_snapshot(sample::with_claims(&sizes, &[("data", 10)])).start().await?;
    headroom.filter(&sample::pod(&["data"]), &sample::node_names(5000)).await?;
    // It counts as one with the filter's offer, which a slow run might outlast.
    headroom.reserve("shop/data", "1h", 10 * GI, &sample::node_names(5000)).await?;
    browser.open(&headroom.url()).await?;

    assert_eq!(browser.texts("#pools .name").await?, sample::node_names(15));
    browser.until_shown("#holds tbody tr", "and 4,997 more offered 10Gi").await?;
    browser.until_shown("#decisions li", "Fits 5,000 of 5,000").await?;
    browser.click("#pools .next").await?;
    browser.until_shown("#pools .range", "16–30 of 5,000").await?;
    browser.press_enter().await?;
    browser.until_shown(FIRST_POOL, "n30 n30").await?;
    browser.click("#pools .previous").await?;
    browser.until_shown(FIRST_POOL, "n15 n15").await?;

    browser.click("#pools [data-sort=total]").await?;
    browser.until_shown(FIRST_POOL, "n2857 n2857 0 0 10Gi 5089Gi 5099Gi").await?;
    browser.press_enter().await?;
    browser.until_shown(FIRST_POOL, "n0 n0 0 0 10Gi 90Gi 100Gi").await?;

    browser.fill("#pools [type=search]", "N49").await?;
    browser.until_shown("#pools .range", "1–15 of 111").await?;
    browser.until_shown(FIRST_POOL, "n49 n49").await?;
    browser.fill("#pools [type=search]", "n5000").await?;
    browser.until_shown("#pools .empty", "Nothing matches").await?;
    ensure_console_is_empty(&mut browser).await
}

#[tokio::test]
async fn behind_a_proxy_it_updates_itself_rests_while_hidden_and_says_when_it_is_cut_off() -> Result<()> {
    let Some(mut browser) = Browser::start("updates").await? else { return Ok(()) };
    let mut headroom = Headroom::on_snapshot(sample::cluster(&[100])).start().await?;
    browser.open(&proxy::start(headroom.api.clone()).await?).await?;
    browser.until_shown("#holds .empty", "No space is held").await?;

    browser
        .evaluate::<()>("getSelection().selectAllChildren(document.querySelector('#pools .name'))")
        .await?;
    headroom.reserve("replica", "5m", 30 * GI, &["n0"]).await?;
    browser.until_shown(FIRST_POOL, "n0 n0 0 0 30Gi 70Gi 100Gi").await?;
    browser.until_shown("#holds tbody tr", "replica n0 offered 30Gi").await?;
    assert_eq!(browser.evaluate::<String>("`${getSelection()}`").await?, "n0", "the selection is kept");

    browser.hide().await?;
    let requests = browser.requests().await?.len();
    headroom.narrow("replica", "5m", "n0").await?;
    throughout(A_POLL, "a hidden page asks nothing", async || {
        ensure!(browser.requests().await?.len() == requests);
        Ok(())
    })
    .await?;
    browser.unhide().await?;
    browser.until_shown("#holds tbody tr", "narrowed").await?;
    ensure_console_is_empty(&mut browser).await?;

    headroom.process.signal(Signal::Kill)?;
    headroom.process.exited().await?;
    browser.until_shown("#notices", "Unreachable").await?;
    browser.until_shown("#notices", "The figures are from").await?;
    headroom.respawn()?;
    browser.until_shown("#state", "Snapshot").await?;
    assert_eq!(browser.texts(".notice").await?, [""; 0]);
    Ok(())
}

const MARKUP: &str = r#"<img src=x onerror="alert(1)"><b>&amp;"#;

/// A pool in each state that gets a warning, and markup wherever a name is shown.
fn troubled_cluster() -> Vec<Value> {
    let group = |name, free| objects::group(name, MARKUP, 100 * GI, free * GI);
    vec![
        objects::node(MARKUP),
        objects::local_class(sample::CLASS, &[json!(MARKUP).to_string()]),
        group(MARKUP, 100),
        group("a-over", 100),
        objects::logical_volume("first", "a-over", 70 * GI),
        objects::logical_volume("second", "a-over", 50 * GI),
        group("b-spare", 4),
        group("c-down", 100).with(json!({"status": {"phase": "NotReady"}})),
        objects::node("d-garbled")
            .with(json!({"metadata": {"annotations": {"capacity.topolvm.io/ssd": "?"}}})),
        group("e-left-out", 100).with(json!({"status": {"vgFree": "plenty"}})),
        sample::claim(MARKUP, GI),
        objects::pod(sample::NAMESPACE, MARKUP, &[MARKUP]),
    ]
}

#[tokio::test]
async fn troubled_pools_are_shown_as_they_are_and_names_stay_text() -> Result<()> {
    let Some(mut browser) = Browser::start("trouble").await? else { return Ok(()) };
    let config = json!({"spare": "10Gi", "drivers": [objects::LOCAL_DRIVER, "topolvm.io"]});
    let headroom = Headroom::on_snapshot(troubled_cluster()).config(config).start().await?;
    headroom.filter(&objects::pod(sample::NAMESPACE, MARKUP, &[MARKUP]), &[MARKUP]).await?;
    headroom.reserve(&"x".repeat(250), "5m", GI, &[MARKUP]).await?;
    browser.open(&headroom.url()).await?;

    browser.click("[data-pod]").await?;
    for place in
        ["#pools .name", "#pools small", "#holds .name", "[data-pod]", "#verdict", ".claims", ".node"]
    {
        browser.until_shown(place, MARKUP).await?;
    }
    assert_eq!(browser.texts("main img, main b").await?, [""; 0]);
    ensure_fits_a_phone(&mut browser).await?;

    browser.until_shown("#space", "88Gi free of 300Gi in 3 pools, without 2 closed to new volumes").await?;
    browser.until_shown("#space", "unreadable lvmvolumegroups were left out").await?;
    browser.click("#pools [type=checkbox]").await?;
    browser.until_shown(FIRST_POOL, "10Gi spare 120Gi 0 0 −30Gi 100Gi").await?;
    let warnings = ["Overcommitted by 20Gi", "Using its spare", "Not ready", "Unreadable"];
    assert_eq!(browser.texts("#pools .badge").await?, warnings);
    browser.until_shown("#pools tbody tr:last-child", "capacity.topolvm.io/ssd ? ? ? ? ?").await?;
    ensure_console_is_empty(&mut browser).await?;

    let slip = browser.evaluate::<String>("document.body.innerHTML = '<b>'").await;
    let is_blocked = slip.is_err_and(|error| error.to_string().contains("TrustedHTML"));
    ensure!(is_blocked && !browser.console().await?.is_empty(), "the policy lets text become markup");
    Ok(())
}

#[tokio::test]
async fn a_stuck_resize_is_named_and_a_pool_that_is_not_ready_says_why() -> Result<()> {
    let Some(mut browser) = Browser::start("stuck").await? else { return Ok(()) };
    let claim = sample::claim(MARKUP, 10 * GI);
    let volume = objects::volume_name_of(&claim);
    let disks = json!([{"name": "data", "size": "200Gi", "free": "200Gi", "missingPvCount": 1}]);
    let troubles = [
        objects::logical_volume(&volume, "n0", 10 * GI)
            .with(json!({"status": objects::created_status("10Gi")})),
        objects::persistent_volume(&claim, objects::LOCAL_DRIVER, "n0"),
        claim.with(objects::bound_to(&volume)).with(json!({
            "spec": {"resources": {"requests": {"storage": "10Ti"}}},
            "status": objects::bound_status("10Gi"),
        })),
        objects::namespaced("local.openebs.io/v1alpha1", "LVMNode", "openebs", "n0")
            .with(json!({"volumeGroups": disks})),
    ];
    let config = json!({"drivers": [objects::LOCAL_DRIVER, Driver::OpenEbs.provisioner()]});
    let headroom = Headroom::on_snapshot(sample::cluster(&[100]).into_iter().chain(troubles));
    let headroom = headroom.config(config).start().await?;
    browser.open(&headroom.url()).await?;

    browser
        .until_shown("#stuck-resizes", &format!("{MARKUP} cannot grow from 10Gi to 10Ti: pool n0"))
        .await?;
    browser.until_shown("#pools .closed", "one of its disks is missing 0 0 0 200Gi 200Gi").await?;
    assert_eq!(browser.texts("#pools .badge").await?, ["Not ready"]);
    ensure_fits_a_phone(&mut browser).await?;
    ensure_console_is_empty(&mut browser).await
}

#[tokio::test]
async fn it_says_when_the_service_is_unsynced_or_stale() -> Result<()> {
    let scene = Scene::shared("page-notices").await?;
    let Some(mut browser) = Browser::start("notices").await? else { return Ok(()) };
    let relay = Relay::start(scene.plane).await?;
    relay.cut();
    let headroom = scene.headroom_as(relay.kubeconfig()).config(json!({"max-staleness": "0"})).spawn()?;
    headroom.process.until("it listens", async || headroom.api.get("/status").await).await?;

    browser.open(&headroom.url()).await?;
    browser.until_shown("#state", "Not synced").await?;
    browser.until_shown("#notices", "(the same for").await?;
    let notice = &browser.texts("#notices").await?[0];
    assert!(notice.contains("storageclasses") && notice.matches("cannot list").count() < 4, "{notice}");
    relay.mend();
    browser.until_shown("#state", "Live").await?;
    relay.cut();
    browser.until_shown("#state", "Stale").await?;
    browser.until_shown("#notices", "kinds of object").await?;
    ensure_console_is_empty(&mut browser).await
}
