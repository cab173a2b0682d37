//! PersistentVolumeClaims.

use headroom_ledger::Id;
use headroom_ledger::details::{ClaimDetails, Details, Resize, Terms};
use headroom_ledger::facts::{Claim, DataSource, Fact};

use super::volume_snapshot::snapshot_link;
use crate::error::ObjectError;
use crate::kind::{CORE, Context, Facts, Kind, Resource};
use crate::lenient::{Quantity, Text};
use crate::metadata::{ANNOTATIONS, Metadata};
use crate::names::reference;
use crate::selector::LabelSelector;
use crate::shape::{Shape, Shaped, object_fields};

pub(crate) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const PROVISIONER: [&str; 2] =
    ["volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner"];
/// Kubernetes still honours it, ahead of `spec.storageClassName`.
pub(crate) const LEGACY_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

const ACCESS_MODES: [&str; 4] = ["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"];

/// A prime claim is named after the UID of the claim that it fills: by lib-volume-populator and CDI's imports, and by
/// CDI's clones. Those of another namespace can have no owner.
const PRIME_PREFIXES: [&str; 2] = ["prime-", "tmp-pvc-"];

/// The last two are the names that the first two had before Kubernetes 1.31.
const INFEASIBLE: [&str; 4] =
    ["ControllerResizeInfeasible", "NodeResizeInfeasible", "ControllerResizeFailed", "NodeResizeFailed"];

/// PersistentVolumeClaims.
pub static CLAIMS: Kind = Kind {
    namespaced: true,
    ..Kind::of::<ClaimObject>(CORE, "PersistentVolumeClaim", "persistentvolumeclaims")
};

object_fields! {
    pub(crate) struct ClaimObject { metadata = "metadata": Metadata, spec = "spec": ClaimSpec, status = "status": Status }
    pub(crate) struct ClaimSpec {
        class = "storageClassName": Text,
        volume = "volumeName": Text,
        mode = "volumeMode": String,
        access_modes = "accessModes": Vec<String>,
        attributes_class = "volumeAttributesClassName": Text,
        selector = "selector": Option<LabelSelector>,
        resources = "resources": Resources,
        data_source = "dataSource": Option<Reference>,
        data_source_reference = "dataSourceRef": Option<Reference>,
    }
    pub(crate) struct Resources { requests = "requests": Storage }
    pub(crate) struct Storage { storage = "storage": Quantity }
    pub(crate) struct Reference { kind = "kind": String, name = "name": Text, namespace = "namespace": Text }
    pub(crate) struct Status {
        phase = "phase": String,
        capacity = "capacity": Storage,
        allocated = "allocatedResources": Storage,
        resize = "allocatedResourceStatuses": ResizeStatus,
    }
    pub(crate) struct ResizeStatus { storage = "storage": String }
}

/// The name that a provisioner gives the volume of the claim with this UID.
pub(super) fn own_volume(uid: &str) -> Id {
    Id::joined(&["pvc-", uid])
}

pub(super) fn terms(access_modes: &[String], attributes_class: &str) -> Terms {
    let bit =
        |mode: &String| ACCESS_MODES.iter().position(|known| known == mode).unwrap_or(ACCESS_MODES.len());
    Terms {
        access_modes: access_modes.iter().fold(0, |bits, mode| bits | 1 << bit(mode)),
        attributes_class: (!attributes_class.is_empty()).then(|| Id::of(attributes_class)),
    }
}

/// What is read of a claim apart from which claim it is, and so also of a template for claims.
pub(crate) fn claim_template_shape() -> Shape {
    Shape::default()
        .with(&["spec"], ClaimSpec::shape())
        .with(&["spec", "selector", "matchLabels"], Shape::all_keys())
        .with(ANNOTATIONS, Shape::keys(&[SELECTED_NODE, LEGACY_CLASS]))
        .with(ANNOTATIONS, Shape::keys(&PROVISIONER))
}

impl ClaimObject {
    fn data_source(&self) -> Option<&Reference> {
        self.spec.data_source_reference.as_ref().or(self.spec.data_source.as_ref())
    }

    /// `None` also for a source that a populator reads: that fills an ordinary new volume.
    fn source_to_copy(&self) -> Option<DataSource> {
        let source = self.data_source()?;
        let namespace =
            if source.namespace.is_empty() { self.metadata.namespace() } else { &source.namespace };
        let id = Id::namespaced(namespace, &source.name);
        match source.kind.as_str() {
            "PersistentVolumeClaim" => Some(DataSource::Claim(id)),
            "VolumeSnapshot" => Some(DataSource::Link(snapshot_link(id))),
            _ => None,
        }
    }

    fn details(&self) -> Result<ClaimDetails, ObjectError> {
        let Self { metadata, spec, status } = self;
        let owner = metadata.owners.iter().find(|owner| owner.kind == CLAIMS.name).map(|owner| &*owner.uid);
        let named_after = PRIME_PREFIXES.iter().find_map(|prefix| metadata.name.strip_prefix(prefix));
        let mut details =
            ClaimDetails { fills: owner.or(named_after).map(own_volume), ..ClaimDetails::default() };
        if spec.volume.is_empty() {
            details.terms = terms(&spec.access_modes, &spec.attributes_class);
            details.selector = spec
                .selector
                .as_ref()
                .map(LabelSelector::selector)
                .transpose()
                .map_err(ObjectError::Selector)?
                .map(Into::into);
            details.is_populated = self.data_source().is_some() && self.source_to_copy().is_none();
        } else {
            // A manifest has no phase, and then means a claim that is bound.
            details.only_names_volume = matches!(status.phase.as_str(), "Pending" | "Lost");
            details.resize = self.unfinished_resize();
        }
        Ok(details)
    }

    fn unfinished_resize(&self) -> Option<Resize> {
        let (request, status) = (self.spec.resources.requests.storage.0, &self.status);
        let (reached, allocated) =
            (status.capacity.storage.if_positive(), status.allocated.storage.if_positive());
        let is_infeasible = INFEASIBLE.contains(&status.resize.storage.as_str());
        let is_unfinished =
            is_infeasible || reached.is_none_or(|reached| request.max(allocated.unwrap_or(0)) > reached);
        // The request was lowered in mid-resize, so it does not tell what the volume has grown to.
        let exceeds_request = allocated.is_some_and(|allocated| allocated > request);
        (is_unfinished || exceeds_request).then_some(Resize { reached, allocated, is_infeasible })
    }
}

impl Resource for ClaimObject {
    fn facts(self, context: &Context<'_>) -> Result<Facts, ObjectError> {
        let Self { metadata, spec, .. } = &self;
        if spec.resources.requests.storage.0 < 0 {
            return Err(ObjectError::NegativeRequest);
        }
        let name = format!("{}/{}", metadata.namespace(), &*metadata.name);
        let provisioner = PROVISIONER.iter().find_map(|key| metadata.annotation(key));
        let class = metadata.annotation(LEGACY_CLASS).unwrap_or(&spec.class);
        let claim = Claim {
            own_volume: own_volume(if metadata.uid.is_empty() { &name } else { &metadata.uid }),
            name: name.into(),
            bound_to: (!spec.volume.is_empty()).then(|| (*reference(&spec.volume)).into()),
            class: (!class.is_empty()).then(|| reference(class).into()),
            provider: context.drivers.provider(provisioner.unwrap_or_default()),
            request: spec.resources.requests.storage.0,
            block_mode: spec.mode == "Block",
            selected_node: metadata.annotation(SELECTED_NODE).map(|name| reference(name).into()),
            deleting: metadata.deletion.is_some(),
            source: self.source_to_copy().map(Box::new),
        };
        let details = Some(self.details()?).filter(|details| *details != ClaimDetails::default());
        Ok(vec![
            (context.id, Fact::Details(Details::Claim(details.map(Box::new)))),
            (context.id, Fact::Claim(Some(claim))),
        ])
    }

    fn removal(context: &Context<'_>) -> Facts {
        vec![(context.id, Fact::Claim(None))]
    }

    fn fields_read() -> Shape {
        Self::shape().with(&[], claim_template_shape())
    }
}
