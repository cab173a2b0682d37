//! Pods.

use std::sync::Arc;

use crate::node::{Effect, Resources, Taint};
use crate::selector::{LabelSelector, Labels, NodeSelector};

/// What the checks read of a Pod. Preferences are left out, since they refuse no node.
#[derive(Debug, Clone, Default)]
pub struct Pod {
    /// Its namespace.
    pub namespace: Arc<str>,
    /// Without the namespace.
    pub name: Arc<str>,
    /// All of its labels.
    pub labels: Labels,
    /// Its controller, or the Deployment of that.
    pub owner: Option<Owner>,
    /// `spec.nodeName`.
    pub node: Option<Arc<str>>,
    /// The node on which it has had pods evicted.
    pub nominated: Option<Arc<str>>,
    /// Whether it is being deleted.
    pub deleting: bool,
    /// The names of its scheduling gates.
    pub gates: Vec<Arc<str>>,
    /// Its priority.
    pub priority: i32,
    /// Its `preemptionPolicy` is `Never`.
    pub never_preempts: bool,
    /// The most that it needs at any one time, with its overhead.
    pub requests: Resources,
    /// Those of its containers and sidecars.
    pub host_ports: Vec<HostPort>,
    /// Its tolerations.
    pub tolerations: Vec<Toleration>,
    /// `spec.nodeSelector`.
    pub node_selector: LabelSelector,
    /// Its required node affinity.
    pub node_affinity: Option<NodeSelector>,
    /// Its required pod affinity.
    pub affinity: Vec<AffinityTerm>,
    /// Its required pod anti-affinity.
    pub anti_affinity: Vec<AffinityTerm>,
    /// Its topology spread constraints that say `DoNotSchedule`.
    pub spread: Vec<Spread>,
    /// The distinct claims that it mounts, as `namespace/name`.
    pub claims: Vec<Arc<str>>,
    /// Those of them that Kubernetes makes from the pod's own spec.
    pub ephemeral_claims: Vec<Arc<str>>,
    /// Whether it has ResourceClaims.
    pub asks_for_devices: bool,
    /// Whether it names a disk of a cloud or a network directly, without a claim.
    pub has_inline_disks: bool,
    /// A RuntimeClass whose overhead and node selector the API server has yet to add, as to a manifest.
    pub pending_runtime_class: Option<Arc<str>>,
    /// Likewise, a PriorityClass that has yet to give it its `priority`.
    pub pending_priority_class: Option<Arc<str>>,
    /// The scheduler that a manifest names, if that is not Kubernetes' own.
    pub untried_scheduler: Option<Arc<str>>,
}

impl Pod {
    /// `namespace/name`.
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub(crate) fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|it| {
            it.effect.is_none_or(|effect| effect == taint.effect)
                && it.key.as_ref().is_none_or(|key| *key == taint.key)
                && it.value.as_ref().is_none_or(|value| *value == taint.value)
        })
    }
}

/// The object that made a pod.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Owner {
    /// Such as `StatefulSet`.
    pub kind: Arc<str>,
    /// Without the namespace, which is the pod's.
    pub name: Arc<str>,
}

/// The taints that a pod accepts. `None` stands for any.
#[derive(Debug, Clone, Default)]
pub struct Toleration {
    /// The taint's key.
    pub key: Option<Arc<str>>,
    /// The taint's value.
    pub value: Option<Arc<str>>,
    /// The taint's effect.
    pub effect: Option<Effect>,
}

/// A port that a pod takes on its node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HostPort {
    /// `None` for every address.
    pub address: Option<Arc<str>>,
    /// Such as `TCP`.
    pub protocol: Arc<str>,
    /// The port.
    pub number: u32,
}

/// The pods to be near, or to keep away from.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct AffinityTerm {
    /// With `matchLabelKeys` and `mismatchLabelKeys` merged in. `None` matches no pod.
    pub selector: Option<LabelSelector>,
    /// With none, and no selector for them, the pod's own is meant.
    pub namespaces: Vec<Arc<str>>,
    /// Adds namespaces by their labels.
    pub namespace_selector: Option<LabelSelector>,
    /// Nodes with the same value of this label are near each other.
    pub topology_key: Arc<str>,
}

/// A limit on how unevenly some pods may be spread.
#[derive(Debug, Clone)]
pub struct Spread {
    /// With `matchLabelKeys` merged in. `None` matches no pod.
    pub selector: Option<LabelSelector>,
    /// Nodes with the same value of this label are one domain.
    pub topology_key: Arc<str>,
    /// How many more of the pods a domain may have than the emptiest.
    pub max_skew: u32,
    /// With fewer domains than this, the emptiest counts as having none.
    pub min_domains: u32,
    /// Whether only the nodes that the pod selects are counted.
    pub honors_affinity: bool,
    /// Whether only the nodes whose taints it tolerates are.
    pub honors_taints: bool,
}
