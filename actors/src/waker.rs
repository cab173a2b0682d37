//! Waking kube-scheduler.
//!
//! It does not watch the storage resources, but any change to a CSIStorageCapacity makes it retry the pods
//! that an extender refused. Headroom annotates one of its own that names no real class and no node, and so
//! needs no write access to users' pods or claims.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use slog::{Logger, debug, warn};

use crate::api::{Failure, OwnObject};
use crate::reservation::WakeUp;

/// Each wake-up makes the scheduler retry every refused pod.
const MIN_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) async fn run(capacity: OwnObject, wake_up: Arc<WakeUp>, log: Logger) {
    let mut warned = false;
    loop {
        wake_up.now.notified().await;
        match touch(&capacity).await {
            Ok(()) => debug!(log, "woke the scheduler"),
            Err(failure @ (Failure::Forbidden | Failure::NotFound)) => {
                if !std::mem::replace(&mut warned, true) {
                    warn!(log, "cannot wake the scheduler, so a refused pod may wait five minutes after space appears: \
                        grant create and patch on csistoragecapacities.storage.k8s.io";
                        "name" => &capacity.name, "error" => %failure);
                }
            }
            Err(failure) => {
                debug!(log, "cannot wake the scheduler yet"; "error" => %failure);
                wake_up.now.notify_one();
            }
        }
        tokio::time::sleep(MIN_INTERVAL).await;
    }
}

async fn touch(capacity: &OwnObject) -> Result<(), Failure> {
    let patch = json!({"metadata": {"annotations": {"headroom.dev/woken-at": Timestamp::now().to_string()}}});
    match capacity.patch(&patch).await {
        Err(Failure::NotFound) => {
            let object = json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIStorageCapacity", "storageClassName": capacity.name});
            capacity.write(object).await?;
            capacity.patch(&patch).await.map(drop)
        }
        other => other.map(drop),
    }
}
