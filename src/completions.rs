//! `headroom completions`.

use std::io::Write;

use clap::CommandFactory;
use clap_complete::Shell;

/// Print a shell's completion script
///
/// For the current bash session: source <(headroom completions bash)
#[derive(clap::Args)]
pub struct Args {
    /// The shell to complete in
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    // The generator panics on a failed write, so it gets a buffer rather than a pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "headroom", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
