//! The read-only commands: `explain`, `pools`, `plan`, `usage`, `snapshot` and `doctor`.

mod bar;
mod doctor;
mod explain;
mod listing;
mod manifests;
mod output;
mod page;
mod plan;
mod plan_text;
mod pools;
mod progress;
mod release;
mod selector;
mod snapshot;
mod source;
mod terms;
mod usage;

use std::process::ExitCode;

use crate::terminal;

/// As with `diff` and `grep`, 1 is an answer and 2 is the lack of one.
const ANSWER_IS_NO: u8 = 1;
const ERROR: u8 = 2;

#[derive(clap::Subcommand)]
pub enum Command {
    Explain(explain::Args),
    Pools(pools::Args),
    Plan(plan::Args),
    Usage(usage::Args),
    Snapshot(snapshot::Args),
    Doctor(doctor::Args),
}

impl Command {
    pub async fn run(self) -> ExitCode {
        let by_fit = |fits| if fits { ExitCode::SUCCESS } else { ANSWER_IS_NO.into() };
        let code = match self {
            Self::Explain(args) => explain::run(args).await.map(by_fit),
            Self::Pools(args) => pools::run(args).await.map(|()| ExitCode::SUCCESS),
            Self::Plan(args) => plan::run(args).await.map(by_fit),
            Self::Usage(args) => usage::run(args).await.map(|()| ExitCode::SUCCESS),
            Self::Snapshot(args) => snapshot::run(args).await.map(|()| ExitCode::SUCCESS),
            Self::Doctor(args) => doctor::run(args).await,
        };
        code.unwrap_or_else(|error| {
            terminal::report(&error);
            ERROR.into()
        })
    }
}
