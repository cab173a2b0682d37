//! `headroom completions`.

use std::io::Write;

use clap_complete::Shell;

/// Print a shell's completion script
///
/// For the current bash session: source <(headroom completions bash)
#[derive(clap::Args)]
pub struct Args {
    /// The shell to complete in
    shell: Shell,
}

pub fn run(args: Args, mut command_line: clap::Command) -> anyhow::Result<()> {
    // The generator panics on a failed write, so it gets a buffer rather than a pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command_line, "headroom", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
