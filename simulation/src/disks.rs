//! The true disks: every run of bytes that is taken or promised, and the reports on them.

use headroom_ledger::Bytes;

use crate::api::{UNWRITTEN, Version};
use crate::coverage::Case;
use crate::objects;
use crate::offers::Pin;
use crate::replica::MAX_REPLICAS;
use crate::timing::{HOLD, Millis, NEVER};
use crate::world::{Step, World};

pub const MIB: i64 = 1 << 20;
pub const GIB: i64 = 1 << 30;
pub const EXTENT: i64 = 4 * MIB;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Promised,
    OnDisk,
    Gone,
}

/// A new volume, the growth of one, or a foreign volume.
#[derive(Debug, Clone)]
pub struct Piece {
    pub size: i64,
    pub state: State,
    /// `None` if it is foreign.
    pub claim: Option<usize>,
    /// The versions of the claims in which its claim, or a reservation, stands for it.
    pub claimed: std::ops::Range<Version>,
    /// `None` unless the scheduler chose its place.
    pub pin: Option<Pin>,
    /// The first version of its claim that is bound and asks for it.
    pub bound: Version,
    /// The first version of its volume resource that asks for it. For a driver with none, its PersistentVolume.
    pub announced: Version,
    /// The first version of that object which says that it is on disk, and when the object was made.
    pub finished: (Version, Millis),
    /// The first report that includes it.
    pub reported: Version,
    /// For a growth, the first report that shows all the space that had been freed when it came to fit.
    pub room_reported: Version,
    /// What its reservation lacks of its size, because Headroom could not tell that it is a replica.
    pub unreserved: i64,
    /// Until then its events or its report may be on their way.
    pub in_flight_until: Millis,
    /// By replica.
    pub knowledge: [Knowledge; MAX_REPLICAS],
}

/// What one process has learnt of a piece. A restart forgets it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Knowledge {
    /// Its bound claim and its PersistentVolume have been seen together.
    pub implied: bool,
    /// A report has shown it beyond doubt.
    pub shown: bool,
    /// Since when nothing in flight has had its size.
    pub unmatched_since: Option<Millis>,
    /// At the start it looked long finished, though the report did not include it yet.
    pub presumed_reported: bool,
    /// A direct read has told of its claim's end ahead of the watch.
    pub disclaimed: bool,
    /// It is in flight for this process until then at least, because that heard of it late.
    pub in_flight_until: Millis,
}

impl Piece {
    pub fn new(size: i64, claim: Option<usize>, claimed_from: Version) -> Self {
        Self {
            size,
            state: State::Promised,
            claim,
            claimed: claimed_from..UNWRITTEN,
            pin: None,
            bound: UNWRITTEN,
            announced: UNWRITTEN,
            finished: (UNWRITTEN, 0),
            reported: UNWRITTEN,
            room_reported: 0,
            unreserved: 0,
            in_flight_until: NEVER,
            knowledge: Default::default(),
        }
    }
}

#[derive(Debug)]
pub struct Pool {
    pub node: usize,
    /// Among the pools of its node.
    pub position: usize,
    pub names: Vec<String>,
    pub size: i64,
    pub pieces: Vec<Piece>,
    /// The first report that shows all the space that has been freed or added.
    pub freeing_reported: Version,
    odd_sizes: u32,
}

impl Pool {
    pub fn new(node: usize, position: usize, names: Vec<String>, size: i64) -> Self {
        Self { node, position, names, size, pieces: Vec::new(), freeing_reported: 0, odd_sizes: 0 }
    }

    pub fn free(&self) -> i64 {
        self.size - self.pieces.iter().filter(|it| it.state == State::OnDisk).map(|it| it.size).sum::<i64>()
    }

    pub fn can_take(&self, size: i64) -> bool {
        size <= self.free()
    }

    /// A fraction of a GiB that no sum or difference of other sizes in this pool has. Volumes take whole GiB,
    /// so a change that includes it can never be mistaken for them.
    pub fn odd_size(&mut self) -> Option<i64> {
        self.odd_sizes += 1;
        (self.odd_sizes <= 3).then(|| GIB >> self.odd_sizes)
    }
}

/// A pool, and a position among its pieces.
pub type PieceId = (usize, usize);

impl World {
    pub fn pool_on(&self, node: usize, class: usize) -> usize {
        node * self.driver.pools_per_node() + self.driver.classes()[class].1
    }

    pub fn add_piece(&mut self, pool: usize, piece: Piece) -> PieceId {
        self.pools[pool].pieces.push(piece);
        (pool, self.pools[pool].pieces.len() - 1)
    }

    pub fn piece(&mut self, (pool, position): PieceId) -> &mut Piece {
        &mut self.pools[pool].pieces[position]
    }

    pub fn set_state(&mut self, id: PieceId, state: State) {
        let old = std::mem::replace(&mut self.piece(id).state, state);
        let pool = &self.pools[id.0];
        let (size, free) = (Bytes(pool.pieces[id.1].size), Bytes(pool.free()));
        note!(self, "disk {}: piece {} of {size} is {state:?}, {free} free", self.pools[id.0].names[0], id.1);
        if old == State::OnDisk || state == State::OnDisk {
            if old == State::OnDisk {
                self.note_freeing(id.0);
            }
            self.follow_growths(id.0);
            self.scan_soon(id.0);
        }
    }

    pub fn note_freeing(&mut self, pool: usize) {
        self.pools[pool].freeing_reported = UNWRITTEN;
    }

    /// Says that the last write about a piece has been made.
    pub fn let_settle(&mut self, id: PieceId) {
        self.piece(id).in_flight_until = self.now + HOLD + self.driver.lag();
    }

    pub fn scan_soon(&mut self, pool: usize) {
        let node = self.pools[pool].node;
        if !std::mem::replace(&mut self.nodes[node].scan_due, true) {
            let delay = if self.habits.reports_first { 0 } else { self.rng.u64(..=self.scan_delay) };
            self.after(delay, Step::Scan(node));
        }
    }

    pub fn node_pools(&self, node: usize) -> std::ops::Range<usize> {
        let count = self.driver.pools_per_node();
        node * count..(node + 1) * count
    }

    /// The pod that owns the node's reports is replaced, so they are deleted and made again.
    pub fn remake_reports(&mut self, pool: usize) {
        note!(self, "the reports on {} are deleted", self.pools[pool].names[0]);
        self.counts.hit(Case::RemadeReports);
        for (name, _) in objects::reports(self.driver, &self.pools[self.node_pools(self.pools[pool].node)]) {
            self.write(self.driver.report_watch(), &name, None);
        }
        self.scan_soon(pool);
    }

    /// Writes the node's reports, or deletes them with their node.
    pub fn scan(&mut self, node: usize) {
        self.nodes[node].scan_due = false;
        let (pools, mut version) = (self.node_pools(node), 0);
        for (name, json) in objects::reports(self.driver, &self.pools[pools.clone()]) {
            let json = self.nodes[node].alive.then_some(json);
            version = self.write(self.driver.report_watch(), &name, json);
        }
        for pool in &mut self.pools[pools] {
            pool.freeing_reported = pool.freeing_reported.min(version);
            for piece in &mut pool.pieces {
                if piece.room_reported == UNWRITTEN {
                    piece.room_reported = version;
                }
                if piece.state == State::OnDisk {
                    piece.reported = piece.reported.min(version);
                }
            }
        }
    }
}
