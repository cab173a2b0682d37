//! Tail latency while the watchers are busy, in an open loop, against the median when they are not.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::args::{Args, Row};
use crate::cluster::replay::Replay;
use crate::cluster::shape::Shape;
use crate::cluster::store::Store;
use crate::cluster::writer::Writer;
use crate::progress::progress;
use crate::report::{Limit, Report, Run, Target};
use crate::service::{Service, Source};
use crate::usage::Observer;
use crate::workload::scheduler::{Round, SchedulerLoop, Style};
use crate::workload::timing::{Call, Pace, Timings};

const STORM_EVENTS_PER_SECOND: u32 = 1000;

/// Quiet and busy phases, one after the other.
const PHASES: usize = 6;

/// A storm has this many times `--rounds`, so that its p99 rests on 30 requests and not on 6.
const STORM_ROUNDS_FACTOR: usize = 5;

/// For the service to apply what it was sent last.
const AFTERMATH: Duration = Duration::from_millis(50);

const RELIST_LIMIT: Duration = Duration::from_secs(60);

struct Bench<'a> {
    service: &'a Service,
    scheduler: SchedulerLoop,
    rate: f64,
    rounds_per_phase: usize,
}

pub fn measure(args: &Args, seed: u64, report: &mut Report) -> Result<()> {
    if !args.wants(Row::Storm) && !args.wants(Row::Relist) {
        return Ok(());
    }
    let bar = progress("starting Headroom on the stand-in API server", 0);
    let service = Service::start(Shape::usual(seed, args.nodes), Source::Replay)?;
    let Some(writer @ Writer { store: Store::Replay(replay), .. }) = &service.writer else {
        unreachable!("the source is a replay");
    };
    let scheduler = SchedulerLoop::new(&service, Style::default(), seed)?;
    let mut bench = Bench {
        service: &service,
        scheduler,
        rate: args.rate,
        rounds_per_phase: args.rounds.div_ceil(PHASES),
    };
    // To warm up.
    bench.phase()?;
    drop(bar);

    if args.wants(Row::Storm) {
        let mut rates = Vec::new();
        let (mut busy, quiet) = bench.alternate("a storm", STORM_ROUNDS_FACTOR * PHASES, |bench| {
            let (rounds, rate) = writer.during_storm(STORM_EVENTS_PER_SECOND, || bench.phase())?;
            rates.push(rate);
            Ok(rounds)
        })?;
        let rate = rates.iter().sum::<f64>() / rates.len() as f64;
        busy.watch_events_per_second = Some(rate);
        // A weaker storm than was asked for would flatter the service.
        let is_full_strength = rate >= 0.95 * f64::from(STORM_EVENTS_PER_SECOND);
        judge(report, &format!("{rate:.0} watch events a second"), busy, quiet, 4.0, is_full_strength)?;
    }
    if args.wants(Row::Relist) {
        let (busy, quiet) = bench.alternate("a relist", PHASES, |bench| bench.relist(replay))?;
        judge(report, "a relist of every kind", busy, quiet, 5.0, true)?;
    }
    Ok(())
}

fn judge(report: &mut Report, during: &str, busy: Run, quiet: Run, limit: f64, is_valid: bool) -> Result<()> {
    for call in [Call::Filter, Call::Prioritize] {
        let name = format!("{} p99, {during}", call.name());
        let target =
            Target::ratio(name, busy.p99(call)?, "p50 when quiet", quiet.p50(call)?, Limit::AtMost(limit));
        report.judge(Target { is_met: target.is_met && is_valid, ..target });
    }
    report.runs.extend([busy, quiet]);
    Ok(())
}

impl Bench<'_> {
    /// Gives the busy run and the quiet one. The service's usage is that of both.
    fn alternate(
        &mut self,
        name: &str,
        phases: usize,
        mut busy_phase: impl FnMut(&mut Self) -> Result<Vec<Round>>,
    ) -> Result<(Run, Run)> {
        let (bar, observer) =
            (progress(&format!("{name} against quiet"), phases), Observer::start(self.service)?);
        let (mut busy, mut quiet) = (Timings::default(), Timings::default());
        for _ in 0..phases {
            quiet.extend(self.phase()?.into_iter().flat_map(|round| round.calls));
            busy.extend(busy_phase(self)?.into_iter().flat_map(|round| round.calls));
            sleep(AFTERMATH);
            bar.inc(1);
        }
        let usage = observer.finish()?;
        let quiet = Run::new(format!("quiet, beside {name}"), &quiet, Default::default());
        Ok((Run::new(format!("during {name}"), &busy, usage), quiet))
    }

    fn phase(&mut self) -> Result<Vec<Round>> {
        let mut pace = Pace::per_second(Some(self.rate));
        (0..self.rounds_per_phase).map(|_| self.scheduler.round(&mut pace)).collect()
    }

    /// Only the rounds that were due while some kind was being listed: the pause before a watcher
    /// starts again is quiet, and would dilute the tail.
    fn relist(&mut self, replay: &Replay) -> Result<Vec<Round>> {
        let (mut pace, mut rounds, began) = (Pace::per_second(Some(self.rate)), Vec::new(), Instant::now());
        replay.expire_watches();
        loop {
            let round = self.scheduler.round(&mut pace)?;
            let due = round.began;
            rounds.push(round);
            match replay.finished_lists() {
                Some(lists) if lists.iter().all(|list| due > list.end + AFTERMATH) => {
                    rounds.retain(|round| {
                        lists.iter().any(|list| (list.start..list.end + AFTERMATH).contains(&round.began))
                    });
                    return Ok(rounds);
                }
                _ => ensure!(
                    began.elapsed() < RELIST_LIMIT,
                    "the relist and its backlog took over {RELIST_LIMIT:?}"
                ),
            }
        }
    }
}
