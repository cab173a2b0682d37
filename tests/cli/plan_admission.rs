//! What the API server would refuse of a plan. The suite checks the arithmetic against a real one.

use serde_json::json;

use crate::plan_cluster::*;

fn quota(namespace: &str, rest: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: ResourceQuota\nmetadata: {{name: team, namespace: {namespace}}}\n{rest}\n"
    )
}

#[test]
fn a_quota_stops_the_replica_that_would_pass_it() {
    let storage = quota(
        "kafka",
        "spec: {hard: {requests.storage: 1300Gi}}\nstatus: {used: {requests.storage: 1250Gi}}",
    );
    let run = ask("plan -f - --replicas 7", &format!("{HEALTHY}{storage}"), KAFKA);
    leads_with(&run, "Only 6 of 7 pods can be scheduled, though storage has room for 7.");
    run.shows("kafka-6 200Gi refused: claim data-kafka-6: quota team allows 1300Gi of requests.storage, which would reach 1450Gi")
        .shows("kafka/team requests.storage 1250Gi 0 1300Gi refuses the rest");
    assert_eq!(run.code, 0);
}

#[test]
fn a_quota_among_the_manifests_counts_what_exists_and_charges_a_replaced_pod_once() {
    let scheduled = |hard: &str| {
        let manifests = format!("{KAFKA}{}", quota("kafka", &format!("spec: {{hard: {{{hard}}}}}")));
        plan("--replicas 7 -o json", &manifests).json()["schedulableCount"].take()
    };
    for (resource, too_little, enough) in [
        ("pods", "6", "7"),
        ("requests.cpu", "27999m", "28"),
        ("memory", "111Gi", "112Gi"),
        ("persistentvolumeclaims", "6", "7"),
        ("nvme.storageclass.storage.k8s.io/requests.storage", "1399Gi", "1400Gi"),
    ] {
        let counts = [too_little, enough].map(|hard| scheduled(&format!("{resource}: {hard}")));
        assert_eq!(counts, [6, 7], "{resource}");
    }
}

#[test]
fn a_limit_range_s_default_request_counts_on_the_node() {
    let pod = "kind: Pod\nmetadata: {name: p}\nspec: {containers: [{name: main}]}";
    let range = "---\napiVersion: v1\nkind: LimitRange\nmetadata: {name: r}\nspec: {limits: [{type: Container, max: {cpu: 33}}]}";
    let run = ask("plan -f -", &format!("{HEALTHY}{range}"), pod);
    run.shows("p 0 refused: too little cpu on 8 nodes");
}

#[test]
fn a_claim_cannot_shrink_or_grow_against_its_class() {
    let fixed = HEALTHY.replace("- allowVolumeExpansion: true\n  ", "- ");
    let answer =
        ask("plan -f - -n dev -o json", &fixed, &(claim("forgotten", "101Gi") + &claim("scratch", "1Gi")))
            .json();
    assert_eq!([&answer["fits"], &answer["schedulable"]], [true, false]);
    assert_eq!(
        column(&answer["growths"], "forbidden"),
        json!([
            "StorageClass nvme does not set allowVolumeExpansion",
            "a claim cannot shrink, and this one has 600Gi"
        ])
    );
}

#[test]
fn a_snapshot_that_has_lost_a_class_s_expansion_says_so() {
    let older =
        HEALTHY.replace("- allowVolumeExpansion: true\n  ", "- ").replace("  reclaimPolicy: Delete\n", "");
    ask("plan -f - -n dev", &older, &claim("forgotten", "101Gi"))
        .shows("The volume can grow.")
        .shows("Not judged: The file does not say whether StorageClass nvme allows expansion.");
}

#[test]
fn a_quota_that_cannot_be_read_is_an_error_in_the_manifests_and_named_in_the_cluster() {
    let broken = quota("kafka", "spec: {hard: {requests.storage: 1TB}}");
    plan("", &format!("{KAFKA}{broken}"))
        .fails_with("ResourceQuota kafka/team: spec: hard: \"1TB\" is not a quantity");
    ask("plan -f -", &format!("{HEALTHY}{broken}"), KAFKA)
        .shows("Not judged: Left out 1 unreadable object, such as resourcequotas kafka/team");
}
