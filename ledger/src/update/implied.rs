//! The volumes of a driver that has no volume resources. Only claims and PersistentVolumes show that they exist.

use super::charging;
use crate::bytes::Bytes;
use crate::facts::{Phase, Placement, VolumeSize};
use crate::id::{ClaimId, ClassId, NodeId, VolumeId};
use crate::inventory::claims::ClaimRecord;
use crate::inventory::classes::KnownClass;
use crate::inventory::volumes::{Home, VolumeRecord};
use crate::state::{State, Transaction};

/// When a claim was seen. Only the volume of one that was there at start-up can be in the first report.
#[derive(PartialEq, Eq)]
pub(super) enum Seen {
    AtStartUp,
    WhileWatching,
}

/// Charges the volume of a claim that is bound, or whose PersistentVolume has been made.
pub(super) fn follow_claim(tx: &mut Transaction<'_>, id: ClaimId, seen: Seen) {
    let inventory = tx.inventory();
    let Some(record) = inventory.claims().get(id) else { return };
    let Some(class) = inventory.class_of(record).filter(|class| is_published(class)) else { return };
    let Some(node) = node_of(tx, id, record) else { return };
    let name = record.volume;
    let persistent_volume = inventory.persistent_volumes().get(name);
    // Long after the binding, a PersistentVolume that is missing has been deleted rather than delayed.
    if persistent_volume.is_none() && record.history.landing_until <= tx.now() {
        return;
    }
    let (details, capacity) = (inventory.claims().details(id), inventory.persistent_volumes().capacity(name));
    // A prime claim that has lost its volume says nothing of it, and would undo the growth of the claim that has it.
    if details.only_names_volume && inventory.claims().owner_of(name).is_some() {
        return;
    }
    // Whatever a claim asks for, the volume that it only names stays as it is.
    let pursued =
        record.pursued_sizes(details).into_iter().flatten().max().filter(|_| !details.only_names_volume);
    let size = pursued.or(capacity).unwrap_or(record.request());
    let volume = implied(tx, name, class, node, class.sizing.apply(&record.claim, size));
    let is_old = persistent_volume.is_some_and(|volume| !volume.recent);
    if record.selected_node.is_none() && inventory.volumes().get(name).is_none() {
        // It has been there all along, at the size that it had before this growth.
        let reached = details.resize.and_then(|resize| resize.reached).map(Bytes);
        let before = VolumeRecord { actual_size: reached.or(capacity), ..volume.clone() };
        charging::store(tx, name, before, is_old);
        return charging::store(tx, name, volume, false);
    }
    charging::store(tx, name, volume, seen == Seen::AtStartUp && is_old);
}

/// Charges a volume that no claim stands for as its PersistentVolume says. Its claim may have been deleted while it was
/// being made. Reports alone account for an old one that was never charged.
pub(super) fn follow_persistent_volume(tx: &mut Transaction<'_>, name: VolumeId) {
    let inventory = tx.inventory();
    let Some(persistent_volume) = inventory.persistent_volumes().get(name) else { return };
    let capacity = Bytes(persistent_volume.capacity);
    let volume = if let Some(old) = inventory.volumes().implied(name) {
        let (size, phase) = (VolumeSize::Bytes(capacity.0), phase_of(tx, name));
        VolumeRecord { size, actual_size: Some(capacity), phase, ..old.clone() }
    } else if let Some(unbound) = inventory.persistent_volumes().unbound(name)
        && persistent_volume.recent
        && inventory.is_listed()
        && let Some(class) =
            inventory.classes().get(ClassId(unbound.class)).filter(|class| is_published(class))
        && let Some(node) = inventory.node_with(name)
    {
        implied(tx, name, class, node, capacity)
    } else {
        return;
    };
    charging::store(tx, name, volume, false);
}

pub(super) fn is_published(class: &KnownClass) -> bool {
    matches!(class.placement, Placement::Published { .. })
}

fn implied(state: &State, name: VolumeId, class: &KnownClass, node: NodeId, size: Bytes) -> VolumeRecord {
    let mut home = charging::tagged_home(state, node, state.inventory().classes().tags(class));
    home.implied = true;
    VolumeRecord {
        owner: name,
        home: Home::Tagged(home),
        size: VolumeSize::Bytes(size.0),
        actual_size: state.inventory().persistent_volumes().capacity(name),
        phase: phase_of(state, name),
    }
}

fn phase_of(state: &State, name: VolumeId) -> Phase {
    let unbound = state.inventory().persistent_volumes().unbound(name);
    if unbound.is_some_and(|it| it.is_leaving) { Phase::Leaving } else { Phase::Pending }
}

/// `None` if the claim has no volume, or none that is to be charged.
fn node_of(state: &State, id: ClaimId, record: &ClaimRecord) -> Option<NodeId> {
    if record.is_bound() {
        return record.selected_node.or_else(|| node_of_unpinned(state, id, record));
    }
    // The provisioner makes the PersistentVolume, and the binder may take long to give it to the claim.
    let affinity = &state.inventory().persistent_volumes().get(record.volume)?.affinity;
    record.selected_node.filter(|&node| {
        let node = &state.inventory().nodes()[node];
        affinity.as_ref().is_none_or(|affinity| affinity.allows(&node.name, node.labels.as_deref()))
    })
}

/// Where the volume is of a claim that was bound without a pin, as to a retained volume. Reports alone account
/// for an old one until it grows.
fn node_of_unpinned(state: &State, id: ClaimId, record: &ClaimRecord) -> Option<NodeId> {
    let (inventory, details) = (state.inventory(), state.inventory().claims().details(id));
    if details.only_names_volume {
        return None;
    }
    if let Some(home) = inventory.volumes().implied(record.volume).and_then(VolumeRecord::tagged_home) {
        return Some(home.node);
    }
    let is_recent = inventory.persistent_volumes().get(record.volume).is_some_and(|volume| volume.recent);
    let shows_growth = details.resize.is_some_and(|resize| resize.reached.is_some());
    let is_growing = shows_growth || state.now() < record.history.growing_until;
    (is_recent || is_growing).then(|| inventory.node_with(record.volume))?
}
