//! Tests of the `headroom` binary that need no cluster, a module for each topic.

mod claims;
mod demo;
mod explain;
mod explain_causes;
mod explain_cluster;
mod plan;
mod plan_admission;
mod plan_cluster;
mod plan_loss;
mod pools;
mod program;
mod service;
mod snapshot;
mod usage;
