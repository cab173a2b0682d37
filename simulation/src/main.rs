//! Runs the simulation on a range of seeds.

use std::ops::Range;
use std::process::ExitCode;

const USAGE: &str = "usage: headroom-simulation [backlog] COUNT [FIRST_SEED]";

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1).peekable();
    let is_backlog = arguments.next_if_eq("backlog").is_some();
    let numbers: Result<Vec<u64>, _> = arguments.map(|text| text.parse()).collect();
    let seeds = match numbers.as_deref() {
        Ok(&[count]) => 0..count,
        Ok(&[count, first]) => first..first.saturating_add(count),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    if is_backlog {
        return run_backlogs(seeds);
    }
    match headroom_simulation::run(seeds.clone()) {
        Ok(coverage) => {
            println!("{coverage}seeds {seeds:?} passed");
            ExitCode::SUCCESS
        }
        Err(failure) => {
            eprintln!("{failure}");
            ExitCode::FAILURE
        }
    }
}

/// Prints a line for each seed, and goes on after one that fails.
fn run_backlogs(seeds: Range<u64>) -> ExitCode {
    let mut code = ExitCode::SUCCESS;
    for seed in seeds {
        match headroom_simulation::backlog::run(seed) {
            Ok(outcome) => println!("seed {seed}: {outcome}"),
            Err(finding) => {
                eprintln!("{finding}");
                code = ExitCode::FAILURE;
            }
        }
    }
    code
}
