//! One seed's cluster, and the loop that runs its history.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::api::{Object, Stream, Version, Watch};
use crate::caller::Caller;
use crate::coverage::Counts;
use crate::disks::{GIB, Pool};
use crate::driver::{Driver, MAX_NODES};
use crate::objects;
use crate::provisioner::Volume;
use crate::scheduler::Scheduler;
use crate::service::Service;
use crate::timing::{Millis, NEVER, PAUSE, PROVISIONING, QUIET, SECOND, SWEEP};
use crate::users::Claim;

/// Far more than any history needs: past it, something is feeding on itself.
const MAX_STEPS: usize = 20_000;

/// What an oracle found, if anything.
pub type Checked = Result<(), String>;

#[derive(Debug)]
pub enum Step {
    /// A user's action, and how many are to follow.
    Act(u32),
    Scan(usize),
    Provision(usize),
    Call(usize),
    Enqueue(usize),
    RemoveClaim(usize),
    Service(crate::service::Step),
}

/// An object as a direct read found it.
pub type Read = (Watch, Object);

#[derive(Debug, Clone, Copy)]
pub struct Node {
    pub alive: bool,
    pub scan_due: bool,
}

pub struct World {
    pub driver: Driver,
    pub rng: Rng,
    pub now: Millis,
    pub last_activity: Millis,
    pub version: Version,
    pub streams: [Stream; Watch::ALL.len()],
    pub nodes: Vec<Node>,
    pub pools: Vec<Pool>,
    pub claims: Vec<Claim>,
    pub volumes: Vec<Volume>,
    pub callers: Vec<Caller>,
    pub scheduler: Scheduler,
    pub service: Service,
    /// This seed's longest delays, of a report and of a provisioner's step.
    pub scan_delay: Millis,
    pub step_delay: Millis,
    pub counts: Counts,
    pub trace: Option<Vec<String>>,
    agenda: BTreeMap<(Millis, u64), Step>,
    scheduled: u64,
    next_sweep: Millis,
}

/// Each seed has its own mix of prompt and slow parts, since faults hide in the differences.
fn pace(rng: &mut Rng, longest: Millis) -> Millis {
    [50, SECOND, 5 * SECOND, longest][rng.usize(..4)].min(longest)
}

impl World {
    pub fn new(seed: u64, traced: bool) -> Self {
        let (driver, mut rng) = (Driver::of(seed), Rng::with_seed(seed));
        let streams = Watch::ALL.map(|watch| Stream {
            longest_delay: pace(&mut rng, driver.longest_delivery(watch)),
            ..Stream::default()
        });
        let nodes = [1, 2, 2, MAX_NODES][rng.usize(..4)];
        let places = (0..nodes).flat_map(|node| (0..driver.pools_per_node()).map(move |at| (node, at)));
        let pool = |(node, at)| Pool::new(node, at, driver.pool_names(node, at), rng.i64(3..=8) * GIB);
        Self {
            driver,
            now: 0,
            last_activity: 0,
            version: 0,
            streams,
            nodes: vec![Node { alive: true, scan_due: true }; nodes],
            pools: places.map(pool).collect(),
            claims: Vec::new(),
            volumes: Vec::new(),
            callers: Vec::new(),
            scheduler: Scheduler::default(),
            service: Service::new(driver),
            scan_delay: pace(&mut rng, driver.scan_delay()),
            step_delay: pace(&mut rng, PROVISIONING),
            counts: Counts::default(),
            trace: traced.then(Vec::new),
            agenda: BTreeMap::new(),
            scheduled: 0,
            next_sweep: SWEEP,
            rng,
        }
    }

    pub fn after(&mut self, delay: Millis, step: Step) {
        self.scheduled += 1;
        self.agenda.insert((self.now + delay, self.scheduled), step);
    }

    pub fn one_in(&mut self, chances: u32) -> bool {
        self.rng.u32(..chances) == 0
    }

    pub fn run(&mut self) -> Checked {
        self.set_up();
        for _ in 0..MAX_STEPS {
            if !self.step()? {
                return self.check_quiet();
            }
            self.schedule()?;
            self.take_confirmations();
            self.check_safety()?;
        }
        Err("the cluster never becomes quiet".into())
    }

    fn set_up(&mut self) {
        for pool in 0..self.pools.len() {
            if self.one_in(3) {
                self.add_foreign_volume(pool);
            }
        }
        for node in 0..self.nodes.len() {
            if self.driver.report_watch() != Watch::Nodes {
                self.write(Watch::Nodes, &format!("n{node}"), Some(objects::node(node)));
            }
            self.scan(node);
        }
        self.start(0);
        let actions = if self.one_in(8) { 12 } else { self.rng.u32(2..=7) };
        self.after(PAUSE + SECOND, Step::Act(actions));
    }

    /// Does whatever comes next, and returns false if nothing does.
    fn step(&mut self) -> Result<bool, String> {
        let planned = self.agenda.first_key_value().map_or(NEVER, |((due, _), _)| *due);
        let arrivals = Watch::ALL.map(|watch| (self.stream(watch).next_arrival(), watch));
        let (arrival, watch) = arrivals.into_iter().min_by_key(|(due, _)| *due).expect("there are watches");
        // Once all is quiet the ledger hears nothing until the next action, so its clock jumps.
        let sweep = if self.next_sweep <= self.last_activity + QUIET { self.next_sweep } else { NEVER };
        let next = planned.min(arrival).min(sweep);
        if next == NEVER {
            return Ok(false);
        }
        self.now = self.now.max(next);
        if self.let_time_pass() {
            self.check_safety()?;
        }
        if next == arrival {
            self.deliver_next(watch)?;
        } else if next == sweep {
            self.next_sweep = self.now + SWEEP;
            self.sweep();
            self.retry_overdue_pods();
        } else if let Some((_, step)) = self.agenda.pop_first() {
            self.take(step)?;
        }
        Ok(true)
    }

    fn take(&mut self, step: Step) -> Checked {
        match step {
            Step::Act(left) => self.act(left),
            Step::Scan(node) => self.scan(node),
            Step::Provision(volume) => self.provision(volume),
            Step::Call(caller) => self.call(caller)?,
            Step::Enqueue(pod) => self.enqueue(pod),
            Step::RemoveClaim(claim) => self.remove_claim(claim),
            Step::Service(step) => self.serve(step)?,
        }
        Ok(())
    }
}
