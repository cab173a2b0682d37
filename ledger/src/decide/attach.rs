//! Whether a node can take more volumes of a driver.

use crate::id::{ClaimId, NodeId};
use crate::settings::DriverId;
use crate::state::State;

/// Whether the node has so many slots to spare that its claims need not be told apart. Most nodes do.
#[inline]
pub(super) fn is_far_from_limits(state: &State, node: NodeId, wanted: usize) -> bool {
    let inventory = state.inventory();
    let coming = inventory.claims().pin_count(node) + state.holds().attach_offers().iter().len() + wanted;
    inventory.attachments().surely_free(node).is_none_or(|free| coming <= free)
}

/// Whether the node has an attachment slot for each of `wanted`, a pod's claims of one driver. Slots are taken by
/// the claims that are in use on the node, pinned to it, or offered a slot on it.
pub(super) fn has_attach_slots(
    state: &State,
    node: NodeId,
    driver: DriverId,
    wanted: &[ClaimId],
    counts_settling_offers: bool,
) -> bool {
    let inventory = state.inventory();
    let Some(limit) = inventory.attachments().limit(node, driver) else { return true };
    let in_use = inventory.attachments().in_use_on(node);
    let pinned = inventory.claims().pinned_to(node);
    let offers = state.holds().attach_offers().iter();

    let at_most = in_use.len() + pinned.len() + offers.len() + wanted.len();
    if at_most <= limit || wanted.iter().all(|claim| in_use.contains_key(claim)) {
        return true;
    }

    let mut claims = wanted.to_vec();
    for claim in in_use.keys().copied().chain(pinned) {
        if inventory.claims().get(claim).and_then(|record| state.driver_of(record)) == Some(driver) {
            claims.push(claim);
        }
    }
    for (claim, offer) in offers {
        let is_here = offer.driver == driver && offer.choices.contains(node.index());
        if is_here && (counts_settling_offers || !offer.is_settling(state.now())) {
            claims.push(claim);
        }
    }
    claims.sort_unstable();
    claims.dedup();
    claims.len() <= limit
}
