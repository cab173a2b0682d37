//! The writes of external-resizer, for a driver that needs no step on the node.

use anyhow::Result;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::objects::{self, volume_name_of};

/// Before it calls the driver.
pub(super) async fn mark_in_progress(cluster: &Cluster, claim: &Value) -> Result<()> {
    let status = json!({
        "conditions": [{"type": "Resizing", "status": "True"}],
        "allocatedResources": claim["spec"]["resources"]["requests"],
        "allocatedResourceStatuses": {"storage": "ControllerResizeInProgress"},
    });
    cluster.patch_status(claim, status).await.map(drop)
}

/// After the volume has grown: first the PersistentVolume, and then the claim.
pub(super) async fn mark_finished(cluster: &Cluster, claim: &Value) -> Result<()> {
    let size = &claim["spec"]["resources"]["requests"];
    let volume = objects::object("v1", "PersistentVolume", &volume_name_of(claim));
    cluster.patch(&volume, json!({"spec": {"capacity": size}})).await?;
    let status = json!({"capacity": size, "conditions": null, "allocatedResourceStatuses": null});
    cluster.patch_status(claim, status).await.map(drop)
}
