//! The kinds that Kubernetes itself defines, and that every driver uses.

mod claim;
mod class;
mod node;
mod pod;
mod snapshot;

pub use claim::{CLAIMS, PERSISTENT_VOLUMES};
pub use class::STORAGE_CLASSES;
pub(crate) use class::StorageClass;
pub(crate) use node::{CSI_NODES, NODES};
pub use pod::{PODS, PodObject};
pub(crate) use snapshot::{SNAPSHOT_CONTENTS, SNAPSHOTS, handle_link};

const CORE: (&str, &str) = ("", "v1");
pub(crate) const STORAGE: (&str, &str) = ("storage.k8s.io", "v1");
