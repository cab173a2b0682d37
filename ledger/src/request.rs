//! What callers ask of the ledger, and what they get back.

use std::convert::Infallible;
use std::sync::Arc;

use crate::id::{ClaimId, Id, PodId};
use crate::reason::Reason;
use crate::time::Time;

/// A pod, as far as storage goes.
#[derive(Debug, Clone)]
pub struct Pod {
    /// `namespace/name`.
    pub name: Arc<str>,
    /// Distinct claims, the mounted ones first.
    pub claims: Vec<PodClaim>,
    /// What has been read directly for this request, so that the ledger does not ask again.
    pub looked_up: Vec<Lookup>,
}

impl Pod {
    /// Far more than a node can attach. Judging a node is quadratic in them, so callers must refuse more.
    pub const MAX_CLAIMS: usize = 256;

    /// The ID of its `namespace/name`.
    pub fn id(&self) -> Id {
        Id::of(&self.name)
    }

    pub(crate) fn pod_id(&self) -> PodId {
        PodId::of(&self.name)
    }

    pub(crate) fn claim_ids(&self) -> impl Iterator<Item = ClaimId> {
        self.claims.iter().map(|claim| ClaimId::of(&claim.name))
    }
}

/// A claim that a pod names.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PodClaim {
    /// `namespace/name`.
    pub name: Arc<str>,
    /// Named by an annotation and not mounted. A hint that cannot be resolved is passed over.
    pub hint: bool,
}

/// An object that the watchers may not have delivered yet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Lookup {
    /// A PersistentVolumeClaim, as `namespace/name`.
    Claim(Arc<str>),
    /// A PersistentVolume.
    Binding(Arc<str>),
    /// A StorageClass.
    Class(Arc<str>),
}

/// What the caller may be given.
#[derive(Debug, Clone, Copy)]
pub struct Access {
    /// Whether the ledger is fit to give out space. A pod that needs none is answered either way.
    pub may_grant: bool,
    /// Whether there is time to wait for other pods' offers to settle.
    pub may_wait: bool,
    /// False for a dry run, which leaves every hold as it was.
    pub may_hold: bool,
}

impl Access {
    /// Decide at once, and hold.
    pub const NOW: Self = Self { may_grant: true, may_wait: false, may_hold: true };
}

/// The answer about a pod, or why there is none for each node.
#[derive(Debug, Clone, PartialEq)]
pub enum Outcome<T> {
    /// Each node has been judged.
    Decided(T),
    /// The pod has no managed claim.
    Unmanaged,
    /// Its claims cannot be used on any node.
    Failed(Reason),
    /// Read these, pass what exists to `Ledger::assume`, add them to `Pod::looked_up`, and ask again.
    Lookup(Vec<Lookup>),
    /// Only offers that are about to settle stand in the way. Ask again when the ledger changes.
    Wait,
    /// The pod needs space, and `Access::may_grant` is false or the first listing has not finished.
    Closed,
}

impl<T> Outcome<T> {
    /// Converts what was decided, and leaves any other outcome as it is.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Outcome<U> {
        match self {
            Self::Decided(value) => Outcome::Decided(convert(value)),
            Self::Unmanaged => Outcome::Unmanaged,
            Self::Failed(reason) => Outcome::Failed(reason),
            Self::Lookup(lookups) => Outcome::Lookup(lookups),
            Self::Wait => Outcome::Wait,
            Self::Closed => Outcome::Closed,
        }
    }
}

/// An outcome that is reached before any node is judged, and so is never `Decided`.
pub(crate) type EarlyOutcome = Outcome<Infallible>;

impl EarlyOutcome {
    pub(crate) fn into_outcome<T>(self) -> Outcome<T> {
        self.map(|never| match never {})
    }
}

/// For each offered node, in order: passed, or refused for a reason.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Verdicts {
    /// 0 for a pass, else one more than the position in `reasons`.
    codes: Vec<u16>,
    reasons: Vec<(Reason, usize)>,
}

impl Verdicts {
    /// Passes this many nodes.
    pub fn all_pass(nodes: usize) -> Self {
        Self { codes: vec![0; nodes], reasons: Vec::new() }
    }

    /// Refuses this many nodes for one reason.
    pub fn all_fail(nodes: usize, reason: Reason) -> Self {
        Self { codes: vec![1; nodes], reasons: vec![(reason, nodes)] }
    }

    /// Each distinct reason, and how many nodes it refuses.
    pub fn reasons(&self) -> &[(Reason, usize)] {
        &self.reasons
    }

    /// For each node, the position of its reason in [`Verdicts::reasons`]; `None` if it passes.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<usize>> {
        self.codes.iter().map(|&code| usize::from(code).checked_sub(1))
    }

    /// Why the node at this position is refused; `None` if it passes.
    pub fn reason(&self, node: usize) -> Option<&Reason> {
        Some(&self.reasons[usize::from(self.codes[node]).checked_sub(1)?].0)
    }

    /// How many nodes pass.
    pub fn passed(&self) -> usize {
        self.codes.len() - self.reasons.iter().map(|(_, nodes)| nodes).sum::<usize>()
    }

    pub(crate) fn with_capacity(nodes: usize) -> Self {
        Self { codes: Vec::with_capacity(nodes), reasons: Vec::new() }
    }

    /// Returns the reason's position, for [`Verdicts::refuse_next`].
    pub(crate) fn add_reason(&mut self, reason: Reason) -> usize {
        self.reasons.push((reason, 0));
        self.reasons.len() - 1
    }

    #[inline]
    pub(crate) fn pass_next(&mut self) {
        self.codes.push(0);
    }

    #[inline]
    pub(crate) fn refuse_next(&mut self, reason: usize) {
        self.reasons[reason].1 += 1;
        self.codes.push(reason as u16 + 1);
    }
}

/// A pool that the reservation API granted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Grant {
    /// Its position in the request.
    pub index: usize,
    /// From 1 to 10.
    pub score: u8,
}

/// A narrowed reservation, as it is stored and restored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reservation {
    /// The name that its caller gave it.
    pub id: Arc<str>,
    /// The name of the pool that was chosen.
    pub pool: Arc<str>,
    /// In bytes, before rounding to extents.
    pub size: i64,
    /// When it ends if its volume has not appeared.
    pub expires: Time,
}

/// [`MAX_RESERVATIONS`](crate::MAX_RESERVATIONS) are live.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TooManyReservations;
