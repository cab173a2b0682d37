//! The LVMLogicalVolumeSnapshot that a CreateSnapshot asks for.

use bpfman_csi::v1::{CreateSnapshotRequest, Snapshot};
use headroom_cluster::resources::{LVMLogicalVolumeSnapshot, LVMLogicalVolumeSnapshotSpec};
use kube::ResourceExt;
use tonic::Code;

use super::progress::{Progress, Reported};
use super::volume::Source;
use super::{marks, request};
use crate::failure::{Failure, Outcome};

/// Returns the snapshot's ID.
pub fn read(request: &CreateSnapshotRequest) -> Outcome<String> {
    let name = request::required("name", &request.name)?;
    request::required("source_volume_id", &request.source_volume_id)?;
    match request.parameters.keys().filter(|key| !key.starts_with("csi.storage.k8s.io/")).min() {
        Some(key) => Err(Failure::invalid(format!("parameter {key:?} is not known; a snapshot takes none"))),
        None => Ok(marks::id_for(marks::SNAPSHOT_PREFIX, name)),
    }
}

pub fn resource(id: &str, volume: &str, source: &Source) -> LVMLogicalVolumeSnapshot {
    let place = [(marks::GROUP, source.group.as_str()), (marks::THIN_POOL, &source.thin_pool)];
    let spec = LVMLogicalVolumeSnapshotSpec {
        // LVM reserves the names that begin with "snapshot".
        snapshot_name: Some(id.replacen(marks::SNAPSHOT_PREFIX, "snap-", 1)),
        lvm_logical_volume_name: volume.into(),
    };
    LVMLogicalVolumeSnapshot { metadata: marks::metadata(id, &place, source.is_used), spec, status: None }
}

/// Fails unless a resource that has the wanted name is the wanted snapshot.
pub fn check_same(found: &LVMLogicalVolumeSnapshot, volume: &str) -> Outcome {
    if marks::is_own(found) && found.spec.lvm_logical_volume_name == volume {
        Ok(())
    } else {
        Err(found.failure(
            Code::AlreadyExists,
            &format!("it exists, and is not this driver's snapshot of {volume}"),
        ))
    }
}

/// The snapshot as CSI describes it.
pub fn describe(snapshot: &LVMLogicalVolumeSnapshot) -> Snapshot {
    let seconds = snapshot.creation_timestamp().map_or(0, |time| time.0.as_second());
    Snapshot {
        snapshot_id: snapshot.name_any(),
        source_volume_id: snapshot.spec.lvm_logical_volume_name.clone(),
        size_bytes: snapshot.made_bytes().unwrap_or(0),
        creation_time: Some(prost_types::Timestamp { seconds, nanos: 0 }),
        ready_to_use: snapshot.progress() == Progress::Done,
        ..Snapshot::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{assert_has, source};

    #[test]
    fn a_snapshot_remembers_its_pool_and_has_a_name_that_lvm_accepts() {
        let mut snapshot = resource("snapshot-1", "pvc-1", &source("g", "p"));
        assert_eq!(snapshot.spec.snapshot_name.as_deref(), Some("snap-1"));
        assert_has(Source::of_snapshot(&snapshot), "Unavailable");
        snapshot.status.get_or_insert_default().size = "2Gi".into();
        assert_eq!(
            format!("{:?}", Source::of_snapshot(&snapshot).unwrap()),
            format!("{:?}", source("g", "p"))
        );
        assert_eq!(check_same(&snapshot, "pvc-1"), Ok(()));
        assert_has(check_same(&snapshot, "pvc-2"), "AlreadyExists");
    }
}
