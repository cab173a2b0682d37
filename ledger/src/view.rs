//! The ledger's figures, for people and programs. Sizes are in bytes.

use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::holds::part::HoldState;
use crate::reason::Reason;
use crate::time::Time;

/// One pool, with each term of its available space.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolView {
    /// The pool's name.
    pub name: Arc<str>,
    /// The nodes that can use it.
    pub nodes: Vec<Arc<str>>,
    /// Whether it takes new volumes.
    pub ready: bool,
    /// Why its figures cannot be read, or why it is not ready if its driver says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<Arc<str>>,
    /// For a driver that publishes none, the free space plus the volumes known.
    pub total: i64,
    /// What its volumes take or will take, rounded to extents.
    pub volumes: i64,
    /// Space that is in use, and that no known volume explains.
    pub unaccounted: i64,
    /// The free space in its last report.
    pub reported_free: i64,
    /// Kept free by configuration.
    pub spare: i64,
    /// Promised to volumes that have not appeared yet.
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

/// A pool's view, with the parts of its unaccounted space that have a name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PoolFigures {
    /// The other figures.
    #[serde(flatten)]
    pub pool: PoolView,
    /// Space that may be free, and is withheld until the reports have caught up with the volumes.
    #[serde(default)]
    pub doubt: i64,
    /// How soon the doubt ends at the latest, if no other volume comes or goes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt_ends_in_seconds: Option<u64>,
    /// What a group's own thin pools take of it.
    #[serde(default)]
    pub thin_pools: i64,
    /// The percentage of a thin pool that may be written before it takes no more volumes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thin_usage_limit: Option<u8>,
    /// Whether more than that is written.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub past_usage_limit: bool,
}

impl PoolFigures {
    /// Whether a thin pool has written nine tenths of its limit, or of its real size if it has no limit.
    pub fn is_near_usage_limit(&self) -> bool {
        let limit = u32::from(self.thin_usage_limit.unwrap_or(100));
        self.thin_usage.is_some_and(|written| u32::from(written) * 10 >= limit * 9)
    }
}

impl Deref for PoolFigures {
    type Target = PoolView;

    fn deref(&self) -> &PoolView {
        &self.pool
    }
}

/// One reason for which space is held. A claim may have several at once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HoldView {
    /// The claim's `namespace/name`, or the name of a reservation.
    pub id: Arc<str>,
    /// Why it is held.
    pub state: HoldState,
    /// Before rounding to extents.
    pub size: i64,
    /// How many pools it is held in.
    pub pool_count: usize,
    /// As many of its pools as were asked for.
    pub pools: Vec<Arc<str>>,
    /// When it entered this state.
    pub made: Time,
    /// `None` for a hold that only the cluster's state ends.
    pub expires: Option<Time>,
    /// It no longer counts, and the next sweep clears it.
    pub expired: bool,
}

/// A claim's growth that cannot happen, and so holds nothing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StuckResize {
    /// `namespace/name`.
    pub claim: Arc<str>,
    /// The size that its volume has.
    pub size: i64,
    /// The size that it is to have.
    pub requested: i64,
    /// The pool that lacks the space. `None` if the driver has refused the size outright.
    pub pool: Option<Arc<str>>,
}

/// A managed class, and how large a claim it can still take.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClassView {
    /// The class's name.
    pub name: Arc<str>,
    /// `None` if no node has a ready pool with a budget for it.
    pub largest_claim: Option<i64>,
    /// The node on which the largest claim fits.
    pub node: Option<Arc<str>>,
    /// False if its claims pass without a check of space.
    pub metered: bool,
    /// Why its parameters cannot be used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<Arc<str>>,
}

/// Where a pod fits, with the figures behind each verdict.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Explanation {
    /// `namespace/name`.
    pub pod: Arc<str>,
    /// Its managed claims.
    pub claims: Vec<ClaimView>,
    /// A verdict for each node that was asked about, in order.
    pub nodes: Vec<NodeVerdict>,
}

/// One of a pod's managed claims.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClaimView {
    /// Without its namespace.
    pub name: String,
    /// The name of its class, if that is known and managed.
    pub class: Option<Arc<str>>,
    /// The label of its driver.
    pub driver: String,
    /// Whether it has its PersistentVolume.
    pub bound: bool,
    /// Before rounding to extents.
    pub needed: i64,
}

/// Whether a pod fits on one node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeVerdict {
    /// The node's name.
    pub node: Arc<str>,
    /// `None` if the node passes.
    pub reason: Option<Reason>,
    /// `None` if the node is refused.
    pub score: Option<u8>,
    /// What the pod would take of each of the node's pools.
    pub needs: Vec<Need>,
}

/// What a pod needs of one pool. The pool names only the node judged, and leaves out the pod's own holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Need {
    /// The claims that would go to the pool, without their namespace.
    pub claims: Vec<String>,
    /// Their sum, rounded to extents.
    pub needed: i64,
    /// How much of that is not available.
    pub short_by: i64,
    /// The pool's figures.
    pub pool: PoolView,
    /// The largest holds in the pool, ten at most.
    pub held_by: Vec<Holder>,
}

/// A hold, as it counts in one pool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    /// As [`HoldView::id`].
    pub id: Arc<str>,
    /// Why it is held.
    pub state: HoldState,
    /// What it adds to the pool's held space.
    pub size: i64,
}
