//! What follows when a claim or a PersistentVolume changes.

use super::charging::{self, Departure};
use super::{admissions, attempts, implied, offers, refresh};
use crate::bytes::Bytes;
use crate::facts::{Claim, PersistentVolume};
use crate::holds::hold::Hold;
use crate::id::{ClaimId, HoldId, NodeId, VolumeId};
use crate::inventory::bindable::BindableRecord;
use crate::inventory::claims::{ClaimRecord, History};
use crate::settings::OFFER_TTL;
use crate::state::{State, Transaction};

pub(super) fn set_claim(tx: &mut Transaction<'_>, id: ClaimId, version: u64, claim: Option<Claim>) {
    let thin_pin = pin_of_thin_claim(tx, id);
    let populated = tx.inventory().claims().filled_by(tx.inventory().claims().details(id));
    let lives_on = |earlier: &ClaimRecord| {
        claim.as_ref().is_some_and(|claim| !claim.deleting && claim.own_volume == earlier.claim.own_volume)
    };
    if tx
        .inventory()
        .claims()
        .get(id)
        .is_some_and(|earlier| earlier.pinned_node().is_some() && !lives_on(earlier))
    {
        refresh::outlast_claim(tx, id);
    }
    match claim {
        Some(claim) => store_claim(tx, id, version, claim),
        None => {
            if let Some(gone) = tx.inventory_mut().claims_mut().remove(id) {
                release(tx, id, &gone);
            }
            tx.inventory_mut().claims_mut().set_details(id, None);
        }
    }
    if let Some(populated) = populated {
        refresh::hold(tx, populated.into());
    }
    // It may have held the thin pool for the other claims on its node too.
    if let Some(node) = thin_pin.filter(|&node| pin_of_thin_claim(tx, id) != Some(node)) {
        tx.inventory().claims().pinned_to(node).into_iter().for_each(|other| refresh::hold(tx, other.into()));
    }
}

fn pin_of_thin_claim(state: &State, id: ClaimId) -> Option<NodeId> {
    let record = state.inventory().claims().get(id)?;
    record
        .pinned_node()
        .filter(|_| state.inventory().class_of(record).is_some_and(|it| !it.placement.has_budget()))
}

fn store_claim(tx: &mut Transaction<'_>, id: ClaimId, version: u64, claim: Claim) {
    let mut earlier = tx.inventory_mut().claims_mut().remove(id);
    // A claim that was deleted and made again under the same name has another volume, and inherits nothing.
    if let Some(gone) = earlier.take_if(|earlier| earlier.claim.own_volume != claim.own_volume) {
        release(tx, id, &gone);
    }

    let is_just_bound =
        claim.bound_to.is_some() && earlier.as_ref().is_some_and(|earlier| !earlier.is_bound());
    if is_just_bound || claim.deleting {
        tx.edit_hold(id.into(), |hold| hold.offer = None);
        tx.volume_offers_mut().remove(id);
    }
    let history = History::following(earlier.as_ref(), &claim, tx.inventory().is_listed(), tx.now());
    tx.inventory_mut().insert_claim(id, version, claim, history);
    note_new_pin(tx, id, earlier.as_ref());
    if let Some(node) = tx.inventory().claims().get(id).and_then(ClaimRecord::pinned_node) {
        tx.attach_offers_mut().edit_choices(id, |nodes| *nodes = [node.index()].into_iter().collect());
        tx.volume_offers_mut().remove_if(id, |offer| !offer.retried);
    }
    withdraw_taken_volume(tx, id);
    refresh::hold(tx, id.into());
    admissions::follow_claim(tx, id);
    offers::ask_to_confirm_pin(tx, id);
}

/// Lets the guard see whether the pin came through it. A claim that is first seen bound may have been restored.
fn note_new_pin(tx: &mut Transaction<'_>, id: ClaimId, earlier: Option<&ClaimRecord>) {
    let Some(record) = tx.inventory().claims().get(id) else { return };
    let was_unbound = earlier.map_or(!record.is_bound(), |earlier| !earlier.is_bound());
    let is_judged = tx.inventory().class_of(record).is_some() && tx.driver_of(record).is_some();
    if let Some(node) = record.selected_node.filter(|_| was_unbound && is_judged && !record.claim.deleting)
        && earlier.is_none_or(|earlier| earlier.selected_node != Some(node))
    {
        let (version, now) = (record.version, tx.now());
        let was_relied_on = tx.holds().guard().is_relied_on(now);
        tx.guard_mut().note_pin(id, node, version, now);
        if was_relied_on && !tx.holds().guard().is_relied_on(now) {
            attempts::set_grips(tx);
        }
    }
}

/// The claim may be deleted again before its volume's event comes, and the volume must not look free meanwhile.
fn withdraw_taken_volume(tx: &mut Transaction<'_>, id: ClaimId) {
    let inventory = tx.inventory();
    let Some(record) = inventory.claims().get(id).filter(|record| record.is_bound()) else { return };
    let is_behind = inventory.bindables().find(record.volume).is_some_and(|it| it.version < record.version);
    if is_behind && !inventory.claims().details(id).only_names_volume {
        withdraw_volume(tx, record.volume);
    }
}

/// No claim can bind to the volume any more.
fn withdraw_volume(tx: &mut Transaction<'_>, id: VolumeId) {
    if let Some(slot) = tx.inventory_mut().bindables_mut().remove(id) {
        tx.volume_offers_mut().remove_choice(slot);
    }
}

/// Ends everything that was held for a claim that is gone.
fn release(tx: &mut Transaction<'_>, id: ClaimId, gone: &ClaimRecord) {
    let volume = gone.volume;
    admissions::follow_deletion(tx, id, gone.claim.own_volume);
    tx.edit_hold(id.into(), |hold| {
        let admitted = hold.admitted.take();
        *hold = Hold::new(hold.name.clone(), HoldId::from(id).as_volume(), Vec::new());
        hold.admitted = admitted;
    });
    tx.attach_offers_mut().remove(id);
    tx.volume_offers_mut().remove(id);
    tx.resizes_mut().set_stuck(id, None);
    // A populator's prime claim goes once its volume belongs to the claim that it filled.
    if let Some(heir) = tx.inventory().claims().owner_of(volume) {
        return refresh::hold(tx, heir.into());
    }
    match tx.inventory().persistent_volumes().get(volume) {
        Some(_) => implied::follow_persistent_volume(tx, volume),
        // Its PersistentVolume may be yet to come, so nothing says that the volume has left the disk.
        None => charging::remove_implied(tx, volume, Departure::Disowned),
    }
}

pub(super) fn set_persistent_volume(
    tx: &mut Transaction<'_>,
    id: VolumeId,
    version: u64,
    volume: Option<PersistentVolume>,
) {
    match (&volume, tx.inventory_mut().persistent_volumes_mut().take_announced(id)) {
        (Some(volume), Some(details)) => {
            tx.inventory_mut().insert_bindable(BindableRecord::new(id, version, volume, *details));
        }
        _ => withdraw_volume(tx, id),
    }
    let Some(volume) = volume else {
        if tx.inventory_mut().persistent_volumes_mut().remove(id).is_some() {
            charging::remove_implied(tx, id, Departure::Deleted);
        }
        return;
    };
    let capacity = Bytes(volume.capacity);
    let has_grown = tx.inventory().persistent_volumes().capacity(id).is_some_and(|old| old < capacity);
    let claims = Vec::from_iter(tx.inventory().claims().of_volume(id));
    if has_grown {
        let until = tx.now() + OFFER_TTL;
        for &claim in &claims {
            tx.inventory_mut().claims_mut().edit_history(claim, |history| history.growing_until = until);
            // A volume that is implied only once it grows must first be charged at its former size.
            refresh::hold(tx, claim.into());
        }
    }
    tx.inventory_mut().persistent_volumes_mut().insert(id, volume);
    // A claim that is unbound and has lost its pin does not tell where its volume is.
    let is_placed = |&claim: &ClaimId| {
        tx.inventory().claims().get(claim).is_some_and(|it| it.is_bound() || it.selected_node.is_some())
    };
    if !claims.iter().any(is_placed) {
        implied::follow_persistent_volume(tx, id);
    }
    claims.into_iter().for_each(|claim| refresh::hold(tx, claim.into()));
    refresh::hold(tx, id.into());
}
