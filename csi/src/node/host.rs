//! Running commands on the node, and reading its devices and mounts through them.

use std::process::Stdio;
use std::time::Duration;

use slog::{Logger, info, trace};
use tonic::Code;

use crate::failure::{Failure, Outcome};
use crate::plan::command::{self, Command};
use crate::plan::mounts::{Device, Table};
use crate::plan::stage::Content;

/// Room for mkfs or a journal's replay on a large, slow disk.
const TIME_LIMIT: Duration = Duration::from_secs(15 * 60);
/// How much of a command's complaint goes into an event.
const MAX_COMPLAINT_CHARS: usize = 1000;

pub struct Host {
    prefix: Vec<String>,
    log: Logger,
}

/// The node at one moment, as far as it concerns one volume.
pub struct Sight<const PATHS: usize> {
    /// `None` if the volume is not active.
    pub device: Option<Device>,
    pub table: Table,
    /// The paths that were asked about, as the table spells them.
    pub paths: [String; PATHS],
}

impl Host {
    pub fn new(prefix: Vec<String>, log: Logger) -> Self {
        Self { prefix, log }
    }

    /// Runs a command that changes something.
    pub async fn run(&self, command: &Command) -> Outcome {
        let outcome = self.output(command).await;
        info!(self.log, "ran"; "command" => %command, "ok" => outcome.is_ok());
        outcome.map(drop)
    }

    pub async fn read(&self, command: &Command) -> Outcome<String> {
        let outcome = self.output(command).await;
        trace!(self.log, "read"; "command" => %command, "ok" => outcome.is_ok());
        outcome
    }

    pub async fn numbers<const COUNT: usize>(&self, command: &Command) -> Outcome<[i64; COUNT]> {
        let text = self.read(command).await?;
        let numbers: Option<Vec<i64>> = text.split_whitespace().map(|word| word.parse().ok()).collect();
        numbers.and_then(|numbers| numbers.try_into().ok()).ok_or_else(|| unreadable(command, &text))
    }

    pub async fn table(&self) -> Outcome<Table> {
        Table::parse(&self.read(&command::mount_table()).await?)
    }

    pub async fn look<const PATHS: usize>(
        &self,
        device: Option<&str>,
        paths: [&str; PATHS],
    ) -> Outcome<Sight<PATHS>> {
        let resolve = command::resolve(&[&paths[..], &[device.unwrap_or("/")]].concat());
        let (text, table, stat) = tokio::try_join!(self.read(&resolve), self.table(), self.stat(device))?;
        let mut resolved: Vec<_> = text.split_terminator('\0').map(String::from).collect();
        let (device_path, paths) =
            resolved.pop().zip(resolved.try_into().ok()).ok_or_else(|| unreadable(&resolve, &text))?;
        let device = match stat {
            Some(stat) => {
                let odd = Failure::precondition(format!("{device_path} is not a block device"));
                Some(Device::parse(device_path, &stat).ok_or(odd)?)
            }
            None => None,
        };
        Ok(Sight { device, table, paths })
    }

    /// `None` only if there certainly is no such file.
    async fn stat(&self, device: Option<&str>) -> Outcome<Option<String>> {
        let Some(device) = device else { return Ok(None) };
        match self.read(&command::device_number(device)).await {
            Err(failure) if failure.message.ends_with(&format!("'{device}': No such file or directory")) => {
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    pub async fn content(&self, device: &Device) -> Outcome<Content> {
        let listed = self.read(&command::signatures(&device.path)).await?;
        let signatures: Vec<_> = listed.split_whitespace().map(String::from).collect();
        let is_unfinished_xfs =
            signatures == ["xfs"] && self.numbers(&command::xfs_in_progress(&device.path)).await? != [0];
        Ok(Content { signatures, is_unfinished_xfs })
    }

    /// A command that fails may have done part of its work, so the caller is told that it cannot know.
    async fn output(&self, command: &Command) -> Outcome<String> {
        let failed = |cause: String| Failure::new(Code::Unavailable, format!("`{command}` {cause}"));
        let words: Vec<_> = self.prefix.iter().chain(&command.0).collect();
        let mut process = tokio::process::Command::new(words[0]);
        process.args(&words[1..]).env("LC_ALL", "C").stdin(Stdio::null()).kill_on_drop(true);
        let output = tokio::time::timeout(TIME_LIMIT, process.output())
            .await
            .map_err(|_| failed(format!("did not end in {TIME_LIMIT:?}")))?
            .map_err(|error| failed(format!("could not be started, as {}: {error}", words[0])))?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        let complaint =
            String::from_utf8_lossy(&output.stderr).split_whitespace().collect::<Vec<_>>().join(" ");
        let complaint: String = complaint.chars().take(MAX_COMPLAINT_CHARS).collect();
        Err(failed(format!("failed ({}): {complaint}", output.status)))
    }
}

fn unreadable(command: &Command, text: &str) -> Failure {
    let text: String = text.chars().take(MAX_COMPLAINT_CHARS).collect();
    Failure::new(Code::Unavailable, format!("`{command}` printed {text:?}, which cannot be read"))
}
