//! Nodes and namespaces.

use std::sync::Arc;

use headroom_scheduling::{Effect, Labels, Node, Taint};

use super::requests::Amounts;
use super::selectors::labels;
use crate::lenient::{JsonError, Text, parse};
use crate::metadata::{LABELS, TextMap};
use crate::shape::{Shape, Shaped, object_fields};

object_fields! {
    struct NodeObject { metadata = "metadata": Labelled, spec = "spec": Spec, status = "status": Status }
    struct Labelled { name = "name": Text, labels = "labels": TextMap }
    struct Spec { cordoned = "unschedulable": bool, taints = "taints": Vec<TaintFields> }
    struct TaintFields { key = "key": Text, value = "value": Text, effect = "effect": String }
    struct Status { allocatable = "allocatable": Option<Amounts>, conditions = "conditions": Vec<Condition> }
    struct Condition { kind = "type": String, status = "status": Text }

    struct Namespace { metadata = "metadata": Labelled }
}

pub(super) fn node_shape() -> Shape {
    NodeObject::shape().with(LABELS, Shape::all_keys())
}

pub(super) fn namespace_shape() -> Shape {
    Namespace::shape().with(LABELS, Shape::all_keys())
}

/// `None` for one that keeps no pod off.
pub(super) fn effect(text: &str) -> Option<Effect> {
    match text {
        "NoSchedule" => Some(Effect::NoSchedule),
        "NoExecute" => Some(Effect::NoExecute),
        _ => None,
    }
}

pub(super) fn node_of(json: &str) -> Result<Node, JsonError> {
    let NodeObject { metadata, spec, status } = parse(json)?;
    let taint = |it: &TaintFields| {
        Some(Taint { key: (*it.key).into(), value: (*it.value).into(), effect: effect(&it.effect)? })
    };
    let ready = status.conditions.iter().find(|condition| condition.kind == "Ready");
    Ok(Node {
        name: (*metadata.name).into(),
        labels: labels(&metadata.labels),
        cordoned: spec.cordoned,
        taints: spec.taints.iter().filter_map(taint).collect(),
        allocatable: status.allocatable.map(|amounts| amounts.0),
        ready: ready.map(|condition| condition.status.eq_ignore_ascii_case("True")),
    })
}

pub(super) fn namespace_of(json: &str) -> Result<(Arc<str>, Labels), JsonError> {
    let Namespace { metadata } = parse(json)?;
    Ok(((*metadata.name).into(), labels(&metadata.labels)))
}
