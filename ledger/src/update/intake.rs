//! Where facts come in: from a watcher, or from a direct read that is ahead of it.

use std::cmp::Reverse;

use super::{charging, claims, implied, refresh, snapshots, topology, volumes};
use crate::details::Details;
use crate::facts::{Change, Fact, Feature, Mounts, Placement};
use crate::holds::part::HoldState;
use crate::id::{ClaimId, ClassId, Id, PodId, VolumeId};
use crate::inventory::Inventory;
use crate::inventory::direct_reads::Readable;
use crate::state::Transaction;

/// Takes in a watcher's event.
pub(crate) fn apply(tx: &mut Transaction<'_>, change: Change) {
    if let Some(Readable::Claim(id)) = Readable::of(&change) {
        let (is_deletion, now) = (matches!(change.fact, Fact::Claim(None)), tx.now());
        if is_deletion {
            tx.direct_reads_mut().note_claim_deleted(change.version);
        }
        // A direct read has got ahead of this event.
        if tx.inventory().claims().get(id).is_some_and(|known| known.version > change.version) {
            // The read found a new claim, and this is the deletion of the old one of that name. The watcher now
            // knows no claim of the name, so only the read vouches for the new one. See
            // `a_remade_claim_that_the_watcher_never_had_does_not_stay_for_ever`.
            if is_deletion {
                tx.direct_reads_mut().assume(Readable::Claim(id), now);
            }
            return;
        }
    }
    if let Some(object) = Readable::of(&change) {
        tx.direct_reads_mut().hand_over(object);
    }
    store(tx, change);
}

/// Takes in an object that was read directly, unless the watcher's copy is as new.
pub(crate) fn assume(tx: &mut Transaction<'_>, change: Change) {
    let Some(object) = Readable::of(&change) else { return };
    let (inventory, now) = (tx.inventory(), tx.now());
    let is_known = match object {
        Readable::Claim(id) => inventory.claims().get(id).is_some(),
        Readable::PersistentVolume(id) => inventory.persistent_volumes().get(id).is_some(),
        Readable::Class(id) => inventory.classes().get(id).is_some(),
    };
    let is_news = match object {
        Readable::Claim(id) => {
            let known_version = inventory.claims().get(id).map(|known| known.version);
            change.version > known_version.unwrap_or(inventory.direct_reads().claims_deleted_through())
        }
        Readable::PersistentVolume(_) | Readable::Class(_) => !is_known,
    };
    // An object that came from the watcher needs no time limit, since its deletion will come from there too.
    if (is_news && !is_known) || inventory.direct_reads().is_assumed(object) {
        tx.direct_reads_mut().assume(object, now);
    }
    if is_news {
        store(tx, change);
    }
}

pub(crate) fn forget_claim_versions(tx: &mut Transaction<'_>) {
    tx.inventory_mut().claims_mut().forget_versions();
    tx.direct_reads_mut().forget_claim_deletions();
}

/// Derives everything that waited for the first listing to end. Returns whether it was the first.
pub(crate) fn finish_listing(tx: &mut Transaction<'_>) -> bool {
    if tx.inventory().is_listed() {
        return false;
    }
    tx.inventory_mut().set_listed();
    for claim in tx.inventory().claims().ids() {
        refresh::listed_claim(tx, claim);
    }
    for volume in tx.inventory().persistent_volumes().unbound_ids() {
        if tx.inventory().volumes().get(volume).is_none() {
            implied::follow_persistent_volume(tx, volume);
        }
    }
    true
}

/// No pool has its figures until the listing's transaction has ended, so a pin that had several to choose from chose
/// blindly. Each chooses again: those with the fewest pools first, and of those the largest.
pub(crate) fn choose_pinned_pools(tx: &mut Transaction<'_>) {
    let mut pins =
        tx.holds().ids_where(|hold| hold.derived.as_ref().is_some_and(|it| it.state == HoldState::Pinned));
    pins.retain(|id| {
        let class =
            tx.inventory().claims().get(id.as_claim()).and_then(|claim| tx.inventory().class_of(claim));
        class.is_some_and(|class| matches!(class.placement, Placement::Tightest(_) | Placement::Replicated))
    });
    pins.sort_by_cached_key(|&id| {
        let claim = tx.inventory().claims().get(id.as_claim());
        let choice = claim.and_then(|it| Some(tx.inventory().choice(it.class()?, it.selected_node?)));
        let size = tx.holds().get(id).and_then(|hold| hold.derived.as_ref()).map(|pin| pin.size);
        (choice.map(|choice| choice.pools().len()), Reverse(size))
    });
    pins.iter().for_each(|&id| tx.edit_hold(id, |hold| hold.derived = None));
    pins.into_iter().for_each(|id| refresh::hold(tx, id));
}

/// Takes in a fact, whatever is known already.
pub(crate) fn store(tx: &mut Transaction<'_>, Change { id, version, fact }: Change) {
    match fact {
        Fact::Node(node) => topology::set_node(tx, id, node),
        Fact::Report(reports) => topology::set_reports(tx, id, reports),
        Fact::Volume(volume) => volumes::set_volume(tx, VolumeId(id), volume),
        Fact::Claim(claim) => claims::set_claim(tx, ClaimId(id), version, claim),
        Fact::Binding(volume) => claims::set_persistent_volume(tx, VolumeId(id), version, volume),
        Fact::Mounts(mounts) => set_mounts(tx, PodId(id), mounts),

        Fact::Class(class) => change_placement(tx, |it| it.set_class(ClassId(id), class)),
        Fact::ReplicaClass(class) => change_placement(tx, |it| it.set_replica_class(ClassId(id), class)),
        Fact::ReplicaPool(pool) => change_placement(tx, |it| it.set_replica_pool(id, pool)),
        Fact::Publishes(driver, on) => change_placement(tx, |it| it.set_publishes(driver, on)),
        Fact::Feature(Feature::Replication, on) => change_placement(tx, |it| it.set_replication(on)),

        Fact::Feature(Feature::Snapshots, on) => tx.inventory_mut().set_snapshots_readable(on),
        Fact::Link(link) => tx.inventory_mut().snapshots_mut().set_link(id, link),
        Fact::AttachLimits(limits) => {
            let now = tx.now();
            tx.inventory_mut().set_attach_limits(id, limits, now);
        }
        Fact::Replicas(replicas) => tx.inventory_mut().set_replicas(VolumeId(id), replicas),
        Fact::Details(details) => store_details(tx, id, details),
    }
}

fn store_details(tx: &mut Transaction<'_>, id: Id, details: Details) {
    let inventory = tx.inventory_mut();
    match details {
        Details::Claim(details) => inventory.claims_mut().set_details(ClaimId(id), details),
        Details::Bindable(details) => inventory.persistent_volumes_mut().announce(VolumeId(id), details),
        Details::Unbound(details) => {
            inventory.persistent_volumes_mut().announce_unbound(VolumeId(id), details)
        }
        Details::Released(ago) if inventory.volumes().implied(VolumeId(id)).is_some() => {
            charging::date_leaving(tx, VolumeId(id), ago);
        }
        Details::Released(_) => {}
        Details::Leaving(ago) => charging::date_leaving(tx, VolumeId(id), ago),
        Details::Class(details) => inventory.set_class_details(ClassId(id), details),
        Details::Pools(pools) => pools.into_iter().for_each(|pool| inventory.reports_mut().set_details(pool)),
        Details::Link(details) => inventory.snapshots_mut().set_link_details(id, details),
        Details::Handle(link) => inventory.snapshots_mut().set_handle(VolumeId(id), Some(link)),
        Details::EligibleNodes(nodes) => inventory.set_eligible_nodes(id, nodes),
        Details::Unlimited(drivers) => inventory.attachments_mut().lift_limits(id, &drivers),
        Details::Snapshot(snapshot) => snapshots::set_snapshot(tx, VolumeId(id), snapshot),
    }
}

/// Makes a change to where classes put their volumes, which may move any pin.
fn change_placement(tx: &mut Transaction<'_>, change: impl FnOnce(&mut Inventory)) {
    change(tx.inventory_mut());
    for claim in tx.inventory().claims().pinned() {
        refresh::hold(tx, claim.into());
    }
}

/// A pod that is on its node uses the attachment slots that it was offered.
fn set_mounts(tx: &mut Transaction<'_>, pod: PodId, mounts: Option<Mounts>) {
    for &claim in mounts.iter().flat_map(|mounts| &mounts.claims) {
        tx.attach_offers_mut().remove_if(ClaimId(claim), |offer| offer.pod == pod);
    }
    tx.inventory_mut().set_mounts(pod, mounts);
}
