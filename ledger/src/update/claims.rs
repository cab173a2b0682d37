//! What follows when a claim or a PersistentVolume changes.

use super::charging::{self, Departure};
use super::{offers, refresh};
use crate::bytes::Bytes;
use crate::facts::{Claim, PersistentVolume};
use crate::id::{ClaimId, VolumeId};
use crate::inventory::claims::{ClaimRecord, History};
use crate::settings::OFFER_TTL;
use crate::state::Transaction;

pub(super) fn set_claim(tx: &mut Transaction<'_>, id: ClaimId, version: u64, claim: Option<Claim>) {
    let mut earlier = tx.inventory_mut().claims_mut().remove(id);
    // A claim that was deleted and made again under the same name has another volume, and inherits nothing.
    let own_volume = claim.as_ref().map(|claim| claim.own_volume);
    if let Some(gone) = earlier.take_if(|earlier| Some(earlier.claim.own_volume) != own_volume) {
        release(tx, id, gone.volume);
    }
    let Some(claim) = claim else { return };

    let is_just_bound =
        claim.bound_to.is_some() && earlier.as_ref().is_some_and(|earlier| !earlier.is_bound());
    if is_just_bound || claim.deleting {
        tx.edit_hold(id.into(), |hold| hold.offer = None);
    }
    let history = History::following(earlier.as_deref(), &claim, tx.inventory().is_listed(), tx.now());
    tx.inventory_mut().insert_claim(id, version, claim, history);
    if let Some(node) = tx.inventory().claims().get(id).and_then(ClaimRecord::pinned_node) {
        tx.attach_offers_mut().edit_nodes(id, |nodes| *nodes = [node.index()].into_iter().collect());
    }
    refresh::hold(tx, id.into());
    offers::ask_to_confirm_pin(tx, id);
}

/// Ends everything that was held for a claim that is gone.
fn release(tx: &mut Transaction<'_>, id: ClaimId, volume: VolumeId) {
    tx.remove_hold(id.into());
    tx.attach_offers_mut().remove(id);
    match tx.inventory().persistent_volumes().capacity(volume) {
        Some(capacity) => charging::resize_implied(tx, volume, capacity),
        // Its PersistentVolume may be yet to come, so nothing says that the volume has left the disk.
        None => charging::remove_implied(tx, volume, Departure::Disowned),
    }
}

pub(super) fn set_persistent_volume(
    tx: &mut Transaction<'_>,
    id: VolumeId,
    volume: Option<PersistentVolume>,
) {
    let Some(volume) = volume else {
        if tx.inventory_mut().persistent_volumes_mut().remove(id).is_some() {
            charging::remove_implied(tx, id, Departure::Deleted);
        }
        return;
    };
    let capacity = Bytes(volume.capacity);
    let has_grown = tx.inventory().persistent_volumes().capacity(id).is_some_and(|old| old < capacity);
    tx.inventory_mut().persistent_volumes_mut().insert(id, volume);
    let Some(claim) = tx.inventory().claims().of_volume(id) else {
        return charging::resize_implied(tx, id, capacity);
    };
    if has_grown {
        let until = tx.now() + OFFER_TTL;
        tx.inventory_mut().claims_mut().edit_history(claim, |history| history.growing_until = until);
    }
    refresh::hold(tx, claim.into());
}
