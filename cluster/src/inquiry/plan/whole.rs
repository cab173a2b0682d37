//! The whole answer to `plan`: that of [`Plan`], and what the API server and kube-scheduler would say.
//!
//! A key that [`Plan`] has keeps its meaning here, which is storage. Each `schedulable` is `None` if the cluster's
//! objects were not at hand. Sizes are in bytes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::answer::{Plan, PlannedPod, PlannedWorkload, PoolUse};
use crate::inquiry::report::PodReport;
use crate::inquiry::skipped::Skipped;
use crate::quota::QuotaUse;

/// Whether some manifests can be applied, or some nodes lost, and what that would take.
#[doc(hidden)]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WholePlan {
    /// The whole answer in words.
    pub verdict: String,
    /// Whether every write is admitted, every pod and claim gets a node, and every volume can grow.
    pub schedulable: Option<bool>,
    /// How many pods get a node.
    pub schedulable_count: Option<usize>,
    /// The answer for storage alone, in words.
    pub summary: String,
    /// As [`Plan::fits`].
    pub fits: bool,
    /// The pods of all the workloads.
    pub pod_count: usize,
    /// For how many of them there is room.
    pub fit_count: usize,
    /// The nodes that were supposed gone.
    pub without: Vec<String>,
    /// What may ask for storage, and was not judged.
    pub skipped: Vec<Skipped>,
    /// The volumes on those nodes. `None` if the question is about manifests.
    pub losses: Option<Vec<Loss>>,
    /// In the order of placing.
    pub workloads: Vec<WholeWorkload>,
    /// The new claims that no pod of the plan uses, each placed as if it were a pod.
    pub claims: Vec<Placement>,
    /// The claims that exist, and are to have another size.
    pub growths: Vec<Growth>,
    /// The pools that the plan takes space in.
    pub pools: Vec<PoolUse>,
    /// The same, without the pods and claims that have room and are not schedulable.
    pub schedulable_pools: Vec<PoolUse>,
    /// The limits that the plan moves or runs into.
    pub quotas: Vec<QuotaUse>,
    /// The checks that could not be made, a sentence for each.
    pub unjudged: Vec<String>,
    /// What to bear in mind about the answer.
    pub notes: Vec<String>,
}

/// One workload of a plan.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WholeWorkload {
    /// Such as `StatefulSet`.
    pub kind: String,
    /// `namespace/name`.
    pub name: String,
    /// For how many of its pods there is room.
    pub fit_count: usize,
    /// How many of them get a node.
    pub schedulable_count: Option<usize>,
    /// In the order of placing.
    pub pods: Vec<Placement>,
    /// As [`PlannedWorkload::refusal`].
    pub refusal: Option<PodReport>,
}

/// Where one pod or claim goes.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    /// Where there is room for it. If it is schedulable, that is the node that it gets.
    #[serde(flatten)]
    pub storage: PlannedPod,
    /// Whether it is admitted, and gets a node.
    pub schedulable: Option<bool>,
    /// That node, even for a pod with no managed claim.
    pub schedulable_node: Option<Arc<str>>,
    /// Why it gets none, if that is known.
    pub cause: Option<String>,
}

/// A change in the size of a claim that exists.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Growth {
    /// `namespace/name`.
    pub claim: Arc<str>,
    /// What it asks for now.
    pub from: i64,
    /// What it is to ask for.
    pub to: i64,
    /// Whether each of its pools can give that.
    pub fits: bool,
    /// Why the API server would refuse the change.
    pub forbidden: Option<String>,
    /// One for each replica. Empty if the change takes no space, or none that is known.
    pub pools: Vec<GrowthInPool>,
}

/// What a growth asks of one pool.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GrowthInPool {
    /// The pool's name.
    pub pool: Arc<str>,
    /// Its node, or the first of several.
    pub node: Arc<str>,
    /// Whether the pool can be changed at all.
    pub ready: bool,
    /// What the volume would take more, as its driver rounds it.
    pub needed: i64,
    /// How much of that is not available, with the growths before it in place.
    pub short_by: i64,
}

/// A bound claim that has data on a node that is gone.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Loss {
    /// `namespace/name`.
    pub claim: Arc<str>,
    /// What it asks for.
    pub size: i64,
    /// The nodes that had its data, and are gone.
    pub nodes: Vec<Arc<str>>,
    /// How many other nodes have the data. With none, it is lost.
    pub copies_left: usize,
    /// The pods that use it.
    pub pods: Vec<Arc<str>>,
}

impl Placement {
    pub(super) fn of_storage(storage: PlannedPod) -> Self {
        Self { storage, schedulable: None, schedulable_node: None, cause: None }
    }

    /// Whether it gets a node, as far as that was judged.
    pub fn succeeds(&self) -> bool {
        self.schedulable.unwrap_or(self.storage.fits)
    }
}

impl Growth {
    /// Whether it is admitted, and fits.
    pub fn succeeds(&self) -> bool {
        self.fits && self.forbidden.is_none()
    }
}

impl WholePlan {
    /// Whether the whole answer is known to be yes, with nothing skipped.
    pub fn passes_strictly(&self) -> bool {
        self.schedulable == Some(true) && self.skipped.is_empty()
    }
}

impl From<WholePlan> for Plan {
    fn from(whole: WholePlan) -> Self {
        let workload = |WholeWorkload { kind, name, fit_count, pods, refusal, .. }| {
            let pods = Vec::into_iter(pods).map(|pod: Placement| pod.storage).collect();
            PlannedWorkload { kind, name, fit_count, pods, refusal }
        };
        Self {
            summary: whole.summary,
            fits: whole.fits,
            pod_count: whole.pod_count,
            fit_count: whole.fit_count,
            without: whole.without,
            workloads: whole.workloads.into_iter().map(workload).collect(),
            pools: whole.pools,
            notes: whole.notes,
        }
    }
}
