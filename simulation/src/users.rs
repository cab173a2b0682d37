//! What people and accidents do to the cluster.

use std::sync::Arc;

use headroom_ledger::Bytes;

use crate::api::{Object, UNWRITTEN, Version, Watch};
use crate::coverage::Case;
use crate::disks::{GIB, MIB, Piece, State};
use crate::driver::Driver;
use crate::objects::{self, NAMESPACE};
use crate::provisioner::Next;
use crate::scheduler::Phase;
use crate::timing::SECOND;
use crate::world::{Checked, Step, World};

#[derive(Debug)]
pub struct Claim {
    pub name: String,
    /// `namespace/name`.
    pub id: Arc<str>,
    pub uid: String,
    /// `None` for the replicated class.
    pub class: Option<usize>,
    pub request: i64,
    /// What the request takes on disk.
    pub size: i64,
    pub pod: Option<usize>,
    /// The scheduler's choice, and the pin that follows it.
    pub chosen: Option<usize>,
    pub node: Option<usize>,
    pub bound: bool,
    /// The version of its deletion mark.
    pub marked: Option<Version>,
    /// The version from which it wants no volume.
    pub released: Version,
}

impl World {
    pub fn act(&mut self) -> Checked {
        self.note_activity(0);
        let pool = self.rng.usize(..self.pools.len());
        match if self.claims.is_empty() { 0 } else { self.rng.u32(..36) } {
            0..=9 => (0..[1, 1, 2, 3][self.rng.usize(..4)]).for_each(|_| self.create_workload()),
            10..=14 => self.delete_workload(),
            15..=17 => self.resize_any(),
            18..=20 => self.add_foreign_volume(pool),
            21 => self.remove_foreign_volume(pool),
            22 => self.grow_pool(pool),
            23..=26 => self.break_watches()?,
            27..=29 => self.pick_victim().into_iter().for_each(|replica| self.crash(replica)),
            30..=32 => self.pick_victim().into_iter().for_each(|replica| self.terminate(replica)),
            33 => self.freeze_any()?,
            34 => self.withdraw_pin(),
            _ => self.delete_node(self.pools[pool].node),
        }
        let longest = match self.rng.u32(..32) {
            0 => {
                self.counts.hit(Case::LongCalms);
                3600 * SECOND
            }
            1..=3 => 200 * SECOND,
            4..=12 => 30 * SECOND,
            13..=24 => 5 * SECOND,
            _ => 300,
        };
        self.actions_left -= 1;
        if self.actions_left > 0 {
            let delay = self.rng.u64(..longest);
            self.after(delay, Step::Act);
        }
        Ok(())
    }

    pub fn write_claim(&mut self, claim: usize) -> Version {
        let json = objects::claim(self.driver, &self.claims[claim]);
        self.write(Watch::Claims, &self.claims[claim].name.clone(), Some(json))
    }

    fn create_workload(&mut self) {
        if self.driver == Driver::Replicated && !self.one_in(3) {
            let claim = self.create_claim(None);
            return self.add_caller(claim);
        }
        let pod = self.scheduler.pods.len();
        let claims = (0..if self.one_in(4) { 2 } else { 1 }).map(|_| self.create_claim(Some(pod))).collect();
        self.add_pod(claims);
    }

    fn create_claim(&mut self, pod: Option<usize>) -> usize {
        let reused = pod.and_then(|_| self.reusable_name());
        reused.iter().for_each(|_| self.counts.hit(Case::RemadeClaims));
        let name = reused.unwrap_or_else(|| format!("c{}", self.claims.len()));
        let class = pod.map(|_| self.rng.usize(..self.driver.classes().len()));
        let size = self.rng.i64(1..=3) * GIB;
        let rounded_off = match self.driver {
            Driver::OpenEbs if size > GIB => 1023 * MIB,
            // The driver's rounding is unknown to Headroom, so it cannot be held.
            Driver::Capacity => 0,
            _ => 3 * MIB,
        };
        let request = size - if self.one_in(4) { rounded_off } else { 0 };
        let claim = self.push_claim(name, class, (request, size), pod);
        note!(self, "user: claim {claim} is {}, {} for pod {pod:?}", self.claims[claim].name, Bytes(size));
        self.write_claim(claim);
        claim
    }

    pub fn push_claim(
        &mut self,
        name: String,
        class: Option<usize>,
        (request, size): (i64, i64),
        pod: Option<usize>,
    ) -> usize {
        let (id, uid) = (format!("{NAMESPACE}/{name}").into(), objects::uid(self.claims.len()));
        let (chosen, node, bound, marked, released) = (None, None, false, None, UNWRITTEN);
        self.claims.push(Claim {
            name,
            id,
            uid,
            class,
            request,
            size,
            pod,
            chosen,
            node,
            bound,
            marked,
            released,
        });
        self.claims.len() - 1
    }

    /// Assumed: a claim is not made again under its name before the old one's deletion mark has been seen.
    fn reusable_name(&self) -> Option<String> {
        let seen = self.replicas.iter().map(|replica| replica.feeds[Watch::Claims as usize].seen).min();
        let is_past = |claim: &Claim| claim.marked.is_some() && claim.marked <= seen;
        let is_free = |name: &&String| {
            self.object(Watch::Claims, name).is_none()
                && self.claims.iter().all(|it| it.name != **name || is_past(it))
        };
        self.claims.iter().map(|claim| &claim.name).find(is_free).cloned()
    }

    fn delete_workload(&mut self) {
        let claim = self.rng.usize(..self.claims.len());
        let claims =
            self.claims[claim].pod.map_or(vec![claim], |pod| self.scheduler.pods[pod].claims.clone());
        claims.into_iter().for_each(|claim| self.delete_claim(claim));
    }

    fn delete_claim(&mut self, claim: usize) {
        if self.claims[claim].marked.is_none() {
            note!(self, "user: deletes claim {claim}");
            self.counts.hit(Case::DeletedClaims);
            self.claims[claim].marked = Some(self.version + 1);
            self.release(claim);
            let delay = self.rng.u64(..=self.step_delay);
            self.after(delay, Step::RemoveClaim(claim));
        }
    }

    /// Takes the pin off a claim whose volume may be on its way, and deletes its pod.
    fn withdraw_pin(&mut self) {
        let is_pinned = |it: &Claim| it.node.is_some() && !it.bound && it.released == UNWRITTEN;
        if let Some(claim) = self.claims.iter().position(is_pinned) {
            note!(self, "user: unpins claim {claim}");
            self.claims[claim].node = None;
            self.release(claim);
        }
    }

    fn release(&mut self, claim: usize) {
        let version = self.write_claim(claim);
        self.claims[claim].released = self.claims[claim].released.min(version);
        self.claims[claim].pod.into_iter().for_each(|pod| self.scheduler.pods[pod].phase = Phase::Gone);
        let pieces = self.pools.iter_mut().flat_map(|pool| &mut pool.pieces);
        for piece in pieces.filter(|piece| piece.claim == Some(claim)) {
            piece.claimed.end = piece.claimed.end.min(version);
        }
    }

    pub fn remove_claim(&mut self, claim: usize) {
        self.write(Watch::Claims, &self.claims[claim].name.clone(), None);
        for volume in 0..self.volumes.len() {
            if self.volumes[volume].claim == claim && self.volumes[volume].next == Next::Rest {
                self.rouse(volume, Next::MarkLeaving);
            }
        }
    }

    /// A direct read tells of a claim's end ahead of the watch.
    pub fn note_read(&mut self, replica: usize, object: &Object) {
        for piece in self.pools.iter_mut().flat_map(|pool| &mut pool.pieces) {
            let is_its = piece.claim.is_some_and(|claim| *self.claims[claim].name == *object.name);
            if is_its && piece.claimed.end <= object.version {
                piece.knowledge[replica].disclaimed = true;
            }
        }
    }

    fn resize_any(&mut self) {
        let can_grow = |&volume: &usize| {
            let claim = &self.claims[self.volumes[volume].claim];
            self.volumes[volume].next == Next::Rest && claim.released == UNWRITTEN && claim.class.is_some()
        };
        if let Some(volume) = (0..self.volumes.len()).find(can_grow) {
            self.resize(volume);
        }
    }

    /// Most have a size that no volumes add up to, and so can never be excused as a lookalike.
    pub fn add_foreign_volume(&mut self, pool: usize) {
        let odd = if self.one_in(4) { None } else { self.pools[pool].odd_size() };
        let size = odd.map_or(GIB, |odd| odd) + self.rng.i64(0..=2) * GIB;
        if self.pools[pool].can_take(size) {
            self.counts.hit(Case::ForeignVolumes);
            let piece =
                self.add_piece(pool, Piece { in_flight_until: 0, ..Piece::new(size, None, UNWRITTEN) });
            self.set_state(piece, State::OnDisk);
        }
    }

    fn remove_foreign_volume(&mut self, pool: usize) {
        let is_foreign = |piece: &Piece| piece.claim.is_none() && piece.state == State::OnDisk;
        if let Some(position) = self.pools[pool].pieces.iter().position(is_foreign) {
            self.set_state((pool, position), State::Gone);
            self.let_settle((pool, position));
        }
    }

    fn grow_pool(&mut self, pool: usize) {
        let Some(odd) = self.pools[pool].odd_size() else { return };
        self.counts.hit(Case::GrownPools);
        self.pools[pool].size += odd + self.rng.i64(0..=3) * GIB;
        note!(self, "disk {}: grows to {}", self.pools[pool].names[0], Bytes(self.pools[pool].size));
        self.scan_soon(pool);
    }

    /// One watch of a replica breaks, or all do, or the API server goes out of reach of it or of both.
    fn break_watches(&mut self) -> Checked {
        let Some(victim) = self.pick_victim() else { return Ok(()) };
        let (longest, is_silent) = ([5, 44, 200][self.rng.usize(..3)] * SECOND, self.rng.bool());
        let mut watches: Vec<Watch> = self.driver.installation().watches().collect();
        let (is_cut_off, hits_both) = (self.one_in(4), self.one_in(3));
        if !is_cut_off && !self.one_in(6) {
            watches = vec![watches[self.rng.usize(..watches.len())]];
        }
        for replica in 0..self.replicas.len() {
            if (replica != victim && !hits_both) || !self.may_disturb(replica) {
                continue;
            }
            for &watch in &watches {
                let duration = self.rng.u64(longest / 2..longest);
                self.break_watch(replica, watch, duration, is_silent)?;
            }
            if is_cut_off {
                note!(self, "r{replica} is cut off from the API server for {} ms", longest / 2);
                self.counts.hit(Case::CutOffs);
                self.replicas[replica].cut_off_until = self.now + longest / 2;
            }
        }
        Ok(())
    }

    fn freeze_any(&mut self) -> Checked {
        let longest = [20, 100, 3600][self.rng.usize(..3)] * SECOND;
        let duration = self.rng.u64(5 * SECOND..longest);
        self.pick_victim().map_or(Ok(()), |replica| self.freeze(replica, duration))
    }

    fn delete_node(&mut self, node: usize) {
        if std::mem::replace(&mut self.nodes[node].alive, false) {
            note!(self, "user: deletes n{node}");
            self.counts.hit(Case::DeletedNodes);
            self.write(Watch::Nodes, &format!("n{node}"), None);
            self.scan_soon(self.node_pools(node).start);
        }
    }
}
