//! Objects cut down to the fields that Headroom reads, so that they are safe to pass on.
//!
//! Everything here is an allow-list: a field, annotation or parameter that nothing reads is dropped.

use serde_json::Value;

use super::manifest_error::ManifestError;
use super::manifest_fields::{CRON_JOB_SHAPE, POD_SHAPE, WORKLOAD_SHAPE};
use crate::builtin::claim::CLAIMS;
use crate::builtin::class::STORAGE_CLASSES;
use crate::builtin::node::NODES;
use crate::builtin::persistent_volume::PERSISTENT_VOLUMES;
use crate::builtin::pod::PODS;
use crate::csi_class;
use crate::drivers::registry::all_modules;
use crate::dump::Object;
use crate::kind::Kind;
use crate::lenient::parse;
use crate::metadata::{ANNOTATIONS, identity_shape};
use crate::scheduler;
use crate::shape::Shape;

/// What the ledger reads of an object of this kind; `None` if the kind is read only under another name.
pub fn excerpt(kind: &Kind, object: &Object) -> Result<Option<Value>, String> {
    let value = cut(object, &shape_of(kind)).map_err(|error| error.to_string())?;
    Ok(is_selected(&value, kind.field_selector).then_some(value))
}

/// As [`excerpt`], with what kube-scheduler's own checks read too.
#[doc(hidden)]
pub struct Excerpter {
    shape: Shape,
    field_selector: &'static str,
}

impl Excerpter {
    /// For the objects of one kind.
    pub fn new(kind: &Kind) -> Self {
        let shape = shape_of(kind).with(&[], scheduler::fields_read(kind));
        Self { shape, field_selector: kind.field_selector }
    }

    /// `None` for an object that is not one of those that are read.
    pub fn cut(&self, object: &Object) -> Result<Option<Value>, String> {
        let mut value = cut(object, &self.shape).map_err(|error| error.to_string())?;
        if object.is(&PODS) {
            scheduler::drop_unread_conditions(&mut value);
        }
        Ok(is_selected(&value, self.field_selector).then_some(value))
    }
}

/// Pods are kept whatever their kind's selector says, since the one that is asked about has no node.
fn is_selected(object: &Value, field_selector: &str) -> bool {
    match field_selector.split_once('=') {
        Some(("metadata.name", name)) => object["metadata"]["name"] == name,
        Some(("reason", reason)) => object["reason"] == reason,
        _ => true,
    }
}

/// What a plan reads of a manifest; `None` for a kind that has no bearing on storage.
pub fn manifest_excerpt(object: &Object) -> Result<Option<Value>, String> {
    cut_manifest(object).map_err(|error| error.to_string())
}

pub(super) fn cut_manifest(object: &Object) -> Result<Option<Value>, ManifestError> {
    // Other projects define kinds named StatefulSet and Job, with other fields.
    let group = object.api_version.rsplit_once('/').map_or("", |(group, _)| group);
    if !matches!(group, "" | "apps" | "batch" | "storage.k8s.io") {
        return Ok(None);
    }
    let shape: &Shape = match object.kind.as_str() {
        "Pod" => &POD_SHAPE,
        "StatefulSet" | "Deployment" | "ReplicaSet" | "ReplicationController" | "Job" | "DaemonSet" => {
            &WORKLOAD_SHAPE
        }
        "CronJob" => &CRON_JOB_SHAPE,
        "PersistentVolumeClaim" => &shape_of(&CLAIMS),
        "PersistentVolume" => &shape_of(&PERSISTENT_VOLUMES),
        "StorageClass" => &shape_of(&STORAGE_CLASSES),
        _ => return Ok(None),
    };
    cut(object, shape).map(Some)
}

/// It covers every driver, since whoever reads the copy may manage other drivers than whoever made it.
fn shape_of(kind: &Kind) -> Shape {
    let mut shape = identity_shape();
    shape.merge((kind.fields_read)());
    for module in all_modules() {
        if std::ptr::eq(kind, &STORAGE_CLASSES) {
            shape = shape
                .with(&["parameters"], Shape::keys(module.class_parameters))
                .with(ANNOTATIONS, Shape::keys(module.class_annotations));
        } else if std::ptr::eq(kind, &NODES) {
            shape = shape.with(ANNOTATIONS, Shape::prefixes(module.node_annotation_prefixes));
        }
    }
    shape
}

fn cut(object: &Object, shape: &Shape) -> Result<Value, ManifestError> {
    let mut value: Value = parse(object.json.get())?;
    let refused = if object.is(&STORAGE_CLASSES) { refused_parameters(&value) } else { Vec::new() };
    shape.cut(&mut value);
    if let Some(parameters) = value.get_mut("parameters").and_then(Value::as_object_mut) {
        parameters.extend(refused.into_iter().map(|name| (name, "".into())));
    }
    let fields = value.as_object_mut().ok_or(ManifestError::NotAnObject)?;
    fields.insert("apiVersion".into(), object.api_version.as_str().into());
    fields.insert("kind".into(), object.kind.as_str().into());
    Ok(value)
}

/// A parameter that Headroom's own driver does not know makes its class invalid. So its name is read, but not its value.
fn refused_parameters(class: &Value) -> Vec<String> {
    let parameters = class["parameters"].as_object().filter(|_| class["provisioner"] == csi_class::DRIVER);
    let names = parameters.into_iter().flat_map(|parameters| parameters.keys());
    names.filter(|name| !csi_class::is_known_parameter(name)).cloned().collect()
}
