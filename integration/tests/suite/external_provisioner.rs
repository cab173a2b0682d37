//! A driver that publishes only its capacity, behind a stand-in that keeps the real external-provisioner's order: the
//! report and the PersistentVolume come before the claim is bound.

use anyhow::{Context, Result, ensure};
use headroom_cluster::quantity;
use headroom_integration::*;
use serde_json::{Value, json};

/// One node with a disk of 20Gi, and a service that manages it.
struct Site {
    scene: Scene<'static>,
    node: String,
    disks: Provisioner,
    headroom: Headroom,
}

impl Site {
    async fn start(name: &str) -> Result<Self> {
        let scene = Scene::shared(name).await?;
        let node = scene.add_nodes(1).await?.remove(0);
        let disks = Provisioner::start_external(&scene, name, [(node.clone(), 20 * GI)]).await?;
        let headroom =
            scene.headroom().config(json!({"drivers": [Driver::Capacity.provisioner()]})).start().await?;
        Ok(Self { scene, node, disks, headroom })
    }

    /// Waits until the service has seen a report of this much free space, and gives the pool's name.
    async fn until_reported(&self, free: i64) -> Result<String> {
        eventually(&format!("{free} bytes are reported free"), async || {
            let pools = self.headroom.pools().await?;
            let pool = pools.iter().find(|pool| pool["nodes"] == json!([self.node])).context("no pool")?;
            ensure!(pool["reportedFree"] == free, "{pool}");
            Ok(pool["name"].as_str().context("no name")?.to_owned())
        })
        .await
    }

    /// Pins a new claim, and waits for its PersistentVolume.
    async fn make_volume(&self, name: &str, bytes: i64) -> Result<Value> {
        let cluster = &self.scene.cluster;
        let claim =
            cluster.create(&self.scene.claim(name, bytes).with(objects::pinned_to(&self.node))).await?;
        let volume = objects::object("v1", "PersistentVolume", &objects::volume_name_of(&claim));
        eventually("the PersistentVolume is made", async || cluster.get(&volume).await).await?;
        Ok(claim)
    }

    async fn until_bound_at(&self, claim: &Value, bytes: i64) -> Result<()> {
        eventually(&format!("the claim has {bytes} bytes"), async || {
            let claim = self.scene.cluster.get(claim).await?;
            let size = claim["status"]["capacity"]["storage"].as_str().context("it is not bound")?;
            ensure!(quantity::parse(size)? == bytes, "it has {size}");
            Ok(())
        })
        .await
    }
}

#[tokio::test]
async fn a_volume_is_reported_before_it_is_bound_and_freed_only_once_the_binder_releases_it() -> Result<()> {
    let site = Site::start("paused-binder").await?;
    let cluster = &site.scene.cluster;
    site.disks.pause_binder();
    let kept = site.make_volume("kept", 10 * GI).await?;
    let cancelled = site.make_volume("cancelled", 5 * GI).await?;
    cluster.delete(&cancelled).await?;
    site.until_reported(5 * GI).await?;
    assert_eq!(cluster.get(&kept).await?["status"]["phase"], "Pending");

    site.disks.resume_binder();
    site.until_bound_at(&kept, 10 * GI).await?;
    site.until_reported(10 * GI).await?;
    assert_eq!(site.disks.overflows()?, []);
    Ok(())
}
