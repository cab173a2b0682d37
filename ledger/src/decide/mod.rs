//! Decisions: which nodes a pod's claims fit on, how well, and the holds that come of it.

mod demand;
mod explain;
mod filter;
mod fit;
mod replicated;
mod reserve;
mod score;
mod waiting;

use std::sync::Arc;

pub use explain::Sketch;
pub use reserve::{Grant, Reservation, TooManyReservations};
pub(crate) use waiting::Waiting;

use crate::{Id, Reason};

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

    pub fn id(&self) -> Id {
        Id::of(&self.name)
    }
}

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
    /// `namespace/name`.
    Claim(Arc<str>),
    Binding(Arc<str>),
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

#[derive(Debug, Clone, PartialEq)]
pub enum Outcome<T> {
    Decided(T),
    /// The pod has no managed claim.
    Unmanaged,
    /// Its claims cannot be used on any node.
    Failed(Reason),
    /// Read these, pass what exists to `Ledger::assume`, add them to `Pod::looked_up`, and ask again.
    Lookup(Vec<Lookup>),
    /// Only offers that are about to settle stand in the way. Ask again when the ledger changes.
    Wait,
    /// The pod needs space, and `Access::may_grant` is false.
    Closed,
}

impl<T> Outcome<T> {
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

/// For each offered node, in order: passed, or refused for a reason.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Verdicts {
    /// 0 for a pass, else one more than the position in `reasons`.
    codes: Vec<u16>,
    reasons: Vec<(Reason, usize)>,
}

impl Verdicts {
    pub fn all_pass(nodes: usize) -> Self {
        Self { codes: vec![0; nodes], reasons: Vec::new() }
    }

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

    pub fn reason(&self, node: usize) -> Option<&Reason> {
        Some(&self.reasons[usize::from(self.codes[node]).checked_sub(1)?].0)
    }

    pub fn passed(&self) -> usize {
        self.codes.len() - self.reasons.iter().map(|(_, nodes)| nodes).sum::<usize>()
    }
}
