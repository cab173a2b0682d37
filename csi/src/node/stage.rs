//! NodeStageVolume and NodeUnstageVolume.

use bpfman_csi::v1 as csi;
use headroom_cluster::csi_class::Filesystem;
use headroom_cluster::resources::LVMLogicalVolume;
use tonic::Code;

use super::Node;
use super::host::Sight;
use crate::failure::{Failure, Outcome};
use crate::plan::mounts::{Device, Mount, STAGED_DEVICE};
use crate::plan::progress::{Progress, Reported};
use crate::plan::request::{Access, Form, absolute_path, required};
use crate::plan::{command, marks, stage};

const STAGING: &str = "staging_target_path";

impl Node {
    pub(super) async fn stage(
        &self,
        request: &csi::NodeStageVolumeRequest,
    ) -> Outcome<csi::NodeStageVolumeResponse> {
        let id = required("volume_id", &request.volume_id)?;
        let path = absolute_path(STAGING, &request.staging_target_path)?;
        let access = Access::read(request.volume_capability.as_ref())?;
        let (volume, device_path) = self.locate(id).await?;
        // Until the agent has said so, a device of that name may be somebody else's.
        if volume.made_bytes().is_none() || (marks::is_deleted(&volume) && !marks::is_mounted(&volume)) {
            return Err(volume.failure(Code::FailedPrecondition, "it is being made or deleted"));
        }
        let Sight { device, table, paths: [path] } = self.host.look(Some(&device_path), [path]).await?;
        let device = device.ok_or_else(|| inactive(&volume, &device_path))?;
        let file = format!("{path}/{STAGED_DEVICE}");
        let (as_filesystem, as_block) = (table.own_at(&path, &device)?, table.own_at(&file, &device)?);

        let volume =
            self.cluster.edit(volume, |volume| Ok(marks::mounted_on(volume, Some(&self.name)))).await?;
        let staged = match (&access.form, as_filesystem, as_block) {
            (Form::Block, None, None) => self.stage_block(volume, &device, &path, &file).await,
            (Form::Block, None, Some(_)) => Ok(()),
            (Form::Mounted { filesystem, options }, mounted, None) => {
                self.stage_filesystem(volume, &device, *filesystem, options, &path, mounted).await
            }
            _ => Err(Failure::new(Code::AlreadyExists, format!("{path} is staged with another volumeMode"))),
        };
        if staged.is_err() {
            // The kubelet may not unstage what it could not stage. If this fails too, the next sweep does it.
            let _ = self.release(id).await;
        }
        staged.map(|()| csi::NodeStageVolumeResponse {})
    }

    async fn stage_block(
        &self,
        volume: LVMLogicalVolume,
        device: &Device,
        path: &str,
        file: &str,
    ) -> Outcome {
        self.cluster.edit(volume, |volume| Ok(marks::used(volume))).await?;
        for command in
            [command::make_folder(path), command::make_file(file), command::bind(&[], &device.path, file)]
        {
            self.host.run(&command).await?;
        }
        Ok(())
    }

    async fn stage_filesystem(
        &self,
        volume: LVMLogicalVolume,
        device: &Device,
        wanted: Option<Filesystem>,
        options: &[String],
        path: &str,
        mounted: Option<&Mount>,
    ) -> Outcome {
        let is_copy = volume.spec.source.is_some();
        let filesystem = match mounted {
            Some(mount) => {
                let other =
                    || Failure::new(Code::AlreadyExists, format!("{path} is staged as {}", mount.fstype));
                mount
                    .fstype
                    .parse()
                    .ok()
                    .filter(|&found| wanted.is_none_or(|it| it == found))
                    .ok_or_else(other)?
            }
            None => {
                let content = self.host.content(device).await?;
                let (filesystem, format) =
                    stage::filesystem(device, &content, wanted, marks::is_used(&volume))?;
                if let Some(format) = format {
                    self.host.run(&format).await?;
                }
                self.cluster.edit(volume, |volume| Ok(marks::used(volume))).await?;
                self.host.run(&command::make_folder(path)).await?;
                self.host.run(&stage::mount(device, filesystem, options, path)).await?;
                filesystem
            }
        };
        // A copy may be larger than its source, and no NodeExpandVolume comes for that.
        if is_copy && self.host.table().await?.at(path).is_some_and(|mount| !mount.is_read_only()) {
            self.host.run(&command::grow(filesystem, &device.path, path)).await?;
        }
        Ok(())
    }

    pub(super) async fn unstage(
        &self,
        request: &csi::NodeUnstageVolumeRequest,
    ) -> Outcome<csi::NodeUnstageVolumeResponse> {
        let id = required("volume_id", &request.volume_id)?;
        let path = absolute_path(STAGING, &request.staging_target_path)?;
        let device_path = self.device_path_if_any(id).await?;
        let Sight { device, table, paths: [path] } = self.host.look(device_path.as_deref(), [path]).await?;
        let file = format!("{path}/{STAGED_DEVICE}");
        if let Some(device) =
            device.as_ref().filter(|device| table.at(&file).is_some_and(|it| device.is_in(it)))
        {
            // A read-only publication has set the flag, which would outlast it.
            self.host.run(&command::set_read_only(&device.path, false)).await?;
        }
        self.unmount(&table, device.as_ref(), &path).await?;
        self.unmount(&table, device.as_ref(), &file).await?;
        // The kubelet removes the folder, but only if it is empty.
        self.host.run(&command::remove(&file)).await?;
        self.release(id).await?;
        Ok(csi::NodeUnstageVolumeResponse {})
    }
}

fn inactive(volume: &LVMLogicalVolume, device_path: &str) -> Failure {
    let cause = match volume.progress() {
        Progress::Failed(cause) => cause,
        _ => "the node's agent has not activated it yet".into(),
    };
    volume.failure(Code::FailedPrecondition, &format!("there is no {device_path}: {cause}"))
}
