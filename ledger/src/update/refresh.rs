//! Making a hold agree with its claim and its volume, after either has changed.

use std::time::Duration;

use super::charging;
use super::implied::{self, Seen};
use crate::bitset::BitSet;
use crate::decide::charge::charged_sizes;
use crate::decide::growth::{Growth, growth_of};
use crate::decide::pin::Pinning;
use crate::facts::Placement;
use crate::holds::part::{HoldPart, HoldState};
use crate::id::{ClaimId, HoldId, PoolId};
use crate::inventory::volumes::Correction;
use crate::state::Transaction;
use crate::time::Time;

const PIN_OUTLASTS_CLAIM: Duration = Duration::from_secs(5);

/// Does nothing during the first listing, at whose end every claim is refreshed.
pub(super) fn hold(tx: &mut Transaction<'_>, id: HoldId) {
    if !tx.inventory().is_listed() {
        return;
    }
    if tx.inventory().claims().get(id.as_claim()).is_some() {
        implied::follow_claim(tx, id.as_claim(), Seen::WhileWatching);
        correct_volume(tx, id.as_claim());
        derive_hold(tx, id.as_claim());
    } else {
        let pools = tx.inventory().volumes().pools_of(id.as_volume());
        tx.edit_hold(id, |hold| {
            // A pin that has outlasted its claim.
            hold.derived.take_if(|_| !pools.is_empty());
            hold.set_covered(pools);
        });
    }
}

/// Call it before the claim's deletion ends its pin. A provisioner goes on with a claim until it has seen that go, and
/// a driver with no volume resources gives no sign before it takes the space. So the pin stays a little longer, under the
/// volume's name, since a new claim may take its own.
pub(super) fn outlast_claim(tx: &mut Transaction<'_>, id: ClaimId) {
    let class = tx.inventory().claims().get(id).and_then(|record| tx.inventory().class_of(record));
    // A populated claim's volume is made for its prime claim.
    let may_be_under_way = class.is_some_and(|class| implied::is_published(class))
        && !tx.inventory().claims().details(id).is_populated;
    let Some(hold) = tx.holds().get(id.into()).filter(|_| may_be_under_way) else { return };
    let Some(pin) = hold.derived.as_ref().filter(|part| part.is_live(HoldState::Pinned)) else { return };
    let (name, volume) = (hold.name.clone(), hold.volume);
    let pin = HoldPart { expires: pin.expires.min(tx.now() + PIN_OUTLASTS_CLAIM), ..pin.clone() };
    if tx.inventory().volumes().pools_of(volume).is_empty() {
        tx.edit_or_add_hold(volume.into(), &name, |hold| hold.derived = Some(pin));
    }
}

/// Refreshes a claim that was found at start-up.
pub(super) fn listed_claim(tx: &mut Transaction<'_>, id: ClaimId) {
    implied::follow_claim(tx, id, Seen::AtStartUp);
    correct_volume(tx, id);
    derive_hold(tx, id);
}

/// Passes on to the claim's volume what only the claim and its class tell.
fn correct_volume(tx: &mut Transaction<'_>, id: ClaimId) {
    let inventory = tx.inventory();
    let Some(record) = inventory.claims().get(id) else { return };
    if let Some(class) =
        inventory.class_of(record).filter(|_| !inventory.claims().details(id).only_names_volume)
    {
        let reached = inventory.reached_despite_resources(id, record);
        let reached = reached.map(|size| class.sizing.apply(&record.claim, size));
        charging::correct(tx, record.volume, Correction { raid: class.details.raid, reached });
    }
}

/// Sets the claim's pin or growth, and gives up as much of its offer as the claim's state has settled.
fn derive_hold(tx: &mut Transaction<'_>, id: ClaimId) {
    let inventory = tx.inventory();
    let Some(record) = inventory.claims().get(id) else { return };
    let (name, volume) = (record.claim.name.clone(), record.volume);
    let charged = charged_sizes(tx, volume);
    let pinning = Pinning { state: tx, id, record, charged: &charged };
    let pin = pinning.pin();
    let growth = if pin.is_some() { Growth::default() } else { growth_of(tx, id, record, &charged) };
    let derived = match pin {
        Some(pin) => HoldPart::new(HoldState::Pinned, pin.size, pin.sizes, tx.now(), pin.until),
        None => {
            let size = growth.sizes.largest().unwrap_or_default();
            HoldPart::new(HoldState::Growing, size, growth.sizes, tx.now(), growth.until)
        }
    };
    let is_pinned = record.pinned_node().is_some();
    let is_unreplicated =
        inventory.class_of(record).is_some_and(|class| !matches!(class.placement, Placement::Replicated));

    // Only a volume on the disk ends the wait for it. Any other may be that of a failed attempt, and about to be
    // deleted: see `the_volume_of_a_failed_attempt_does_not_end_the_hold_of_the_next`.
    if pinning.has_landed() && inventory.volumes().is_on_disk(volume) {
        tx.inventory_mut().claims_mut().edit_history(id, |history| history.landing_until = Time::default());
    }
    tx.resizes_mut().set_stuck(id, growth.stuck);
    for pool in growth.pools {
        tx.resizes_mut().watch(pool, volume);
    }
    let pools: Vec<PoolId> = charged.iter().map(|&(pool, _)| pool).collect();
    tx.edit_or_add_hold(id.into(), &name, |hold| {
        // The pin or the volume of a retried claim may be that of the earlier attempt, so it settles nothing.
        if let Some(offer) = hold.offer.as_mut().filter(|offer| !offer.retried) {
            if is_pinned {
                hold.offer = None;
            } else if is_unreplicated && !pools.is_empty() {
                offer.part.sizes.keep_only(&pools.iter().map(|pool| pool.index()).collect::<BitSet>());
            }
        }
        hold.volume = volume;
        // A part keeps its age for as long as it keeps its state.
        let made = hold.derived.as_ref().filter(|part| part.state == derived.state).map(|part| part.made);
        hold.derived = Some(HoldPart { made: made.unwrap_or(derived.made), ..derived });
        hold.set_covered(pools);
    });
}
