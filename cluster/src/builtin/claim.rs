//! PersistentVolumeClaims and PersistentVolumes.

use std::sync::Arc;

use headroom_ledger::Id;
use headroom_ledger::facts::{Claim, DataSource, Fact, PersistentVolume};

use super::volume_snapshot::snapshot_link;
use crate::error::ObjectError;
use crate::kind::{CORE, Context, Facts, Kind, Resource, Stage};
use crate::lenient::{Quantity, Text};
use crate::metadata::{ANNOTATIONS, Metadata};
use crate::provisioners::PUBLISHED_CAPACITY_LAG;
use crate::selector::NodeSelector;
use crate::shape::{Shape, Shaped, object_fields};

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const PROVISIONER: [&str; 2] =
    ["volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner"];
/// Kubernetes still honours it, ahead of `spec.storageClassName`.
const LEGACY_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

/// PersistentVolumeClaims.
pub static CLAIMS: Kind = Kind {
    namespaced: true,
    ..Kind::of::<ClaimObject>(CORE, "PersistentVolumeClaim", "persistentvolumeclaims")
};

/// PersistentVolumes.
pub static PERSISTENT_VOLUMES: Kind = Kind {
    stage: Stage::Volumes,
    ..Kind::of::<PersistentVolumeObject>(CORE, "PersistentVolume", "persistentvolumes")
};

object_fields! {
    struct ClaimObject { metadata = "metadata": Metadata, spec = "spec": ClaimSpec }
    struct ClaimSpec {
        class = "storageClassName": Text,
        volume = "volumeName": Text,
        mode = "volumeMode": String,
        resources = "resources": Resources,
        data_source = "dataSource": Option<Reference>,
        data_source_reference = "dataSourceRef": Option<Reference>,
    }
    struct Resources { requests = "requests": Storage }
    struct Storage { storage = "storage": Quantity }
    struct Reference { kind = "kind": String, name = "name": Text, namespace = "namespace": Text }

    struct PersistentVolumeObject { metadata = "metadata": Metadata, spec = "spec": VolumeSpec }
    struct VolumeSpec { capacity = "capacity": Storage, csi = "csi": Csi, affinity = "nodeAffinity": Affinity }
    struct Csi { driver = "driver": String }
    struct Affinity { required = "required": Option<NodeSelector> }
}

/// What is read of a claim apart from which claim it is, and so also of a template for claims.
pub(crate) fn claim_template_shape() -> Shape {
    Shape::default()
        .with(&["spec"], ClaimSpec::shape())
        .with(ANNOTATIONS, Shape::keys(&[SELECTED_NODE, LEGACY_CLASS]))
        .with(ANNOTATIONS, Shape::keys(&PROVISIONER))
}

impl Resource for ClaimObject {
    fn facts(self, context: &Context<'_>) -> Result<Facts, ObjectError> {
        let Self { metadata, spec } = self;
        if spec.resources.requests.storage.0 < 0 {
            return Err(ObjectError::NegativeRequest);
        }
        let name = format!("{}/{}", metadata.namespace(), &*metadata.name);
        let source = spec.data_source_reference.as_ref().or(spec.data_source.as_ref()).and_then(|source| {
            let namespace =
                if source.namespace.is_empty() { metadata.namespace() } else { &source.namespace };
            let id = Id::namespaced(namespace, &source.name);
            match source.kind.as_str() {
                "PersistentVolumeClaim" => Some(DataSource::Claim(id)),
                "VolumeSnapshot" => Some(DataSource::Link(snapshot_link(id))),
                // A populator fills an ordinary new volume.
                _ => None,
            }
        });
        let provisioner = PROVISIONER.iter().find_map(|key| metadata.annotation(key));
        let class = metadata.annotation(LEGACY_CLASS).unwrap_or(&spec.class);
        let claim = Claim {
            own_volume: Id::joined(&["pvc-", if metadata.uid.is_empty() { &name } else { &metadata.uid }]),
            name: name.into(),
            bound_to: (!spec.volume.is_empty()).then(|| (*spec.volume).into()),
            class: (!class.is_empty()).then(|| class.into()),
            provider: context.drivers.provider(provisioner.unwrap_or_default()),
            request: spec.resources.requests.storage.0,
            block_mode: spec.mode == "Block",
            selected_node: metadata.annotation(SELECTED_NODE).map(Arc::from),
            deleting: metadata.deletion.is_some(),
            source: source.map(Box::new),
        };
        Ok(vec![(context.id, Fact::Claim(Some(claim)))])
    }

    fn removal(context: &Context<'_>) -> Facts {
        vec![(context.id, Fact::Claim(None))]
    }

    fn fields_read() -> Shape {
        Self::shape().with(&[], claim_template_shape())
    }
}

impl Resource for PersistentVolumeObject {
    fn facts(self, context: &Context<'_>) -> Result<Facts, ObjectError> {
        let Self { metadata, spec } = self;
        let volume = PersistentVolume {
            provider: context.drivers.provider(&spec.csi.driver),
            capacity: spec.capacity.storage.0.max(0),
            affinity: spec.affinity.required.map(|required| Arc::new(required.selector())),
            recent: context.is_recent(&metadata, PUBLISHED_CAPACITY_LAG),
        };
        Ok(vec![(context.id, Fact::Binding(Some(volume)))])
    }

    fn removal(context: &Context<'_>) -> Facts {
        vec![(context.id, Fact::Binding(None))]
    }
}
