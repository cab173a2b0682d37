//! The calls that say what the driver is.

use bpfman_csi::v1::plugin_capability::{self as capability, service, volume_expansion};
use bpfman_csi::v1::{self as csi, identity_server::Identity};
use headroom_cluster::csi_class::DRIVER;
use tonic::{Request, Response};

use crate::calls::Answer;

pub struct Service;

#[tonic::async_trait]
impl Identity for Service {
    async fn get_plugin_info(
        &self,
        _: Request<csi::GetPluginInfoRequest>,
    ) -> Answer<csi::GetPluginInfoResponse> {
        Ok(Response::new(csi::GetPluginInfoResponse {
            name: DRIVER.into(),
            vendor_version: env!("CARGO_PKG_VERSION").into(),
            ..Default::default()
        }))
    }

    /// Those of the driver as a whole, whichever part of it this process runs.
    async fn get_plugin_capabilities(
        &self,
        _: Request<csi::GetPluginCapabilitiesRequest>,
    ) -> Answer<csi::GetPluginCapabilitiesResponse> {
        let serves =
            |kind: service::Type| capability::Type::Service(capability::Service { r#type: kind.into() });
        let online = capability::VolumeExpansion { r#type: volume_expansion::Type::Online.into() };
        let capabilities = [
            serves(service::Type::ControllerService),
            serves(service::Type::VolumeAccessibilityConstraints),
            capability::Type::VolumeExpansion(online),
        ];
        let capabilities = capabilities.map(|kind| csi::PluginCapability { r#type: Some(kind) }).into();
        Ok(Response::new(csi::GetPluginCapabilitiesResponse { capabilities }))
    }

    async fn probe(&self, _: Request<csi::ProbeRequest>) -> Answer<csi::ProbeResponse> {
        Ok(Response::new(csi::ProbeResponse { ready: Some(true) }))
    }
}
