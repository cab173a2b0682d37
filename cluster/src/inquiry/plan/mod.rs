//! Whether some manifests can be applied, or some nodes lost.
//!
//! | File | Job |
//! |---|---|
//! | `run` | The steps of a plan, in order |
//! | `loss` | Turns the loss of some nodes into pods and claims to place again |
//! | `growth` | Judges a claim that changes its size |
//! | `placer` | Finds a node and space for one pod after the other |
//! | `surroundings` | Plays the API server and kube-scheduler, where the cluster's objects are at hand |
//! | `headline` | The answer in words |
//! | `whole`, `answer` | The answer's types |

mod answer;
mod growth;
mod headline;
mod loss;
mod placer;
mod run;
mod surroundings;
mod whole;

pub use answer::{Plan, PlanError, PlannedPod, PlannedWorkload, PoolUse};
pub use whole::{Growth, GrowthInPool, Loss, Placement, WholePlan, WholeWorkload};
