//! A diagnosis from the cluster's objects, to which kube-scheduler's own checks are put.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use headroom_ledger::view::NodeVerdict;
use headroom_ledger::{Cause, NodeNames, Pod, Sketch};
use headroom_scheduling::{self as scheduling, Cluster, Judgement, Obstacle, Refusal};

use super::answer::{Diagnosis, RefusedNode, RefusedNodes, StorageVerdicts};
use super::causes;
use super::steps::{self, Circumstances, NearNode};
use crate::inquiry::remedies::{Candidate, Origin};
use crate::inquiry::report::Detail;

/// The nodes, by what the scheduler and Headroom make of each.
#[derive(Default)]
struct Sorted<'a> {
    /// For each verdict, whether it is the one to show for its node.
    is_shown: Vec<bool>,
    candidates: Vec<Candidate>,
    /// By code and message.
    refused: BTreeMap<(&'static str, String), Vec<RefusedNode>>,
    /// The nodes that fail one of the scheduler's checks, and for all that is known no other.
    near: Vec<(Arc<str>, Refusal<'a>)>,
}

impl Diagnosis {
    /// `pod` and `whole` are the same pod, as the ledger and the scheduler see it. It must not be in `cluster`.
    pub(crate) fn new(
        sketch: &mut Sketch,
        pod: &Pod,
        nodes: &NodeNames,
        cluster: &Cluster,
        whole: &scheduling::Pod,
        detail: Detail,
    ) -> Self {
        let (judgement, explanation) = (cluster.judge(whole), sketch.explain(pod, nodes));
        let Sorted { is_shown, candidates, refused, near } =
            sort_nodes(cluster, &judgement, &explanation.nodes);
        let origin = |claim: &str| origin_of(cluster, whole, claim);
        let verdicts = StorageVerdicts { pod, explanation, detail };
        let mut diagnosis = verdicts.diagnose(sketch, |index| is_shown[index], &candidates, origin);
        diagnosis.refusals = group_refusals(refused, detail);
        diagnosis.unjudged = judgement.unjudged.iter().map(ToString::to_string).collect();
        diagnosis.causes.extend(judgement.obstacles.iter().map(causes::of_obstacle));

        let mut first_steps = steps_for_obstacles(sketch, pod, cluster, whole, &judgement.obstacles);
        if diagnosis.schedulable == Some(false) {
            diagnosis.causes.extend(causes::data_nodes(cluster, whole, &judgement));
            if diagnosis.causes.iter().any(|cause| cause.code == causes::DATA_NODE_GONE) {
                first_steps.push(steps::DATA_NODE_GONE.into());
            }
            // Where space on a usable node is all that it takes, nobody need change the pod or touch other nodes.
            if diagnosis.nearest_usable.is_none() {
                let is_space_managed = diagnosis.storage.claims.len() >= whole.claims.len();
                let near = near.iter().map(|(node, refusal)| NearNode {
                    cluster,
                    pod: whole,
                    node,
                    refusal: *refusal,
                    is_space_managed,
                });
                first_steps.extend(steps_for_near_nodes(sketch, pod, near));
            }
        }
        // The ledger's advice on a claim that cannot be used would only repeat that on the obstacle.
        if diagnosis.usable_groups.iter().all(|group| group.cause.is_some_and(is_about_claim)) {
            diagnosis.steps.retain(|_| first_steps.is_empty());
        }
        diagnosis.steps.splice(..0, first_steps);
        if diagnosis.steps.is_empty()
            && diagnosis.usable_groups.is_empty()
            && judgement.obstacles.is_empty()
            && !diagnosis.refusals.is_empty()
        {
            diagnosis.storage.notes.push(steps::NO_SINGLE_STEP.into());
        }
        diagnosis.conclude();
        diagnosis
    }
}

fn steps_for_obstacles(
    sketch: &mut Sketch,
    pod: &Pod,
    cluster: &Cluster,
    whole: &scheduling::Pod,
    obstacles: &[Obstacle],
) -> Vec<String> {
    if obstacles.is_empty() {
        return Vec::new();
    }
    let mut classes: Vec<&str> = cluster.classes().map(|class| &*class.name).collect();
    classes.sort_unstable();
    let usable_node = whole.node.as_ref().and_then(|name| {
        let unnamed = scheduling::Pod { node: None, ..whole.clone() };
        let is_usable = cluster.judge(&unnamed).refusal(cluster.position(name)?).is_none();
        cluster.node(name).filter(|_| is_usable && sketch.fits(pod, &[name].into_iter().collect()))
    });
    let usable_hostname = usable_node.and_then(|node| node.labels.get(steps::HOSTNAME)).map(|it| &**it);
    let circumstances = Circumstances { classes, owner: whole.owner.as_ref(), usable_hostname };
    let origin = |claim: &str| origin_of(cluster, whole, &format!("{}/{claim}", whole.namespace));
    let mut steps: Vec<String> =
        obstacles.iter().filter_map(|it| steps::for_obstacle(it, &circumstances, origin)).collect();
    steps.dedup();
    steps
}

fn is_about_claim(cause: Cause) -> bool {
    matches!(cause, Cause::ClaimNotFound | Cause::ClaimDeleting | Cause::VolumeNotFound)
}

fn sort_nodes<'a>(cluster: &Cluster, judgement: &Judgement<'a>, verdicts: &[NodeVerdict]) -> Sorted<'a> {
    let short_of_capacity = judgement.short_of_capacity();
    let mut sorted = Sorted::default();
    for NodeVerdict { node, reason, .. } in verdicts {
        // A pool may outlive its Node.
        let position = cluster.position(node);
        let refusal = position.map_or(Some(Refusal::Gone), |position| judgement.refusal(position));
        let unpublished = position.and_then(|position| short_of_capacity.get(&position));
        if refusal.is_none() || unpublished.is_some() {
            let unpublished =
                unpublished.into_iter().flatten().map(|it| (it.claim.name.clone(), it.largest_volume));
            sorted.candidates.push(Candidate { node: node.clone(), unpublished: unpublished.collect() });
        }
        // Where both find too little space, Headroom's figures say more than the scheduler's refusal.
        let refusal = refusal.filter(|_| unpublished.is_none() || reason.is_none());
        sorted.is_shown.push(refusal.is_none());
        let Some(refusal) = refusal else { continue };

        let is_alone = unpublished.is_some() || position.and_then(|it| judgement.only_refusal(it)).is_some();
        let cause = reason.as_ref().map(|reason| reason.cause);
        if is_alone && cause.is_none_or(|cause| is_same_finding(cause, refusal)) {
            sorted.near.push((node.clone(), refusal));
        }
        let is_only_fault = is_alone && cause.is_none();
        let refused = RefusedNode { node: node.clone(), detail: refusal.detail(), is_only_fault };
        sorted.refused.entry((refusal.code(), refusal.to_string())).or_default().push(refused);
    }
    sorted
}

/// The ledger repeats a few of the scheduler's checks, and stops at them before it looks at space.
fn is_same_finding(cause: Cause, refusal: Refusal<'_>) -> bool {
    match refusal {
        Refusal::PinnedElsewhere(_) => {
            matches!(cause, Cause::PinnedElsewhere | Cause::PinnedNodeGone | Cause::PinnedPoolGone)
        }
        Refusal::AllowedTopologies(_) => cause == Cause::AllowedTopologies,
        Refusal::VolumeLimit { .. } => cause == Cause::AttachLimit,
        _ => false,
    }
}

fn group_refusals(refused: BTreeMap<(&str, String), Vec<RefusedNode>>, detail: Detail) -> Vec<RefusedNodes> {
    let mut groups = Vec::new();
    for ((code, message), mut nodes) in refused {
        let count = nodes.len();
        nodes.sort_by_key(|node| !node.is_only_fault);
        detail.cut(&mut nodes);
        groups.push(RefusedNodes { code: code.into(), message, count, nodes });
    }
    groups.sort_by_key(|group| Reverse(group.count));
    groups
}

/// One step for each kind of refusal, on the node where it is the smallest.
fn steps_for_near_nodes<'a>(
    sketch: &mut Sketch,
    pod: &Pod,
    near: impl Iterator<Item = NearNode<'a>>,
) -> Vec<String> {
    /// Trying a step can take a judgement of the whole cluster.
    const TRIALS_PER_KIND: usize = 5;
    let mut by_code: BTreeMap<&str, Vec<NearNode<'a>>> = BTreeMap::new();
    for near in near.filter(|near| !near.is_control_plane()) {
        by_code.entry(near.refusal.code()).or_default().push(near);
    }
    let mut steps = Vec::new();
    for mut nodes in by_code.into_values() {
        nodes.sort_by_key(|near| match near.refusal {
            Refusal::Insufficient { left, .. } => Reverse(left),
            _ => Reverse(0),
        });
        let with_room = nodes.iter().filter(|near| has_room_once_mended(sketch, pod, near));
        steps.extend(with_room.take(TRIALS_PER_KIND).find_map(NearNode::step));
    }
    steps
}

/// Asks the ledger again without the check at which it stopped.
fn has_room_once_mended(sketch: &mut Sketch, pod: &Pod, near: &NearNode<'_>) -> bool {
    let is_mended = |cause| is_same_finding(cause, near.refusal);
    // The count of volumes is no rule that could be lifted.
    matches!(near.refusal, Refusal::VolumeLimit { .. })
        || sketch.fits_despite(pod, &[near.node].into_iter().collect(), is_mended)
}

fn origin_of(cluster: &Cluster, pod: &scheduling::Pod, claim: &str) -> Origin {
    let is_of_set = pod.owner.as_ref().is_some_and(|owner| &*owner.kind == "StatefulSet")
        && claim.ends_with(&format!("-{}", pod.name));
    match cluster.claim(claim) {
        Some(claim) if claim.supposed => Origin::Manifest,
        _ if pod.ephemeral_claims.iter().any(|name| **name == *claim) => Origin::Ephemeral,
        _ if is_of_set => Origin::StatefulSet,
        _ => Origin::Cluster,
    }
}
