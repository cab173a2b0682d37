//! `headroom snapshot`.

use crate::program::*;

#[test]
fn a_snapshot_keeps_every_decision_and_nothing_private() {
    let folder = tempfile::tempdir().unwrap();
    for (name, start) in [("snapshot.json", "{"), ("snapshot.yaml", "apiVersion")] {
        let path = folder.path().join(name);
        let file = path.to_str().unwrap();
        assert_eq!(headroom("snapshot", &[file, "--snapshot", CLUSTER], "").code, 0);
        let text = std::fs::read_to_string(file).unwrap();
        assert!(text.starts_with(start) && !text.contains("HUNTER2"), "{text}");
        for question in PODS.map(|pod| format!("explain {pod}")).into_iter().chain(["pools".into()]) {
            let ask = |file| headroom(&format!("{question} -o json -n shop --snapshot"), &[file], "").json();
            assert_eq!(ask(file), ask(CLUSTER), "{question}");
        }
    }
}

#[test]
fn one_that_was_pasted_into_a_report_reads_the_same() {
    let pools = |text: &str| headroom("pools -o json --snapshot /dev/stdin", &[], text).json();
    let [json, yaml] =
        ["json", "yaml"].map(|it| headroom("snapshot -o", &[it, "--snapshot", CLUSTER], "").out);
    for pasted in [
        format!("```json\r\n// from staging\r\n{json}```"),
        format!("\u{feff}```yaml\n{}```\n", yaml.replace(": ", ":\u{a0}")),
    ] {
        assert_eq!(pools(&pasted), pools(&json));
    }
}

#[test]
fn the_service_cannot_give_one() {
    headroom("snapshot --url http://127.0.0.1:1", &[], "").fails_with("leave out --url");
}
