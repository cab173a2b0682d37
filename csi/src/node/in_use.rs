//! Which volumes this node uses, and the finalizer that says so.
//!
//! LVM refuses to remove a volume that is open, but a raw device is not open merely because it is published. The
//! finalizer is written before anything is mounted, and removed only once the mount table shows that nothing is.

use std::collections::HashMap;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use headroom_cluster::resources::LVMLogicalVolume;
use kube::ResourceExt;
use kube::api::ListParams;
use slog::{Logger, warn};
use tonic::Code;

use super::Node;
use crate::cluster::in_time;
use crate::failure::Outcome;
use crate::plan::progress::Reported;
use crate::plan::{marks, mounts, placement};

/// Between two searches for finalizers that no call will remove, such as after a reboot that a pod did not survive.
const SWEEP_INTERVAL: Duration = Duration::from_secs(10 * 60);

impl Node {
    /// Fails with `NotFound` unless the volume is on this node.
    pub(super) async fn locate(&self, id: &str) -> Outcome<(LVMLogicalVolume, String)> {
        let volume: LVMLogicalVolume = self.cluster.get(id).await?;
        let group = self.cluster.group_of(&volume).await?;
        let node = placement::node_of(&group);
        if node != self.name {
            return Err(
                volume.failure(Code::NotFound, &format!("it is on the node {node}, not on {}", self.name))
            );
        }
        let path = mounts::device_path(&volume, &group)?;
        if marks::is_mounted(&volume) {
            self.known_paths().insert(id.into(), path.clone());
        }
        Ok((volume, path))
    }

    pub(super) async fn device_path(&self, id: &str) -> Outcome<String> {
        let known = self.known_paths().get(id).cloned();
        match known {
            Some(path) => Ok(path),
            None => Ok(self.locate(id).await?.1),
        }
    }

    /// A volume whose resource was removed by force must still be unmounted.
    pub(super) async fn device_path_if_any(&self, id: &str) -> Outcome<Option<String>> {
        match self.device_path(id).await {
            Err(failure) if failure.code == Code::NotFound => Ok(None),
            other => other.map(Some),
        }
    }

    /// Removes the finalizer, unless the volume is still mounted somewhere. The caller has the volume's turn.
    pub(super) async fn release(&self, id: &str) -> Outcome {
        if self.is_mounted(id).await? {
            return Ok(());
        }
        self.known_paths().remove(id);
        let is_marked_elsewhere = |volume: &LVMLogicalVolume| {
            volume.labels().get(marks::MOUNTED).is_some_and(|node| *node != self.name)
        };
        match self.cluster.find(id).await?.filter(|volume| !is_marked_elsewhere(volume)) {
            Some(volume) => {
                self.cluster.edit(volume, |volume| Ok(marks::mounted_on(volume, None))).await.map(drop)
            }
            None => Ok(()),
        }
    }

    pub(super) async fn keep_releasing(self: Arc<Self>, log: Logger) {
        let here = ListParams::default().labels(&format!("{}={}", marks::MOUNTED, self.name)).match_any();
        loop {
            let listed = in_time(self.cluster.api::<LVMLogicalVolume>().list(&here)).await;
            let listed = listed
                .inspect_err(|failure| warn!(log, "cannot list the mounted volumes"; "error" => %failure));
            for id in listed.into_iter().flatten().map(|volume| volume.name_any()) {
                if let Err(failure) = self.release_if_idle(&id).await {
                    warn!(log, "cannot tell whether a volume is mounted"; "volume" => id, "error" => %failure);
                }
            }
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }

    /// Looks before it takes the turn, so that a volume in use never holds up the kubelet.
    async fn release_if_idle(&self, id: &str) -> Outcome {
        if self.is_mounted(id).await? {
            return Ok(());
        }
        let _sweeping = self.sweeping.lock().await;
        match self.calls.turn(id) {
            Ok(_turn) => self.release(id).await,
            Err(_) => Ok(()),
        }
    }

    async fn is_mounted(&self, id: &str) -> Outcome<bool> {
        let sight = self.host.look(self.device_path_if_any(id).await?.as_deref(), []).await?;
        Ok(sight.device.is_some_and(|device| sight.table.has(&device)))
    }

    fn known_paths(&self) -> MutexGuard<'_, HashMap<String, String>> {
        self.device_paths.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
