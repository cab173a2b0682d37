//! Manifests that stand for the same pods as another, as in the output of `kubectl get all -o yaml`.

use std::collections::HashSet;

use crate::dump::{Dump, Object};
use crate::lenient;
use crate::lenient::{Text, parse};

/// The kinds that a controller makes, and those whose manifests say what it makes.
const MADE: [&str; 3] = ["Pod", "ReplicaSet", "Job"];
const MAKERS: [&str; 6] =
    ["StatefulSet", "Deployment", "ReplicaSet", "ReplicationController", "Job", "CronJob"];

lenient! {
    struct Manifest { metadata = "metadata": Metadata }
    struct Metadata { name = "name": Text, namespace = "namespace": Text, owners = "ownerReferences": Vec<Owner> }
    struct Owner { kind = "kind": String, name = "name": Text, is_controller = "controller": bool }
}

/// The manifests, but for those whose controller is among them too. Their pods would be planned twice.
#[doc(hidden)]
pub fn without_dependents(manifests: &Dump) -> impl Iterator<Item = &Object> {
    // What cannot be read stays, and is reported when it is planned.
    let metadata = |object: &Object| parse::<Manifest>(object.json.get()).unwrap_or_default().metadata;
    let makers = manifests.objects.iter().filter(|object| MAKERS.contains(&&*object.kind));
    let makers: HashSet<_> = makers
        .map(|object| (object.kind.clone(), metadata(object)))
        .map(|(kind, metadata)| (kind, metadata.namespace.0, metadata.name.0))
        .collect();
    let has_its_maker = move |object: &Object| {
        let Metadata { namespace, owners, .. } = metadata(object);
        let mut controllers = owners.into_iter().filter(|owner| owner.is_controller);
        controllers.any(|owner| makers.contains(&(owner.kind, namespace.0.clone(), owner.name.0)))
    };
    manifests.objects.iter().filter(move |object| !(MADE.contains(&&*object.kind) && has_its_maker(object)))
}
