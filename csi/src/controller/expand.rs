//! ControllerExpandVolume.

use bpfman_csi::v1::volume_capability::AccessType;
use bpfman_csi::v1::{ControllerExpandVolumeRequest, ControllerExpandVolumeResponse};
use headroom_cluster::resources::LVMLogicalVolume;
use tonic::Code;

use super::Service;
use crate::failure::{Failure, Outcome};
use crate::plan::progress::{Progress, Reported};
use crate::plan::request::{Sizes, required};
use crate::plan::{growth, placement};

impl Service {
    pub(super) async fn expand(
        &self,
        request: &ControllerExpandVolumeRequest,
    ) -> Outcome<ControllerExpandVolumeResponse> {
        let id = required("volume_id", &request.volume_id)?;
        let range =
            request.capacity_range.as_ref().ok_or_else(|| Failure::invalid("capacity_range is required"))?;
        let sizes = Sizes::read(Some(range))?;
        let volume = self.cluster.get(id).await?;
        let extent = placement::extent_of(&self.cluster.group_of(&volume).await?);
        let asked = self.cluster.edit(volume, |volume| growth::request(volume, sizes, extent)).await?;
        let capacity_bytes = self.until_grown(asked, sizes).await?;
        let form = request.volume_capability.as_ref().and_then(|capability| capability.access_type.as_ref());
        let node_expansion_required = !matches!(form, Some(AccessType::Block(_)));
        Ok(ControllerExpandVolumeResponse { capacity_bytes, node_expansion_required })
    }

    async fn until_grown(&self, volume: LVMLogicalVolume, sizes: Sizes) -> Outcome<i64> {
        let vanished = volume.failure(Code::NotFound, "it was deleted while it was being grown");
        let is_over =
            |found: &LVMLogicalVolume| found.made_bytes() >= Some(sizes.least) || found.is_settled();
        let volume = self.cluster.until(volume, is_over).await?.ok_or(vanished)?;
        let bytes = volume.made_bytes().unwrap_or(0);
        match volume.progress() {
            _ if bytes >= sizes.least => Ok(bytes),
            Progress::Done => Err(volume.failure(Code::Aborted, "its size was changed by someone else")),
            Progress::Awaited(cause) => Err(volume.failure(Code::DeadlineExceeded, &cause)),
            Progress::Failed(cause) => Err(volume.failure(Code::Unavailable, &cause)),
            Progress::NoSpace(cause) => {
                // Left in the spec, the size would be taken as soon as it is free, whoever that was promised to.
                let volume =
                    self.cluster.edit(volume, |volume| Ok(volume.made_bytes().map(growth::resize))).await?;
                // Only after this code does Kubernetes let the user ask for less. It still tries again, slowly.
                Err(volume.failure(Code::OutOfRange, &cause))
            }
        }
    }
}
