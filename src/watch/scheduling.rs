//! What else matters to someone who watches a pod, a claim or a pool.

use super::logs::LoggedPods;
use super::objects::Selection;
use super::targets::Catalogue;

const TRIGGERS: [&str; 9] = ["pod", "pvc", "pv", "sc", "lvg", "llv", "rv", "rsc", "rsp"];
/// Watched in the user's namespace, if they have namespaces.
const KINDS: [&str; 11] = [
    "pod",
    "pvc",
    "pv",
    "sc",
    "node",
    "lvg",
    "llv",
    "rsc",
    "rsp",
    "logicalvolume.topolvm.io",
    "mc/sds-replicated-volume",
];
/// These live in their driver's namespace, so they are watched in all.
const DRIVER_KINDS: [&str; 3] =
    ["lvmnode.local.openebs.io", "lvmvolume.local.openebs.io", "csistoragecapacity"];

pub fn applies_to(chosen: &[Selection], catalogue: &Catalogue) -> bool {
    let mut triggers = TRIGGERS.iter().filter_map(|word| catalogue.find(word));
    triggers.any(|trigger| chosen.iter().any(|selection| selection.kind.is_same(trigger)))
}

/// The related kinds that the cluster serves. One that the user chose stays as narrow as they made it.
pub fn selections(chosen: &[Selection], catalogue: &Catalogue, namespace: Option<&str>) -> Vec<Selection> {
    let words =
        KINDS.iter().map(|word| (word, namespace)).chain(DRIVER_KINDS.iter().map(|word| (word, None)));
    let served = words.filter_map(|(word, namespace)| {
        let (word, name) = word.split_once('/').map_or((*word, None), |(word, name)| (word, Some(name)));
        Some(Selection {
            label: word.split('.').next()?.into(),
            kind: catalogue.find(word)?.clone(),
            namespace: namespace.map(String::from),
            name: name.map(String::from),
            labels: None,
            is_implied: true,
        })
    });
    served.filter(|implied| !chosen.iter().any(|selection| selection.kind.is_same(&implied.kind))).collect()
}

/// Headroom and its bundled scheduler, the cluster's scheduler, and Deckhouse's extender.
pub fn logged_pods() -> [LoggedPods; 3] {
    [
        (None, "app.kubernetes.io/name=headroom,app.kubernetes.io/component in (extender,scheduler)"),
        (Some("kube-system"), "component=kube-scheduler"),
        (Some("d8-sds-node-configurator"), "app=sds-common-scheduler-extender"),
    ]
    .map(|(namespace, pods)| LoggedPods { namespace: namespace.map(String::from), pods: pods.into() })
}
