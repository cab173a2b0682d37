//! Headroom's load-test harness. It drives the real binary over TLS, and checks every answer.

mod agent;
mod burst;
mod cluster;
mod connection;
mod csi;
mod flags;
mod floor;
mod handover;
mod http2;
mod load;
mod placements;
mod progress;
mod report;
mod runtime;
mod service;
mod table;
mod usage;
mod workload;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

use report::{Report, publish};
use runtime::RUNTIME;

/// Load tests for Headroom. It starts the `headroom` binary beside it, or HEADROOM_BIN.
///
/// A wrong answer ends it with status 1. A missed target does not.
#[derive(Parser)]
#[command(name = "headroom-bench")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Decides the clusters, and the order of the nodes in each request
    #[arg(long, global = true, default_value_t = 1)]
    seed: u64,
    /// Folder for the results as JSON and Markdown, and for the plot
    #[arg(long, global = true, value_name = "FOLDER", default_value = "target/load-test")]
    out: PathBuf,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Measure the targets, each as a ratio within this run
    Table(table::Args),
    /// Run one workload on a cluster of a given shape, or on your own service
    Load(load::Args),
    /// Send a burst of pods at late capacity reports, with and without Headroom
    Burst(burst::Args),
    /// Time the handover between two replicas after SIGTERM, on the real API server
    Handover(handover::Args),
    /// Time the node agent's volumes against the bare LVM commands, in a QEMU guest
    Agent(agent::Args),
    /// Time a claim to Bound against the bare LVM commands, with the real provisioner
    Csi(csi::Args),
    #[command(hide = true)]
    Floor(floor::Args),
}

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("headroom-bench: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(Cli { command, seed, out }: Cli) -> Result<()> {
    // The sandbox's clients and tasks expect a runtime, also when they are dropped.
    let _runtime = RUNTIME.enter();
    let measure = |name, fill: &dyn Fn(&mut Report) -> Result<()>| {
        fs::create_dir_all(&out).with_context(|| format!("cannot create {}", out.display()))?;
        let mut report = Report::new(seed);
        // What was measured before a failure is still worth having.
        let outcome = fill(&mut report);
        outcome.and(publish(&mut report, &out, name))
    };
    match command {
        Command::Table(args) => measure("table", &|report| table::run(&args, seed, report)),
        Command::Load(args) => measure("load", &|report| load::run(&args, seed, report)),
        Command::Burst(args) => measure("burst", &|report| burst::run(&args, report)),
        Command::Handover(args) => measure("handover", &|report| handover::run(&args, seed, report)),
        Command::Agent(args) => measure("agent", &|report| agent::run(&args, report)),
        Command::Csi(args) => measure("csi", &|report| csi::run(&args, report)),
        Command::Floor(args) => floor::serve(&args),
    }
}
