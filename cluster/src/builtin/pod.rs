//! Pods: the claims that one brings to the scheduler, and those that it uses on its node.

use std::collections::HashSet;

use headroom_ledger::facts::{Fact, Mounts};
use headroom_ledger::{Id, Pod, PodClaim};
use serde::de::IgnoredAny;

use super::CORE;
use crate::kind::{Context, Facts, Kind, Necessity, Stage, parse};
use crate::lenient;
use crate::lenient::Text;
use crate::metadata::or_default_namespace;

pub static PODS: Kind = Kind {
    namespaced: true,
    necessity: Necessity::ForAttachLimits,
    stage: Stage::Volumes,
    field_selector: "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed",
    ..Kind::new(CORE, ("Pod", "pods"), mounts, |it| vec![(it.id, Fact::Mounts(None))])
};

lenient! {
    /// The little of a Pod that matters to storage.
    pub struct PodObject { metadata = "metadata": PodMetadata, spec = "spec": PodSpec, status = "status": PodStatus }
    pub struct PodMetadata { name = "name": Text, namespace = "namespace": Text, annotations = "annotations": Annotations }
    pub struct Annotations { extra_claims = "scheduler.deckhouse.io/extra-pvcs": Text }
    pub struct PodSpec { node = "nodeName": Text, volumes = "volumes": Vec<PodVolume> }
    pub struct PodVolume {
        name = "name": Text,
        claim = "persistentVolumeClaim": Option<ClaimReference>,
        ephemeral = "ephemeral": Option<IgnoredAny>,
    }
    pub struct ClaimReference { name = "claimName": Text }
    pub struct PodStatus { phase = "phase": String }
}

/// No object's name is longer.
const MAX_NAME_BYTES: usize = 253;

impl PodObject {
    /// The first field with a name that no object can have, because of its length.
    pub fn overlong_name(&self) -> Option<&'static str> {
        let volumes = self.spec.volumes.iter();
        let claims = volumes
            .clone()
            .filter_map(|volume| Some(("spec: volumes: claimName", &volume.claim.as_ref()?.name)));
        let mut names =
            [("metadata: name", &self.metadata.name), ("metadata: namespace", &self.metadata.namespace)]
                .into_iter()
                .chain(volumes.map(|volume| ("spec: volumes: name", &volume.name)))
                .chain(claims);
        names.find(|(_, name)| name.len() > MAX_NAME_BYTES).map(|(field, _)| field)
    }

    /// The pod and its distinct claims: mounted, ephemeral, then those that the annotation adds. The list ends
    /// one past [`Pod::MAX_CLAIMS`], which is enough to tell that there are too many.
    pub fn to_pod(&self) -> Pod {
        let (namespace, pod) = (or_default_namespace(&self.metadata.namespace), &*self.metadata.name);
        let mounted = self.spec.volumes.iter().filter_map(|volume| match (&volume.claim, volume.ephemeral) {
            (Some(claim), _) => Some(claim.name.0.clone()),
            (None, Some(_)) => Some(format!("{pod}-{}", &*volume.name)),
            (None, None) => None,
        });
        let hints = self.metadata.annotations.extra_claims.split(',').map(str::trim);
        let hints = hints.filter(|name| name.len() <= MAX_NAME_BYTES).map(str::to_owned);
        let mut seen = HashSet::new();
        let claims = (mounted.map(|name| (name, false)).chain(hints.map(|name| (name, true))))
            .filter(|(name, _)| !name.is_empty() && seen.insert(name.clone()))
            .take(Pod::MAX_CLAIMS + 1)
            .map(|(name, hint)| PodClaim { name: format!("{namespace}/{name}").into(), hint });
        Pod { name: format!("{namespace}/{pod}").into(), claims: claims.collect(), looked_up: Vec::new() }
    }
}

fn mounts(context: &Context<'_>, json: &str) -> Result<Facts, String> {
    let pod: PodObject = parse(json)?;
    let claims: Vec<Id> = pod.to_pod().claims.iter().map(|claim| Id::of(&claim.name)).collect();
    let runs = !pod.spec.node.is_empty() && !matches!(pod.status.phase.as_str(), "Succeeded" | "Failed");
    let mounts = (runs && !claims.is_empty()).then_some(Mounts { node: pod.spec.node.0, claims });
    Ok(vec![(context.id, Fact::Mounts(mounts))])
}
