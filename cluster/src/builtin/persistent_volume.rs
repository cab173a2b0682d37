//! PersistentVolumes.

use std::sync::Arc;

use headroom_ledger::Id;
use headroom_ledger::details::{Bindable, ClaimReference, Details, Unbound};
use headroom_ledger::facts::{Fact, PersistentVolume};

use super::claim::{LEGACY_CLASS, Storage, own_volume, terms};
use crate::error::ObjectError;
use crate::kind::{CORE, Context, Facts, Kind, Resource, Stage};
use crate::lenient::Text;
use crate::metadata::{ANNOTATIONS, LABELS, Metadata, or_default_namespace};
use crate::provisioners::PUBLISHED_CAPACITY_LAG;
use crate::selector::NodeSelector;
use crate::shape::{Shape, Shaped, object_fields};

/// PersistentVolumes.
pub static PERSISTENT_VOLUMES: Kind =
    Kind { stage: Stage::Volumes, ..Kind::of::<VolumeObject>(CORE, "PersistentVolume", "persistentvolumes") };

object_fields! {
    pub(crate) struct VolumeObject { metadata = "metadata": Metadata, spec = "spec": Spec, status = "status": Status }
    pub(crate) struct Spec {
        capacity = "capacity": Storage,
        csi = "csi": Csi,
        affinity = "nodeAffinity": Affinity,
        class = "storageClassName": Text,
        mode = "volumeMode": String,
        access_modes = "accessModes": Vec<String>,
        attributes_class = "volumeAttributesClassName": Text,
        reclaim_policy = "persistentVolumeReclaimPolicy": String,
        claim = "claimRef": Option<Reference>,
    }
    pub(crate) struct Csi { driver = "driver": String }
    pub(crate) struct Affinity { required = "required": Option<NodeSelector> }
    pub(crate) struct Reference { namespace = "namespace": Text, name = "name": Text, uid = "uid": Text }
    pub(crate) struct Status { phase = "phase": String, phase_since = "lastPhaseTransitionTime": String }
}

impl VolumeObject {
    fn class(&self) -> &str {
        self.metadata.annotation(LEGACY_CLASS).unwrap_or(&self.spec.class)
    }

    /// `None` unless it was made for a claim that it is not bound to.
    fn unbound(&self) -> Option<Unbound> {
        let Self { spec, status, .. } = self;
        let is_for_claim = spec.claim.as_ref().is_some_and(|claim| !claim.uid.is_empty());
        (is_for_claim && !matches!(&*status.phase, "Bound" | "Available")).then(|| Unbound {
            class: Id::of(self.class()),
            is_leaving: status.phase == "Released" && spec.reclaim_policy == "Delete",
        })
    }

    /// `None` unless kube-scheduler could give it to a claim that has a class.
    fn bindable(&self) -> Option<Bindable> {
        let Self { metadata, spec, status } = self;
        let class = self.class();
        if status.phase != "Available" || metadata.deletion.is_some() || class.is_empty() {
            return None;
        }
        Some(Bindable {
            name: (*metadata.name).into(),
            class: Id::of(class),
            block_mode: spec.mode == "Block",
            terms: terms(&spec.access_modes, &spec.attributes_class),
            labels: metadata.labels.iter().collect(),
            kept_for: spec.claim.as_ref().map(|claim| ClaimReference {
                claim: Id::namespaced(or_default_namespace(&claim.namespace), &claim.name),
                own_volume: (!claim.uid.is_empty()).then(|| own_volume(&claim.uid)),
            }),
        })
    }
}

impl Resource for VolumeObject {
    fn facts(self, context: &Context<'_>) -> Result<Facts, ObjectError> {
        let mut facts = Facts::new();
        if let Some(bindable) = self.bindable() {
            facts.push((context.id, Fact::Details(Details::Bindable(Box::new(bindable)))));
        }
        if let Some(unbound) = self.unbound() {
            facts.push((context.id, Fact::Details(Details::Unbound(unbound))));
            let released = context.age(&self.status.phase_since).filter(|_| unbound.is_leaving);
            facts.extend(released.map(|ago| (context.id, Fact::Details(Details::Released(ago)))));
        }
        let Self { metadata, spec, .. } = self;
        let volume = PersistentVolume {
            provider: context.drivers.provider(&spec.csi.driver),
            capacity: spec.capacity.storage.0.max(0),
            affinity: spec.affinity.required.map(|required| Arc::new(required.selector())),
            recent: context.is_recent(&metadata, PUBLISHED_CAPACITY_LAG),
        };
        facts.push((context.id, Fact::Binding(Some(volume))));
        Ok(facts)
    }

    fn removal(context: &Context<'_>) -> Facts {
        vec![(context.id, Fact::Binding(None))]
    }

    fn fields_read() -> Shape {
        // Any label may be one that a claim selects by.
        Self::shape().with(LABELS, Shape::all_keys()).with(ANNOTATIONS, Shape::keys(&[LEGACY_CLASS]))
    }
}
