//! Objects as kube-scheduler reads them, for the commands that judge whole pods. The service reads none of this.

mod events;
mod kinds;
mod node;
mod pod;
mod progress;
mod reading;
mod requests;
mod selectors;
mod storage;

pub(crate) use kinds::fields_read;
pub use kinds::kinds;
pub(crate) use pod::{drop_unread_conditions, pod_of};
pub(crate) use progress::Stage;
pub use progress::{Progress, pod_and_progress};
pub use reading::cluster_of;
pub(crate) use reading::provisioning_failures;
pub(crate) use storage::{claim_of, class_of};
