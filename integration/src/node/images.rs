//! The node's container images, made without a registry or a container engine.
//!
//! An emulated containerd imports about a megabyte a second. So all images share one small layer, of busybox,
//! nsenter and libraries, and differ in their entry point. The programs themselves are a folder of the node,
//! which is mounted in every container.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::guest::image::output;
use crate::process::Scratch;

const TAG: &str = "local";
/// Debian's. nsenter looks for the node's programs by the container's `PATH`.
const PATH: &str = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The chart's values for the image that runs a program.
pub fn image_values(program: &str) -> Value {
    json!({"repository": format!("localhost/{program}"), "tag": TAG, "pullPolicy": "Never"})
}

pub fn reference(program: &str) -> String {
    format!("localhost/{program}:{TAG}")
}

/// Writes an archive as `docker save` would, with an image for each program and one named `pause`.
pub fn write_archive(archive: &Path, system: &Path, programs: &[(&str, &Path)]) -> Result<()> {
    let (layer, parts) = (Scratch::new()?, Scratch::new()?);
    fill_layer(&layer.path().join("root"), system, programs)?;
    output(super::tar(&layer.path().join("root"), &parts.path().join("layer.tar")).arg("."))?;
    let digest = format!("sha256:{}", super::sha256(&fs::read(parts.path().join("layer.tar"))?));

    let entry_points = programs.iter().map(|&(name, _)| (name, json!([name])));
    // Process 1 ends on SIGTERM only if it asks to, and a shutdown would wait for it.
    let pause = ("pause", json!(["sh", "-c", "trap exit TERM; sleep inf & wait"]));
    let mut manifest = Vec::new();
    for (name, entry_point) in entry_points.chain([pause]) {
        let config = json!({
            "architecture": "amd64",
            "os": "linux",
            "config": {"Entrypoint": entry_point, "Env": [PATH]},
            "rootfs": {"type": "layers", "diff_ids": [digest]},
        });
        let file = format!("{name}.json");
        parts.write(&file, config.to_string())?;
        manifest.push(json!({"Config": file, "RepoTags": [reference(name)], "Layers": ["layer.tar"]}));
    }
    parts.write("manifest.json", Value::from(manifest).to_string())?;
    output(super::tar(parts.path(), archive).arg(".")).map(drop)
}

fn fill_layer(root: &Path, system: &Path, programs: &[(&str, &Path)]) -> Result<()> {
    let copy = |source: &Path, target: &str| {
        let target = root.join(target.trim_start_matches('/'));
        fs::create_dir_all(target.parent().context("a file has no folder")?)?;
        fs::copy(source, &target).with_context(|| format!("cannot copy {}", source.display()))
    };
    let (busybox, nsenter) = (system.join("busybox"), system.join("nsenter"));
    copy(&busybox, "bin/busybox")?;
    copy(&nsenter, "usr/bin/nsenter")?;
    for applet in output(Command::new(&busybox).arg("--list"))?.lines().filter(|name| *name != "busybox") {
        symlink("busybox", root.join("bin").join(applet))?;
    }
    for program in programs.iter().map(|&(_, path)| path).chain([nsenter.as_path()]) {
        // ldd fails for a static program, which needs nothing.
        let needs = Command::new("ldd").arg(program).output().context("cannot run ldd")?.stdout;
        for library in String::from_utf8(needs)?.split_whitespace().filter(|word| word.starts_with('/')) {
            copy(Path::new(library), library)?;
        }
    }
    Ok(fs::create_dir_all(root.join("usr/local/bin"))?)
}
