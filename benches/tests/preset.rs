//! The short preset: the harness on small shapes, for right answers only. No time is judged.

use std::fs;
use std::process::{Command, Output};

use headroom_integration::{GI, Headroom, Scratch, With, guest, headroom_binary, objects};
use serde_json::{Value, json};

fn harness(arguments: &str, scratch: &Scratch) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_headroom-bench"));
    command.env("HEADROOM_BIN", headroom_binary().unwrap()).current_dir(scratch.path());
    command.args(arguments.split_whitespace()).args(["--out", "."]).output().unwrap()
}

/// The JSON report of a run in which every answer was right.
fn report(arguments: &str, scratch: &Scratch) -> Value {
    let output = harness(arguments, scratch);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let file = format!("{}.json", arguments.split(' ').next().unwrap());
    serde_json::from_slice(&fs::read(scratch.path().join(file)).unwrap()).unwrap()
}

#[test]
fn the_table_measures_its_small_rows() {
    let scratch = Scratch::new().unwrap();
    let rows = "floor,no-claims,variants,guard,holds,sample,workloads,storm,relist,plan,dump";
    let report = report(&format!("table --rows {rows} --nodes 150 --rounds 12 --rate 20"), &scratch);
    let targets = report["targets"].as_array().unwrap();
    assert_eq!(targets.len(), 34);
    let markdown = fs::read_to_string(scratch.path().join("table.md")).unwrap();
    for target in targets {
        assert!(target["ratio"].as_f64().unwrap() > 0.0, "{target}");
        assert!(markdown.contains(&format!("| {} |", target["name"].as_str().unwrap())), "{target}");
    }
    let plot = fs::read_to_string(scratch.path().join("latency.svg")).unwrap();
    assert_eq!(plot.matches("<circle").count(), 12, "four series at three sizes");
}

#[test]
fn a_cluster_fills_and_leaks_nothing() {
    // This seed gives room for 40 pods.
    let arguments = "load --source replay --nodes 3 --seed 8 --rounds 50 --rate 20";
    let run = &report(arguments, &Scratch::new().unwrap())["runs"][0];
    // Each verdict was checked against the true disks, the refusals of the last pods included.
    assert!((20..=40).contains(&run["pods_placed"].as_u64().unwrap()), "{run}");
}

#[test]
fn reservations_are_right_in_an_open_loop_during_a_storm() {
    let arguments =
        "load --source replay --nodes 20 --workload reservations --rounds 160 --rate 200 --storm 200";
    let run = &report(arguments, &Scratch::new().unwrap())["runs"][0];
    assert_eq!(run["latencies"]["filter-and-score"]["count"], 160);
    assert!(run["watch_events_per_second"].as_f64().unwrap() > 0.0, "{run}");
}

#[test]
fn a_handover_is_timed_and_leaves_the_true_pools() {
    let report = report("handover --nodes 20 --rounds 2", &Scratch::new().unwrap());
    let seconds = |row: usize| report["targets"][row]["measured"]["seconds"].as_f64().unwrap();
    let (median, slowest) = (seconds(0), seconds(1));
    assert!(0.0 < median && median <= slowest, "{report}");
}

#[test]
fn the_agent_and_the_bare_commands_make_the_same_volumes() {
    if !guest::is_available_to("the agent's benchmark").unwrap() {
        return;
    }
    let report = report("agent --rounds 2 --burst 2", &Scratch::new().unwrap());
    let cases = report["agent"].as_array().unwrap();
    assert_eq!(cases.len(), 3, "thick, thin and the burst");
    for case in cases {
        let figure = |key: &str| case[key].as_f64().unwrap();
        assert!(0.0 < figure("ratio") && figure("ratio") < figure("ratio_to_lvcreate"), "{case}");
    }
}

#[tokio::test]
async fn a_running_service_is_warned_of_holds_and_left_with_none() {
    let headroom = Headroom::on_snapshot([
        objects::node("n1"),
        objects::group("vg", "n1", 100 * GI, 100 * GI),
        objects::local_class("fast", &["vg"]),
        objects::claim("shop", "data", "fast", GI).with(json!({"metadata": {"uid": "1"}})),
    ]);
    let (headroom, scratch) = (headroom.start().await.unwrap(), Scratch::new().unwrap());
    fs::copy(headroom.ca_file(), scratch.path().join("ca.crt")).unwrap();
    for (workload, call) in [("names --claim shop/data", "filter"), ("reservations", "filter-and-score")] {
        let arguments =
            format!("load --url {} --ca-file ca.crt --rounds 16 --workload {workload}", headroom.url());
        let output = harness(&arguments, &scratch);
        let (printed, complaints) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        assert!(output.status.success() && complaints.starts_with("This will take holds"), "{complaints}");
        assert!(printed.contains(call), "{printed}");
        assert_eq!(headroom.pool_bytes("vg", "held").await.unwrap(), 0);
    }
}

#[test]
fn bad_arguments_are_named() {
    let scratch = Scratch::new().unwrap();
    for (arguments, complaint) in [
        ("load --nodes 0", "--nodes"),
        ("load --rate 0", "--rate"),
        ("load --storm 10", "--storm needs --source"),
        ("load --url localhost", "https://HOST:PORT"),
        ("load --source api-server --nodes 50000", "StorageClass"),
    ] {
        let output = harness(arguments, &scratch);
        let complaints = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && complaints.contains(complaint), "{arguments}: {complaints}");
    }
}
