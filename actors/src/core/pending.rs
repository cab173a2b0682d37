//! Requests that wait inside the core, which meanwhile goes on with other messages.

use std::collections::BTreeMap;

use headroom_ledger::Time;

use super::requests::{Request, RequestId};

/// Each parked request is judged again whenever the ledger changes. A scheduler has one at a time.
pub(super) const MAX_PARKED: usize = 128;

/// A request that has not been answered.
#[derive(Debug)]
pub(super) struct OpenRequest {
    pub id: RequestId,
    pub request: Request,
    /// From then on it is not parked, but gets the answer that there is.
    pub wait_until: Time,
}

#[derive(Debug, Default)]
pub(super) struct Pending {
    /// Waiting for the gate or for other pods' offers, in the order that they came.
    parked: Vec<OpenRequest>,
    /// Waiting for direct reads.
    reading: BTreeMap<RequestId, OpenRequest>,
}

impl Pending {
    pub fn may_park(&self, open: &OpenRequest, now: Time) -> bool {
        now < open.wait_until && self.parked.len() < MAX_PARKED
    }

    pub fn park(&mut self, open: OpenRequest) {
        self.parked.push(open);
    }

    pub fn take_parked(&mut self) -> Vec<OpenRequest> {
        std::mem::take(&mut self.parked)
    }

    pub fn forget_parked(&mut self, id: RequestId) {
        self.parked.retain(|open| open.id != id);
    }

    pub fn await_reads(&mut self, open: OpenRequest) {
        self.reading.insert(open.id, open);
    }

    /// The request that waits for direct reads, unless its caller has gone.
    pub fn take_reading(&mut self, id: RequestId) -> Option<OpenRequest> {
        self.reading.remove(&id)
    }
}
