//! Running with fewer permissions than the chart grants.

use std::time::Duration;

use anyhow::{Result, ensure};
use headroom_integration::*;
use serde_json::Value;

use crate::refusals::ensure_no_room;

/// Rules to read the built-in kinds that Headroom requires, and these of Deckhouse's.
pub fn reading(deckhouse_kinds: &[&str]) -> Vec<Value> {
    let read = ["get", "list", "watch"];
    vec![
        objects::rule("", &["persistentvolumeclaims", "persistentvolumes", "nodes"], &read),
        objects::rule("storage.k8s.io", &["storageclasses"], &read),
        objects::rule("storage.deckhouse.io", deckhouse_kinds, &read),
    ]
}

/// The warnings and errors in the log that contain all of `words`, in any case.
fn complaints(headroom: &Headroom, words: &[&str]) -> Vec<String> {
    let lines = headroom.logs().into_iter().filter(|line| {
        let level = line["level"].as_str().unwrap_or_default().to_lowercase();
        level.starts_with("warn") || level.starts_with("erro")
    });
    let lines = lines.map(|line| line.to_string().to_lowercase());
    lines.filter(|line| words.iter().all(|word| line.contains(&word.to_lowercase()))).collect()
}

pub async fn until_logged(headroom: &Headroom, words: &[&str]) -> Result<()> {
    eventually(&format!("a warning has {words:?}"), async || {
        ensure!(!complaints(headroom, words).is_empty());
        Ok(())
    })
    .await
}

#[tokio::test]
async fn without_write_permissions_it_warns_once_for_each_and_goes_on() -> Result<()> {
    let scene = Scene::shared("read-only").await?;
    let nodes = scene.add_groups(&[10 * GI]).await?;
    let rules = reading(&["lvmvolumegroups", "lvmlogicalvolumes"]);
    let user = scene.plane.restricted_user(&scene.name, &scene.name, &rules).await?;
    let headroom = scene.headroom_as(user).start().await?;
    let lacking = [
        &["configmap", "reservations"][..],
        &["configmap", "offers"],
        &["configmap", "capacities"],
        &["csistoragecapacit"],
    ];

    for round in 1..=3 {
        let name = format!("round-{round}");
        assert_eq!(headroom.reserve(&name, "5m", GI, &nodes).await?, nodes);
        headroom.narrow(&name, "5m", &nodes[0]).await?;

        scene.cluster.create(&scene.claim(&name, (round * 10 + 1) * GI)).await?;
        ensure_no_room(&headroom.filter(&scene.pod(&name, &[&name]), &nodes).await?)?;
        let size = (round + 1) * 10 * GI;
        let group = objects::group(&nodes[0], &nodes[0], size, size);
        scene.cluster.patch_status(&group, objects::group_space(size, size)).await?;
        headroom.until_pool(&nodes[0], "available", size - round * GI).await?;

        for words in lacking {
            until_logged(&headroom, words).await?;
        }
        throughout(Duration::from_secs(2), "each is said once", async || {
            for words in lacking {
                let said = complaints(&headroom, words);
                ensure!(said.len() == 1, "{said:#?}");
            }
            Ok(())
        })
        .await?;
    }
    headroom.ready().await
}
