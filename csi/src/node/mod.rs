//! The kubelet's calls. Every file is reached through a command, so the driver needs none of the node's folders.

mod host;
mod in_use;
mod publish;
mod size;
mod stage;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use bpfman_csi::v1::node_service_capability::{self as capability, rpc};
use bpfman_csi::v1::{self as csi, node_server};
use slog::Logger;
use tonic::{Request, Response, Status};

use crate::Error;
use crate::calls::{Answer, Calls};
use crate::cluster::Cluster;
use crate::failure::Outcome;
use crate::plan::placement;

pub struct Service(Arc<Node>);

struct Node {
    name: String,
    cluster: Cluster,
    host: host::Host,
    calls: Calls,
    /// The device of each volume that is in use. The kubelet asks for statistics every minute.
    device_paths: Mutex<HashMap<String, String>>,
    /// Held while a sweep has a volume's turn. A call waits that out, since a refusal would cost the kubelet's back-off.
    sweeping: tokio::sync::Mutex<()>,
}

impl Service {
    pub async fn start(
        name: String,
        prefix: Vec<String>,
        cluster: Cluster,
        log: &Logger,
    ) -> Result<Self, Error> {
        let host = host::Host::new(prefix, log.clone());
        host.table().await.map_err(|failure| Error::Commands(failure.message))?;
        let node = Arc::new(Node {
            name,
            cluster,
            host,
            calls: Calls::new(log),
            device_paths: Mutex::default(),
            sweeping: Default::default(),
        });
        tokio::spawn(node.clone().keep_releasing(log.clone()));
        Ok(Self(node))
    }

    /// The work goes on if the kubelet stops waiting, or a mkfs that outlasts its patience would never end.
    async fn change<T, F>(
        &self,
        name: &'static str,
        id: String,
        call: impl FnOnce(Arc<Node>) -> F,
    ) -> Answer<T>
    where
        T: Send + 'static,
        F: Future<Output = Outcome<T>> + Send + 'static,
    {
        let (node, call) = (self.0.clone(), call(self.0.clone()));
        let task = tokio::spawn(async move {
            drop(node.sweeping.lock().await);
            node.calls.change(name, &id, call).await
        });
        task.await.unwrap_or_else(|_| Err(Status::unavailable("the driver is stopping")))
    }
}

#[tonic::async_trait]
impl node_server::Node for Service {
    async fn node_get_info(&self, _: Request<csi::NodeGetInfoRequest>) -> Answer<csi::NodeGetInfoResponse> {
        Ok(Response::new(csi::NodeGetInfoResponse {
            node_id: self.0.name.clone(),
            accessible_topology: Some(placement::topology(&self.0.name)),
            ..Default::default()
        }))
    }

    async fn node_get_capabilities(
        &self,
        _: Request<csi::NodeGetCapabilitiesRequest>,
    ) -> Answer<csi::NodeGetCapabilitiesResponse> {
        let calls = [
            rpc::Type::StageUnstageVolume,
            rpc::Type::GetVolumeStats,
            rpc::Type::ExpandVolume,
            rpc::Type::SingleNodeMultiWriter,
        ];
        let capabilities = calls.map(|call| csi::NodeServiceCapability {
            r#type: Some(capability::Type::Rpc(capability::Rpc { r#type: call.into() })),
        });
        Ok(Response::new(csi::NodeGetCapabilitiesResponse { capabilities: capabilities.into() }))
    }

    async fn node_stage_volume(
        &self,
        request: Request<csi::NodeStageVolumeRequest>,
    ) -> Answer<csi::NodeStageVolumeResponse> {
        let (id, request) = (request.get_ref().volume_id.clone(), request.into_inner());
        self.change("NodeStageVolume", id, |node| async move { node.stage(&request).await }).await
    }

    async fn node_unstage_volume(
        &self,
        request: Request<csi::NodeUnstageVolumeRequest>,
    ) -> Answer<csi::NodeUnstageVolumeResponse> {
        let (id, request) = (request.get_ref().volume_id.clone(), request.into_inner());
        self.change("NodeUnstageVolume", id, |node| async move { node.unstage(&request).await }).await
    }

    async fn node_publish_volume(
        &self,
        request: Request<csi::NodePublishVolumeRequest>,
    ) -> Answer<csi::NodePublishVolumeResponse> {
        let (id, request) = (request.get_ref().volume_id.clone(), request.into_inner());
        self.change("NodePublishVolume", id, |node| async move { node.publish(&request).await }).await
    }

    async fn node_unpublish_volume(
        &self,
        request: Request<csi::NodeUnpublishVolumeRequest>,
    ) -> Answer<csi::NodeUnpublishVolumeResponse> {
        let (id, request) = (request.get_ref().volume_id.clone(), request.into_inner());
        self.change("NodeUnpublishVolume", id, |node| async move { node.unpublish(&request).await }).await
    }

    async fn node_expand_volume(
        &self,
        request: Request<csi::NodeExpandVolumeRequest>,
    ) -> Answer<csi::NodeExpandVolumeResponse> {
        let (id, request) = (request.get_ref().volume_id.clone(), request.into_inner());
        self.change("NodeExpandVolume", id, |node| async move { node.expand(&request).await }).await
    }

    async fn node_get_volume_stats(
        &self,
        request: Request<csi::NodeGetVolumeStatsRequest>,
    ) -> Answer<csi::NodeGetVolumeStatsResponse> {
        let request = request.get_ref();
        self.0.calls.answer("NodeGetVolumeStats", &request.volume_id, self.0.statistics(request).await)
    }
}
