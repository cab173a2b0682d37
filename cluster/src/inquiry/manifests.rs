//! From manifests to the pods and claims that Kubernetes would make of them.

use std::collections::HashSet;
use std::sync::Arc;

use headroom_ledger::details::Details;
use headroom_ledger::facts::{Claim, Fact, Placement};
use headroom_ledger::{Id, Pod, PodClaim};
use serde_json::{Value, json};

use super::dependents::without_dependents;
use super::excerpt::cut_manifest;
use super::manifest_error::ManifestError;
use super::manifest_fields::{
    ClaimManifest, Controller, ControllerSpec, CronJob, Ephemeral, Manifest, PodTemplate, PodVolume,
};
use super::question::{NewClaim, Question, Workload};
use super::skipped::{Bearing, Skipped};
use crate::builtin::claim::CLAIMS;
use crate::builtin::class::STORAGE_CLASSES;
use crate::dump::{Dump, Object};
use crate::error::ObjectError;
use crate::kind::Kind;
use crate::lenient::parse;
use crate::metadata::Identity;
use crate::names::MAX_NAME_BYTES;
use crate::provisioners::Drivers;
use crate::quota;

/// One for each node of the largest supported cluster.
const MAX_PODS: usize = 5_000;
/// Counted once for each pod that uses them.
const MAX_CLAIMS: usize = 20_000;
/// As many as the service accepts from the scheduler.
const MAX_CLAIMS_PER_POD: usize = 256;
const MAX_CLASSES: usize = 100;
/// Each is named in the answer.
const MAX_SKIPPED: usize = 20_000;

/// How each pod of a workload comes by one of its claims.
enum Mount {
    /// One claim for all the pods.
    Shared(PodClaim),
    /// Named `TEMPLATE-POD`.
    OfSet(String, NewClaim),
    /// Named `POD-VOLUME`.
    Ephemeral(String, Option<NewClaim>),
}

/// A question in the making, and how many pods and claims it has so far.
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
        manifests: &Dump,
        drivers: &Drivers,
        namespace: &str,
        replicas: Option<u32>,
    ) -> Result<Self, String> {
        check_name(namespace).map_err(|error| error.to_string())?;
        let question = Self { namespace: namespace.into(), ..Self::default() };
        let mut expansion = Expansion { drivers, namespace, replicas, question, pods: 0, claims: 0 };
        for object in without_dependents(manifests) {
            expansion.add(object).map_err(|why| {
                let name = Identity::of(object.json.get()).map(|it| it.to_string()).unwrap_or_default();
                format!("{} {}: {why}", object.kind, shortened(&name))
            })?;
        }
        let question = expansion.question;
        if question.workloads.is_empty() && question.claims.is_empty() {
            let skipped = question
                .skipped
                .first()
                .map(|it| format!("; {it} may ask for storage, and cannot be judged"));
            return Err(format!(
                "found no Pod, StatefulSet, Deployment, ReplicaSet, Job, CronJob or PersistentVolumeClaim to judge{}",
                skipped.unwrap_or_default()
            ));
        }
        Ok(question)
    }
}

impl Expansion<'_> {
    fn add(&mut self, object: &Object) -> Result<(), ManifestError> {
        let Some(value) = cut_manifest(object)? else { return self.add_other(object) };
        check_names(&value)?;
        let json = value.to_string();
        let Manifest { metadata } = parse(&json)?;
        let namespace = if metadata.namespace.is_empty() { self.namespace } else { &metadata.namespace };
        let name =
            if metadata.name.is_empty() { metadata.prefix.trim_end_matches('-') } else { &metadata.name };
        if name.is_empty() {
            return Err(ObjectError::NoName.into());
        }
        match object.kind.as_str() {
            "StorageClass" => {
                self.question.rules.push(object.clone());
                self.add_class(&value)
            }
            "PersistentVolumeClaim" => {
                self.count(0, 1)?;
                let claim = self.read_claim(value, namespace)?.named(&format!("{namespace}/{name}").into());
                self.question.claims.push(NewClaim { in_manifests: true, ..claim });
                Ok(())
            }
            "DaemonSet" if self.has_claims(&json, namespace)? => {
                self.skip(Skipped { kind: object.kind.clone(), name: format!("{namespace}/{name}") })
            }
            kind @ ("DaemonSet" | "PersistentVolume") => {
                self.question.notes.push(format!("{kind} {name} is left out: that kind cannot be planned."));
                Ok(())
            }
            "Pod" => {
                let mounts = self.mounts(&value, &[], namespace)?;
                self.add_workload(object, (namespace, name), &mounts, [name.to_owned()].into_iter())
            }
            "CronJob" => {
                self.add_controller(object, (namespace, name), parse::<CronJob>(&json)?.spec.job.spec)
            }
            _ => self.add_controller(object, (namespace, name), parse::<Controller>(&json)?.spec),
        }
    }

    /// Takes in a manifest that makes no pod, claim or class.
    fn add_other(&mut self, object: &Object) -> Result<(), ManifestError> {
        match Bearing::of(object) {
            Bearing::None => {}
            Bearing::Limits => {
                quota::check_rule(object)?;
                self.question.rules.push(object.clone());
            }
            Bearing::MayAskForStorage => {
                // Whatever is wrong with it is for its own controller to say.
                let name = Identity::read(object.json.get()).unwrap_or_default().to_string();
                self.skip(Skipped { kind: shortened(&object.kind), name: shortened(&name) })?;
            }
        }
        Ok(())
    }

    fn skip(&mut self, skipped: Skipped) -> Result<(), ManifestError> {
        if self.question.skipped.len() == MAX_SKIPPED {
            return Err(ManifestError::TooManySkipped { limit: MAX_SKIPPED });
        }
        self.question.skipped.push(skipped);
        Ok(())
    }

    fn has_claims(&self, controller: &str, namespace: &str) -> Result<bool, ManifestError> {
        let Some(template) = parse::<Controller>(controller)?.spec.template else { return Ok(false) };
        Ok(!self.mounts(&template, &[], namespace)?.is_empty())
    }

    fn add_class(&mut self, value: &Value) -> Result<(), ManifestError> {
        if self.question.classes.len() == MAX_CLASSES {
            return Err(ManifestError::TooManyClasses { limit: MAX_CLASSES });
        }
        if let Ok([Fact::Details(Details::Class(details)), Fact::Class(Some(mut class))]) =
            <[Fact; 2]>::try_from(self.read(&STORAGE_CLASSES, value)?)
        {
            if let Placement::Invalid(why) = &mut class.placement {
                *why = shortened(why).into();
            }
            self.question.classes.push((*class, details));
        }
        Ok(())
    }

    fn add_controller(
        &mut self,
        object: &Object,
        (namespace, name): (&str, &str),
        spec: ControllerSpec,
    ) -> Result<(), ManifestError> {
        let at_once = spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(u32::MAX));
        let count = self.replicas.or(spec.replicas).unwrap_or(at_once) as usize;
        let template = spec.template.ok_or(ManifestError::NoTemplate)?;
        let mounts = self.mounts(&template, &spec.claim_templates, namespace)?;
        let pod = |index: usize| match object.kind.as_str() {
            "StatefulSet" => format!("{name}-{}", spec.ordinals.start as usize + index),
            // Their real names are random. No real name has this sign, so no real claim is taken for theirs.
            _ => format!("{name}#{}", index + 1),
        };
        self.add_workload(object, (namespace, name), &mounts, (0..count).map(pod))
    }

    fn add_workload(
        &mut self,
        object: &Object,
        (namespace, name): (&str, &str),
        mounts: &[Mount],
        names: impl ExactSizeIterator<Item = String>,
    ) -> Result<(), ManifestError> {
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
            kind: object.kind.clone(),
            name: format!("{namespace}/{name}"),
            pods,
            manifest: Some(object.clone()),
        });
        Ok(())
    }

    fn count(&mut self, pods: usize, claims: usize) -> Result<(), ManifestError> {
        (self.pods, self.claims) = (self.pods.saturating_add(pods), self.claims.saturating_add(claims));
        if self.pods > MAX_PODS || self.claims > MAX_CLAIMS {
            return Err(ManifestError::TooLarge { pods: MAX_PODS, claims: MAX_CLAIMS });
        }
        Ok(())
    }

    /// `of_set` are the `volumeClaimTemplates` of a StatefulSet, which replace the volumes of their names.
    fn mounts(&self, pod: &Value, of_set: &[Value], namespace: &str) -> Result<Vec<Mount>, ManifestError> {
        let PodTemplate { metadata, spec } = parse(&pod.to_string())?;
        let volumes = spec.volumes;
        let hints = metadata.annotations.extra_claims.split(',').map(str::trim);
        let hints: Vec<&str> = hints.filter(|name| !name.is_empty()).collect();
        if volumes.len() + of_set.len() + hints.len() > MAX_CLAIMS_PER_POD {
            return Err(ManifestError::TooManyClaimsInPod { limit: MAX_CLAIMS_PER_POD });
        }
        let shared =
            |name: &str, hint| Mount::Shared(PodClaim { name: format!("{namespace}/{name}").into(), hint });
        let (mut mounts, mut replaced) = (Vec::new(), Vec::new());
        for template in of_set {
            let name = Identity::read(&template.to_string())?.name.0;
            if name.is_empty() {
                return Err(ManifestError::UnnamedClaimTemplate);
            }
            let claim = self.read_template(&name, template.clone(), namespace)?;
            replaced.push(name.clone());
            mounts.push(Mount::OfSet(name, claim));
        }
        for PodVolume { name, claim, ephemeral } in
            volumes.into_iter().filter(|it| !replaced.contains(&it.name.0))
        {
            if let Some(claim) = claim {
                mounts.push(shared(&claim.name, false));
            } else if let Some(Ephemeral { template }) = ephemeral {
                let claim =
                    template.map(|template| self.read_template(&name, template, namespace)).transpose()?;
                mounts.push(Mount::Ephemeral(name.0, claim));
            }
        }
        for name in hints {
            check_name(name)?;
            mounts.push(shared(name, true));
        }
        Ok(mounts)
    }

    fn read_template(&self, name: &str, template: Value, namespace: &str) -> Result<NewClaim, ManifestError> {
        self.read_claim(template, namespace)
            .map_err(|error| ManifestError::InClaimTemplate { name: name.into(), source: error.into() })
    }

    /// A claim that has yet to be given its name.
    fn read_claim(&self, mut value: Value, namespace: &str) -> Result<NewClaim, ManifestError> {
        let ClaimManifest { spec } = parse(&value.to_string())?;
        if spec.resources.requests.storage.is_none_or(|size| size.is_empty()) {
            return Err(ManifestError::NoRequest);
        }
        let annotations = value.pointer("/metadata/annotations").cloned();
        let metadata = json!({"name": "claim", "namespace": namespace, "annotations": annotations});
        value.as_object_mut().ok_or(ManifestError::NotAnObject)?.insert("metadata".into(), metadata);
        let Ok([Fact::Details(Details::Claim(details)), Fact::Claim(Some(claim))]) =
            <[Fact; 2]>::try_from(self.read(&CLAIMS, &value)?)
        else {
            return Err(ManifestError::NotAClaim);
        };
        let wants_default = spec.class.is_none() && claim.class.is_none() && claim.bound_to.is_none();
        Ok(NewClaim {
            claim,
            details,
            wants_default,
            in_manifests: false,
            json: Some(value.to_string().into()),
        })
    }

    fn read(&self, kind: &Kind, value: &Value) -> Result<Vec<Fact>, ManifestError> {
        let json = value.to_string();
        let changes = kind.read(self.drivers, &Identity::read(&json)?, &json, None)?;
        Ok(changes.into_iter().map(|change| change.fact).collect())
    }
}

impl NewClaim {
    fn named(&self, name: &Arc<str>) -> Self {
        let claim =
            Claim { name: name.clone(), own_volume: Id::joined(&["pvc-", name]), ..self.claim.clone() };
        Self { claim, details: self.details.clone(), json: self.json.clone(), ..*self }
    }
}

fn shortened(text: &str) -> String {
    text.chars().take(MAX_NAME_BYTES).collect()
}

/// Names are repeated for each replica and node, so they must not be unbounded.
fn check_name(name: &str) -> Result<(), ManifestError> {
    if name.len() > MAX_NAME_BYTES { Err(ManifestError::OverlongName) } else { Ok(()) }
}

/// Every text of an excerpt is a name, but for the parameters and the annotation that lists claims.
fn check_names(value: &Value) -> Result<(), ManifestError> {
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
