//! The ledger's figures, for people and programs. Sizes are in bytes.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::bytes::clamp;
use crate::state::PoolId;
use crate::{HoldState, Ledger, Reason, Time};

/// How many holders of one pool an explanation names.
const MAX_HOLDERS: usize = 10;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolView {
    pub name: Arc<str>,
    pub nodes: Vec<Arc<str>>,
    pub ready: bool,
    /// Why its figures cannot be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<Arc<str>>,
    /// For a driver that publishes none, the free space plus the volumes known.
    pub total: i64,
    pub volumes: i64,
    pub unaccounted: i64,
    pub reported_free: i64,
    pub spare: i64,
    pub held: i64,
    /// Negative if more is charged than the pool has.
    pub available: i64,
    /// The largest single volume, if the driver states one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub maximum_volume_size: Option<i64>,
    /// The percentage of a thin pool that is really written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thin_usage: Option<u8>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HoldView {
    pub id: Arc<str>,
    pub state: HoldState,
    pub size: i64,
    pub pool_count: usize,
    /// As many of its pools as were asked for.
    pub pools: Vec<Arc<str>>,
    pub made: Time,
    /// `None` for a hold that only the cluster's state ends.
    pub expires: Option<Time>,
    pub expired: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClassView {
    pub name: Arc<str>,
    /// `None` if no node has a ready pool with a budget for it.
    pub largest_claim: Option<i64>,
    pub node: Option<Arc<str>>,
    /// False if its claims pass without a check of space.
    pub metered: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<Arc<str>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Explanation {
    pub pod: Arc<str>,
    /// Its managed claims.
    pub claims: Vec<ClaimView>,
    pub nodes: Vec<NodeVerdict>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClaimView {
    pub name: String,
    pub class: Option<Arc<str>>,
    pub driver: String,
    pub bound: bool,
    /// Before rounding to extents.
    pub needed: i64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeVerdict {
    pub node: Arc<str>,
    /// `None` if the node passes.
    pub reason: Option<Reason>,
    pub score: Option<u8>,
    pub needs: Vec<Need>,
}

/// What a pod needs of one pool. The pool names only the node judged, and leaves out the pod's own holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Need {
    pub claims: Vec<String>,
    pub needed: i64,
    pub short_by: i64,
    pub pool: PoolView,
    /// The largest holds in the pool, ten at most.
    pub held_by: Vec<Holder>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub id: Arc<str>,
    pub state: HoldState,
    pub size: i64,
}

impl Ledger {
    /// The bound for [`Ledger::pool_views`].
    pub fn pool_positions(&self) -> usize {
        self.pools.len()
    }

    /// The reported pools among these positions. A long list can so be read in slices.
    pub fn pool_views(&self, positions: Range<usize>) -> Vec<PoolView> {
        let pools = (positions.start..positions.end.min(self.pools.len())).map(PoolId::at);
        pools.filter(|&pool| self.pools[pool].report.is_some()).map(|pool| self.pool_view(pool)).collect()
    }

    pub fn pool(&self, name: &str) -> Option<PoolView> {
        let position = self.pools.find(name)?.index();
        self.pool_views(position..position + 1).pop()
    }

    fn pool_view(&self, id: PoolId) -> PoolView {
        self.pool_view_on(
            id,
            self.pools[id].nodes.iter().map(|&node| self.nodes[node].name.clone()).collect(),
        )
    }

    /// A pool may reach thousands of nodes, which a verdict on each of them must not repeat.
    pub(crate) fn pool_view_on(&self, id: PoolId, nodes: Vec<Arc<str>>) -> PoolView {
        let (pool, balance) = (&self.pools[id], self.pools.balance(id));
        let report = pool.report.as_deref();
        let usage = report.and_then(|report| report.thin_usage).filter(|&(_, size)| size > 0);
        PoolView {
            name: pool.name.clone(),
            nodes,
            ready: pool.is_ready(),
            problem: report.and_then(|report| report.fault.clone()),
            total: balance.total,
            volumes: pool.volumes,
            unaccounted: pool.unaccounted,
            reported_free: report.map_or(0, |report| report.free),
            spare: pool.spare,
            held: clamp(balance.firm + balance.offered),
            available: clamp(balance.available()),
            maximum_volume_size: report.and_then(|report| report.largest_volume),
            thin_usage: usage
                .map(|(used, size)| (i128::from(used) * 100 / i128::from(size)).clamp(0, 100) as u8),
        }
    }

    /// Every hold that counts or has just expired, in no set order, each with at most `max_pools` pool names.
    pub fn hold_views(&self, max_pools: usize) -> Vec<HoldView> {
        self.hold_views_in(0, 1, max_pools)
    }

    /// One of `slices` parts of [`Ledger::hold_views`]. A hold stays in its part while others come and go.
    pub fn hold_views_in(&self, slice: u64, slices: u64, max_pools: usize) -> Vec<HoldView> {
        let holds = self.holds.iter().filter(|(id, _)| id.short() % slices.max(1) == slice);
        let parts = holds.flat_map(|(_, hold)| hold.parts().map(move |part| (hold, part)));
        let views = parts.filter_map(|(hold, part)| {
            let covered = hold.covered_for(part);
            let pool_count =
                part.shares.len() - covered.iter().filter(|&&it| part.shares.size_in(it).is_some()).count();
            let pools = part.shares.iter().filter(|(pool, _)| !covered.contains(pool));
            (pool_count > 0).then(|| HoldView {
                id: hold.name.clone(),
                state: part.state,
                size: part.size,
                pool_count,
                pools: pools.take(max_pools).map(|(pool, _)| self.pools[pool].name.clone()).collect(),
                made: part.made,
                expires: (part.expires != Time::NEVER).then_some(part.expires),
                expired: part.expired,
            })
        });
        views.collect()
    }

    /// The live holds in this state.
    pub fn hold_count(&self, state: HoldState) -> usize {
        self.holds.counts[state as usize]
    }

    /// The largest holders of each pool, by the pool's position.
    pub(crate) fn holders(&self) -> Vec<Vec<Holder>> {
        let mut holders: Vec<Vec<Holder>> = vec![Vec::new(); self.pools.len()];
        for (_, hold) in self.holds.iter() {
            hold.charges(|part, pool, size| {
                let largest = &mut holders[pool.index()];
                let place = largest.partition_point(|other| (-other.size, &other.id) < (-size, &hold.name));
                if place < MAX_HOLDERS {
                    largest.insert(place, Holder { id: hold.name.clone(), state: part.state, size });
                    largest.truncate(MAX_HOLDERS);
                }
            });
        }
        holders
    }
}
