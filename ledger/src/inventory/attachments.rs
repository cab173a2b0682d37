//! How many volumes of each driver a node can take, and which claims its pods use.

use std::collections::BTreeMap;

use crate::collections::Map;
use crate::id::{ClaimId, Id, NodeId, PodId};
use crate::settings::DriverId;

/// For each claim, how many of a node's pods use it.
pub(crate) type ClaimUsers = BTreeMap<ClaimId, u32>;

#[derive(Debug, Clone)]
struct PodMounts {
    node: NodeId,
    claims: Box<[ClaimId]>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Attachments {
    limits: BTreeMap<NodeId, Vec<(DriverId, u32)>>,
    /// The node that each object with limits is about.
    by_object: Map<Id, NodeId>,
    pods: BTreeMap<PodId, PodMounts>,
    in_use: BTreeMap<NodeId, ClaimUsers>,
}

impl Attachments {
    pub fn has_limits(&self) -> bool {
        !self.limits.is_empty()
    }

    pub fn limit(&self, node: NodeId, driver: DriverId) -> Option<usize> {
        self.limits.get(&node)?.iter().find(|(other, _)| *other == driver).map(|&(_, limit)| limit as usize)
    }

    pub fn in_use_on(&self, node: NodeId) -> &ClaimUsers {
        static NONE: ClaimUsers = ClaimUsers::new();
        self.in_use.get(&node).unwrap_or(&NONE)
    }

    /// The claims in use on the nodes that have a limit.
    pub(super) fn in_use_under_limits(&self) -> impl Iterator<Item = ClaimId> {
        self.limits.keys().flat_map(|&node| self.in_use_on(node).keys().copied())
    }

    pub(super) fn insert_limits(&mut self, object: Id, node: NodeId, limits: Vec<(DriverId, u32)>) {
        self.by_object.insert(object, node);
        self.limits.insert(node, limits);
    }

    pub(super) fn remove_limits(&mut self, object: Id) {
        if let Some(node) = self.by_object.remove(&object) {
            self.limits.remove(&node);
        }
    }

    pub(super) fn insert_pod(&mut self, pod: PodId, node: NodeId, claims: Box<[ClaimId]>) {
        for &claim in &claims {
            *self.in_use.entry(node).or_default().entry(claim).or_default() += 1;
        }
        self.pods.insert(pod, PodMounts { node, claims });
    }

    pub(super) fn remove_pod(&mut self, pod: PodId) {
        let Some(mounts) = self.pods.remove(&pod) else { return };
        let in_use = self.in_use.entry(mounts.node).or_default();
        for claim in mounts.claims {
            if let Some(users) = in_use.remove(&claim).filter(|&users| users > 1) {
                in_use.insert(claim, users - 1);
            }
        }
    }
}
