//! The plugins NodeUnschedulable, NodeName, TaintToleration and NodeAffinity.

use crate::cluster::Cluster;
use crate::findings::Refusal;
use crate::judgement::Judgement;
use crate::node::{Effect, Taint};
use crate::node_index::keep_common;
use crate::pod::Pod;

/// Kubernetes puts this taint on a cordoned node, and a pod that tolerates it may go there.
const CORDON: &str = "node.kubernetes.io/unschedulable";

pub(super) fn check_name_and_taints<'a>(cluster: &'a Cluster, pod: &Pod, judgement: &mut Judgement<'a>) {
    if let Some(name) = &pod.node {
        let named = cluster.position(name);
        let is_named: Vec<bool> = (0..cluster.nodes.len()).map(|node| Some(node) == named).collect();
        judgement.refuse_unless(&is_named, Refusal::NodeName);
    }
    let cordon = Taint { key: CORDON.into(), value: "".into(), effect: Effect::NoSchedule };
    let heeds =
        |taint: &Taint| (pod.node.is_none() || taint.effect == Effect::NoExecute) && !pod.tolerates(taint);
    let heeds_cordon = heeds(&cordon);
    for (position, node) in cluster.nodes.restricted() {
        if node.cordoned && heeds_cordon {
            judgement.refuse(position, Refusal::Cordoned);
        }
        // The cordon's taint goes when the cordon does, so the two are one refusal.
        for taint in node.taints.iter().filter(|&taint| heeds(taint) && !(node.cordoned && *taint == cordon))
        {
            judgement.refuse(position, Refusal::Taint(taint));
        }
    }
}

pub(super) fn check_selectors<'a>(cluster: &Cluster, pod: &'a Pod, judgement: &mut Judgement<'a>) {
    for requirement in &pod.node_selector.0 {
        let passes = cluster.nodes.test_label(&requirement.key, &requirement.operator);
        judgement.refuse_unless(&passes, Refusal::NodeSelector(requirement));
    }
    if let Some(affinity) = &pod.node_affinity {
        judgement.refuse_unless(&cluster.nodes.test_terms(affinity), Refusal::NodeAffinity);
    }
}

/// For each node, whether it passes the pod's node selector and node affinity.
pub(super) fn selected_nodes(cluster: &Cluster, pod: &Pod) -> Vec<bool> {
    let mut passes = cluster.nodes.test_labels(&pod.node_selector);
    if let Some(affinity) = &pod.node_affinity {
        keep_common(&mut passes, &cluster.nodes.test_terms(affinity));
    }
    passes
}
