//! The life of a volume, one write at a time: pin, resource, disk, status, binding and removal.

use crate::api::{UNWRITTEN, Version, Watch};
use crate::caller::with_drbd_metadata;
use crate::claims::{Claim, Source};
use crate::coverage::Case;
use crate::disks::{Piece, PieceId, State};
use crate::driver::Driver;
use crate::objects;
use crate::offers::{Pin, Promise};
use crate::resizer::{Growth, Resize};
use crate::static_volumes::{BindingPhase, Reuse, Traits};
use crate::timing::{Millis, NEVER, SLOW_BINDING};
use crate::world::{Step, World};

/// What happens to a volume next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Pin,
    /// No volume can be made for the claim, so its owner deletes it.
    GiveUp,
    CreatePrime,
    Request,
    PickGroup,
    Create,
    ReportCreated,
    Publish,
    Bind,
    Rebind,
    /// Nothing, until its claim grows or goes.
    Rest,
    Resize(Resize),
    /// Nothing, until its growth fits or its claim goes.
    Stuck,
    Reuse(Reuse),
    /// Nothing, until the scheduler takes it or a user deletes it.
    Vacant,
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
    FailedToGrow,
}

/// A PersistentVolume.
#[derive(Debug)]
pub struct Binding {
    pub name: String,
    pub created: Millis,
    pub capacity: i64,
    pub traits: Traits,
    /// Its `claimRef`.
    pub claim: Option<usize>,
    pub phase: BindingPhase,
}

#[derive(Debug)]
pub struct Volume {
    pub name: String,
    /// The claim that it serves, or served last.
    pub claim: usize,
    pub class: Option<usize>,
    /// Its first size, then each growth.
    pub pieces: Vec<PieceId>,
    pub next: Next,
    pub status: Status,
    /// When its deletion was asked for.
    pub left: Option<Millis>,
    /// The sizes in its resource's spec and status.
    pub wanted: i64,
    pub actual: i64,
    pub created: Millis,
    pub binding: Binding,
    pub growth: Option<Growth>,
}

impl Binding {
    /// The provisioner makes it for the claim, and leaves the rest to the binder.
    pub fn publish(&mut self, claim: usize, capacity: i64, now: Millis) {
        (self.claim, self.capacity, self.created, self.phase) =
            (Some(claim), capacity, now, BindingPhase::Pending);
    }
}

impl Volume {
    /// For the claim of this `number`. Nothing is written of it yet.
    pub fn new(number: usize, claim: &Claim, name: String, pieces: Vec<PieceId>) -> Self {
        let binding = Binding {
            name: format!("pvc-{}", claim.uid),
            created: 0,
            capacity: 0,
            traits: claim.traits,
            claim: None,
            phase: BindingPhase::Bound,
        };
        Self {
            name,
            claim: number,
            class: claim.class,
            pieces,
            next: Next::Nothing,
            status: Status::New,
            left: None,
            wanted: 0,
            actual: 0,
            created: 0,
            binding,
            growth: None,
        }
    }

    pub fn newest(&self) -> PieceId {
        self.pieces[self.pieces.len() - 1]
    }
}

impl World {
    /// Promises a claim its space on the node, and returns its volume, which awaits the pin. Unless the space
    /// `is_offered`, Headroom learns of it only from the pin.
    pub fn place_claim(&mut self, pod: usize, claim: usize, node: usize, is_offered: bool) -> usize {
        self.claims[claim].chosen = Some(node);
        let pool = self.pool_on(node, self.claims[claim].class.unwrap_or(0));
        let mut piece =
            Piece::new(self.claims[claim].size, Some(claim), if is_offered { 0 } else { UNWRITTEN });
        piece.pin = Some(Pin { pod, written: UNWRITTEN, promise: Promise::Offered });
        if self.obstacle(claim, node).is_some() {
            piece.state = State::Gone;
        }
        let piece = self.add_piece(pool, piece);
        let volume = self.add_volume(claim, format!("pvc-{}", self.claims[claim].uid), piece);
        self.volumes[volume].next = Next::Pin;
        volume
    }

    /// Why the claim gets no volume on the node, however much space that has.
    pub fn obstacle(&self, claim: usize, node: usize) -> Option<&'static str> {
        if self.claims[claim].traits.has_label {
            Some("a claim with a selector is never provisioned")
        } else if self.is_rejected_clone(claim) {
            Some("the clone is always rejected")
        } else if self.source_node(claim).is_some_and(|source| source != node) {
            Some("the clone is made on its source's node")
        } else {
            None
        }
    }

    pub fn add_volume(&mut self, claim: usize, name: String, piece: PieceId) -> usize {
        self.volumes.push(Volume::new(claim, &self.claims[claim], name, vec![piece]));
        self.volumes.len() - 1
    }

    pub fn node_of(&self, volume: usize) -> usize {
        self.pools[self.volumes[volume].newest().0].node
    }

    pub fn rouse(&mut self, volume: usize, next: Next) {
        let delay = self.rng.u64(..=self.step_delay);
        self.rouse_after(delay, volume, next);
    }

    pub fn rouse_after(&mut self, delay: Millis, volume: usize, next: Next) {
        self.volumes[volume].next = next;
        self.after(delay, Step::Provision(volume));
    }

    pub fn provision(&mut self, volume: usize) {
        let (claim, piece) = (self.volumes[volume].claim, self.volumes[volume].newest());
        let is_wanted = self.claims[claim].is_wanted();
        note!(self, "provisioner: {:?} for claim {claim}", self.volumes[volume].next);
        let next = match self.volumes[volume].next {
            Next::Pin | Next::CreatePrime | Next::Request if !is_wanted => self.cancel(piece),
            Next::Pin => self.pin(claim, piece),
            Next::GiveUp => {
                self.delete_workload(claim);
                self.cancel(piece)
            }
            Next::CreatePrime => self.create_prime(volume),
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
            Next::Rebind if !is_wanted => Next::MarkLeaving,
            Next::Rebind => self.rebind(volume),
            Next::Resize(step) => self.resize(volume, step),
            Next::Reuse(step) => self.reuse(volume, step),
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
            Next::Rest | Next::Stuck | Next::Vacant | Next::Nothing => return,
        };
        match next {
            Next::Rest | Next::Stuck | Next::Vacant | Next::Nothing => self.volumes[volume].next = next,
            Next::Bind if self.habits.reports_first => {
                self.counts.hit(Case::SlowBindings);
                let delay = self.rng.u64(..=SLOW_BINDING);
                self.rouse_after(delay, volume, next);
            }
            _ => self.rouse(volume, next),
        }
    }

    fn pin(&mut self, claim: usize, piece: PieceId) -> Next {
        self.claims[claim].node = self.claims[claim].chosen;
        let version = self.write_claim(claim);
        self.claims[claim].pinned = version;
        let piece = self.piece(piece);
        piece.pin.iter_mut().for_each(|pin| pin.written = version);
        piece.claimed.start = piece.claimed.start.min(version);
        if piece.state == State::Gone {
            Next::GiveUp
        } else if self.claims[claim].source == Source::Populator {
            Next::CreatePrime
        } else {
            Next::Request
        }
    }

    pub fn write_binding(&mut self, volume: usize) -> Version {
        let state = &self.volumes[volume];
        let json = objects::binding(self.driver, state, self.node_of(volume), &self.claims);
        self.write(Watch::Bindings, &state.binding.name.clone(), Some(json))
    }

    pub fn write_volume(&mut self, volume: usize) -> Version {
        let state = &self.volumes[volume];
        let class = self.driver.classes()[state.class.unwrap_or(0)].0;
        match objects::volume(self.driver, state, class, &self.pools[state.newest().0]) {
            Some(json) => self.write(Watch::Volumes, &state.name.clone(), Some(json)),
            None => UNWRITTEN,
        }
    }

    pub fn cancel(&mut self, piece: PieceId) -> Next {
        self.set_state(piece, State::Gone);
        self.let_settle(piece);
        Next::Nothing
    }

    /// OpenEBS rounds before it writes the resource. The others leave it to LVM.
    fn size_in_spec(&self, volume: usize) -> i64 {
        let claim = &self.claims[self.volumes[volume].claim];
        match claim.class {
            None => with_drbd_metadata(claim.request),
            Some(_) if self.driver == Driver::OpenEbs => claim.size,
            Some(_) => claim.request,
        }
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
            if self.source_node(self.volumes[volume].claim).is_some() {
                self.counts.hit(Case::Clones);
            }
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

    pub fn report_created(&mut self, volume: usize) -> Next {
        let state = &mut self.volumes[volume];
        (state.status, state.actual) = (Status::Created, self.claims[state.claim].size);
        let (piece, created) = (state.newest(), state.created);
        self.piece(piece).finished = (self.write_volume(volume), created);
        Next::Publish
    }

    pub fn publish(&mut self, volume: usize) -> Next {
        let state = &mut self.volumes[volume];
        let is_replica = state.class.is_none();
        let capacity = if is_replica { self.claims[state.claim].request } else { state.actual };
        state.binding.publish(state.claim, capacity, self.now);
        self.publish_capacity(volume);
        Next::Bind
    }

    /// For a driver with no volume resources, only this write says that the newest piece is on disk.
    pub fn publish_capacity(&mut self, volume: usize) {
        let version = self.write_binding(volume);
        if self.driver == Driver::Capacity {
            let (piece, created) = (self.volumes[volume].newest(), self.volumes[volume].binding.created);
            (self.piece(piece).announced, self.piece(piece).finished) = (version, (version, created));
        }
    }

    fn bind(&mut self, volume: usize, is_wanted: bool) -> Next {
        let (claim, piece) = (self.volumes[volume].claim, self.volumes[volume].newest());
        self.let_settle(piece);
        if !is_wanted {
            return Next::MarkLeaving;
        }
        self.volumes[volume].binding.phase = BindingPhase::Bound;
        self.write_binding(volume);
        if self.claims[claim].volume_name.is_none() {
            let version = self.bind_claim(claim, volume);
            self.piece(piece).bound = self.piece(piece).bound.min(version);
        }
        if matches!(self.claims[claim].source, Source::PrimeOf(_)) { self.begin_import() } else { Next::Rest }
    }

    fn mark_leaving(&mut self, volume: usize) -> Next {
        let is_retained = if self.habits.reuses_volumes { !self.one_in(4) } else { self.one_in(8) };
        if is_retained {
            return self.retain(volume);
        }
        let next = self.start_leaving(volume);
        self.volumes[volume].binding.phase = BindingPhase::Released;
        self.write_binding(volume);
        next
    }

    pub fn start_leaving(&mut self, volume: usize) -> Next {
        self.volumes[volume].left = Some(self.now);
        self.write_volume(volume);
        self.volumes[volume].pieces.clone().into_iter().for_each(|it| self.piece(it).in_flight_until = NEVER);
        Next::Erase
    }

    fn forget(&mut self, volume: usize) -> Next {
        self.write(Watch::Volumes, &self.volumes[volume].name.clone(), None);
        self.write(Watch::Bindings, &self.volumes[volume].binding.name.clone(), None);
        self.volumes[volume].pieces.clone().into_iter().for_each(|piece| self.let_settle(piece));
        Next::Nothing
    }

    /// Hands the claim of a failed volume back to the scheduler.
    fn unpin(&mut self, claim: usize, piece: PieceId, is_wanted: bool) -> Next {
        self.let_settle(piece);
        if matches!(self.claims[claim].source, Source::PrimeOf(_)) && is_wanted {
            // The populator's pod is already on the node, so nobody pins the prime again.
            (self.claims[claim].node, self.claims[claim].chosen) = (None, None);
            self.write_claim(claim);
            self.piece(piece).in_flight_until = NEVER;
            return Next::GiveUp;
        }
        if let Some(pod) = self.claims[claim].pod.filter(|_| is_wanted) {
            (self.claims[claim].node, self.claims[claim].chosen) = (None, None);
            self.write_claim(claim);
            self.note_failed_volume(pod);
        }
        Next::Nothing
    }
}
