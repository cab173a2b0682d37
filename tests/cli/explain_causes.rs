//! The plain causes of `headroom explain`, and what it says that it cannot judge.

use serde_json::{Value, json};

use crate::plan_cluster::{ask, column, leads_with};

const NODE_NAME_SET: &str = include_str!("claims/node-name-set.yaml");

/// One node with 100Gi, and the pod `db` with an unbound claim of 1Gi.
fn plain_cluster() -> String {
    NODE_NAME_SET.replace("  nodeName: a", "")
}

fn explain(dump: &str) -> Value {
    ask("explain db -o json", dump, "").json()
}

#[test]
fn a_plain_cause_comes_first_and_rules_the_pod_out() {
    let unregistered =
        "---\napiVersion: storage.k8s.io/v1\nkind: CSINode\nmetadata: {name: a}\nspec: {drivers: []}\n";
    for (dump, code) in [
        (NODE_NAME_SET.to_owned(), "node-name-set"),
        (include_str!("claims/immediate-class.yaml").to_owned(), "immediate-claim"),
        (plain_cluster().replace("storageClassName: fast", "storageClassName: fsat"), "class-not-found"),
        (plain_cluster() + unregistered, "driver-not-registered"),
    ] {
        let answer = explain(&dump);
        assert_eq!(column(&answer["causes"], "code"), json!([code]));
        assert_eq!([&answer["fits"], &answer["schedulable"]], [true, false], "{code}");
        let run = ask("explain db", &dump, "");
        leads_with(&run, "default/db cannot be scheduled.");
        assert!(run.out.lines().nth(1).unwrap().starts_with("Cause: "), "{}", run.out);
    }
    assert_eq!(explain(&plain_cluster())["schedulable"], true);
}

#[test]
fn the_scheduler_s_own_capacity_check_counts() {
    let answer = explain(include_str!("claims/thin-capacity-zero.yaml"));
    assert_eq!([&answer["fits"], &answer["schedulable"]], [true, false]);
    assert_eq!(column(&answer["refusals"], "code"), json!(["storage-capacity"]));
}

#[test]
fn the_claim_s_last_provisioning_failure_is_quoted() {
    let event = |name: &str, time: &str, message: &str| {
        let claim =
            json!({"kind": "PersistentVolumeClaim", "namespace": "default", "name": "data", "uid": "data"});
        let event = json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": name, "namespace": "default"},
            "involvedObject": claim, "reason": "ProvisioningFailed", "lastTimestamp": time, "message": message,
        });
        format!("---\n{event}\n")
    };
    let dump = plain_cluster()
        + &event("late", "2030-01-02T00:00:00Z", "lvmd is away")
        + &event("early", "2030-01-01T00:00:00Z", "an earlier fault");
    ask("explain db", &dump, "")
        .shows("Cause: The last attempt to make the volume of claim data failed: lvmd is away.");
}

#[test]
fn the_node_that_has_the_data_is_named_with_its_state() {
    let on_a =
        json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["a"]}]});
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "pv"},
        "spec": {
            "capacity": {"storage": "1Gi"}, "csi": {"driver": "topolvm.io", "volumeHandle": "pv"},
            "claimRef": {"namespace": "default", "name": "data"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [on_a]}},
        },
    });
    let bound = plain_cluster()
        .replace("uid: data}", "uid: data, annotations: {pv.kubernetes.io/bind-completed: 'yes'}}")
        .replace("  storageClassName: fast", "  storageClassName: fast\n  volumeName: pv")
        + &format!("---\n{volume}\n");
    let down = "spec: {unschedulable: true}\nstatus: {conditions: [{type: Ready, status: Unknown}]}\n---";
    ask("explain db", &bound.replacen("---", down, 1), "")
        .shows("Cause: The data of claim data is on a, which is not ready: the node is cordoned.")
        .shows("- Run `kubectl uncordon a`.");
    ask("explain db", &bound.replace("hostname: a}", "hostname: b}"), "")
        .shows("Cause: The data of claim data is on a node that is gone");
}

#[test]
fn what_cannot_be_judged_is_named() {
    let with_devices = plain_cluster() + "  resourceClaims: [{name: gpu, resourceClaimName: gpu}]\n";
    let run = ask("explain db", &with_devices, "");
    leads_with(&run, "default/db can be scheduled on 1 of 1 node, as far as can be judged.");
    run.shows("Not judged: The devices that the pod asks for")
        .shows("Not judged: No node says what it can allocate")
        .shows("Other extenders, and plugins beyond the scheduler's defaults, are not judged.");
}
