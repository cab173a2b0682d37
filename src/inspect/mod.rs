//! The read-only commands: `explain`, `pools`, `plan`, `usage` and `snapshot`.

mod bar;
mod explain;
mod listing;
mod manifests;
mod output;
mod page;
mod plan;
mod plan_text;
mod pools;
mod release;
mod selector;
mod snapshot;
mod source;
mod terms;
mod usage;

use std::process::ExitCode;

use crate::terminal;

/// As with `diff` and `grep`, 1 is an answer and 2 is the lack of one.
const DOES_NOT_FIT: u8 = 1;
const ERROR: u8 = 2;

#[derive(clap::Subcommand)]
pub enum Command {
    Explain(explain::Args),
    Pools(pools::Args),
    Plan(plan::Args),
    Usage(usage::Args),
    Snapshot(snapshot::Args),
}

impl Command {
    pub async fn run(self) -> ExitCode {
        let fits = match self {
            Self::Explain(args) => explain::run(args).await,
            Self::Pools(args) => pools::run(args).await.map(|()| true),
            Self::Plan(args) => plan::run(args).await,
            Self::Usage(args) => usage::run(args).await.map(|()| true),
            Self::Snapshot(args) => snapshot::run(args).await.map(|()| true),
        };
        match fits {
            Ok(true) => ExitCode::SUCCESS,
            Ok(false) => DOES_NOT_FIT.into(),
            Err(error) => {
                terminal::report(&error);
                ERROR.into()
            }
        }
    }
}
