//! The calls that the sidecars and the kubelet make, with the fields that they fill in.

use std::fmt::Debug;

use anyhow::{Context, Result, ensure};
use bpfman_csi::v1 as csi;
use bpfman_csi::v1::controller_client::ControllerClient;
use bpfman_csi::v1::node_client::NodeClient;
use bpfman_csi::v1::volume_capability::access_mode::Mode;
use bpfman_csi::v1::volume_capability::{AccessMode, AccessType, BlockVolume, MountVolume};
use bpfman_csi::v1::volume_content_source::{SnapshotSource, Type as Source, VolumeSource};
use headroom_integration::csi::{NODE, Part, Rig, THIN_POOL, TOPOLOGY_KEY};
use headroom_integration::objects::{self, DECKHOUSE_API, name_of, volume_name_of};
use headroom_integration::{With, eventually};
use serde_json::Value;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};

/// A volume and the way to the driver. Each call has a connection of its own, so it survives a restart.
#[derive(Clone)]
pub struct Volume {
    pub id: String,
    pub request: csi::CreateVolumeRequest,
    /// By [`Part`].
    sockets: [std::path::PathBuf; 2],
}

impl Volume {
    /// In the group `fast`. An empty `filesystem` gives a raw device.
    pub fn thick(rig: &Rig, name: &str, filesystem: &str, bytes: i64) -> Self {
        let mount_flags = vec!["noatime".into(), "nosuid".into()];
        let form = match filesystem {
            "" => AccessType::Block(BlockVolume {}),
            _ => AccessType::Mount(MountVolume {
                fs_type: filesystem.into(),
                mount_flags,
                ..Default::default()
            }),
        };
        let access_mode = Some(AccessMode { mode: Mode::SingleNodeMultiWriter.into() });
        let here = vec![csi::Topology { segments: [(TOPOLOGY_KEY.into(), NODE.into())].into() }];
        let request = csi::CreateVolumeRequest {
            name: format!("pvc-{name}"),
            capacity_range: range(bytes),
            volume_capabilities: vec![csi::VolumeCapability { access_mode, access_type: Some(form) }],
            parameters: [("groups".into(), "tier=fast".into())].into(),
            accessibility_requirements: Some(csi::TopologyRequirement {
                requisite: here.clone(),
                preferred: here,
            }),
            ..Default::default()
        };
        Self {
            id: request.name.clone(),
            request,
            sockets: [Part::Controller, Part::Node].map(|part| rig.socket(part)),
        }
    }

    pub fn thin(rig: &Rig, name: &str, filesystem: &str, bytes: i64) -> Self {
        let mut volume = Self::thick(rig, name, filesystem, bytes);
        volume.request.parameters.insert("thinPool".into(), THIN_POOL.into());
        volume
    }

    /// Creates a claim of the class in `default`, with `patch`. Returns it, and the volume that it asks for.
    pub async fn claimed(
        rig: &Rig,
        name: &str,
        class: &Value,
        bytes: i64,
        patch: Value,
    ) -> Result<(Value, Self)> {
        let claim =
            rig.cluster.create(&objects::claim("default", name, name_of(class), bytes).with(patch)).await?;
        let mut volume = Self::thick(rig, name, "ext4", bytes);
        (volume.id, volume.request.name) = (volume_name_of(&claim), volume_name_of(&claim));
        volume.request.parameters = serde_json::from_value(class["parameters"].clone())?;
        let metadata = [("namespace", "default"), ("name", name)];
        volume
            .request
            .parameters
            .extend(metadata.map(|(key, it)| (format!("csi.storage.k8s.io/pvc/{key}"), it.into())));
        Ok((claim, volume))
    }

    /// Of the volume or, if it is named like one, the snapshot.
    pub fn copying(mut self, id: &str) -> Self {
        let source = match id.starts_with("snapshot-") {
            true => Source::Snapshot(SnapshotSource { snapshot_id: id.into() }),
            false => Source::Volume(VolumeSource { volume_id: id.into() }),
        };
        self.request.volume_content_source = Some(csi::VolumeContentSource { r#type: Some(source) });
        self
    }

    pub fn resource(&self) -> Value {
        objects::object(DECKHOUSE_API, "LVMLogicalVolume", &self.id)
    }

    pub fn device(&self) -> String {
        format!("/dev/fast/{}", self.id)
    }

    pub fn staging(&self) -> String {
        format!("/tmp/{}/staging", self.id)
    }

    pub fn target(&self, pod: &str) -> String {
        format!("/tmp/{}/{pod}", self.id)
    }

    pub async fn create(&self) -> Result<csi::Volume> {
        let answer = self.controller().await?.create_volume(self.request.clone()).await?;
        answer.into_inner().volume.context("the answer has no volume")
    }

    pub async fn delete(&self) -> Result<()> {
        let request = csi::DeleteVolumeRequest { volume_id: self.id.clone(), ..Default::default() };
        Ok(self.controller().await?.delete_volume(request).await.map(drop)?)
    }

    pub async fn expand(&self, bytes: i64) -> Result<csi::ControllerExpandVolumeResponse> {
        let request = csi::ControllerExpandVolumeRequest {
            volume_id: self.id.clone(),
            capacity_range: range(bytes),
            volume_capability: self.capability(),
            ..Default::default()
        };
        Ok(self.controller().await?.controller_expand_volume(request).await?.into_inner())
    }

    pub async fn snapshot(&self, name: &str) -> Result<csi::Snapshot> {
        let request = csi::CreateSnapshotRequest {
            name: name.into(),
            source_volume_id: self.id.clone(),
            ..Default::default()
        };
        self.controller()
            .await?
            .create_snapshot(request)
            .await?
            .into_inner()
            .snapshot
            .context("the answer has none")
    }

    pub async fn delete_snapshot(&self, id: &str) -> Result<()> {
        let request = csi::DeleteSnapshotRequest { snapshot_id: id.into(), ..Default::default() };
        Ok(self.controller().await?.delete_snapshot(request).await.map(drop)?)
    }

    pub async fn stage(&self) -> Result<()> {
        let request = csi::NodeStageVolumeRequest {
            volume_id: self.id.clone(),
            staging_target_path: self.staging(),
            volume_capability: self.capability(),
            ..Default::default()
        };
        Ok(self.node().await?.node_stage_volume(request).await.map(drop)?)
    }

    pub async fn unstage(&self) -> Result<()> {
        let request =
            csi::NodeUnstageVolumeRequest { volume_id: self.id.clone(), staging_target_path: self.staging() };
        Ok(self.node().await?.node_unstage_volume(request).await.map(drop)?)
    }

    pub async fn publish(&self, pod: &str, readonly: bool) -> Result<()> {
        let request = csi::NodePublishVolumeRequest {
            volume_id: self.id.clone(),
            staging_target_path: self.staging(),
            target_path: self.target(pod),
            volume_capability: self.capability(),
            readonly,
            ..Default::default()
        };
        Ok(self.node().await?.node_publish_volume(request).await.map(drop)?)
    }

    pub async fn unpublish(&self, pod: &str) -> Result<()> {
        let request =
            csi::NodeUnpublishVolumeRequest { volume_id: self.id.clone(), target_path: self.target(pod) };
        Ok(self.node().await?.node_unpublish_volume(request).await.map(drop)?)
    }

    pub async fn expand_on_node(&self, pod: &str, bytes: i64) -> Result<i64> {
        let request = csi::NodeExpandVolumeRequest {
            volume_id: self.id.clone(),
            volume_path: self.target(pod),
            capacity_range: range(bytes),
            ..Default::default()
        };
        Ok(self.node().await?.node_expand_volume(request).await?.into_inner().capacity_bytes)
    }

    /// The total, used and available bytes, and then the same of inodes.
    pub async fn usage(&self, path: String) -> Result<Vec<i64>> {
        let request = csi::NodeGetVolumeStatsRequest {
            volume_id: self.id.clone(),
            volume_path: path,
            ..Default::default()
        };
        let usage = self.node().await?.node_get_volume_stats(request).await?.into_inner().usage;
        Ok(usage.iter().flat_map(|it| [it.total, it.used, it.available]).collect())
    }

    /// Unstages the volume, and deletes it.
    pub async fn remove(&self) -> Result<()> {
        self.unstage().await?;
        self.delete().await
    }

    fn capability(&self) -> Option<csi::VolumeCapability> {
        self.request.volume_capabilities.first().cloned()
    }

    async fn controller(&self) -> Result<ControllerClient<Channel>> {
        self.connect(Part::Controller).await.map(ControllerClient::new)
    }

    async fn node(&self) -> Result<NodeClient<Channel>> {
        self.connect(Part::Node).await.map(NodeClient::new)
    }

    async fn connect(&self, part: Part) -> Result<Channel> {
        let socket = self.sockets[part as usize].clone();
        let connector = tower::service_fn(move |_| tokio::net::UnixStream::connect(socket.clone()));
        Ok(Endpoint::from_static("http://localhost").connect_with_connector(connector).await?)
    }
}

fn range(required_bytes: i64) -> Option<csi::CapacityRange> {
    Some(csi::CapacityRange { required_bytes, limit_bytes: 0 })
}

/// Fails unless the driver answered with this code, and with `text` in its message.
pub fn refused<T: Debug>(outcome: Result<T>, code: Code, text: &str) -> Result<()> {
    let status = outcome.as_ref().err().and_then(|error| error.downcast_ref::<Status>());
    let is_expected = status.is_some_and(|status| status.code() == code && status.message().contains(text));
    ensure!(is_expected, "expected {code:?} with {text:?}, and got {outcome:?}");
    Ok(())
}

pub async fn until_gone(rig: &Rig, object: &Value) -> Result<()> {
    eventually(&format!("{} is gone", name_of(object)), async || {
        let found = rig.cluster.find(object).await?;
        ensure!(found.is_none(), "it is {found:?}");
        Ok(())
    })
    .await
}
