//! Runs the simulation on a range of seeds.

use std::process::ExitCode;

const USAGE: &str = "usage: headroom-simulation COUNT [FIRST_SEED]";

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|text| text.parse()).collect();
    let seeds = match numbers.as_deref() {
        Ok(&[count]) => 0..count,
        Ok(&[count, first]) => first..first.saturating_add(count),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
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
