//! The life of a volume, one write at a time: pin, resource, disk, status, binding, growth and removal.

use crate::api::{UNWRITTEN, Watch};
use crate::coverage::Case;
use crate::disks::{GIB, Piece, PieceId, State};
use crate::driver::{Driver, REPLICATED};
use crate::objects;
use crate::timing::{Millis, NEVER, SECOND};
use crate::world::{Step, World};

/// What happens to a volume next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Pin,
    Request,
    PickGroup,
    Create,
    ReportCreated,
    Publish,
    Bind,
    /// Nothing, until its claim grows or goes.
    Rest,
    RequestGrowth,
    Grow,
    MarkLeaving,
    Erase,
    Forget,
    DropFailed,
    Unpin,
    Nothing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    New,
    /// OpenEBS has picked its group.
    Placed,
    Created,
    Failed,
}

#[derive(Debug)]
pub struct Volume {
    pub name: String,
    pub claim: usize,
    /// Its first size, then each growth.
    pub pieces: Vec<PieceId>,
    pub next: Next,
    pub status: Status,
    pub leaving: bool,
    /// The sizes in its resource's spec and status.
    pub wanted: i64,
    pub actual: i64,
    pub created: Millis,
    published: Option<Millis>,
}

impl Volume {
    fn newest(&self) -> PieceId {
        self.pieces[self.pieces.len() - 1]
    }
}

impl World {
    /// Promises a claim its space on the node. The pin is written after `delay`.
    pub fn place_claim(&mut self, claim: usize, node: usize, delay: Millis) {
        self.claims[claim].chosen = Some(node);
        let pool = self.pool_on(node, self.claims[claim].class.unwrap_or(0));
        let piece = self.add_piece(pool, Piece::new(self.claims[claim].size, Some(claim), 0));
        self.add_volume(claim, format!("pvc-{}", self.claims[claim].uid), piece, Next::Pin, delay);
    }

    pub fn add_volume(&mut self, claim: usize, name: String, piece: PieceId, next: Next, delay: Millis) {
        let (pieces, status, published) = (vec![piece], Status::New, None);
        let (wanted, actual, created, leaving) = (0, 0, 0, false);
        self.after(delay, Step::Provision(self.volumes.len()));
        self.volumes.push(Volume {
            name,
            claim,
            pieces,
            next,
            status,
            leaving,
            wanted,
            actual,
            created,
            published,
        });
    }

    pub fn rouse(&mut self, volume: usize, next: Next) {
        self.volumes[volume].next = next;
        let delay = self.rng.u64(..=self.step_delay);
        self.after(delay, Step::Provision(volume));
    }

    pub fn provision(&mut self, volume: usize) {
        let (claim, piece) = (self.volumes[volume].claim, self.volumes[volume].newest());
        let is_wanted = self.claims[claim].released == UNWRITTEN;
        note!(self, "provisioner: {:?} for claim {claim}", self.volumes[volume].next);
        let next = match self.volumes[volume].next {
            Next::Pin | Next::Request if !is_wanted => self.cancel(piece),
            Next::Pin => {
                self.claims[claim].node = self.claims[claim].chosen;
                self.write_claim(claim);
                Next::Request
            }
            Next::Request => self.request(volume),
            Next::PickGroup => {
                self.volumes[volume].status = Status::Placed;
                self.piece(piece).announced = self.write_volume(volume);
                Next::Create
            }
            Next::Create => self.create(volume),
            Next::ReportCreated => self.report_created(volume),
            Next::Publish => self.publish(volume),
            Next::Bind => self.bind(volume, is_wanted),
            Next::RequestGrowth => self.request_growth(volume),
            Next::Grow => {
                self.pools[piece.0].earmarked -= self.piece(piece).size;
                self.set_state(piece, State::OnDisk);
                Next::ReportCreated
            }
            Next::MarkLeaving => self.mark_leaving(volume),
            Next::Erase => {
                self.volumes[volume]
                    .pieces
                    .clone()
                    .into_iter()
                    .for_each(|it| self.set_state(it, State::Gone));
                Next::Forget
            }
            Next::Forget => self.forget(volume),
            Next::DropFailed => {
                self.write(Watch::Volumes, &self.volumes[volume].name.clone(), None);
                Next::Unpin
            }
            Next::Unpin => self.unpin(claim, piece, is_wanted),
            Next::Rest | Next::Nothing => return,
        };
        match next {
            Next::Rest | Next::Nothing => self.volumes[volume].next = next,
            _ => self.rouse(volume, next),
        }
    }

    fn write_volume(&mut self, volume: usize) -> u64 {
        let state = &self.volumes[volume];
        let class = self.driver.classes()[self.claims[state.claim].class.unwrap_or(0)].0;
        match objects::volume(self.driver, state, class, &self.pools[state.newest().0]) {
            Some(json) => self.write(Watch::Volumes, &state.name.clone(), Some(json)),
            None => UNWRITTEN,
        }
    }

    fn cancel(&mut self, piece: PieceId) -> Next {
        self.set_state(piece, State::Gone);
        self.let_settle(piece);
        Next::Nothing
    }

    /// OpenEBS rounds before it writes the resource. The others leave it to LVM.
    fn size_in_spec(&self, volume: usize) -> i64 {
        let claim = &self.claims[self.volumes[volume].claim];
        if self.driver == Driver::OpenEbs { claim.size } else { claim.request }
    }

    fn request(&mut self, volume: usize) -> Next {
        (self.volumes[volume].wanted, self.volumes[volume].created) = (self.size_in_spec(volume), self.now);
        let version = self.write_volume(volume);
        if self.driver == Driver::OpenEbs {
            return Next::PickGroup;
        }
        self.piece(self.volumes[volume].newest()).announced = version;
        Next::Create
    }

    fn create(&mut self, volume: usize) -> Next {
        let piece = self.volumes[volume].newest();
        let size = self.piece(piece).size;
        if self.pools[piece.0].can_take(size) && !self.one_in(8) {
            self.counts.hit(Case::Volumes);
            self.set_state(piece, State::OnDisk);
            return Next::ReportCreated;
        }
        self.counts.hit(Case::FailedVolumes);
        self.volumes[volume].status = Status::Failed;
        self.write_volume(volume);
        // Deckhouse's agent tries again for as long as the resource is there.
        if self.driver.is_deckhouse() && self.rng.bool() {
            return Next::Create;
        }
        self.set_state(piece, State::Gone);
        Next::DropFailed
    }

    fn report_created(&mut self, volume: usize) -> Next {
        let state = &mut self.volumes[volume];
        (state.status, state.actual) = (Status::Created, self.claims[state.claim].size);
        let (piece, created) = (state.newest(), state.created);
        let version = self.write_volume(volume);
        let finished = &mut self.piece(piece).finished;
        *finished = (version.min(finished.0), created);
        Next::Publish
    }

    fn binding_name(&self, volume: usize) -> String {
        format!("pvc-{}", self.claims[self.volumes[volume].claim].uid)
    }

    fn publish(&mut self, volume: usize) -> Next {
        let (state, now) = (&mut self.volumes[volume], self.now);
        let (piece, capacity, created) = (state.newest(), state.actual, *state.published.get_or_insert(now));
        let is_replica = self.claims[state.claim].class.is_none();
        let provisioner = if is_replica { REPLICATED } else { self.driver.provisioner() };
        let name = self.binding_name(volume);
        let json = objects::binding(&name, provisioner, capacity, created);
        let version = self.write(Watch::Bindings, &name, Some(json));
        if self.driver == Driver::Capacity {
            (self.piece(piece).announced, self.piece(piece).finished) = (version, (version, created));
        }
        Next::Bind
    }

    fn bind(&mut self, volume: usize, is_wanted: bool) -> Next {
        let (claim, piece) = (self.volumes[volume].claim, self.volumes[volume].newest());
        self.let_settle(piece);
        if !is_wanted {
            return Next::MarkLeaving;
        }
        if !std::mem::replace(&mut self.claims[claim].bound, true) {
            self.piece(piece).bound = self.write_claim(claim);
        }
        Next::Rest
    }

    /// Asks for more on behalf of the claim's owner, who asks Headroom nothing.
    pub fn resize(&mut self, volume: usize) {
        let (claim, pool) = (self.volumes[volume].claim, self.volumes[volume].newest().0);
        let more = self.rng.i64(1..=2) * GIB;
        if self.pools[pool].can_take(more) {
            note!(self, "user: claim {claim} grows by {}Gi", more / GIB);
            self.counts.hit(Case::Resizes);
            self.pools[pool].earmarked += more;
            self.claims[claim].request += more;
            self.claims[claim].size += more;
            let version = self.write_claim(claim);
            let piece =
                self.add_piece(pool, Piece { bound: version, ..Piece::new(more, Some(claim), version) });
            self.volumes[volume].pieces.push(piece);
            self.rouse(volume, Next::RequestGrowth);
        }
    }

    fn request_growth(&mut self, volume: usize) -> Next {
        self.volumes[volume].wanted = self.size_in_spec(volume);
        let (piece, version) = (self.volumes[volume].newest(), self.write_volume(volume));
        self.piece(piece).announced = version;
        // An LVMVolume has no size in its status, so it looks grown at once.
        if self.driver == Driver::OpenEbs {
            self.piece(piece).finished = (version, self.volumes[volume].created);
        }
        Next::Grow
    }

    fn mark_leaving(&mut self, volume: usize) -> Next {
        // The reclaim policy may be Retain.
        if self.one_in(8) {
            return Next::Nothing;
        }
        self.volumes[volume].leaving = true;
        self.write_volume(volume);
        self.volumes[volume].pieces.clone().into_iter().for_each(|it| self.piece(it).in_flight_until = NEVER);
        Next::Erase
    }

    fn forget(&mut self, volume: usize) -> Next {
        self.write(Watch::Volumes, &self.volumes[volume].name.clone(), None);
        self.write(Watch::Bindings, &self.binding_name(volume), None);
        self.volumes[volume].pieces.clone().into_iter().for_each(|piece| self.let_settle(piece));
        Next::Nothing
    }

    /// Hands the claim of a failed volume back to the scheduler.
    fn unpin(&mut self, claim: usize, piece: PieceId, is_wanted: bool) -> Next {
        self.let_settle(piece);
        if let Some(pod) = self.claims[claim].pod.filter(|_| is_wanted) {
            (self.claims[claim].node, self.claims[claim].chosen) = (None, None);
            self.write_claim(claim);
            let delay = self.rng.u64(SECOND..5 * SECOND);
            self.after(delay, Step::Enqueue(pod));
        }
        Next::Nothing
    }
}
