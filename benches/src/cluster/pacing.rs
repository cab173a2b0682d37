//! Spaces a storm's writes out, so that they reach the service at a given rate.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use headroom_integration::ObjectStore;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Interval, interval};

use super::store::Store;

/// A store in which each write waits for its turn.
pub struct PacedStore<'a> {
    store: &'a Store,
    ticks: Mutex<Interval>,
    is_over: &'a AtomicBool,
    turns_taken: Cell<u32>,
}

impl<'a> PacedStore<'a> {
    /// Once `is_over` is set, writes pass at once and are not counted.
    pub fn new(store: &'a Store, writes_per_second: u32, is_over: &'a AtomicBool) -> Self {
        let ticks = Mutex::new(interval(Duration::from_secs(1) / writes_per_second));
        Self { store, ticks, is_over, turns_taken: Cell::new(0) }
    }

    pub fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
    }

    pub fn turns_taken(&self) -> u32 {
        self.turns_taken.get()
    }

    pub async fn take_turn(&self) {
        if self.is_over() {
            return;
        }
        self.ticks.lock().await.tick().await;
        if !self.is_over() {
            self.turns_taken.set(self.turns_taken.get() + 1);
        }
    }
}

impl ObjectStore for &PacedStore<'_> {
    async fn create(&self, object: &Value) -> Result<Value> {
        self.take_turn().await;
        self.store.create(object).await
    }

    async fn patch(&self, object: &Value, patch: Value) -> Result<Value> {
        self.take_turn().await;
        self.store.patch(object, patch).await
    }

    async fn patch_status(&self, object: &Value, status: Value) -> Result<Value> {
        self.take_turn().await;
        self.store.patch_status(object, status).await
    }

    async fn delete(&self, object: &Value) -> Result<()> {
        self.take_turn().await;
        self.store.delete(object).await
    }
}
