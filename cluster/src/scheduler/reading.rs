//! From a dump to the cluster that the scheduler's checks are put to.

use std::collections::HashMap;

use headroom_scheduling::{Cluster, Objects, Pod};

use super::events::EventObject;
use super::kinds::{FAILURES, NAMESPACES};
use super::node::{namespace_of, node_of};
use super::pod::WholePod;
use super::storage::{capacity_of, claim_of, class_of, driver_of, registrations_of, volume_of};
use crate::builtin::claim::CLAIMS;
use crate::builtin::class::STORAGE_CLASSES;
use crate::builtin::node::{CSI_NODES, NODES};
use crate::builtin::persistent_volume::PERSISTENT_VOLUMES;
use crate::builtin::pod::PODS;
use crate::drivers::capacity::{CAPACITIES, CSI_DRIVERS};
use crate::dump::{Dump, Unreadable};
use crate::kind::Kind;
use crate::lenient::{JsonError, parse};
use crate::metadata::{Identity, or_default_namespace};

/// The cluster, and the objects that were left out of it.
pub fn cluster_of(dump: &Dump) -> (Cluster, Vec<Unreadable>) {
    let mut reader = Reader { dump, unreadable: Vec::new() };
    let csi_nodes = reader.all(&CSI_NODES, registrations_of);
    let objects = Objects {
        nodes: reader.all(&NODES, node_of),
        pods: reader.if_listed(&PODS, unless_ended).map(flattened),
        namespaces: reader.if_listed(&NAMESPACES, namespace_of),
        claims: reader.all(&CLAIMS, claim_of),
        volumes: reader.all(&PERSISTENT_VOLUMES, volume_of),
        classes: reader.all(&STORAGE_CLASSES, class_of),
        drivers: reader.all(&CSI_DRIVERS, driver_of),
        registrations: (!csi_nodes.is_empty()).then(|| flattened(csi_nodes)),
        capacities: reader.if_listed(&CAPACITIES, capacity_of).map(flattened),
    };
    (Cluster::new(objects), reader.unreadable)
}

/// By the `namespace/name` of each claim that has no volume, what its driver last said of failing to make one.
pub(crate) fn provisioning_failures(dump: &Dump, cluster: &Cluster) -> HashMap<String, String> {
    // An event that cannot be read only leaves an explanation without its quotation.
    let mut events: Vec<EventObject> = Reader { dump, unreadable: Vec::new() }.all(&FAILURES, parse);
    events.retain(|event| &*event.reason == "ProvisioningFailed");
    events.sort_by(|a, b| a.last_seen.0.cmp(&b.last_seen.0));
    let mut failures = HashMap::new();
    for EventObject { about, message, .. } in events {
        let name = format!("{}/{}", or_default_namespace(&about.namespace), &*about.name);
        // Events outlive their claim, and a new claim may have its name.
        if cluster.claim(&name).is_some_and(|claim| claim.volume.is_none() && *claim.uid == *about.uid) {
            failures.insert(name, message.0);
        }
    }
    failures
}

fn unless_ended(json: &str) -> Result<Option<Pod>, JsonError> {
    let pod: WholePod = parse(json)?;
    Ok((!pod.has_ended()).then(|| pod.to_pod()))
}

fn flattened<T: IntoIterator>(nested: Vec<T>) -> Vec<T::Item> {
    nested.into_iter().flatten().collect()
}

struct Reader<'a> {
    dump: &'a Dump,
    unreadable: Vec<Unreadable>,
}

impl Reader<'_> {
    fn all<T>(&mut self, kind: &Kind, read: fn(&str) -> Result<T, JsonError>) -> Vec<T> {
        let mut all = Vec::new();
        for json in self.dump.objects.iter().filter(|object| object.is(kind)).map(|object| object.json.get())
        {
            match read(json) {
                Ok(object) => all.push(object),
                Err(error) => {
                    let name = Identity::read(json).map(|it| it.to_string()).unwrap_or_default();
                    self.unreadable.push(Unreadable { kind: kind.plural, name, why: error.to_string() });
                }
            }
        }
        all
    }

    fn if_listed<T>(&mut self, kind: &Kind, read: fn(&str) -> Result<T, JsonError>) -> Option<Vec<T>> {
        self.dump.has(kind).then(|| self.all(kind, read))
    }
}
