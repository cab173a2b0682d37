//! Plain causes: what is wrong with a pod or its claims, whichever node is looked at.

use headroom_scheduling::{Cluster, Judgement, Obstacle, Pod};

use super::answer::PlainCause;
use crate::names::short_name;

/// A volume that reaches more nodes than this is on the network, and has no node that its data is on.
const MAX_DATA_NODES: usize = 3;

pub(super) const DATA_NODE_GONE: &str = "data-node-gone";

pub(super) fn of_obstacle(obstacle: &Obstacle) -> PlainCause {
    PlainCause::new(obstacle.code(), obstacle, true)
}

/// For a pod that has no `PodScheduled` condition. It blocks only if its scheduler has left no trace on any pod.
pub(super) fn no_scheduler(name: Option<&str>, blocks: bool) -> PlainCause {
    let text = match name {
        Some(name) if blocks => {
            format!(
                "no scheduler has looked at the pod: it asks for {name}, and no pod shows that one of that name runs"
            )
        }
        Some(name) => format!("no scheduler has looked at the pod yet; it asks for {name}"),
        None => "no scheduler has looked at the pod yet".into(),
    };
    PlainCause::new("no-scheduler", text, blocks)
}

/// The scheduler writes nothing to a pod while it waits, for up to ten minutes, for the volumes.
pub(super) fn awaiting_volume(claim: &str, node: &str) -> PlainCause {
    let text =
        format!("claim {} is pinned to {node}, and its driver has yet to make the volume", short_name(claim));
    PlainCause::new("awaiting-volume", text, false)
}

pub(super) fn pinned_node_gone(claim: &str, node: &str) -> PlainCause {
    let text = format!("claim {} is pinned to {node}, which is gone", short_name(claim));
    PlainCause::new("pinned-node-gone", text, false)
}

/// `state` follows "which".
pub(super) fn node_down(node: &str, state: &str) -> PlainCause {
    PlainCause::new("node-down", format!("the pod is on {node}, which {state}"), true)
}

pub(super) fn provisioning_failed(claim: &str, message: &str) -> PlainCause {
    let text =
        format!("the last attempt to make the volume of claim {} failed: {message}", short_name(claim));
    PlainCause::new("provisioning-failed", text, false)
}

/// The name and state of the nodes that have the data of a pod that no node takes.
pub(super) fn data_nodes(cluster: &Cluster, pod: &Pod, judgement: &Judgement<'_>) -> Vec<PlainCause> {
    let mut causes = Vec::new();
    for claim in pod.claims.iter().filter_map(|name| cluster.claim(name)) {
        let Some(volume) = claim.volume.as_ref().and_then(|name| cluster.volume(name)) else { continue };
        let Some(affinity) = &volume.affinity else { continue };
        let (name, nodes) = (short_name(&claim.name), cluster.nodes_of_volume(volume));
        if nodes.is_empty() {
            let wanted: Vec<String> =
                affinity.0.iter().flat_map(|term| &term.labels.0).map(ToString::to_string).collect();
            let text =
                format!("the data of claim {name} is on a node that is gone: none has {}", wanted.join(", "));
            causes.push(PlainCause::new(DATA_NODE_GONE, text, true));
        }
        for node in nodes.iter().filter(|_| nodes.len() <= MAX_DATA_NODES) {
            let readiness = if node.ready == Some(false) { ", which is not ready" } else { "" };
            let refusal = cluster.position(&node.name).and_then(|position| judgement.refusal(position));
            let refusal = refusal.map(|refusal| match refusal.detail() {
                Some(detail) => format!(": {refusal} ({detail})"),
                None => format!(": {refusal}"),
            });
            let text = format!(
                "the data of claim {name} is on {}{readiness}{}",
                node.name,
                refusal.unwrap_or_default()
            );
            causes.push(PlainCause::new("data-node", text, false));
        }
    }
    causes
}
