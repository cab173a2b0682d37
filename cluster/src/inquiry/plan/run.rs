//! The steps of a plan, in the order in which a cluster would take them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use headroom_ledger::facts::{Change, DataSource, Fact};
use headroom_ledger::view::PoolView;
use headroom_ledger::{Id, Pod, PodClaim, Sketch};

use super::answer::{Plan, PlanError, PoolUse};
use super::headline::{Scope, headline};
use super::placer::Placer;
use super::surroundings::{Surroundings, claim_sources};
use super::whole::{Growth, Placement, WholePlan, WholeWorkload};
use super::{growth, loss};
use crate::builtin::claim::CLAIMS;
use crate::builtin::persistent_volume::PERSISTENT_VOLUMES;
use crate::builtin::pod::PODS;
use crate::dump::Dump;
use crate::inquiry::question::{NewClaim, Question, Workload};
use crate::inquiry::skipped::Skipped;
use crate::inquiry::troubles::doubt_note;
use crate::inquiry::wording::some_of;
use crate::kind::Kind;
use crate::lenient::JsonError;
use crate::quota::{LIMIT_RANGES, QUOTAS};

const STORAGE_ONLY: &str = "The service keeps no pods, so it judges storage only: not cordons, taints, node selectors, affinity, spread, requests, host ports, quotas or whether a class allows expansion.";

impl Question {
    /// Places every pod, as if the nodes in `without` were gone, and judges storage only. `has_time` is asked
    /// before each.
    pub fn plan(
        &self,
        sketch: Sketch,
        without: &[String],
        has_time: impl Fn() -> bool,
    ) -> Result<Plan, PlanError> {
        self.whole_plan(sketch, None, without, has_time).map(Plan::from)
    }

    /// As [`Question::plan`]. Given the `cluster`'s objects, it also judges what the API server and the scheduler do.
    #[doc(hidden)]
    pub fn whole_plan(
        &self,
        sketch: Sketch,
        cluster: Option<&Dump>,
        without: &[String],
        has_time: impl Fn() -> bool,
    ) -> Result<WholePlan, PlanError> {
        let is_early = cluster.is_some_and(Dump::is_early_snapshot);
        let cluster = cluster.filter(|_| !is_early);
        let unjudged = match cluster {
            None if is_early => None,
            None => Some(STORAGE_ONLY.into()),
            Some(dump) => unread_kinds(dump, &[&QUOTAS, &LIMIT_RANGES]),
        };
        let without = known_nodes(&sketch, without)?;
        let plan = WholePlan { without, unjudged: Vec::from_iter(unjudged), ..WholePlan::default() };
        let surroundings = cluster.map(|dump| Surroundings::new(dump, self));
        Run::new(plan, sketch, surroundings, &has_time).answer(self)
    }
}

impl WholePlan {
    /// What a sketch must include for [`WholePlan::of_loss`].
    pub fn loss_sources(cluster: &Dump) -> Vec<DataSource> {
        claim_sources(cluster)
    }

    /// Finds the data that is on these nodes, and places the pods that use it again, with empty claims.
    pub fn of_loss(mut sketch: Sketch, cluster: &Dump, without: &[String]) -> Result<Self, PlanError> {
        let without = known_nodes(&sketch, without)?;
        let mut surroundings = Surroundings::new(cluster, &Question::default());
        let (losses, question) = loss::survey(&mut sketch, &mut surroundings, &without);
        let unjudged = Vec::from_iter(unread_kinds(cluster, &[&CLAIMS, &PERSISTENT_VOLUMES, &PODS]));
        let plan = Self { without, unjudged, losses: Some(losses), ..Self::default() };
        let surroundings = (!cluster.is_early_snapshot()).then_some(surroundings);
        Run::new(plan, sketch, surroundings, &|| true).answer(&question)
    }
}

/// Names those of the `kinds` that the dump lacks. One from kubectl does not tell that from there being none.
fn unread_kinds(dump: &Dump, kinds: &[&Kind]) -> Option<String> {
    let unread: Vec<&str> = kinds.iter().filter(|kind| !dump.has(kind)).map(|kind| kind.plural).collect();
    (!unread.is_empty())
        .then(|| format!("No {} were read, so any that the cluster has do not count.", unread.join(" or ")))
}

/// Sorted, and each once.
fn known_nodes(sketch: &Sketch, names: &[String]) -> Result<Vec<String>, PlanError> {
    let (nodes, mut names) = (sketch.node_names(), names.to_vec());
    names.sort_unstable();
    names.dedup();
    match names.iter().find(|name| nodes.binary_search_by(|node| (**node).cmp(name)).is_err()) {
        Some(name) => {
            Err(PlanError::Invalid(format!("there is no node {name}; `kubectl get nodes` lists them")))
        }
        None => Ok(names),
    }
}

/// A plan in the making.
struct Run<'a> {
    plan: WholePlan,
    placer: Placer<'a>,
    has_time: &'a dyn Fn() -> bool,
}

impl<'a> Run<'a> {
    fn new(
        plan: WholePlan,
        mut sketch: Sketch,
        mut surroundings: Option<Surroundings<'a>>,
        has_time: &'a dyn Fn() -> bool,
    ) -> Self {
        let mut nodes = sketch.node_names();
        nodes.retain(|node| plan.without.binary_search_by(|gone| gone.as_str().cmp(node)).is_err());
        for name in &plan.without {
            sketch.suppose(Change { id: Id::of(name), version: 0, fact: Fact::Node(None) });
            surroundings.iter_mut().for_each(|it| it.remove_node(name));
        }
        Self { plan, placer: Placer::new(sketch, surroundings, nodes), has_time }
    }

    fn answer(mut self, question: &Question) -> Result<WholePlan, PlanError> {
        self.plan.skipped.clone_from(&question.skipped);
        self.plan.notes.clone_from(&question.notes);
        let invalid = |error: &dyn std::error::Error| PlanError::Invalid(error.to_string());
        let supposed = question.add_to(&mut self.placer.sketch).map_err(|error| invalid(&error))?;
        if let Some(surroundings) = &mut self.placer.surroundings {
            surroundings
                .apply(question, &supposed.new, &self.placer.sketch)
                .map_err(|error| invalid(&error))?;
        }
        self.skip_unmanaged(&supposed.new)?;
        let lone_claims = self.lone_claims(question);
        let (written, templated): (Vec<_>, Vec<_>) =
            supposed.resized.iter().partition(|new| new.in_manifests);

        let before = self.pools();
        self.resize(&written)?;
        for workload in &question.workloads {
            self.place_workload(workload)?;
        }
        for claim in &lone_claims {
            self.place_claim(claim)?;
        }
        // What cannot be scheduled comes last, so that it takes no space from what can.
        let scheduled = self.pools();
        self.place_the_unschedulable(question, &lone_claims)?;
        let unschedulable = taken(&scheduled, &self.pools());
        // A new template changes no claim, so these grow only once somebody edits them.
        let edits = self.plan.growths.len();
        self.resize(&templated)?;
        let by_hand: Vec<_> = self.plan.growths[edits..].iter().map(|growth| &*growth.claim).collect();
        if !by_hand.is_empty() {
            self.plan.notes.push(format!(
                "Kubernetes grows no claim for its template, and refuses a change to the template itself. Edit each claim ({}), then make the StatefulSet again with `kubectl delete --cascade=orphan`.",
                some_of(&by_hand)
            ));
        }

        let mut planned = taken(&before, &self.pools());
        self.plan.pools = uses(&before, &planned);
        for (pool, size) in unschedulable {
            planned.entry(pool).and_modify(|planned| *planned = planned.saturating_sub(size));
        }
        self.plan.schedulable_pools = uses(&before, &planned);
        Ok(self.finish())
    }

    fn check_time(&self) -> Result<(), PlanError> {
        if (self.has_time)() { Ok(()) } else { Err(PlanError::OutOfTime) }
    }

    fn pools(&self) -> Vec<PoolView> {
        let ledger = self.placer.sketch.ledger();
        ledger.pool_views(0..ledger.pool_positions())
    }

    /// A new claim of another driver asks for space of which nothing is known here.
    fn skip_unmanaged(&mut self, new: &[&NewClaim]) -> Result<(), PlanError> {
        for claim in new.iter().map(|new| &new.claim).filter(|claim| claim.bound_to.is_none()) {
            self.check_time()?;
            if self.placer.sketch.managed_claims(&pod_for(&claim.name)).is_ok_and(|it| it.is_empty()) {
                self.plan.skipped.push(Skipped::claim(&claim.name));
            }
        }
        Ok(())
    }

    /// The claims that await a volume and that no pod mounts, each as a pod of its own.
    fn lone_claims(&self, question: &Question) -> Vec<Pod> {
        let pods = question.workloads.iter().flat_map(|workload| &workload.pods);
        let mounted: HashSet<_> = pods.flat_map(|pod| &pod.claims).map(|claim| &claim.name).collect();
        let is_unbound = |name: &str| self.placer.sketch.claim(name).is_some_and(|it| it.bound_to.is_none());
        let names = question.claims_in_order().into_iter().map(|new| &new.claim.name);
        names.filter(|name| !mounted.contains(name) && is_unbound(name)).map(pod_for).collect()
    }

    fn resize(&mut self, claims: &[&NewClaim]) -> Result<(), PlanError> {
        for new in claims {
            self.check_time()?;
            let Placer { sketch, surroundings, .. } = &mut self.placer;
            let Some(growth) = growth::resize(new, sketch, surroundings.as_mut()) else { continue };
            if growth.pools.is_empty() && growth.forbidden.is_none() && growth.to > growth.from {
                self.plan.skipped.push(Skipped::claim(&growth.claim));
            } else {
                self.plan.growths.push(growth);
            }
        }
        Ok(())
    }

    fn place_workload(&mut self, workload: &Workload) -> Result<(), PlanError> {
        let unreadable =
            |why: JsonError| PlanError::Invalid(format!("{} {}: {why}", workload.kind, workload.name));
        let mut template = None;
        if let Some(surroundings) = &mut self.placer.surroundings {
            surroundings.make_way_for(workload).map_err(unreadable)?;
            template = surroundings.template_of(workload).map_err(unreadable)?;
        }
        let (mut pods, mut refusal) = (Vec::new(), None);
        for pod in &workload.pods {
            self.check_time()?;
            let placement = match &mut self.placer.surroundings {
                None => Placement::of_storage(self.placer.place_anywhere(pod)),
                Some(surroundings) => {
                    let json = template.as_ref().map(|template| workload.pod_json(template, pod));
                    let admitted = surroundings.create_pod(pod, json.as_deref()).map_err(unreadable)?;
                    self.placer.schedule(pod, admitted, true)
                }
            };
            if !placement.storage.fits && refusal.is_none() && !self.placer.has_room(pod) {
                refusal = self.placer.explain(pod);
            }
            pods.push(placement);
        }
        let (kind, name) = (workload.kind.clone(), workload.name.clone());
        self.plan.workloads.push(WholeWorkload {
            kind,
            name,
            fit_count: 0,
            schedulable_count: None,
            pods,
            refusal,
        });
        Ok(())
    }

    fn place_claim(&mut self, claim: &Pod) -> Result<(), PlanError> {
        self.check_time()?;
        let mut placement = match &mut self.placer.surroundings {
            None => Placement::of_storage(self.placer.place_anywhere(claim)),
            Some(surroundings) => {
                let admitted = surroundings.stand_in_for(&claim.name);
                self.placer.schedule(claim, admitted, false)
            }
        };
        if !placement.storage.fits && !self.placer.has_room(claim) {
            placement.cause = self.placer.explain_briefly(claim).or(placement.cause);
        }
        self.plan.claims.push(placement);
        Ok(())
    }

    /// Gives the answer for storage alone to the pods and claims that got no node.
    fn place_the_unschedulable(&mut self, question: &Question, lone_claims: &[Pod]) -> Result<(), PlanError> {
        let Self { plan, placer, has_time } = self;
        let place = |placer: &mut Placer<'_>, placement: &mut Placement, pod| {
            if placement.schedulable == Some(false) {
                placement.storage = placer.place_anywhere(pod);
            }
            if has_time() { Ok(()) } else { Err(PlanError::OutOfTime) }
        };
        for (planned, workload) in plan.workloads.iter_mut().zip(&question.workloads) {
            let mut has_failed = false;
            for (placement, pod) in planned.pods.iter_mut().zip(&workload.pods) {
                place(placer, placement, pod)?;
                if !placement.storage.fits
                    && !std::mem::replace(&mut has_failed, true)
                    && planned.refusal.is_none()
                {
                    planned.refusal = placer.explain(pod);
                }
            }
        }
        plan.claims
            .iter_mut()
            .zip(lone_claims)
            .try_for_each(|(placement, claim)| place(placer, placement, claim))
    }

    fn finish(self) -> WholePlan {
        let Self { mut plan, placer, .. } = self;
        let is_whole = placer.surroundings.is_some();
        for workload in &mut plan.workloads {
            workload.fit_count = workload.pods.iter().filter(|pod| pod.storage.fits).count();
            workload.schedulable_count =
                is_whole.then(|| workload.pods.iter().filter(|pod| pod.succeeds()).count());
        }
        let pods = || plan.workloads.iter().flat_map(|workload| &workload.pods);
        let placements = || pods().chain(&plan.claims);
        plan.pod_count = pods().count();
        plan.fit_count = pods().filter(|pod| pod.storage.fits).count();
        plan.fits = placements().all(|it| it.storage.fits) && plan.growths.iter().all(|growth| growth.fits);
        if let Some(surroundings) = &placer.surroundings {
            plan.schedulable =
                Some(placements().all(Placement::succeeds) && plan.growths.iter().all(Growth::succeeds));
            plan.schedulable_count = Some(pods().filter(|pod| pod.succeeds()).count());
            plan.quotas = surroundings.quota_uses();
            plan.unjudged.extend(surroundings.unjudged());
            plan.notes.extend(surroundings.notes());
        }
        plan.notes.extend(placer.unjudged.notes());
        if !plan.schedulable.unwrap_or(plan.fits) {
            let ledger = placer.sketch.ledger();
            plan.notes.extend(doubt_note(&ledger.pool_figures(0..ledger.pool_positions())));
        }
        plan.summary = headline(&plan, Scope::Storage);
        plan.verdict = headline(&plan, Scope::Whole);
        plan
    }
}

/// A pod that has only this claim, and its name.
fn pod_for(claim: &Arc<str>) -> Pod {
    Pod {
        name: claim.clone(),
        claims: vec![PodClaim { name: claim.clone(), hint: false }],
        looked_up: Vec::new(),
    }
}

/// What has been held in each pool between two moments.
fn taken(before: &[PoolView], after: &[PoolView]) -> HashMap<Arc<str>, i64> {
    let held: HashMap<_, _> = before.iter().map(|pool| (&pool.name, pool.held)).collect();
    let more = |pool: &PoolView| Some((pool.name.clone(), pool.held.saturating_sub(*held.get(&pool.name)?)));
    after.iter().filter_map(more).collect()
}

fn uses(pools: &[PoolView], planned: &HashMap<Arc<str>, i64>) -> Vec<PoolUse> {
    let used = |pool: &PoolView| {
        let planned = *planned.get(&pool.name).filter(|&&planned| planned > 0)?;
        Some(PoolUse { pool: pool.clone(), planned })
    };
    let mut uses: Vec<PoolUse> = pools.iter().filter_map(used).collect();
    uses.sort_unstable_by(|a, b| a.pool.name.cmp(&b.pool.name));
    uses
}
