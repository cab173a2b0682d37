//! What follows when a logical volume changes, or the pools under it do.

use std::sync::Arc;

use super::charging::{self, Departure};
use super::refresh;
use crate::bytes::Bytes;
use crate::decide::charge::charge_of;
use crate::facts::{Location, LogicalVolume};
use crate::id::{HoldId, NodeId, PoolId, VolumeId};
use crate::inventory::volumes::{Home, VolumeRecord};
use crate::state::Transaction;

pub(super) fn set_volume(tx: &mut Transaction<'_>, id: VolumeId, volume: Option<LogicalVolume>) {
    let Some(volume) = volume else {
        let owner = tx.inventory().volumes().get(id).map(|record| record.owner);
        charging::remove(tx, id, Departure::Deleted);
        return refresh_holds(tx, id, owner);
    };
    let home = match volume.location {
        Location::Pool(name) => Home::Pool(tx.inventory_mut().reports_mut().intern(&name)),
        Location::Tagged { node, tag } => {
            let node = tx.inventory_mut().intern_node(&node);
            Home::Tagged(charging::tagged_home(tx, node, Arc::new([tag])))
        }
    };
    let owner = VolumeId(volume.owner);
    let actual_size = volume.actual_size.map(Bytes);
    let record = VolumeRecord { owner, home, size: volume.size, actual_size, phase: volume.phase };
    // A volume that was there well before start-up is in the first report.
    let reported = !tx.inventory().is_listed() && !volume.recent;
    charging::store(tx, id, record, reported);
    refresh_holds(tx, id, Some(owner));
}

/// Charges the pool's volumes anew, since percentages and rounding depend on its size and extent.
pub(super) fn resize_all_in(tx: &mut Transaction<'_>, pool: PoolId) {
    let now = tx.now();
    for id in tx.pools().volumes_in(pool) {
        let Some(record) = tx.inventory().volumes().get(id) else { continue };
        let (charge, owner) = (charge_of(tx, record, pool), record.owner);
        tx.pools_mut().edit_account(pool, |account| account.resize(id, charge, now));
        refresh_holds(tx, id, Some(owner));
    }
}

/// Moves the node's tagged volumes to the pools that now have their tags.
pub(super) fn rehome_all_on(tx: &mut Transaction<'_>, node: NodeId) {
    for id in tx.inventory().volumes().tagged_on(node) {
        let owner = tx.inventory().volumes().get(id).map(|record| record.owner);
        if charging::rehome(tx, id) {
            refresh_holds(tx, id, owner);
        }
    }
}

/// Refreshes each hold that can be for this volume: the one of its own name, and that of its owner's claim or,
/// with no such claim, of its owner's name.
fn refresh_holds(tx: &mut Transaction<'_>, id: VolumeId, owner: Option<VolumeId>) {
    refresh::hold(tx, id.into());
    if let Some(owner) = owner {
        let claim = tx.inventory().claims().of_volume(owner);
        refresh::hold(tx, claim.map_or(owner.into(), HoldId::from));
    }
}
