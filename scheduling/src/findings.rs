//! Why a pod can go nowhere, why it cannot go to one node, and what could not be judged.

use std::fmt;
use std::sync::Arc;

use headroom_ledger::Bytes;

use crate::node::Taint;
use crate::pod::{HostPort, Pod};
use crate::selector::Requirement;
use crate::storage::Claim;

/// What keeps a pod from starting on any node. Claims are named without their namespace.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields are")]
pub enum Obstacle {
    #[error("the pod is being deleted")]
    PodDeleting,
    #[error("the pod has the scheduling gate {gate}, so no scheduler looks at it")]
    Gated { gate: Arc<str> },
    #[error("the pod's nodeName is {node}, and there is no such node")]
    NodeNotFound { node: Arc<str> },
    #[error(
        "the pod has nodeName set, so no scheduler picks a node for claim {claim}, and a WaitForFirstConsumer claim then never gets a volume"
    )]
    NodeNameSet { claim: Arc<str>, node: Arc<str> },
    #[error("claim {claim} does not exist")]
    ClaimNotFound { claim: Arc<str> },
    #[error("claim {claim} is being deleted")]
    ClaimDeleting { claim: Arc<str> },
    #[error("claim {claim} names PersistentVolume {volume}, which does not exist")]
    VolumeNotFound { claim: Arc<str>, volume: Arc<str> },
    #[error("claim {claim} names PersistentVolume {volume}, and Kubernetes has not bound the two")]
    NotBound { claim: Arc<str>, volume: Arc<str> },
    #[error("claim {claim} has no StorageClass and no volume")]
    NoClass { claim: Arc<str> },
    #[error("StorageClass {class} of claim {claim} does not exist")]
    ClassNotFound { claim: Arc<str>, class: Arc<str> },
    #[error(
        "claim {claim} has no volume, and StorageClass {class} is Immediate: the driver picks the node, and the scheduler waits for it"
    )]
    ImmediateClaim { claim: Arc<str>, class: Arc<str> },
    #[error("no node has registered driver {driver}, which must make the volume of claim {claim}")]
    DriverNotRegistered { claim: Arc<str>, driver: Arc<str> },
    #[error("claim {claim} is ReadWriteOncePod, and pod {pod} uses it")]
    ClaimInUse { claim: Arc<str>, pod: Arc<str> },
}

impl Obstacle {
    /// The name in JSON and the manual.
    pub fn code(&self) -> &'static str {
        match self {
            Self::PodDeleting => "pod-deleting",
            Self::Gated { .. } => "gated",
            Self::NodeNotFound { .. } => "node-not-found",
            Self::NodeNameSet { .. } => "node-name-set",
            Self::ClaimNotFound { .. } => "claim-not-found",
            Self::ClaimDeleting { .. } => "claim-deleting",
            Self::VolumeNotFound { .. } => "volume-not-found",
            Self::NotBound { .. } => "claim-not-bound",
            Self::NoClass { .. } => "no-class",
            Self::ClassNotFound { .. } => "class-not-found",
            Self::ImmediateClaim { .. } => "immediate-claim",
            Self::DriverNotRegistered { .. } => "driver-not-registered",
            Self::ClaimInUse { .. } => "claim-in-use",
        }
    }
}

/// Why kube-scheduler does not offer a node to its extenders. The variants are in the order of its checks.
///
/// The text is the same for all nodes that are refused alike. [`Refusal::detail`] has what differs.
#[derive(Debug, Clone, Copy)]
#[expect(missing_docs, reason = "the text of each variant says what its fields are")]
pub enum Refusal<'a> {
    /// The node is supposed gone.
    Gone,
    Cordoned,
    /// The pod's `nodeName` is another.
    NodeName,
    Taint(&'a Taint),
    NodeSelector(&'a Requirement),
    NodeAffinity,
    HostPort {
        port: &'a HostPort,
        user: &'a Pod,
    },
    Insufficient {
        resource: &'a str,
        requested: i64,
        left: i64,
    },
    VolumeLimit {
        driver: &'a str,
        limit: u32,
    },
    VolumeAffinity(&'a Claim),
    PinnedElsewhere(&'a Claim),
    NoVolume(&'a Claim),
    AllowedTopologies(&'a Claim),
    Capacity {
        claim: &'a Claim,
        published: Option<i64>,
    },
    VolumeZone(&'a Claim),
    SpreadLabel {
        key: &'a str,
    },
    Spread {
        key: &'a str,
        skew: u32,
        max_skew: u32,
    },
    PodAffinity {
        key: &'a str,
    },
    AntiAffinity {
        key: &'a str,
        other: &'a Pod,
    },
    OthersAntiAffinity {
        key: &'a str,
        other: &'a Pod,
    },
}

impl Refusal<'_> {
    /// The name in JSON and the manual.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Gone => "node-gone",
            Self::Cordoned => "cordoned",
            Self::NodeName => "node-name",
            Self::Taint(_) => "taint",
            Self::NodeSelector(_) => "node-selector",
            Self::NodeAffinity => "node-affinity",
            Self::HostPort { .. } => "host-port",
            Self::Insufficient { resource: "cpu", .. } => "insufficient-cpu",
            Self::Insufficient { resource: "memory", .. } => "insufficient-memory",
            Self::Insufficient { resource: "pods", .. } => "too-many-pods",
            Self::Insufficient { .. } => "insufficient-resource",
            Self::VolumeLimit { .. } => "attach-limit",
            Self::VolumeAffinity(_) => "volume-affinity",
            Self::PinnedElsewhere(_) => "pinned-elsewhere",
            Self::NoVolume(_) => "no-matching-volume",
            Self::AllowedTopologies(_) => "allowed-topologies",
            Self::Capacity { .. } => "storage-capacity",
            Self::VolumeZone(_) => "volume-zone",
            Self::SpreadLabel { .. } | Self::Spread { .. } => "topology-spread",
            Self::PodAffinity { .. } => "pod-affinity",
            Self::AntiAffinity { .. } | Self::OthersAntiAffinity { .. } => "anti-affinity",
        }
    }

    /// The figure or the pod that is to blame on this one node.
    pub fn detail(&self) -> Option<String> {
        Some(match *self {
            Self::HostPort { user: other, .. }
            | Self::AntiAffinity { other, .. }
            | Self::OthersAntiAffinity { other, .. } => other.full_name(),
            Self::Insufficient { resource, left, .. } => format!("{} left", Amount(resource, left.max(0))),
            Self::VolumeLimit { limit, .. } => format!("limit {limit}"),
            Self::Capacity { published: Some(bytes), .. } => format!("{} published", Bytes(bytes)),
            Self::Capacity { published: None, .. } => "none published".into(),
            Self::Spread { skew, .. } => format!("skew {skew}"),
            _ => return None,
        })
    }
}

impl fmt::Display for Refusal<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Gone => write!(out, "the node is gone"),
            Self::Cordoned => write!(out, "the node is cordoned"),
            Self::NodeName => write!(out, "the pod's nodeName is another node"),
            Self::Taint(taint) => write!(out, "the pod does not tolerate {taint}"),
            Self::NodeSelector(label) => write!(out, "the pod's nodeSelector wants {label}"),
            Self::NodeAffinity => write!(out, "the node does not match the pod's node affinity"),
            Self::HostPort { port, .. } => {
                write!(out, "host port {}/{} is taken", port.number, port.protocol)
            }
            Self::Insufficient { resource: "pods", .. } => write!(out, "the node takes no more pods"),
            Self::Insufficient { resource, requested, .. } => {
                write!(out, "too little {resource} for the pod's request of {}", Amount(resource, requested))
            }
            Self::VolumeLimit { driver, .. } => write!(out, "the node takes no more volumes of {driver}"),
            Self::VolumeAffinity(claim) => write!(out, "the volume of claim {} is elsewhere", short(claim)),
            Self::PinnedElsewhere(claim) => {
                let node = claim.selected_node.as_deref().unwrap_or_default();
                write!(out, "claim {} is pinned to {node}", short(claim))
            }
            Self::NoVolume(claim) => {
                write!(out, "no Available volume here suits claim {}, and its class makes none", short(claim))
            }
            Self::AllowedTopologies(claim) => {
                write!(out, "the allowedTopologies of the class of claim {} leave the node out", short(claim))
            }
            Self::Capacity { claim, .. } => {
                write!(out, "no CSIStorageCapacity has {} for claim {}", Bytes(claim.request), short(claim))
            }
            Self::VolumeZone(claim) => write!(out, "the volume of claim {} is in another zone", short(claim)),
            Self::SpreadLabel { key } => {
                write!(out, "the node lacks the label {key}, which the pod spreads by")
            }
            Self::Spread { key, max_skew, .. } => {
                write!(out, "the pod's spread over {key} would pass its maxSkew of {max_skew}")
            }
            Self::PodAffinity { key } => write!(out, "no pod that it must be near has the same {key}"),
            Self::AntiAffinity { key, .. } => write!(out, "a pod that it must avoid has the same {key}"),
            Self::OthersAntiAffinity { key, .. } => {
                write!(out, "a pod that must avoid it has the same {key}")
            }
        }
    }
}

/// A claim's name without its namespace.
pub(crate) fn short(claim: &Claim) -> &str {
    without_namespace(&claim.name)
}

pub(crate) fn without_namespace(name: &str) -> &str {
    name.split_once('/').map_or(name, |(_, name)| name)
}

/// An amount of the named resource, written as a manifest would.
#[derive(Debug, Clone, Copy)]
pub struct Amount<'a>(pub &'a str, pub i64);

impl fmt::Display for Amount<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self("cpu", thousandths) if thousandths % 1000 == 0 => write!(out, "{}", thousandths / 1000),
            Self("cpu", thousandths) => write!(out, "{thousandths}m"),
            Self("memory" | "ephemeral-storage", bytes) => Bytes(bytes).fmt(out),
            Self(resource, bytes) if resource.starts_with("hugepages-") => Bytes(bytes).fmt(out),
            Self(_, count) => count.fmt(out),
        }
    }
}

/// Something that may change the scheduler's answer, and that the objects do not tell.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "the text of each variant says what it and its fields are")]
pub enum Unjudged {
    Allocatable { count: usize, is_every_node: bool },
    Pods,
    Namespaces,
    Capacities { driver: Arc<str> },
    ImmediateClass { class: Arc<str> },
    Devices,
    InlineDisks,
    RuntimeClass { name: Arc<str> },
    Scheduler { name: Arc<str> },
    Nominated { pod: String, node: Arc<str> },
    Preemption,
}

impl fmt::Display for Unjudged {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Allocatable { is_every_node: true, .. } => {
                write!(out, "No node says what it can allocate, so requests are not judged.")
            }
            Self::Allocatable { count, .. } => {
                write!(
                    out,
                    "Requests are not judged on the {count} of the nodes that do not say what they can allocate."
                )
            }
            Self::Pods => write!(
                out,
                "The cluster's pods were not read, so their requests, host ports, affinity and spread do not count."
            ),
            Self::Namespaces => {
                write!(out, "Namespaces were not read, so a namespaceSelector can match them only by name.")
            }
            Self::Capacities { driver } => write!(
                out,
                "The scheduler checks the CSIStorageCapacities of {driver}, and they were not read."
            ),
            Self::ImmediateClass { class } => write!(
                out,
                "StorageClass {class} is Immediate, so its driver picks the node of each volume, and the pod must follow."
            ),
            Self::Devices => {
                write!(out, "The devices that the pod asks for through ResourceClaims are not judged.")
            }
            Self::InlineDisks => write!(out, "The disks that the pod names without a claim are not judged."),
            Self::RuntimeClass { name } => {
                write!(out, "The overhead and node selector that RuntimeClass {name} may add are not judged.")
            }
            Self::Scheduler { name } => {
                write!(
                    out,
                    "Scheduler {name} is assumed to run, and to make kube-scheduler's default checks."
                )
            }
            Self::Nominated { pod, node } => {
                write!(out, "The scheduler keeps room on {node} for pod {pod}, which is not counted.")
            }
            Self::Preemption => {
                write!(
                    out,
                    "The scheduler may evict pods of lower priority to make room, which is not judged."
                )
            }
        }
    }
}
