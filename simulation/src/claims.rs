//! A claim, from its creation to its removal.

use std::sync::Arc;

use headroom_ledger::Bytes;

use crate::api::{Object, UNWRITTEN, Version, Watch};
use crate::coverage::Case;
use crate::disks::{EXTENT, GIB, MIB};
use crate::driver::Driver;
use crate::objects::{self, NAMESPACE};
use crate::provisioner::Next;
use crate::resizer::ResizeStatus;
use crate::static_volumes::Traits;
use crate::world::{Step, World};

/// Where a claim's data comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Empty,
    Clone(usize),
    Populator,
    /// It is the claim in which a populator makes the volume of this target.
    PrimeOf(usize),
}

/// Its `status.phase`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClaimPhase {
    Pending,
    Bound,
    Lost,
}

#[derive(Debug, Clone)]
pub struct Claim {
    /// `namespace/name`.
    pub id: Arc<str>,
    pub uid: String,
    /// `None` for the replicated class.
    pub class: Option<usize>,
    pub request: i64,
    /// What its volume takes on disk, or will once it is made.
    pub size: i64,
    pub traits: Traits,
    pub source: Source,
    pub pod: Option<usize>,
    /// The scheduler's choice, and the pin that follows it unless a static volume serves the claim.
    pub chosen: Option<usize>,
    pub node: Option<usize>,
    pub volume_name: Option<String>,
    pub phase: ClaimPhase,
    pub resize: ResizeStatus,
    /// Its first version, and that of its latest pin.
    pub created: Version,
    pub pinned: Version,
    /// The version of its deletion mark.
    pub marked: Option<Version>,
    /// The version from which it wants no volume.
    pub released: Version,
    pub is_removed: bool,
}

impl Claim {
    /// A plain claim of this number.
    pub fn new(claim: usize, class: Option<usize>, size: i64) -> Self {
        Self {
            id: format!("{NAMESPACE}/c{claim}").into(),
            uid: objects::uid(claim),
            class,
            request: size,
            size,
            traits: Traits::default(),
            source: Source::Empty,
            pod: None,
            chosen: None,
            node: None,
            volume_name: None,
            phase: ClaimPhase::Pending,
            resize: ResizeStatus::default(),
            created: UNWRITTEN,
            pinned: UNWRITTEN,
            marked: None,
            released: UNWRITTEN,
            is_removed: false,
        }
    }

    pub fn is_wanted(&self) -> bool {
        self.released == UNWRITTEN
    }
}

impl World {
    pub fn write_claim(&mut self, claim: usize) -> Version {
        let json = objects::claim(self.driver, &self.claims[claim], &self.claims);
        let version = self.write(Watch::Claims, &self.claims[claim].id.clone(), Some(json));
        self.claims[claim].created = self.claims[claim].created.min(version);
        version
    }

    pub fn create_claim(&mut self, pod: Option<usize>) -> usize {
        let reused = pod.and_then(|_| self.reusable_id());
        reused.iter().for_each(|_| self.counts.hit(Case::RemadeClaims));
        let class = pod.map(|_| self.rng.usize(..self.driver.classes().len()));
        let size = self.rng.i64(1..=3) * GIB;
        let claim = self.push_claim(class, size);
        self.claims[claim].request = match class {
            Some(_) => self.request_for(size),
            // DRBD's metadata takes one more extent, so that a replica is whole GiB like any other volume.
            None => size - EXTENT,
        };
        self.claims[claim].pod = pod;
        if let Some(id) = reused {
            self.claims[claim].id = id;
        }
        if pod.is_some() {
            self.pick_traits(claim);
            self.pick_source(claim);
        }
        let Claim { id, size, source, .. } = &self.claims[claim];
        let (id, size, source) = (id.clone(), Bytes(*size), *source);
        note!(self, "user: claim {claim} is {id}, {size} from {source:?} for pod {pod:?}");
        self.write_claim(claim);
        claim
    }

    fn pick_source(&mut self, claim: usize) {
        if self.habits.populates && self.rng.bool() {
            self.claims[claim].source = Source::Populator;
        } else if self.habits.clones && !self.one_in(3) {
            self.make_clone(claim);
        }
    }

    /// A request that the driver rounds up to `size`.
    pub fn request_for(&mut self, size: i64) -> i64 {
        let rounded_off = match self.driver {
            Driver::OpenEbs if size > GIB => 1023 * MIB,
            // The driver's rounding is unknown to Headroom, so it cannot be held.
            Driver::Capacity => 0,
            _ => 3 * MIB,
        };
        size - if self.one_in(4) { rounded_off } else { 0 }
    }

    /// Adds a plain claim that is not written yet.
    pub fn push_claim(&mut self, class: Option<usize>, size: i64) -> usize {
        let claim = self.claims.len();
        self.claims.push(Claim::new(claim, class, size));
        claim
    }

    /// Assumed: a claim is not made again under its name before the old one's deletion mark has been seen, and the
    /// deletion of its pod, which is written next.
    fn reusable_id(&self) -> Option<Arc<str>> {
        let seen = |watch| (0..self.replicas.len()).map(|replica| self.seen(replica, watch)).min();
        let is_past = |claim: &Claim| {
            let may_have_had_pod = self.habits.limits_volumes && claim.phase == ClaimPhase::Bound;
            let is_pod_past = !may_have_had_pod || claim.marked < seen(Watch::Pods);
            claim.is_removed && claim.marked.is_some() && claim.marked <= seen(Watch::Claims) && is_pod_past
        };
        let is_free = |id: &&Arc<str>| self.claims.iter().all(|it| it.id != **id || is_past(it));
        let named_by_users = self.claims.iter().filter(|claim| !matches!(claim.source, Source::PrimeOf(_)));
        named_by_users.map(|claim| &claim.id).find(is_free).cloned()
    }

    /// The volume controller writes the volume's name, and then the status. Returns the version of the first write.
    pub fn bind_claim(&mut self, claim: usize, volume: usize) -> Version {
        let state = &mut self.claims[claim];
        state.volume_name = Some(self.volumes[volume].binding.name.clone());
        state.size = self.volumes[volume].actual;
        let version = self.write_claim(claim);
        let state = &mut self.claims[claim];
        state.phase = ClaimPhase::Bound;
        state.resize.capacity = self.volumes[volume].binding.capacity;
        self.write_claim(claim);
        self.claims[claim].pod.into_iter().for_each(|pod| self.bind_pod_if_ready(pod));
        version
    }

    /// Deletes the claim with its pod and that pod's other claims.
    pub fn delete_workload(&mut self, claim: usize) {
        if let Source::PrimeOf(target) = self.claims[claim].source {
            return self.delete_workload(target);
        }
        let claims =
            self.claims[claim].pod.map_or(vec![claim], |pod| self.scheduler.pods[pod].claims.clone());
        claims.into_iter().for_each(|claim| self.delete_claim(claim));
    }

    pub fn delete_claim(&mut self, claim: usize) {
        if let Some(clone) = self.unfinished_clone_of(claim) {
            // The provisioner's finalizer keeps a source for as long as it is being cloned.
            self.delete_workload(clone);
            return self.delete_claim(claim);
        }
        if self.claims[claim].marked.is_none() && !self.claims[claim].is_removed {
            note!(self, "user: deletes claim {claim}");
            self.counts.hit(Case::DeletedClaims);
            self.claims[claim].marked = Some(self.version + 1);
            self.release(claim);
            let delay = self.rng.u64(..=self.step_delay);
            self.after(delay, Step::RemoveClaim(claim));
        }
    }

    /// Takes the pin off a claim whose volume may be on its way, and deletes its pod.
    pub fn withdraw_pin(&mut self) {
        let is_pinned =
            |it: &Claim| it.node.is_some() && it.pod.is_some() && it.volume_name.is_none() && it.is_wanted();
        if let Some(claim) = self.claims.iter().position(is_pinned) {
            note!(self, "user: unpins claim {claim}");
            self.claims[claim].node = None;
            self.release(claim);
        }
    }

    fn release(&mut self, claim: usize) {
        let version = self.write_claim(claim);
        self.claims[claim].released = self.claims[claim].released.min(version);
        if let Some(pod) = self.claims[claim].pod {
            self.delete_pod(pod);
        }
        let pieces = self.pools.iter_mut().flat_map(|pool| &mut pool.pieces);
        for piece in pieces.filter(|piece| piece.claim == Some(claim)) {
            piece.claimed.end = piece.claimed.end.min(version);
        }
        self.prime_of(claim).into_iter().for_each(|prime| self.delete_claim(prime));
    }

    pub fn remove_claim(&mut self, claim: usize) {
        self.write(Watch::Claims, &self.claims[claim].id.clone(), None);
        self.claims[claim].is_removed = true;
        for volume in 0..self.volumes.len() {
            match self.volumes[volume].next {
                _ if self.volumes[volume].claim != claim => {}
                Next::Rest => self.rouse(volume, Next::MarkLeaving),
                Next::Stuck => self.retry_growth(volume),
                _ => {}
            }
        }
    }

    /// A direct read tells of a claim's end ahead of the watch.
    pub fn note_read(&mut self, replica: usize, object: &Object) {
        for piece in self.pools.iter_mut().flat_map(|pool| &mut pool.pieces) {
            let is_its = piece.claim.is_some_and(|claim| *self.claims[claim].id == *object.name);
            if is_its && piece.claimed.end <= object.version {
                piece.knowledge[replica].disclaimed = true;
            }
        }
    }
}
