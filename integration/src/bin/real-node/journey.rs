//! What a user does, step by step, and what must then be so.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use headroom_integration::node::{DISKS, NODE, RealNode, patiently};
use headroom_integration::{GI, Scratch};
use serde_json::{Value, json};

use crate::release;

/// The first manifest of each of these pages is applied as it stands, with the label that it selects disks by.
const PAGES: [(&str, &str); 2] = [("README.md", "group=data"), ("docs/csi.md", "group=fast")];
const CLAIMS: [&str; 3] = ["data", "thin-db-0", "raw-db-0"];
/// Where the pod writes to each claim.
const TARGETS: &str = "/data/file /thin/file /dev/raw";

pub struct Progress(Instant);

impl Progress {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn step(&self, what: &str) {
        println!("{:>5} s {what}", self.0.elapsed().as_secs());
    }
}

pub async fn travel(node: &mut RealNode, progress: &Progress) -> Result<()> {
    progress.step("Installing the chart");
    release::install(node).await?;
    progress.step("Turning blank disks into groups");
    make_groups(node).await?;
    progress.step("Starting a StatefulSet");
    start_workload(node).await?;
    progress.step("Writing");
    let written = write(node)?;
    progress.step("Growing the volumes while they are in use");
    grow(node).await?;
    progress.step("Rebooting");
    node.machine.reboot().await?;
    node.until_ready().await?;
    progress.step("Reading the data back");
    let read = patiently("the pod runs again", async || checksums(node)).await?;
    ensure!(read == written, "the pod wrote\n{written}and reads\n{read}");
    ensure_grown(node)?;
    patiently("the kubelet has the volumes' usage", async || ensure_usage_is_known(node)).await?;
    progress.step("Deleting the claims");
    remove_workload(node).await?;
    release::ensure_never_forbidden(node)?;
    progress.step("Uninstalling");
    release::uninstall(node).await?;
    ensure_only_groups_are_left(node).await
}

async fn make_groups(node: &RealNode) -> Result<()> {
    for ((page, label), serial) in PAGES.into_iter().zip(DISKS) {
        let selector = format!("--selector=status.blockdevice.storage.deckhouse.io/serial={serial}");
        let disk = patiently("the agent lists the disk", async || {
            let disk = node.run("kubectl", &["get", "blockdevices", &selector, "-oname"])?;
            ensure!(!disk.is_empty(), "no BlockDevice has the serial {serial}");
            Ok(disk)
        });
        node.run("kubectl", &["label", disk.await?.trim(), label])?;
        let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(page))?;
        let manifest = text.split_once("```yaml\n").and_then(|(_, rest)| rest.split_once("```"));
        apply(node, manifest.with_context(|| format!("{page} has no manifest"))?.0)?;
    }
    until_printed(node, &["lvmvolumegroups", "-ojsonpath={.items[*].status.phase}"], "Ready Ready").await
}

async fn start_workload(node: &RealNode) -> Result<()> {
    apply(node, include_str!("workload.yaml"))?;
    until_printed(node, &["pod/db-0", "-ojsonpath={.status.phase}"], "Running").await?;
    let types = in_pod(node, r#"awk '$2 == "/data" || $2 == "/thin" {print $2, $3}' /proc/mounts | sort"#)?;
    ensure!(types == "/data ext4\n/thin xfs\n", "the pod has these filesystems:\n{types}");
    Ok(())
}

/// Returns the checksums of what was meant to be written.
fn write(node: &RealNode) -> Result<String> {
    let write_one = r#"dd if=/dev/urandom bs=64k count=4 | tee "$target" | md5sum"#;
    let written =
        in_pod(node, &format!("set -o pipefail; for target in {TARGETS}; do {write_one}; done; sync"))?;
    ensure!(checksums(node)? == written, "the pod does not read what it has just written");
    Ok(written)
}

fn checksums(node: &RealNode) -> Result<String> {
    in_pod(node, &format!(r#"for target in {TARGETS}; do dd if="$target" bs=64k count=4 | md5sum; done"#))
}

async fn grow(node: &RealNode) -> Result<()> {
    let patch = json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}});
    for claim in CLAIMS {
        node.run("kubectl", &["patch", "pvc", claim, "--patch", &patch.to_string()])?;
    }
    until_printed(node, &["pv", "-ojsonpath={.items[*].spec.capacity.storage}"], "2Gi 2Gi 2Gi").await?;
    // The kubelet grows a filesystem when it next looks at the pod: in a minute of its slow time, or on a change.
    node.run("kubectl", &["annotate", "pod/db-0", "volumes=grown"])?;
    until_printed(node, &["pvc", "-ojsonpath={.items[*].status.capacity.storage}"], "2Gi 2Gi 2Gi").await?;
    ensure_grown(node)
}

/// A filesystem keeps up to a tenth for itself.
fn is_grown(bytes: i64) -> bool {
    (2 * GI * 9 / 10..=2 * GI).contains(&bytes)
}

fn ensure_grown(node: &RealNode) -> Result<()> {
    let script = "for it in /data /thin; do echo $(($(stat -f -c '%b * %S' $it))); done; blockdev --getsize64 /dev/raw";
    let sizes = in_pod(node, script)?.lines().map(str::parse).collect::<Result<Vec<i64>, _>>()?;
    ensure!(
        sizes.len() == CLAIMS.len() && sizes.iter().copied().all(is_grown),
        "the pod sees {sizes:?} bytes"
    );
    Ok(())
}

fn ensure_usage_is_known(node: &RealNode) -> Result<()> {
    // The kubelet is asked itself, since the API server proxies to no node on loopback. Its certificate is self-signed.
    let port = node.run("kubectl", &["get", "node", NODE, "-ojsonpath={.status.daemonEndpoints.*.Port}"])?;
    let kubelet = format!("--server=https://127.0.0.1:{port}");
    let summary =
        node.run("kubectl", &["get", "--raw=/stats/summary", &kubelet, "--insecure-skip-tls-verify"])?;
    let summary: Value = serde_json::from_str(&summary)?;
    let pods = summary["pods"].as_array().into_iter().flatten();
    let volumes: Vec<_> = pods.filter_map(|pod| pod["volume"].as_array()).flatten().collect();
    for claim in CLAIMS {
        let usage = volumes.iter().find(|it| it["pvcRef"]["name"] == claim);
        let usage = usage.with_context(|| format!("it has none of {claim}"))?;
        ensure!(usage["capacityBytes"].as_i64().is_some_and(is_grown), "{usage}");
    }
    Ok(())
}

async fn remove_workload(node: &RealNode) -> Result<()> {
    node.run("kubectl", &["delete", "statefulsets,pvc", "--all", "--wait=false"])?;
    node.run("kubectl", &["delete", "storageclass/fast"])?;
    until_printed(node, &["pods,pvc,pv,lvmlogicalvolumes", "-oname"], "").await
}

/// Also that the disk which no selector named is still blank.
async fn ensure_only_groups_are_left(node: &RealNode) -> Result<()> {
    for (question, expected) in [
        ("lvs --noheadings -o lv_full_name", "fast/thin"),
        ("pvs --noheadings -o pv_name,vg_name", "/dev/vda data /dev/vdb fast"),
        ("wipefs --no-act /dev/vdc", ""),
        ("sed -n /kubernetes.io.csi/p /proc/mounts", ""),
    ] {
        let answer = node.machine.sh(question).await?;
        ensure!(answer.split_whitespace().eq(expected.split_whitespace()), "`{question}` prints:\n{answer}");
    }
    Ok(())
}

fn apply(node: &RealNode, manifest: &str) -> Result<()> {
    let scratch = Scratch::new()?;
    let file = scratch.write("manifest.yaml", manifest)?;
    node.run("kubectl", &["apply", "-f", &file.to_string_lossy()]).map(drop)
}

fn in_pod(node: &RealNode, script: &str) -> Result<String> {
    node.run("kubectl", &["exec", "db-0", "--", "sh", "-ec", script])
}

async fn until_printed(node: &RealNode, query: &[&str], expected: &str) -> Result<()> {
    patiently(&format!("`kubectl get {}` prints {expected:?}", query.join(" ")), async || {
        let printed = node.run("kubectl", &[&["get"], query].concat())?;
        ensure!(printed == expected, "it prints {printed:?}");
        Ok(())
    })
    .await
}
