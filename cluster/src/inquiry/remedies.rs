//! What would make a refused pod fit.

use std::sync::Arc;

use headroom_ledger::facts::{Change, Claim, Fact};
use headroom_ledger::{Bytes, Cause, Id, NodeNames, Pod, Sketch};

use super::verdicts::{Group, NodeReport, nearest};
use super::wording::RoundedSize;
use crate::names::short_name;

const MI: i64 = 1 << 20;
const GI: i64 = 1 << 30;

/// Each costs a search, and a longer list would help nobody.
const CLAIMS_TO_SHRINK: usize = 3;

/// A node that the pod could use, were there space.
pub(super) struct Candidate {
    pub node: Arc<str>,
    /// Each claim for which kube-scheduler finds too little capacity published there, with what is published.
    pub unpublished: Vec<(Arc<str>, i64)>,
}

/// How a claim comes to have another size.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// It does not exist yet.
    Manifest,
    Cluster,
    StatefulSet,
    Ephemeral,
}

impl Candidate {
    pub fn all(nodes: &NodeNames) -> Vec<Self> {
        nodes.iter().map(|node| Self { node: node.into(), unpublished: Vec::new() }).collect()
    }

    fn would_be_offered(&self, claim: &str, request: i64) -> bool {
        self.unpublished.iter().all(|(name, published)| **name == *claim && request <= *published)
    }
}

/// `groups` are the verdicts on the candidates, none of which passes.
pub(super) fn remedies(
    sketch: &mut Sketch,
    pod: &Pod,
    candidates: &[Candidate],
    groups: &[Group],
    origin: impl Fn(&str) -> Origin,
) -> Vec<String> {
    let mut remedies = Vec::from_iter(wait_for_doubt(sketch, groups));
    remedies.extend(nearest(groups).filter(|node| node.short_by > 0).map(more_space));
    let mut new_claims: Vec<Claim> =
        pod.claims.iter().filter_map(|it| sketch.claim(&it.name).cloned()).collect();
    // A clone or a restore is as large as its data needs, which a smaller claim would not hold.
    new_claims.retain(|claim| claim.bound_to.is_none() && claim.source.is_none());
    new_claims.sort_by_key(|claim| std::cmp::Reverse(claim.request));
    for claim in new_claims.iter().take(CLAIMS_TO_SHRINK) {
        if let Some(size) = largest_request(sketch, pod, candidates, claim) {
            remedies.push(smaller_claim(claim, size, origin(&claim.name)));
        }
    }
    for advice in groups.iter().filter_map(|group| advice(group.cause?)) {
        if !remedies.iter().any(|known| known == advice) {
            remedies.push(advice.into());
        }
    }
    remedies
}

fn smaller_claim(claim: &Claim, size: i64, origin: Origin) -> String {
    let (name, now) = (short_name(&claim.name), RoundedSize::Up(claim.request));
    let how = match origin {
        Origin::Manifest => "",
        Origin::Cluster => " An unbound claim's size cannot be edited, so delete it and create it again.",
        Origin::Ephemeral => " It is that of an ephemeral volume, so create the pod again with that size.",
        Origin::StatefulSet => {
            " Neither an unbound claim's size nor a StatefulSet's template can be edited, so delete the StatefulSet \
             with --cascade=orphan, delete the claim and the pod, and create the StatefulSet again."
        }
    };
    format!("Ask for {} instead of {now} in claim {name}.{how}", Bytes(size))
}

/// For the first node that lacks no more than is in doubt there.
fn wait_for_doubt(sketch: &Sketch, groups: &[Group]) -> Option<String> {
    let short_of_space = groups.iter().filter(|group| group.cause == Some(Cause::NoSpace));
    short_of_space.flat_map(|group| &group.nodes).find_map(|node| {
        let mut seconds = None;
        for need in node.needs.iter().filter(|need| need.short_by > 0) {
            let figures = sketch.ledger().figures_of(need.pool.clone());
            seconds =
                seconds.max(Some(figures.doubt_ends_in_seconds.filter(|_| need.short_by <= figures.doubt)?));
        }
        Some(format!(
            "Wait up to {}s: what {} lacks is in doubt, and may turn out to be free.",
            seconds?, node.node
        ))
    })
}

fn more_space(node: &NodeReport) -> String {
    let short = node.needs.iter().filter(|need| need.short_by > 0);
    let parts: Vec<String> =
        short.map(|it| format!("{} in {}", RoundedSize::Up(it.short_by), it.pool.name)).collect();
    format!("Free or add {} on {}.", parts.join(" and "), node.node)
}

/// The largest round size of this claim at which the pod fits. The filter itself is asked, so each driver's
/// rounding and limits hold.
fn largest_request(sketch: &mut Sketch, pod: &Pod, candidates: &[Candidate], claim: &Claim) -> Option<i64> {
    let mut fits_with = |request| {
        let fact = Fact::Claim(Some(Claim { request, ..claim.clone() }));
        sketch.suppose(Change { id: Id::of(&claim.name), version: 0, fact });
        let offered = candidates.iter().filter(|it| it.would_be_offered(&claim.name, request));
        sketch.fits(pod, &offered.map(|it| &it.node).collect())
    };
    // A bisection in Mi. It starts at 1, so that a pod for which size is not the trouble costs one trial.
    let (mut fitting, mut too_large) = (0, claim.request / MI + 1);
    let mut trial = 1;
    while fitting + 1 < too_large {
        if fits_with(trial * MI) {
            fitting = trial
        } else {
            too_large = trial
        }
        trial = i64::midpoint(fitting, too_large);
    }
    // Puts the claim back as it was.
    fits_with(claim.request);
    let size = fitting * MI;
    (size > 0 && size < claim.request).then(|| if size >= 10 * GI { size - size % GI } else { size })
}

/// `None` where the figures say more, or nothing can be done about those nodes.
pub(super) fn advice(cause: Cause) -> Option<&'static str> {
    Some(match cause {
        Cause::SpaceOffered => {
            "Wait: the space is offered to other pods, and offers settle or expire by themselves."
        }
        Cause::VolumeTooLarge => "Add a disk that takes the volume in one piece.",
        Cause::ThinPoolUsage => "Extend the thin pool or trim its volumes, or raise thin-usage-limit.",
        Cause::NoPools => {
            "Give a pool to a node that has none, or check its storage agent if it should have one."
        }
        Cause::NoMatchingPool => {
            "Give one of these nodes a pool that the StorageClass uses, or create the class again with one of theirs."
        }
        Cause::ThinPoolMissing => {
            "Create the thin pool that the StorageClass names, or create the class again with the right name."
        }
        Cause::PoolNotReady => {
            "Mend the pool that is not ready; `headroom pools` or its conditions say what is wrong."
        }
        Cause::PoolUnreadable => "Mend the report that cannot be read.",
        Cause::PinnedElsewhere | Cause::PinnedNodeGone | Cause::PinnedPoolGone => {
            "Remove the claim's annotation volume.kubernetes.io/selected-node, so that another node can be chosen."
        }
        Cause::VolumeAffinity | Cause::NoReplica | Cause::OutsideReplicaZone => {
            "The pod must run where its data is. To run it elsewhere, move the data or start with a new claim."
        }
        Cause::AllowedTopologies => "Widen the allowedTopologies of the StorageClass.",
        Cause::SourceElsewhere => {
            "A clone or restore is made beside its source. To put it elsewhere, copy the data. If a driver that is \
             judged by CSIStorageCapacity restores on any node, annotate its class headroom.dev/restores-anywhere=true."
        }
        Cause::SourceUnknown => "Create the claim's data source, or wait until it is ready.",
        Cause::SourceRejected => {
            "Create the claim again with a class and size that suit its source, or copy the data."
        }
        Cause::NoMatchingVolume => {
            "Make a PersistentVolume that the claim selects Available: a Released one is, once its claimRef is removed. \
             If the claim has the annotation volume.kubernetes.io/selected-node, remove that too."
        }
        Cause::NotEligible => {
            "Make another node eligible: see the ReplicatedStoragePool's zones and nodeLabelSelector."
        }
        Cause::AttachLimit => "Move a pod with volumes off a node that is at its volume limit.",
        Cause::MissingLabel => "Set up another node for replicated volumes.",
        Cause::OutsideZones => "Add a node in one of the zones of the ReplicatedStorageClass.",
        Cause::ZoneTooSmall => "Add space until one zone has a node with room for each replica.",
        Cause::TooFewZones => "Add space in another zone.",
        Cause::ClaimNotFound => {
            "Create the claim. Kubernetes itself creates that of an ephemeral volume, and the pod's events say why it has not."
        }
        Cause::ClaimDeleting => "Wait until the claim is gone, and create it again.",
        Cause::VolumeNotFound => "Restore the PersistentVolume, or create the claim again without it.",
        Cause::InvalidClass => "Create the StorageClass again, with the fault corrected.",
        _ => return None,
    })
}
