//! Pods that were refused, kept so that the scheduler can be woken once one of them fits.

use std::collections::VecDeque;
use std::time::Duration;

use super::Pod;
use super::fit::Judge;
use crate::bitset::BitSet;
use crate::state::NodeId;
use crate::{Id, Ledger, Time};

/// kube-scheduler tries a pod again after five minutes by itself, and a new refusal is remembered anew.
const REMEMBERED_FOR: Duration = Duration::from_secs(360);

/// Past this many pods, checking each costs more than letting the scheduler try them all.
const MAX_PODS: usize = 512;

/// How often the scheduler is woken on behalf of the pods past [`MAX_PODS`], if anything has changed.
const BLIND_WAKE_EVERY: Duration = Duration::from_secs(10);

/// Bounds the work of one call, in nodes judged.
const NODES_PER_CALL: usize = 20_000;

#[derive(Debug, Clone)]
struct Refused {
    id: Id,
    pod: Pod,
    nodes: BitSet,
    at: Time,
    checked_revision: u64,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Waiting {
    pods: VecDeque<Refused>,
    /// The revision and the time at which a pod was first left out for lack of room here.
    overflow: Option<(u64, Time)>,
}

impl Waiting {
    pub fn forget(&mut self, id: Id) {
        self.pods.retain(|refused| refused.id != id);
    }
}

impl Ledger {
    pub(super) fn remember_refusal(&mut self, pod: &Pod, nodes: &[NodeId]) {
        let id = pod.id();
        self.waiting.forget(id);
        if self.waiting.pods.len() >= MAX_PODS {
            self.waiting.overflow.get_or_insert((self.revision, self.now));
            return;
        }
        // A node that nothing is known of yet may be any that turns up later.
        let any = nodes.contains(&NodeId::UNKNOWN);
        let nodes = if any { BitSet::default() } else { nodes.iter().map(|node| node.index()).collect() };
        let refused = Refused { id, pod: pod.clone(), nodes, at: self.now, checked_revision: self.revision };
        self.waiting.pods.push_back(refused);
    }

    /// Whether a refused pod would now pass. Each call checks a few of them in turn, and forgets those that
    /// it answers true for.
    pub fn should_wake(&mut self, now: Time) -> bool {
        self.advance(now);
        let (revision, now) = (self.revision, self.now);
        let is_due = |(since, at): &mut (u64, Time)| *since != revision && *at + BLIND_WAKE_EVERY <= now;
        let mut wake = self.waiting.overflow.take_if(is_due).is_some();
        let mut judged = 0;
        for _ in 0..self.waiting.pods.len() {
            let Some(mut refused) = self.waiting.pods.pop_front() else { break };
            let changed = std::mem::replace(&mut refused.checked_revision, revision) != revision;
            if changed && self.fits_now(&refused) {
                wake = true;
            } else if now < refused.at + REMEMBERED_FOR {
                self.waiting.pods.push_back(refused);
            }
            judged += if changed { self.nodes.len() } else { 0 };
            if judged >= NODES_PER_CALL {
                break;
            }
        }
        wake
    }

    fn fits_now(&mut self, refused: &Refused) -> bool {
        let demands = match self.demands::<()>(&refused.pod, true) {
            Ok(demands) => demands,
            Err(outcome) => return outcome == super::Outcome::Unmanaged,
        };
        let own = self.lift_own(&demands);
        let (mut judge, any) = (Judge::new(self, &demands), refused.nodes.is_empty());
        let mut nodes = self.nodes.ids().filter(|node| any || refused.nodes.contains(node.index()));
        let fits = nodes.any(|node| judge.judge(node, || &self.nodes[node].name).is_ok());
        self.put_own(&demands, own);
        self.calibrate_changed();
        fits
    }
}
