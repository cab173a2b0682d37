//! The manifests that a plan cannot judge, and which of them may ask for storage.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::excerpt::manifest_excerpt;
use crate::dump::Object;
use crate::metadata::Identity;
use crate::quota::{LIMIT_RANGES, QUOTAS};

/// The API groups, each with those below it, in which nothing makes a claim.
const HARMLESS_GROUPS: [&str; 24] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "autoscaling",
    "autoscaling.k8s.io",
    "bitnami.com",
    "cert-manager.io",
    "certificates.k8s.io",
    "cilium.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "external-secrets.io",
    "flowcontrol.apiserver.k8s.io",
    "networking.istio.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "route.openshift.io",
    "scheduling.k8s.io",
    "secrets-store.csi.x-k8s.io",
    "security.istio.io",
    "traefik.io",
];

/// In groups whose other kinds do ask for storage: a Prometheus makes claims, and a VolumeSnapshot takes space.
const HARMLESS_KINDS: [(&str, &str); 8] = [
    ("apps", "ControllerRevision"),
    ("monitoring.coreos.com", "AlertmanagerConfig"),
    ("monitoring.coreos.com", "PodMonitor"),
    ("monitoring.coreos.com", "Probe"),
    ("monitoring.coreos.com", "PrometheusRule"),
    ("monitoring.coreos.com", "ScrapeConfig"),
    ("monitoring.coreos.com", "ServiceMonitor"),
    ("snapshot.storage.k8s.io", "VolumeSnapshotClass"),
];

/// The kinds of these groups that ask for storage are those that a plan reads. In `apps` and `batch` it reads nearly all,
/// so another there is likely to be a misspelt workload.
const PLANNED_GROUPS: [&str; 2] = ["", "storage.k8s.io"];

/// Something that may ask for storage, and was not judged.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skipped {
    /// Such as `Cluster`.
    pub kind: String,
    /// With its namespace, if that is known.
    pub name: String,
}

impl Skipped {
    pub(super) fn claim(name: &str) -> Self {
        Self { kind: "PersistentVolumeClaim".into(), name: name.into() }
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(format!("{} {}", self.kind, self.name).trim_end())
    }
}

/// What a manifest that makes no pod, claim or class means for a plan.
#[derive(PartialEq, Eq)]
pub(super) enum Bearing {
    None,
    /// It limits what others may ask for.
    Limits,
    MayAskForStorage,
}

impl Bearing {
    /// The fields tell nothing: an operator has defaults, and a HelmRelease can hold anything. So a kind is
    /// harmless only if it is known to be.
    pub fn of(object: &Object) -> Self {
        let group = object.api_version.rsplit_once('/').map_or("", |(group, _)| group);
        let is_within = |known: &&str| {
            let prefix = group.strip_suffix(known);
            prefix.is_some_and(|prefix| prefix.is_empty() || (prefix.ends_with('.') && known.contains('.')))
        };
        if object.is(&QUOTAS) || object.is(&LIMIT_RANGES) {
            Self::Limits
        } else if PLANNED_GROUPS.contains(&group)
            || HARMLESS_GROUPS.iter().any(is_within)
            || HARMLESS_KINDS.contains(&(group, &object.kind))
        {
            Self::None
        } else {
            Self::MayAskForStorage
        }
    }
}

/// What the service needs of a manifest: the fields that bear on storage, or only the name of what it must skip.
#[doc(hidden)]
pub fn manifest_for_service(object: &Object) -> Result<Option<Value>, String> {
    let excerpt = manifest_excerpt(object)?;
    if excerpt.is_some() || Bearing::of(object) != Bearing::MayAskForStorage {
        return Ok(excerpt);
    }
    let Identity { name, namespace, .. } = Identity::read(object.json.get()).unwrap_or_default();
    let metadata = json!({"name": &*name, "namespace": &*namespace});
    Ok(Some(json!({"apiVersion": object.api_version, "kind": object.kind, "metadata": metadata})))
}
