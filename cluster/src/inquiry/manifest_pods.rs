//! The pods, claims and classes of manifests, as kube-scheduler will see them.

use headroom_ledger::{Pod, Sketch};
use headroom_scheduling::{self as scheduling, Cluster};
use serde_json::{Value, json};

use super::question::{Question, Workload};
use super::residents::namespace_of;
use crate::builtin::class::STORAGE_CLASSES;
use crate::lenient::{JsonError, parse};
use crate::names::short_name;
use crate::scheduler;

impl Question {
    /// Adds the new classes and claims to the cluster. They must have been supposed in `sketch`, which chose the
    /// class of those that name none.
    pub(super) fn suppose_for_scheduler(
        &self,
        cluster: &mut Cluster,
        sketch: &Sketch,
    ) -> Result<(), JsonError> {
        for class in self.rules.iter().filter(|object| object.is(&STORAGE_CLASSES)) {
            cluster.add_class(scheduler::class_of(class.json.get())?);
        }
        for new in self.claims_in_order() {
            let name = &new.claim.name;
            let Some(json) = new.json.as_deref().filter(|_| cluster.claim(name).is_none()) else { continue };
            let mut claim = scheduler::claim_of(json)?;
            claim.name = name.clone();
            claim.class = sketch.claim(name).and_then(|claim| claim.class.clone());
            claim.supposed = true;
            cluster.add_claim(claim);
        }
        Ok(())
    }
}

impl Workload {
    /// The labels and the spec that its pods share. `None` if its pods are the cluster's own.
    pub fn template(&self) -> Result<Option<Value>, JsonError> {
        let Some(manifest) = &self.manifest else { return Ok(None) };
        let path = match self.kind.as_str() {
            "Pod" => "",
            "CronJob" => "/spec/jobTemplate/spec/template",
            _ => "/spec/template",
        };
        let manifest: Value = parse(manifest.json.get())?;
        let part = |inner: &str| manifest.pointer(&format!("{path}{inner}")).filter(|part| !part.is_null());
        let (labels, spec) = (part("/metadata/labels"), part("/spec"));
        let (labels, spec) = (labels.cloned().unwrap_or(json!({})), spec.cloned().unwrap_or(json!({})));
        Ok(Some(json!({"metadata": {"labels": labels}, "spec": spec})))
    }

    /// One of its pods, with the labels that its controller adds to the [`Workload::template`].
    pub fn pod_json(&self, template: &Value, pod: &Pod) -> String {
        let name = short_name(&pod.name);
        let added = match self.kind.as_str() {
            "StatefulSet" => vec![
                ("statefulset.kubernetes.io/pod-name", name),
                ("apps.kubernetes.io/pod-index", name.rsplit('-').next().unwrap_or_default()),
            ],
            "Job" => {
                ["job-name", "batch.kubernetes.io/job-name"].map(|key| (key, short_name(&self.name))).into()
            }
            _ => Vec::new(),
        };
        let mut object = template.clone();
        object["metadata"]["name"] = name.into();
        object["metadata"]["namespace"] = namespace_of(&pod.name).into();
        if let Some(labels) = object["metadata"]["labels"].as_object_mut() {
            labels.extend(added.into_iter().map(|(key, value)| (key.to_owned(), value.into())));
        }
        object.to_string()
    }
}

/// The pod of [`Workload::pod_json`], with the claims that it will mount.
pub(super) fn for_scheduler(json: &str, pod: &Pod) -> Result<scheduling::Pod, JsonError> {
    let mut whole = scheduler::pod_of(json)?;
    whole.claims = pod.claims.iter().filter(|claim| !claim.hint).map(|claim| claim.name.clone()).collect();
    Ok(whole)
}
