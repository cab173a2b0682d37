//! What must hold, judged from the true disks and from which writes each replica has been told of.
//!
//! **Safety**, after every step in which a replica would grant: no other would, and a pool's available space, and every grant,
//! fit beside all that is on its disk or promised there. A piece is left out only under an [`Excuse`].
//! A node that passes can also make each of the pod's volumes, and attach them.

use headroom_actors::core::Message;
use headroom_ledger::Bytes;

use crate::api::{UNWRITTEN, Watch};
use crate::coverage::Case;
use crate::disks::{GIB, Knowledge, Piece, State};
use crate::driver::Driver;
use crate::offers::{Lapse, Pin, Promise};
use crate::timing::{HOLD, Millis, OVERTAKING};
use crate::world::{Checked, World};

/// The only reasons for which the ledger may not know of a piece. The first two apply only while no claim,
/// reservation or volume resource that it has been told of stands for the piece.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Excuse {
    /// No report that includes it has arrived.
    Unseen,
    /// Reports include it, but volumes in flight could have made up its very size ever since, with no gap as
    /// long as [`OVERTAKING`].
    Lookalike,
    /// It reached its size just before a start, on an object too old to be taken for recent.
    AtStart,
    /// Its pin has not been seen, and its offer need not have lasted.
    Lapsed(Lapse),
}

/// Sums and differences of whole GiB, from -63 to 64.
#[derive(Clone, Copy)]
struct Sums(u128);

impl Sums {
    const ZERO: Self = Self(1 << 63);

    fn plus_or_minus(self, size: i64) -> Self {
        if size % GIB == 0 && size < 64 * GIB {
            Self(self.0 | self.0 << (size / GIB) | self.0 >> (size / GIB))
        } else {
            self
        }
    }

    fn contains(self, size: i64) -> bool {
        size % GIB == 0 && self.0 >> (63 + size / GIB) & 1 == 1
    }
}

impl World {
    pub fn seen(&self, replica: usize, watch: Watch) -> u64 {
        self.replicas[replica].feeds[watch as usize].seen
    }

    /// Whether the replica has been told of a claim that stands for the piece, and cannot have heard of its end.
    fn is_claimed(&self, replica: usize, piece: &Piece) -> bool {
        let claims = &self.replicas[replica].feeds[Watch::Claims as usize];
        let has_ended = piece.claimed.end <= claims.glimpsed || piece.knowledge[replica].disclaimed;
        piece.claimed.contains(&claims.seen) && !has_ended
    }

    /// The time up to which all of the replica's required watches are proved to have worked. What was in flight then
    /// may still be, as far as it can tell.
    fn proved_until(&self, replica: usize) -> Millis {
        let required =
            self.installation.watches().filter(|watch| !matches!(watch, Watch::Limits | Watch::Pods));
        required.map(|watch| self.replicas[replica].feeds[watch as usize].proved_until).min().unwrap_or(0)
    }

    /// The watch of the objects that say that a volume exists.
    fn volume_watch(&self) -> Watch {
        if self.driver == Driver::Capacity { Watch::Bindings } else { Watch::Volumes }
    }

    fn is_reported(&self, replica: usize, piece: &Piece) -> bool {
        piece.reported <= self.seen(replica, self.driver.report_watch())
    }

    fn excuse(&self, replica: usize, piece: &Piece) -> Option<Excuse> {
        let is_announced = match self.driver {
            Driver::Capacity => piece.knowledge[replica].implied,
            _ => piece.announced <= self.seen(replica, Watch::Volumes),
        };
        // A growth holds nothing for as long as the reports have no room for it.
        let seems_to_fit = piece.room_reported <= self.seen(replica, self.driver.report_watch());
        let is_known = seems_to_fit && (is_announced || self.is_claimed(replica, piece));
        match piece.knowledge[replica] {
            _ if piece.state == State::Gone => None,
            Knowledge { shown: true, .. } => None,
            Knowledge { presumed_reported: false, .. } if is_known => None,
            _ if self.is_reported(replica, piece) => Some(Excuse::Lookalike),
            Knowledge { presumed_reported: true, .. } => Some(Excuse::AtStart),
            _ => match piece.pin {
                Some(Pin { promise: Promise::Lapsed(lapse), written, .. })
                    if self.seen(replica, Watch::Claims) < written =>
                {
                    Some(Excuse::Lapsed(lapse))
                }
                _ => Some(Excuse::Unseen),
            },
        }
    }

    /// Notes what the ledger could have learnt by now. What it once could, it must remember.
    pub fn update_knowledge(&mut self, replica: usize) {
        if self.replicas[replica].is_listed() {
            (0..self.pools.len()).for_each(|pool| self.update_knowledge_of(replica, pool));
        }
    }

    fn update_knowledge_of(&mut self, replica: usize, pool: usize) {
        let (claims, bindings) = (self.seen(replica, Watch::Claims), self.seen(replica, Watch::Bindings));
        for position in 0..self.pools[pool].pieces.len() {
            let piece = &self.pools[pool].pieces[position];
            let is_implied =
                piece.bound <= claims && piece.announced <= bindings && self.is_claimed(replica, piece);
            self.pools[pool].pieces[position].knowledge[replica].implied |= is_implied;
        }
        for position in 0..self.pools[pool].pieces.len() {
            let piece = &self.pools[pool].pieces[position];
            if self.excuse(replica, piece) == Some(Excuse::Lookalike) {
                let is_odd = piece.size % GIB != 0;
                let since = piece.knowledge[replica].unmatched_since.unwrap_or(self.now);
                let unmatched_since = (!self.has_lookalike(replica, pool, position)).then_some(since);
                let knowledge = &mut self.pools[pool].pieces[position].knowledge[replica];
                knowledge.shown = is_odd || since + OVERTAKING <= self.now;
                knowledge.unmatched_since = unmatched_since;
            }
        }
    }

    /// Whether a report with the piece is just what other pieces in flight could have caused without it.
    fn has_lookalike(&self, replica: usize, pool: usize, position: usize) -> bool {
        let (pieces, clock) = (&self.pools[pool].pieces, self.proved_until(replica));
        let is_in_flight =
            |piece: &Piece| clock < piece.in_flight_until.max(piece.knowledge[replica].in_flight_until);
        let others = pieces.iter().enumerate().filter(|&(other, piece)| {
            other != position && (is_in_flight(piece) || self.excuse(replica, piece).is_some())
        });
        // A volume that the first report lacks hides as much foreign space as it takes, or less.
        let hides = |it: &Piece| {
            self.excuse(replica, it) == Some(Excuse::AtStart) && pieces[position].size <= it.size
        };
        if pieces[position].size % GIB == 0 && pieces.iter().any(hides) {
            return true;
        }
        // A volume of TopoLVM's default class may be taken to be in the node's other class.
        let is_twin = self.driver == Driver::TopoLvm && self.pools[pool].position == 1;
        let is_default =
            |piece: &&Piece| piece.claim.is_some_and(|claim| self.claims[claim].class == Some(0));
        let twins = is_twin.then(|| &self.pools[pool - 1].pieces).into_iter().flatten().filter(is_default);
        let in_flight = others.map(|(_, piece)| piece).chain(twins.filter(|it| is_in_flight(it)));
        in_flight.fold(Sums::ZERO, |sums, it| sums.plus_or_minus(it.size)).contains(pieces[position].size)
    }

    /// What was in flight when a watch broke still is when it comes back.
    pub fn prolong_flights(&mut self, replica: usize) {
        let (since, until) = (self.proved_until(replica), self.now + HOLD + self.driver.lag());
        for piece in self.pools.iter_mut().flat_map(|pool| &mut pool.pieces) {
            let knowledge = &mut piece.knowledge[replica];
            if since < piece.in_flight_until.max(knowledge.in_flight_until) {
                knowledge.in_flight_until = until;
            }
        }
    }

    /// A new process knows only what it has listed.
    pub fn forget_knowledge(&mut self, replica: usize) {
        let (volumes, reports) =
            (self.seen(replica, self.volume_watch()), self.seen(replica, self.driver.report_watch()));
        let recent_for = if self.driver.is_deckhouse() { 0 } else { self.driver.lag() };
        let (now, started, lag) = (self.now, self.replicas[replica].started, self.driver.lag());
        for piece in self.pools.iter_mut().flat_map(|pool| &mut pool.pieces) {
            let (version, created) = piece.finished;
            let looks_old_at = |time| version <= volumes && created + recent_for <= time;
            let looks_new = version != UNWRITTEN && !looks_old_at(started);
            piece.knowledge[replica] = Knowledge {
                presumed_reported: looks_old_at(now) && reports < piece.reported,
                disclaimed: piece.knowledge[replica].disclaimed,
                in_flight_until: if looks_new { now + HOLD + lag } else { 0 },
                ..Knowledge::default()
            };
        }
    }

    /// What the ledger would give out. Classes that share a pool must fit each of its reports.
    pub fn available(&self, replica: usize, pool: usize) -> Option<i64> {
        let views =
            self.pools[pool].names.iter().filter_map(|name| self.replicas[replica].ledger().pool(name));
        views.map(|view| view.available).min()
    }

    pub fn check_safety(&mut self) -> Checked {
        if self.replicas.iter().filter(|replica| replica.owns_holds(self.now)).count() > 1 {
            return Err("two replicas lead at once".into());
        }
        if !self.is_unchecked {
            return Ok(());
        }
        // A request would find the holds expired that are due, though no message has come since.
        self.granter().into_iter().for_each(|replica| self.tell(replica, Message::Advance));
        self.empty_mailboxes()?;
        self.is_unchecked = false;
        (0..self.replicas.len()).for_each(|replica| self.update_knowledge(replica));
        let Some(replica) = self.granter() else { return Ok(()) };
        self.check_primes_held_once(replica)?;
        for pool in 0..self.pools.len() {
            if self.nodes[self.pools[pool].node].alive {
                self.counts.hit(Case::SafetyChecks);
                let ledger = self.replicas[replica].ledger();
                if ledger
                    .pool(&self.pools[pool].names[0])
                    .is_some_and(|view| ledger.figures_of(view).doubt > 0)
                {
                    self.counts.hit(Case::Doubts);
                }
                self.check_room(replica, pool, self.available(replica, pool).unwrap_or(0))?;
            }
        }
        Ok(())
    }

    /// Checks a node that passed, whether or not the scheduler then picks it. `open` are the scheduler's vacancies.
    pub fn check_grant(&mut self, replica: usize, pod: usize, node: usize, open: &[usize]) -> Checked {
        self.check_slots(replica, pod, node)?;
        let claims = self.unplaced_claims(pod);
        let provisioned = self.match_volumes(&claims, node, open).provisioned;
        let checked = self.check_provisioning(replica, &provisioned, node);
        if checked.is_err() && self.sees_mirage(replica, &claims, node, open) {
            self.counts.hit(Case::ExcusedMirage);
            return Ok(());
        }
        checked
    }

    fn check_provisioning(&mut self, replica: usize, claims: &[usize], node: usize) -> Checked {
        for &claim in claims {
            if let Some(obstacle) = self.obstacle(claim, node).filter(|_| !self.is_untied_clone(claim)) {
                return Err(format!("r{replica} passes claim {claim} on n{node}, but {obstacle}"));
            }
        }
        self.needs(claims, node).into_iter().try_for_each(|(pool, size)| self.check_room(replica, pool, size))
    }

    /// What new volumes for the claims would take in each pool of the node.
    pub fn needs(&self, claims: &[usize], node: usize) -> Vec<(usize, i64)> {
        let need = |pool| {
            let claims = claims.iter().map(|&claim| &self.claims[claim]);
            (
                pool,
                claims.filter(|it| self.pool_on(node, it.class.unwrap_or(0)) == pool).map(|it| it.size).sum(),
            )
        };
        self.node_pools(node).map(need).collect()
    }

    pub fn check_room(&mut self, replica: usize, pool: usize, given: i64) -> Checked {
        let pieces = &self.pools[pool].pieces;
        let taken: i64 = pieces.iter().filter(|it| it.state != State::Gone).map(|it| it.size).sum();
        let mut room = self.pools[pool].size - taken;
        if given <= room.max(0) {
            (given == room).then(|| self.counts.hit(Case::ExactFits));
            return Ok(());
        }
        let is_only_reserved = |it: &&Piece| {
            it.state != State::Gone
                && self.seen(replica, Watch::Volumes) < it.announced
                && self.excuse(replica, it).is_none()
        };
        room += pieces.iter().filter(is_only_reserved).map(|it| it.unreserved).sum::<i64>();
        if given <= room {
            self.counts.hit(Case::ExcusedMetadata);
            return Ok(());
        }
        let lapses = Lapse::CASES.map(|(lapse, case)| (Excuse::Lapsed(lapse), case));
        let strays = [
            (Excuse::Unseen, Case::ExcusedUnseen),
            (Excuse::AtStart, Case::ExcusedAtStart),
            (Excuse::Lookalike, Case::ExcusedLookalike),
        ];
        for (excuse, case) in lapses.into_iter().chain(strays) {
            room += pieces
                .iter()
                .filter(|it| self.excuse(replica, it) == Some(excuse))
                .map(|it| it.size)
                .sum::<i64>();
            if given <= room {
                self.counts.hit(case);
                return Ok(());
            }
        }
        Err(format!(
            "unsafe: r{replica} gives {} where {} is left; {}",
            Bytes(given),
            Bytes(room),
            self.account(replica, pool)
        ))
    }

    pub fn account(&self, replica: usize, pool: usize) -> String {
        let pool = &self.pools[pool];
        let mut lines = vec![format!("{} has {}", pool.names[0], Bytes(pool.size))];
        for (position, piece) in pool.pieces.iter().enumerate().filter(|(_, it)| it.state != State::Gone) {
            let (Piece { state, claim, .. }, size, excuse) =
                (piece, Bytes(piece.size), self.excuse(replica, piece));
            lines.push(format!("piece {position}: {size} {state:?}, claim {claim:?}, excuse {excuse:?}"));
        }
        lines.extend(
            pool.names.iter().map(|name| format!("{:?}", self.replicas[replica].ledger().pool(name))),
        );
        lines.join("\n  ")
    }
}
