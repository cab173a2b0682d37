//! The life of a job, from the backlog to the deletion of its volume.

use headroom_ledger::{Access, NodeNames, Outcome, Pod, PodClaim};

use super::{ALIKE_SIZE, Backlog, Event, Sizes};
use crate::api::{UNWRITTEN, Watch};
use crate::claims::{Claim, ClaimPhase};
use crate::disks::{EXTENT, GIB, Piece, State};
use crate::driver::Driver;
use crate::objects;
use crate::provisioner::{Status, Volume};
use crate::static_volumes::BindingPhase;
use crate::timing::{Millis, SECOND};

/// So many jobs are always waiting.
const WAITING: usize = 16;

/// One step of the provisioner, and how long the binder takes where that comes last.
const STEP: Millis = 20;
const BINDING: Millis = SECOND;

#[derive(Debug, Clone, Copy)]
pub(super) enum Stage {
    Request,
    Create,
    Publish,
    Bind,
    Finish,
    Erase,
    Forget,
}

pub(super) struct Job {
    pub size: i64,
    /// `None` while it waits.
    pub node: Option<usize>,
    /// The scheduler will try it: it is new, or has been woken.
    pub is_due: bool,
    created: Millis,
    volume: Volume,
}

impl Backlog {
    /// Tries each job that is due, oldest first, and tops the backlog up.
    pub(super) fn schedule(&mut self) -> Result<(), String> {
        let waiting: Vec<usize> =
            self.jobs.iter().filter(|(_, it)| it.node.is_none()).map(|(&job, _)| job).collect();
        (waiting.len()..WAITING).for_each(|_| self.add_job());
        if self.now < self.grants_from {
            return Ok(());
        }
        let is_woken = self.ledger.should_wake(self.time());
        for number in waiting {
            let job = &self.jobs[&number];
            if (job.is_due || is_woken) && job.created + self.history.event_delay() < self.now {
                self.try_job(number)?;
            }
        }
        Ok(())
    }

    fn add_job(&mut self) {
        let size = match self.history.sizes {
            Sizes::Alike => ALIKE_SIZE,
            // OpenEBS makes nothing else.
            Sizes::Any if self.history.driver != Driver::OpenEbs => {
                self.rng.i64(GIB / EXTENT..=10 * GIB / EXTENT) * EXTENT
            }
            Sizes::Any | Sizes::WholeGi => self.rng.i64(1..=10) * GIB,
        };
        let number = self.claims.len();
        let claim = Claim::new(number, Some(self.history.class()), size);
        let volume = Volume::new(number, &claim, format!("pvc-{}", claim.uid), Vec::new());
        self.claims.push(claim);
        self.jobs.insert(number, Job { size, node: None, is_due: true, created: self.now, volume });
        self.write_claim(number);
    }

    fn try_job(&mut self, number: usize) -> Result<(), String> {
        let claims = vec![PodClaim { name: self.claims[number].id.clone(), hint: false }];
        let pod = Pod { name: format!("ns/job{number}").into(), claims, looked_up: Vec::new() };
        let nodes: NodeNames = ["n0", "n1", "n2", "n3"].into_iter().collect();
        let Outcome::Decided(verdicts) = self.ledger.filter(&pod, &nodes, Access::NOW, self.time()) else {
            return Err(format!("job {number} gets no verdicts"));
        };
        let passed: Vec<usize> =
            verdicts.iter().enumerate().filter(|(_, why)| why.is_none()).map(|it| it.0).collect();
        passed.iter().try_for_each(|&node| self.check_grant(node, self.claims[number].size))?;
        let node = self.rng.choice(passed);
        let job = self.jobs.get_mut(&number).expect("the job waits");
        (job.node, job.is_due) = (node, false);
        let Some(node) = node else { return Ok(()) };

        self.pools[node][0].pieces.push(Piece::new(job.size, Some(number), UNWRITTEN));
        // The scheduler's choice, by which the offer on the other nodes ends before the next job is tried.
        self.ledger.prioritize(&pod, &[nodes.get(node)].into_iter().collect(), Access::NOW, self.time());
        (self.claims[number].chosen, self.claims[number].node) = (Some(node), Some(node));
        self.write_claim(number);
        self.plan(self.now + STEP, Event::Advance(number, Stage::Request));
        Ok(())
    }

    pub(super) fn advance(&mut self, number: usize, stage: Stage) {
        let job = self.jobs.get_mut(&number).expect("a job stays until its last stage");
        let (node, size, volume) = (job.node.expect("the job is placed"), job.size, &mut job.volume);
        let pieces = &mut self.pools[node][0].pieces;
        let (next, delay) = match stage {
            Stage::Request => {
                (volume.wanted, volume.created, volume.status) = (size, self.now, Status::Placed);
                self.write_volume(number);
                (Stage::Create, STEP)
            }
            Stage::Create => {
                pieces
                    .iter_mut()
                    .filter(|it| it.claim == Some(number))
                    .for_each(|it| it.state = State::OnDisk);
                self.report(node);
                (Stage::Publish, STEP)
            }
            Stage::Publish => {
                (volume.status, volume.actual) = (Status::Created, size);
                volume.binding.publish(number, size, self.now);
                self.write_volume(number);
                self.write_binding(number);
                (Stage::Bind, if self.history.reports_first { BINDING } else { STEP })
            }
            Stage::Bind => {
                volume.binding.phase = BindingPhase::Bound;
                let claim = &mut self.claims[number];
                claim.volume_name = Some(volume.binding.name.clone());
                (claim.phase, claim.resize.capacity) = (ClaimPhase::Bound, size);
                self.write_binding(number);
                self.write_claim(number);
                let scale = if self.history.are_jobs_long { 10 } else { 1 };
                (Stage::Finish, scale * self.rng.u64(4 * SECOND..=12 * SECOND))
            }
            Stage::Finish => {
                (volume.left, volume.binding.phase) = (Some(self.now), BindingPhase::Released);
                self.write(Watch::Claims, self.claims[number].id.to_string(), None);
                self.write_binding(number);
                self.write_volume(number);
                (Stage::Erase, STEP)
            }
            Stage::Erase => {
                pieces.retain(|piece| piece.claim != Some(number));
                self.report(node);
                (Stage::Forget, STEP)
            }
            Stage::Forget => {
                let name = volume.name.clone();
                self.write(Watch::Bindings, name.clone(), None);
                if self.history.driver != Driver::Capacity {
                    self.write(Watch::Volumes, name, None);
                }
                self.jobs.remove(&number);
                return;
            }
        };
        self.plan(self.now + delay, Event::Advance(number, next));
    }

    fn write_claim(&mut self, number: usize) {
        let json = objects::claim(self.history.driver, &self.claims[number], &self.claims);
        self.write(Watch::Claims, self.claims[number].id.to_string(), Some(json));
    }

    fn write_binding(&mut self, number: usize) {
        let Job { volume, node, .. } = &self.jobs[&number];
        let json = objects::binding(self.history.driver, volume, node.unwrap_or_default(), &self.claims);
        self.write(Watch::Bindings, volume.name.clone(), Some(json));
    }

    fn write_volume(&mut self, number: usize) {
        let (Job { volume, node, .. }, driver) = (&self.jobs[&number], self.history.driver);
        let class = driver.classes()[self.history.class()].0;
        if let Some(json) = objects::volume(driver, volume, class, &self.pools[node.unwrap_or_default()][0]) {
            self.write(Watch::Volumes, volume.name.clone(), Some(json));
        }
    }
}
