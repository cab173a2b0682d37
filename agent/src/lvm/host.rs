//! Running commands on the node, and reading LVM through them.

use std::sync::Arc;

use actix::{Actor, Addr};
use slog::Logger;

use super::command::{self, Command};
use super::error::{CommandError, OutputError};
use super::executor::Executor;
use super::inventory::{Group, Inventory, LeftOut};
use super::report;
use crate::args::Args;
use crate::metrics::Metrics;

/// The way to the node. A read either gives the whole answer or fails: it never gives an empty one instead.
pub struct Host(Addr<Executor>);

impl Host {
    pub fn start(args: &Args, metrics: Arc<Metrics>, log: Logger) -> Self {
        Self(Executor::new(args, metrics, log).start())
    }

    /// Returns the command's standard output.
    pub async fn run(&self, command: Command) -> Result<String, CommandError> {
        let name = command.name;
        self.0.send(command).await.unwrap_or_else(|error| Err(CommandError::ExecutorGone(name, error)))
    }

    pub async fn read<T>(
        &self,
        command: Command,
        parse: impl FnOnce(&str) -> Result<T, OutputError>,
    ) -> Result<T, CommandError> {
        let name = command.name;
        parse(&self.run(command).await?).map_err(|cause| CommandError::Unreadable(name, cause.into()))
    }

    /// `None` if there is no such file.
    pub async fn read_file(&self, path: &str) -> Result<Option<String>, CommandError> {
        match self.run(command::cat(path)).await {
            Ok(text) => Ok(Some(text)),
            Err(CommandError::Failed { status: Some(1), .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn lvm_version(&self) -> Result<String, CommandError> {
        let text = self.run(command::version()).await?;
        let (_, version) = text.lines().find_map(|line| line.split_once("LVM version:")).unwrap_or_default();
        Ok(version.trim().to_owned())
    }

    pub async fn inventory(&self) -> Result<Inventory, CommandError> {
        let mut groups = self.read(command::vgs(None), report::groups).await?;
        let physical = self.read(command::pvs(), report::physical_volumes).await?;
        for listed in self.read(command::lvs(None), report::groups_with_volumes).await? {
            if let Some(group) = groups.iter_mut().find(|group| group.uuid == listed.uuid) {
                *group = listed;
            }
        }
        Ok(Inventory { groups, physical, left_out: Vec::new() })
    }

    /// One group with all its volumes. Fails if LVM cannot find the group.
    pub async fn group(&self, name: &str) -> Result<Group, CommandError> {
        match self.read(command::lvs(Some(name)), report::groups_with_volumes).await?.pop() {
            Some(group) => Ok(group),
            None => self.read(command::vgs(Some(name)), report::empty_group).await,
        }
    }

    /// A group's figures with just one of its volumes, in a single command.
    pub async fn volume(&self, group: &str, volume: &str) -> Result<Group, CommandError> {
        let only = |text: &str| report::groups_with_volumes(text)?.pop().ok_or(OutputError::Empty);
        self.read(command::lvs(Some(&format!("{group}/{volume}"))), only).await
    }

    pub async fn extents(&self, group: &str, volume: &str) -> Result<Vec<String>, CommandError> {
        self.read(command::extents(group, volume), report::extents).await
    }

    /// The physical volumes that LVM would list, too, but for its devices file.
    pub async fn left_out_of(&self, inventory: &Inventory) -> Result<Vec<LeftOut>, CommandError> {
        let mut found = self.read(command::pvs_beyond_devices_file(), report::left_out).await?;
        let is_listed = |path: &str| inventory.physical.iter().any(|physical| physical.path == path);
        found.retain(|found| found.path.starts_with('/') && !is_listed(&found.path));
        Ok(found)
    }

    pub async fn thin_id(&self, group: &str, volume: &str) -> Result<i64, CommandError> {
        self.read(command::thin_id(group, volume), report::thin_id).await
    }
}
