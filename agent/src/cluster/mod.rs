//! The agent's view of Kubernetes: cached resources, and writes that update the cache at once.

mod api;
mod cache;
mod resources;
mod watcher;

pub use api::{ApiError, Cluster, limited};
pub use resources::{Change, Kind, Resources, node_of};
pub use watcher::watch_all;
