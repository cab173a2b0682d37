//! The plugins VolumeBinding and VolumeZone.

use foldhash::HashSet;

use crate::cluster::Cluster;
use crate::findings::{Refusal, Unjudged};
use crate::judgement::Judgement;
use crate::storage::{Claim, Class, Volume};

/// Each label that puts a volume in a zone or region, and the node's label that serves if the node lacks that one.
const ZONE_LABELS: [(&str, &str); 4] = [
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
];

pub(super) fn check_bound<'a>(
    cluster: &Cluster,
    bound: &[(&'a Claim, &Volume)],
    judgement: &mut Judgement<'a>,
) {
    for (claim, volume) in bound {
        let Some(affinity) = &volume.affinity else { continue };
        let mut reaches = vec![false; cluster.nodes.len()];
        cluster.nodes.reaching(affinity).into_iter().for_each(|node| reaches[node] = true);
        judgement.refuse_unless(&reaches, Refusal::VolumeAffinity(claim));
    }
}

pub(super) fn check_zones<'a>(
    cluster: &Cluster,
    bound: &[(&'a Claim, &Volume)],
    judgement: &mut Judgement<'a>,
) {
    for (claim, volume) in bound {
        for (key, newer_key) in ZONE_LABELS {
            let Some(zones) = volume.labels.get(key) else { continue };
            let zones: Vec<&str> = zones.split("__").map(str::trim).collect();
            if zones.contains(&"") {
                continue;
            }
            for (position, node) in cluster.nodes.all().iter().enumerate() {
                let is_zoned = ZONE_LABELS.iter().any(|(key, _)| node.labels.contains_key(*key));
                let zone = node.labels.get(key).or_else(|| node.labels.get(newer_key));
                if is_zoned && zone.is_none_or(|zone| !zones.contains(&&**zone)) {
                    judgement.refuse(position, Refusal::VolumeZone(claim));
                }
            }
        }
    }
}

/// On each node, a claim is bound to a volume that is there, or else needs a new one.
pub(super) fn check_unbound<'a>(
    cluster: &Cluster,
    waiting: &[(&'a Claim, &Class)],
    judgement: &mut Judgement<'a>,
) {
    let mut waiting = waiting.to_vec();
    waiting.sort_by_key(|(claim, _)| claim.request);
    let mut chosen = HashSet::default();
    for (claim, class) in waiting {
        let needs_new = match &claim.selected_node {
            Some(pinned) => {
                let pinned = cluster.position(pinned);
                let is_pinned: Vec<bool> =
                    (0..cluster.nodes.len()).map(|node| Some(node) == pinned).collect();
                judgement.refuse_unless(&is_pinned, Refusal::PinnedElsewhere(claim));
                is_pinned
            }
            None => choose_volumes(cluster, claim, &mut chosen),
        };
        check_new_volume(cluster, claim, class, &needs_new, judgement);
    }
}

/// Gives the claim the smallest volume on each node that the pod's earlier claims have not `chosen` there.
/// Returns for each node whether it is left without one.
fn choose_volumes<'a>(
    cluster: &'a Cluster,
    claim: &Claim,
    chosen: &mut HashSet<(usize, &'a str)>,
) -> Vec<bool> {
    let mut needs_new = vec![true; cluster.nodes.len()];
    let mut unserved = needs_new.len();
    for candidate in cluster.storage.candidates(claim) {
        if unserved == 0 {
            break;
        }
        let serve = |node: usize| {
            if needs_new[node] && chosen.insert((node, &candidate.volume.name)) {
                needs_new[node] = false;
                unserved -= 1;
            }
        };
        match &candidate.nodes {
            Some(nodes) => nodes.iter().copied().for_each(serve),
            None => (0..cluster.nodes.len()).for_each(serve),
        }
    }
    needs_new
}

fn check_new_volume<'a>(
    cluster: &Cluster,
    claim: &'a Claim,
    class: &Class,
    needs_new: &[bool],
    judgement: &mut Judgement<'a>,
) {
    let nodes = || (0..needs_new.len()).filter(|&node| needs_new[node]);
    let Some(driver) = &class.provisioner else {
        return nodes().for_each(|node| judgement.refuse(node, Refusal::NoVolume(claim)));
    };
    if let Some(topologies) = &class.allowed_topologies {
        let allowed = cluster.nodes.test_terms(topologies);
        for node in nodes().filter(|&node| !allowed[node]) {
            judgement.refuse(node, Refusal::AllowedTopologies(claim));
        }
    }
    if !cluster.storage.driver(driver).is_some_and(|driver| driver.publishes_capacity) {
        return;
    }
    if !cluster.knows_capacities {
        return judgement.cannot_judge(Unjudged::Capacities { driver: driver.clone() });
    }
    // The scheduler tests each claim on its own, and never their sum.
    let published = cluster.storage.published(&class.name, needs_new.len());
    for node in nodes().filter(|&node| published[node] < Some(claim.request)) {
        judgement.refuse(node, Refusal::Capacity { claim, published: published[node] });
    }
}
