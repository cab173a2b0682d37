//! A deterministic simulation: the real translation and the real `Core`, against a model of true disks.
//!
//! One seed makes one small cluster with one driver, and one history for it:
//!
//! ```text
//! users, provisioner -> api -> feeds ----> replica (one or two cores) <-> errands (Lease, store, reads)
//! scheduler, caller --------> calls ------/    |
//!        |                                     |
//!      disks -------------> oracle <-----------+
//! ```
//!
//! `oracle`, `offers` and `quiet` state what is checked and what is excused. `timing` holds the bounds that Headroom assumes.
//! `writes` is the scheduler's queue at the API server, and `guard` what that asks Headroom about a pin.
//! `static_volumes`, `populator`, `clones`, `resizer` and `attachments` each add one practice, with its checks.
//! Each of these histories ends in a calm. [`backlog`] has those that do not.

/// Adds a line to the trace. The arguments are evaluated only when a failed seed is replayed.
macro_rules! note {
    ($world:expr, $($text:tt)*) => {
        if $world.trace.is_some() {
            let line = format!("{:>9.3} {}", $world.now as f64 / 1000.0, format_args!($($text)*));
            $world.trace.as_mut().into_iter().for_each(|trace| trace.push(line.clone()));
        }
    };
}

mod api;
mod attachments;
pub mod backlog;
mod caller;
mod calls;
mod claims;
mod clones;
mod coverage;
mod disks;
mod driver;
mod errands;
mod feeds;
mod guard;
mod objects;
mod offers;
mod oracle;
mod pods;
mod populator;
mod provisioner;
mod quiet;
mod replica;
mod resizer;
mod scheduler;
mod static_volumes;
mod timing;
mod users;
mod world;
mod writes;

use std::fmt;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use coverage::Coverage;
use world::World;

/// How much of a failed seed's history is shown, unless the seed is run alone.
const SHORT_TRACE: usize = 40;

/// A seed that broke a guarantee.
pub struct Failure {
    seed: u64,
    finding: String,
    trace: Vec<String>,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, finding, trace } = self;
        trace.iter().try_for_each(|line| writeln!(formatter, "{line}"))?;
        writeln!(formatter, "seed {seed} ({:?}): {finding}", driver::Driver::of(*seed))?;
        write!(formatter, "its whole trace: cargo run -p headroom-simulation -- 1 {seed}")
    }
}

/// Runs the seeds in order, up to the first that fails.
pub fn run(seeds: Range<u64>) -> Result<Coverage, Failure> {
    let shown = if seeds.end.saturating_sub(seeds.start) == 1 { usize::MAX } else { SHORT_TRACE };
    let mut coverage = Coverage::default();
    for seed in seeds {
        let mut world = World::new(seed, false);
        if let Err(finding) = finish(&mut world) {
            let mut replay = World::new(seed, true);
            assert_eq!(finish(&mut replay).as_ref(), Err(&finding), "seed {seed} is not deterministic");
            let mut trace = replay.trace.unwrap_or_default();
            trace.drain(..trace.len().saturating_sub(shown));
            return Err(Failure { seed, finding, trace });
        }
        coverage.add(world.driver, &world.counts);
    }
    Ok(coverage)
}

fn finish(world: &mut World) -> Result<(), String> {
    catch_unwind(AssertUnwindSafe(|| world.run())).unwrap_or_else(|_| Err("it panicked".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_guarantees_hold_and_every_case_is_reached() {
        let coverage = run(0..3000).unwrap_or_else(|failure| panic!("\n{failure}"));
        println!("{coverage}");
        assert_eq!(coverage.gaps(), [""; 0], "the simulation no longer reaches these cases");
    }

    #[test]
    fn a_seed_always_gives_the_same_history() {
        let history = |seed| {
            let mut world = World::new(seed, true);
            (world.run(), world.trace)
        };
        (0..12).for_each(|seed| assert_eq!(history(seed), history(seed)));
        assert_ne!(history(0), history(6));
    }
}
