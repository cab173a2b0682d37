//! Attachment slots: how many volumes of one driver a node can take.

use std::collections::BTreeMap;

use super::{Ledger, NodeId, Timer};
use crate::bitset::BitSet;
use crate::facts::{AttachLimits, Mounts};
use crate::settings::OFFER_FRESH_FOR;
use crate::{DriverId, Id, Map, OFFER_TTL, Time};

/// A slot kept for a claim on each node that passed, until its pod is seen on one of them.
#[derive(Debug, Clone)]
pub(crate) struct SlotOffer {
    pub driver: DriverId,
    pub pod: Id,
    pub nodes: BitSet,
    pub made: Time,
}

impl SlotOffer {
    pub fn is_settling(&self, now: Time) -> bool {
        now < self.made + OFFER_FRESH_FOR && self.nodes.len() > 1
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Attachments {
    limits: BTreeMap<NodeId, Vec<(DriverId, u32)>>,
    limited: Map<Id, NodeId>,
    pods: BTreeMap<Id, (NodeId, Box<[Id]>)>,
    /// For each node, how many of its pods use each claim.
    used: BTreeMap<NodeId, BTreeMap<Id, u32>>,
    pub offers: BTreeMap<Id, SlotOffer>,
}

impl Attachments {
    pub fn has_limits(&self) -> bool {
        !self.limits.is_empty()
    }

    pub fn limit(&self, node: NodeId, driver: DriverId) -> Option<u32> {
        self.limits.get(&node)?.iter().find(|(other, _)| *other == driver).map(|&(_, limit)| limit)
    }

    pub fn claims_in_use(&self) -> impl Iterator<Item = Id> {
        self.limits.keys().filter_map(|node| self.used.get(node)).flat_map(|claims| claims.keys().copied())
    }
}

impl Ledger {
    pub(super) fn set_attach_limits(&mut self, id: Id, limits: Option<AttachLimits>) {
        if let Some(node) = self.attachments.limited.remove(&id) {
            self.attachments.limits.remove(&node);
        }
        if let Some(AttachLimits { node, limits }) = limits.filter(|it| !it.limits.is_empty()) {
            let node = self.nodes.intern(&node);
            self.attachments.limited.insert(id, node);
            self.attachments.limits.insert(node, limits);
        }
    }

    pub(super) fn set_mounts(&mut self, pod: Id, mounts: Option<Mounts>) {
        if let Some((node, claims)) = self.attachments.pods.remove(&pod) {
            let used = self.attachments.used.entry(node).or_default();
            for claim in claims {
                if let Some(pods) = used.remove(&claim).filter(|&pods| pods > 1) {
                    used.insert(claim, pods - 1);
                }
            }
        }
        let Some(Mounts { node, claims }) = mounts else { return };
        let node = self.nodes.intern(&node);
        for &claim in &claims {
            *self.attachments.used.entry(node).or_default().entry(claim).or_default() += 1;
            if self.attachments.offers.get(&claim).is_some_and(|offer| offer.pod == pod) {
                self.set_slot_offer(claim, None);
            }
        }
        self.attachments.pods.insert(pod, (node, claims.into()));
    }

    pub(crate) fn set_slot_offer(&mut self, claim: Id, offer: Option<SlotOffer>) {
        if let Some(old) = self.attachments.offers.remove(&claim) {
            self.timers.remove(&(old.made + OFFER_TTL, Timer::Slots(claim)));
        }
        if let Some(offer) = offer {
            self.timers.insert((offer.made + OFFER_TTL, Timer::Slots(claim)));
            self.attachments.offers.insert(claim, offer);
        }
    }

    pub(super) fn narrow_slot_offer(&mut self, claim: Id, node: NodeId) {
        if let Some(offer) = self.attachments.offers.get_mut(&claim) {
            offer.nodes = [node.index()].into_iter().collect();
        }
    }

    /// Whether the node has slots for `wanted`, a pod's claims of one driver.
    pub(crate) fn has_slots(
        &self,
        node: NodeId,
        driver: DriverId,
        wanted: &[Id],
        count_settling: bool,
    ) -> bool {
        let Some(limit) = self.attachments.limit(node, driver).map(|limit| limit as usize) else {
            return true;
        };
        let Attachments { used, offers, .. } = &self.attachments;
        let (used, pinned) = (used.get(&node), self.claims.pinned_to(node));
        let at_most = used.map_or(0, BTreeMap::len) + pinned.len() + offers.len() + wanted.len();
        if at_most <= limit || wanted.iter().all(|claim| used.is_some_and(|used| used.contains_key(claim))) {
            return true;
        }
        let is_drivers =
            |id: &Id| self.claims.get(*id).and_then(|record| self.driver_of(record)) == Some(driver);
        let offered =
            offers.iter().filter(|(_, offer)| offer.driver == driver && offer.nodes.contains(node.index()));
        let mut claims: Vec<Id> = (used
            .into_iter()
            .flat_map(BTreeMap::keys)
            .copied()
            .chain(pinned)
            .filter(is_drivers))
        .chain(offered.filter(|(_, offer)| count_settling || !offer.is_settling(self.now)).map(|(id, _)| *id))
        .chain(wanted.iter().copied())
        .collect();
        claims.sort_unstable();
        claims.dedup();
        claims.len() <= limit
    }
}
