//! The answer to `plan`, as far as storage goes. Sizes are in bytes.

use std::sync::Arc;

use headroom_ledger::view::PoolView;
use serde::{Deserialize, Serialize};

use crate::inquiry::report::PodReport;

/// Where the pods of some workloads would go, and what they would take.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// The answer in one sentence.
    pub summary: String,
    /// Whether there is room for every pod, every claim with no pod, and every growth.
    pub fits: bool,
    /// The pods of all the workloads.
    pub pod_count: usize,
    /// How many of them fit.
    pub fit_count: usize,
    /// The nodes that were supposed gone.
    pub without: Vec<String>,
    /// In the order of the manifests, which is also the order of placing.
    pub workloads: Vec<PlannedWorkload>,
    /// The pools that the plan takes space in.
    pub pools: Vec<PoolUse>,
    /// What to bear in mind about the answer.
    pub notes: Vec<String>,
}

/// One workload of a plan.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PlannedWorkload {
    /// Such as `StatefulSet`.
    pub kind: String,
    /// `namespace/name`.
    pub name: String,
    /// How many of its pods fit.
    pub fit_count: usize,
    /// In the order of placing.
    pub pods: Vec<PlannedPod>,
    /// Why its first pod that does not fit does not, with the pods before it in place.
    pub refusal: Option<PodReport>,
}

/// One pod of a plan.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlannedPod {
    /// `namespace/name`. Where Kubernetes would choose a random name, it ends in `#` and a number.
    pub name: Arc<str>,
    /// Whether a node has room for it, with the pods before it in place.
    pub fits: bool,
    /// `None` also for a pod that fits anywhere because it has no managed claim.
    pub node: Option<Arc<str>>,
    /// The space that placing it takes, as its drivers round it.
    pub needed: i64,
}

/// What a plan takes of one pool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolUse {
    /// As it is now.
    pub pool: PoolView,
    /// The bytes that the plan adds.
    pub planned: i64,
}

/// Why there is no plan.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    /// The question names a node or a class that does not exist. The text says what to do.
    #[error("{0}")]
    Invalid(String),
    /// The caller's time ran out before the last pod was placed.
    #[error("the plan takes too long; plan fewer pods, or ask the cluster instead of the service")]
    OutOfTime,
}
