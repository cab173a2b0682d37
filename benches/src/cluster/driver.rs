//! The writes of a storage driver: for the pods that a workload places, and as a storm of events.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use headroom_integration::MI;
use headroom_integration::objects::{self, LOCAL_DRIVER, volume_name_of};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::shape::{self, CLAIM_BYTES, Disk, Shape};
use super::store::Store;
use crate::runtime::{block_on, joined};

/// Volumes that a storm has under way at one time.
const STORM_LANES: u64 = 16;

const STORM_VOLUME_BYTES: i64 = 4 * MI;

pub struct Driver {
    pub store: Store,
    /// Locked while they are reported, so that a node's reports keep their order.
    disks: Vec<Mutex<Disk>>,
    storm_volumes: Mutex<fastrand::Rng>,
}

impl Driver {
    pub fn new(store: Store, shape: Shape) -> Self {
        let disks = shape.disks().into_iter().map(Mutex::new).collect();
        Self { store, disks, storm_volumes: Mutex::new(fastrand::Rng::with_seed(shape.seed)) }
    }

    /// Pins one of the shape's pending claims to a node, and makes its volume there.
    pub fn place(&self, pending: usize, node: usize) -> Result<()> {
        let claim = shape::claim(&shape::pending_name(pending), CLAIM_BYTES);
        block_on(self.provision(claim, node, CLAIM_BYTES, &async || {})).map(drop)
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

    async fn storm(&self, rate: u32, is_over: &AtomicBool) -> Result<u32> {
        let ticks = Mutex::new(tokio::time::interval(Duration::from_secs(1) / rate));
        let events = Cell::new(0);
        // Volumes under way when the storm ends are finished at once, and not counted.
        let turn = async || {
            if !is_over.load(Ordering::Relaxed) {
                ticks.lock().await.tick().await;
                events.set(events.get() + u32::from(!is_over.load(Ordering::Relaxed)));
            }
        };
        let lane = async |_| {
            while !is_over.load(Ordering::Relaxed) {
                self.churn_a_volume(&turn).await?;
            }
            anyhow::Ok(())
        };
        try_join_all((0..STORM_LANES).map(lane)).await?;
        Ok(events.get())
    }

    /// A volume's whole life, and a change to its node. Each write waits for its `turn`.
    async fn churn_a_volume(&self, turn: &impl AsyncFn()) -> Result<()> {
        let mut random = self.storm_volumes.lock().await.fork();
        let (name, node) = (format!("storm-{:x}", random.u64(..)), random.usize(..self.disks.len()));
        turn().await;
        let claim = self.store.create(shape::claim(&name, STORM_VOLUME_BYTES)).await?;
        for object in self.provision(claim, node, STORM_VOLUME_BYTES, turn).await? {
            turn().await;
            self.store.delete(object).await?;
        }
        turn().await;
        self.report(node, STORM_VOLUME_BYTES).await?;
        turn().await;
        let note = json!({"metadata": {"annotations": {"bench.headroom.dev/last-volume": name}}});
        self.store.patch(shape::node(node), note).await.map(drop)
    }

    /// Gives the claim, the PersistentVolume and the LVMLogicalVolume, as they are at the end.
    async fn provision(
        &self,
        claim: Value,
        node: usize,
        bytes: i64,
        turn: &impl AsyncFn(),
    ) -> Result<[Value; 3]> {
        let (store, name, node_name) = (&self.store, volume_name_of(&claim), shape::node_name(node));
        turn().await;
        let claim = store.patch(claim, objects::pinned_to(&node_name)).await?;
        turn().await;
        let logical = store.create(objects::logical_volume(&name, &shape::group_name(node), bytes)).await?;
        turn().await;
        let created = json!({"phase": "Created", "actualSize": bytes.to_string()});
        let logical = store.patch_status(logical, created).await?;
        turn().await;
        let persistent = store.create(objects::persistent_volume(&claim, LOCAL_DRIVER, &node_name)).await?;
        turn().await;
        let claim = store.patch(claim, objects::bound_to(&name)).await?;
        turn().await;
        self.report(node, -bytes).await?;
        Ok([claim, persistent, logical])
    }

    async fn report(&self, node: usize, freed_bytes: i64) -> Result<()> {
        let mut disk = self.disks[node].lock().await;
        disk.free += freed_bytes;
        let group = shape::group(node, disk.total, disk.free);
        self.store.patch_status(group, objects::group_space(disk.total, disk.free)).await.map(drop)
    }
}
