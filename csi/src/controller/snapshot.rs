//! CreateSnapshot.

use bpfman_csi::v1::{CreateSnapshotRequest, CreateSnapshotResponse};
use headroom_cluster::resources::LVMLogicalVolumeSnapshot;
use kube::api::PostParams;

use super::Service;
use crate::cluster::in_time;
use crate::failure::Outcome;
use crate::plan::volume::Source;
use crate::plan::{marks, snapshot};

impl Service {
    pub(super) async fn snapshot(&self, request: &CreateSnapshotRequest) -> Outcome<CreateSnapshotResponse> {
        let (id, volume) = (snapshot::read(request)?, &request.source_volume_id);
        let mut found = self.cluster.find::<LVMLogicalVolumeSnapshot>(&id).await?;
        found.iter().try_for_each(|found| snapshot::check_same(found, volume))?;
        if let Some(leaving) = found.take_if(|found| marks::is_deleted(found)) {
            self.withdraw(leaving).await?;
        }
        let resource = match found {
            Some(found) => found,
            None => {
                let source = Source::of_volume(&self.cluster.get(volume).await?)?;
                let resource = snapshot::resource(&id, volume, &source);
                in_time(self.cluster.api().create(&PostParams::default(), &resource)).await?
            }
        };
        Ok(CreateSnapshotResponse { snapshot: Some(snapshot::describe(&self.until_made(resource).await?)) })
    }
}
