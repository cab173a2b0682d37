//! Attachment slots that are kept for claims whose pod has passed a filter but is not on a node yet.

use std::collections::{BTreeMap, BTreeSet};

use crate::bitset::BitSet;
use crate::id::{ClaimId, PodId};
use crate::settings::{DriverId, OFFER_FRESH_FOR, OFFER_TTL};
use crate::time::Time;

/// An attachment slot kept for a claim on each node that passed, until its pod is seen on one of them.
#[derive(Debug, Clone)]
pub(crate) struct AttachOffer {
    pub driver: DriverId,
    pub pod: PodId,
    pub nodes: BitSet,
    pub made: Time,
}

impl AttachOffer {
    /// Whether it is about to shrink to one node.
    pub fn is_settling(&self, now: Time) -> bool {
        now < self.made + OFFER_FRESH_FOR && self.nodes.len() > 1
    }

    fn expires(&self) -> Time {
        self.made + OFFER_TTL
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct AttachOffers {
    offers: BTreeMap<ClaimId, AttachOffer>,
    expiries: BTreeSet<(Time, ClaimId)>,
    changed: bool,
}

impl AttachOffers {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (ClaimId, &AttachOffer)> {
        self.offers.iter().map(|(&claim, offer)| (claim, offer))
    }

    pub fn insert(&mut self, claim: ClaimId, offer: AttachOffer) {
        self.remove(claim);
        self.expiries.insert((offer.expires(), claim));
        self.offers.insert(claim, offer);
        self.changed = true;
    }

    pub fn remove(&mut self, claim: ClaimId) {
        if let Some(offer) = self.offers.remove(&claim) {
            self.expiries.remove(&(offer.expires(), claim));
            self.changed = true;
        }
    }

    /// Removes the claim's offer, unless it was made to another pod.
    pub fn remove_if_made_to(&mut self, claim: ClaimId, pod: PodId) {
        if self.offers.get(&claim).is_some_and(|offer| offer.pod == pod) {
            self.remove(claim);
        }
    }

    /// Changes the nodes of the claim's offer, if it has one.
    pub fn edit_nodes(&mut self, claim: ClaimId, edit: impl FnOnce(&mut BitSet)) {
        if let Some(offer) = self.offers.get_mut(&claim) {
            let before = offer.nodes.clone();
            edit(&mut offer.nodes);
            self.changed |= offer.nodes != before;
        }
    }

    pub(super) fn first_expired(&self, now: Time) -> Option<ClaimId> {
        self.expiries.first().filter(|(expires, _)| *expires <= now).map(|&(_, claim)| claim)
    }

    pub(super) fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }
}
