//! Headroom's load-test harness. It drives the real binary over TLS, and checks every answer.

mod burst;
mod cluster;
mod connection;
mod floor;
mod load;
mod placements;
mod report;
mod service;
mod table;
mod usage;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::LazyLock;
use std::thread::ScopedJoinHandle;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::runtime::Runtime;

use report::Report;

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
        let mut report = Report::new(seed, &out)?;
        // What was measured before a failure is still worth having.
        let outcome = fill(&mut report);
        outcome.and(report.publish(name))
    };
    match command {
        Command::Table(args) => measure("table", &|report| table::run(&args, seed, report)),
        Command::Load(args) => measure("load", &|report| load::run(&args, seed, report)),
        Command::Burst(args) => measure("burst", &|report| burst::run(&args, report)),
        Command::Floor(args) => floor::serve(&args),
    }
}

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a few threads can be started"));

/// Timed work runs on plain threads. Only set-up and writes to the cluster are asynchronous.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

fn joined<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// A bar on a terminal, and a line anywhere else. With no `steps`, it shows only the time so far.
fn progress(what: &str, steps: usize) -> ProgressBar {
    let template = if steps == 0 { "{elapsed:>4} {msg}" } else { "{elapsed:>4} {bar:30} {pos}/{len} {msg}" };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::new(steps as u64).with_style(style).with_finish(ProgressFinish::AndClear);
    if bar.is_hidden() {
        eprintln!("{what}");
    }
    bar.enable_steady_tick(Duration::from_millis(500));
    bar.with_message(what.to_owned())
}

/// For flags that count something.
fn at_least(least: u64) -> clap::builder::RangedU64ValueParser<usize> {
    (least..=10_000_000).into()
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (0.1..=1e6).contains(rate)).ok_or("expected a number from 0.1 to 1000000")
}
