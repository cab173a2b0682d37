//! The LVMLogicalVolume that a CreateVolume asks for, and what to do about one that is there already.

use bpfman_csi::v1::volume_content_source::{self as content, SnapshotSource};
use bpfman_csi::v1::{self as csi, CreateVolumeRequest};
use headroom_cluster::csi_class::{DEFAULT_BYTES, Parameters};
use headroom_cluster::quantity;
use headroom_cluster::resources::{
    LVMLogicalVolume, LVMLogicalVolumeSnapshot, LVMLogicalVolumeSpec, LVMVolumeGroup, SourceKind,
    ThinOptions, VolumeSource, VolumeType, ZEROED_ANNOTATION,
};
use kube::ResourceExt;
use tonic::Code;

use super::marks;
use super::placement::{self, DEFAULT_EXTENT, Nodes};
use super::progress::Reported;
use super::request::{self, Access, Sizes};
use crate::failure::{Failure, Outcome};

/// The provisioner adds these with `--extra-create-metadata`.
const CLAIM_NAMESPACE: &str = "csi.storage.k8s.io/pvc/namespace";
const CLAIM_NAME: &str = "csi.storage.k8s.io/pvc/name";

#[derive(Debug)]
pub struct Wanted {
    pub id: String,
    pub parameters: Parameters,
    pub sizes: Sizes,
    /// Below it, the filesystem cannot be made.
    minimum_bytes: i64,
    pub source: Option<VolumeSource>,
    /// Its namespace and name.
    pub claim: Option<(String, String)>,
}

/// The thin volume or snapshot that is copied.
#[derive(Debug, Clone)]
pub struct Source {
    pub group: String,
    pub thin_pool: String,
    pub bytes: i64,
    pub is_used: bool,
}

/// What to do about a resource that has the wanted name.
#[derive(Debug, PartialEq)]
pub enum Existing {
    Keep,
    /// It is on its way out, or will not be made where it is. Nobody has been given it.
    Replace,
}

impl Wanted {
    pub fn read(request: &CreateVolumeRequest) -> Outcome<Self> {
        let id = marks::id_for(marks::VOLUME_PREFIX, request::required("name", &request.name)?);
        let accesses = Access::read_all(&request.volume_capabilities)?;
        if let Some(key) = request.mutable_parameters.keys().min() {
            return Err(Failure::invalid(format!(
                "parameter {key:?}: a VolumeAttributesClass is not supported"
            )));
        }
        let source = request.volume_content_source.as_ref().map(|source| match source.r#type.clone() {
            Some(content::Type::Volume(volume)) => Ok((SourceKind::LVMLogicalVolume, volume.volume_id)),
            Some(content::Type::Snapshot(it)) => Ok((SourceKind::LVMLogicalVolumeSnapshot, it.snapshot_id)),
            None => Err(Failure::invalid("volume_content_source names neither a volume nor a snapshot")),
        });
        let parameter = |key: &str| request.parameters.get(key).cloned();
        Ok(Self {
            id,
            parameters: request::parameters(&request.parameters)?,
            sizes: Sizes::read(request.capacity_range.as_ref())?,
            minimum_bytes: accesses.iter().map(Access::minimum_bytes).max().unwrap_or(0),
            source: source.transpose()?.map(|(kind, name)| VolumeSource { kind, name }),
            claim: parameter(CLAIM_NAMESPACE).zip(parameter(CLAIM_NAME)),
        })
    }

    /// Before rounding to extents.
    pub fn bytes(&self, source: Option<&Source>) -> i64 {
        let asked = match (self.sizes.least, source) {
            (least, Some(source)) => least.max(source.bytes),
            (0, None) => DEFAULT_BYTES.min(self.sizes.most / DEFAULT_EXTENT * DEFAULT_EXTENT),
            (least, None) => least,
        };
        asked.max(self.minimum_bytes).max(1)
    }

    pub fn resource(&self, group: &LVMVolumeGroup, source: Option<&Source>) -> Outcome<LVMLogicalVolume> {
        let bytes = self.bytes(source);
        self.sizes.check_rounded(bytes, placement::extent_of(group))?;
        let thin = self.parameters.thin_pool.clone().map(|pool_name| ThinOptions { pool_name });
        let spec = LVMLogicalVolumeSpec {
            lv_name: self.id.clone(),
            type_: if thin.is_some() { VolumeType::Thin } else { VolumeType::Thick },
            size: quantity::format(bytes).as_str().into(),
            lvm_volume_group_name: group.name_any(),
            volume_cleanup: None,
            thin,
            thick: None,
            source: self.source.clone(),
        };
        let is_used = source.is_some_and(|source| source.is_used);
        let metadata = marks::metadata(&self.id, &[(ZEROED_ANNOTATION, "true")], is_used);
        Ok(LVMLogicalVolume { metadata, spec, status: None })
    }

    pub fn judge(
        &self,
        found: &LVMLogicalVolume,
        group: Option<&LVMVolumeGroup>,
        nodes: &Nodes,
    ) -> Outcome<Existing> {
        let differs = |how: &str| Err(found.failure(Code::AlreadyExists, &format!("it exists, and {how}")));
        if !marks::is_own(found) {
            return differs("this driver did not make it");
        }
        if marks::is_deleted(found) {
            return Ok(Existing::Replace);
        }
        let thin_pool = found.spec.thin.as_ref().map(|thin| thin.pool_name.as_str());
        let bytes = found.made_bytes().or_else(|| quantity::parse(&found.spec.size.to_string()).ok());
        let group = group.filter(|group| nodes.allow(placement::node_of(group)));
        if thin_pool != self.parameters.thin_pool.as_deref() {
            differs("has another thinPool")
        } else if found.spec.source != self.source {
            differs("has another source")
        } else if !bytes.is_some_and(|bytes| self.sizes.contains(bytes)) {
            differs("has another size")
        } else if found.made_bytes().is_some() {
            group.map_or_else(|| differs(&format!("is not {}", nodes.place())), |_| Ok(Existing::Keep))
        } else if group.is_some_and(|group| placement::is_ready(group, thin_pool)) {
            Ok(Existing::Keep)
        } else {
            Ok(Existing::Replace)
        }
    }
}

impl Source {
    pub fn of_volume(volume: &LVMLogicalVolume) -> Outcome<Self> {
        let thick = || {
            volume.failure(Code::InvalidArgument, "only a volume of a class with a thinPool can be copied")
        };
        let thin_pool = volume.spec.thin.as_ref().ok_or_else(thick)?.pool_name.clone();
        let group = volume.spec.lvm_volume_group_name.clone();
        Ok(Self { group, thin_pool, bytes: copyable_bytes(volume)?, is_used: marks::is_used(volume) })
    }

    pub fn of_snapshot(snapshot: &LVMLogicalVolumeSnapshot) -> Outcome<Self> {
        let annotation = |key: &str| {
            let missing =
                || snapshot.failure(Code::InvalidArgument, &format!("it lacks the annotation {key}"));
            snapshot.annotations().get(key).cloned().ok_or_else(missing)
        };
        let (group, thin_pool) = (annotation(marks::GROUP)?, annotation(marks::THIN_POOL)?);
        Ok(Self { group, thin_pool, bytes: copyable_bytes(snapshot)?, is_used: marks::is_used(snapshot) })
    }
}

fn copyable_bytes(source: &impl Reported) -> Outcome<i64> {
    if marks::is_deleted(source) {
        return Err(source.failure(Code::NotFound, "it is being deleted"));
    }
    source.made_bytes().ok_or_else(|| source.failure(Code::Unavailable, "it has not been made yet"))
}

/// The volume as CSI describes it.
pub fn describe(volume: &LVMLogicalVolume, group: Option<&LVMVolumeGroup>) -> csi::Volume {
    let content = |source: VolumeSource| match source.kind {
        SourceKind::LVMLogicalVolume => {
            content::Type::Volume(content::VolumeSource { volume_id: source.name })
        }
        SourceKind::LVMLogicalVolumeSnapshot => {
            content::Type::Snapshot(SnapshotSource { snapshot_id: source.name })
        }
    };
    csi::Volume {
        volume_id: volume.name_any(),
        capacity_bytes: volume.made_bytes().unwrap_or(0),
        content_source: volume
            .spec
            .source
            .clone()
            .map(|it| csi::VolumeContentSource { r#type: Some(content(it)) }),
        accessible_topology: group.map(placement::node_of).map(placement::topology).into_iter().collect(),
        ..csi::Volume::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{GI, MI, assert_has, create_request, llv, lvg, source, wanted};

    #[test]
    fn a_bad_parameter_is_named() {
        for (key, value, expected) in [
            ("thinpool", "p", "thinpool"),
            ("groups", "tier in (fast", "parameter groups"),
            ("thinPool", "", "parameter thinPool"),
            ("thinPool", "--force", "parameter thinPool"),
            ("thinPool", "vg/p", "parameter thinPool"),
        ] {
            let failure = Wanted::read(&create_request(&[(key, value)], 1, 0)).unwrap_err();
            assert_eq!(failure.code, Code::InvalidArgument);
            assert_has(failure, expected);
        }
    }

    #[test]
    fn a_size_follows_the_range_the_filesystem_and_the_source() {
        for (least, limit, source, expected) in [
            (0, 0, None, "1Gi"),
            (0, 99 * MI, None, "96Mi"),
            (1, 0, None, "16Mi"),
            (1_000_000_000, 0, None, "1000000000"),
            (1_000_000_000, 1_000_000_000, None, "OutOfRange"),
            (1, 8 * MI, None, "OutOfRange"),
            (GI, 0, Some(source("g", "p")), "2Gi"),
            (GI, GI, Some(source("g", "p")), "OutOfRange"),
        ] {
            let resource = wanted(&[], least, limit).resource(&lvg("g", "n", json!({})), source.as_ref());
            assert_has(resource.map(|resource| resource.spec.size), expected);
        }
    }

    #[test]
    fn a_repeated_call_keeps_its_volume_and_never_replaces_one_that_was_made() {
        let (here, far) = (lvg("g", "n", json!({})), lvg("g", "far", json!({})));
        let dead = lvg("g", "n", json!({"status": {"phase": "NotReady"}}));
        let made = json!({"status": {"actualSize": "1Gi"}});
        for (patch, group, expected) in [
            (json!({}), Some(&here), "Keep"),
            (json!({}), Some(&far), "Replace"),
            (json!({}), Some(&dead), "Replace"),
            (json!({}), None, "Replace"),
            (json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}), Some(&here), "Replace"),
            (made.clone(), Some(&dead), "Keep"),
            (made.clone(), Some(&far), "is not on the node n"),
            (made, None, "AlreadyExists"),
            (json!({"metadata": {"labels": null}}), None, "did not make it"),
            (json!({"spec": {"size": "512Mi"}}), Some(&here), "another size"),
            (json!({"spec": {"thin": {"poolName": "p"}}}), Some(&here), "another thinPool"),
            (
                json!({"spec": {"source": {"kind": "LVMLogicalVolume", "name": "o"}}}),
                Some(&here),
                "another source",
            ),
        ] {
            assert_has(wanted(&[], GI, 0).judge(&llv(patch), group, &Nodes::Pinned("n".into())), expected);
        }
    }
}
