//! The node's side: commands, the actor that runs them, and what they report.

pub mod command;
mod error;
mod executor;
mod host;
mod inventory;
mod naming;
mod report;

pub use command::Command;
pub use error::{CommandError, OutputError};
pub use host::Host;
pub use inventory::{Group, Inventory, LeftOut, LogicalVolume, PhysicalVolume, PoolDefect};
pub use naming::{GROUP_TAG, InvalidName, MANAGED_TAG, SNAPSHOT_TAG, VOLUME_TAG, check_name};
