//! The `headroom` binary: one module for each subcommand.

mod agent;
mod certs;
mod completions;
mod config;
mod connect;
mod crds;
mod csi;
mod demo;
mod idle_drivers;
mod inspect;
mod logging;
mod memory;
mod proxy;
mod remote;
mod scheduler_config;
mod serve;
mod terminal;
mod verb;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// Places Kubernetes pods by the free space of node-local storage.
#[derive(Parser)]
#[command(name = "headroom", version, max_term_width = 100, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: serve::Args,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Args),
    Demo(demo::Args),
    #[command(flatten)]
    Inspect(inspect::Command),
    Watch(watch::Args),
    Agent(agent::Args),
    Csi(csi::Args),
    Certs(certs::Args),
    SchedulerConfig(scheduler_config::Args),
    Completions(completions::Args),
    /// Print the CustomResourceDefinitions, for `kubectl apply -f -`
    Crds(crds::Args),
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        let done = match self {
            Self::Inspect(command) => return Ok(command.run().await),
            Self::Serve(args) => serve::run(args).await,
            Self::Demo(args) => demo::run(args).await,
            Self::Watch(args) => watch::run(args).await,
            Self::Agent(args) => agent::run(args).await,
            Self::Csi(args) => csi::run(args).await,
            Self::Certs(args) => certs::run(args).await,
            Self::SchedulerConfig(args) => scheduler_config::run(args).await,
            Self::Completions(args) => completions::run(args, Cli::command()),
            Self::Crds(args) => crds::run(args),
        };
        done.map(|()| ExitCode::SUCCESS)
    }
}

/// As a kubectl plugin, the bare command lists the others instead of starting to serve.
fn parse() -> Cli {
    let program = std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let mut command = Cli::command();
    if program.file_stem().is_some_and(|name| name == "kubectl-headroom") {
        command = command.bin_name("kubectl headroom").subcommand_required(true).arg_required_else_help(true);
    }
    let words = verb::move_to_front(&command, std::env::args_os().collect());
    Cli::from_arg_matches(&command.get_matches_from(words)).unwrap_or_else(|error| error.exit())
}

fn main() -> ExitCode {
    // SAFETY: no thread has been started yet.
    #[allow(unsafe_code)]
    unsafe {
        proxy::drop_meaningless_exemptions();
    }
    // A panic would otherwise end one actor and leave the process serving without it.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        std::process::abort();
    }));
    let cli = parse();
    let command = cli.command.unwrap_or(Command::Serve(cli.serve));
    match actix::System::new().block_on(command.run()) {
        Ok(code) => code,
        Err(error) if terminal::reader_left(&error) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::report(&error);
            ExitCode::FAILURE
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::Cli;

    #[test]
    fn flags_may_stand_before_the_verb() {
        for (typed, read) in [
            ("-n shop --context=a explain db", "explain -n shop --context=a db"),
            ("-n plan -wojson pools", "pools -n plan -wojson"),
            ("-wo yaml --snapshot pools pools", "pools -wo yaml --snapshot pools"),
            ("explain pools", "explain pools"),
            // The bare command serves, here with a file named `pools`.
            ("--config pools", "--config pools"),
            ("--colour pools", "--colour pools"),
        ] {
            let words =
                |line: &str| ["headroom"].into_iter().chain(line.split(' ')).map(Into::into).collect();
            let expected: Vec<std::ffi::OsString> = words(read);
            assert_eq!(super::verb::move_to_front(&Cli::command(), words(typed)), expected);
        }
    }

    #[test]
    fn every_subcommand_and_flag_has_help() {
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands() {
            assert!(command.get_about().is_some(), "`{command}` has no description");
            for flag in command.get_arguments() {
                assert!(flag.get_help().is_some(), "`{command}` does not describe {}", flag.get_id());
            }
        }
    }
}
