//! What must hold, judged from the true disks and from which writes each replica has been told of.
//!
//! **Safety**, after every step in which a replica would grant: no other would, and a pool's available space, and every grant,
//! fit beside all that is on its disk or promised there. A piece is left out only under an [`Excuse`].
//!
//! **Once quiet**: nothing is held, the available space is the true free space to the byte, a claim of just
//! that size passes and one byte more does not, and no pod that fits is still waiting.

use headroom_actors::core::{Answer, Effect, Intent, Message, RequestId};
use headroom_ledger::Bytes;

use crate::api::{UNWRITTEN, Watch};
use crate::coverage::Case;
use crate::disks::{GIB, Knowledge, Piece, State};
use crate::driver::Driver;
use crate::scheduler::Phase;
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
}

/// Sums and differences of whole GiB, from -63 to 64.
#[derive(Clone, Copy)]
struct Sums(u128);

impl Sums {
    const ZERO: Self = Self(1 << 63);

    fn plus_or_minus(self, size: i64) -> Self {
        if size % GIB == 0 { Self(self.0 | self.0 << (size / GIB) | self.0 >> (size / GIB)) } else { self }
    }

    fn contains(self, size: i64) -> bool {
        size % GIB == 0 && self.0 >> (63 + size / GIB) & 1 == 1
    }
}

impl World {
    fn seen(&self, replica: usize, watch: Watch) -> u64 {
        self.replicas[replica].feeds[watch as usize].seen
    }

    /// Whether the replica has been told of a claim that stands for the piece, and cannot have heard of its end.
    fn is_claimed(&self, replica: usize, piece: &Piece) -> bool {
        let claims = &self.replicas[replica].feeds[Watch::Claims as usize];
        let has_ended = piece.claimed.end <= claims.glimpsed || piece.knowledge[replica].disclaimed;
        piece.claimed.contains(&claims.seen) && !has_ended
    }

    /// The time up to which all of the replica's watches are proved to have worked. What was in flight then
    /// may still be, as far as it can tell.
    fn proved_until(&self, replica: usize) -> Millis {
        let feeds =
            self.driver.installation().watches().map(|watch| &self.replicas[replica].feeds[watch as usize]);
        feeds.map(|feed| feed.proved_until).min().unwrap_or(0)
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
        let is_known = is_announced || self.is_claimed(replica, piece);
        match piece.knowledge[replica] {
            _ if piece.state == State::Gone => None,
            Knowledge { shown: true, .. } => None,
            Knowledge { presumed_reported: false, .. } if is_known => None,
            _ if self.is_reported(replica, piece) => Some(Excuse::Lookalike),
            Knowledge { presumed_reported: true, .. } => Some(Excuse::AtStart),
            _ => Some(Excuse::Unseen),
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
    fn available(&self, replica: usize, pool: usize) -> Option<i64> {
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
        for pool in 0..self.pools.len() {
            if self.nodes[self.pools[pool].node].alive {
                self.counts.hit(Case::SafetyChecks);
                self.check_room(replica, pool, self.available(replica, pool).unwrap_or(0))?;
            }
        }
        Ok(())
    }

    /// Checks a node that passed, whether or not the scheduler then picks it.
    pub fn check_grant(&mut self, replica: usize, pod: usize, node: usize) -> Checked {
        self.needs(pod, node).into_iter().try_for_each(|(pool, size)| self.check_room(replica, pool, size))
    }

    fn needs(&self, pod: usize, node: usize) -> Vec<(usize, i64)> {
        let claims = self.unplaced_claims(pod);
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
        for (excuse, case) in [
            (Excuse::Unseen, Case::ExcusedUnseen),
            (Excuse::AtStart, Case::ExcusedAtStart),
            (Excuse::Lookalike, Case::ExcusedLookalike),
        ] {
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

    fn account(&self, replica: usize, pool: usize) -> String {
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

    pub fn check_quiet(&mut self) -> Checked {
        self.counts.hit(Case::QuietChecks);
        let leader = self.granter().ok_or("no replica grants, though all is quiet")?;
        (0..self.replicas.len()).try_for_each(|replica| self.check_no_leak(replica))?;
        for pod in 0..self.scheduler.pods.len() {
            let fits = |&node: &usize| self.surely_fits(pod, node);
            let is_waiting = !matches!(self.scheduler.pods[pod].phase, Phase::Placed | Phase::Gone);
            if let Some(node) = self.candidates(pod).into_iter().find(fits).filter(|_| is_waiting) {
                return Err(format!("false refusal: pod{pod} fits n{node}, and is still waiting"));
            }
        }
        (0..self.replicas.len()).try_for_each(|replica| self.check_bound_claim(replica))?;
        self.check_exact_fit(leader)
    }

    /// A follower's figures must be right too, since it may take over at any time.
    fn check_no_leak(&self, replica: usize) -> Checked {
        if let Some(hold) = self.replicas[replica].ledger().hold_views(1).first() {
            return Err(format!("leak: r{replica} still has {hold:?}"));
        }
        for pool in 0..self.pools.len() {
            let expected = self.nodes[self.pools[pool].node].alive.then(|| self.pools[pool].free());
            if self.available(replica, pool) != expected {
                return Err(format!(
                    "leak: {expected:?} should be available on r{replica}; {}",
                    self.account(replica, pool)
                ));
            }
        }
        Ok(())
    }

    /// TopoLVM names its default device class only by repeating its figure. While two classes have that
    /// figure, a claim of the default class needs room in both.
    fn surely_fits(&self, pod: usize, node: usize) -> bool {
        let mut needs = self.needs(pod, node);
        if let (Driver::TopoLvm, [(default, _), (other, size)]) = (self.driver, &mut needs[..])
            && self.pools[*default].free() == self.pools[*other].free()
        {
            let claims = self.unplaced_claims(pod).into_iter().map(|claim| &self.claims[claim]);
            *size += claims.filter(|claim| claim.class == Some(0)).map(|claim| claim.size).sum::<i64>();
        }
        needs.iter().all(|&(pool, size)| self.pools[pool].can_take(size))
    }

    /// Asks for a dry run, which a core that has seen everything answers at once.
    fn passes(&mut self, replica: usize, claim: usize, node: usize) -> bool {
        let request = self.filter_request("probe", &[claim], &[node], Intent::DryRun);
        let state = &mut self.replicas[replica];
        let now = state.time(self.now);
        let message = Message::Request { id: RequestId(0), request, wait_until: now };
        let effects = state.core.as_mut().map(|core| core.handle(message, now)).unwrap_or_default();
        effects.iter().any(|effect| {
            matches!(effect, Effect::Answer { answer: Ok(Answer::Verdicts(verdicts)), .. } if verdicts.passed() == 1)
        })
    }

    /// A pod whose volume exists can always start again.
    fn check_bound_claim(&mut self, replica: usize) -> Checked {
        let home = |claim: usize| {
            let state = Some(&self.claims[claim]).filter(|it| it.bound && it.released == UNWRITTEN)?;
            Some((claim, state.node.filter(|&node| self.nodes[node].alive)?))
        };
        match (0..self.claims.len()).find_map(home) {
            Some((claim, node)) if !self.passes(replica, claim, node) => {
                Err(format!("false refusal: bound claim {claim} is kept from n{node}"))
            }
            _ => Ok(()),
        }
    }

    fn check_exact_fit(&mut self, replica: usize) -> Checked {
        let (node, class) =
            (self.rng.usize(..self.nodes.len()), self.rng.usize(..self.driver.classes().len()));
        let pool = self.pool_on(node, class);
        let free = self.pools[pool].free();
        let largest = if self.driver == Driver::OpenEbs && free > GIB { free - free % GIB } else { free };
        let (request, fits) =
            if largest > 0 && self.rng.bool() { (largest, true) } else { (largest + 1, false) };
        let claim = self.push_claim("probe".into(), Some(class), (request, request), None);
        self.write_claim(claim);
        self.deliver_next(replica, Watch::Claims)?;
        if self.passes(replica, claim, node) == (fits && self.nodes[node].alive) {
            return Ok(());
        }
        Err(format!("wrong answer for {} once quiet; {}", Bytes(request), self.account(replica, pool)))
    }
}
