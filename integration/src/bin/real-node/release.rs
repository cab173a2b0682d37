//! The Helm release on the real node.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Result, ensure};
use headroom_integration::Scratch;
use headroom_integration::node::{PATIENCE, RealNode, image_values, patiently};
use serde_json::{Map, Value, json};

/// The release's name and its namespace.
const NAME: &str = "headroom";
const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../chart");
/// Each one's key under `csi.images`, and its program.
pub const SIDECARS: [(&str, &str); 3] = [
    ("provisioner", "csi-provisioner"),
    ("resizer", "csi-resizer"),
    ("registrar", "csi-node-driver-registrar"),
];

pub async fn install(node: &RealNode) -> Result<()> {
    let sidecars: Map<_, _> = SIDECARS.iter().map(|&(key, name)| (key.into(), image_values(name))).collect();
    let values = json!({
        "csi": {"enabled": true, "replicas": 1, "images": sidecars},
        "image": image_values("headroom"),
        "agent": {"image": image_values("headroom")},
        "replicas": 1,
        "scheduler": {"bundled": {"replicas": 1, "image": image_values("kube-scheduler")}},
        // The API server cannot reach a pod here.
        "guard": {"enabled": false},
    });
    let scratch = Scratch::new()?;
    let values = format!("--values={}", scratch.write("values.json", values.to_string())?.display());
    let timeout = format!("--timeout={}s", PATIENCE.as_secs());
    node.run("helm", &["install", NAME, CHART, "-n", NAME, "--create-namespace", &values, &timeout])?;
    node.publish_services().await?;
    node.run("kubectl", &["rollout", "status", "deployments,daemonsets", "-n", NAME, &timeout]).map(drop)
}

/// Fails if one of the release's accounts was refused anything, even something that its program can do without.
pub fn ensure_never_forbidden(node: &RealNode) -> Result<()> {
    let log = fs::read_to_string(node.plane.audit_log())?;
    let records = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let refusals: BTreeSet<_> = records
        .filter(|record| record["responseStatus"]["code"] == 403)
        .map(|record| record["responseStatus"]["message"].to_string())
        .collect();
    ensure!(refusals.is_empty(), "the chart grants too little: {refusals:#?}");
    Ok(())
}

pub async fn uninstall(node: &RealNode) -> Result<()> {
    node.run("helm", &["uninstall", NAME, "-n", NAME])?;
    patiently("the release has gone", async || {
        let left = node.run("kubectl", &["get", "pods,csidrivers,storageclasses", "-A", "-oname"])?;
        ensure!(left.is_empty(), "these are left:\n{left}");
        Ok(())
    })
    .await
}

/// What someone who looks into a failure reads first.
pub fn describe(node: &RealNode) -> String {
    let selector = format!("app.kubernetes.io/instance={NAME}");
    let questions: [&[&str]; 3] = [
        &[
            "logs",
            "-n",
            NAME,
            "-l",
            &selector,
            "--all-containers",
            "--prefix",
            "--tail=20",
            "--ignore-errors",
        ],
        &["events", "-A", "--types=Warning"],
        &["get", "pods,pvc,lvmvolumegroups,lvmlogicalvolumes", "-A"],
    ];
    questions.map(|args| node.run("kubectl", args).unwrap_or_else(|error| format!("{error:#}"))).join("\n")
}
