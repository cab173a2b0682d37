//! What follows when a node or a report changes.

use super::{refresh, volumes};
use crate::bytes::Bytes;
use crate::facts::{Node, Placement, PoolReport};
use crate::holds::hold::Hold;
use crate::id::{Id, NodeId, PoolId};
use crate::pools::account::Account;
use crate::state::Transaction;

pub(super) fn set_node(tx: &mut Transaction<'_>, object: Id, node: Option<Node>) {
    if node.as_ref().is_some_and(|node| tx.inventory().nodes().knows(node)) {
        return;
    }
    if let Some(node) = tx.inventory_mut().set_node(object, node) {
        refresh_node(tx, node);
    }
}

/// Replaces everything that one object reports.
pub(super) fn set_reports(tx: &mut Transaction<'_>, reporter: Id, reports: Vec<PoolReport>) {
    let mut nodes = Vec::new();
    for pool in tx.inventory_mut().reports_mut().file(reporter, reports) {
        nodes.extend(adopt_latest_report(tx, pool));
    }
    nodes.sort_unstable();
    nodes.dedup();
    for node in nodes {
        refresh_node(tx, node);
    }
}

/// Returns the nodes on which a class may now choose differently.
fn adopt_latest_report(tx: &mut Transaction<'_>, pool: PoolId) -> Vec<NodeId> {
    let changed = tx.inventory_mut().reports_mut().adopt_latest(pool);
    let report = tx.inventory().reports()[pool].report();
    let (is_gone, extent) = (report.is_none(), report.and_then(|report| report.extent).map(Bytes));
    tx.pools_mut().touch(pool);
    if changed.sizing {
        tx.pools_mut().set_extent(pool, extent);
        volumes::resize_all_in(tx, pool);
    }
    if is_gone {
        tx.pools_mut().edit_account(pool, Account::forget_reports);
        for id in
            tx.holds().ids_where(|hold| hold.derived.as_ref().is_some_and(|part| part.sizes.contains(pool)))
        {
            tx.edit_hold(id, |hold| hold.remove_pool(pool));
        }
    }
    let mut nodes = Vec::new();
    if changed.reach {
        nodes = tx.inventory_mut().move_pool(pool);
        extend_promises_to(tx, pool);
    }
    if changed.choice {
        nodes.extend(&tx.inventory().reports()[pool].nodes);
    }
    nodes
}

/// A pool that has just appeared may be another class's view of bytes that were promised while it was not reported.
fn extend_promises_to(tx: &mut Transaction<'_>, pool: PoolId) {
    for id in tx.holds().ids_where(|hold| hold.offer.is_some() || hold.admitted.is_some()) {
        let (inventory, reports) = (tx.inventory(), tx.inventory().reports());
        let class = inventory.claims().get(id.as_claim()).and_then(|claim| inventory.class_of(claim));
        let shared =
            class.filter(|class| matches!(class.placement, Placement::Published { shared: Some(_), .. }));
        if !shared.is_some_and(|class| reports[pool].has_any_tag(&inventory.classes().tags(class))) {
            continue;
        }
        // Nothing says any more where a pool was whose own report is gone.
        let may_be_twin = |&other: &PoolId| {
            let nodes = &reports[other].nodes;
            nodes.is_empty() || nodes.iter().any(|node| reports[pool].nodes.contains(node))
        };
        let parts = tx.holds().get(id).into_iter().flat_map(Hold::parts);
        let twins: Vec<PoolId> =
            parts.flat_map(|part| part.sizes.iter()).map(|(it, _)| it).filter(may_be_twin).collect();
        tx.edit_hold(id, |hold| hold.extend_promises(&twins, pool));
    }
}

/// Brings up to date whatever depends on which pools the node has.
fn refresh_node(tx: &mut Transaction<'_>, node: NodeId) {
    tx.inventory_mut().refresh_layouts(node);
    volumes::rehome_all_on(tx, node);
    for claim in tx.inventory().claims().pinned_to(node) {
        refresh::hold(tx, claim.into());
    }
}
