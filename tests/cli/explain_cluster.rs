//! `headroom explain` on a dump of a real cluster, in which each Pending pod carries kube-scheduler's own answer.
//!
//! It is the cluster of `plan_cluster`, with eight pods that are stuck.

use serde_json::{Value, json};

use crate::plan_cluster::{KAFKA, ask, column, leads_with};
use crate::program::*;

pub const STUCK_FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/cluster/stuck.yaml");
const STUCK: &str = include_str!("cluster/stuck.yaml");

fn explain(words: &str) -> Run {
    ask(&format!("explain {words}"), STUCK, "")
}

fn answer(words: &str) -> Value {
    explain(&format!("{words} -o json")).json()
}

#[test]
fn the_text_leads_with_the_whole_answer_and_quotes_the_scheduler() {
    let run = explain("kafka/kafka-8");
    leads_with(
        &run,
        "kafka/kafka-8 cannot be scheduled on any of 12 nodes: anti-affinity on 7, taint on 3, cordoned on 1, \
         insufficient-cpu on 1.",
    );
    run.shows("The scheduler says: 0/12 nodes are available: 1 Insufficient cpu");
}

#[test]
fn the_earlier_keys_and_the_exit_code_follow_storage_unless_strict() {
    let big = answer("stuck/big-0");
    let keys = ["fits", "fitCount", "schedulable", "schedulableCount"].map(|key| &big[key]);
    assert_eq!(json!(keys), json!([true, 5, false, 0]));
    assert_eq!([explain("stuck/big-0").code, explain("stuck/big-0 --strict").code], [0, 1]);
    assert_eq!(explain("pg/pg-0 --strict").code, 0);
}

#[test]
fn a_remedy_names_only_a_node_that_the_pod_can_use() {
    assert_eq!(answer("stuck/big-0")["steps"][0], "Free or add 50Gi in topolvm.io:w-a1/nvme on w-a1.");
    // w-a3 lacks the least space, but it also lacks the CPU.
    let huge = answer("stuck/huge-0");
    assert_eq!(huge["remedies"][0], "Free or add 650Gi in topolvm.io:w-a1/nvme on w-a1.");
    let smaller = huge["remedies"][1].as_str().unwrap();
    assert!(smaller.starts_with("Ask for 450Gi") && smaller.contains("delete the claim"), "{smaller}");
}

#[test]
fn every_stuck_pod_gets_a_line_with_its_cause() {
    let run = explain("-A");
    leads_with(&run, "8 of 24 pods are stuck.");
    run.shows("kafka/kafka-7 0/12 anti-affinity on 7")
        .shows("stuck/big-0 0/12 no-space on 7")
        .shows(
            "stuck/imm-0 0/12 Claim data-imm-0 has no volume, and StorageClass nvme-immediate is Immediate",
        )
        .shows("stuck/nosched-0 0/12 No scheduler has looked at the pod: it asks for headroom")
        .shows("stuck/typo-0 0/12 StorageClass nvem of claim data-typo-0 does not exist");
}

#[test]
fn pods_are_chosen_as_with_kubectl() {
    let brokers = json!(["kafka/kafka-7", "kafka/kafka-8"]);
    for (words, pods) in [
        ("-A -l app=kafka", &brokers),
        ("-n kafka", &brokers),
        ("-n kafka sts/kafka", &brokers),
        ("-n kafka statefulset kafka", &brokers),
        ("-n stuck pvc/wal-big-0", &json!(["stuck/big-0"])),
        ("stuck/big-0 pg/pg-0", &json!(["stuck/big-0", "pg/pg-0"])),
        ("-n pg", &json!([])),
    ] {
        assert_eq!(&column(&answer(words)["pods"], "pod"), pods, "{words}");
    }
    leads_with(&explain("-n dev pvc/scratch"), "No pod uses claim dev/scratch.");
    explain("-n stuck sts/none").fails_with("no pod of StatefulSet stuck/none was found");
    explain("a/b/c").fails_with("give NAME, NAMESPACE/NAME, sts/NAME or pvc/NAME");
}

#[test]
fn a_step_that_makes_a_claim_again_says_how_to_stop_its_stateful_set_from_doing_so() {
    for pod in ["stuck/typo-0", "stuck/imm-0"] {
        let steps = answer(pod)["steps"].take();
        assert!(steps[0].as_str().unwrap().contains("--cascade=orphan"), "{steps}");
    }
}

/// The dump's objects as `headroom snapshot` keeps them, after an edit to each.
fn edited(edit: impl Fn(&mut Value)) -> String {
    let mut dump = headroom("snapshot --snapshot /dev/stdin", &[], STUCK).json();
    dump["items"].as_array_mut().unwrap().iter_mut().for_each(edit);
    dump.to_string()
}

#[test]
fn node_name_is_replaced_by_a_selector_only_if_the_pod_can_use_that_node() {
    for (node, step) in
        [("cp-a", "without nodeName."), ("w-a1", "with the nodeSelector kubernetes.io/hostname=w-a1")]
    {
        let dump = edited(|object| {
            if object["metadata"]["name"] == "nosched-0" {
                object["spec"]["nodeName"] = node.into();
            }
        });
        ask("explain stuck/nosched-0", &dump, "").shows(&format!("- Create the pod again {step}"));
    }
}

#[test]
fn a_pod_on_a_node_that_is_down_is_stuck() {
    let dump = edited(|object| {
        if object["metadata"]["name"] == "w-a1" {
            object["status"]["conditions"] = json!([{"type": "Ready", "status": "Unknown"}]);
        }
    });
    let run = ask("explain -n pg --strict", &dump, "");
    assert_eq!(run.shows("pg/pg-0 0/12 The pod is on w-a1, which is not ready").code, 1);
}

#[test]
fn a_snapshot_of_the_first_release_is_judged_for_storage_alone() {
    let dump = edited(|object| match object["kind"].as_str() {
        Some("Node") => object.as_object_mut().unwrap().retain(|key, _| key != "spec" && key != "status"),
        Some("Pod") => {
            object["metadata"]
                .as_object_mut()
                .unwrap()
                .retain(|key, _| key != "labels" && key != "ownerReferences");
            object["spec"].as_object_mut().unwrap().retain(|key, _| key == "volumes" || key == "nodeName");
            object["status"]["conditions"].take();
        }
        _ => {}
    });
    let note = "Note: The file is a snapshot from Headroom 0.1.0.";
    let run = ask("explain kafka/kafka-8 --strict", &dump, "");
    leads_with(&run, "kafka/kafka-8 has room on 11 of 12 nodes, and only storage is judged.");
    assert_eq!(run.shows(note).code, 1);
    let run = ask("plan -f - --strict", &dump, KAFKA);
    assert!(run.shows(note).code == 1 && run.out.contains("Only storage was judged."), "{run:?}");
    assert!(ask("usage", &dump, "").shows(note).out.contains("At least"));
    ask("explain -n kafka sts/kafka", &dump, "").fails_with("a snapshot from Headroom 0.1.0");
}

#[test]
fn a_manifest_s_scheduler_and_priority_class_are_named_as_not_judged() {
    let pod = "kind: Pod\nmetadata: {name: db}\nspec: {schedulerName: other, priorityClassName: high, nodeSelector: {a: b}}";
    ask("explain -f -", STUCK, pod)
        .shows("Not judged: Scheduler other is assumed to run")
        .shows("Not judged: The scheduler may evict pods");
}

#[test]
fn a_plain_cause_is_not_buried_under_figures_that_play_no_part() {
    let run = explain("stuck/imm-0");
    assert!(!run.out.contains("no-space"), "{}", run.out);
    explain("stuck/imm-0 -o wide").shows("no-space, 1 node");
}
