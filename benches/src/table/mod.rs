//! The table of targets. The two sides of each ratio take turns, so that the machine's drift cancels.

mod api_server;
mod snapshots;
mod watches;

use anyhow::Result;

use crate::at_least;
use crate::report::Report;

#[derive(clap::Args)]
pub struct Args {
    /// The rows to measure, separated by commas [default: all]
    #[arg(long, value_enum, value_delimiter = ',')]
    rows: Vec<Row>,
    /// Nodes in the usual shape. The other shapes follow from it
    #[arg(long, default_value_t = 5000, value_parser = at_least(150))]
    nodes: usize,
    /// Timed pods on each side of a ratio of latencies
    #[arg(long, default_value_t = 600, value_parser = at_least(10))]
    rounds: usize,
    /// Pods a second in the open loop of `storm` and `relist`
    #[arg(long, default_value_t = 100.0, value_parser = crate::rate)]
    rate: f64,
    /// Pods in each of the four bursts of `scheduler`
    #[arg(long, default_value_t = 500, value_parser = at_least(1))]
    pods: usize,
    /// Bound claims in `memory-large`
    #[arg(long, default_value_t = 150_000, value_parser = at_least(0))]
    claims: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Row {
    /// Against a server that returns a canned reply
    Floor,
    /// Against a pod with no claims
    NoClaims,
    /// Ten times the holds
    Holds,
    /// Ten times the volumes
    Volumes,
    /// Ten times the nodes
    Scale,
    /// A tenth of the nodes offered
    Sample,
    /// No target: each workload in a closed loop, for its throughput
    Workloads,
    /// All of the above, which need only snapshots
    Snapshots,
    /// During 1,000 watch events a second
    Storm,
    /// During a relist
    Relist,
    /// The real kube-scheduler on a fifth of the nodes, against no extender
    Scheduler,
    /// Resident memory, fed by the real API server
    Memory,
    /// The same with --claims bound claims
    MemoryLarge,
}

impl Args {
    fn wants(&self, row: Row) -> bool {
        let is_in_group = (row as u8) < Row::Snapshots as u8 && self.rows.contains(&Row::Snapshots);
        self.rows.is_empty() || self.rows.contains(&row) || is_in_group
    }
}

pub fn run(args: &Args, seed: u64, report: &mut Report) -> Result<()> {
    snapshots::measure(args, seed, report)?;
    watches::measure(args, seed, report)?;
    api_server::measure(args, seed, report)
}
