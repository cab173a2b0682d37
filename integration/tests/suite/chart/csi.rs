//! What `csi.enabled` installs. `real-node` runs it under a kubelet.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::Result;
use headroom_integration::*;
use serde_json::{Value, json};

use super::json::{items, text};
use super::release::render;
use super::rendering::{find, service_config};

const DRIVER: &str = "lvm.headroom.dev";

fn with_driver(values: Value) -> Result<Vec<Value>> {
    render(json!({"csi": {"enabled": true}}).with(values))
}

fn pod_spec<'a>(rendered: &'a [Value], kind: &str, name: &str) -> Result<&'a Value> {
    Ok(&find(rendered, kind, name)?["spec"]["template"]["spec"])
}

/// Each grant of a ClusterRole, as `VERB RESOURCE`.
fn grants(rendered: &[Value], role: &str) -> Result<BTreeSet<String>> {
    let mut grants = BTreeSet::new();
    for rule in items(&find(rendered, "ClusterRole", role)?["rules"]) {
        for verb in items(&rule["verbs"]).map(text) {
            grants.extend(items(&rule["resources"]).map(|resource| format!("{verb} {}", text(resource))));
        }
    }
    Ok(grants)
}

#[test]
fn one_value_brings_all_that_lies_between_a_disk_and_a_claim() -> Result<()> {
    let rendered = with_driver(json!({"drivers": ["topolvm.io"]}))?;
    find(&rendered, "CustomResourceDefinition", "lvmvolumegroups.storage.deckhouse.io")?;
    find(&rendered, "DaemonSet", "headroom-agent")?;
    find(&rendered, "CSIDriver", DRIVER)?;
    assert_eq!(find(&rendered, "StorageClass", "headroom")?["provisioner"], DRIVER);
    assert_eq!(service_config(&rendered)?["drivers"], json!(["topolvm.io", DRIVER]));
    let extender = grants(&rendered, "headroom.default")?;
    assert!(extender.contains("watch lvmvolumegroups") && !extender.contains("watch csistoragecapacities"));
    Ok(())
}

#[test]
fn what_the_cluster_already_has_can_be_left_out() -> Result<()> {
    let values =
        json!({"drivers": [DRIVER], "crds": {"install": false}, "csi": {"storageClass": {"name": ""}}});
    let rendered = with_driver(values)?;
    assert!(
        !rendered.iter().any(|it| it["kind"] == "CustomResourceDefinition" || it["kind"] == "StorageClass")
    );
    assert_eq!(service_config(&rendered)?["drivers"], json!([DRIVER]));
    Ok(())
}

/// As after `helm upgrade --reuse-values --set csi.enabled=true` from a chart that had no driver.
#[test]
fn values_that_an_earlier_release_lacked_have_their_defaults() -> Result<()> {
    let lacking = json!({"csi": {
        "enabled": true, "snapshots": true,
        "storageClass": null, "kubeletDir": null, "replicas": null, "resources": null, "images": null,
    }});
    assert_eq!(render(lacking)?, with_driver(json!({"csi": {"snapshots": true}}))?);
    assert_eq!(render(json!({"csi": null}))?, render(json!({}))?);
    Ok(())
}

#[test]
fn a_node_can_neither_make_nor_delete_a_volume_and_nobody_reads_secrets() -> Result<()> {
    let rendered = with_driver(json!({}))?;
    let expected =
        ["get lvmlogicalvolumes", "get lvmvolumegroups", "list lvmlogicalvolumes", "patch lvmlogicalvolumes"];
    assert_eq!(grants(&rendered, "headroom.default:csi-node")?, expected.map(String::from).into());
    let controller = grants(&rendered, "headroom.default:csi-controller")?;
    for word in ["secrets", "pods", "*", "volumesnapshotcontents", "create lvmlogicalvolumesnapshots"] {
        assert!(!controller.iter().any(|grant| grant.contains(word)), "{word}");
    }
    Ok(())
}

#[test]
fn snapshots_bring_their_sidecar_and_its_permissions() -> Result<()> {
    let rendered = with_driver(json!({"csi": {"snapshots": true}}))?;
    let containers = items(&pod_spec(&rendered, "Deployment", "headroom-csi-controller")?["containers"]);
    assert!(containers.map(|it| text(&it["name"])).eq(["driver", "provisioner", "resizer", "snapshotter"]));
    let granted = grants(&rendered, "headroom.default:csi-controller")?;
    assert!(
        granted.contains("create lvmlogicalvolumesnapshots")
            && granted.contains("patch volumesnapshotcontents")
    );
    Ok(())
}

#[test]
fn the_controller_may_call_an_extender_that_limits_its_callers() -> Result<()> {
    let rendered = with_driver(json!({"networkPolicy": {"enabled": true}, "tls": {"verifyClients": true}}))?;
    let deployment = &find(&rendered, "Deployment", "headroom-csi-controller")?["spec"];
    let mut callers = items(&find(&rendered, "NetworkPolicy", "headroom")?["spec"]["ingress"][0]["from"]);
    assert!(callers.any(|peer| peer["podSelector"] == deployment["selector"]));
    let pod = &deployment["template"]["spec"];
    assert!(items(&pod["containers"][0]["args"]).any(|arg| arg == "--client-key=/etc/headroom/tls/tls.key"));
    assert!(items(&pod["volumes"][1]["secret"]["items"]).any(|item| item["path"] == "tls.key"));
    Ok(())
}

#[test]
fn the_kubelet_is_told_where_the_socket_is_in_its_own_folder() -> Result<()> {
    let rendered = with_driver(json!({"csi": {"kubeletDir": "/var/lib/k0s/kubelet/"}}))?;
    let pod = pod_spec(&rendered, "DaemonSet", "headroom-csi-node")?;
    let folders: Vec<_> = items(&pod["volumes"]).map(|volume| text(&volume["hostPath"]["path"])).collect();
    assert_eq!(
        folders,
        ["/var/lib/k0s/kubelet/plugins/lvm.headroom.dev", "/var/lib/k0s/kubelet/plugins_registry"]
    );
    let flag = format!("--kubelet-registration-path={}/csi.sock", folders[0]);
    assert!(items(&pod["containers"][1]["args"]).any(|arg| *arg == flag));
    Ok(())
}

#[test]
fn the_binary_knows_every_flag_that_the_chart_gives_it() -> Result<()> {
    let rendered = with_driver(json!({"tls": {"verifyClients": true}}))?;
    for (kind, name) in [("Deployment", "headroom-csi-controller"), ("DaemonSet", "headroom-csi-node")] {
        let args = items(&pod_spec(&rendered, kind, name)?["containers"][0]["args"]);
        let args = args.map(|arg| text(arg).replace("$(NODE_NAME)", "worker-1"));
        // The words before `--help` are read, and nothing is started.
        let output = headroom_command()?.args(args).arg("--help").output()?;
        assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
    }
    Ok(())
}

#[test]
fn the_run_under_a_kubelet_says_what_it_lacks() -> Result<()> {
    let empty = Scratch::new()?;
    for (folder, complaint) in [("".as_ref(), "must name a folder"), (empty.path(), "/csi-provisioner")] {
        let output =
            Command::new(env!("CARGO_BIN_EXE_real-node")).env("HEADROOM_TEST_CSI_BIN", folder).output()?;
        let said = String::from_utf8(output.stderr)?;
        assert!(!output.status.success() && said.starts_with("NOT RUN: HEADROOM_TEST_CSI_BIN"), "{said}");
        assert!(said.contains(complaint), "{said}");
    }
    Ok(())
}
