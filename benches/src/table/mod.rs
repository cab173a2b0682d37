//! The table of targets. The two sides of each ratio take turns, so that the machine's drift cancels.

mod api_server;
mod args;
mod commands;
mod labels;
mod scheduling;
mod snapshots;
mod watches;

use anyhow::Result;

use crate::report::Report;
pub use args::Args;

pub fn run(args: &Args, seed: u64, report: &mut Report) -> Result<()> {
    snapshots::measure(args, seed, report)?;
    watches::measure(args, seed, report)?;
    labels::measure(args, seed, report)?;
    commands::measure(args, seed, report)?;
    scheduling::measure(args, report)?;
    api_server::measure(args, seed, report)
}
