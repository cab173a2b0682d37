//! The answers to `explain` and `classes`. Sizes are in bytes.

use std::sync::Arc;

use headroom_ledger::view::{ClaimView, ClassView, Explanation};
use headroom_ledger::{NodeNames, Pod, Sketch};
use serde::{Deserialize, Serialize};

use super::question::{Question, Unjudged};
use super::remedies::{Candidate, Origin, remedies};
use super::troubles::{stuck_resize_notes, unready_pool_notes};
use super::verdicts::{Group, group_by_cause, nearest, passing_count};
use super::wording::{RoundedSize, counted};
use crate::names::short_name;

/// Keeps a report on 5,000 nodes as small as one on ten.
const NODES_PER_GROUP: usize = 5;

/// How many nodes a report lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// The first few of each group.
    NearestNodes,
    /// Every one.
    AllNodes,
}

/// Where one pod fits, and why not elsewhere.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodReport {
    /// `namespace/name`.
    pub pod: Arc<str>,
    /// The answer in one sentence.
    pub summary: String,
    /// Whether any node passes.
    pub fits: bool,
    /// The nodes that were judged.
    pub node_count: usize,
    /// How many of them pass.
    pub fit_count: usize,
    /// Its managed claims.
    pub claims: Vec<ClaimView>,
    /// The nodes that fit, then those that lack space, then the rest.
    pub groups: Vec<Group>,
    /// Given only if no node passes, and some lack nothing but space.
    pub nearest_miss: Option<NearestMiss>,
    /// Each would help on its own. Empty if the pod fits.
    pub remedies: Vec<String>,
    /// What to bear in mind about the answer.
    pub notes: Vec<String>,
}

/// The node that lacks the least space.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NearestMiss {
    /// Its name.
    pub node: Arc<str>,
    /// What the pod's claims lack there in all.
    pub short_by: i64,
}

/// The managed classes, and what to bear in mind about the figures.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Classes {
    /// Each with its pools' figures.
    pub classes: Vec<ClassView>,
    /// Such as the resizes that are stuck, and the kinds that could not be read.
    pub notes: Vec<String>,
}

impl Detail {
    pub(super) fn cut<T>(self, nodes: &mut Vec<T>) {
        if self == Self::NearestNodes {
            nodes.truncate(NODES_PER_GROUP);
        }
    }
}

impl NearestMiss {
    pub(super) fn among(groups: &[Group]) -> Option<Self> {
        nearest(groups).map(|it| Self { node: it.node.clone(), short_by: it.short_by })
    }
}

impl Question {
    /// Explains its one pod, or the first pod of its one workload.
    pub fn explain(&self, mut sketch: Sketch, detail: Detail) -> Result<PodReport, String> {
        let (pod, mut notes) = self.prepare(&mut sketch)?;
        let nodes = sketch.node_names().into_iter().collect();
        let report =
            PodReport::with_remedies(&mut sketch, pod, &nodes, detail, |claim| self.origin_of(claim));
        notes.extend(notes_on(&mut sketch, pod, &report.groups));
        Ok(PodReport { notes, ..report })
    }

    /// Supposes its claims and classes. Returns the pod to explain, and notes on the manifests.
    pub(super) fn prepare(&self, sketch: &mut Sketch) -> Result<(&Pod, Vec<String>), String> {
        let [workload] = &self.workloads[..] else {
            let count = self.workloads.len();
            return Err(format!(
                "found {count} workloads, and explain takes one; `headroom plan` takes several"
            ));
        };
        let pod = workload.pods.first().ok_or_else(|| format!("{} has no replicas", workload.name))?;
        Ok((pod, self.suppose_in(sketch).map_err(|error| error.to_string())?))
    }

    pub(super) fn origin_of(&self, claim: &str) -> Origin {
        if self.claims.iter().any(|new| *new.claim.name == *claim) {
            Origin::Manifest
        } else {
            Origin::Cluster
        }
    }
}

/// The notes on the pod's own claims that cannot grow.
pub(super) fn own_stuck_resizes(sketch: &Sketch, pod: &Pod) -> Vec<String> {
    let stuck = sketch.ledger().stuck_resizes();
    stuck_resize_notes(stuck.filter(|resize| pod.claims.iter().any(|claim| claim.name == resize.claim)))
}

/// What to bear in mind about the verdicts on a pod's storage.
pub(super) fn notes_on(sketch: &mut Sketch, pod: &Pod, groups: &[Group]) -> Vec<String> {
    let mut notes = own_stuck_resizes(sketch, pod);
    notes.extend(unready_pool_notes(sketch, pod, groups));
    if let Ok(managed) = sketch.managed_claims(pod) {
        let mut unjudged = Unjudged::default();
        unjudged.add(sketch, pod, &managed);
        notes.extend(unjudged.notes());
    }
    for (claim, nodes) in sketch.existing_volumes(pod) {
        let (claim, nodes) = (short_name(&claim), counted(nodes, "node"));
        notes.push(format!("On {nodes}, claim {claim} binds to an Available volume and needs no new space."));
    }
    let own = sketch.held_by(pod, |_| true);
    if own > 0 {
        let own = RoundedSize::Up(own);
        notes.push(format!("The pod's own holds ({own}) are left out of the held and available figures."));
    }
    notes
}

impl PodReport {
    /// For a pod whose claims do not exist yet.
    pub(super) fn new(sketch: &mut Sketch, pod: &Pod, nodes: &NodeNames, detail: Detail) -> Self {
        Self::with_remedies(sketch, pod, nodes, detail, |_| Origin::Manifest)
    }

    fn with_remedies(
        sketch: &mut Sketch,
        pod: &Pod,
        nodes: &NodeNames,
        detail: Detail,
        origin: impl Fn(&str) -> Origin,
    ) -> Self {
        let mut report = Self::of(sketch.explain(pod, nodes), detail);
        if !report.fits {
            report.remedies = remedies(sketch, pod, &Candidate::all(nodes), &report.groups, origin);
        }
        report
    }

    /// With no remedies and no notes.
    pub(super) fn of(explanation: Explanation, detail: Detail) -> Self {
        let Explanation { pod, claims, nodes } = explanation;
        let node_count = nodes.len();
        let mut groups = group_by_cause(nodes);
        groups.iter_mut().for_each(|group| detail.cut(&mut group.nodes));
        let (fit_count, all) = (passing_count(&groups), counted(node_count, "node"));
        let summary = match fit_count {
            _ if node_count == 0 => format!("{pod} fits nowhere: there is no node."),
            0 => format!("{pod} fits on none of {all}."),
            _ if claims.is_empty() => {
                format!("{pod} has no claim that Headroom manages, so every node passes.")
            }
            _ => format!("{pod} fits on {fit_count} of {all}."),
        };
        Self {
            pod,
            summary,
            fits: fit_count > 0,
            node_count,
            fit_count,
            claims,
            nearest_miss: NearestMiss::among(&groups),
            groups,
            remedies: Vec::new(),
            notes: Vec::new(),
        }
    }
}
