//! What keeps a claim out of a pool that has space, as the page shows it.

use anyhow::Result;
use headroom_integration::*;
use serde_json::{Value, json};

use super::browser::Browser;
use super::{ensure_console_is_empty, ensure_fits_a_phone};
use crate::sample::NAMESPACE;

/// A group of 400Gi with three thin pools of 100Gi, and a pod of each of three classes.
fn cluster() -> Vec<Value> {
    let thin = |name, written_gi: f64| {
        let used = (written_gi * GI as f64) as i64;
        objects::thin_pool(name, 100 * GI, 100 * GI).with(json!({"usedSize": used.to_string()}))
    };
    let thin_pools =
        json!({"status": {"thinPools": [thin("calm", 10.0), thin("near", 85.0), thin("past", 90.5)]}});
    let capacity = objects::namespaced("storage.k8s.io/v1", "CSIStorageCapacity", "csi", "n0").with(json!({
        "storageClassName": "capped", "nodeTopology": {}, "capacity": "50Gi", "maximumVolumeSize": "5Gi",
    }));
    let capped = json!({"provisioner": Driver::Capacity.provisioner(), "parameters": null});
    let mut all = vec![
        objects::node("n0"),
        objects::group("vg", "n0", 400 * GI, 90 * GI).with(thin_pools),
        objects::local_class("thin", &["vg/past"]),
        objects::local_class("capped", &["vg"]).with(capped),
        objects::object("storage.k8s.io/v1", "CSIDriver", Driver::Capacity.provisioner())
            .with(json!({"spec": {"storageCapacity": true}})),
        capacity,
    ];
    for class in ["thin", "capped", "typo"] {
        all.extend([
            objects::claim(NAMESPACE, class, class, 10 * GI),
            objects::pod(NAMESPACE, class, &[class]),
        ]);
    }
    all
}

#[tokio::test]
async fn thin_pools_near_their_limit_are_marked_and_a_refusal_shows_its_figure() -> Result<()> {
    let Some(mut browser) = Browser::start("limits").await? else { return Ok(()) };
    let config =
        json!({"thin-usage-limit": 90, "drivers": [objects::LOCAL_DRIVER, Driver::Capacity.provisioner()]});
    let headroom = Headroom::on_snapshot(cluster()).config(config).start().await?;
    browser.open(&format!("{}/?pools-search=vg&pod=shop/thin", headroom.url())).await?;

    browser.until_shown("#pools tbody tr", "vg n0 · 300Gi in thin pools 0 10Gi 0 90Gi 400Gi").await?;
    browser.until_shown("#space", "without 1 closed to new volumes").await?;
    browser.click("#pools [type=checkbox]").await?;
    browser
        .until_shown("#pools tbody tr", "vg/near Near its usage limit n0 · thin, 85% written, limit 90%")
        .await?;
    assert_eq!(browser.texts("#pools .badge").await?, ["Near its usage limit", "Past its usage limit"]);

    browser.until_shown(".node .problem", "vg/past is 90% written, and the limit is 90%").await?;
    ensure_fits_a_phone(&mut browser).await?;
    browser.fill("#pod", "shop/capped").await?;
    browser.press_enter().await?;
    browser.until_shown(".node .problem", "can make is 5Gi").await?;
    browser.fill("#pod", "shop/typo").await?;
    browser.press_enter().await?;
    browser.until_shown(".cause", "does not exist").await?;
    assert_eq!(browser.texts("#verdict .badge.bad").await?, ["Cannot be scheduled"]);
    assert_eq!(browser.texts(".group").await?, [""; 0]);
    ensure_console_is_empty(&mut browser).await
}
