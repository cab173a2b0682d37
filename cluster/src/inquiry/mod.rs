//! Read-only questions: why a pod does not fit, and whether a workload would.
//!
//! A [`Question`] names what to copy out of a ledger, and is then put to that copy. The commands and the
//! service share all of this, so they cannot disagree.

mod dependents;
mod diagnosis;
mod excerpt;
mod holdings;
mod in_use;
mod manifest_error;
mod manifest_fields;
mod manifest_pods;
mod manifests;
mod plan;
mod question;
mod remedies;
mod report;
mod residents;
mod skipped;
mod troubles;
mod usage;
mod verdicts;
mod wording;

#[doc(hidden)]
pub use diagnosis::{
    Diagnosis, FiguresByPool, KnownPod, PlainCause, RefusedNode, RefusedNodes, Seen, Survey,
};
pub use excerpt::{Excerpter, excerpt, manifest_excerpt};
pub use in_use::{drivers_in_use, kinds_that_name_drivers};
#[doc(hidden)]
pub use plan::{Growth, GrowthInPool, Loss, Placement, WholePlan, WholeWorkload};
pub use plan::{Plan, PlanError, PlannedPod, PlannedWorkload, PoolUse};
pub use question::Question;
pub use report::{Classes, Detail, NearestMiss, PodReport};
#[doc(hidden)]
pub use troubles::{doubt_note, stuck_resize_notes};
pub use verdicts::{Group, NodeReport};
pub use wording::{RoundedSize, RoundedSize as Size, counted, pod_not_found};
#[doc(hidden)]
pub use {
    crate::quota::QuotaUse,
    dependents::without_dependents,
    holdings::{Holding, Holdings, VolumeState},
    skipped::{Skipped, manifest_for_service},
    usage::{Share, Usage},
};
