//! The controller's calls that only read.

use std::collections::HashMap;

use bpfman_csi::v1::validate_volume_capabilities_response::Confirmed;
use bpfman_csi::v1::{self as csi, list_snapshots_response, list_volumes_response};
use headroom_cluster::csi_class::DRIVER;
use headroom_cluster::resources::{LVMLogicalVolume, LVMLogicalVolumeSnapshot};
use kube::ResourceExt;
use kube::api::ListParams;

use super::Service;
use crate::cluster::{Kind, in_time};
use crate::failure::{Failure, Outcome};
use crate::plan::request::{Access, required};
use crate::plan::{listing, marks, snapshot, volume};

impl Service {
    pub(super) async fn validate(
        &self,
        request: &csi::ValidateVolumeCapabilitiesRequest,
    ) -> Outcome<csi::ValidateVolumeCapabilitiesResponse> {
        let id = required("volume_id", &request.volume_id)?;
        let volume_capabilities = request.volume_capabilities.clone();
        if volume_capabilities.is_empty() {
            return Err(Failure::invalid("volume_capabilities is required"));
        }
        self.cluster.get::<LVMLogicalVolume>(id).await?;
        let (confirmed, message) = match Access::read_all(&volume_capabilities) {
            Ok(_) => (Some(Confirmed { volume_capabilities, ..Confirmed::default() }), String::new()),
            Err(unsupported) => (None, unsupported.message),
        };
        Ok(csi::ValidateVolumeCapabilitiesResponse { confirmed, message })
    }

    pub(super) async fn volumes(
        &self,
        request: &csi::ListVolumesRequest,
    ) -> Outcome<csi::ListVolumesResponse> {
        let all = self.own::<LVMLogicalVolume>().await?;
        let (page, next_token) = listing::page(all, &request.starting_token, request.max_entries)?;
        let groups: HashMap<_, _> =
            self.groups.all().await?.into_iter().map(|it| (it.name_any(), it)).collect();
        let entry = |found: &LVMLogicalVolume| list_volumes_response::Entry {
            volume: Some(volume::describe(
                found,
                groups.get(&found.spec.lvm_volume_group_name).map(AsRef::as_ref),
            )),
            status: None,
        };
        Ok(csi::ListVolumesResponse { entries: page.iter().map(entry).collect(), next_token })
    }

    pub(super) async fn snapshots(
        &self,
        request: &csi::ListSnapshotsRequest,
    ) -> Outcome<csi::ListSnapshotsResponse> {
        let mut all: Vec<LVMLogicalVolumeSnapshot> = match request.snapshot_id.as_str() {
            "" => self.own().await?,
            id => self.cluster.find(id).await?.into_iter().collect(),
        };
        let source = &request.source_volume_id;
        all.retain(|found| source.is_empty() || found.spec.lvm_logical_volume_name == *source);
        let (page, next_token) = listing::page(all, &request.starting_token, request.max_entries)?;
        let entry = |found| list_snapshots_response::Entry { snapshot: Some(snapshot::describe(found)) };
        Ok(csi::ListSnapshotsResponse { entries: page.iter().map(entry).collect(), next_token })
    }

    async fn own<K: Kind>(&self) -> Outcome<Vec<K>> {
        let own = ListParams::default().labels(&format!("{}={DRIVER}", marks::MANAGED_BY));
        Ok(in_time(self.cluster.api().list(&own)).await?.items)
    }
}
