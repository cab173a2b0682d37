//! The cluster around a plan: the API server that admits its writes, and the scheduler that finds its pods' nodes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use headroom_ledger::facts::DataSource;
use headroom_ledger::{Id, NodeNames, Pod, Sketch};
use headroom_scheduling::{self as scheduling, Cluster, Judgement, Refusal};
use serde_json::Value;

use super::placer::PlanNode;
use crate::builtin::claim::CLAIMS;
use crate::dump::{Dump, Unreadable};
use crate::inquiry::diagnosis::Diagnosis;
use crate::inquiry::manifest_pods::for_scheduler;
use crate::inquiry::question::{NewClaim, Question, Workload};
use crate::inquiry::report::Detail;
use crate::inquiry::residents::{Resident, namespace_of};
use crate::inquiry::wording::{counted, some_of};
use crate::lenient::JsonError;
use crate::metadata::{Identity, or_default_namespace};
use crate::names::short_name;
use crate::quota::{Forbidden, Gate, QuotaUse};
use crate::scheduler;

/// The controllers that replace their pods when they are applied again. A Job's pods run beside the earlier ones.
const REPLACING: [&str; 4] = ["StatefulSet", "Deployment", "ReplicaSet", "ReplicationController"];

pub(super) struct Surroundings<'a> {
    cluster: Cluster,
    gate: Gate,
    /// By name. Shared, so that they can be gone through while the rest changes.
    residents: Rc<[Resident<'a>]>,
    /// The residents that the plan has deleted.
    deleted: HashSet<Arc<str>>,
    /// The JSON of the cluster's claims.
    claims: BTreeMap<Arc<str>, &'a str>,
    /// The new claims whose admission is still to come, as a pod's controller makes them.
    unmade: HashMap<Arc<str>, UnmadeClaim>,
    /// The new claims that were refused, each with the reason.
    forbidden: HashMap<Arc<str>, String>,
    /// The pods that stay on a node to which they could not come now.
    stranded: Vec<String>,
    unjudged: BTreeSet<String>,
}

struct UnmadeClaim {
    json: Arc<str>,
    class: Option<Arc<str>>,
}

/// A pod that the API server has admitted.
pub(super) struct Candidate {
    pub pod: scheduling::Pod,
    /// The pod of the same name that it replaces.
    predecessor: Option<scheduling::Pod>,
}

/// The nodes that the scheduler would offer for a pod, as indices of the plan's.
pub(super) struct Offer {
    pub nodes: Vec<usize>,
    /// Where its predecessor runs, if that is among them.
    pub present_node: Option<usize>,
}

impl<'a> Surroundings<'a> {
    pub fn new(dump: &'a Dump, question: &Question) -> Self {
        let (cluster, unread_by_scheduler) = scheduler::cluster_of(dump);
        let (gate, unread_rules) = Gate::new(dump, &question.rules, &question.namespace);
        let unjudged =
            BTreeSet::from_iter(unread(&unread_by_scheduler).into_iter().chain(unread(&unread_rules)));
        Self {
            cluster,
            gate,
            residents: Resident::all(dump).0.into(),
            deleted: HashSet::new(),
            claims: claims_of(dump),
            unmade: HashMap::new(),
            forbidden: HashMap::new(),
            stranded: Vec::new(),
            unjudged,
        }
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn residents(&self) -> Rc<[Resident<'a>]> {
        self.residents.clone()
    }

    pub fn claim_names(&self) -> Vec<Arc<str>> {
        self.claims.keys().cloned().collect()
    }

    pub fn remove_node(&mut self, name: &str) {
        self.cluster.remove_node(name);
    }

    /// Supposes that the claim has been deleted and made again.
    pub fn unbind_claim(&mut self, name: &str) {
        if let Some(claim) = self.cluster.claim(name).cloned() {
            let (uid, supposed) = ("".into(), true);
            let unbound = scheduling::Claim { uid, supposed, volume: None, selected_node: None, ..claim };
            self.cluster.add_claim(scheduling::Claim { only_names_volume: false, ..unbound });
        }
    }

    /// Takes in the classes and the `new` claims, which `sketch` has. Those that are written out are admitted at once.
    pub fn apply(
        &mut self,
        question: &Question,
        new: &[&NewClaim],
        sketch: &Sketch,
    ) -> Result<(), JsonError> {
        question.suppose_for_scheduler(&mut self.cluster, sketch)?;
        for NewClaim { claim, json, in_manifests, .. } in new {
            let Some(json) = json.clone() else { continue };
            let class = sketch.claim(&claim.name).and_then(|claim| claim.class.clone());
            self.unmade.insert(claim.name.clone(), UnmadeClaim { json, class });
            if *in_manifests {
                self.make_claim(&claim.name);
            }
        }
        Ok(())
    }

    /// Returns why the claim cannot exist.
    fn make_claim(&mut self, name: &Arc<str>) -> Option<&String> {
        if let Some(UnmadeClaim { json, class }) = self.unmade.remove(name)
            && let Err(why) = self.gate.create_claim(namespace_of(name), &json, class.as_deref())
        {
            self.forbidden.insert(name.clone(), why.to_string());
        }
        self.forbidden.get(name)
    }

    pub fn resize_claim(&mut self, name: &str, is_bound: bool, size: i64) -> Result<(), Forbidden> {
        let Some(json) = self.claims.get(name) else { return Ok(()) };
        let class = self.cluster.claim(name).and_then(|claim| claim.class.as_deref());
        if let Some(class) = class.filter(|class| !self.gate.knows_expansion(class)) {
            self.unjudged
                .insert(format!("The file does not say whether StorageClass {class} allows expansion."));
        }
        self.gate.resize_claim(namespace_of(name), json, is_bound, size)
    }

    /// Deletes the workload's pods that no pod of the same name will replace. With no manifest, its pods are those
    /// that must start again, and all go.
    pub fn make_way_for(&mut self, workload: &Workload) -> Result<(), JsonError> {
        let names: HashSet<&str> = workload.pods.iter().map(|pod| &*pod.name).collect();
        for resident in self.residents().iter() {
            let is_named = names.contains(&*resident.pod.name);
            let is_own = resident.workload.name == workload.name && resident.workload.kind == workload.kind;
            let goes = match workload.manifest {
                None => is_named,
                Some(_) => is_own && !is_named && REPLACING.contains(&&*workload.kind),
            };
            if goes {
                self.delete(resident)?;
            }
        }
        Ok(())
    }

    /// Returns the pod as it ran, if it had a node.
    fn delete(&mut self, resident: &Resident<'_>) -> Result<Option<scheduling::Pod>, JsonError> {
        let name = &resident.pod.name;
        if !self.deleted.insert(name.clone()) {
            return Ok(None);
        }
        self.gate.delete_pod(namespace_of(name), resident.json)?;
        Ok(self.cluster.remove_pod(namespace_of(name), short_name(name)))
    }

    /// The workload's template, with the requests and limits that the API server will add.
    pub fn template_of(&self, workload: &Workload) -> Result<Option<Value>, JsonError> {
        let Some(mut template) = workload.template()? else { return Ok(None) };
        self.gate.complete_pod(namespace_of(&workload.name), &mut template)?;
        Ok(Some(template))
    }

    /// Creates the pod and its claims. `json` is `None` for a pod of the cluster that is made again as it was.
    /// The inner error says why the API server refuses.
    pub fn create_pod(
        &mut self,
        pod: &Pod,
        json: Option<&str>,
    ) -> Result<Result<Candidate, String>, JsonError> {
        let residents = self.residents();
        let namesake =
            residents.binary_search_by(|it| it.pod.name.cmp(&pod.name)).ok().map(|at| &residents[at]);
        let predecessor = namesake.map(|resident| self.delete(resident)).transpose()?.flatten();
        let stored = namesake.map_or("{}", |resident| resident.json);
        let mut whole = for_scheduler(json.unwrap_or(stored), pod)?;
        if json.is_none() {
            whole = scheduling::Pod { node: None, nominated: None, deleting: false, ..whole };
        }
        for claim in &whole.claims {
            if let Some(why) = self.make_claim(claim) {
                return Ok(Err(format!("claim {}: {why}", short_name(claim))));
            }
        }
        let admitted = self.gate.create_pod(namespace_of(&pod.name), json.unwrap_or(stored));
        Ok(admitted.map(|()| Candidate { pod: whole, predecessor }).map_err(|why| why.to_string()))
    }

    /// A claim with no pod must be where a pod that tolerates nothing can follow.
    pub fn stand_in_for(&mut self, claim: &Arc<str>) -> Result<Candidate, String> {
        if let Some(why) = self.make_claim(claim) {
            return Err(why.clone());
        }
        let namespace = namespace_of(claim).into();
        let pod = scheduling::Pod { namespace, claims: vec![claim.clone()], ..scheduling::Pod::default() };
        Ok(Candidate { pod, predecessor: None })
    }

    /// Those of `nodes` that the pod can use, in the given `order`.
    pub fn offer(&mut self, candidate: &Candidate, nodes: &[PlanNode], order: &[usize]) -> Offer {
        let judgement = self.cluster.judge(&candidate.pod);
        self.unjudged.extend(judgement.unjudged.iter().map(ToString::to_string));
        let allows = |&node: &usize| nodes[node].position.is_some_and(|at| judgement.allows(at));
        let present_name = candidate.predecessor.as_ref().and_then(|pod| pod.node.as_ref());
        let present_node = present_name.and_then(|name| nodes.binary_search_by(|it| it.name.cmp(name)).ok());
        if let Some(node) = present_node.filter(|node| !allows(node))
            && let Some(why) = self.refused_already(candidate, &judgement, &nodes[node].name)
        {
            self.stranded.push(format!("{} ({why} on {})", candidate.pod.full_name(), nodes[node].name));
            return Offer { nodes: vec![node], present_node };
        }
        Offer {
            nodes: order.iter().copied().filter(allows).collect(),
            present_node: present_node.filter(allows),
        }
    }

    /// What keeps the pod off every node, or else how many nodes each check refuses.
    pub fn causes(&self, candidate: &Candidate) -> Vec<String> {
        causes(&self.cluster, &self.cluster.judge(&candidate.pod))
    }

    /// A pod runs on when its node is cordoned or tainted. If that is all that its successor has against it, nothing
    /// says that the manifests change the pod at all.
    fn refused_already(
        &self,
        candidate: &Candidate,
        now: &Judgement<'_>,
        node: &str,
    ) -> Option<&'static str> {
        let (position, running) = (self.cluster.position(node)?, candidate.predecessor.as_ref()?);
        let code = now.only_refusal(position).filter(|_| now.obstacles.is_empty())?.code();
        let again = scheduling::Pod { node: None, ..running.clone() };
        let before = self.cluster.judge(&again).refusal(position)?.code();
        (before == code && candidate.pod.requests == running.requests).then_some(code)
    }

    /// For a pod that has got no node.
    pub fn diagnose(
        &self,
        sketch: &mut Sketch,
        pod: &Pod,
        candidate: &Candidate,
        nodes: &NodeNames,
    ) -> Diagnosis {
        Diagnosis::new(sketch, pod, nodes, &self.cluster, &candidate.pod, Detail::NearestNodes)
    }

    pub fn place(&mut self, candidate: Candidate, node: &str) {
        self.cluster.place(candidate.pod, node);
    }

    pub fn quota_uses(&self) -> Vec<QuotaUse> {
        self.gate.uses()
    }

    pub fn unjudged(&self) -> Vec<String> {
        self.unjudged.iter().cloned().collect()
    }

    pub fn notes(&self) -> Option<String> {
        let pods = some_of(&self.stranded);
        (!pods.is_empty())
            .then(|| format!("Counted where they run, but could not start there again: {pods}."))
    }
}

/// What a sketch must include to tell what is lost with any of the dump's nodes.
pub(super) fn claim_sources(dump: &Dump) -> Vec<DataSource> {
    claims_of(dump).keys().map(|name| DataSource::Claim(Id::of(name))).collect()
}

fn claims_of(dump: &Dump) -> BTreeMap<Arc<str>, &str> {
    let mut claims = BTreeMap::new();
    for json in dump.objects.iter().filter(|object| object.is(&CLAIMS)).map(|object| object.json.get()) {
        if let Ok(Identity { name, namespace, .. }) = Identity::read(json) {
            claims.insert(format!("{}/{}", or_default_namespace(&namespace), &*name).into(), json);
        }
    }
    claims
}

fn causes(cluster: &Cluster, judgement: &Judgement<'_>) -> Vec<String> {
    if !judgement.obstacles.is_empty() {
        return judgement.obstacles.iter().map(ToString::to_string).collect();
    }
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for position in cluster.nodes().filter_map(|node| cluster.position(&node.name)) {
        let check = match judgement.refusal(position) {
            None => continue,
            Some(Refusal::Insufficient { resource: "pods", .. }) => "too many pods".into(),
            Some(Refusal::Insufficient { resource, .. }) => format!("too little {resource}"),
            Some(refusal) => refusal.code().into(),
        };
        *counts.entry(check).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| Reverse(count));
    counts.into_iter().map(|(code, count)| format!("{code} on {}", counted(count, "node"))).collect()
}

fn unread(objects: &[Unreadable]) -> Option<String> {
    let Unreadable { kind, name, why } = objects.first()?;
    Some(format!("Left out {}, such as {kind} {name}: {why}.", counted(objects.len(), "unreadable object")))
}
