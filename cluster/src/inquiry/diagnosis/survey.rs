//! A cluster's pods, read once so that any number of them can be diagnosed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use headroom_ledger::{NodeNames, Pod, Sketch};
use headroom_scheduling::{self as scheduling, Cluster};

use super::answer::{Diagnosis, PlainCause};
use super::{causes, steps};
use crate::builtin::pod::{PODS, PodObject};
use crate::dump::{Dump, Object};
use crate::inquiry::manifest_pods::for_scheduler;
use crate::inquiry::question::Question;
use crate::inquiry::report::Detail;
use crate::inquiry::wording::counted;
use crate::lenient::{JsonError, parse};
use crate::scheduler::{self, Progress, Stage};

const REFUSED_ALL_THE_SAME: &str = "The scheduler last refused a pod that passes here. Either the cluster has changed since, or \
    another extender or a plugin that is not among the defaults refuses it.";

/// A pod that exists.
#[derive(Debug, Clone)]
pub struct KnownPod {
    /// As the ledger sees it.
    pub storage: Pod,
    /// As the scheduler sees it.
    pub whole: scheduling::Pod,
    progress: Progress,
}

impl KnownPod {
    /// The error names the field that cannot be read.
    pub fn of(json: &str) -> Result<Self, String> {
        Self::read(json).map_err(|error| error.to_string())
    }

    fn read(json: &str) -> Result<Self, JsonError> {
        let storage = parse::<PodObject>(json)?.to_pod();
        Ok(Self { storage, whole: scheduler::pod_of(json)?, progress: Progress::read(json)? })
    }
}

/// What a diagnosis needs of a cluster, besides a sketch of its storage.
pub struct Survey {
    cluster: Cluster,
    /// By the name of the claim.
    failures: HashMap<String, String>,
    /// The schedulers, other than Kubernetes' own, that have placed or refused some pod. `None` if no pods were read.
    active_schedulers: Option<HashSet<Arc<str>>>,
    unreadable: Option<String>,
    /// The objects lack what the scheduler's checks read, so passing them shows nothing.
    is_partial: bool,
}

impl Survey {
    /// Reads every object that the scheduler's checks need.
    pub fn new(dump: &Dump) -> Self {
        let (cluster, unreadable) = scheduler::cluster_of(dump);
        let pods = dump.objects.iter().filter(|object| object.is(&PODS));
        let progress = pods.filter_map(|pod: &Object| Progress::read(pod.json.get()).ok());
        let seen = progress.filter(|it| !matches!(it.stage, Stage::Untold | Stage::Unseen));
        Self {
            failures: scheduler::provisioning_failures(dump, &cluster),
            active_schedulers: dump.has(&PODS).then(|| seen.filter_map(|it| it.scheduler).collect()),
            unreadable: unreadable.first().map(|first| {
                let count = counted(unreadable.len(), "unreadable object");
                format!(
                    "The scheduler's checks leave out {count}, such as {} {}: {}.",
                    first.kind, first.name, first.why
                )
            }),
            is_partial: dump.is_early_snapshot(),
            cluster,
        }
    }

    /// The state of the claim `namespace/name`, which no pod uses. `None` if there is no such claim.
    pub fn notes_on_unused_claim(&self, name: &str) -> Option<Vec<String>> {
        let claim = self.cluster.claim(name)?;
        let pod = scheduling::Pod { claims: vec![claim.name.clone()], ..scheduling::Pod::default() };
        let obstacles = self.cluster.judge(&pod).obstacles;
        let mut notes: Vec<String> = obstacles.iter().map(|it| causes::of_obstacle(it).message).collect();
        if notes.is_empty() {
            notes.push(match &claim.volume {
                Some(volume) => format!("Claim {name} is bound to PersistentVolume {volume}."),
                None => format!("Claim {name} gets its volume only once a pod that uses it is scheduled."),
            });
        }
        notes.extend(
            self.failures.get(name).map(|message| causes::provisioning_failed(name, message).message),
        );
        Some(notes)
    }

    /// Whether the pod waits for a node, or has one on which it cannot run.
    pub fn is_stuck(&mut self, pod: &KnownPod) -> bool {
        match pod.progress.stage {
            Stage::Ended => false,
            _ if self.fault_of_node(pod).is_some() => true,
            Stage::Running => false,
            _ if pod.whole.deleting => false,
            _ if pod.whole.node.is_none() => true,
            _ => self.without(pod, |cluster| !can_start(cluster, pod)),
        }
    }

    /// A pod's own status stays as it was when its kubelet last spoke.
    fn fault_of_node(&self, pod: &KnownPod) -> Option<PlainCause> {
        let name = pod.whole.node.as_ref().filter(|_| pod.progress.stage != Stage::Ended)?;
        match self.cluster.node(name) {
            Some(node) => (node.ready == Some(false)).then(|| causes::node_down(name, "is not ready")),
            None => matches!(pod.progress.stage, Stage::Scheduled | Stage::Running)
                .then(|| causes::node_down(name, "is gone")),
        }
    }

    /// `sketch` must have been made with the pod's claims among its sources.
    pub fn diagnose(&mut self, sketch: &mut Sketch, pod: &KnownPod, detail: Detail) -> Diagnosis {
        let nodes: NodeNames = sketch.node_names().into_iter().collect();
        let placed_on = pod.whole.node.clone().filter(|_| !self.is_stuck(pod));
        let mut diagnosis = self.without(pod, |cluster| {
            Diagnosis::new(sketch, &pod.storage, &nodes, cluster, &pod.whole, detail)
        });
        diagnosis.unjudged.extend(self.unreadable.clone());
        match (placed_on, self.fault_of_node(pod)) {
            (Some(node), _) => diagnosis.mark_placed(node),
            (None, Some(fault)) => diagnosis.mark_stranded(fault, steps::NODE_DOWN),
            (None, None) => self.add_own_account(pod, &mut diagnosis),
        }
        if pod.progress.stage == Stage::Ended {
            diagnosis.storage.notes.push("The pod has ended, and will not run again.".into());
        }
        if self.is_partial {
            diagnosis.withhold_a_yes();
        }
        diagnosis.conclude();
        diagnosis
    }

    /// A pod that has a node must not count against itself there.
    fn without<T>(&mut self, pod: &KnownPod, ask: impl FnOnce(&Cluster) -> T) -> T {
        let removed = self.cluster.remove_pod(&pod.whole.namespace, &pod.whole.name);
        let answer = ask(&self.cluster);
        if let Some(removed) = removed {
            self.cluster.restore_pod(removed);
        }
        answer
    }

    /// Adds what the scheduler and the drivers have said of the pod and its claims.
    fn add_own_account(&self, pod: &KnownPod, diagnosis: &mut Diagnosis) {
        let KnownPod { whole, progress, .. } = pod;
        let claims = || whole.claims.iter().filter_map(|name| self.cluster.claim(name));
        for claim in claims() {
            let failure = self.failures.get(&*claim.name);
            diagnosis.causes.extend(failure.map(|message| causes::provisioning_failed(&claim.name, message)));
        }
        let mut unbound = claims().filter(|claim| claim.volume.is_none());
        let pinned = unbound.find_map(|claim| Some((&claim.name, claim.selected_node.as_ref()?)));
        let is_unseen = progress.stage == Stage::Unseen && whole.node.is_none();
        if let Some((claim, node)) = pinned.filter(|(_, node)| self.cluster.node(node).is_none()) {
            diagnosis.causes.push(causes::pinned_node_gone(claim, node));
        } else if let Some((claim, node)) = pinned.filter(|_| progress.stage != Stage::Untold) {
            diagnosis.causes.push(causes::awaiting_volume(claim, node));
        } else if is_unseen {
            let is_absent =
                |name: &&str| self.active_schedulers.as_ref().is_some_and(|it| !it.contains(*name));
            let absent = progress.scheduler.as_deref().filter(is_absent);
            diagnosis.causes.push(causes::no_scheduler(progress.scheduler.as_deref(), absent.is_some()));
            diagnosis
                .steps
                .splice(..0, absent.map(|name| steps::start_scheduler(name, whole.owner.as_ref())));
        }
        diagnosis.scheduler_message = progress.refusal().map(String::from);
        if progress.refusal().is_some() && diagnosis.schedulable == Some(true) && pinned.is_none() {
            diagnosis.unjudged.push(REFUSED_ALL_THE_SAME.into());
        }
    }
}

impl Question {
    /// The whole answer on the first pod of its one workload.
    #[doc(hidden)]
    pub fn diagnose(&self, mut sketch: Sketch, survey: Survey, detail: Detail) -> Result<Diagnosis, String> {
        let Survey { mut cluster, unreadable, is_partial, .. } = survey;
        let (pod, notes) = self.prepare(&mut sketch)?;
        let mut whole = self.first_pod_in(&mut cluster, &sketch, pod).map_err(|error| error.to_string())?;
        if is_partial {
            // No pod has the labels that it looks for.
            whole.affinity.clear();
        }
        // The manifest may be that of a pod that runs, which it would replace.
        cluster.remove_pod(&whole.namespace, &whole.name);
        let nodes: NodeNames = sketch.node_names().into_iter().collect();
        let mut diagnosis = Diagnosis::new(&mut sketch, pod, &nodes, &cluster, &whole, detail);
        diagnosis.storage.notes.splice(..0, notes);
        diagnosis.unjudged.extend(unreadable);
        if is_partial {
            diagnosis.withhold_a_yes();
        }
        diagnosis.conclude();
        Ok(diagnosis)
    }

    fn first_pod_in(
        &self,
        cluster: &mut Cluster,
        sketch: &Sketch,
        pod: &Pod,
    ) -> Result<scheduling::Pod, JsonError> {
        self.suppose_for_scheduler(cluster, sketch)?;
        let workload = &self.workloads[0];
        let template = workload.template()?.unwrap_or_default();
        for_scheduler(&workload.pod_json(&template, pod), pod)
    }
}

/// For a pod that has a node. One that a scheduler put there has passed its checks already.
fn can_start(cluster: &Cluster, pod: &KnownPod) -> bool {
    let is_scheduled = pod.progress.stage == Stage::Scheduled;
    let has_volumes =
        || pod.whole.claims.iter().all(|name| cluster.claim(name).is_some_and(|it| it.volume.is_some()));
    // The kubelet too writes that condition, so it does not show that the claims were seen to.
    (is_scheduled && has_volumes()) || cluster.judge(&pod.whole).usable().next().is_some()
}
