//! `headroom plan --without`, with no manifests.

use serde_json::json;

use crate::plan_cluster::*;
use crate::program::*;

fn without(nodes: &str) -> Run {
    ask(&format!("plan --without {nodes}"), HEALTHY, "")
}

#[test]
fn a_lost_node_s_pods_are_placed_again_with_empty_claims() {
    let run = without("w-a1");
    leads_with(
        &run,
        "Without w-a1, 2 pods lose data, and 450Gi in 3 volumes is lost. Only 1 of 2 pods can be rebuilt, though storage has room for 2.",
    );
    run.shows("pg/wal-pg-0 50Gi w-a1 pg-0 lost").shows("kafka-0 200Gi w-c3").shows("pg-0 250Gi refused:");
    assert_eq!([run.code, without("w-a1 --strict").code], [0, 1]);
    assert_eq!(without("node/w-a1").out, run.out);
}

#[test]
fn a_selector_takes_a_zone_away() {
    let answer =
        without("topology.kubernetes.io/zone=zone-c,!node-role.kubernetes.io/control-plane -o json").json();
    assert_eq!(answer["without"], json!(["w-c1", "w-c2", "w-c3"]));
    assert_eq!(
        column(&answer["losses"], "pods"),
        json!([["clickhouse/ch-2"], [], ["kafka/kafka-2"], ["kafka/kafka-5"], ["pg/pg-2"], ["pg/pg-2"]])
    );
    assert_eq!([&answer["podCount"], &answer["schedulableCount"]], [4, 0]);
    assert_eq!(column(&answer["claims"], "name"), json!(["dev/forgotten"]));
}

#[test]
fn a_node_with_no_data_loses_none_and_too_many_leave_no_room() {
    let run = without("cp-a --strict");
    leads_with(&run, "Without cp-a, no claim loses its data.");
    assert_eq!(run.code, 0);
    assert_eq!(without("kubernetes.io/hostname!=w-c3").code, 1);
}

#[test]
fn a_replicated_volume_is_lost_only_with_its_last_replica() {
    let dump = std::fs::read_to_string(CLUSTER).unwrap();
    ask("plan --without n2", &dump, "")
        .shows("shop/mirror 1Gi n2 mirror lost")
        .shows("Without n2, 1 pod loses data");
    let mirrored = dump.replace("nodeName: n2}]", "nodeName: n2}, {type: Diskful, nodeName: n1}]");
    ask("plan --without n2", &mirrored, "")
        .shows("Without n2, no claim loses its data; 1 volume will be short of a replica.")
        .shows("shop/mirror 1Gi n2 mirror 1 copy left");
}

#[test]
fn a_local_volume_of_another_driver_is_lost_too() {
    let local = "---
kind: PersistentVolume
metadata: {name: disk}
spec:
  nodeAffinity:
    required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [cp-a]}]}]}
---
kind: PersistentVolumeClaim
metadata: {name: by-hand}
spec: {volumeName: disk, resources: {requests: {storage: 5Gi}}}";
    let run = ask("plan --without cp-a --strict", &format!("{HEALTHY}{local}"), "");
    run.shows("default/by-hand 5Gi cp-a - lost").shows("Note: Claim default/by-hand has no StorageClass");
    assert_eq!(run.code, 1);
}

#[test]
fn nodes_that_do_not_exist_are_an_error() {
    without("w-z9").fails_with("there is no node w-z9");
    without("zone=z").fails_with("no node matches zone=z");
    without("=z").fails_with("is not of the form KEY=VALUE");
}
