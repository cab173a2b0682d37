//! The calls of the provisioner, the resizer and the snapshotter. Each becomes a change to a resource of the agent.

mod bad_classes;
mod create;
mod expand;
mod groups;
mod inspect;
mod lifecycle;
mod reservation;
mod snapshot;

use bpfman_csi::v1::controller_service_capability::{self as capability, rpc};
use bpfman_csi::v1::{self as csi, controller_server::Controller};
use headroom_cluster::resources::{LVMLogicalVolume, LVMLogicalVolumeSnapshot};
use slog::Logger;
use tonic::{Request, Response, Status};

use crate::calls::{Answer, Calls};
use crate::cluster::Cluster;
use crate::plan::marks::{SNAPSHOT_PREFIX, VOLUME_PREFIX, id_for};
pub use reservation::Extender;

pub struct Service {
    cluster: Cluster,
    groups: groups::Groups,
    reservations: reservation::Reservations,
    calls: Calls,
}

impl Service {
    pub fn start(cluster: Cluster, extender: Box<dyn Extender>, log: &Logger) -> Self {
        tokio::spawn(bad_classes::report(cluster.clone(), log.clone()));
        let groups = groups::Groups::watch(&cluster, log.clone());
        Self {
            cluster,
            groups,
            reservations: reservation::Reservations::new(extender),
            calls: Calls::new(log),
        }
    }
}

#[tonic::async_trait]
impl Controller for Service {
    async fn controller_get_capabilities(
        &self,
        _: Request<csi::ControllerGetCapabilitiesRequest>,
    ) -> Answer<csi::ControllerGetCapabilitiesResponse> {
        let calls = [
            rpc::Type::CreateDeleteVolume,
            rpc::Type::ListVolumes,
            rpc::Type::CloneVolume,
            rpc::Type::ExpandVolume,
            rpc::Type::CreateDeleteSnapshot,
            rpc::Type::ListSnapshots,
            rpc::Type::SingleNodeMultiWriter,
        ];
        let capabilities = calls.map(|call| csi::ControllerServiceCapability {
            r#type: Some(capability::Type::Rpc(capability::Rpc { r#type: call.into() })),
        });
        Ok(Response::new(csi::ControllerGetCapabilitiesResponse { capabilities: capabilities.into() }))
    }

    async fn create_volume(
        &self,
        request: Request<csi::CreateVolumeRequest>,
    ) -> Answer<csi::CreateVolumeResponse> {
        let request = request.get_ref();
        self.calls.change("CreateVolume", &id_for(VOLUME_PREFIX, &request.name), self.create(request)).await
    }

    async fn delete_volume(
        &self,
        request: Request<csi::DeleteVolumeRequest>,
    ) -> Answer<csi::DeleteVolumeResponse> {
        let id = &request.get_ref().volume_id;
        let deleted =
            self.calls.change("DeleteVolume", id, self.delete::<LVMLogicalVolume>("volume_id", id)).await;
        Ok(deleted?.map(|()| csi::DeleteVolumeResponse {}))
    }

    async fn controller_expand_volume(
        &self,
        request: Request<csi::ControllerExpandVolumeRequest>,
    ) -> Answer<csi::ControllerExpandVolumeResponse> {
        let request = request.get_ref();
        self.calls.change("ControllerExpandVolume", &request.volume_id, self.expand(request)).await
    }

    async fn create_snapshot(
        &self,
        request: Request<csi::CreateSnapshotRequest>,
    ) -> Answer<csi::CreateSnapshotResponse> {
        let request = request.get_ref();
        self.calls
            .change("CreateSnapshot", &id_for(SNAPSHOT_PREFIX, &request.name), self.snapshot(request))
            .await
    }

    async fn delete_snapshot(
        &self,
        request: Request<csi::DeleteSnapshotRequest>,
    ) -> Answer<csi::DeleteSnapshotResponse> {
        let id = &request.get_ref().snapshot_id;
        let deletion = self.delete::<LVMLogicalVolumeSnapshot>("snapshot_id", id);
        Ok(self.calls.change("DeleteSnapshot", id, deletion).await?.map(|()| csi::DeleteSnapshotResponse {}))
    }

    async fn validate_volume_capabilities(
        &self,
        request: Request<csi::ValidateVolumeCapabilitiesRequest>,
    ) -> Answer<csi::ValidateVolumeCapabilitiesResponse> {
        let request = request.get_ref();
        self.calls.answer("ValidateVolumeCapabilities", &request.volume_id, self.validate(request).await)
    }

    async fn list_volumes(
        &self,
        request: Request<csi::ListVolumesRequest>,
    ) -> Answer<csi::ListVolumesResponse> {
        self.calls.answer("ListVolumes", "", self.volumes(request.get_ref()).await)
    }

    async fn list_snapshots(
        &self,
        request: Request<csi::ListSnapshotsRequest>,
    ) -> Answer<csi::ListSnapshotsResponse> {
        self.calls.answer("ListSnapshots", "", self.snapshots(request.get_ref()).await)
    }

    async fn get_capacity(&self, _: Request<csi::GetCapacityRequest>) -> Answer<csi::GetCapacityResponse> {
        Err(Status::unimplemented("the extender judges free space, so the driver publishes none"))
    }

    async fn controller_publish_volume(
        &self,
        _: Request<csi::ControllerPublishVolumeRequest>,
    ) -> Answer<csi::ControllerPublishVolumeResponse> {
        Err(Status::unimplemented("a local volume needs no attaching"))
    }

    async fn controller_unpublish_volume(
        &self,
        _: Request<csi::ControllerUnpublishVolumeRequest>,
    ) -> Answer<csi::ControllerUnpublishVolumeResponse> {
        Err(Status::unimplemented("a local volume needs no detaching"))
    }

    async fn controller_get_volume(
        &self,
        _: Request<csi::ControllerGetVolumeRequest>,
    ) -> Answer<csi::ControllerGetVolumeResponse> {
        Err(Status::unimplemented("a volume's health is in the status of its LVMLogicalVolume"))
    }

    async fn controller_modify_volume(
        &self,
        _: Request<csi::ControllerModifyVolumeRequest>,
    ) -> Answer<csi::ControllerModifyVolumeResponse> {
        Err(Status::unimplemented("a volume has no attribute that could be changed"))
    }
}
