//! Pods, and the templates that they are made from.

use std::sync::Arc;

use headroom_scheduling::{
    self as model, AffinityTerm, HostPort, Labels, Operator, Owner, Pod, Requirement, Spread, Toleration,
};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::node::effect;
use super::requests::{Amounts, Container, ContainerStatus, Demand, Requirements};
use super::selectors::{equal_to, label_selector, labels, node_selector};
use crate::adoption::DEFAULT_SCHEDULER;
use crate::lenient::{JsonError, Text, parse};
use crate::metadata::{LABELS, TextMap, or_default_namespace};
use crate::selector::{LabelSelector, NodeSelector};
use crate::shape::{Shape, Shaped, object_fields};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub(super) const SCHEDULED: &str = "PodScheduled";
const RESIZE_PENDING: &str = "PodResizePending";

object_fields! {
    pub(super) struct WholePod { metadata = "metadata": Metadata, spec = "spec": Spec, status = "status": Status }
    pub(super) struct Metadata {
        name = "name": Text,
        namespace = "namespace": Text,
        uid = "uid": Text,
        labels = "labels": TextMap,
        deletion = "deletionTimestamp": Option<Text>,
        owners = "ownerReferences": Vec<OwnerReference>,
    }
    pub(super) struct OwnerReference { kind = "kind": Text, name = "name": Text, controls = "controller": bool }
    pub(super) struct Spec {
        node = "nodeName": Text,
        scheduler = "schedulerName": Text,
        gates = "schedulingGates": Vec<Named>,
        priority = "priority": i64,
        priority_class = "priorityClassName": Text,
        preemption = "preemptionPolicy": String,
        runtime_class = "runtimeClassName": Text,
        host_network = "hostNetwork": bool,
        containers = "containers": Vec<Container>,
        init_containers = "initContainers": Vec<Container>,
        resources = "resources": Requirements,
        overhead = "overhead": Amounts,
        devices = "resourceClaims": Vec<IgnoredAny>,
        tolerations = "tolerations": Vec<TolerationFields>,
        node_selector = "nodeSelector": TextMap,
        affinity = "affinity": Affinity,
        spread = "topologySpreadConstraints": Vec<Constraint>,
        volumes = "volumes": Vec<Volume>,
    }
    pub(super) struct Named { name = "name": Text }
    pub(super) struct TolerationFields {
        key = "key": Text,
        operator = "operator": String,
        value = "value": Text,
        effect = "effect": String,
    }
    pub(super) struct Affinity {
        node = "nodeAffinity": NodeAffinity,
        near = "podAffinity": PodAffinity,
        apart = "podAntiAffinity": PodAffinity,
    }
    pub(super) struct NodeAffinity {
        required = "requiredDuringSchedulingIgnoredDuringExecution": Option<NodeSelector>,
    }
    pub(super) struct PodAffinity { required = "requiredDuringSchedulingIgnoredDuringExecution": Vec<Term> }
    pub(super) struct Term {
        selector = "labelSelector": Option<LabelSelector>,
        namespaces = "namespaces": Vec<Text>,
        namespace_selector = "namespaceSelector": Option<LabelSelector>,
        topology_key = "topologyKey": Text,
        same = "matchLabelKeys": Vec<Text>,
        different = "mismatchLabelKeys": Vec<Text>,
    }
    pub(super) struct Constraint {
        selector = "labelSelector": Option<LabelSelector>,
        topology_key = "topologyKey": Text,
        max_skew = "maxSkew": u32,
        min_domains = "minDomains": Option<u32>,
        otherwise = "whenUnsatisfiable": String,
        affinity_policy = "nodeAffinityPolicy": String,
        taints_policy = "nodeTaintsPolicy": String,
        same = "matchLabelKeys": Vec<Text>,
    }
    pub(super) struct Volume {
        name = "name": Text,
        claim = "persistentVolumeClaim": Option<ClaimReference>,
        ephemeral = "ephemeral": Option<IgnoredAny>,
        // The scheduler keeps two pods with the same one of these apart.
        aws = "awsElasticBlockStore": Option<IgnoredAny>,
        gce = "gcePersistentDisk": Option<IgnoredAny>,
        iscsi = "iscsi": Option<IgnoredAny>,
        rbd = "rbd": Option<IgnoredAny>,
    }
    pub(super) struct ClaimReference { name = "claimName": Text }
    pub(super) struct Status {
        phase = "phase": String,
        nominated = "nominatedNodeName": Text,
        conditions = "conditions": Vec<Condition>,
        containers = "containerStatuses": Vec<ContainerStatus>,
        init_containers = "initContainerStatuses": Vec<ContainerStatus>,
    }
    pub(super) struct Condition {
        kind = "type": String,
        status = "status": Text,
        reason = "reason": Text,
        message = "message": Text,
    }
}

/// What is read of a pod, or of a template for pods.
pub(crate) fn pod_shape() -> Shape {
    // Any label may be one that another pod selects by.
    let mut shape = WholePod::shape()
        .with(LABELS, Shape::all_keys())
        .with(&["spec", "nodeSelector"], Shape::all_keys())
        .with(&["spec", "topologySpreadConstraints", "labelSelector", "matchLabels"], Shape::all_keys());
    for affinity in ["podAffinity", "podAntiAffinity"] {
        for selector in ["labelSelector", "namespaceSelector"] {
            shape = shape
                .with(&["spec", "affinity", affinity, REQUIRED, selector, "matchLabels"], Shape::all_keys());
        }
    }
    shape
}

/// Drops the conditions that nothing reads. Any controller may add one, with any text in it.
pub(crate) fn drop_unread_conditions(pod: &mut Value) {
    if let Some(Value::Array(conditions)) = pod.pointer_mut("/status/conditions") {
        conditions.retain(|it| it["type"] == SCHEDULED || it["type"] == RESIZE_PENDING);
    }
}

/// Reads a pod or a template, with the defaults that the API server would fill in.
pub(crate) fn pod_of(json: &str) -> Result<Pod, JsonError> {
    Ok(parse::<WholePod>(json)?.to_pod())
}

pub(super) fn if_set(text: &str) -> Option<Arc<str>> {
    (!text.is_empty()).then(|| text.into())
}

impl WholePod {
    pub fn has_ended(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    pub fn to_pod(&self) -> Pod {
        let Self { metadata, spec, status } = self;
        let labels = labels(&metadata.labels);
        let owner = metadata.owners.iter().find(|owner| owner.controls);
        let terms = |affinity: &PodAffinity| affinity.required.iter().map(|it| it.to_term(&labels)).collect();
        let is_disk = |it: &Volume| it.aws.or(it.gce).or(it.iscsi).or(it.rbd).is_some();
        Pod {
            namespace: or_default_namespace(&metadata.namespace).into(),
            name: (*metadata.name).into(),
            owner: owner.map(|owner| owner.to_owner(&labels)),
            node: if_set(&spec.node),
            nominated: if_set(&status.nominated),
            deleting: metadata.deletion.is_some(),
            gates: spec.gates.iter().map(|gate| (*gate.name).into()).collect(),
            priority: spec.priority.clamp(i32::MIN.into(), i32::MAX.into()) as i32,
            never_preempts: spec.preemption == "Never",
            requests: self.demand().requests(),
            host_ports: self.host_ports(),
            tolerations: spec.tolerations.iter().filter_map(TolerationFields::to_toleration).collect(),
            node_selector: equal_to(&spec.node_selector),
            node_affinity: spec.affinity.node.required.as_ref().map(node_selector),
            affinity: terms(&spec.affinity.near),
            anti_affinity: terms(&spec.affinity.apart),
            spread: spec.spread.iter().filter_map(|constraint| constraint.to_spread(&labels)).collect(),
            claims: self.claims(|_| true),
            ephemeral_claims: self.claims(|volume| volume.claim.is_none()),
            asks_for_devices: !spec.devices.is_empty(),
            has_inline_disks: spec.volumes.iter().any(is_disk),
            pending_runtime_class: if_set(&spec.runtime_class).filter(|_| metadata.uid.is_empty()),
            pending_priority_class: if_set(&spec.priority_class).filter(|_| metadata.uid.is_empty()),
            untried_scheduler: self.other_scheduler().filter(|_| metadata.uid.is_empty()),
            labels,
        }
    }

    /// `None` for Kubernetes' own.
    pub fn other_scheduler(&self) -> Option<Arc<str>> {
        if_set(&self.spec.scheduler).filter(|name| &**name != DEFAULT_SCHEDULER)
    }

    fn demand(&self) -> Demand<'_> {
        let Self { spec, status, .. } = self;
        let is_infeasible = |it: &Condition| it.kind == RESIZE_PENDING && &*it.reason == "Infeasible";
        Demand {
            containers: &spec.containers,
            init_containers: &spec.init_containers,
            whole_pod: &spec.resources,
            overhead: &spec.overhead,
            statuses: status.containers.iter().chain(&status.init_containers).collect(),
            is_resize_infeasible: status.conditions.iter().any(is_infeasible),
        }
    }

    fn host_ports(&self) -> Vec<HostPort> {
        let sidecars = self.spec.init_containers.iter().filter(|container| container.is_sidecar());
        let mut taken = Vec::new();
        for port in sidecars.chain(&self.spec.containers).flat_map(|container| &container.ports) {
            let number = if self.spec.host_network { port.in_container } else { port.on_host };
            if number > 0 {
                let address = if_set(&port.address).filter(|address| &**address != "0.0.0.0");
                taken.push(HostPort {
                    address,
                    protocol: if_set(&port.protocol).unwrap_or("TCP".into()),
                    number,
                });
            }
        }
        taken
    }

    fn claims(&self, is_wanted: fn(&&Volume) -> bool) -> Vec<Arc<str>> {
        let (namespace, pod) = (or_default_namespace(&self.metadata.namespace), &*self.metadata.name);
        let mut claims: Vec<Arc<str>> = Vec::new();
        for volume in self.spec.volumes.iter().filter(is_wanted) {
            match (&volume.claim, volume.ephemeral) {
                (Some(claim), _) => claims.push(format!("{namespace}/{}", &*claim.name).into()),
                (None, Some(_)) => claims.push(format!("{namespace}/{pod}-{}", &*volume.name).into()),
                (None, None) => {}
            }
        }
        claims.sort_unstable();
        claims.dedup();
        claims
    }
}

impl OwnerReference {
    /// A Deployment names its ReplicaSets after itself and the hash that labels their pods.
    fn to_owner(&self, labels: &Labels) -> Owner {
        let hash = labels.get("pod-template-hash").filter(|_| &*self.kind == "ReplicaSet");
        match hash.and_then(|hash| self.name.strip_suffix(&**hash)?.strip_suffix('-')) {
            Some(deployment) => Owner { kind: "Deployment".into(), name: deployment.into() },
            None => Owner { kind: (*self.kind).into(), name: (*self.name).into() },
        }
    }
}

impl TolerationFields {
    /// `None` if it is for no taint that keeps pods off.
    fn to_toleration(&self) -> Option<Toleration> {
        let value = match self.operator.as_str() {
            "" | "Equal" => Some((*self.value).into()),
            "Exists" => None,
            _ => return None,
        };
        let effect = if self.effect.is_empty() { None } else { Some(effect(&self.effect)?) };
        Some(Toleration { key: if_set(&self.key), value, effect })
    }
}

impl Term {
    fn to_term(&self, labels: &Labels) -> AffinityTerm {
        let mut selector = self.selector.as_ref().and_then(label_selector);
        if let Some(selector) = &mut selector {
            merge_keys(selector, &self.same, labels, Operator::In);
            merge_keys(selector, &self.different, labels, Operator::NotIn);
        }
        AffinityTerm {
            selector,
            namespaces: self.namespaces.iter().map(|name| (**name).into()).collect(),
            namespace_selector: self.namespace_selector.as_ref().and_then(label_selector),
            topology_key: (*self.topology_key).into(),
        }
    }
}

impl Constraint {
    /// `None` for one that is only a preference.
    fn to_spread(&self, labels: &Labels) -> Option<Spread> {
        let mut selector = self.selector.as_ref().and_then(label_selector);
        if let Some(selector) = &mut selector {
            merge_keys(selector, &self.same, labels, Operator::In);
        }
        (self.otherwise == "DoNotSchedule").then(|| Spread {
            selector,
            topology_key: (*self.topology_key).into(),
            max_skew: self.max_skew,
            min_domains: self.min_domains.unwrap_or(1),
            honors_affinity: self.affinity_policy != "Ignore",
            honors_taints: self.taints_policy == "Honor",
        })
    }
}

/// Adds the pod's own values of `keys` to the selector, as the API server does when the pod is made. A key that the
/// selector has was merged then, and the pod's label may have changed since.
fn merge_keys(
    selector: &mut model::LabelSelector,
    keys: &[Text],
    labels: &Labels,
    operator: fn(Vec<Arc<str>>) -> Operator,
) {
    for (key, value) in keys.iter().filter_map(|key| labels.get_key_value(&**key)) {
        if selector.0.iter().all(|requirement| requirement.key != *key) {
            selector.0.push(Requirement { key: key.clone(), operator: operator(vec![value.clone()]) });
        }
    }
}
