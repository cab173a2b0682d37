//! A watched copy of the cluster's LVMVolumeGroups, so that a new volume needs no list of them.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use headroom_cluster::resources::LVMVolumeGroup;
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use slog::{Logger, warn};
use tonic::Code;

use crate::cluster::Cluster;
use crate::failure::{Failure, Outcome};

const FIRST_LIST_LIMIT: Duration = Duration::from_secs(5);

pub struct Groups(Store<LVMVolumeGroup>);

impl Groups {
    pub fn watch(cluster: &Cluster, log: Logger) -> Self {
        let (store, writer) = reflector::store();
        let events = watcher(cluster.api(), watcher::Config::default()).default_backoff().modify(trim);
        tokio::spawn(events.reflect(writer).for_each(move |event| {
            if let Err(error) = event {
                warn!(log, "cannot watch LVMVolumeGroups"; "error" => %error);
            }
            ready(())
        }));
        Self(store)
    }

    pub async fn all(&self) -> Outcome<Vec<Arc<LVMVolumeGroup>>> {
        match tokio::time::timeout(FIRST_LIST_LIMIT, self.0.wait_until_ready()).await {
            Ok(Ok(())) => Ok(self.0.state()),
            _ => Err(Failure::new(
                Code::Unavailable,
                "the LVMVolumeGroups cannot be listed; the driver's log says why",
            )),
        }
    }
}

/// Drops the bulk, which placing a volume does not read.
fn trim(group: &mut LVMVolumeGroup) {
    (group.metadata.managed_fields, group.metadata.annotations) = (None, None);
    group.spec.block_device_selector = None;
    if let Some(status) = &mut group.status {
        (status.conditions, status.nodes) = (Vec::new(), Vec::new());
    }
}
