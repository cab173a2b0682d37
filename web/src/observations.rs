//! `/v1/observations`: what enforcing would have refused.

use std::sync::Arc;

use headroom_actors::{Denial, Misplaced, Service};
use headroom_ledger::Reason;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// What observe mode has seen since this replica started.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Observations {
    /// False while it enforces, and so has nothing to list.
    pub observing: bool,
    /// When the replica started.
    pub since: Timestamp,
    /// How many pins it has judged.
    pub pins: u64,
    /// How many claims went where enforcing would have refused them.
    pub misplaced_count: u64,
    /// The latest of those, newest first.
    pub misplaced: Vec<MisplacedClaim>,
}

/// A claim that went where enforcing would have refused it.
#[derive(Debug, Serialize, Deserialize)]
pub struct MisplacedClaim {
    /// `namespace/name`.
    pub claim: Arc<str>,
    /// Where its latest such pin put it.
    pub node: Arc<str>,
    /// What it asks for, in bytes.
    pub size: i64,
    /// Why that pin would have been refused.
    pub reason: Reason,
    /// When it was seen.
    pub at: Timestamp,
    /// How many such pins it has had.
    pub times: u32,
}

impl Observations {
    pub(crate) async fn of(service: &Service) -> Result<Self, Denial> {
        let ((tally, misplaced), clock) = (service.misplaced_claims().await?, service.clock());
        let describe = |Misplaced { pin, reason, at, times }| MisplacedClaim {
            claim: pin.claim,
            node: pin.node,
            size: pin.size,
            reason,
            at: clock.to_wall(at),
            times,
        };
        Ok(Self {
            observing: service.is_observing(),
            since: clock.to_wall(Default::default()),
            pins: tally.observed_pins,
            misplaced_count: tally.misplaced_claims,
            misplaced: misplaced.into_iter().map(describe).collect(),
        })
    }
}
