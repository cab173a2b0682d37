//! PersistentVolumeClaims and PersistentVolumes.

use std::sync::Arc;

use headroom_ledger::Id;
use headroom_ledger::facts::{Binding, Claim, Fact, Source};

use super::CORE;
use super::snapshot::snapshot_link;
use crate::drivers::capacity::REPORT_LAG;
use crate::kind::{Context, Facts, Kind, Stage, parse};
use crate::lenient;
use crate::lenient::{Quantity, Text};
use crate::metadata::Metadata;
use crate::selector::NodeSelector;

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const PROVISIONER: [&str; 2] =
    ["volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner"];
/// Kubernetes still honours it, ahead of `spec.storageClassName`.
const LEGACY_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

pub static CLAIMS: Kind = Kind {
    namespaced: true,
    ..Kind::new(CORE, ("PersistentVolumeClaim", "persistentvolumeclaims"), claim, |it| {
        vec![(it.id, Fact::Claim(None))]
    })
};

pub static PERSISTENT_VOLUMES: Kind = Kind {
    stage: Stage::Volumes,
    ..Kind::new(CORE, ("PersistentVolume", "persistentvolumes"), binding, |it| {
        vec![(it.id, Fact::Binding(None))]
    })
};

lenient! {
    struct ClaimObject { metadata = "metadata": Metadata, spec = "spec": ClaimSpec }
    struct ClaimSpec {
        class = "storageClassName": Text,
        volume = "volumeName": Text,
        mode = "volumeMode": String,
        resources = "resources": Resources,
        source = "dataSource": Option<Reference>,
        source_reference = "dataSourceRef": Option<Reference>,
    }
    struct Resources { requests = "requests": Storage }
    struct Storage { storage = "storage": Quantity }
    struct Reference { kind = "kind": String, name = "name": Text, namespace = "namespace": Text }

    struct VolumeObject { metadata = "metadata": Metadata, spec = "spec": VolumeSpec }
    struct VolumeSpec { capacity = "capacity": Storage, csi = "csi": Csi, affinity = "nodeAffinity": Affinity }
    struct Csi { driver = "driver": String }
    struct Affinity { required = "required": Option<NodeSelector> }
}

fn claim(context: &Context<'_>, json: &str) -> Result<Facts, String> {
    let ClaimObject { metadata, spec } = parse(json)?;
    if spec.resources.requests.storage.0 < 0 {
        return Err("spec: resources: requests: storage: it is negative".into());
    }
    let name = format!("{}/{}", metadata.namespace(), &*metadata.name);
    let source = spec.source_reference.as_ref().or(spec.source.as_ref()).and_then(|source| {
        let namespace = if source.namespace.is_empty() { metadata.namespace() } else { &source.namespace };
        let id = Id::namespaced(namespace, &source.name);
        match source.kind.as_str() {
            "PersistentVolumeClaim" => Some(Source::Claim(id)),
            "VolumeSnapshot" => Some(Source::Link(snapshot_link(id))),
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

fn binding(context: &Context<'_>, json: &str) -> Result<Facts, String> {
    let VolumeObject { metadata, spec } = parse(json)?;
    let binding = Binding {
        provider: context.drivers.provider(&spec.csi.driver),
        capacity: spec.capacity.storage.0.max(0),
        affinity: spec.affinity.required.map(|required| Arc::new(required.selector())),
        recent: context.is_recent(&metadata, REPORT_LAG),
    };
    Ok(vec![(context.id, Fact::Binding(Some(binding)))])
}
