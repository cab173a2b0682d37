//! The writes that the guard has admitted and that have not been seen yet, and whether pins do come through it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::part::HoldPart;
use crate::id::{ClaimId, Id, NodeId};
use crate::time::Time;

/// A guard that misses pins now and then must not be relied on in between.
const DISTRUSTED_FOR: Duration = Duration::from_secs(60);

#[derive(Debug, Clone)]
pub(crate) struct AdmittedWrite {
    /// The claim's `namespace/name`.
    pub name: Arc<str>,
    /// Tells the claim from another of its name.
    pub own_volume: Id,
    /// The node that it pins the claim to; `None` for a resize.
    pub node: Option<NodeId>,
    /// The write lands on this version of the claim or not at all.
    pub version: u64,
    /// What it holds, and since when.
    pub part: HoldPart,
    pub read_at: Time,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Guard {
    /// Of several writes to one claim, any may be the one that lands.
    admitted: BTreeMap<ClaimId, Vec<AdmittedWrite>>,
    /// Every pin should come through this ledger.
    is_expected: bool,
    /// When a pin was last seen that had not.
    missed_at: Option<Time>,
    /// It is not relied on until one does.
    awaits_proof: bool,
    missed_pins: u64,
}

impl Guard {
    pub fn is_relied_on(&self, now: Time) -> bool {
        self.is_expected && !self.awaits_proof && self.missed_at.is_none_or(|at| at + DISTRUSTED_FOR <= now)
    }

    /// For a successor, which cannot know whether the guard was working when its predecessor's offers were made.
    pub fn await_proof(&mut self) {
        self.awaits_proof = true;
    }

    pub fn missed_pins(&self) -> u64 {
        self.missed_pins
    }

    pub fn missed_at(&self) -> Option<Time> {
        self.missed_at
    }

    pub fn is_expected(&self) -> bool {
        self.is_expected
    }

    pub fn set_expected(&mut self, is_expected: bool) {
        self.is_expected = is_expected;
    }

    /// Notes that this version of a claim has a pin which the version before did not have.
    pub fn note_pin(&mut self, claim: ClaimId, node: NodeId, version: u64, now: Time) {
        let writes = self.admitted(claim);
        if writes.iter().any(|write| write.node == Some(node) && write.version < version) {
            self.awaits_proof = false;
        } else if self.is_expected && writes.iter().all(|write| write.version < version) {
            // Otherwise a later write has been admitted already, and this pin is that of an earlier attempt.
            self.missed_pins += 1;
            self.missed_at = Some(now);
            self.awaits_proof = true;
        }
    }

    pub fn admitted(&self, claim: ClaimId) -> &[AdmittedWrite] {
        self.admitted.get(&claim).map_or(&[], Vec::as_slice)
    }

    pub fn all_admitted(&self) -> impl Iterator<Item = (ClaimId, &AdmittedWrite)> {
        self.admitted.iter().flat_map(|(&claim, writes)| writes.iter().map(move |write| (claim, write)))
    }

    pub fn edit_admitted(&mut self, claim: ClaimId, edit: impl FnOnce(&mut Vec<AdmittedWrite>)) {
        let mut writes = self.admitted.remove(&claim).unwrap_or_default();
        edit(&mut writes);
        if !writes.is_empty() {
            self.admitted.insert(claim, writes);
        }
    }
}
