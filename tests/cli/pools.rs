//! `headroom pools`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use crate::program::*;

#[test]
fn the_drivers_in_use_are_found() {
    headroom("pools", ON_FILE, "")
        .shows("vg1 n1 100Gi 20Gi 10Gi 0 70Gi ████▓▓·············· 30%")
        .shows("vg2 n2 100Gi 0 0 15Gi 85Gi ▒▒▒················· 15%")
        .shows("5 pools 2 nodes 330Gi 20Gi 20Gi 15Gi 275Gi")
        .shows("thick 85Gi n2")
        .shows("mirror 84.98Gi n2")
        .shows("topo 30Gi n1")
        .shows("ebs 40Gi n2")
        .shows("csi 25Gi n1");
}

#[test]
fn the_service_s_config_chooses_the_drivers_and_the_spare() {
    let config = "drivers: [topolvm.io]\nspare: 10Gi\nleader-election: true\n";
    let report = headroom("pools -o json --config /dev/stdin", ON_FILE, config).json();
    let [class] = &report["classes"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((&class["name"], &class["largestClaim"]), (&"topo".into(), &(20 * GI).into()));
}

#[test]
fn a_selector_chooses_the_nodes() {
    headroom("-l kubernetes.io/hostname!=n2 -o wide pools", ON_FILE, "")
        .shows("POOL NODE TOTAL VOLUMES THIN POOLS UNACCOUNTED DOUBT REPORTED FREE SPARE HELD AVAILABLE MAX VOLUME")
        .shows("3 pools 1 node 180Gi")
        .shows("thick 70Gi n1");
    headroom("pools -l zone=none", ON_FILE, "").fails_with("no node matches zone=none");
}

#[test]
fn thin_pools_are_a_term_of_their_group_and_are_marked_near_their_limit() {
    let thin = |name, used| {
        format!(
            "{{name: {name}, ready: true, actualSize: 100Gi, allocationLimit: 100%, allocatedSize: '0', availableSpace: 100Gi, usedSize: {used}Gi}}"
        )
    };
    let dump = tempfile::NamedTempFile::new().unwrap();
    let group = format!(
        "apiVersion: storage.deckhouse.io/v1alpha1\nkind: LVMVolumeGroup\nmetadata: {{name: vg}}
status: {{phase: Ready, nodes: [{{name: n1}}], vgSize: 400Gi, vgFree: 80Gi, thinPools: [{}, {}, {}]}}",
        thin("calm", 71),
        thin("near", 72),
        thin("past", 81),
    );
    std::fs::write(&dump, group).unwrap();
    let ask = |words| {
        let flags = ["--config", "/dev/stdin", "--snapshot", dump.path().to_str().unwrap()];
        headroom(words, &flags, "thin-usage-limit: 80")
    };
    let run = ask("pools");
    run.shows("POOL NODE TOTAL VOLUMES THIN POOLS UNACCOUNTED HELD AVAILABLE")
        .shows("vg n1 400Gi 0 300Gi 20Gi 0 80Gi ▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄▓···· 80%")
        .shows("vg/near n1 100Gi 0 0 0 0 100Gi ···················· 0% 72% near its usage limit of 80%")
        .shows("vg/past n1 100Gi 0 0 0 0 100Gi ···················· 0% 81% past its usage limit of 80%")
        .shows("█ volumes ▄ thin pools ▓ unaccounted");
    assert_eq!(run.out.matches("usage limit").count(), 2, "{}", run.out);
    let report = ask("pools -o json").json();
    for figures in [&report["pools"][0], &report["totals"]] {
        assert_eq!([&figures["unaccounted"], &figures["thinPools"]], [320 * GI, 300 * GI]);
    }
}

#[test]
fn yaml_says_what_json_does() {
    let yaml: Value = serde_saphyr::from_str(&headroom("pools -o yaml", ON_FILE, "").out).unwrap();
    assert_eq!(yaml, headroom("pools -o json", ON_FILE, "").json());
    assert_eq!(yaml["totals"]["available"], 275 * GI);
}

#[test]
fn watching_prints_again_when_the_answer_changes() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("config");
    std::fs::write(&config, "drivers: [topolvm.io]").unwrap();
    let mut watching = command(BINARY);
    watching.args(["pools", "-w"]).args(ON_FILE).arg("--config").arg(&config);
    let mut watching = watching.stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(watching.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut largest_claims = lines.filter(|line| line.starts_with("topo "));
    let first = largest_claims.next().unwrap();
    std::fs::write(&config, "drivers: [topolvm.io]\nspare: 10Gi").unwrap();
    let second = largest_claims.next().unwrap();
    watching.kill().and_then(|()| watching.wait()).unwrap();
    assert!(first.contains("30Gi") && second.contains("20Gi"), "{first}\n{second}");
}

#[test]
fn yaml_spells_out_a_direction_character() {
    let cluster = std::fs::read_to_string(CLUSTER).unwrap().replace("vg2", "vg\u{202e}2");
    let run = headroom("pools -o yaml", ON_INPUT, &cluster);
    assert!(run.out.contains(r#""vg\u202e2""#) && !run.out.contains('\u{202e}'), "{run:?}");
}
