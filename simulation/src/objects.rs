//! The JSON of each object, as its real writer would have it, cut down to what matters.

use jiff::Timestamp;

use crate::api::Version;
use crate::claims::{Claim, ClaimPhase, Source};
use crate::disks::{GIB, Pool};
use crate::driver::{Driver, REPLICATED};
use crate::provisioner::{Binding, Status, Volume};
use crate::static_volumes::Traits;
use crate::timing::Millis;

pub const NAMESPACE: &str = "ns";

/// As many as any history has nodes.
const LISTED_GROUPS: usize = 4;

pub fn timestamp(time: Millis) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + (time / 1000) as i64).expect("runs are short")
}

pub fn uid(claim: usize) -> String {
    format!("00000000-0000-0000-0000-{claim:012}")
}

fn deletion(marked: Option<Millis>) -> String {
    marked.map(|time| format!(r#","deletionTimestamp":"{}""#, timestamp(time))).unwrap_or_default()
}

/// The objects that never change, each with the plural of its kind.
pub fn fixed(driver: Driver) -> Vec<(&'static str, String)> {
    let provisioner = driver.provisioner();
    let class = |&(name, _): &(&str, usize)| {
        let parameters = match (driver, name) {
            (Driver::Capacity, _) | (Driver::TopoLvm, "default") => String::new(),
            (Driver::TopoLvm, _) => format!(r#""topolvm.io/device-class":"{name}""#),
            (Driver::OpenEbs, "ssd") => r#""volgroup":"ssd""#.into(),
            (Driver::OpenEbs, _) => r#""vgpattern":"^h""#.into(),
            _ => {
                let (kind, thin) =
                    if name == "thin" { ("Thin", r"  thin: {poolName: tp}\n") } else { ("Thick", "") };
                let groups: String =
                    (0..LISTED_GROUPS).map(|node| format!(r"- name: vg{node}\n{thin}")).collect();
                format!(r#""{provisioner}/lvm-type":"{kind}","{provisioner}/lvm-volume-groups":"{groups}""#)
            }
        };
        let json = format!(
            r#"{{"metadata":{{"name":"{name}","annotations":{{"headroom.dev/shared-pool":"disk"}}}},
            "provisioner":"{provisioner}","volumeBindingMode":"WaitForFirstConsumer","parameters":{{{parameters}}}}}"#
        );
        ("storageclasses", json)
    };
    let mut objects: Vec<_> = driver.classes().iter().map(class).collect();
    if driver == Driver::Capacity {
        let json = format!(r#"{{"metadata":{{"name":"{provisioner}"}},"spec":{{"storageCapacity":true}}}}"#);
        objects.push(("csidrivers", json));
    }
    if driver == Driver::Replicated {
        let class = format!(r#"{{"metadata":{{"name":"replicated"}},"provisioner":"{REPLICATED}"}}"#);
        let switch =
            r#"{"metadata":{"name":"sds-replicated-volume"},"spec":{"settings":{"newControlPlane":true}}}"#;
        objects.extend([("storageclasses", class), ("moduleconfigs", switch.into())]);
    }
    objects
}

fn class_name(driver: Driver, class: Option<usize>) -> &'static str {
    class.map_or("replicated", |class| driver.classes()[class].0)
}

fn namespace_and_name(claim: &Claim) -> (&str, &str) {
    claim.id.split_once('/').expect("a claim's ID has its namespace")
}

fn modes(traits: Traits) -> String {
    let access = if traits.is_exclusive { "ReadWriteOncePod" } else { "ReadWriteOnce" };
    let mode = if traits.is_block { "Block" } else { "Filesystem" };
    format!(r#""accessModes":["{access}"],"volumeMode":"{mode}""#)
}

/// `claims` are all claims, for the one that it refers to.
pub fn claim(driver: Driver, claim: &Claim, claims: &[Claim]) -> String {
    let (metadata, spec) = (claim_metadata(claim, claims), claim_spec(driver, claim, claims));
    format!(r#"{{"metadata":{{{metadata}}},"spec":{{{spec}}},"status":{{{}}}}}"#, claim_status(claim))
}

/// An object as the API server sends it to a webhook.
pub fn with_version(json: &str, version: Version) -> String {
    json.replacen(r#""metadata":{"#, &format!(r#""metadata":{{"resourceVersion":"{version}","#), 1)
}

fn claim_metadata(claim: &Claim, claims: &[Claim]) -> String {
    let ((namespace, name), uid) = (namespace_and_name(claim), &claim.uid);
    let mut annotations = Vec::new();
    if let Some(node) = claim.node {
        annotations.push(format!(r#""volume.kubernetes.io/selected-node":"n{node}""#));
    }
    // A claim that names its volume by itself has no node from the scheduler, and is never bound here.
    if claim.volume_name.is_some() && (claim.chosen.is_some() || claim.class.is_none()) {
        annotations.push(r#""pv.kubernetes.io/bind-completed":"yes""#.into());
    }
    let (annotations, deletion) = (annotations.join(","), deletion(claim.marked.and(Some(0))));
    let mut json = format!(
        r#""name":"{name}","namespace":"{namespace}","uid":"{uid}","annotations":{{{annotations}}}{deletion}"#
    );
    if let Source::PrimeOf(target) = claim.source
        && namespace == NAMESPACE
    {
        let (name, uid) = (namespace_and_name(&claims[target]).1, &claims[target].uid);
        json += &format!(
            r#","ownerReferences":[{{"apiVersion":"v1","kind":"PersistentVolumeClaim","name":"{name}","uid":"{uid}","controller":true}}]"#
        );
    }
    json
}

fn claim_spec(driver: Driver, claim: &Claim, claims: &[Claim]) -> String {
    let (class, request, modes) = (class_name(driver, claim.class), claim.request, modes(claim.traits));
    let mut json = format!(
        r#""storageClassName":"{class}",{modes},"resources":{{"requests":{{"storage":"{request}"}}}}"#
    );
    if claim.traits.has_label {
        json += r#","selector":{"matchLabels":{"data":"kept"}}"#;
    }
    if let Some(volume) = &claim.volume_name {
        json += &format!(r#","volumeName":"{volume}""#);
    }
    match claim.source {
        Source::Clone(source) => {
            let name = namespace_and_name(&claims[source]).1;
            let source = format!(r#"{{"kind":"PersistentVolumeClaim","name":"{name}"}}"#);
            json += &format!(r#","dataSource":{source},"dataSourceRef":{source}"#);
        }
        Source::Populator => {
            json += r#","dataSourceRef":{"apiGroup":"cdi.kubevirt.io","kind":"VolumeImportSource","name":"image"}"#;
        }
        Source::Empty | Source::PrimeOf(_) => {}
    }
    json
}

fn claim_status(claim: &Claim) -> String {
    let mut json = format!(r#""phase":"{:?}""#, claim.phase);
    if claim.phase == ClaimPhase::Bound {
        json += &format!(r#","capacity":{{"storage":"{}"}}"#, claim.resize.capacity);
    }
    if claim.resize.allocated > 0 {
        json += &format!(r#","allocatedResources":{{"storage":"{}"}}"#, claim.resize.allocated);
    }
    if let Some(stage) = claim.resize.stage {
        json += &format!(r#","allocatedResourceStatuses":{{"storage":"{stage:?}"}}"#);
    }
    json
}

pub fn binding(driver: Driver, volume: &Volume, node: usize, claims: &[Claim]) -> String {
    let Binding { name, capacity, phase, .. } = &volume.binding;
    let (class, created) = (class_name(driver, volume.class), timestamp(volume.binding.created));
    let labels = if volume.binding.traits.has_label { r#","labels":{"data":"kept"}"# } else { "" };
    let provisioner = if volume.class.is_some() { driver.provisioner() } else { REPLICATED };
    let mut spec = format!(
        r#""storageClassName":"{class}",{},"capacity":{{"storage":"{capacity}"}},"csi":{{"driver":"{provisioner}"}}"#,
        modes(volume.binding.traits)
    );
    if volume.class.is_some() {
        spec += &format!(
            r#","nodeAffinity":{{"required":{{"nodeSelectorTerms":[{{"matchExpressions":[{{"key":"node","operator":"In","values":["n{node}"]}}]}}]}}}}"#
        );
    }
    if let Some(claim) = volume.binding.claim {
        let ((namespace, name), uid) = (namespace_and_name(&claims[claim]), &claims[claim].uid);
        spec += &format!(r#","claimRef":{{"namespace":"{namespace}","name":"{name}","uid":"{uid}"}}"#);
    }
    let mut status = format!(r#""phase":"{phase:?}""#);
    if let Some(left) = volume.left {
        spec += r#","persistentVolumeReclaimPolicy":"Delete""#;
        status += &format!(r#","lastPhaseTransitionTime":"{}""#, timestamp(left));
    }
    format!(
        r#"{{"metadata":{{"name":"{name}","creationTimestamp":"{created}"{labels}}},"spec":{{{spec}}},"status":{{{status}}}}}"#
    )
}

/// `count` is `None` while the driver is not registered.
pub fn csi_node(driver: Driver, node: usize, count: Option<usize>) -> String {
    let name = driver.provisioner();
    let entry = count.map(|count| format!(r#"{{"name":"{name}","allocatable":{{"count":{count}}}}}"#));
    format!(r#"{{"metadata":{{"name":"n{node}"}},"spec":{{"drivers":[{}]}}}}"#, entry.unwrap_or_default())
}

pub fn pod(pod: usize, node: usize, claims: &[&Claim]) -> String {
    let volume = |claim: &&Claim| {
        let name = namespace_and_name(claim).1;
        format!(r#"{{"name":"{name}","persistentVolumeClaim":{{"claimName":"{name}"}}}}"#)
    };
    let volumes = claims.iter().map(volume).collect::<Vec<_>>().join(",");
    format!(
        r#"{{"metadata":{{"name":"pod{pod}","namespace":"{NAMESPACE}"}},"spec":{{"nodeName":"n{node}","volumes":[{volumes}]}}}}"#
    )
}

/// `None` for a driver that has no volume resources.
pub fn volume(driver: Driver, volume: &Volume, class: &str, pool: &Pool) -> Option<String> {
    let Volume { name, wanted, actual, status, .. } = volume;
    let (node, created, deletion) = (pool.node, timestamp(volume.created), deletion(volume.left));
    let metadata =
        format_args!(r#""metadata":{{"name":"{name}","creationTimestamp":"{created}"{deletion}}}"#);
    Some(match driver {
        Driver::Capacity => return None,
        Driver::TopoLvm => {
            let class = if class == "default" { "" } else { class };
            let status = match status {
                Status::New | Status::Placed => String::new(),
                Status::Failed => r#""code":8"#.into(),
                Status::Created => format!(r#""volumeID":"id","currentSize":"{actual}""#),
                Status::FailedToGrow => format!(r#""volumeID":"id","currentSize":"{actual}","code":8"#),
            };
            format!(
                r#"{{{metadata},"spec":{{"name":"{name}","nodeName":"n{node}","deviceClass":"{class}","size":"{wanted}"}},"status":{{{status}}}}}"#
            )
        }
        Driver::OpenEbs => {
            let (group, state) = match status {
                Status::New => ("", "Pending"),
                Status::Placed => (class, "Pending"),
                Status::Failed => (class, "Failed"),
                Status::Created | Status::FailedToGrow => (class, "Ready"),
            };
            format!(
                r#"{{{metadata},"spec":{{"ownerNodeID":"n{node}","volGroup":"{group}","capacity":"{wanted}"}},"status":{{"state":"{state}"}}}}"#
            )
        }
        _ => {
            let thin = if pool.position == 1 { r#","thin":{"poolName":"tp"}"# } else { "" };
            let phase = match status {
                Status::New | Status::Placed => "Pending",
                Status::Failed | Status::FailedToGrow => "Failed",
                Status::Created if wanted > actual => "Resizing",
                Status::Created => "Created",
            };
            format!(
                r#"{{{metadata},"spec":{{"lvmVolumeGroupName":"vg{node}","size":"{wanted}"{thin}}},"status":{{"phase":"{phase}","actualSize":"{actual}"}}}}"#
            )
        }
    })
}

pub fn node(node: usize) -> String {
    format!(r#"{{"metadata":{{"name":"n{node}","labels":{{"node":"n{node}"}}}}}}"#)
}

/// The names and the JSON of the objects that report on one node's pools.
pub fn reports(driver: Driver, pools: &[Pool]) -> Vec<(String, String)> {
    let (first, last) = (&pools[0], &pools[pools.len() - 1]);
    let (node, size, free, last_size, last_free) =
        (first.node, first.size, first.free(), last.size, last.free());
    match driver {
        Driver::TopoLvm => {
            let json = format!(
                r#"{{"metadata":{{"name":"n{node}","labels":{{"node":"n{node}"}},"annotations":{{"capacity.topolvm.io/00default":"{free}","capacity.topolvm.io/ssd":"{free}","capacity.topolvm.io/hdd":"{last_free}"}}}}}}"#
            );
            vec![(format!("n{node}"), json)]
        }
        Driver::OpenEbs => {
            let json = format!(
                r#"{{"metadata":{{"name":"n{node}"}},"volumeGroups":[{{"name":"ssd","size":"{size}","free":"{free}"}},{{"name":"hdd","size":"{last_size}","free":"{last_free}"}}]}}"#
            );
            vec![(format!("n{node}"), json)]
        }
        Driver::Capacity => {
            let report = |(class, _): &(&str, usize)| {
                let json = format!(
                    r#"{{"metadata":{{"name":"{class}{node}","namespace":"{NAMESPACE}"}},"storageClassName":"{class}","nodeTopology":{{"matchLabels":{{"node":"n{node}"}}}},"capacity":"{free}"}}"#
                );
                (format!("{class}{node}"), json)
            };
            driver.classes().iter().map(report).collect()
        }
        _ => {
            let allocated = last_size - last_free;
            let thin = format_args!(
                r#"{{"name":"tp","actualSize":"{GIB}","allocatedSize":"{allocated}","availableSpace":"{last_free}"}}"#
            );
            let thin = if driver == Driver::Thin { thin.to_string() } else { String::new() };
            let json = format!(
                r#"{{"metadata":{{"name":"vg{node}"}},"status":{{"phase":"Ready","nodes":[{{"name":"n{node}"}}],"vgSize":"{size}","vgFree":"{free}","thinPools":[{thin}]}}}}"#
            );
            vec![(format!("vg{node}"), json)]
        }
    }
}
