//! The figures of pools, holds and classes, as the types of `view`.

use std::cmp::Reverse;
use std::sync::Arc;

use super::balances::Balances;
use crate::bytes::{ByteSum, Bytes};
use crate::facts::{Placement, Provider};
use crate::holds::hold::Hold;
use crate::id::{ClassId, NodeId, PoolId};
use crate::inventory::choice::PoolChoice;
use crate::inventory::classes::KnownClass;
use crate::pools::balance::Balance;
use crate::request::Reservation;
use crate::scheduling::StoredCapacity;
use crate::state::State;
use crate::time::Time;
use crate::view::{ClassView, HoldView, PoolFigures, PoolView};

/// `None` for a pool that nothing reports.
pub(crate) fn pool_view(state: &State, pool: PoolId) -> Option<PoolView> {
    let inventory = state.inventory();
    let record = &inventory.reports()[pool];
    record.report()?;
    let nodes = record.nodes.iter().map(|&node| inventory.nodes()[node].name.clone()).collect();
    Some(pool_view_with(state, pool, &state.pools().balance(pool), nodes))
}

/// The pool as one question sees it: with that question's `balance`, and naming only these `nodes`.
pub(super) fn pool_view_with(
    state: &State,
    pool: PoolId,
    balance: &Balance,
    nodes: Vec<Arc<str>>,
) -> PoolView {
    let record = &state.inventory().reports()[pool];
    let (report, deductions) = (record.report(), state.pools().deductions(pool));
    PoolView {
        name: record.name.clone(),
        nodes,
        ready: record.is_ready(),
        problem: record.problem().cloned(),
        total: balance.total().0,
        volumes: deductions.volumes.0,
        unaccounted: deductions.unaccounted.0,
        reported_free: report.map_or(0, |report| report.free),
        spare: deductions.spare.0,
        held: balance.held().clamped().0,
        available: balance.available().clamped().0,
        maximum_volume_size: report.and_then(|report| report.largest_volume),
        thin_usage: state.pools().outlook(pool).written,
    }
}

pub(crate) fn pool_figures(state: &State, view: PoolView) -> PoolFigures {
    let pool = state.inventory().reports().find(&view.name);
    let deductions = pool.map(|pool| state.pools().deductions(pool)).unwrap_or_default();
    let ends_in = deductions.doubt_ends.since(state.now());
    let thin_pools = pool.map(|group| thin_pools_of(state, group)).unwrap_or_default();
    PoolFigures {
        thin_usage_limit: view.thin_usage.and(state.settings().thin_usage_limit),
        past_usage_limit: pool.is_some_and(|pool| state.pools().balance(pool).is_past_usage_limit()),
        pool: view,
        doubt: deductions.doubt.0,
        doubt_ends_in_seconds: (deductions.doubt > Bytes::ZERO).then_some(ends_in.as_secs()),
        thin_pools: thin_pools.min(deductions.unaccounted.beyond(deductions.doubt)).0,
    }
}

fn thin_pools_of(state: &State, group: PoolId) -> Bytes {
    let (inventory, reports) = (state.inventory(), state.inventory().reports());
    let Some(&node) = reports[group].nodes.first() else { return Bytes::ZERO };
    let thin =
        inventory.nodes()[node].pools.iter().map(|&pool| &reports[pool]).filter(|it| it.group == Some(group));
    let sizes = thin.filter_map(|pool| pool.report()?.thin_usage).map(|(_, size)| Bytes(size.max(0)));
    sizes.sum::<ByteSum>().clamped()
}

/// A pool that has all of its total needs none stored.
pub(crate) fn capacities(state: &State) -> Vec<StoredCapacity> {
    let reports = state.inventory().reports();
    let stored = |pool: PoolId| {
        let total = reports[pool].report()?.total;
        let Bytes(size) = state.pools().established_capacity(pool).filter(|size| total != Some(size.0))?;
        Some(StoredCapacity { pool: reports[pool].name.clone(), size })
    };
    (0..reports.len()).map(PoolId::at).filter_map(stored).collect()
}

/// A view of each part of the hold that is in some pool, with at most `max_pools` pool names.
pub(crate) fn hold_views(state: &State, hold: &Hold, max_pools: usize) -> impl Iterator<Item = HoldView> {
    let reports = state.inventory().reports();
    hold.uncovered_parts().filter(|(_, sizes)| !sizes.is_empty()).map(move |(part, sizes)| HoldView {
        id: hold.name.clone(),
        state: part.state,
        size: part.size.0,
        pool_count: sizes.len(),
        pools: sizes.iter().take(max_pools).map(|(pool, _)| reports[pool].name.clone()).collect(),
        made: part.made,
        expires: (part.expires != Time::NEVER).then_some(part.expires),
        expired: part.expired,
    })
}

/// The hold's reservations that are live and narrowed.
pub(crate) fn narrowed_reservations(state: &State, hold: &Hold) -> impl Iterator<Item = Reservation> {
    hold.live_narrowed().filter_map(|part| {
        let pool = state.inventory().reports()[part.sizes.first_pool()?].name.clone();
        Some(Reservation { id: hold.name.clone(), pool, size: part.size.0, expires: part.expires })
    })
}

/// The managed classes, by name, as they are on the nodes whose name `is_chosen`.
pub(crate) fn class_views(state: &State, is_chosen: &dyn Fn(&str) -> bool) -> Vec<ClassView> {
    let managed = state.inventory().classes().iter().filter(|class| class.provider != Provider::Other);
    let mut views: Vec<ClassView> = managed.map(|class| class_view(state, class, is_chosen)).collect();
    views.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    views
}

pub(crate) fn class_view(state: &State, class: &KnownClass, is_chosen: &dyn Fn(&str) -> bool) -> ClassView {
    let inventory = state.inventory();
    let metered = match class.placement {
        Placement::Anywhere | Placement::Unmetered(_) => false,
        Placement::Replicated => !inventory.is_replication_off(),
        _ => !inventory.classes().is_unpublished(class),
    };
    let roomiest = if metered { roomiest_node(state, class, is_chosen) } else { None };
    ClassView {
        name: class.name.clone(),
        metered,
        largest_claim: roomiest.map(|(_, size)| class.largest_request(size).0),
        node: roomiest.map(|(node, _)| inventory.nodes()[node].name.clone()),
        problem: match &class.placement {
            Placement::Invalid(why) => Some(why.clone()),
            _ => None,
        },
    }
}

/// The node on which the class can make the largest volume, and that size. Among equals, the first name wins.
fn roomiest_node(
    state: &State,
    class: &KnownClass,
    is_chosen: &dyn Fn(&str) -> bool,
) -> Option<(NodeId, Bytes)> {
    let nodes = state.inventory().nodes();
    let layout = state.inventory().layout(ClassId::of(&class.name));
    let is_allowed = |&node: &NodeId| {
        let (node, topologies) = (&nodes[node], class.allowed_topologies.as_ref());
        is_chosen(&node.name)
            && topologies.is_none_or(|selector| selector.allows(&node.name, node.labels.as_deref()))
    };
    let with_size = |node: NodeId| Some((node, largest_volume(state, class, &layout[node.index()])?));
    let sizes = nodes.ids().filter(is_allowed).filter_map(with_size);
    sizes.max_by_key(|&(node, size)| (size, Reverse(&nodes[node].name)))
}

fn largest_volume(state: &State, class: &KnownClass, choice: &PoolChoice) -> Option<Bytes> {
    let balances = Balances::without(state, []);
    let sizes = choice.pools().iter().map(|&pool| {
        let balance = balances.for_class(Some(class), pool);
        let limit =
            if state.inventory().is_only_shared(class, pool) { Bytes::MAX } else { balance.largest_volume() };
        balance.round_down(balance.available().clamped().min(limit).max(Bytes::ZERO))
    });
    match choice {
        PoolChoice::One(_) | PoolChoice::Every(_) => sizes.min(),
        PoolChoice::Tightest(_) | PoolChoice::AnyOf(_) => sizes.max(),
        PoolChoice::UnreportedThin { .. } | PoolChoice::Unmetered | PoolChoice::Closed { .. } => None,
    }
}
