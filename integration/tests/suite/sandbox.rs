//! The sandbox itself. The other tests prove nothing if it cannot see a fault.

use std::time::Duration;

use anyhow::{Result, ensure};
use headroom_integration::*;
use serde_json::json;

/// The control for every "no overflow" elsewhere.
#[tokio::test]
async fn without_an_extender_every_stand_in_records_an_overflow() -> Result<()> {
    let scene = Scene::shared("unchecked").await?;
    let nodes = scene.add_nodes(1).await?;
    let _scheduler = Scheduler::start(scene.plane, &scene.name, json!({})).await?;
    for driver in [Driver::Deckhouse, Driver::TopoLvm, Driver::OpenEbs, Driver::Capacity] {
        let class = scene.named(&format!("{driver:?}").to_lowercase());
        let delays = Delays { report: Duration::from_secs(600), ..Delays::default() };
        let disks = Provisioner::start(&scene, driver, &class, [(nodes[0].clone(), 10 * GI)], delays).await?;
        for name in [format!("{class}-a"), format!("{class}-b")] {
            scene.cluster.create(&objects::claim(&scene.name, &name, &class, 6 * GI)).await?;
            scene.cluster.create(&scene.pod(&name, &[&name])).await?;
        }
        eventually("one pod is placed and the other overflows", async || {
            ensure!(!disks.overflows()?.is_empty(), "no overflow");
            ensure!(scene.placements().await?.keys().any(|pod| pod.starts_with(&class)), "no pod is placed");
            Ok(())
        })
        .await?;
        assert_eq!(disks.disks()[&nodes[0]], Disk { total: 10 * GI, used: 6 * GI });
    }
    Ok(())
}
