//! Histories that never go quiet: an endless backlog of jobs on four pools, decided by the real translation and the
//! real ledger. The other histories look for false refusals only at their end, when every doubt has had its time.
//!
//! They have thousands of volumes, so they leave out the replicas, their accidents and the scheduler's queue.
//! `jobs` plays the scheduler and the provisioner, and `checks` states what must hold.

mod checks;
mod jobs;

use std::collections::BTreeMap;
use std::fmt;

use fastrand::Rng;
use headroom_ledger::facts::Change;
use headroom_ledger::{Ledger, Settings, Time};

use self::checks::Observer;
pub use self::checks::Outcome;
use self::jobs::{Job, Stage};
use crate::api::{Object, UNWRITTEN, Version, Watch};
use crate::claims::Claim;
use crate::disks::{EXTENT, GIB, Piece, Pool, State};
use crate::driver::{Driver, Installation};
use crate::objects;
use crate::timing::{Millis, PAUSE, SECOND, TICK, WATCH_LASTS};

const NODES: usize = 4;
const POOL_SIZE: i64 = 100 * GIB;
const ALIKE_SIZE: i64 = 10 * GIB;

/// The pools are full and busy by then.
const DISTURBED_AT: Millis = 45 * SECOND;
/// How long the pools are watched once they have had their time to recover.
const MEASURED_FOR: Millis = 90 * SECOND;

const EVENT_DELAY: Millis = 20;
/// Where reports come at once, the other watches may be this far behind them, as on a loaded machine.
const OVERTAKEN_BY: Millis = 300;
const REPORT_DELAY: std::ops::RangeInclusive<Millis> = 500..=3 * SECOND;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Sizes {
    /// From 1Gi to 10Gi, to the extent.
    Any,
    WholeGi,
    /// 10Gi each, so that no report tells one from another.
    Alike,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Disturbance {
    None,
    /// 4Mi of one pool.
    TakenByHand,
    /// A new process, which has nothing stored to go by.
    Start,
}

/// What one seed plays.
#[derive(Debug, Clone, Copy)]
struct History {
    driver: Driver,
    sizes: Sizes,
    disturbance: Disturbance,
    /// Jobs live 40 to 120 s and not 4 to 12 s, so that most volumes become sure before they go.
    are_jobs_long: bool,
    /// As external-provisioner does, it reports at once, and the claim is bound later. Otherwise reports are late.
    reports_first: bool,
}

impl History {
    fn of(seed: u64) -> Self {
        let mut rest = seed as usize;
        let mut pick = |choices: usize| {
            let picked = rest % choices;
            rest /= choices;
            picked
        };
        Self {
            disturbance: [Disturbance::None, Disturbance::TakenByHand, Disturbance::Start][pick(3)],
            sizes: [Sizes::Any, Sizes::WholeGi, Sizes::Alike][pick(3)],
            driver: [Driver::Thick, Driver::Capacity, Driver::TopoLvm, Driver::OpenEbs][pick(4)],
            are_jobs_long: pick(2) == 1,
            reports_first: pick(2) == 1,
        }
    }

    /// The longest that an event other than a report takes.
    fn event_delay(self) -> Millis {
        if self.reports_first { OVERTAKEN_BY } else { EVENT_DELAY }
    }

    /// A pool that has lost an extent has room for one job fewer, if all are alike.
    fn usable_space(self) -> i64 {
        let has_lost_a_job = self.sizes == Sizes::Alike && self.disturbance == Disturbance::TakenByHand;
        NODES as i64 * POOL_SIZE - if has_lost_a_job { ALIKE_SIZE } else { 0 }
    }

    /// TopoLVM's default class is left out, since it is charged twice whenever two figures agree.
    fn class(self) -> usize {
        usize::from(self.driver == Driver::TopoLvm)
    }
}

impl fmt::Display for History {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { driver, sizes, disturbance, .. } = self;
        let life = if self.are_jobs_long { "long" } else { "short" };
        let reports = if self.reports_first { "first" } else { "late" };
        write!(
            formatter,
            "{driver:?}, {life} jobs of {sizes:?} size, reports {reports}, disturbance {disturbance:?}"
        )
    }
}

enum Event {
    Tick,
    EndWatches,
    Disturb,
    Advance(usize, Stage),
    /// An event for the process of this number.
    Deliver(u32, Watch, Object),
    /// A figure that was read earlier is written.
    Report(String, String),
}

struct Backlog {
    history: History,
    installation: &'static Installation,
    rng: Rng,
    now: Millis,
    agenda: BTreeMap<(Millis, u64), Event>,
    planned: u64,
    version: Version,
    objects: BTreeMap<(usize, String), Object>,
    /// By watch, when its latest event arrives; by node, when its latest report is written. Each keeps its order.
    last_delivery: [Millis; Watch::ALL.len()],
    last_report: [Millis; NODES],
    /// By node, its pools, of which the jobs use the first. They keep only the pieces that are there or promised.
    pools: Vec<Vec<Pool>>,
    /// Every job's claim, by its number.
    claims: Vec<Claim>,
    jobs: BTreeMap<usize, Job>,
    ledger: Ledger,
    process: u32,
    grants_from: Millis,
    observer: Observer,
}

/// Plays one seed, and returns what was measured or the check that failed.
pub fn run(seed: u64) -> Result<Outcome, String> {
    let mut backlog = Backlog::new(seed);
    backlog.play().map_err(|finding| format!("backlog seed {seed} ({}): {finding}", backlog.history))
}

impl Backlog {
    fn new(seed: u64) -> Self {
        let history = History::of(seed);
        let driver = history.driver;
        let pools_of = |node| {
            (0..driver.pools_per_node())
                .map(move |at| Pool::new(node, at, driver.pool_names(node, at), POOL_SIZE * (at as i64 + 1)))
        };
        Self {
            history,
            installation: driver.installation(false),
            rng: Rng::with_seed(seed),
            now: 0,
            agenda: BTreeMap::new(),
            planned: 0,
            version: 0,
            objects: BTreeMap::new(),
            last_delivery: Default::default(),
            last_report: Default::default(),
            pools: (0..NODES).map(|node| pools_of(node).collect()).collect(),
            claims: Vec::new(),
            jobs: BTreeMap::new(),
            ledger: Ledger::new(Settings::default()),
            process: 0,
            grants_from: 0,
            observer: Observer::new(history),
        }
    }

    fn play(&mut self) -> Result<Outcome, String> {
        for node in 0..NODES {
            self.write(Watch::Nodes, format!("n{node}"), Some(objects::node(node)));
            for (name, json) in objects::reports(self.history.driver, &self.pools[node]) {
                self.write(self.history.driver.report_watch(), name, Some(json));
            }
        }
        self.start_process()?;
        self.plan(0, Event::Tick);
        self.plan(WATCH_LASTS, Event::EndWatches);
        self.plan(DISTURBED_AT, Event::Disturb);
        while let Some(((due, _), event)) = self.agenda.pop_first()
            && due < self.observer.recovered_by() + MEASURED_FOR
        {
            self.now = due;
            self.handle(event)?;
        }
        self.observer.conclude()
    }

    fn handle(&mut self, event: Event) -> Result<(), String> {
        match event {
            Event::Tick => {
                self.plan(self.now + TICK, Event::Tick);
                self.schedule()?;
                self.observe();
            }
            Event::EndWatches => {
                self.plan(self.now + WATCH_LASTS, Event::EndWatches);
                self.ledger.sweep(self.time());
                self.ledger.set_heard_through(self.time());
            }
            Event::Disturb => self.disturb()?,
            Event::Advance(job, stage) => self.advance(job, stage),
            Event::Deliver(process, watch, object) if process == self.process => {
                self.deliver(watch, &object)?
            }
            Event::Deliver(..) => {}
            Event::Report(name, json) => self.write(self.history.driver.report_watch(), name, Some(json)),
        }
        Ok(())
    }

    fn disturb(&mut self) -> Result<(), String> {
        match self.history.disturbance {
            Disturbance::None => {}
            Disturbance::Start => self.start_process()?,
            // What is promised meanwhile could fail for lack of the extent, and no check would be to blame.
            Disturbance::TakenByHand if self.room(0) < EXTENT => self.plan(self.now + 10, Event::Disturb),
            Disturbance::TakenByHand => {
                self.pools[0][0]
                    .pieces
                    .push(Piece { state: State::OnDisk, ..Piece::new(EXTENT, None, UNWRITTEN) });
                self.observer.note_stray(self.now + REPORT_DELAY.end() + EVENT_DELAY);
                self.report(0);
            }
        }
        Ok(())
    }

    fn start_process(&mut self) -> Result<(), String> {
        self.process += 1;
        self.grants_from = self.now + PAUSE;
        self.ledger =
            Ledger::new(Settings { drivers: self.installation.drivers.for_ledger(), ..Settings::default() });
        self.ledger.set_heard_through(self.time());
        self.apply(self.installation.fixed.clone());
        for ((watch, _), object) in self.objects.clone() {
            self.deliver(Watch::ALL[watch], &object)?;
        }
        self.ledger.finish_listing(self.time());
        self.jobs.values_mut().for_each(|job| job.is_due = true);
        Ok(())
    }

    fn time(&self) -> Time {
        Time(self.now)
    }

    fn plan(&mut self, due: Millis, event: Event) {
        self.planned += 1;
        self.agenda.insert((due, self.planned), event);
    }

    /// What is neither on the node's disk nor promised there.
    fn room(&self, node: usize) -> i64 {
        POOL_SIZE - self.pools[node][0].pieces.iter().map(|piece| piece.size).sum::<i64>()
    }

    /// Reads the node's free space now. A later reading is never written before an earlier one.
    fn report(&mut self, node: usize) {
        let delay = self.rng.u64(if self.history.reports_first { 0..=EVENT_DELAY } else { REPORT_DELAY });
        self.last_report[node] = self.last_report[node].max(self.now + delay);
        for (name, json) in objects::reports(self.history.driver, &self.pools[node]) {
            self.plan(self.last_report[node], Event::Report(name, json));
        }
    }

    fn write(&mut self, watch: Watch, name: String, json: Option<String>) {
        self.version += 1;
        let object = Object { name: name.as_str().into(), version: self.version, json: json.map(Into::into) };
        match object.json {
            Some(_) => self.objects.insert((watch as usize, name), object.clone()),
            None => self.objects.remove(&(watch as usize, name)),
        };
        let is_report = watch == self.history.driver.report_watch();
        let delay = self.rng.u64(..=if is_report { EVENT_DELAY } else { self.history.event_delay() });
        let due = self.last_delivery[watch as usize].max(self.now + delay);
        self.last_delivery[watch as usize] = due;
        self.plan(due, Event::Deliver(self.process, watch, object));
    }

    fn deliver(&mut self, watch: Watch, object: &Object) -> Result<(), String> {
        self.apply(self.installation.translate(watch, object, self.now)?);
        Ok(())
    }

    fn apply(&mut self, changes: Vec<Change>) {
        changes.into_iter().for_each(|change| self.ledger.apply(change, Time(self.now)));
    }
}

#[cfg(test)]
mod tests {
    fn passes(seed: u64) {
        println!("{}", super::run(seed).unwrap_or_else(|finding| panic!("{finding}")));
    }

    #[test]
    fn the_disks_stay_full_under_jobs_of_any_size() {
        passes(0);
    }

    #[test]
    fn an_extent_that_is_taken_by_hand_does_not_hide_in_the_rounding_of_deleted_volumes() {
        passes(13);
    }

    #[test]
    fn doubt_ends_after_a_start_among_jobs_that_are_all_alike() {
        passes(8);
    }

    #[test]
    fn a_pause_does_not_end_on_a_report_that_lags_behind_a_deletion() {
        passes(40);
    }

    #[test]
    fn a_report_that_overtakes_a_deletion_starts_no_doubt() {
        passes(108);
    }

    #[test]
    fn a_report_that_overtakes_a_deletion_does_not_prolong_a_pause() {
        passes(134);
    }
}
