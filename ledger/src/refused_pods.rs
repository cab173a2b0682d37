//! Pods that were refused, kept so that the scheduler can be woken once one of them fits.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crate::bitset::BitSet;
use crate::decide::doubt::pools_to_pause;
use crate::decide::filter::fits_any;
use crate::id::{NodeId, PodId, PoolId};
use crate::request::Pod;
use crate::state::State;
use crate::time::Time;

/// kube-scheduler tries a pod again after five minutes by itself, and a new refusal is remembered anew.
const REMEMBERED_FOR: Duration = Duration::from_secs(360);

/// Past this many pods, checking each costs more than letting the scheduler try them all.
const MAX_PODS: usize = 512;

/// How often the scheduler is woken on behalf of the pods past [`MAX_PODS`], if anything has changed.
const BLIND_WAKE_EVERY: Duration = Duration::from_secs(10);

/// Bounds the work of one call, in nodes judged.
const NODES_PER_CALL: usize = 20_000;

/// Offers count as contested for this long after they have stood in a request's way.
const CONTESTED_FOR: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
struct RefusedPod {
    id: PodId,
    pod: Pod,
    /// The nodes that it was refused on. Empty stands for every node.
    nodes: BitSet,
    /// It has not been seen to fit since.
    first_refused_at: Time,
    refused_at: Time,
    /// It is known not to fit at this revision.
    checked_revision: u64,
    /// The pools that have paused for it.
    awaited: Vec<PoolId>,
}

impl RefusedPod {
    fn nodes<'a>(&'a self, state: &'a State) -> impl Iterator<Item = NodeId> + 'a {
        let is_any = self.nodes.is_empty();
        state.inventory().nodes().ids().filter(move |node| is_any || self.nodes.contains(node.index()))
    }

    /// Pauses the pools of one node, if only their doubt keeps the pod out and none has paused for it yet.
    fn wait_out_doubt(&mut self, state: &mut State) {
        self.awaited.retain(|&pool| state.pools().is_paused(pool));
        if self.awaited.is_empty() && state.pools().may_any_pause() {
            self.awaited = pools_to_pause(state, &self.pod, self.nodes(state));
            let now = state.now();
            for &pool in &self.awaited {
                state.transaction(now, |tx| tx.pools_mut().edit_account(pool, |account| account.pause(now)));
            }
        }
    }
}

/// When a pod was first left out because [`MAX_PODS`] were remembered.
#[derive(Debug, Clone, Copy)]
struct Overflow {
    revision: u64,
    at: Time,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct RefusedPods {
    /// The next to be checked comes first.
    pods: VecDeque<RefusedPod>,
    overflow: Option<Overflow>,
    contested_until: Time,
}

impl RefusedPods {
    pub fn remember(&mut self, pod: &Pod, nodes: &[NodeId], state: &mut State) {
        let (id, revision, now) = (pod.pod_id(), state.revision(), state.now());
        let earlier = self.pods.iter().find(|it| it.id == id);
        let awaited = earlier.map(|it| it.awaited.clone()).unwrap_or_default();
        let first_refused_at = earlier.map_or(now, |it| it.first_refused_at);
        self.forget(id);
        if self.pods.len() >= MAX_PODS {
            self.overflow.get_or_insert(Overflow { revision, at: now });
            return;
        }
        // A node that nothing is known of yet may be any that turns up later.
        let is_any = nodes.contains(&NodeId::UNKNOWN);
        let nodes = if is_any { BitSet::default() } else { nodes.iter().map(|node| node.index()).collect() };
        let mut refused = RefusedPod {
            id,
            pod: pod.clone(),
            nodes,
            first_refused_at,
            refused_at: now,
            checked_revision: revision,
            awaited,
        };
        refused.wait_out_doubt(state);
        self.pods.push_back(refused);
    }

    /// Notes that offers may have stood in the way of a request, whether or not it was refused in the end.
    pub fn note_contest(&mut self, now: Time) {
        self.contested_until = now + CONTESTED_FOR;
    }

    pub fn may_be_kept_out_by_offers(&self, now: Time) -> bool {
        now < self.contested_until || !self.pods.is_empty()
    }

    /// Counted up to the latest refusal and not to the present, since the pod may have been deleted after it.
    pub fn longest_refusal(&self) -> Duration {
        self.pods.iter().map(|pod| pod.refused_at.since(pod.first_refused_at)).max().unwrap_or_default()
    }

    /// The nodes that any of the pods waits for.
    pub fn nodes(&self) -> BitSet {
        let mut nodes = BitSet::default();
        self.pods.iter().for_each(|refused| nodes.unite(&refused.nodes));
        nodes
    }

    /// The nodes on which the pod was last refused, if that is remembered.
    pub fn nodes_offered(&self, id: PodId, state: &State) -> Option<Vec<Arc<str>>> {
        let refused = self.pods.iter().find(|refused| refused.id == id && !refused.nodes.is_empty())?;
        let nodes = state.inventory().nodes();
        Some(
            nodes
                .ids()
                .filter(|node| refused.nodes.contains(node.index()))
                .map(|it| nodes[it].name.clone())
                .collect(),
        )
    }

    pub fn forget(&mut self, id: PodId) {
        self.pods.retain(|refused| refused.id != id);
    }

    /// Checks the next few pods, forgets those that now fit, and returns whether there was one. Pools
    /// may pause for the others.
    pub fn should_wake(&mut self, state: &mut State) -> bool {
        let (revision, now) = (state.revision(), state.now());
        let is_due =
            |overflow: &mut Overflow| overflow.revision != revision && overflow.at + BLIND_WAKE_EVERY <= now;
        let mut should_wake = self.overflow.take_if(is_due).is_some();
        let mut nodes_judged = 0;
        for _ in 0..self.pods.len() {
            let Some(mut refused) = self.pods.pop_front() else { break };
            let mut fits = false;
            if refused.checked_revision != revision {
                refused.checked_revision = revision;
                state.cache_layouts(refused.pod.claim_ids());
                fits = fits_any(state, &refused.pod, refused.nodes(state));
                if !fits {
                    refused.wait_out_doubt(state);
                }
                nodes_judged += state.inventory().nodes().len();
            }
            if fits {
                should_wake = true;
            } else if now < refused.refused_at + REMEMBERED_FOR {
                self.pods.push_back(refused);
            }
            if nodes_judged >= NODES_PER_CALL {
                break;
            }
        }
        should_wake
    }
}
