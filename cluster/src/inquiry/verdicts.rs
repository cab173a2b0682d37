//! The verdicts on one pod, grouped by cause with the nearest nodes first. Sizes are in bytes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use headroom_ledger::Cause;
use headroom_ledger::view::{Need, NodeVerdict};
use serde::{Deserialize, Serialize};

/// The nodes that pass, or that fail for one reason.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    /// `None` for the nodes that fit.
    pub cause: Option<Cause>,
    /// As in the pod's events.
    pub message: Option<String>,
    /// All of the group's nodes, listed or not.
    pub count: usize,
    /// The best score first, or else the smallest shortfall.
    pub nodes: Vec<NodeReport>,
}

/// One node's figures for the pod.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeReport {
    /// Its name.
    pub node: Arc<str>,
    /// `None` for a node that fails.
    pub score: Option<u8>,
    /// What its claims lack in all.
    pub short_by: i64,
    /// What the claims need of each pool. Empty if the node fails for a cause other than space.
    pub needs: Vec<Need>,
}

/// The nodes that fit, then those that lack space, then the rest.
pub(super) fn group_by_cause(verdicts: Vec<NodeVerdict>) -> Vec<Group> {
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

/// The node that lacks the least space. `None` if some node passes, or none lacks only space.
pub(super) fn nearest(groups: &[Group]) -> Option<&NodeReport> {
    let short = groups.iter().filter(|it| matches!(it.cause, Some(Cause::NoSpace | Cause::SpaceOffered)));
    let nearest = short.filter_map(|group| group.nodes.first()).min_by_key(|node| node.short_by);
    nearest.filter(|_| passing_count(groups) == 0)
}

pub(super) fn passing_count(groups: &[Group]) -> usize {
    groups.first().filter(|group| group.cause.is_none()).map_or(0, |group| group.count)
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
