//! The driver under the real provisioner, resizer and csi-sanity.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use headroom_integration::csi::{NODE, Part, Rig, Sidecars, THIN_POOL, class, immediate};
use headroom_integration::objects::{self, SELECTED_NODE, name_of, pinned_to, volume_name_of};
use headroom_integration::{GI, MI, Process, With, eventually, within};
use serde_json::{Value, json};

use super::caller::until_gone;

async fn until(rig: &Rig, object: &Value, pointer: &str, expected: Value) -> Result<()> {
    eventually(&format!("{pointer} of {} is {expected}", name_of(object)), async || {
        let found = rig.cluster.get(object).await?;
        ensure!(*found.pointer(pointer).unwrap_or(&Value::Null) == expected, "it is {found}");
        Ok(())
    })
    .await
}

pub async fn claims_are_bound_grown_and_deleted(rig: &Rig, folder: &Path) -> Result<()> {
    let _sidecars = Sidecars::start(rig, folder)?;
    let thin = json!({"thinPool": THIN_POOL, "csi.storage.k8s.io/fstype": "xfs"});
    let classes = [
        class("slow", json!({"groups": "tier=slow"})),
        class("thin", thin).with(immediate()),
        class("bad", json!({"groups": "tier in (fast"})).with(immediate()),
    ];
    rig.cluster.create_all(classes).await?;
    let claim = async |name, class, bytes, patch| {
        rig.cluster.create(&objects::claim("default", name, class, bytes).with(patch)).await
    };
    let pinned = claim("pinned", "slow", 30 * MI, pinned_to(NODE)).await?;
    let at_once = claim("at-once", "thin", MI, json!({})).await?;
    until(rig, &pinned, "/status/capacity/storage", json!("32Mi")).await?;
    until(rig, &at_once, "/status/capacity/storage", json!("300Mi")).await?;
    let source = json!({"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": "at-once"}}});
    let clone = claim("clone", "thin", 400 * MI, source).await?;
    until(rig, &clone, "/status/phase", json!("Bound")).await?;

    // The rest of the growth is the kubelet's.
    rig.cluster.patch(&pinned, json!({"spec": {"resources": {"requests": {"storage": "64Mi"}}}})).await?;
    until(rig, &pinned, "/status/conditions/1/type", json!("FileSystemResizePending")).await?;
    let line = |group, claim, size| format!("{group}/{} {}", volume_name_of(claim), size * MI);
    let mut expected = [line("slow", &pinned, 64), line("fast", &at_once, 300), line("fast", &clone, 400)];
    expected.sort();
    assert_eq!(rig.volumes().await?, expected);

    // The provisioner takes the pin off, so that the scheduler tries the pod again.
    let too_large = claim("too-large", "slow", 2 * GI, pinned_to(NODE)).await?;
    rig.until_told("too-large", "not enough space").await?;
    until(
        rig,
        &too_large,
        &format!("/metadata/annotations/{}", SELECTED_NODE.replace('/', "~1")),
        Value::Null,
    )
    .await?;
    let bad = claim("bad", "bad", MI, json!({})).await?;
    rig.until_told("bad", "parameter groups").await?;

    for claim in [bad, too_large, clone, at_once, pinned] {
        rig.cluster.delete(&claim).await?;
        until_gone(rig, &objects::object("v1", "PersistentVolume", &volume_name_of(&claim))).await?;
    }
    Ok(())
}

/// A program that runs `script` in the guest, with its own argument as `$0`.
fn in_guest(rig: &Rig, name: &str, script: &str) -> Result<PathBuf> {
    let text = format!("#!/bin/sh\nexec {} sh -ec '{script}' \"$1\"\n", rig.guest.prefix(&rig.guest_program));
    let path = rig.scratch.write(name, text)?;
    fs::set_permissions(&path, Permissions::from_mode(0o755))?;
    Ok(path)
}

/// With `--nocapture`, prints its list of tests and why it skipped some.
pub async fn csi_sanity_passes(rig: &Rig, folder: &Path) -> Result<()> {
    let make = in_guest(rig, "make", r#"mkdir -p "$0"; echo "$0""#)?;
    let remove = in_guest(rig, "remove", r#"rmdir "$0""#)?;
    let check = r#"if [ -d "$0" ]; then echo directory; elif [ -f "$0" ]; then echo file; elif [ -e "$0" ]; then echo other; else echo not_found; fi"#;
    let check = in_guest(rig, "check", check)?;
    let thin = rig.scratch.write("thin.yaml", format!("thinPool: {THIN_POOL}"))?;
    let thick = rig.scratch.write("thick.yaml", "groups: tier=fast")?;
    // Only thin volumes can be copied, and the controller's calls are the same for a raw device.
    for (access, parameters, focus) in [("mount", &thin, "."), ("block", &thick, "Node Service")] {
        let mut command = Command::new(folder.join("csi-sanity"));
        command.args([
            "--ginkgo.v",
            "--ginkgo.no-color",
            "--ginkgo.focus",
            focus,
            "--csi.testvolumeaccesstype",
            access,
        ]);
        command
            .arg(format!("--csi.testvolumesize={}", 16 * MI))
            .arg(format!("--csi.testvolumeexpandsize={}", 32 * MI));
        command.args(["--csi.mountdir=/tmp/sanity/mount", "--csi.stagingdir=/tmp/sanity/staging"]);
        for (flag, path) in [
            ("endpoint", &rig.socket(Part::Node)),
            ("controllerendpoint", &rig.socket(Part::Controller)),
            ("testvolumeparameters", parameters),
            ("createmountpathcmd", &make),
            ("createstagingpathcmd", &make),
            ("removemountpathcmd", &remove),
            ("removestagingpathcmd", &remove),
            ("checkpathcmd", &check),
        ] {
            command.arg(format!("--csi.{flag}")).arg(path);
        }
        let sanity = Process::spawn(&mut command, &rig.scratch.path().join(format!("sanity-{access}.log")))?;
        let limit = Duration::from_secs(20 * 60);
        let status =
            within(limit, "csi-sanity ends", async || sanity.exit_status().context("it still runs")).await?;
        eprintln!("{}", sanity.output());
        ensure!(
            status.success() && sanity.output().contains("| 0 Failed |"),
            "csi-sanity failed:\n{}",
            sanity.tail(30)
        );
    }
    Ok(())
}
