//! Goes from blank disks to a mounted volume and back, under a real kubelet in a QEMU guest.

mod journey;
mod release;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use headroom_integration::node::RealNode;
use headroom_integration::{guest, headroom_binary, program};

const USAGE: &str = "usage: real-node [--keep]
  --keep  leave the cluster running at the end, or at a failure, until Ctrl-C";
const SIDECARS_VARIABLE: &str = "HEADROOM_TEST_CSI_BIN";

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let outcome = match std::env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [] => run(false).await,
        [flag] if flag == "--keep" => run(true).await,
        _ => Err(anyhow::anyhow!(USAGE)),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("{error:#}");
        ExitCode::FAILURE
    })
}

async fn run(is_kept: bool) -> Result<ExitCode> {
    let programs = programs()?;
    if let Some(cause) = guest::unsupported() {
        bail!("NOT RUN: {cause}");
    }
    let progress = journey::Progress::start();
    progress.step("Booting the node");
    let programs: Vec<(&str, &Path)> = programs.iter().map(|(name, path)| (*name, path.as_path())).collect();
    let mut node = RealNode::start(&programs).await?;
    println!("        KUBECONFIG={}", node.plane.kubeconfig().display());

    let outcome = journey::travel(&mut node, &progress).await;
    match &outcome {
        Ok(()) => progress.step("Passed"),
        Err(error) => eprintln!("{}\nFAILED: {error:#}", release::describe(&node)),
    }
    if is_kept {
        println!("The node answers with a shell on 127.0.0.1:{}. Ctrl-C ends it.", node.machine.shell_port());
        tokio::signal::ctrl_c().await?;
    }
    Ok(if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The name and path of each program that the chart's pods run.
fn programs() -> Result<Vec<(&'static str, PathBuf)>> {
    let sidecars = release::SIDECARS.map(|(_, name)| name);
    let folder =
        std::env::var_os(SIDECARS_VARIABLE).filter(|folder| !folder.is_empty()).with_context(|| {
            format!("NOT RUN: {SIDECARS_VARIABLE} must name a folder with {}", sidecars.join(", "))
        })?;
    let mut programs = Vec::new();
    for name in sidecars {
        let path = Path::new(&folder).join(name);
        ensure!(path.is_file(), "NOT RUN: {SIDECARS_VARIABLE} has no {}", path.display());
        programs.push((name, path));
    }
    programs.extend([("headroom", headroom_binary()?), ("kube-scheduler", program("kube-scheduler")?)]);
    Ok(programs)
}
