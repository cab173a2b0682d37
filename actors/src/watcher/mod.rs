//! Watcher actors, one for each kind, and the loops that feed them.

mod actor;
pub(crate) mod feed;
