//! Changes a watched cluster, through the sandbox's stand-in driver: for the pods that a workload places,
//! and as a storm of events.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use anyhow::Result;
use futures::future::try_join_all;
use headroom_integration::{Driver, MI, ObjectStore, objects};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::pacing::PacedStore;
use super::shape::{self, CLAIM_BYTES, Disk, Shape, installation, site};
use super::store::Store;
use crate::runtime::{block_on, joined};

/// Volumes that a storm has under way at one time.
const STORM_LANES: u64 = 16;

const STORM_VOLUME_BYTES: i64 = 4 * MI;

pub struct Writer {
    pub store: Store,
    /// Locked while they are reported, so that a node's reports keep their order.
    disks: Vec<Mutex<Disk>>,
    storm_volumes: Mutex<fastrand::Rng>,
}

impl Writer {
    pub fn new(store: Store, shape: Shape) -> Self {
        let disks = shape.disks().into_iter().map(Mutex::new).collect();
        Self { store, disks, storm_volumes: Mutex::new(fastrand::Rng::with_seed(shape.seed)) }
    }

    /// Pins one of the shape's pending claims to a node, and makes its volume there.
    pub fn place(&self, pending: usize, node: usize) -> Result<()> {
        let claim = shape::claim(&shape::pending_name(pending), CLAIM_BYTES);
        block_on(provision(&self.store, &claim, node, CLAIM_BYTES))?;
        block_on(self.report(node, -CLAIM_BYTES))
    }

    /// Runs `work` while volumes come and go at `rate` events a second. Also gives the rate reached.
    pub fn during_storm<T>(&self, rate: u32, work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            let began = Instant::now();
            let storm = scope.spawn(|| block_on(self.storm(rate, &is_over)));
            let outcome = work();
            is_over.store(true, Ordering::Relaxed);
            let seconds = began.elapsed().as_secs_f64();
            let events = joined(storm)?;
            Ok((outcome?, f64::from(events) / seconds))
        })
    }

    /// Gives the number of events. Volumes under way at the end are finished at once, and not counted.
    async fn storm(&self, rate: u32, is_over: &AtomicBool) -> Result<u32> {
        let paced = PacedStore::new(&self.store, rate, is_over);
        let lane = async |_| {
            while !paced.is_over() {
                self.churn_a_volume(&paced).await?;
            }
            anyhow::Ok(())
        };
        try_join_all((0..STORM_LANES).map(lane)).await?;
        Ok(paced.turns_taken())
    }

    /// A volume's whole life, and a change to its node.
    async fn churn_a_volume(&self, paced: &PacedStore<'_>) -> Result<()> {
        let mut random = self.storm_volumes.lock().await.fork();
        let (name, node) = (format!("storm-{:x}", random.u64(..)), random.usize(..self.disks.len()));
        let claim = paced.create(&shape::claim(&name, STORM_VOLUME_BYTES)).await?;
        let made = provision(paced, &claim, node, STORM_VOLUME_BYTES).await?;
        // A report takes its turn before it locks the disk, or a placement there would wait with it.
        paced.take_turn().await;
        self.report(node, -STORM_VOLUME_BYTES).await?;
        for object in &made {
            paced.delete(object).await?;
        }
        paced.take_turn().await;
        self.report(node, STORM_VOLUME_BYTES).await?;
        let note = json!({"metadata": {"annotations": {"bench.headroom.dev/last-volume": name}}});
        paced.patch(&shape::node(node), note).await.map(drop)
    }

    async fn report(&self, node: usize, freed_bytes: i64) -> Result<()> {
        let mut disk = self.disks[node].lock().await;
        disk.free += freed_bytes;
        installation(&self.store, Driver::Deckhouse).report(&site(node), disk.total, disk.free).await
    }
}

/// Pins a claim, makes its volume and binds it. Gives the claim and then the volume's objects.
async fn provision(store: impl ObjectStore, claim: &Value, node: usize, bytes: i64) -> Result<Vec<Value>> {
    let site = site(node);
    let claim = store.patch(claim, objects::pinned_to(&site.node)).await?;
    let installation = installation(store, Driver::Deckhouse);
    let resource = installation.request_volume(&claim, &site, bytes).await?;
    let mut made = installation.deliver_volume(&claim, &site, resource, bytes).await?;
    made.insert(0, installation.bind(&claim).await?);
    Ok(made)
}
