//! Counts a scene's pods as they get a node. Polling would load the API server that is being timed.

use std::time::Duration;

use anyhow::{Result, bail};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use headroom_integration::Scene;
use kube::api::{DynamicObject, ListParams, WatchEvent, WatchParams};
use tokio::time::{Instant, timeout_at};

pub struct Placements(BoxStream<'static, kube::Result<WatchEvent<DynamicObject>>>);

impl Placements {
    pub async fn watch(scene: &Scene<'_>) -> Result<Self> {
        let pods = scene.cluster.api("v1", "Pod", Some(&scene.name));
        let now = pods.list(&ListParams::default().limit(1)).await?.metadata.resource_version;
        let placed = WatchParams::default().fields("spec.nodeName!=");
        Ok(Self(pods.watch(&placed, &now.unwrap_or_default()).await?.boxed()))
    }

    /// Waits for `count` placements or for `limit`. Gives how many there were, and the last one's time.
    pub async fn until(mut self, count: usize, limit: Duration) -> Result<(usize, Duration)> {
        let (began, mut placed, mut elapsed) = (Instant::now(), 0, Duration::ZERO);
        while placed < count
            && let Ok(event) = timeout_at(began + limit, self.0.try_next()).await
        {
            match event? {
                Some(WatchEvent::Added(_)) => (placed, elapsed) = (placed + 1, began.elapsed()),
                Some(WatchEvent::Error(status)) => bail!("the watch on pods failed: {}", status.message),
                Some(_) => {}
                None => bail!("the watch on pods ended after {placed} placements"),
            }
        }
        Ok((placed, elapsed))
    }
}
