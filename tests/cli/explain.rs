//! `headroom explain`, and what all the commands share: colour, errors and the plugin's name.

use serde_json::json;

use crate::program::*;

#[test]
fn a_refusal_shows_the_arithmetic_and_the_way_out() {
    let run = headroom("explain big", ON_FILE, "");
    assert_eq!(run.code, 1);
    run.shows("shop/big fits on none of 2 nodes.")
        .shows("NODE POOL TOTAL VOLUMES UNACCOUNTED HELD AVAILABLE NEEDED SHORT BY")
        .shows("n2 vg2 100Gi 0 0 15Gi 85Gi 90Gi 5Gi")
        .shows("n1 vg1 100Gi 20Gi 10Gi 0 70Gi 90Gi 20Gi")
        .shows("held in vg2: shop/coming 15Gi (pinned)")
        .shows("Nearest miss: n2, short by 5Gi.")
        .shows("- Free or add 5Gi in vg2 on n2.")
        .shows("- Ask for 85Gi instead of 90Gi in claim big.")
        .shows("Note: Offers and API reservations");
}

#[test]
fn every_driver_is_explained() {
    headroom("explain pod/mixed", ON_FILE, "")
        .shows("volume-too-large, 1 node:")
        .shows("NODE POOL TOTAL VOLUMES UNACCOUNTED HELD AVAILABLE NEEDED MAX VOLUME")
        .shows("- Ask for 25Gi instead of 30Gi in claim piece.");
    headroom("explain shop/restore", ON_FILE, "").shows("source-rejected, 2 nodes: [openebs]");
    let mirror = headroom("explain mirror", ON_FILE, "");
    assert_eq!(mirror.code, 0);
    mirror
        .shows("no-replica, 1 node:")
        .shows("Note: Claims not judged: share (the driver of StorageClass nfs");
}

#[test]
fn a_shortfall_in_a_shared_pool_counts_once() {
    let twin = "
---
kind: StorageClass
metadata: {name: twin, annotations: {headroom.dev/shared-pool: disks}}
provisioner: csi.example.com
volumeBindingMode: WaitForFirstConsumer
---
{kind: CSIStorageCapacity, metadata: {name: twin}, storageClassName: twin, nodeTopology: {}, capacity: 10Gi}";
    let cluster = std::fs::read_to_string(CLUSTER).unwrap() + twin + &twin.replace("twin", "other");
    let claim = "{storageClassName: twin, resources: {requests: {storage: 12Gi}}}";
    let pod = format!(
        "
---
{{kind: PersistentVolumeClaim, metadata: {{name: c, namespace: shop}}, spec: {claim}}}
---
kind: Pod
metadata: {{name: shared, namespace: shop}}
spec: {{volumes: [{{name: a, persistentVolumeClaim: {{claimName: c}}}}]}}"
    );
    headroom("explain shared", ON_INPUT, &(cluster + &pod)).shows("Nearest miss: n1, short by 2Gi.");
}

#[test]
fn a_node_that_has_the_data_comes_before_one_that_would_need_space() {
    let cluster = std::fs::read_to_string(CLUSTER).unwrap();
    let cluster = cluster.replace("volumeAccess: Local", "volumeAccess: EventuallyLocal");
    headroom("explain mirror", ON_INPUT, &cluster).shows("fits, 2 nodes").shows("With no new space: n");
}

#[test]
fn a_manifest_is_explained_with_its_claims_and_the_default_class() {
    let manifests = "
{kind: PersistentVolumeClaim, metadata: {name: new}, spec: {resources: {requests: {storage: 80Gi}}}}
---
{kind: Pod, metadata: {name: new}, spec: {volumes: [{name: a, persistentVolumeClaim: {claimName: new}}]}}";
    let report = headroom("explain -f - -o json", ON_FILE, manifests).json();
    assert_eq!([&report["pod"], &report["claims"][0]["class"]], ["shop/new", "thick"]);
    assert_eq!(report["groups"][0]["nodes"][0]["node"], "n2");
    assert_eq!(report["groups"][1]["nodes"][0]["shortBy"], 10 * GI);
}

#[test]
fn a_report_stays_small_in_a_large_cluster() {
    let nodes = (0..500).map(|index| format!("---\n{{kind: Node, metadata: {{name: bare-{index}}}}}\n"));
    let cluster = std::fs::read_to_string(CLUSTER).unwrap() + &nodes.collect::<String>();
    let listed = |flag| {
        let report =
            headroom(&format!("explain shop/big --snapshot /dev/stdin -o json {flag}"), &[], &cluster).json();
        json!([report["groups"][1]["count"], report["groups"][1]["nodes"].as_array().unwrap().len()])
    };
    assert_eq!([listed(""), listed("--all")], [json!([500, 5]), json!([500, 500])]);
}

#[test]
fn each_error_is_one_line_that_says_what_to_do() {
    headroom("explain nobody", ON_FILE, "").fails_with("take a new snapshot");
    headroom("explain big --snapshot", &[CLUSTER], "").fails_with("pass -n shop");
    headroom("explain a/b/c", ON_FILE, "").fails_with("NAMESPACE/NAME");
    headroom("explain big", &[], "").fails_with("kubeconfig");
    for no_snapshot in ["", "just words", "{kind: Pod, metadata: {name: big}}"] {
        headroom("pools --snapshot /dev/stdin", &[], no_snapshot).fails_with("`headroom snapshot");
    }
}

/// The file comes only once the terminal has shown that it is awaited.
#[test]
fn a_long_command_shows_its_progress_on_a_terminal() {
    let (screen, mut script) = (tempfile::NamedTempFile::new().unwrap(), command("timeout"));
    // `script` copies its command to the screen, where the pattern must not match itself.
    let slowly = r#"{ until grep -q 'r[e]ading' "$SCREEN"; do sleep 0.1; done; cat "$CLUSTER"; } |
        "$BINARY" pools --snapshot /dev/stdin"#;
    script.args(["60", "script", "-qfec", slowly]).arg(screen.path()).env("SCREEN", screen.path());
    let variables = [("BINARY", BINARY), ("CLUSTER", CLUSTER), ("TERM", "xterm"), ("NO_COLOR", "1")];
    let shown = Run::of(script.envs(variables)).out;
    let (before, after_clearing) = shown.rsplit_once("\x1b[2K").expect(&shown);
    assert!(before.contains("s  reading /dev/stdin") && after_clearing.contains('█'), "{shown:?}");
}

#[test]
fn colour_needs_a_terminal_and_names_stay_text() {
    let in_terminal = |no_colour| {
        let mut script = command("script");
        script.args(["-qec", r#""$BINARY" pools --snapshot "$CLUSTER" 2>/dev/null"#, "/dev/null"]);
        let variables =
            [("BINARY", BINARY), ("CLUSTER", CLUSTER), ("TERM", "xterm"), ("NO_COLOR", no_colour)];
        Run::of(script.envs(variables)).out
    };
    assert!(in_terminal("").contains("\x1b[34m█"));
    assert!(in_terminal("1").contains('█') && !in_terminal("1").contains('\x1b'));

    let cluster = std::fs::read_to_string(CLUSTER).unwrap().replace("{name: topo}", r#"{name: "a\e[2Jb"}"#);
    let piped = headroom("pools --snapshot /dev/stdin", &[], &cluster);
    assert!(!piped.shows(r"a\u{1b}[2Jb").out.contains('\x1b'));
}
