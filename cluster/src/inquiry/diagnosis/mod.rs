//! The whole answer to `explain`: plain causes, kube-scheduler's own checks, and storage.
//!
//! The commands have the cluster's objects, and put the scheduler's checks to them in `judged`. The service has only
//! what it has `seen` of the scheduler. Both end in a [`Diagnosis`].

mod answer;
mod causes;
mod judged;
mod seen;
mod steps;
mod survey;

pub use answer::{Diagnosis, FiguresByPool, PlainCause, RefusedNode, RefusedNodes};
pub use seen::Seen;
pub use survey::{KnownPod, Survey};
