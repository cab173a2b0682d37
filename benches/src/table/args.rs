//! Which rows to measure, and at what size.

use crate::flags::{at_least, rate};

#[derive(clap::Args)]
pub struct Args {
    /// The rows to measure, separated by commas [default: all]
    #[arg(long, value_enum, value_delimiter = ',')]
    rows: Vec<Row>,
    /// Nodes in the usual shape. The other shapes follow from it
    #[arg(long, default_value_t = 5000, value_parser = at_least(150))]
    pub nodes: usize,
    /// Timed pods on each side of a ratio of latencies
    #[arg(long, default_value_t = 600, value_parser = at_least(10))]
    pub rounds: usize,
    /// Pods a second in the open loop of `storm` and `relist`
    #[arg(long, default_value_t = 100.0, value_parser = rate)]
    pub rate: f64,
    /// Pods in each of the six bursts of `scheduler`
    #[arg(long, default_value_t = 500, value_parser = at_least(1))]
    pub pods: usize,
    /// Bound claims in `memory-large`
    #[arg(long, default_value_t = 150_000, value_parser = at_least(0))]
    pub claims: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Row {
    /// Against a server that returns a canned reply
    Floor,
    /// Against a pod with no claims
    NoClaims,
    /// Two claims, other drivers, attach limits and Available volumes, against one Deckhouse claim
    Variants,
    /// The guard's answer, against the floor
    Guard,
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
    /// A change to a node's label with CSIStorageCapacity, against a tenth of the nodes
    Labels,
    /// `headroom plan` with ten times the pods and the nodes
    Plan,
    /// The memory of the commands, against their dump's size
    Dump,
    /// The real kube-scheduler on a fifth of the nodes, against canned replies and no extender
    Scheduler,
    /// Resident memory, fed by the real API server
    Memory,
    /// The same with --claims bound claims, and the time to ready against fetching the lists
    MemoryLarge,
}

impl Args {
    pub fn wants(&self, row: Row) -> bool {
        let is_in_group = (row as u8) < Row::Snapshots as u8 && self.rows.contains(&Row::Snapshots);
        self.rows.is_empty() || self.rows.contains(&row) || is_in_group
    }
}
