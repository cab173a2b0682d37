//! The plugin PodTopologySpread.

use super::node_rules::selected_nodes;
use crate::cluster::Cluster;
use crate::findings::Refusal;
use crate::judgement::Judgement;
use crate::node_index::{Domain, keep_common};
use crate::pod::{Pod, Spread};
use crate::selector::Operator;

pub(super) fn check<'a>(cluster: &Cluster, pod: &'a Pod, judgement: &mut Judgement<'a>) {
    let has_key = |spread: &Spread| cluster.nodes.test_label(&spread.topology_key, &Operator::Exists);
    let has_keys: Vec<Vec<bool>> = pod.spread.iter().map(has_key).collect();
    for (spread, has_key) in pod.spread.iter().zip(&has_keys) {
        let (key, max_skew) = (&*spread.topology_key, spread.max_skew);
        judgement.refuse_unless(has_key, Refusal::SpreadLabel { key });

        let mut counted = included_nodes(cluster, pod, spread);
        // A node that lacks the label of any of the pod's constraints counts for none of them.
        has_keys.iter().for_each(|has_key| keep_common(&mut counted, has_key));
        let on_node = matching_pods(cluster, pod, spread);
        let count = |domain: &Domain| {
            let nodes = domain.nodes.iter().filter(|&&node| counted[node]);
            nodes.map(|&node| on_node[node]).reduce(u32::saturating_add)
        };
        let domains = cluster.nodes.domains(key);
        // `None` for a domain with no node that counts.
        let counts: Vec<Option<u32>> = domains.iter().map(count).collect();

        let has_enough_domains = counts.iter().flatten().count() >= spread.min_domains as usize;
        let fewest = counts.iter().flatten().copied().min().filter(|_| has_enough_domains).unwrap_or(0);
        let itself = u32::from(spread.selector.as_ref().is_some_and(|it| it.matches(&pod.labels)));
        for (domain, count) in domains.iter().zip(counts) {
            let skew = (count.unwrap_or(0) + itself).saturating_sub(fewest);
            if skew > max_skew {
                judgement.refuse_all(domain.nodes.iter().copied(), Refusal::Spread { key, skew, max_skew });
            }
        }
    }
}

/// For each node, whether the constraint's node inclusion policies let it count.
fn included_nodes(cluster: &Cluster, pod: &Pod, spread: &Spread) -> Vec<bool> {
    let mut included = cluster.present.clone();
    if spread.honors_affinity {
        keep_common(&mut included, &selected_nodes(cluster, pod));
    }
    if spread.honors_taints {
        for (position, node) in cluster.nodes.restricted() {
            included[position] &= node.taints.iter().all(|taint| pod.tolerates(taint));
        }
    }
    included
}

/// For each node, how many of its pods the constraint counts.
fn matching_pods(cluster: &Cluster, pod: &Pod, spread: &Spread) -> Vec<u32> {
    let mut counts = vec![0; cluster.nodes.len()];
    // Here alone, the scheduler takes an empty selector to match nothing.
    if let Some(selector) = spread.selector.as_ref().filter(|selector| !selector.0.is_empty()) {
        for other in cluster.pods.select(selector, Some(&pod.namespace)) {
            counts[other.node] += u32::from(!other.is_deleting);
        }
    }
    counts
}
