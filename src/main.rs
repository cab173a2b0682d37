//! The `headroom` binary: one module for each subcommand.

mod agent;
mod certs;
mod completions;
mod config;
mod connect;
mod crds;
mod demo;
mod logging;
mod remote;
mod scheduler_config;
mod serve;
mod terminal;
mod watch;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    Watch(watch::Args),
    Agent(agent::Args),
    Certs(certs::Args),
    SchedulerConfig(scheduler_config::Args),
    Completions(completions::Args),
    /// Print the CustomResourceDefinitions, for `kubectl apply -f -`
    Crds(crds::Args),
}

impl Command {
    async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Serve(args) => serve::run(args).await,
            Self::Demo(args) => demo::run(args).await,
            Self::Watch(args) => watch::run(args).await,
            Self::Agent(args) => agent::run(args).await,
            Self::Certs(args) => certs::run(args).await,
            Self::SchedulerConfig(args) => scheduler_config::run(args).await,
            Self::Completions(args) => completions::run(args),
            Self::Crds(args) => crds::run(args),
        }
    }
}

fn main() -> ExitCode {
    // A panic would otherwise end one actor and leave the process serving without it.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        std::process::abort();
    }));
    let cli = Cli::parse();
    let command = cli.command.unwrap_or(Command::Serve(cli.serve));
    match actix::System::new().block_on(command.run()) {
        Ok(()) => ExitCode::SUCCESS,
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
