//! Placing a workload's pods one after the other, each taking its space from the next. Sizes are in bytes.

use std::collections::HashMap;
use std::sync::Arc;

use headroom_ledger::facts::{Change, Fact};
use headroom_ledger::view::PoolView;
use headroom_ledger::{HoldState, Id, Pod, Sketch};
use serde::{Deserialize, Serialize};

use super::question::{Question, Unjudged, Workload};
use super::report::{Detail, PodReport};
use super::wording::counted;

/// Each explanation looks at every node in full.
const MAX_REFUSALS: usize = 10;

/// Where the pods of some workloads would go, and what they would take.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// The answer in one sentence.
    pub summary: String,
    /// Whether every pod fits.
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

struct Planner {
    sketch: Sketch,
    /// In order of preference among equal scores.
    nodes: Vec<Arc<str>>,
    unjudged: Unjudged,
    refusals: usize,
}

impl Question {
    /// Places every pod, as if the nodes in `without` were gone. `has_time` is asked before each.
    pub fn plan(
        &self,
        mut sketch: Sketch,
        without: &[String],
        has_time: impl Fn() -> bool,
    ) -> Result<Plan, PlanError> {
        let mut nodes = sketch.node_names();
        let mut without = without.to_vec();
        without.sort_unstable();
        without.dedup();
        for name in &without {
            let unknown =
                || PlanError::Invalid(format!("there is no node {name}; `kubectl get nodes` lists them"));
            nodes.remove(nodes.binary_search_by(|node| (**node).cmp(name)).map_err(|_| unknown())?);
            sketch.suppose(Change { id: Id::of(name), version: 0, fact: Fact::Node(None) });
        }
        let mut notes =
            self.suppose_in(&mut sketch).map_err(|error| PlanError::Invalid(error.to_string()))?;
        let before = all_pools(&sketch);
        let mut planner = Planner { sketch, nodes, unjudged: Unjudged::default(), refusals: 0 };
        let workloads: Vec<PlannedWorkload> = self
            .workloads
            .iter()
            .map(|workload| planner.place_all(workload, &has_time))
            .collect::<Result<_, _>>()?;
        notes.extend(planner.unjudged.notes());

        let pod_count = workloads.iter().map(|workload| workload.pods.len()).sum();
        let fit_count = workloads.iter().map(|workload| workload.fit_count).sum();
        Ok(Plan {
            summary: summary(fit_count, pod_count, &without),
            fits: fit_count == pod_count,
            pod_count,
            fit_count,
            without,
            workloads,
            pools: uses(before, all_pools(&planner.sketch)),
            notes,
        })
    }
}

impl Planner {
    fn place_all(
        &mut self,
        workload: &Workload,
        has_time: impl Fn() -> bool,
    ) -> Result<PlannedWorkload, PlanError> {
        let (mut pods, mut refusal) = (Vec::new(), None);
        for pod in &workload.pods {
            if !has_time() {
                return Err(PlanError::OutOfTime);
            }
            let planned = self.place(pod);
            if !planned.fits && refusal.is_none() && self.refusals < MAX_REFUSALS {
                self.refusals += 1;
                let mut nodes = self.nodes.clone();
                nodes.sort_unstable();
                refusal = Some(PodReport::new(
                    &mut self.sketch,
                    pod,
                    &nodes.iter().collect(),
                    Detail::NearestNodes,
                ));
            }
            pods.push(planned);
        }
        let fit_count = pods.iter().filter(|pod| pod.fits).count();
        Ok(PlannedWorkload {
            kind: workload.kind.clone(),
            name: workload.name.clone(),
            fit_count,
            pods,
            refusal,
        })
    }

    fn place(&mut self, pod: &Pod) -> PlannedPod {
        let mut planned = PlannedPod { name: pod.name.clone(), fits: false, node: None, needed: 0 };
        let Ok(managed) = self.sketch.managed_claims(pod) else { return planned };
        self.unjudged.add(&self.sketch, pod, &managed);
        if managed.is_empty() {
            return PlannedPod { fits: !self.nodes.is_empty(), ..planned };
        }
        let settled = self.sketch.held_by(pod, |state| state != HoldState::Offered);
        let wanted = match self.sketch.place(pod, &self.nodes.iter().collect()) {
            Some(position) => {
                (planned.fits, planned.node) = (true, Some(self.nodes[position].clone()));
                // kube-scheduler spreads replicas, so a node that has just had one loses the next tie.
                self.nodes[position..].rotate_left(1);
                self.sketch.held_by(pod, |_| true)
            }
            None => managed.iter().fold(0, |sum, claim| claim.needed.saturating_add(sum)),
        };
        planned.needed = wanted.saturating_sub(settled).max(0);
        planned
    }
}

fn all_pools(sketch: &Sketch) -> Vec<PoolView> {
    sketch.ledger().pool_views(0..sketch.ledger().pool_positions())
}

fn uses(before: Vec<PoolView>, after: Vec<PoolView>) -> Vec<PoolUse> {
    let held: HashMap<_, _> = after.into_iter().map(|pool| (pool.name, pool.held)).collect();
    let used = |pool: PoolView| {
        let planned = held.get(&pool.name)?.saturating_sub(pool.held);
        (planned > 0).then_some(PoolUse { pool, planned })
    };
    let mut uses: Vec<PoolUse> = before.into_iter().filter_map(used).collect();
    uses.sort_unstable_by(|a, b| a.pool.name.cmp(&b.pool.name));
    uses
}

fn summary(fit_count: usize, pod_count: usize, without: &[String]) -> String {
    let without = if without.is_empty() { String::new() } else { format!(" without {}", without.join(", ")) };
    match (fit_count, pod_count) {
        (_, 0) => "There is no pod to place.".into(),
        (1, 1) => format!("The pod fits{without}."),
        (0, 1) => format!("The pod does not fit{without}."),
        _ if fit_count == pod_count => format!("All {pod_count} pods fit{without}."),
        (0, _) => format!("None of {pod_count} pods fits{without}."),
        _ => format!(
            "Only {fit_count} of {} {}{without}.",
            counted(pod_count, "pod"),
            if fit_count == 1 { "fits" } else { "fit" }
        ),
    }
}
