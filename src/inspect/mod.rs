//! The read-only commands: `explain`, `pools`, `plan` and `snapshot`.

mod explain;
mod listing;
mod manifests;
mod page;
mod plan;
mod pools;
mod snapshot;
mod source;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use self::page::Page;
use crate::terminal;

/// As with `diff` and `grep`, 1 is an answer and 2 is the lack of one.
const DOES_NOT_FIT: u8 = 1;
const ERROR: u8 = 2;

#[derive(clap::Subcommand)]
pub enum Command {
    Explain(explain::Args),
    Pools(pools::Args),
    Plan(plan::Args),
    Snapshot(snapshot::Args),
}

impl Command {
    pub async fn run(self) -> ExitCode {
        let fits = match self {
            Self::Explain(args) => explain::run(args).await,
            Self::Pools(args) => pools::run(args).await.map(|()| true),
            Self::Plan(args) => plan::run(args).await,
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

#[derive(clap::ValueEnum, Clone, Copy)]
enum Format {
    Table,
    Json,
}

// A doc comment would become the description of each command that has the flag.
#[derive(clap::Args)]
struct Output {
    /// A table for people, or JSON with sizes in bytes
    #[arg(long, short, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

impl Output {
    fn print<T: Serialize>(&self, answer: &T, draw: impl FnOnce(&mut Page, &T)) -> Result<()> {
        match self.output {
            Format::Json => print(&(serde_json::to_string_pretty(answer)? + "\n")),
            Format::Table => {
                let mut page = Page::default();
                draw(&mut page, answer);
                print(&page.for_stdout())
            }
        }
    }
}

/// A reader that leaves early, as `head` does, is no error and must not change the exit code.
fn print(text: &str) -> Result<()> {
    let mut out = std::io::stdout();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(anyhow::Error::from(error).context("cannot write the output"))
        }
        _ => Ok(()),
    }
}

/// Says something beside the output.
fn tell(text: &str) {
    // With stderr closed there is nobody left to tell.
    let _ = writeln!(std::io::stderr(), "headroom: {}", terminal::printable(text));
}
