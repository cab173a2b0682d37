//! The actor that owns the commands. It runs them one after another, each under a time limit.

use std::process::{Output, Stdio};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::{Actor, AtomicResponse, Context, Handler, Message, WrapFuture};
use rustix::process::{Pid, Signal, kill_process_group};
use slog::{Logger, info, trace};

use super::command::Command;
use super::error::CommandError;
use crate::args::Args;
use crate::metrics::Metrics;

/// Network and loop devices may hang, or hold a tenant's own LVM. Archives would otherwise pile up.
/// Since 2.03.26, LVM moves its errors from stderr into a JSON report unless it is told not to.
const LVM_CONFIG: &str = concat!(
    r#"devices/global_filter=["r|^/dev/rbd|","r|^/dev/drbd|","r|^/dev/nbd|","r|^/dev/loop|"]"#,
    " backup/retain_min=10 backup/retain_days=7 log/report_command_log=0"
);

/// How much of a command's complaint goes into a status.
const MAX_MESSAGE_BYTES: usize = 2000;

pub struct Executor(Rc<Runner>);

struct Runner {
    prefix: Vec<String>,
    lvm_program: String,
    limit: Duration,
    metrics: Arc<Metrics>,
    log: Logger,
}

impl Executor {
    pub fn new(args: &Args, metrics: Arc<Metrics>, log: Logger) -> Self {
        let prefix = args.command_prefix.clone().unwrap_or_default().0;
        let (lvm_program, limit) = (args.lvm_program.clone(), args.command_timeout);
        Self(Rc::new(Runner { prefix, lvm_program, limit, metrics, log }))
    }
}

impl Actor for Executor {
    type Context = Context<Self>;
}

impl Message for Command {
    type Result = Result<String, CommandError>;
}

impl Handler<Command> for Executor {
    /// Atomic: the mailbox waits until the command has ended.
    type Result = AtomicResponse<Self, Result<String, CommandError>>;

    fn handle(&mut self, command: Command, _: &mut Context<Self>) -> Self::Result {
        let runner = self.0.clone();
        AtomicResponse::new(Box::pin(async move { runner.run(&command).await }.into_actor(self)))
    }
}

impl Runner {
    async fn run(&self, command: &Command) -> Result<String, CommandError> {
        let began = Instant::now();
        let result = self.output(command).await.and_then(|output| interpret(command.name, &output));
        let outcome = match &result {
            Ok(_) => "ok",
            Err(CommandError::Timeout(..)) => "timeout",
            Err(_) => "failed",
        };
        let took = began.elapsed();
        self.metrics.count_command(command.name, outcome, took);
        if command.is_read {
            trace!(self.log, "read"; "command" => %command, "outcome" => outcome, "seconds" => took.as_secs_f64());
        } else {
            info!(self.log, "ran"; "command" => %command, "outcome" => outcome, "seconds" => took.as_secs_f64());
        }
        result
    }

    fn words<'a>(&'a self, command: &'a Command) -> Vec<&'a str> {
        let lvm = [&self.lvm_program, command.name, "--config", LVM_CONFIG];
        let mut words: Vec<&str> = self.prefix.iter().map(String::as_str).collect();
        words.extend(if command.is_lvm { &lvm[..] } else { &lvm[1..2] });
        words.extend(command.arguments.iter().map(String::as_str));
        words
    }

    async fn output(&self, command: &Command) -> Result<Output, CommandError> {
        let words = self.words(command);
        let cannot_run = |error: std::io::Error| CommandError::Spawn(words[0].to_owned(), error.into());
        let child = tokio::process::Command::new(words[0])
            .args(&words[1..])
            .env("LC_ALL", "C")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // Its own group: Ctrl-C does not interrupt it, and a timeout also ends what the prefix forked.
            .process_group(0)
            .spawn()
            .map_err(cannot_run)?;
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let mut finished = std::pin::pin!(child.wait_with_output());
        match tokio::time::timeout(self.limit, &mut finished).await {
            Ok(output) => output.map_err(cannot_run),
            Err(_) => {
                // Not awaited: a process that is stuck in the kernel may never end.
                group.map(|group| kill_process_group(group, Signal::KILL));
                Err(CommandError::Timeout(command.name, self.limit))
            }
        }
    }
}

fn interpret(name: &'static str, output: &Output) -> Result<String, CommandError> {
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let is_noise = |line: &str| {
        line.is_empty()
            || line.starts_with("Regex version mismatch")
            || line.contains("leaked on lvm invocation")
    };
    let stderr = String::from_utf8_lossy(&output.stderr);
    let message = stderr.lines().map(str::trim).filter(|line| !is_noise(line)).collect::<Vec<_>>().join(" ");
    // Warnings come first, and the cause last.
    let message = &message[message.ceil_char_boundary(message.len().saturating_sub(MAX_MESSAGE_BYTES))..];
    let message = if message.is_empty() { output.status.to_string() } else { message.to_owned() };
    Err(CommandError::Failed { name, status: output.status.code(), message })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runner(prefix: &[&str], limit: Duration) -> Runner {
        Runner {
            prefix: prefix.iter().map(ToString::to_string).collect(),
            lvm_program: "/opt/lvm".into(),
            limit,
            metrics: Metrics::new().into(),
            log: Logger::root(slog::Discard, slog::o!()),
        }
    }

    const AMPLE: Duration = Duration::from_secs(60);

    #[tokio::test]
    async fn arguments_reach_the_command_as_they_are() {
        let command = crate::lvm::command::vgs(Some("a b;$(c)"));
        let printed = runner(&["printf", "%s\n"], AMPLE).run(&command).await.unwrap();
        let words: Vec<_> = printed.lines().collect();
        assert_eq!(words[..4], ["/opt/lvm", "vgs", "--config", LVM_CONFIG]);
        assert_eq!(words.last(), Some(&"a b;$(c)"));
    }

    #[tokio::test]
    async fn a_failure_carries_the_programs_own_words() {
        let script = "echo 'File descriptor 3 leaked on lvm invocation.' >&2; echo '  No space.' >&2; exit 5";
        let error = runner(&[], AMPLE).run(&Command::program("sh", &["-c", script])).await.unwrap_err();
        assert_eq!(error.to_string(), "sh failed: No space.");
    }

    #[tokio::test]
    async fn a_command_that_hangs_is_killed_with_its_children() {
        use tokio::io::AsyncReadExt;
        let directory = tempfile::tempdir().unwrap();
        let pipe = directory.path().join("pipe").display().to_string();
        runner(&[], AMPLE).run(&Command::program("mkfifo", &[&pipe])).await.unwrap();
        let command = Command::program("sh", &["-c", r#"sleep 600 >"$0" & wait"#, &pipe]);
        // The pipe ends only when the grandchild that holds it has died.
        let drained = async { tokio::fs::File::open(&pipe).await?.read_to_end(&mut Vec::new()).await };
        let impatient = runner(&[], Duration::from_secs(2));
        let (result, drained) = tokio::join!(impatient.run(&command), tokio::time::timeout(AMPLE, drained));
        assert!(matches!(result, Err(CommandError::Timeout(..))));
        drained.unwrap().unwrap();
    }
}
