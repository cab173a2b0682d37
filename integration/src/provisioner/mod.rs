//! A stand-in for a storage driver. It knows the true disks, which Headroom only hears about.
//!
//! A pinned claim gets its volume resource, then its space, its PersistentVolume and its binding.
//! One that does not fit is recorded as an overflow and unpinned, as a real driver gives it up.

mod driver;
mod installation;
mod model;
mod resizer;
mod store;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::objects::{self, volume_name_of};
use crate::scene::Scene;
use crate::wait::eventually;
pub use driver::Driver;
pub use installation::{Installation, Site};
pub use model::{Delays, Disk, Overflow};
use model::{Manner, Model};
pub use store::ObjectStore;

/// Serves one class's claims in one scene, until it is dropped.
pub struct Provisioner {
    model: Arc<Model>,
    _tasks: JoinSet<()>,
}

impl Provisioner {
    /// Creates the StorageClass `class` and publishes `disks`, each a node's name and a size.
    pub async fn start(
        scene: &Scene<'_>,
        driver: Driver,
        class: &str,
        disks: impl IntoIterator<Item = (String, i64)>,
        delays: Delays,
    ) -> Result<Self> {
        Self::start_as(Manner::NodeAgent, scene, driver, class, disks.into_iter().collect(), delays).await
    }

    /// As [`Provisioner::start`] for [`Driver::Capacity`], in the manner of external-provisioner 6.2 and
    /// external-resizer 2.1. Once a volume is on disk, its report and its PersistentVolume are written side by side,
    /// and the binding follows. A growth is reported only by the next poll.
    #[doc(hidden)]
    pub async fn start_external(
        scene: &Scene<'_>,
        class: &str,
        disks: impl IntoIterator<Item = (String, i64)>,
    ) -> Result<Self> {
        let disks = disks.into_iter().collect();
        Self::start_as(Manner::ExternalProvisioner, scene, Driver::Capacity, class, disks, Delays::default())
            .await
    }

    async fn start_as(
        manner: Manner,
        scene: &Scene<'_>,
        driver: Driver,
        class: &str,
        disks: Vec<(String, i64)>,
        delays: Delays,
    ) -> Result<Self> {
        let (store, namespace) = (scene.cluster.clone(), scene.name.clone());
        let installation = Installation { store, driver, namespace, class: class.into() };
        installation.publish(&disks).await?;
        let mut tasks = JoinSet::new();
        let model = Model::start(installation, manner, delays, disks, &mut tasks);
        Ok(Self { model, _tasks: tasks })
    }

    /// Stops the PersistentVolume controller. Volumes are still made, but none is bound or released.
    #[doc(hidden)]
    pub fn pause_binder(&self) {
        self.model.is_binder_paused.send_replace(true);
    }

    /// Lets the PersistentVolume controller catch up.
    #[doc(hidden)]
    pub fn resume_binder(&self) {
        self.model.is_binder_paused.send_replace(false);
    }

    /// Has every disk reported now, as external-provisioner does once a minute.
    #[doc(hidden)]
    pub fn poll_capacity(&self) -> Result<()> {
        self.model.refresh_all()
    }

    /// The true disks, by node.
    pub fn disks(&self) -> BTreeMap<String, Disk> {
        self.model.state().disks.clone()
    }

    /// The overflows so far. It fails if the stand-in itself has, since its record then proves nothing.
    pub fn overflows(&self) -> Result<Vec<Overflow>> {
        let state = self.model.state();
        match state.errors.first() {
            Some(error) => bail!("the provisioner stand-in failed: {error}"),
            None => Ok(state.overflows.clone()),
        }
    }

    /// Whether every change on disk has been reported.
    pub fn has_reported(&self) -> bool {
        self.model.state().unsent_reports == 0
    }

    /// Makes a node's disk larger. The report follows after the usual delay.
    pub fn grow(&self, node: &str, bytes: i64) -> Result<()> {
        self.model.change_disk(&mut self.model.state(), node, |disk| disk.total += bytes)
    }

    /// Deletes a stored, bound claim and keeps its volume, as the policy `Retain` does. Then it makes the volume
    /// Available, as an administrator does, and gives it.
    pub async fn retain(&self, claim: &Value) -> Result<Value> {
        let (cluster, name) = (&self.model.installation.store, volume_name_of(claim));
        self.model.state().volumes.remove(&name).context("the claim has no volume")?;
        cluster.delete(claim).await?;
        let volume = objects::object("v1", "PersistentVolume", &name);
        cluster.patch(&volume, json!({"spec": {"claimRef": null}})).await?;
        cluster.patch_status(&volume, json!({"phase": "Available"})).await
    }

    /// Waits until the scheduler has given an Available volume to a claim, and binds the two. Gives the claim's name.
    pub async fn bind_when_chosen(&self, volume: &Value) -> Result<String> {
        let Installation { store: cluster, namespace, .. } = &self.model.installation;
        let name = eventually("the scheduler chooses the volume", async || {
            let volume = cluster.get(volume).await?;
            Ok(volume["spec"]["claimRef"]["name"].as_str().context("it has no claimRef")?.to_owned())
        })
        .await?;
        self.model
            .bind(&objects::namespaced("v1", "PersistentVolumeClaim", namespace, &name), volume)
            .await?;
        Ok(name)
    }
}
