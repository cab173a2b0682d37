//! Where a stand-in driver writes its objects.

use anyhow::Result;
use serde_json::Value;

use crate::cluster::Cluster;

/// An API server, or something cheaper. Each write takes the whole, current object, and gives it as stored.
pub trait ObjectStore {
    /// Stores a new object.
    fn create(&self, object: &Value) -> impl Future<Output = Result<Value>>;
    /// Applies a JSON merge patch.
    fn patch(&self, object: &Value, patch: Value) -> impl Future<Output = Result<Value>>;
    /// Merges `status` into the object's status.
    fn patch_status(&self, object: &Value, status: Value) -> impl Future<Output = Result<Value>>;
    /// Removes an object at once.
    fn delete(&self, object: &Value) -> impl Future<Output = Result<()>>;
}

impl ObjectStore for Cluster {
    async fn create(&self, object: &Value) -> Result<Value> {
        Cluster::create(self, object).await
    }

    async fn patch(&self, object: &Value, patch: Value) -> Result<Value> {
        Cluster::patch(self, object, patch).await
    }

    async fn patch_status(&self, object: &Value, status: Value) -> Result<Value> {
        Cluster::patch_status(self, object, status).await
    }

    async fn delete(&self, object: &Value) -> Result<()> {
        Cluster::delete(self, object).await
    }
}
