//! From manifests to the pods and claims that Kubernetes would make of them.

use std::collections::HashSet;
use std::sync::Arc;

use headroom_ledger::facts::{Claim, Fact, Placement};
use headroom_ledger::{Id, Pod, PodClaim};
use serde_json::{Value, json};

use super::manifest_excerpt;
use super::question::{NewClaim, Question, Workload};
use crate::kind::parse;
use crate::lenient::Text;
use crate::snapshot::{Object, Snapshot};
use crate::{CLAIMS, Drivers, Identity, Kind, PodObject, STORAGE_CLASSES, lenient};

/// One for each node of the largest supported cluster.
const MAX_PODS: usize = 5_000;
/// Counted once for each pod that uses them.
const MAX_CLAIMS: usize = 20_000;
/// As many as the service accepts from the scheduler.
const MAX_CLAIMS_PER_POD: usize = 256;
const MAX_CLASSES: usize = 100;
/// Kubernetes' own limit. Names are repeated for each replica and node, so they must not be unbounded.
const MAX_NAME: usize = 253;

lenient! {
    struct Manifest { metadata = "metadata": Metadata, spec = "spec": Spec }
    struct Metadata { name = "name": Text, prefix = "generateName": Text, namespace = "namespace": Text }
    struct Spec {
        replicas = "replicas": Option<u32>,
        parallelism = "parallelism": Option<u32>,
        completions = "completions": Option<u32>,
        ordinals = "ordinals": Ordinals,
        template = "template": Option<Value>,
        claim_templates = "volumeClaimTemplates": Vec<Value>,
        job = "jobTemplate": Option<Box<Manifest>>,
    }
    struct Ordinals { start = "start": u32 }

    struct Template { spec = "spec": TemplateSpec }
    struct TemplateSpec { volumes = "volumes": Vec<Volume> }
    struct Volume { name = "name": Text, claim = "persistentVolumeClaim": Option<Named>, ephemeral = "ephemeral": Option<Ephemeral> }
    struct Named { name = "claimName": Text }
    struct Ephemeral { template = "volumeClaimTemplate": Option<Value> }

    struct ClaimManifest { spec = "spec": ClaimSpec }
    struct ClaimSpec { class = "storageClassName": Option<Text>, resources = "resources": Resources }
    struct Resources { requests = "requests": Requests }
    struct Requests { storage = "storage": Option<Text> }
}

/// How each pod of a workload comes by one of its claims.
enum Mount {
    Shared(PodClaim),
    /// Named `TEMPLATE-POD`.
    OfSet(String, NewClaim),
    /// Named `POD-VOLUME`.
    Ephemeral(String, Option<NewClaim>),
}

struct Expansion<'a> {
    drivers: &'a Drivers,
    namespace: &'a str,
    replicas: Option<u32>,
    question: Question,
    pods: usize,
    claims: usize,
}

impl Question {
    /// Asks about the workloads among `manifests`. `namespace` serves those that name none, and `replicas`
    /// replaces the count of each that has one.
    pub fn about_manifests(
        manifests: &Snapshot,
        drivers: &Drivers,
        namespace: &str,
        replicas: Option<u32>,
    ) -> Result<Self, String> {
        check_name(namespace)?;
        let mut expansion =
            Expansion { drivers, namespace, replicas, question: Self::default(), pods: 0, claims: 0 };
        for object in &manifests.objects {
            expansion.add(object).map_err(|why| {
                let name = Identity::of(object.json.get()).map(|it| it.to_string()).unwrap_or_default();
                format!("{} {}: {why}", object.kind, shortened(&name))
            })?;
        }
        if expansion.question.workloads.is_empty() {
            return Err("found no Pod, StatefulSet, Deployment, ReplicaSet, Job or CronJob to judge".into());
        }
        Ok(expansion.question)
    }
}

impl Expansion<'_> {
    fn add(&mut self, object: &Object) -> Result<(), String> {
        let Some(value) = manifest_excerpt(object)? else { return Ok(()) };
        check_names(&value)?;
        let Manifest { metadata, spec } = parse(&value.to_string())?;
        let namespace = if metadata.namespace.is_empty() { self.namespace } else { &metadata.namespace };
        let name =
            if metadata.name.is_empty() { metadata.prefix.trim_end_matches('-') } else { &metadata.name };
        if name.is_empty() {
            return Err("metadata: it has no name".into());
        }
        match object.kind.as_str() {
            "StorageClass" => self.add_class(&value),
            "PersistentVolumeClaim" => {
                self.count(0, 1)?;
                let claim = self.read_claim(value, namespace)?.named(&format!("{namespace}/{name}").into());
                self.question.claims.push(NewClaim { in_manifests: true, ..claim });
                Ok(())
            }
            kind @ ("DaemonSet" | "PersistentVolume") => {
                self.question.notes.push(format!("{kind} {name} is left out: that kind cannot be planned."));
                Ok(())
            }
            "Pod" => {
                let mounts = self.mounts(&value, &[], namespace)?;
                self.add_workload("Pod", (namespace, name), &mounts, [name.to_owned()].into_iter())
            }
            kind => self.add_controller(kind, (namespace, name), spec),
        }
    }

    fn add_class(&mut self, value: &Value) -> Result<(), String> {
        if self.question.classes.len() == MAX_CLASSES {
            return Err(format!("at most {MAX_CLASSES} classes can be supposed"));
        }
        if let Fact::Class(Some(mut class)) = self.read(&STORAGE_CLASSES, value)? {
            if let Placement::Invalid(why) = &mut class.placement {
                *why = shortened(why).into();
            }
            self.question.classes.push(*class);
        }
        Ok(())
    }

    fn add_controller(
        &mut self,
        kind: &str,
        (namespace, name): (&str, &str),
        spec: Spec,
    ) -> Result<(), String> {
        let spec = match spec.job {
            Some(job) => job.spec,
            None => spec,
        };
        let at_once = spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(u32::MAX));
        let count = self.replicas.or(spec.replicas).unwrap_or(at_once) as usize;
        let template = spec.template.ok_or("spec: it has no template")?;
        let mounts = self.mounts(&template, &spec.claim_templates, namespace)?;
        let pod = |index: usize| match kind {
            "StatefulSet" => format!("{name}-{}", spec.ordinals.start as usize + index),
            // Their real names are random. No real name has this sign, so no real claim is taken for theirs.
            _ => format!("{name}#{}", index + 1),
        };
        self.add_workload(kind, (namespace, name), &mounts, (0..count).map(pod))
    }

    fn add_workload(
        &mut self,
        kind: &str,
        (namespace, name): (&str, &str),
        mounts: &[Mount],
        names: impl ExactSizeIterator<Item = String>,
    ) -> Result<(), String> {
        self.count(names.len(), names.len().saturating_mul(mounts.len()))?;
        let mut pods = Vec::new();
        for pod in names {
            let (mut claims, mut seen) = (Vec::new(), HashSet::new());
            for mount in mounts {
                let own = |name: String| PodClaim { name: format!("{namespace}/{name}").into(), hint: false };
                let (claim, template) = match mount {
                    Mount::Shared(claim) => (claim.clone(), None),
                    Mount::OfSet(name, template) => (own(format!("{name}-{pod}")), Some(template)),
                    Mount::Ephemeral(name, template) => (own(format!("{pod}-{name}")), template.as_ref()),
                };
                if seen.insert(claim.name.clone()) {
                    self.question.claims.extend(template.map(|template| template.named(&claim.name)));
                    claims.push(claim);
                }
            }
            pods.push(Pod { name: format!("{namespace}/{pod}").into(), claims, looked_up: Vec::new() });
        }
        self.question.workloads.push(Workload {
            kind: kind.into(),
            name: format!("{namespace}/{name}"),
            pods,
        });
        Ok(())
    }

    fn count(&mut self, pods: usize, claims: usize) -> Result<(), String> {
        (self.pods, self.claims) = (self.pods.saturating_add(pods), self.claims.saturating_add(claims));
        if self.pods > MAX_PODS || self.claims > MAX_CLAIMS {
            return Err(format!("at most {MAX_PODS} pods with {MAX_CLAIMS} claims can be planned at once"));
        }
        Ok(())
    }

    fn mounts(&self, pod: &Value, of_set: &[Value], namespace: &str) -> Result<Vec<Mount>, String> {
        let json = pod.to_string();
        let (volumes, object) = (parse::<Template>(&json)?.spec.volumes, parse::<PodObject>(&json)?);
        let hints = object.metadata.annotations.extra_claims.split(',').map(str::trim);
        let hints: Vec<&str> = hints.filter(|name| !name.is_empty()).collect();
        if volumes.len() + of_set.len() + hints.len() > MAX_CLAIMS_PER_POD {
            return Err(format!("a pod can have at most {MAX_CLAIMS_PER_POD} claims"));
        }
        let shared =
            |name: &str, hint| Mount::Shared(PodClaim { name: format!("{namespace}/{name}").into(), hint });
        let (mut mounts, mut replaced) = (Vec::new(), Vec::new());
        for template in of_set {
            let name = Identity::of(&template.to_string())?.name.0;
            if name.is_empty() {
                return Err("volumeClaimTemplates: one has no name".into());
            }
            let claim =
                self.read_claim(template.clone(), namespace).map_err(|why| format!("{name}: {why}"))?;
            replaced.push(name.clone());
            mounts.push(Mount::OfSet(name, claim));
        }
        for Volume { name, claim, ephemeral } in
            volumes.into_iter().filter(|it| !replaced.contains(&it.name.0))
        {
            if let Some(claim) = claim {
                mounts.push(shared(&claim.name, false));
            } else if let Some(Ephemeral { template }) = ephemeral {
                let claim = template.map(|template| self.read_claim(template, namespace)).transpose();
                mounts.push(Mount::Ephemeral(
                    name.0.clone(),
                    claim.map_err(|why| format!("{}: {why}", &*name))?,
                ));
            }
        }
        for name in hints {
            check_name(name)?;
            mounts.push(shared(name, true));
        }
        Ok(mounts)
    }

    /// A claim that has yet to be given its name.
    fn read_claim(&self, mut value: Value, namespace: &str) -> Result<NewClaim, String> {
        let ClaimManifest { spec } = parse(&value.to_string())?;
        if spec.resources.requests.storage.is_none_or(|size| size.is_empty()) {
            return Err("spec: resources: requests: storage: it is missing".into());
        }
        let annotations = value.pointer("/metadata/annotations").cloned();
        let metadata = json!({"name": "claim", "namespace": namespace, "annotations": annotations});
        value.as_object_mut().ok_or("it is not an object")?.insert("metadata".into(), metadata);
        let Fact::Claim(Some(claim)) = self.read(&CLAIMS, &value)? else {
            return Err("it is no claim".into());
        };
        let wants_default = spec.class.is_none() && claim.class.is_none() && claim.bound_to.is_none();
        Ok(NewClaim { claim, wants_default, in_manifests: false })
    }

    fn read(&self, kind: &Kind, value: &Value) -> Result<Fact, String> {
        let json = value.to_string();
        let changes = kind.changes(self.drivers, &Identity::of(&json)?, &json, None)?;
        changes.into_iter().next().map(|change| change.fact).ok_or_else(|| "it says nothing".into())
    }
}

impl NewClaim {
    fn named(&self, name: &Arc<str>) -> Self {
        let claim =
            Claim { name: name.clone(), own_volume: Id::joined(&["pvc-", name]), ..self.claim.clone() };
        Self { claim, ..*self }
    }
}

fn shortened(text: &str) -> String {
    text.chars().take(MAX_NAME).collect()
}

fn check_name(name: &str) -> Result<(), String> {
    if name.len() > MAX_NAME { Err(format!("a name is longer than {MAX_NAME} characters")) } else { Ok(()) }
}

fn check_names(value: &Value) -> Result<(), String> {
    let is_list = |key: &str| key == "parameters" || key.ends_with("/extra-pvcs");
    match value {
        Value::String(text) => check_name(text),
        Value::Array(items) => items.iter().try_for_each(check_names),
        Value::Object(fields) => {
            fields.iter().filter(|(key, _)| !is_list(key)).try_for_each(|(_, it)| check_names(it))
        }
        _ => Ok(()),
    }
}
