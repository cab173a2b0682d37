//! What a call must do, given its request and what is there. No I/O.

pub mod command;
pub mod growth;
pub mod listing;
pub mod marks;
pub mod mounts;
pub mod placement;
pub mod progress;
pub mod publish;
pub mod request;
pub mod snapshot;
pub mod stage;
pub mod volume;
