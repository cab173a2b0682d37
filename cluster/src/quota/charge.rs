//! What one pod or claim counts for in a quota, and which quotas count it.

use std::collections::BTreeSet;

use serde::de::IgnoredAny;

use super::amounts::Amounts;
use super::limit_range::Resources;
use crate::builtin::claim::LEGACY_CLASS;
use crate::lenient::{JsonError, Quantity, Text, parse};
use crate::metadata::Metadata;
use crate::shape::{Shape, Shaped, object_fields};

/// The resources that every container must state if a quota counts them, and that decide a pod's quality of service.
const COMPUTE: [&str; 2] = ["cpu", "memory"];

object_fields! {
    struct PodObject { spec = "spec": PodSpec, status = "status": PodStatus }
    struct PodSpec {
        containers = "containers": Vec<Container>,
        init_containers = "initContainers": Vec<Container>,
        resources = "resources": Resources,
        overhead = "overhead": Amounts,
        deadline = "activeDeadlineSeconds": Option<i64>,
        priority_class = "priorityClassName": Text,
        affinity = "affinity": Affinity,
    }
    struct Container { resources = "resources": Resources, restart_policy = "restartPolicy": String }
    struct Affinity { attracting = "podAffinity": Terms, repelling = "podAntiAffinity": Terms }
    struct Terms {
        required = "requiredDuringSchedulingIgnoredDuringExecution": Vec<Term>,
        preferred = "preferredDuringSchedulingIgnoredDuringExecution": Vec<WeightedTerm>,
    }
    struct WeightedTerm { term = "podAffinityTerm": Term }
    struct Term { namespaces = "namespaces": Vec<Text>, selector = "namespaceSelector": Option<IgnoredAny> }
    struct PodStatus { phase = "phase": String }

    struct ClaimObject { metadata = "metadata": Metadata, spec = "spec": ClaimSpec, status = "status": ClaimStatus }
    struct ClaimSpec {
        class = "storageClassName": Text,
        attributes_class = "volumeAttributesClassName": Text,
        resources = "resources": ClaimResources,
    }
    struct ClaimResources { requests = "requests": Storage }
    struct ClaimStatus { allocated = "allocatedResources": Storage, capacity = "capacity": Storage }
    struct Storage { storage = "storage": Quantity }

    pub(super) struct Scope { name = "scopeName": String, operator = "operator": String, values = "values": Vec<Text> }
}

/// What is read of a pod.
pub(crate) fn pod_shape() -> Shape {
    PodObject::shape()
}

/// What an object adds to each quota that counts it.
#[derive(Debug, Clone)]
pub(super) struct Charge {
    pub(super) amounts: Amounts,
    /// The resources that some container leaves out. A quota that counts one of them refuses the pod.
    pub(super) unstated: BTreeSet<String>,
    subject: Subject,
}

/// What scopes look at.
#[derive(Debug, Clone)]
enum Subject {
    Pod { is_terminating: bool, is_best_effort: bool, crosses_namespaces: bool, priority_class: String },
    Claim { attributes_class: String },
}

/// The sizes in a claim.
pub(super) struct ClaimSizes {
    pub request: i64,
    /// What its volume has reached. Zero if it has none.
    pub capacity: i64,
    /// What its driver has been asked for. It stays charged when the request is lowered.
    pub allocated: i64,
}

impl ClaimSizes {
    pub fn of(json: &str) -> Result<Self, JsonError> {
        let ClaimObject { spec, status, .. } = parse(json)?;
        Ok(Self {
            request: spec.resources.requests.storage.0,
            capacity: status.capacity.storage.0,
            allocated: status.allocated.storage.0,
        })
    }
}

/// The StorageClass of a claim of the cluster.
pub(super) fn class_of(claim: &str) -> Result<Option<String>, JsonError> {
    let ClaimObject { metadata, spec, .. } = parse(claim)?;
    let class = metadata.annotation(LEGACY_CLASS).unwrap_or(&spec.class);
    Ok((!class.is_empty()).then(|| class.to_owned()))
}

impl Charge {
    /// `class` is the one that the claim has or will be given.
    pub(super) fn of_claim(json: &str, class: Option<&str>) -> Result<Self, JsonError> {
        let ClaimObject { spec, status, .. } = parse(json)?;
        let size = spec.resources.requests.storage.0.max(status.allocated.storage.0);
        let mut charge = Self::of_storage(size, class, spec.attributes_class.0);
        charge.amounts.set("persistentvolumeclaims", 1);
        charge.amounts.set("count/persistentvolumeclaims", 1);
        charge.amounts.0.extend(for_class(class, "persistentvolumeclaims").map(|resource| (resource, 1)));
        Ok(charge)
    }

    /// What the claim is charged more once it has grown `by` so much.
    pub(super) fn of_growth(json: &str, class: Option<&str>, by: i64) -> Result<Self, JsonError> {
        Ok(Self::of_storage(by, class, parse::<ClaimObject>(json)?.spec.attributes_class.0))
    }

    fn of_storage(size: i64, class: Option<&str>, attributes_class: String) -> Self {
        let mut amounts = Amounts::default();
        amounts.set("requests.storage", size);
        amounts.0.extend(for_class(class, "requests.storage").map(|resource| (resource, size)));
        Self { amounts, unstated: BTreeSet::new(), subject: Subject::Claim { attributes_class } }
    }

    pub(super) fn of_pod(json: &str) -> Result<Self, JsonError> {
        let PodObject { mut spec, status } = parse(json)?;
        for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
            container.resources = container.resources.completed(&Resources::default());
        }
        let mut amounts = Amounts::default();
        if !matches!(status.phase.as_str(), "Succeeded" | "Failed") {
            amounts = by_quota_names(&spec.totals());
        }
        amounts.set("count/pods", 1);
        let subject = Subject::Pod {
            is_terminating: spec.deadline.is_some_and(|seconds| seconds >= 0),
            is_best_effort: spec.is_best_effort(),
            crosses_namespaces: spec.affinity.attracting.cross_namespaces()
                || spec.affinity.repelling.cross_namespaces(),
            priority_class: spec.priority_class.0.clone(),
        };
        Ok(Self { amounts, unstated: spec.unstated(), subject })
    }

    pub(super) fn is_in(&self, scope: &Scope) -> bool {
        match &self.subject {
            Subject::Claim { attributes_class } => {
                scope.name == "VolumeAttributesClass" && scope.selects(attributes_class)
            }
            Subject::Pod { is_terminating, is_best_effort, crosses_namespaces, priority_class } => {
                match scope.name.as_str() {
                    "Terminating" => *is_terminating,
                    "NotTerminating" => !is_terminating,
                    "BestEffort" => *is_best_effort,
                    "NotBestEffort" => !is_best_effort,
                    "CrossNamespacePodAffinity" => *crosses_namespaces,
                    "PriorityClass" => scope.selects(priority_class),
                    _ => false,
                }
            }
        }
    }
}

fn for_class(class: Option<&str>, resource: &str) -> Option<String> {
    class.map(|class| format!("{class}.storageclass.storage.k8s.io/{resource}"))
}

/// A running pod's totals, under each name that a quota may give them.
fn by_quota_names(totals: &Resources) -> Amounts {
    let is_standard = |resource: &str| COMPUTE.contains(&resource) || resource == "ephemeral-storage";
    let mut amounts = Amounts::default();
    amounts.set("pods", 1);
    for (resource, amount) in totals.requests.iter() {
        amounts.set(format!("requests.{resource}"), amount);
        if is_standard(resource) || resource.starts_with("hugepages-") {
            amounts.set(resource, amount);
        }
    }
    for (resource, amount) in totals.limits.iter().filter(|(resource, _)| is_standard(resource)) {
        amounts.set(format!("limits.{resource}"), amount);
    }
    amounts
}

impl PodSpec {
    fn all_containers(&self) -> impl Iterator<Item = &Resources> {
        self.containers.iter().chain(&self.init_containers).map(|container| &container.resources)
    }

    fn has_own_resources(&self) -> bool {
        !self.resources.requests.0.is_empty() || !self.resources.limits.0.is_empty()
    }

    fn totals(&self) -> Resources {
        // What the pod states for itself replaces the sum. Its limit is also its request if nothing else gives one.
        let mut requests = self.resources.requests.clone();
        requests.fill_from(&self.peak(|resources| &resources.requests));
        requests.fill_from(&self.resources.limits);
        let mut limits = self.resources.limits.clone();
        limits.fill_from(&self.peak(|resources| &resources.limits));

        requests.add(&self.overhead);
        for (resource, overhead) in self.overhead.iter() {
            if let Some(limit) = limits.get(resource).filter(|&limit| limit != 0) {
                limits.set(resource, limit.saturating_add(overhead));
            }
        }
        Resources { requests, limits }
    }

    /// The most that the containers take at one time. Init containers run one by one, beside the sidecars before them.
    fn peak(&self, amounts_of: impl Fn(&Resources) -> &Amounts) -> Amounts {
        let (mut running, mut peak) = (Amounts::default(), Amounts::default());
        for container in &self.init_containers {
            let mut with_it = running.clone();
            with_it.add(amounts_of(&container.resources));
            peak.raise_to(&with_it);
            if container.restart_policy == "Always" {
                running = with_it;
            }
        }
        for container in &self.containers {
            running.add(amounts_of(&container.resources));
        }
        peak.raise_to(&running);
        peak
    }

    fn unstated(&self) -> BTreeSet<String> {
        let mut unstated = BTreeSet::new();
        if self.has_own_resources() {
            return unstated;
        }
        for resource in COMPUTE {
            if self.all_containers().any(|it| it.requests.get(resource).is_none()) {
                unstated.extend([resource.to_owned(), format!("requests.{resource}")]);
            }
            if self.all_containers().any(|it| it.limits.get(resource).is_none()) {
                unstated.insert(format!("limits.{resource}"));
            }
        }
        unstated
    }

    fn is_best_effort(&self) -> bool {
        let asks = |amounts: &Amounts| COMPUTE.iter().any(|resource| amounts.get(resource) > Some(0));
        !self.all_containers().chain([&self.resources]).any(|it| asks(&it.requests) || asks(&it.limits))
    }
}

impl Terms {
    fn cross_namespaces(&self) -> bool {
        let mut terms = self.required.iter().chain(self.preferred.iter().map(|weighted| &weighted.term));
        terms.any(|term| !term.namespaces.is_empty() || term.selector.is_some())
    }
}

impl Scope {
    /// An empty `name` means that the object has none.
    fn selects(&self, name: &str) -> bool {
        let is_listed = !name.is_empty() && self.values.iter().any(|value| **value == *name);
        match self.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "DoesNotExist" => name.is_empty(),
            _ => !name.is_empty(),
        }
    }
}
