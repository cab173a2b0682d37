//! How many volumes of each driver a node can take, and which claims its pods use.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::collections::{Map, place_in};
use crate::id::{ClaimId, Id, NodeId, NumbersInUse, PodId};
use crate::settings::DriverId;
use crate::time::Time;

/// How long a limit outlasts its entry in the CSINode. The kubelet removes the entry while the driver restarts, and
/// kube-scheduler then lets any number of volumes through. A container that keeps crashing returns within 5 minutes.
const OUTLASTS_ENTRY_BY: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, Copy)]
struct Limit {
    driver: DriverId,
    count: u32,
    /// [`Time::NEVER`] while the CSINode states it.
    lapses: Time,
}

/// For each claim, how many of a node's pods use it.
pub(crate) type ClaimUsers = BTreeMap<ClaimId, u32>;

#[derive(Debug, Clone)]
struct PodMounts {
    node: NodeId,
    claims: Box<[ClaimId]>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Attachments {
    limits: BTreeMap<NodeId, Vec<Limit>>,
    /// The node that each object with limits is about.
    by_object: Map<Id, NodeId>,
    pods: BTreeMap<PodId, PodMounts>,
    in_use: BTreeMap<NodeId, ClaimUsers>,
    /// See [`Attachments::surely_free`]. By the node's index, since a filter reads them all.
    surely_free: Vec<Option<u32>>,
}

impl Attachments {
    pub fn has_limits(&self) -> bool {
        !self.limits.is_empty()
    }

    pub fn limit(&self, node: NodeId, driver: DriverId) -> Option<usize> {
        self.limits.get(&node)?.iter().find(|limit| limit.driver == driver).map(|limit| limit.count as usize)
    }

    /// The node's lowest limit, less the claims of any driver that are in use there. `None` if it has no limit.
    #[inline]
    pub fn surely_free(&self, node: NodeId) -> Option<usize> {
        self.surely_free.get(node.index())?.map(|slots| slots as usize)
    }

    fn recount(&mut self, node: NodeId) {
        let lowest = self.limits.get(&node).into_iter().flatten().map(|limit| limit.count).min();
        let in_use = self.in_use_on(node).len() as u32;
        *place_in(&mut self.surely_free, node.index()) = lowest.map(|limit| limit.saturating_sub(in_use));
    }

    pub fn in_use_on(&self, node: NodeId) -> &ClaimUsers {
        static NONE: ClaimUsers = ClaimUsers::new();
        self.in_use.get(&node).unwrap_or(&NONE)
    }

    /// The claims in use on the nodes that have a limit.
    pub(super) fn in_use_under_limits(&self) -> impl Iterator<Item = ClaimId> {
        self.limits.keys().flat_map(|&node| self.in_use_on(node).keys().copied())
    }

    pub fn has_lapsed_limits(&self, now: Time) -> bool {
        self.limits.values().flatten().any(|limit| limit.lapses <= now)
    }

    pub(super) fn node_of(&self, object: Id) -> Option<NodeId> {
        self.by_object.get(&object).copied()
    }

    /// Takes in the limits that an object states. Those that it no longer states begin to lapse.
    pub(super) fn set_limits(&mut self, object: Id, node: NodeId, stated: &[(DriverId, u32)], now: Time) {
        self.by_object.insert(object, node);
        let limits = self.limits.entry(node).or_default();
        limits.retain(|limit| stated.iter().all(|&(driver, _)| driver != limit.driver));
        for limit in limits.iter_mut() {
            limit.lapses = limit.lapses.min(now + OUTLASTS_ENTRY_BY);
        }
        limits.extend(stated.iter().map(|&(driver, count)| Limit { driver, count, lapses: Time::NEVER }));
        self.recount(node);
    }

    /// Ends the limits of drivers that have registered without one.
    pub fn lift_limits(&mut self, object: Id, drivers: &[DriverId]) {
        self.drop_limits(object, |limit| drivers.contains(&limit.driver));
    }

    pub fn drop_lapsed_limits(&mut self, now: Time) {
        for object in Vec::from_iter(self.by_object.keys().copied()) {
            self.drop_limits(object, |limit| limit.lapses <= now);
        }
    }

    fn drop_limits(&mut self, object: Id, unwanted: impl Fn(&Limit) -> bool) {
        let Some(node) = self.node_of(object) else { return };
        let Some(limits) = self.limits.get_mut(&node) else { return };
        limits.retain(|limit| !unwanted(limit));
        if limits.is_empty() {
            self.remove_limits(object);
        }
        self.recount(node);
    }

    pub(super) fn remove_limits(&mut self, object: Id) {
        if let Some(node) = self.by_object.remove(&object) {
            self.limits.remove(&node);
            self.recount(node);
        }
    }

    pub(super) fn insert_pod(&mut self, pod: PodId, node: NodeId, claims: Box<[ClaimId]>) {
        for &claim in &claims {
            *self.in_use.entry(node).or_default().entry(claim).or_default() += 1;
        }
        self.pods.insert(pod, PodMounts { node, claims });
        self.recount(node);
    }

    pub(super) fn remove_pod(&mut self, pod: PodId) {
        let Some(mounts) = self.pods.remove(&pod) else { return };
        let in_use = self.in_use.entry(mounts.node).or_default();
        for claim in mounts.claims {
            if let Some(users) = in_use.remove(&claim).filter(|&users| users > 1) {
                in_use.insert(claim, users - 1);
            }
        }
        if in_use.is_empty() {
            self.in_use.remove(&mounts.node);
        }
        self.recount(mounts.node);
    }

    pub(super) fn mark_numbers(&self, used: &mut NumbersInUse) {
        used.mark_nodes(self.by_object.values().chain(self.limits.keys()).copied());
        used.mark_nodes(self.pods.values().map(|mounts| mounts.node));
    }
}
