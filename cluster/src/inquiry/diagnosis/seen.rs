//! A diagnosis by the service. It keeps no pods, so it cannot repeat kube-scheduler's checks, and goes by what it has
//! seen of their result: the nodes that it was last offered, and the pod's own condition.

use std::collections::HashSet;
use std::sync::Arc;

use headroom_ledger::{NodeNames, Pod, Sketch};
use headroom_scheduling::Obstacle;

use super::answer::{Diagnosis, PlainCause, RefusedNode, RefusedNodes, StorageVerdicts};
use super::{causes, steps};
use crate::inquiry::question::Question;
use crate::inquiry::remedies::{Candidate, Origin};
use crate::inquiry::report::Detail;
use crate::names::short_name;
use crate::scheduler::{Progress, Stage};

const ONLY_STORAGE: &str = "The service keeps no pods, so it cannot judge cordons, taints, requests or affinity. \
    `headroom explain` without --url does.";

/// What the service has seen of the scheduler's work on a pod. The default is for a manifest.
#[derive(Debug, Default)]
pub struct Seen {
    /// From the pod's object.
    pub progress: Progress,
    /// The nodes that it was last offered, if Headroom refused them all and still remembers.
    pub offered: Option<Vec<Arc<str>>>,
}

impl Question {
    /// As [`Question::explain`], with what the service can add.
    #[doc(hidden)]
    pub fn diagnose_as_seen(
        &self,
        mut sketch: Sketch,
        seen: Seen,
        detail: Detail,
    ) -> Result<Diagnosis, String> {
        let (pod, notes) = self.prepare(&mut sketch)?;
        let Seen { progress, offered } = seen;
        let offered: Option<HashSet<Arc<str>>> =
            offered.filter(|_| progress.node.is_none()).map(HashSet::from_iter);
        let all = sketch.node_names();
        let is_usable = |node: &Arc<str>| offered.as_ref().is_none_or(|offered| offered.contains(node));
        let usable: NodeNames = all.iter().filter(|node| is_usable(node)).collect();

        let verdicts =
            StorageVerdicts { pod, explanation: sketch.explain(pod, &all.iter().collect()), detail };
        let origin = |claim: &str| self.origin_of(claim);
        let mut diagnosis =
            verdicts.diagnose(&mut sketch, |index| is_usable(&all[index]), &Candidate::all(&usable), origin);
        diagnosis.storage.notes.splice(..0, notes);
        diagnosis.refusals.extend(not_offered(all.iter().filter(|node| !is_usable(node)), detail));
        diagnosis.scheduler_message = progress.refusal().map(String::from);

        let obstacles = obstacles(&sketch, pod, origin);
        diagnosis.causes.extend(obstacles.iter().map(causes::of_obstacle));
        if offered.is_none() {
            allow_for_unknown_checks(&mut diagnosis, &progress, pinned_claim(&sketch, pod));
        }
        if !obstacles.is_empty() {
            diagnosis.steps = obstacles.iter().filter_map(step_for).collect();
        }
        if let Some(node) = progress.node {
            let is_only_fault = obstacles.is_empty() && progress.stage != Stage::Running;
            match claim_without_node(&sketch, pod).filter(|_| is_only_fault) {
                Some(claim) => {
                    let obstacle = Obstacle::NodeNameSet { claim: short_name(claim).into(), node };
                    diagnosis.causes.push(causes::of_obstacle(&obstacle));
                    diagnosis.steps = step_for(&obstacle).into_iter().collect();
                }
                None if obstacles.is_empty() || progress.stage == Stage::Running => {
                    diagnosis.mark_placed(node)
                }
                None => {}
            }
        }
        diagnosis.conclude();
        Ok(diagnosis)
    }
}

fn step_for(obstacle: &Obstacle) -> Option<String> {
    steps::for_obstacle(obstacle, &steps::Circumstances::default(), |_| Origin::Cluster)
}

fn allow_for_unknown_checks(diagnosis: &mut Diagnosis, progress: &Progress, pinned: Option<PlainCause>) {
    diagnosis.unjudged.push(ONLY_STORAGE.into());
    let is_refused = progress.refusal().is_some() && pinned.is_none();
    if is_refused {
        // Any node that a step named might be one that the scheduler refuses.
        diagnosis.steps.clear();
        diagnosis.nearest_usable = None;
    }
    if is_refused && diagnosis.storage.fits && diagnosis.causes.iter().all(|cause| !cause.blocks) {
        let text = "the scheduler last found no node for the pod, though its storage fits";
        diagnosis.causes.push(PlainCause::new("refused-by-scheduler", text, true));
    } else if diagnosis.storage.fits {
        (diagnosis.schedulable, diagnosis.schedulable_count) = (None, None);
    }
    match pinned {
        Some(cause) => diagnosis.causes.push(cause),
        None if progress.stage == Stage::Unseen && progress.node.is_none() => {
            diagnosis.causes.push(causes::no_scheduler(progress.scheduler.as_deref(), false));
        }
        None => {}
    }
}

fn not_offered<'a>(nodes: impl Iterator<Item = &'a Arc<str>>, detail: Detail) -> Option<RefusedNodes> {
    let mut nodes: Vec<RefusedNode> =
        nodes.map(|node| RefusedNode { node: node.clone(), detail: None, is_only_fault: false }).collect();
    let count = nodes.len();
    detail.cut(&mut nodes);
    let message = "the scheduler did not offer the node at its last attempt".into();
    (count > 0).then(|| RefusedNodes { code: "not-offered".into(), message, count, nodes })
}

/// Those that the ledger's facts are enough for.
fn obstacles(sketch: &Sketch, pod: &Pod, origin: impl Fn(&str) -> Origin) -> Vec<Obstacle> {
    let mut obstacles = Vec::new();
    for mounted in pod.claims.iter().filter(|claim| !claim.hint) {
        let claim = short_name(&mounted.name).into();
        match sketch.claim(&mounted.name) {
            None => obstacles.push(Obstacle::ClaimNotFound { claim }),
            Some(known) if known.deleting => obstacles.push(Obstacle::ClaimDeleting { claim }),
            Some(known) if known.bound_to.is_some() => {}
            Some(known) => match known.class.clone() {
                None => obstacles.push(Obstacle::NoClass { claim }),
                Some(class) if sketch.class(&class).is_none() => {
                    obstacles.push(Obstacle::ClassNotFound { claim, class })
                }
                // A claim that does not exist yet will get its volume at once.
                Some(class) if sketch.is_immediate(&class) && origin(&known.name) != Origin::Manifest => {
                    obstacles.push(Obstacle::ImmediateClaim { claim, class })
                }
                Some(_) => {}
            },
        }
    }
    obstacles
}

fn pinned_claim(sketch: &Sketch, pod: &Pod) -> Option<PlainCause> {
    let mut unbound =
        pod.claims.iter().filter_map(|it| sketch.claim(&it.name)).filter(|it| it.bound_to.is_none());
    unbound.find_map(|claim| Some(causes::awaiting_volume(&claim.name, claim.selected_node.as_ref()?)))
}

/// A mounted claim that has neither a volume nor a node.
fn claim_without_node<'a>(sketch: &Sketch, pod: &'a Pod) -> Option<&'a str> {
    let has_none = |name: &&str| {
        sketch.claim(name).is_some_and(|it| it.bound_to.is_none() && it.selected_node.is_none())
    };
    pod.claims.iter().filter(|claim| !claim.hint).map(|claim| &*claim.name).find(has_none)
}
