//! The JSON of each object, as its real writer would have it, cut down to what matters.

use jiff::Timestamp;

use crate::disks::{GIB, Pool};
use crate::driver::{Driver, MAX_NODES, REPLICATED};
use crate::provisioner::{Status, Volume};
use crate::timing::Millis;
use crate::users::Claim;

pub const NAMESPACE: &str = "ns";

pub fn timestamp(time: Millis) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + (time / 1000) as i64).expect("runs are short")
}

pub fn uid(claim: usize) -> String {
    format!("00000000-0000-0000-0000-{claim:012}")
}

fn deletion(deleting: bool) -> &'static str {
    if deleting { r#","deletionTimestamp":"2027-01-15T08:00:00Z""# } else { "" }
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
                    (0..MAX_NODES).map(|node| format!(r"- name: vg{node}\n{thin}")).collect();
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

pub fn claim(driver: Driver, claim: &Claim) -> String {
    let Claim { name, uid, request, .. } = claim;
    let class = claim.class.map_or("replicated", |class| driver.classes()[class].0);
    let pin = claim
        .node
        .map(|node| format!(r#","annotations":{{"volume.kubernetes.io/selected-node":"n{node}"}}"#));
    let (pin, deletion) = (pin.unwrap_or_default(), deletion(claim.marked.is_some()));
    let volume = if claim.bound { format!(r#","volumeName":"pvc-{uid}""#) } else { String::new() };
    format!(
        r#"{{"metadata":{{"name":"{name}","namespace":"{NAMESPACE}","uid":"{uid}"{pin}{deletion}}},"spec":{{"storageClassName":"{class}","resources":{{"requests":{{"storage":"{request}"}}}}{volume}}}}}"#
    )
}

pub fn binding(name: &str, provisioner: &str, capacity: i64, created: Millis) -> String {
    let created = timestamp(created);
    format!(
        r#"{{"metadata":{{"name":"{name}","creationTimestamp":"{created}"}},"spec":{{"capacity":{{"storage":"{capacity}"}},"csi":{{"driver":"{provisioner}"}}}}}}"#
    )
}

/// `None` for a driver that has no volume resources.
pub fn volume(driver: Driver, volume: &Volume, class: &str, pool: &Pool) -> Option<String> {
    let Volume { name, wanted, actual, status, .. } = volume;
    let (node, created, deletion) = (pool.node, timestamp(volume.created), deletion(volume.leaving));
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
                Status::Created => (class, "Ready"),
            };
            format!(
                r#"{{{metadata},"spec":{{"ownerNodeID":"n{node}","volGroup":"{group}","capacity":"{wanted}"}},"status":{{"state":"{state}"}}}}"#
            )
        }
        _ => {
            let thin = if pool.position == 1 { r#","thin":{"poolName":"tp"}"# } else { "" };
            let phase = match status {
                Status::New | Status::Placed => "Pending",
                Status::Failed => "Failed",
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
                r#"{{"metadata":{{"name":"n{node}","annotations":{{"capacity.topolvm.io/00default":"{free}","capacity.topolvm.io/ssd":"{free}","capacity.topolvm.io/hdd":"{last_free}"}}}}}}"#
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
