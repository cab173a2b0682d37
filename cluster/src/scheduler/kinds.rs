//! The kinds that a verdict on a whole pod needs, and the fields of each.

use super::events::EventObject;
use super::node::{namespace_shape, node_shape};
use super::pod::pod_shape;
use crate::builtin::class::STORAGE_CLASSES;
use crate::builtin::node::{CSI_NODES, NODES};
use crate::builtin::pod::PODS;
use crate::drivers::capacity::CAPACITIES;
use crate::error::ObjectError;
use crate::kind::{CORE, Context, Facts, Kind, Necessity, Resource};
use crate::quota::{self, LIMIT_RANGES, QUOTAS};
use crate::shape::{Shape, Shaped, object_fields};

pub(super) static NAMESPACES: Kind =
    Kind { necessity: Necessity::Optional, ..Kind::of::<NoFacts>(CORE, "Namespace", "namespaces") };

/// The events in which a driver says why it has made no volume.
pub(super) static FAILURES: Kind = Kind {
    necessity: Necessity::Optional,
    namespaced: true,
    field_selector: "reason=ProvisioningFailed",
    ..Kind::of::<NoFacts>(CORE, "Event", "events")
};

/// A driver that is judged by these cannot do without them. The scheduler's own check is just left unjudged.
static OPTIONAL_CAPACITIES: Kind = Kind { necessity: Necessity::Optional, ..CAPACITIES };

object_fields! {
    /// An object that tells the ledger nothing.
    struct NoFacts { name = "kind": String }
}

impl Resource for NoFacts {
    fn facts(self, _: &Context<'_>) -> Result<Facts, ObjectError> {
        Ok(Facts::new())
    }

    fn removal(_: &Context<'_>) -> Facts {
        Facts::new()
    }
}

/// What to list besides the kinds of the drivers, some of which are among these. None is required.
pub fn kinds() -> [&'static Kind; 7] {
    [&CSI_NODES, &OPTIONAL_CAPACITIES, &NAMESPACES, &FAILURES, &QUOTAS, &LIMIT_RANGES, &PODS]
}

/// What is read of a kind here, beyond what the ledger reads.
pub(crate) fn fields_read(kind: &Kind) -> Shape {
    let is = |other: &Kind| kind.name == other.name && kind.group == other.group;
    if is(&NODES) {
        node_shape()
    } else if is(&PODS) {
        pod_shape().with(&[], quota::pod_shape())
    } else if is(&STORAGE_CLASSES) {
        quota::class_shape()
    } else if is(&NAMESPACES) {
        namespace_shape()
    } else if is(&FAILURES) {
        EventObject::shape()
    } else {
        Shape::default()
    }
}
