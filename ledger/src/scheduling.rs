//! What the ledger is told of pods on their way to a node, and of writes that the API server asks it about.
//! Only Headroom's own crates use these.

use std::sync::Arc;

use crate::details::ClaimDetails;
use crate::facts::Claim;
use crate::id::Id;
use crate::request::{Lookup, Pod};
use crate::time::Time;

/// How far a pod has got with the scheduler.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PodState {
    /// `None` for a pod that a caller made up, of which the API server can tell nothing.
    pub uid: Option<Arc<str>>,
    /// A fingerprint of the condition that says that it is unschedulable.
    pub refusal: Option<u64>,
    /// The node on which victims are being evicted for it.
    pub nominated: Option<Arc<str>>,
    /// It has a node, or is being deleted.
    pub has_left_queue: bool,
}

/// What a direct read of a pod found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Sighting {
    /// There is a pod of that name.
    Seen(PodState),
    /// There is none.
    Gone,
    /// Pods may not be read.
    Forbidden,
}

/// Tells one grant from the next under the same name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Serial(pub(crate) u64);

/// A pod to read, because its offers may have ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PodToRead {
    /// `namespace/name`.
    pub name: Arc<str>,
    /// The offers that the answer is about.
    pub grant: Serial,
}

/// A pod's unsettled offers, as they are stored and restored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredOffer {
    /// `namespace/name`.
    pub pod: Arc<str>,
    /// As [`PodState::uid`].
    pub uid: Option<Arc<str>>,
    /// The pod's [`PodState::refusal`] when they were made.
    pub refusal: Option<u64>,
    /// Each `namespace/name`.
    pub claims: Vec<Arc<str>>,
    /// `None` if they were too many to list. The offers then come back on every node.
    pub nodes: Option<Vec<Arc<str>>>,
    /// They were made to a preemption.
    pub preempts: bool,
    /// When they end if nothing is heard of the pod.
    pub expires: Time,
}

/// A write to a claim that sets its pin, or raises its request once it is bound.
#[derive(Debug, Clone)]
pub struct ClaimWrite {
    /// The claim as it would be.
    pub claim: Claim,
    /// Its details.
    pub details: ClaimDetails,
    /// The version that the write replaces; 0 for a new claim.
    pub version: u64,
    /// As [`Pod::looked_up`].
    pub looked_up: Vec<Lookup>,
}

impl ClaimWrite {
    /// If not, it sets a pin.
    pub fn is_resize(&self) -> bool {
        self.claim.bound_to.is_some()
    }
}

/// A pin, as it is first seen.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NewPin {
    /// `namespace/name`.
    pub claim: Arc<str>,
    /// Tells the claim from another of its name.
    pub own_volume: Id,
    /// The node that it names.
    pub node: Arc<str>,
    /// What the claim asks for.
    pub size: i64,
    /// A volume populator copied it from the claim that it fills, so no scheduler wrote it.
    pub is_of_populator: bool,
}

/// A request about a pod.
#[derive(Debug, Clone, Copy)]
pub struct Candidate<'a> {
    /// Its claims.
    pub pod: &'a Pod,
    /// As the scheduler has it.
    pub state: &'a PodState,
    /// The scheduler is choosing where to evict pods for it, rather than where to put it.
    pub preempts: bool,
}

/// How much of a pool is there for Kubernetes volumes, as a successor needs it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredCapacity {
    /// The pool's name.
    pub pool: Arc<str>,
    /// In bytes.
    pub size: i64,
}
