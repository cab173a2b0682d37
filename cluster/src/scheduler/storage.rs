//! Claims, volumes, classes and the objects of CSI drivers. The ledger reads every field of them that is read here,
//! so a snapshot needs to keep no more.

use headroom_scheduling::{
    Binding, Capacity, Claim, ClaimReference, Class, Driver, Registration, Terms, Volume,
};

use super::pod::if_set;
use super::selectors::{allowed_topologies, label_selector, labels, node_selector};
use crate::builtin::claim::{ClaimObject, LEGACY_CLASS, SELECTED_NODE};
use crate::builtin::node::CsiNode;
use crate::builtin::persistent_volume::VolumeObject;
use crate::drivers::capacity::{self, CsiDriver};
use crate::lenient::{JsonError, parse};
use crate::metadata::{Identity, or_default_namespace};
use crate::provisioners::Drivers;
use crate::storage_class::StorageClass;

const MADE_BY_HAND: &str = "kubernetes.io/no-provisioner";

pub(crate) fn claim_of(json: &str) -> Result<Claim, JsonError> {
    let ClaimObject { metadata, spec, status } = parse(json)?;
    Ok(Claim {
        name: format!("{}/{}", metadata.namespace(), &*metadata.name).into(),
        uid: (*metadata.uid).into(),
        class: if_set(metadata.annotation(LEGACY_CLASS).unwrap_or(&spec.class)),
        request: spec.resources.requests.storage.0,
        selector: spec.selector.as_ref().and_then(label_selector),
        volume: if_set(&spec.volume),
        // A manifest has no phase, and then means a claim that is bound.
        only_names_volume: matches!(status.phase.as_str(), "Pending" | "Lost") && !spec.volume.is_empty(),
        selected_node: metadata.annotation(SELECTED_NODE).map(Into::into),
        deleting: metadata.deletion.is_some(),
        supposed: false,
        terms: Terms {
            access_modes: spec.access_modes,
            block_mode: spec.mode == "Block",
            attributes_class: spec.attributes_class.0,
        },
    })
}

pub(super) fn volume_of(json: &str) -> Result<Volume, JsonError> {
    let VolumeObject { metadata, spec, status } = parse(json)?;
    Ok(Volume {
        name: (*metadata.name).into(),
        labels: labels(&metadata.labels),
        class: if_set(metadata.annotation(LEGACY_CLASS).unwrap_or(&spec.class)),
        driver: if_set(&spec.csi.driver),
        capacity: spec.capacity.storage.0,
        affinity: spec.affinity.required.as_ref().map(node_selector),
        available: status.phase == "Available" && metadata.deletion.is_none(),
        kept_for: spec.claim.map(|claim| ClaimReference {
            name: format!("{}/{}", or_default_namespace(&claim.namespace), &*claim.name).into(),
            uid: (*claim.uid).into(),
        }),
        terms: Terms {
            access_modes: spec.access_modes,
            block_mode: spec.mode == "Block",
            attributes_class: spec.attributes_class.0,
        },
    })
}

pub(crate) fn class_of(json: &str) -> Result<Class, JsonError> {
    let class: StorageClass = parse(json)?;
    Ok(Class {
        name: (*class.metadata.name).into(),
        provisioner: if_set(&class.provisioner).filter(|name| &**name != MADE_BY_HAND),
        is_csi: Drivers::is_native(&class.provisioner),
        binding: if class.is_immediate() { Binding::Immediate } else { Binding::WaitForFirstConsumer },
        allowed_topologies: allowed_topologies(&class.topologies),
    })
}

pub(super) fn driver_of(json: &str) -> Result<Driver, JsonError> {
    let CsiDriver { spec } = parse(json)?;
    Ok(Driver { name: (*Identity::read(json)?.name).into(), publishes_capacity: spec.publishes })
}

pub(super) fn registrations_of(json: &str) -> Result<Vec<Registration>, JsonError> {
    let CsiNode { metadata, spec } = parse(json)?;
    let registrations = spec.drivers.into_iter().map(|driver| Registration {
        node: (*metadata.name).into(),
        driver: driver.name.into(),
        limit: driver.allocatable.count,
    });
    Ok(registrations.collect())
}

/// `None` for one that is for no node, or has no figure.
pub(super) fn capacity_of(json: &str) -> Result<Option<Capacity>, JsonError> {
    let capacity::Capacity { class, topology, capacity, maximum, .. } = parse(json)?;
    let nodes = topology.as_ref().and_then(label_selector);
    let published = nodes.zip(maximum.or(capacity));
    Ok(published.map(|(nodes, size)| Capacity { class: (*class).into(), nodes, largest_volume: size.0 }))
}
