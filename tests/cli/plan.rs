//! `headroom plan`. The class `thick` has 70Gi on n1 and 85Gi on n2, and db-0 has its volume on n1.

use serde_json::{Value, json};

use crate::program::*;

pub const SET: &str = "
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 6
  template: {spec: {containers: [{name: db}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 40Gi}}}}]
";

fn nodes(flags: &str, manifests: &str) -> Value {
    let plan = headroom(&format!("plan -f - -o json {flags}"), ON_FILE, manifests).json();
    let pods = plan["workloads"].as_array().unwrap().iter().flat_map(|it| it["pods"].as_array().unwrap());
    pods.map(|pod| pod["node"].clone()).collect()
}

#[test]
fn replicas_take_their_space_from_the_next() {
    let run = headroom("plan -f -", ON_FILE, SET);
    assert_eq!(run.code, 1);
    run.shows("Only 4 of 6 pods fit.")
        .shows("db-0 0 n1")
        .shows("db-4 to db-5 40Gi does not fit")
        .shows("vg2 85Gi 80Gi 5Gi")
        .shows("- Free or add 10Gi in vg1 on n1.");
    assert_eq!(headroom("plan -f - --replicas 4", ON_FILE, SET).code, 0);
}

#[test]
fn new_space_is_what_the_driver_will_take() {
    let set = SET.replace("{resources:", "{storageClassName: ebs, resources:").replace("40Gi", "1025Mi");
    headroom("plan -f -", ON_FILE, &set).shows("db-1 2Gi n2").shows("openebs:n2/ebs 40Gi 10Gi 30Gi");
}

#[test]
fn a_node_that_is_gone_takes_its_volumes_along() {
    assert_eq!(nodes("--without n1 --replicas 4", SET), json!([null, "n2", "n2", null]));
    assert_eq!(nodes("--without n1,n2 --replicas 1", SET), json!([null]));
}

#[test]
fn ephemeral_claims_are_each_pod_s_own_and_a_named_claim_is_shared() {
    let spec = "{storageClassName: ebs, resources: {requests: {storage: 15Gi}}}";
    let workload = |kind, count, volume: &str| {
        format!(
            "{{kind: {kind}, metadata: {{name: w}}, spec: {{{count}: 3, template: {{spec: {{volumes: [{volume}]}}}}}}}}"
        )
    };
    let ephemeral = format!("{{name: v, ephemeral: {{volumeClaimTemplate: {{spec: {spec}}}}}}}");
    for (kind, count) in [("Deployment", "replicas"), ("ReplicaSet", "replicas"), ("Job", "parallelism")] {
        assert_eq!(nodes("", &workload(kind, count, &ephemeral)), json!(["n2", "n2", null]), "{kind}");
    }
    let shared = workload("Deployment", "replicas", "{name: v, persistentVolumeClaim: {claimName: c}}");
    let claim = format!("{{kind: PersistentVolumeClaim, metadata: {{name: c}}, spec: {spec}}}");
    assert_eq!(nodes("", &format!("---\n{shared}\n---\n{claim}")), json!(["n2", "n2", "n2"]));
}

#[test]
fn a_new_default_class_among_the_manifests_counts() {
    let class = r#"---
kind: StorageClass
metadata: {name: a-new-one, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: local.csi.openebs.io
parameters: {vgpattern: e.s}"#;
    assert_eq!(nodes("--replicas 3", &format!("{SET}{class}")), json!(["n1", "n2", null]));
}

#[test]
fn what_cannot_be_judged_is_an_error() {
    let plan = |flags: &str, manifests: &str| headroom(&format!("plan -f - {flags}"), ON_FILE, manifests);
    plan("", &SET.replace("{resources", "{storageClassName: thik, resources"))
        .fails_with("StorageClass thik");
    plan("", &SET.replace("40Gi", "40GB")).fails_with("\"40GB\" is not a quantity");
    plan("", &SET.replace("storage:", "size:")).fails_with("storage: it is missing");
    plan("--without n3", SET).fails_with("there is no node n3");
    plan("--replicas 4000000000", SET).fails_with("at most 5000 pods");
    plan("", "kind: Service").fails_with("found no Pod");
    let repeats = format!("kind: Pod\na: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(90));
    plan("", &repeats).fails_with("does not hold Kubernetes manifests");
}
