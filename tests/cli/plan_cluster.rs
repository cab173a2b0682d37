//! `headroom plan` on a dump of a real cluster: whole pods, growth, claims with no pod, and what it skips.
//!
//! Of its 12 nodes, three are tainted, w-b3 is cordoned, and w-a3 has one CPU left. The class `nvme` has 550Gi on
//! each w-?1, 350Gi on each w-?2, 1000Gi on w-a3 and w-b3, and 200Gi on w-c3.

use serde_json::{Value, json};

use crate::program::*;

pub const HEALTHY: &str = include_str!("cluster/healthy.yaml");
pub const KAFKA: &str = include_str!("cluster/kafka.yaml");
pub const OPERATORS: &str = include_str!("cluster/operators.yaml");
pub const GROW_TO_900: &str = include_str!("cluster/grow-to-900gi.yaml");
const CLICKHOUSE: &str = include_str!("cluster/clickhouse-9ti.yaml");

/// Runs `headroom WORDS` on the dump, having checked that its copy by `headroom snapshot` gets the same answer.
pub fn ask(words: &str, dump: &str, input: &str) -> Run {
    let on = |dump: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, dump).unwrap();
        headroom(words, &["--snapshot", file.path().to_str().unwrap()], input)
    };
    let (direct, of_copy) = (on(dump), on(&headroom("snapshot --snapshot /dev/stdin", &[], dump).out));
    assert_eq!((of_copy.code, &of_copy.out), (direct.code, &direct.out), "{words}: {}", of_copy.err);
    direct
}

pub fn plan(flags: &str, manifests: &str) -> Run {
    ask(&format!("plan -f - {flags}"), HEALTHY, manifests)
}

pub fn claim(name: &str, size: &str) -> String {
    format!(
        "---\nkind: PersistentVolumeClaim\nmetadata: {{name: {name}}}\nspec: {{resources: {{requests: {{storage: {size}}}}}}}\n"
    )
}

pub fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[track_caller]
pub fn leads_with(run: &Run, line: &str) {
    assert_eq!(run.out.lines().next(), Some(line), "{run:?}");
}

fn deployment(name: &str, replicas: u32, cpu: u32) -> String {
    format!(
        "---\nkind: Deployment\nmetadata: {{name: {name}}}\nspec:\n  replicas: {replicas}
  template: {{spec: {{containers: [{{name: main, resources: {{requests: {{cpu: {cpu}}}}}}}]}}}}\n"
    )
}

#[test]
fn brokers_go_only_where_the_scheduler_would_put_them() {
    let run = plan("--replicas 9", KAFKA);
    leads_with(&run, "Only 7 of 9 pods can be scheduled, though storage has room for 9.");
    run.shows("kafka-6 200Gi w-c3").shows(
        "kafka-7 to kafka-8 200Gi refused: anti-affinity on 7 nodes, taint on 3 nodes, cordoned on 1 node, too little cpu on 1 node",
    );
    let answer = plan("--replicas 9 -o json", KAFKA).json();
    let keys = ["fits", "fitCount", "schedulable", "schedulableCount"];
    assert_eq!(keys.map(|key| answer[key].clone()), [json!(true), json!(9), json!(false), json!(7)]);
    assert_eq!(answer["workloads"][0]["pods"][6]["node"], "w-c3");
    assert_eq!(column(&answer["schedulablePools"], "planned"), json!([200 * GI]));
}

#[test]
fn a_remedy_names_only_a_node_that_the_pod_can_use() {
    // The emptiest disks are those of the control plane, of w-b3, and of w-a3, which lacks the CPU.
    let pod = "kind: Pod\nmetadata: {name: db}\nspec:\n  containers: [{name: db, resources: {requests: {cpu: 2}}}]\n  \
               volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]\n";
    let answer = plan("-o json", &(pod.to_owned() + &claim("data", "1100Gi"))).json();
    let remedies = [
        "Free or add 550Gi in topolvm.io:w-a1/nvme on w-a1.",
        "Ask for 550Gi instead of 1100Gi in claim data.",
    ];
    assert_eq!(answer["workloads"][0]["refusal"]["remedies"], json!(remedies));
}

#[test]
fn the_exit_code_follows_storage_unless_strict() {
    assert_eq!(plan("--replicas 9", KAFKA).code, 0);
    assert_eq!(plan("--replicas 9 --strict", KAFKA).code, 1);
    assert_eq!(plan("--replicas 7 --strict", KAFKA).code, 0);
}

#[test]
fn a_placed_pod_takes_its_cpu_from_the_next() {
    // Only w-c3 has more than 20 CPUs left.
    let answer = plan("-o json", &(deployment("a", 1, 21) + &deployment("b", 1, 21))).json();
    assert_eq!(column(&answer["workloads"], "schedulableCount"), json!([1, 0]));
    assert_eq!(answer["workloads"][0]["pods"][0]["schedulableNode"], "w-c3");
}

#[test]
fn a_workload_that_is_applied_again_replaces_its_pods() {
    let running = "---\nkind: Pod\nmetadata:\n  name: a-5d9-x\n  labels: {pod-template-hash: 5d9}
  ownerReferences: [{kind: ReplicaSet, name: a-5d9, controller: true}]
spec: {nodeName: w-c3, containers: [{name: main, resources: {requests: {cpu: 21}}}]}";
    let strictly =
        |name| ask("plan -f - --strict", &format!("{HEALTHY}{running}"), &deployment(name, 1, 21)).code;
    assert_eq!([strictly("a"), strictly("b")], [0, 1]);
}

#[test]
fn pods_that_come_with_their_controller_are_planned_once() {
    let answer = plan("-o json", HEALTHY).json();
    assert_eq!([&answer["podCount"], &answer["schedulableCount"]], [13, 13], "{}", answer["verdict"]);
}

#[test]
fn manifests_are_chosen_as_kubectl_apply_chooses_them() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("inner")).unwrap();
    std::fs::write(folder.path().join("a.yaml"), claim("a", "1Gi")).unwrap();
    std::fs::write(folder.path().join("inner/b.yml"), claim("b, labels: {tier: db}", "1Gi")).unwrap();
    let run = |flags| ask(&format!("plan -o json -f {} {flags}", folder.path().display()), HEALTHY, "");
    let claims = |flags| column(&run(flags).json()["claims"], "name");
    assert_eq!(claims(""), json!(["default/a"]));
    assert_eq!(claims("-R"), json!(["default/a", "default/b"]));
    assert_eq!(claims("-R -l tier=db"), json!(["default/b"]));
    run("-l tier=db").fails_with("no manifest has labels that match tier=db");
}

#[test]
fn a_pod_that_runs_on_a_cordoned_node_counts_with_a_note() {
    let cordoned = HEALTHY.replace("  spec: {}\n", "  spec: {unschedulable: true}\n");
    let run = ask("plan -f - --replicas 1", &cordoned, KAFKA);
    run.shows("The pod fits.")
        .shows("Note: Counted where they run, but could not start there again: kafka/kafka-0");
    let changed = KAFKA.replace("cpu: '4'", "cpu: '5'");
    ask("plan -f - --replicas 1", &cordoned, &changed).shows("The pod cannot be scheduled");
}

#[test]
fn a_growth_names_each_node_that_is_short() {
    let (of_claims, of_template) = (plan("", GROW_TO_900), plan("", CLICKHOUSE));
    assert_eq!([of_claims.code, of_template.code], [1, 1]);
    leads_with(&of_claims, "None of 3 volumes can grow: w-a2, w-b2, w-c2 are short of space.");
    of_claims.shows("clickhouse/data-ch-1 450Gi 900Gi w-b2 topolvm.io:w-b2/nvme 450Gi 100Gi");
    of_template
        .shows("None of 3 volumes can grow: w-a2, w-b2, w-c2 are short of space.")
        .shows("clickhouse/data-ch-2 450Gi 9Ti w-c2 topolvm.io:w-c2/nvme 8766Gi 8416Gi")
        .shows("Note: Kubernetes grows no claim for its template");
}

#[test]
fn a_growth_that_fits_takes_its_space_from_the_next() {
    let to_the_brim = GROW_TO_900.replace("900Gi", "800Gi");
    let run = plan("--strict", &to_the_brim);
    assert_eq!(run.code, 0);
    run.shows("All 3 volumes can grow.").shows("topolvm.io:w-a2/nvme 350Gi 350Gi 0");
    let neighbour = format!("{to_the_brim}{}", claim("data-kafka-3", "201Gi"));
    leads_with(&plan("-n kafka", &neighbour), "Only 3 of 4 volumes can grow: w-a2 is short of space.");
}

#[test]
fn a_claim_that_has_outgrown_its_template_is_left_alone() {
    leads_with(&plan("", &CLICKHOUSE.replace("9Ti", "1Gi")), "All 3 pods fit.");
}

#[test]
fn a_claim_with_no_pod_needs_a_node_that_a_pod_could_use() {
    let run = plan("", &(claim("a", "950Gi") + &claim("b", "950Gi") + &claim("c", "9Ti")));
    assert_eq!(run.code, 1);
    leads_with(&run, "Only 1 of 3 claims can be made, though storage has room for 2.");
    run.shows("default/a 950Gi w-a3")
        .shows("default/b 950Gi refused: no room on 8 nodes, taint on 3 nodes, cordoned on 1 node")
        .shows("default/c 9Ti does not fit: the nearest miss is w-a1, short by 8666Gi");
}

#[test]
fn an_operator_s_resource_is_named_first_and_fails_a_strict_plan() {
    let run = plan("", OPERATORS);
    leads_with(
        &run,
        "Cluster pg/orders and KafkaNodePool kafka/brokers were not judged, and may ask for storage. Apart from that, the 2 pods fit.",
    );
    assert_eq!([run.code, plan("--strict", OPERATORS).code], [0, 1]);

    let chart = ask(
        "plan -f -",
        include_str!("claims/cluster.yaml"),
        include_str!("claims/chart-with-operator.yaml"),
    );
    assert!(chart.out.starts_with("Cluster db was not judged"), "{chart:?}");
    chart.shows("Not judged: The cluster's pods were not read");
}

#[test]
fn only_what_may_ask_for_storage_counts_as_skipped() {
    let daemons = |volumes| {
        format!(
            "{{apiVersion: apps/v1, kind: DaemonSet, spec: {{template: {{spec: {{volumes: [{volumes}]}}}}}}"
        )
    };
    for (manifest, is_skipped) in [
        ("{apiVersion: v1, kind: Secret".into(), false),
        ("{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor".into(), false),
        ("{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute".into(), false),
        (daemons(""), false),
        (daemons("{name: v, persistentVolumeClaim: {claimName: c}}"), true),
        ("{apiVersion: monitoring.coreos.com/v1, kind: Prometheus".into(), true),
        ("{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot".into(), true),
        ("{apiVersion: apps.kruise.io/v1beta1, kind: StatefulSet".into(), true),
    ] {
        let manifests = format!("{}---\n{manifest}, metadata: {{name: x}}}}", deployment("a", 1, 1));
        assert_eq!(plan("--strict", &manifests).code, i32::from(is_skipped), "{manifest}");
    }
}

#[test]
fn a_new_claim_of_another_driver_counts_as_skipped() {
    let class = "---\nkind: StorageClass\nmetadata: {name: nfs}\nprovisioner: nfs.example.com\n";
    let run = plan(
        "--strict",
        &(claim("a", "9Ti").replace("{resources", "{storageClassName: nfs, resources") + class),
    );
    assert!(
        run.code == 1 && run.out.starts_with("PersistentVolumeClaim default/a was not judged"),
        "{run:?}"
    );
}
