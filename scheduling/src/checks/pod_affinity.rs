//! The plugin InterPodAffinity.

use std::sync::Arc;

use foldhash::HashMap;

use crate::cluster::Cluster;
use crate::findings::{Refusal, Unjudged};
use crate::judgement::Judgement;
use crate::node_index::keep_common;
use crate::pod::{AffinityTerm, Pod};
use crate::pod_index::Placed;
use crate::selector::{Labels, Operator};

/// The API server gives every namespace this label.
const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

pub(super) fn check<'a>(cluster: &'a Cluster, pod: &'a Pod, judgement: &mut Judgement<'a>) {
    check_affinity(cluster, pod, judgement);
    let mut terms: Vec<&AffinityTerm> = pod.affinity.iter().chain(&pod.anti_affinity).collect();
    // Most pods that this one avoids also avoid it. Each is one refusal of a node, and not two.
    let mut reported: HashMap<&str, Vec<bool>> = HashMap::default();
    for term in &pod.anti_affinity {
        let key = &*term.topology_key;
        let is_reported = reported.entry(key).or_insert_with(|| vec![false; cluster.pods.slot_count()]);
        for (other, nodes) in domains_of(cluster, key, matching(cluster, term, &pod.namespace)) {
            if !std::mem::replace(&mut is_reported[other.slot], true) {
                judgement.refuse_all(nodes.iter().copied(), Refusal::AntiAffinity { key, other: &other.pod });
            }
        }
    }
    for repeller in cluster.pods.repellers().iter().filter(|it| selects_labels(&it.term, pod)) {
        terms.push(&repeller.term);
        if !covers_namespace(cluster, &repeller.term, &repeller.namespace, &pod.namespace) {
            continue;
        }
        let key = &*repeller.term.topology_key;
        let is_reported = reported.get(key);
        let is_new = |other: &&Placed| is_reported.is_none_or(|is_reported| !is_reported[other.slot]);
        for (other, nodes) in domains_of(cluster, key, cluster.pods.of_repeller(repeller).filter(is_new)) {
            judgement
                .refuse_all(nodes.iter().copied(), Refusal::OthersAntiAffinity { key, other: &other.pod });
        }
    }
    let mut namespace_labels = terms.iter().flat_map(|term| &term.namespace_selector).flat_map(|it| &it.0);
    if cluster.namespaces.is_none() && namespace_labels.any(|it| *it.key != *NAMESPACE_NAME) {
        judgement.cannot_judge(Unjudged::Namespaces);
    }
}

fn check_affinity<'a>(cluster: &Cluster, pod: &'a Pod, judgement: &mut Judgement<'a>) {
    let Some(first) = pod.affinity.first() else { return };
    let matches_all = |other: &Pod| {
        pod.affinity.iter().all(|term| {
            selects_labels(term, other) && covers_namespace(cluster, term, &pod.namespace, &other.namespace)
        })
    };
    // Only a pod that matches every term counts for any of them.
    let mut companions = matching(cluster, first, &pod.namespace);
    companions.retain(|other| matches_all(&other.pod));
    let has_some_key = |other: &&Placed| {
        let labels = &cluster.nodes.all()[other.node].labels;
        pod.affinity.iter().any(|term| labels.contains_key(&term.topology_key))
    };
    // Otherwise the first of some pods that must all be together could never start.
    let is_first_of_its_kind = !companions.iter().any(has_some_key) && matches_all(pod);

    for term in &pod.affinity {
        let key = &*term.topology_key;
        let mut passes = vec![is_first_of_its_kind; cluster.nodes.len()];
        for (_, nodes) in domains_of(cluster, key, companions.iter().copied()) {
            nodes.iter().for_each(|&node| passes[node] = true);
        }
        keep_common(&mut passes, &cluster.nodes.test_label(key, &Operator::Exists));
        judgement.refuse_unless(&passes, Refusal::PodAffinity { key });
    }
}

/// The nodes of each domain in which one of the pods is, with the first such pod.
fn domains_of<'a>(
    cluster: &'a Cluster,
    key: &str,
    pods: impl IntoIterator<Item = &'a Placed>,
) -> Vec<(&'a Placed, &'a [usize])> {
    let (domains, of_node) = (cluster.nodes.domains(key), cluster.nodes.domain_of_each(key));
    let mut is_covered = vec![false; domains.len()];
    let if_first = |placed: &'a Placed| {
        let domain = (*of_node.get(placed.node)?)?;
        (!std::mem::replace(&mut is_covered[domain], true)).then(|| (placed, &domains[domain].nodes[..]))
    };
    pods.into_iter().filter_map(if_first).collect()
}

/// The pods that a term of a pod in the namespace `own` is about.
fn matching<'a>(cluster: &'a Cluster, term: &AffinityTerm, own: &str) -> Vec<&'a Placed> {
    let Some(selector) = &term.selector else { return Vec::new() };
    if term.namespaces.is_empty() && term.namespace_selector.is_none() {
        return cluster.pods.select(selector, Some(own));
    }
    let mut pods = cluster.pods.select(selector, None);
    pods.retain(|other| covers_namespace(cluster, term, own, &other.pod.namespace));
    pods
}

fn selects_labels(term: &AffinityTerm, pod: &Pod) -> bool {
    term.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
}

/// Whether a term of a pod in the namespace `own` is about pods in `other`.
fn covers_namespace(cluster: &Cluster, term: &AffinityTerm, own: &str, other: &Arc<str>) -> bool {
    let Some(selector) = &term.namespace_selector else {
        return if term.namespaces.is_empty() { *own == **other } else { term.namespaces.contains(other) };
    };
    let is_selected = match cluster.namespaces.as_ref().and_then(|namespaces| namespaces.get(other)) {
        Some(labels) => selector.matches(labels),
        None => selector.matches(&Labels::from([(NAMESPACE_NAME.into(), other.clone())])),
    };
    is_selected || term.namespaces.contains(other)
}
