//! What kube-scheduler 1.34 checks, in its default profile, before it asks an extender.
//!
//! A [`Cluster`] holds the few fields of nodes, pods and volumes that the checks read. [`Cluster::judge`] gives a
//! [`Judgement`] on one pod: what keeps it off every node, why each node is refused, and what could not be judged.
//! There is no I/O. The service never uses this to filter, since the scheduler has already done so by then.
//!
//! A judgement takes time in proportion to the nodes, plus the pods that the pod's selectors match.
//!
//! | Files | Job |
//! |---|---|
//! | `node`, `pod`, `storage`, `selector` | The objects |
//! | `node_index`, `pod_index`, `storage_index` | The objects, found by what the checks ask |
//! | `cluster` | Owns the indexes, and supposes changes |
//! | `checks/` | A file for each of kube-scheduler's filter plugins, or for a few small ones |
//! | `findings`, `judgement` | The answer |

mod checks;
mod cluster;
mod findings;
mod judgement;
mod node;
mod node_index;
mod placing;
mod pod;
mod pod_index;
mod selector;
mod storage;
mod storage_index;

pub use cluster::{Cluster, Objects};
pub use findings::{Amount, Obstacle, Refusal, Unjudged};
pub use judgement::{Judgement, Unpublished};
pub use node::{Effect, Node, Resources, Taint};
pub use pod::{AffinityTerm, HostPort, Owner, Pod, Spread, Toleration};
pub use selector::{LabelSelector, Labels, NodeSelector, NodeTerm, Operator, Requirement};
pub use storage::{Binding, Capacity, Claim, ClaimReference, Class, Driver, Registration, Terms, Volume};
