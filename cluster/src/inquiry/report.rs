//! One pod's verdicts, grouped by cause with the nearest nodes first. Sizes are in bytes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use headroom_ledger::view::{ClaimView, Need, NodeVerdict};
use headroom_ledger::{Cause, NodeNames, Pod, Sketch};
use serde::{Deserialize, Serialize};

use super::question::Unjudged;
use super::remedies::remedies;
use super::{Question, counted};

/// Keeps a report on 5,000 nodes as small as one on ten.
const NODES_PER_GROUP: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    NearestNodes,
    AllNodes,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodReport {
    pub pod: Arc<str>,
    pub summary: String,
    pub fits: bool,
    pub node_count: usize,
    pub fit_count: usize,
    /// Its managed claims.
    pub claims: Vec<ClaimView>,
    /// The nodes that fit, then those that lack space, then the rest.
    pub groups: Vec<Group>,
    pub nearest_miss: Option<NearestMiss>,
    /// Each would help on its own. Empty if the pod fits.
    pub remedies: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    /// `None` for the nodes that fit.
    pub cause: Option<Cause>,
    /// As in the pod's events.
    pub message: Option<String>,
    pub count: usize,
    pub nodes: Vec<NodeReport>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeReport {
    pub node: Arc<str>,
    pub score: Option<u8>,
    /// What its claims lack in all.
    pub short_by: i64,
    pub needs: Vec<Need>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NearestMiss {
    pub node: Arc<str>,
    pub short_by: i64,
}

impl Question {
    /// Explains its one pod, or the first pod of its one workload.
    pub fn explain(&self, mut sketch: Sketch, detail: Detail) -> Result<PodReport, String> {
        let [workload] = &self.workloads[..] else {
            let count = self.workloads.len();
            return Err(format!(
                "found {count} workloads, and explain takes one; `headroom plan` takes several"
            ));
        };
        let pod = workload.pods.first().ok_or_else(|| format!("{} has no replicas", workload.name))?;
        let mut notes = self.suppose_in(&mut sketch)?;
        let nodes = sketch.node_names().into_iter().collect();
        let report = PodReport::new(&mut sketch, pod, &nodes, detail);
        if let Ok(managed) = sketch.managed_claims(pod) {
            let mut unjudged = Unjudged::default();
            unjudged.add(&sketch, pod, &managed);
            notes.extend(unjudged.notes());
        }
        Ok(PodReport { notes, ..report })
    }
}

impl PodReport {
    pub(super) fn new(sketch: &mut Sketch, pod: &Pod, nodes: &NodeNames, detail: Detail) -> Self {
        let explanation = sketch.explain(pod, nodes);
        let mut groups = group(explanation.nodes);
        let fit_count = groups.first().filter(|group| group.cause.is_none()).map_or(0, |group| group.count);
        let short = groups.iter().filter(|it| matches!(it.cause, Some(Cause::NoSpace | Cause::SpaceOffered)));
        let nearest = short.filter_map(|group| group.nodes.first()).min_by_key(|node| node.short_by);
        let nearest = nearest.filter(|_| fit_count == 0);
        let remedies =
            if fit_count == 0 { remedies(sketch, pod, nodes, &groups, nearest) } else { Vec::new() };
        let nearest_miss = nearest.map(|it| NearestMiss { node: it.node.clone(), short_by: it.short_by });
        if detail == Detail::NearestNodes {
            groups.iter_mut().for_each(|group| group.nodes.truncate(NODES_PER_GROUP));
        }
        let (name, all) = (&pod.name, counted(nodes.len(), "node"));
        let summary = match fit_count {
            _ if nodes.is_empty() => format!("{name} fits nowhere: there is no node."),
            0 => format!("{name} fits on none of {all}."),
            _ if explanation.claims.is_empty() => {
                format!("{name} has no claim that Headroom manages, so every node passes.")
            }
            _ => format!("{name} fits on {fit_count} of {all}."),
        };
        Self {
            pod: explanation.pod,
            summary,
            fits: fit_count > 0,
            node_count: nodes.len(),
            fit_count,
            claims: explanation.claims,
            groups,
            nearest_miss,
            remedies,
            notes: Vec::new(),
        }
    }
}

fn group(verdicts: Vec<NodeVerdict>) -> Vec<Group> {
    let mut by_reason: BTreeMap<Option<(Cause, String)>, Vec<NodeReport>> = BTreeMap::new();
    for NodeVerdict { node, reason, score, mut needs } in verdicts {
        let reason = reason.map(|reason| (reason.cause, reason.message));
        // Judging stops at any other cause, so the figures would be those of only some claims.
        if reason.as_ref().is_some_and(|(cause, _)| !is_about_space(*cause)) {
            needs.clear();
        }
        let short_by = total_shortfall(&needs);
        by_reason.entry(reason).or_default().push(NodeReport { node, score, short_by, needs });
    }
    let group = |(reason, mut nodes): (Option<(Cause, String)>, Vec<NodeReport>)| {
        let left =
            |node: &NodeReport| node.needs.iter().map(|it| it.pool.available.saturating_sub(it.needed)).min();
        nodes.sort_by_key(|node| (Reverse(node.score), node.short_by, Reverse(left(node))));
        let (cause, message) = reason.unzip();
        Group { cause, message, count: nodes.len(), nodes }
    };
    let mut groups: Vec<Group> = by_reason.into_iter().map(group).collect();
    groups.sort_by_key(|group| {
        (group.cause.map(|cause| !is_about_space(cause)), group.nodes[0].short_by, group.count)
    });
    groups
}

/// Claims that must fit in each of several pools take their space only once, so the worst of those counts.
fn total_shortfall(needs: &[Need]) -> i64 {
    let mut by_claims: BTreeMap<&[String], i64> = BTreeMap::new();
    for need in needs {
        let worst = by_claims.entry(&need.claims).or_default();
        *worst = need.short_by.max(*worst);
    }
    by_claims.into_values().fold(0, i64::saturating_add)
}

fn is_about_space(cause: Cause) -> bool {
    matches!(cause, Cause::NoSpace | Cause::SpaceOffered | Cause::VolumeTooLarge | Cause::ThinPoolUsage)
}
