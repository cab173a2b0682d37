//! kube-scheduler: it filters one pod at a time, and pins the claims of each while it filters the next.

use std::collections::VecDeque;

use headroom_ledger::{Access, Lookup, NodeNames, Outcome, PodClaim, Time, Verdicts};

use crate::api::Watch;
use crate::coverage::Case;
use crate::objects::NAMESPACE;
use crate::service::Task;
use crate::timing::{ACTING, Millis, RETRY, SECOND, WAITING};
use crate::world::{Checked, Step, World};

/// After this many grants that came to nothing, a pod's owner gives up.
const MAX_ATTEMPTS: u32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Queued,
    Refused {
        at: Millis,
    },
    /// Queued by kube-scheduler's own timer, although Headroom did not wake it.
    Overdue,
    Placed,
    Gone,
}

#[derive(Debug)]
pub struct Pod {
    pub claims: Vec<usize>,
    pub phase: Phase,
    attempts: u32,
}

#[derive(Debug)]
struct Request {
    pod: usize,
    asked: headroom_ledger::Pod,
    deadline: Millis,
    is_reading: bool,
    /// The ledger's revision when it said to wait.
    waits_since: Option<u64>,
}

#[derive(Debug, Default)]
pub struct Scheduler {
    pub pods: Vec<Pod>,
    queue: VecDeque<usize>,
    request: Option<Request>,
    /// Pods that met a closed service, and are tried again once it is open.
    backing_off: Vec<usize>,
    next_wake_check: Millis,
}

impl World {
    pub fn add_pod(&mut self, claims: Vec<usize>) {
        self.scheduler.queue.push_back(self.scheduler.pods.len());
        self.scheduler.pods.push(Pod { claims, phase: Phase::Queued, attempts: 0 });
    }

    pub fn enqueue(&mut self, pod: usize) {
        let state = &mut self.scheduler.pods[pod];
        if matches!(state.phase, Phase::Placed | Phase::Refused { .. }) {
            state.phase = if state.attempts < MAX_ATTEMPTS { Phase::Queued } else { Phase::Gone };
            self.scheduler.queue.push_back(pod);
        }
    }

    pub fn wake_all(&mut self) {
        for pod in 0..self.scheduler.pods.len() {
            match self.scheduler.pods[pod].phase {
                Phase::Refused { .. } => self.enqueue(pod),
                Phase::Overdue => self.scheduler.pods[pod].phase = Phase::Queued,
                _ => {}
            }
        }
    }

    pub fn retry_overdue_pods(&mut self) {
        self.wake_if_told();
        let is_idle = self.may_grant() && self.scheduler.request.is_none();
        for pod in 0..self.scheduler.pods.len() {
            let Phase::Refused { at } = self.scheduler.pods[pod].phase else { continue };
            if at + RETRY <= self.now {
                self.enqueue(pod);
                // After a jump in time, the ledger may rightly have forgotten the pod.
                if is_idle && self.scheduler.queue.len() == 1 && self.now < at + RETRY + 50 * SECOND {
                    self.scheduler.pods[pod].phase = Phase::Overdue;
                }
            }
        }
    }

    fn wake_if_told(&mut self) {
        self.scheduler.next_wake_check = self.now + SECOND;
        if self.may_grant() && self.service.ledger.should_wake(Time(self.now)) {
            note!(self, "ledger: wakes the scheduler");
            self.counts.hit(Case::Wakes);
            self.wake_all();
        }
    }

    pub fn drop_request(&mut self) {
        self.scheduler.backing_off.extend(self.scheduler.request.take().map(|request| request.pod));
    }

    pub fn resume_request(&mut self) {
        self.scheduler.request.iter_mut().for_each(|request| request.is_reading = false);
    }

    /// The pod as Headroom is asked about it.
    pub fn pod_for(&self, name: &str, claims: &[usize]) -> headroom_ledger::Pod {
        let claim = |&claim: &usize| PodClaim { name: self.claims[claim].id.clone(), hint: false };
        let claims = claims.iter().map(claim).collect();
        headroom_ledger::Pod { name: format!("{NAMESPACE}/{name}").into(), claims, looked_up: Vec::new() }
    }

    /// kube-scheduler itself keeps a pod to the node of a claim that has one.
    pub fn candidates(&self, pod: usize) -> Vec<usize> {
        let fixed = self.scheduler.pods[pod].claims.iter().find_map(|&claim| self.claims[claim].chosen);
        let allowed = |&node: &usize| self.nodes[node].alive && fixed.is_none_or(|fixed| fixed == node);
        (0..self.nodes.len()).filter(allowed).collect()
    }

    /// Filters pods until one has to wait or none is left.
    pub fn schedule(&mut self) -> Checked {
        if self.scheduler.next_wake_check <= self.now {
            self.wake_if_told();
        }
        if self.may_grant() {
            self.scheduler.queue.extend(self.scheduler.backing_off.drain(..));
        }
        while let Some(request) = self.scheduler.request.take().or_else(|| self.next_request()) {
            let is_unchanged = request.waits_since == Some(self.service.ledger.revision());
            let is_blocked = request.is_reading || (is_unchanged && self.now < request.deadline);
            self.scheduler.request = if is_blocked { Some(request) } else { self.ask(request)? };
            if self.scheduler.request.is_some() {
                break;
            }
        }
        Ok(())
    }

    fn next_request(&mut self) -> Option<Request> {
        let pod = self.scheduler.queue.pop_front()?;
        let asked = self.pod_for(&format!("pod{pod}"), &self.scheduler.pods[pod].claims);
        Some(Request { pod, asked, deadline: self.now + WAITING, is_reading: false, waits_since: None })
    }

    /// Returns the request if it is to be asked again.
    fn ask(&mut self, mut request: Request) -> Result<Option<Request>, String> {
        let (pod, nodes) = (request.pod, self.candidates(request.pod));
        if self.scheduler.pods[pod].phase == Phase::Gone || nodes.is_empty() {
            self.scheduler.pods[pod].phase = Phase::Gone;
            return Ok(None);
        }
        let access =
            Access { may_grant: self.may_grant(), may_wait: self.now < request.deadline, may_hold: true };
        let outcome = self.service.ledger.filter(&request.asked, &node_names(&nodes), access, Time(self.now));
        note!(self, "ledger: filters pod{pod} on {nodes:?}: {}", summary(&outcome));
        match outcome {
            Outcome::Decided(verdicts) if verdicts.passed() > 0 => {
                self.granted(&request, &nodes, &verdicts)?
            }
            Outcome::Decided(_) | Outcome::Failed(_) if access.may_grant => {
                self.counts.hit(Case::Refusals);
                self.scheduler.pods[pod].phase = Phase::Refused { at: self.now };
            }
            Outcome::Decided(_) | Outcome::Failed(_) | Outcome::Closed => {
                self.counts.hit(Case::Closed);
                self.scheduler.backing_off.push(pod);
            }
            Outcome::Unmanaged => return Err(format!("pod{pod} passed as if it had no managed claim")),
            Outcome::Wait => {
                if request.waits_since.replace(self.service.ledger.revision()).is_none() {
                    self.counts.hit(Case::Waits);
                    self.plan(request.deadline - self.now, Task::Look);
                }
                return Ok(Some(request));
            }
            Outcome::Lookup(lookups) => {
                self.look_up(&lookups);
                request.asked.looked_up.extend(lookups);
                return Ok(Some(Request { is_reading: true, waits_since: None, ..request }));
            }
        }
        Ok(None)
    }

    fn look_up(&mut self, lookups: &[Lookup]) {
        self.counts.hit(Case::Lookups);
        if lookups.iter().any(|lookup| matches!(lookup, Lookup::Class(_))) {
            let fixed = self.driver.installation().fixed.iter().cloned();
            fixed.for_each(|change| self.service.ledger.assume(change, Time(self.now)));
        }
        let reads = lookups.iter().filter_map(|lookup| match lookup {
            Lookup::Claim(name) => self.read(Watch::Claims, name),
            Lookup::Binding(name) => self.read(Watch::Bindings, name),
            Lookup::Class(_) => None,
        });
        let (reads, delay) = (reads.collect(), self.rng.u64(..100));
        self.plan(delay, Task::Resume(reads));
    }

    fn granted(&mut self, request: &Request, nodes: &[usize], verdicts: &Verdicts) -> Checked {
        let pod = request.pod;
        if self.scheduler.pods[pod].phase == Phase::Overdue && request.asked.looked_up.is_empty() {
            return Err(format!("pod{pod} fits, but the scheduler was not woken"));
        }
        self.counts.hit(Case::Grants);
        let passed: Vec<usize> = nodes
            .iter()
            .zip(verdicts.iter())
            .filter(|(_, why)| why.is_none())
            .map(|(&node, _)| node)
            .collect();
        passed.iter().try_for_each(|&node| self.check_grant(pod, node))?;
        self.scheduler.pods[pod].phase = Phase::Placed;
        self.scheduler.pods[pod].attempts += 1;
        self.last_activity = self.now;
        if self.one_in(12) {
            self.abandon_offer(request);
            return Ok(());
        }
        let node = passed[self.rng.usize(..passed.len())];
        note!(self, "scheduler: pod{pod} goes to n{node}");
        for claim in self.unplaced_claims(pod) {
            let delay = self.rng.u64(..=self.step_delay.min(ACTING));
            self.place_claim(claim, node, delay);
        }
        Ok(())
    }

    pub fn unplaced_claims(&self, pod: usize) -> Vec<usize> {
        let claims = self.scheduler.pods[pod].claims.iter().copied();
        claims.filter(|&claim| self.claims[claim].chosen.is_none()).collect()
    }

    /// Another plug-in turns the pod down, or the scheduler hangs up before the answer.
    fn abandon_offer(&mut self, request: &Request) {
        let hung_up = self.rng.bool();
        note!(self, "scheduler: does nothing with the offer to pod{}; hung up: {hung_up}", request.pod);
        self.counts.hit(Case::AbandonedOffers);
        if hung_up {
            self.service.ledger.withdraw(&request.asked);
        }
        let delay = self.rng.u64(SECOND..90 * SECOND);
        self.after(delay, Step::Enqueue(request.pod));
    }
}

pub fn node_names(nodes: &[usize]) -> NodeNames {
    nodes.iter().map(|&node| ["n0", "n1", "n2"][node]).collect()
}

fn summary(outcome: &Outcome<Verdicts>) -> String {
    let Outcome::Decided(verdicts) = outcome else { return format!("{outcome:?}") };
    let verdict = |node| verdicts.reason(node).map_or("passes".into(), |reason| reason.cause.code());
    (0..verdicts.iter().len()).map(verdict).collect::<Vec<_>>().join(", ")
}
