//! What people and accidents do to the cluster.

use fastrand::Rng;
use headroom_ledger::Bytes;

use crate::api::{UNWRITTEN, Watch};
use crate::attachments::Entry;
use crate::coverage::Case;
use crate::disks::{GIB, Piece, State};
use crate::driver::Driver;
use crate::timing::{BACKLOG, Millis, SECOND};
use crate::world::{Checked, Step, World};

/// What this seed's users do besides the usual. A short history goes deep into a few practices, and not into all.
#[derive(Debug, Clone, Copy)]
pub struct Habits {
    pub reuses_volumes: bool,
    pub populates: bool,
    pub clones: bool,
    pub limits_volumes: bool,
    pub resizes_carelessly: bool,
    /// The longest that one of the scheduler's writes waits behind those for other pods.
    pub backlog: Millis,
    /// A later extender refuses some pods, and others wait at Permit.
    pub turns_pods_down: bool,
    pub is_guarded: bool,
    /// As with external-provisioner, each change on a disk is reported at once, and the claim is bound later.
    pub reports_first: bool,
}

impl Habits {
    pub fn pick(rng: &mut Rng) -> Self {
        let backlog = [0, 0, 0, 0, 20 * SECOND, BACKLOG][rng.usize(..6)];
        let mut one_in = |chances| rng.u32(..chances) == 0;
        let is_guarded = one_in(3);
        Self {
            reuses_volumes: one_in(4),
            // A prime claim's way through the guard is not modelled.
            populates: !is_guarded && one_in(4),
            clones: one_in(4),
            limits_volumes: one_in(6),
            resizes_carelessly: one_in(3),
            backlog,
            turns_pods_down: one_in(4),
            is_guarded,
            reports_first: one_in(4),
        }
    }
}

impl World {
    pub fn act(&mut self) -> Checked {
        self.note_activity(0);
        let pool = self.rng.usize(..self.pools.len());
        let (node, habits) = (self.pools[pool].node, self.habits);
        let is_first = self.scheduler.pods.is_empty() && self.callers.is_empty();
        match if is_first { 0 } else { self.rng.u32(..57) } {
            0..=9 => (0..[1, 1, 2, 3][self.rng.usize(..4)]).for_each(|_| self.create_workload()),
            10..=14 => {
                let claim = self.rng.usize(..self.claims.len());
                self.delete_workload(claim);
            }
            15..=17 => self.resize_any(),
            18..=20 => self.add_foreign_volume(pool),
            21 => self.remove_foreign_volume(pool),
            22 => self.grow_pool(pool),
            23..=26 => self.break_watches()?,
            27..=29 => self.pick_victim().into_iter().for_each(|replica| self.crash(replica)),
            30..=32 => self.pick_victim().into_iter().for_each(|replica| self.terminate(replica)),
            33 => self.freeze_any()?,
            34 => self.withdraw_pin(),
            35 => self.delete_node(node),
            36..=37 if habits.reuses_volumes => self.delete_available_volume(),
            38 if habits.reuses_volumes => self.name_too_small_volume(),
            39..=42 if habits.limits_volumes => self.stop_driver(node),
            40..=47 if habits.resizes_carelessly => self.resize_any(),
            48..=50 => self.delete_pending_pod(),
            51..=53 if habits.is_guarded => self.cut_off_guard(),
            54..=56 if self.driver == Driver::Capacity => self.remake_reports(pool),
            _ => return self.act(),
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

    fn create_workload(&mut self) {
        if self.driver == Driver::Replicated && !self.one_in(3) {
            let claim = self.create_claim(None);
            return self.add_caller(claim);
        }
        let pod = self.scheduler.pods.len();
        let one_pair_in = if self.habits.is_guarded { 3 } else { 4 };
        let claims =
            (0..if self.one_in(one_pair_in) { 2 } else { 1 }).map(|_| self.create_claim(Some(pod))).collect();
        self.add_pod(claims);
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
        self.note_freeing(pool);
        self.follow_growths(pool);
        self.scan_soon(pool);
    }

    /// One watch of a replica breaks, or all do, or the API server goes out of reach of it or of both.
    fn break_watches(&mut self) -> Checked {
        let Some(victim) = self.pick_victim() else { return Ok(()) };
        let (longest, is_silent) = ([5, 44, 200][self.rng.usize(..3)] * SECOND, self.rng.bool());
        let mut watches: Vec<Watch> = self.installation.watches().collect();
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
                self.endanger_offers(replica);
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
            self.set_entry(node, Entry::Uninstalled);
            self.scan_soon(self.node_pools(node).start);
        }
    }
}
