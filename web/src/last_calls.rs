//! When the scheduler and the API server last called. Their silence is how a broken link shows.

use std::sync::{Mutex, MutexGuard, PoisonError};

use headroom_ledger::Time;

/// kube-scheduler never samples fewer nodes, so a shorter list says nothing of its sampling.
const SMALLEST_SAMPLE: usize = 100;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Calls {
    pub filter: Option<Time>,
    /// In the latest filter that had at least [`SMALLEST_SAMPLE`].
    pub nodes_offered: Option<usize>,
    pub admission: Option<Time>,
}

#[derive(Debug, Default)]
pub(crate) struct LastCalls(Mutex<Calls>);

impl LastCalls {
    pub fn latest(&self) -> Calls {
        *self.lock()
    }

    pub fn note_filter(&self, node_count: usize, now: Time) {
        let mut calls = self.lock();
        calls.filter = Some(now);
        if node_count >= SMALLEST_SAMPLE {
            calls.nodes_offered = Some(node_count);
        }
    }

    pub fn note_admission(&self, now: Time) {
        self.lock().admission = Some(now);
    }

    fn lock(&self) -> MutexGuard<'_, Calls> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
