//! `headroom usage`.

use serde_json::{Value, json};

use crate::plan_cluster::{HEALTHY, ask, column, leads_with};

fn logical_volume(name: &str, access: &str) -> String {
    format!(
        "---\napiVersion: topolvm.io/v1\nkind: LogicalVolume\nmetadata: {{name: {name}}}
spec: {{name: {name}, nodeName: cp-a, deviceClass: nvme, size: 7Gi, accessType: '{access}'}}
status: {{volumeID: id-{name}, currentSize: 7Gi}}\n"
    )
}

fn state_of(volume: &str, dump: &str) -> Value {
    let usage = ask("usage -o json", dump, "").json();
    usage["volumes"].as_array().unwrap().iter().find(|it| it["volume"] == volume).unwrap()["state"].clone()
}

#[test]
fn it_sums_by_namespace_and_workload_and_lists_what_nothing_uses() {
    let run = ask("usage", HEALTHY, "");
    leads_with(&run, "4700Gi is in 18 volumes. 1400Gi can be reclaimed.");
    run.shows("pg 7 1450Gi 700Gi")
        .shows("pg/pg StatefulSet 6 750Gi")
        .shows("pg/wal-pg-1 nvme-retain w-b1 50Gi")
        .shows("w-c3 700Gi Released volume pg/data-oldpg-0 pvc-67ea116f")
        .shows("w-c3 100Gi no pod uses the claim dev/forgotten");
}

#[test]
fn its_total_is_that_of_the_pools() {
    let pools = ask("pools -o json", HEALTHY, "").json();
    let volumes = column(&pools["pools"], "volumes");
    let sum: i64 = volumes.as_array().unwrap().iter().map(|size| size.as_i64().unwrap()).sum();
    assert_eq!(ask("usage -o json", HEALTHY, "").json()["size"], sum);
}

#[test]
fn a_namespace_or_a_selector_narrows_it() {
    let claims =
        |flags| column(&ask(&format!("usage -o json {flags}"), HEALTHY, "").json()["volumes"], "claim");
    assert_eq!(claims("-n dev"), json!(["dev/scratch", "dev/forgotten"]));
    assert_eq!(
        claims("-n dev -A -l kubernetes.io/hostname=w-c3"),
        json!(["pg/data-oldpg-0", "dev/forgotten"])
    );
    ask("usage -n typo", HEALTHY, "").shows("Note: Only namespace typo was looked at");
    ask("usage -l zone=typo", HEALTHY, "").fails_with("no node matches zone=typo");
}

#[test]
fn a_volume_with_no_persistent_volume_is_reclaimable_unless_it_is_a_snapshot_or_being_made() {
    let dump = format!("{HEALTHY}{}{}", logical_volume("pvc-1", ""), logical_volume("snap", "ro"));
    ask("usage", &dump, "")
        .shows("4714Gi is in 20 volumes. 1407Gi")
        .shows("cp-a 7Gi no PersistentVolume - pvc-1");
    assert_eq!(state_of("snap", &dump), "snapshot");
    let awaited = "---\nkind: PersistentVolumeClaim\nmetadata: {name: p-v, uid: '1'}
---\nkind: Pod\nmetadata: {name: p}\nspec: {volumes: [{name: v, ephemeral: {}}]}";
    assert_eq!(state_of("pvc-1", &format!("{dump}{awaited}")), "in-use");
}

#[test]
fn nothing_is_called_unused_for_lack_of_the_objects_that_would_use_it() {
    let no_pods = ask("usage", &HEALTHY.replace("\n  kind: Pod\n", "\n  kind: Other\n"), "");
    no_pods
        .shows("4700Gi is in 18 volumes. At least 700Gi can be reclaimed.")
        .shows("Note: Pods are missing");
    let no_volumes = HEALTHY.replace("\n  kind: PersistentVolume\n", "\n  kind: Other\n");
    assert_eq!(state_of("pvc-67ea116f-5b33-48f5-ad51-ed51cf8335ed", &no_volumes), "unknown");
}
