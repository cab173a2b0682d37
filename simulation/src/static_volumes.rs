//! Retained volumes that serve a new claim: kube-scheduler's binder, the volume controller, and what Headroom can
//! know of them.

use std::ops::Range;

use crate::api::{UNWRITTEN, Version, Watch};
use crate::coverage::Case;
use crate::disks::{GIB, Piece, State};
use crate::driver::Driver;
use crate::provisioner::Next;
use crate::world::{Checked, World};

/// What the binder compares besides class, size and node. A volume has those of the claim that it was made for.
#[derive(Debug, Clone, Copy, Default)]
pub struct Traits {
    pub is_block: bool,
    /// Its access mode is ReadWriteOncePod, and not ReadWriteOnce.
    pub is_exclusive: bool,
    /// A volume has the label, or a claim has a selector for it.
    pub has_label: bool,
}

/// A PersistentVolume's `status.phase`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BindingPhase {
    Pending,
    Bound,
    Released,
    Available,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    ClearClaimRef,
    MarkAvailable,
    WriteClaimRef,
    MarkBound,
    BindClaim,
}

/// One stretch of time in which a volume is Available.
#[derive(Debug)]
pub struct Vacancy {
    volume: usize,
    capacity: i64,
    /// The versions of the PersistentVolume in which it is Available with no `claimRef`.
    versions: Range<Version>,
    /// The scheduler's assume cache has it from the grant on, ahead of any write.
    taker: Option<Taker>,
}

#[derive(Debug, Clone, Copy)]
struct Taker {
    claim: usize,
    /// Headroom saw the same volumes as the scheduler at the grant, so it could tell that this one would be taken.
    was_foreseeable: bool,
}

impl Vacancy {
    fn is_open(&self) -> bool {
        self.versions.end == UNWRITTEN && self.taker.is_none()
    }
}

/// What the binder would do with a pod's claims on one node.
#[derive(Debug, Default)]
pub struct Matching {
    /// Each claim with its vacancy.
    pub served: Vec<(usize, usize)>,
    pub provisioned: Vec<usize>,
}

impl World {
    pub fn pick_traits(&mut self, claim: usize) {
        if self.habits.reuses_volumes {
            let (is_block, is_exclusive, has_label) = (self.one_in(8), self.one_in(8), self.one_in(6));
            self.claims[claim].traits = Traits { is_block, is_exclusive, has_label };
        }
    }

    /// A volume whose claim was deleted before the history begins.
    pub fn add_retained_volume(&mut self) {
        let (node, class) = self.any_node_and_class();
        let (pool, size) = (self.pool_on(node, class), self.rng.i64(1..=3) * GIB);
        if !self.pools[pool].can_take(size) {
            return;
        }
        let claim = self.push_claim(Some(class), size);
        (self.claims[claim].released, self.claims[claim].is_removed) = (0, true);
        let piece = self.add_piece(pool, Piece { claimed: 0..0, ..Piece::new(size, Some(claim), 0) });
        let volume = self.add_volume(claim, format!("pvc-{}", self.claims[claim].uid), piece);
        self.volumes[volume].wanted = size;
        self.set_state(piece, State::OnDisk);
        self.report_created(volume);
        self.piece(piece).announced = self.piece(piece).finished.0;
        self.publish(volume);
        self.let_settle(piece);
        let next = self.retain(volume);
        self.rouse(volume, next);
    }

    /// The volume's claim is gone, and its reclaim policy is Retain.
    pub fn retain(&mut self, volume: usize) -> Next {
        let claim = &self.claims[self.volumes[volume].claim];
        if claim.marked.is_none() && !claim.is_removed {
            return Next::Nothing;
        }
        let is_reused = self.habits.reuses_volumes && claim.class.is_some();
        self.volumes[volume].binding.phase = BindingPhase::Released;
        self.write_binding(volume);
        if is_reused { Next::Reuse(Reuse::ClearClaimRef) } else { Next::Nothing }
    }

    pub fn reuse(&mut self, volume: usize, step: Reuse) -> Next {
        let claim = self.volumes[volume].claim;
        let is_wanted = self.claims[claim].is_wanted();
        match step {
            Reuse::ClearClaimRef if !self.claims[claim].is_removed => Next::Reuse(step),
            Reuse::ClearClaimRef => {
                let has_label = self.rng.bool();
                let binding = &mut self.volumes[volume].binding;
                (binding.claim, binding.traits.has_label) = (None, has_label);
                self.write_binding(volume);
                Next::Reuse(Reuse::MarkAvailable)
            }
            Reuse::MarkAvailable => self.mark_available(volume),
            Reuse::WriteClaimRef if !is_wanted => self.forget_taker(volume),
            Reuse::WriteClaimRef => {
                self.volumes[volume].binding.claim = Some(claim);
                let version = self.write_binding(volume);
                self.latest_vacancy(volume).versions.end = version;
                Next::Reuse(Reuse::MarkBound)
            }
            Reuse::MarkBound | Reuse::BindClaim if !is_wanted => self.retain(volume),
            Reuse::MarkBound => {
                self.volumes[volume].binding.phase = BindingPhase::Bound;
                self.write_binding(volume);
                Next::Reuse(Reuse::BindClaim)
            }
            Reuse::BindClaim => {
                self.counts.hit(Case::StaticBindings);
                self.bind_claim(claim, volume);
                Next::Rest
            }
        }
    }

    fn mark_available(&mut self, volume: usize) -> Next {
        self.volumes[volume].binding.phase = BindingPhase::Available;
        let (version, capacity) = (self.write_binding(volume), self.volumes[volume].binding.capacity);
        self.vacancies.push(Vacancy { volume, capacity, versions: version..UNWRITTEN, taker: None });
        // A claim that named it while it was too small would now be bound by the volume controller alone.
        for claim in 0..self.claims.len() {
            let state = &self.claims[claim];
            if state.volume_name.as_ref() == Some(&self.volumes[volume].binding.name)
                && state.request <= capacity
            {
                self.delete_workload(claim);
            }
        }
        self.retry_refused_pods();
        Next::Vacant
    }

    fn latest_vacancy(&mut self, volume: usize) -> &mut Vacancy {
        let vacancy = self.vacancies.iter_mut().rfind(|vacancy| vacancy.volume == volume);
        vacancy.expect("the volume has been Available")
    }

    /// A user deletes an Available PersistentVolume, and then the volume behind it.
    pub fn delete_available_volume(&mut self) {
        let Some(&vacancy) = self.open_vacancies().first() else { return };
        let volume = self.vacancies[vacancy].volume;
        note!(self, "user: deletes the Available {}", self.volumes[volume].name);
        self.counts.hit(Case::DeletedAvailable);
        self.vacancies[vacancy].versions.end =
            self.write(Watch::Bindings, &self.volumes[volume].binding.name.clone(), None);
        if self.driver == Driver::Capacity {
            // Nothing else stands for the volume, so it is a stray while it stays on disk.
            for piece in self.volumes[volume].pieces.clone() {
                self.piece(piece).knowledge.iter_mut().for_each(|knowledge| knowledge.implied = false);
            }
        }
        let next = self.start_leaving(volume);
        self.rouse(volume, next);
    }

    /// A user names an Available volume in a claim that is too large for it. That claim stays Pending and never
    /// grows the volume, which is still there for others.
    pub fn name_too_small_volume(&mut self) {
        let Some(&vacancy) = self.open_vacancies().first() else { return };
        let volume = &self.volumes[self.vacancies[vacancy].volume];
        let (name, class, size) = (volume.binding.name.clone(), volume.class, volume.actual + GIB);
        let claim = self.push_claim(class, size);
        note!(self, "user: claim {claim} names {name}, which is too small");
        self.counts.hit(Case::MisnamedVolumes);
        self.claims[claim].volume_name = Some(name);
        self.write_claim(claim);
    }

    /// What the scheduler's cache has, in the arbitrary order that decides between volumes of one size.
    pub fn open_vacancies(&mut self) -> Vec<usize> {
        let mut open: Vec<usize> =
            (0..self.vacancies.len()).filter(|&vacancy| self.vacancies[vacancy].is_open()).collect();
        self.rng.shuffle(&mut open);
        open
    }

    fn can_serve(&self, vacancy: &Vacancy, claim: usize, node: usize) -> bool {
        let (volume, claim) = (&self.volumes[vacancy.volume], &self.claims[claim]);
        let (has, wants) = (volume.binding.traits, claim.traits);
        self.node_of(vacancy.volume) == node
            && volume.class == claim.class
            && claim.request <= vacancy.capacity
            && has.is_block == wants.is_block
            && has.is_exclusive == wants.is_exclusive
            && (has.has_label || !wants.has_label)
    }

    /// As `FindMatchingVolume`: the claims by rising request, each with the smallest volume that is left.
    pub fn match_volumes(&self, claims: &[usize], node: usize, open: &[usize]) -> Matching {
        let (mut claims, mut left, mut matching) = (claims.to_vec(), open.to_vec(), Matching::default());
        claims.sort_by_key(|&claim| self.claims[claim].request);
        for claim in claims {
            let fitting = left.iter().copied().filter(|&it| self.can_serve(&self.vacancies[it], claim, node));
            match fitting.min_by_key(|&it| self.vacancies[it].capacity) {
                Some(vacancy) => {
                    left.retain(|&other| other != vacancy);
                    matching.served.push((claim, vacancy));
                }
                None => matching.provisioned.push(claim),
            }
        }
        matching
    }

    /// The scheduler cannot assume a volume that was deleted while the pod was being filtered.
    pub fn can_assume(&self, matching: &Matching) -> bool {
        matching.served.iter().all(|&(_, vacancy)| self.vacancies[vacancy].is_open())
    }

    /// The scheduler assumes the volume at once, and returns it. Its `claimRef` is yet to be written.
    pub fn assume_volume(&mut self, claim: usize, vacancy: usize, was_foreseeable: bool) -> usize {
        let volume = self.vacancies[vacancy].volume;
        note!(self, "scheduler: {} is to serve claim {claim}", self.volumes[volume].name);
        self.vacancies[vacancy].taker = Some(Taker { claim, was_foreseeable });
        self.claims[claim].chosen = Some(self.node_of(volume));
        self.volumes[volume].claim = claim;
        self.volumes[volume].next = Next::Reuse(Reuse::WriteClaimRef);
        volume
    }

    /// The scheduler will not write the `claimRef` after all.
    pub fn forget_taker(&mut self, volume: usize) -> Next {
        self.latest_vacancy(volume).taker = None;
        Next::Vacant
    }

    /// Headroom need no longer remember which volumes the pod was about to take.
    pub fn hide_takers(&mut self, pod: usize) {
        for taker in self.vacancies.iter_mut().filter_map(|vacancy| vacancy.taker.as_mut()) {
            taker.was_foreseeable &= self.claims[taker.claim].pod != Some(pod);
        }
    }

    /// Whether the replica may count on a volume for one of the claims that the scheduler does not have, with no
    /// means to tell. `open` is what the scheduler had when it asked.
    pub fn sees_mirage(&self, replica: usize, claims: &[usize], node: usize, open: &[usize]) -> bool {
        let feed = &self.replicas[replica].feeds[Watch::Bindings as usize];
        self.vacancies.iter().enumerate().any(|(position, vacancy)| {
            let may_see =
                vacancy.versions.start <= feed.seen.max(feed.glimpsed) && feed.seen < vacancy.versions.end;
            let knows_taker =
                vacancy.taker.is_some_and(|it| it.was_foreseeable && self.claims[it.claim].is_wanted());
            may_see
                && !knows_taker
                && !open.contains(&position)
                && claims.iter().any(|&claim| self.can_serve(vacancy, claim, node))
        })
    }

    /// Whether the replica has been told of each volume that the scheduler has for the claims.
    pub fn sees_all(&self, replica: usize, claims: &[usize], node: usize, open: &[usize]) -> bool {
        open.iter().map(|&vacancy| &self.vacancies[vacancy]).all(|vacancy| {
            vacancy.versions.start <= self.seen(replica, Watch::Bindings)
                || claims.iter().all(|&claim| !self.can_serve(vacancy, claim, node))
        })
    }

    /// Once quiet: a claim just like an Available volume passes on its node, however full that is. One with a
    /// selector that asks for a byte more passes only if another volume serves it.
    pub fn probe_available_volume(&mut self, replica: usize) -> Checked {
        let Some(&vacancy) = self.open_vacancies().first() else { return Ok(()) };
        let Vacancy { volume, capacity, .. } = self.vacancies[vacancy];
        for request in [capacity, capacity + 1] {
            let claim = self.push_claim(self.volumes[volume].class, request);
            self.claims[claim].traits = self.volumes[volume].binding.traits;
            self.claims[claim].traits.has_label |= request > capacity;
            self.counts.hit(Case::StaticProbes);
            self.probe(replica, claim, self.node_of(volume))?;
        }
        Ok(())
    }
}
