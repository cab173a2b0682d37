//! The pods that a cluster has, each with the workload that it belongs to and the claims that it uses.

use headroom_ledger::Pod;

use crate::builtin::pod::{PODS, PodObject};
use crate::dump::{Dump, Object, Unreadable};
use crate::lenient;
use crate::lenient::{JsonError, Text, parse};
use crate::metadata::Identity;
use crate::names::short_name;

// A snapshot has these fields, since the scheduler's checks read them too.
lenient! {
    struct Owned { metadata = "metadata": OwnedMetadata }
    struct OwnedMetadata { owners = "ownerReferences": Vec<Owner>, labels = "labels": Labels }
    struct Owner { kind = "kind": String, name = "name": Text, is_controller = "controller": bool }
    struct Labels { template_hash = "pod-template-hash": Text }
}

/// What a pod belongs to. One that nothing controls belongs to itself.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct WorkloadName {
    /// `namespace/name`.
    pub name: String,
    pub kind: String,
}

pub(super) struct Resident<'a> {
    pub pod: Pod,
    pub workload: WorkloadName,
    pub node: Option<String>,
    pub has_ended: bool,
    pub json: &'a str,
}

impl<'a> Resident<'a> {
    /// Every pod of the dump, by name, and those that cannot be read.
    pub fn all(dump: &'a Dump) -> (Vec<Self>, Vec<Unreadable>) {
        let (mut residents, mut unreadable) = (Vec::new(), Vec::new());
        for object in dump.objects.iter().filter(|object| object.is(&PODS)) {
            match Self::read(object) {
                Ok(resident) => residents.push(resident),
                Err(why) => {
                    let name = Identity::read(object.json.get()).unwrap_or_default().to_string();
                    unreadable.push(Unreadable { kind: PODS.plural, name, why: why.to_string() });
                }
            }
        }
        residents.sort_by(|a, b| a.pod.name.cmp(&b.pod.name));
        (residents, unreadable)
    }

    fn read(object: &'a Object) -> Result<Self, JsonError> {
        let json = object.json.get();
        let (fields, Owned { metadata }): (PodObject, _) = (parse(json)?, parse(json)?);
        let pod = fields.to_pod();
        let (kind, name) = match metadata.owners.iter().find(|owner| owner.is_controller) {
            None => ("Pod", short_name(&pod.name)),
            // A Deployment names its ReplicaSets after itself and the hash.
            Some(owner) => match owner.name.strip_suffix(&format!("-{}", &*metadata.labels.template_hash)) {
                Some(deployment) if owner.kind == "ReplicaSet" => ("Deployment", deployment),
                _ => (owner.kind.as_str(), &*owner.name),
            },
        };
        Ok(Self {
            workload: WorkloadName { name: format!("{}/{name}", namespace_of(&pod.name)), kind: kind.into() },
            node: Some(fields.spec.node.0).filter(|node| !node.is_empty()),
            has_ended: matches!(fields.status.phase.as_str(), "Succeeded" | "Failed"),
            pod,
            json,
        })
    }
}

/// The first part of `namespace/name`.
pub(super) fn namespace_of(name: &str) -> &str {
    name.split_once('/').map_or("", |(namespace, _)| namespace)
}
