//! Passes: each carries out the plan for one resource, or scans the node, and writes what came of it.

mod dispatch;
mod error;
mod group;
mod removal;
mod scan;
mod set;
mod snapshot;
mod volume;
mod worker;
mod zeroing;

pub use error::NotReady;
pub use worker::Worker;
