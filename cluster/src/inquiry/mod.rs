//! Read-only questions: why a pod does not fit, and whether a workload would.
//!
//! A [`Question`] names what to copy out of a ledger, and is then put to that copy. The commands and the
//! service share all of this, so they cannot disagree.

mod excerpt;
mod in_use;
mod manifests;
mod plan;
mod question;
mod remedies;
mod report;
mod wording;

pub use excerpt::{excerpt, manifest_excerpt};
use headroom_ledger::view::ClassView;
pub use in_use::{drivers_in_use, kinds_that_name_drivers};
pub use plan::{Plan, PlanError, PlannedPod, PlannedWorkload, PoolUse};
pub use question::Question;
pub use report::{Detail, Group, NearestMiss, NodeReport, PodReport};
use serde::{Deserialize, Serialize};
pub use wording::{Size, counted, pod_not_found};

/// The managed classes, and what to bear in mind about the figures.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Classes {
    pub classes: Vec<ClassView>,
    pub notes: Vec<String>,
}
