//! The node's side: commands, the actor that runs them, and what they report.

pub mod command;
mod executor;
mod inventory;
mod report;

use std::sync::Arc;

use actix::{Actor, Addr};
use slog::Logger;

pub use command::Command;
pub use executor::CommandError;
use executor::Executor;
pub use inventory::{Group, Inventory, Physical, Volume};

use crate::Args;
use crate::metrics::Metrics;

/// Marks a volume group as the agent's to manage. No other group is touched.
pub const MANAGED_TAG: &str = "storage.deckhouse.io/enabled=true";
/// Each of these, followed by a name, says which resource a group or a volume belongs to.
pub const GROUP_TAG: &str = "storage.deckhouse.io/lvmVolumeGroupName=";
pub const VOLUME_TAG: &str = "storage.deckhouse.io/lvmLogicalVolumeName=";
pub const SNAPSHOT_TAG: &str = "storage.deckhouse.io/lvmLogicalVolumeSnapshotName=";

/// Refuses a name from a resource that LVM could take for an option, a path or a tag.
pub fn check_name(field: &str, name: &str) -> Result<(), String> {
    const MAX_LENGTH: usize = 127;
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+_.-".contains(&byte));
    if is_plain && name.len() <= MAX_LENGTH && !name.starts_with('-') && !["", ".", ".."].contains(&name) {
        return Ok(());
    }
    Err(format!(
        "{field} {:?} is not a valid LVM name: use 1 to {MAX_LENGTH} letters, digits and + _ . -, and do not \
         start with -",
        &name[..name.floor_char_boundary(MAX_LENGTH)]
    ))
}

/// The way to the node. A read either gives the whole answer or fails: it never gives an empty one instead.
pub struct Host(Addr<Executor>);

impl Host {
    pub fn start(args: &Args, metrics: Arc<Metrics>, log: Logger) -> Self {
        Self(Executor::new(args, metrics, log).start())
    }

    /// Returns the command's standard output.
    pub async fn run(&self, command: Command) -> Result<String, CommandError> {
        let name = command.name;
        self.0
            .send(command)
            .await
            .unwrap_or_else(|error| Err(CommandError::Spawn(name.into(), error.to_string())))
    }

    pub async fn read<T>(
        &self,
        command: Command,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<T, CommandError> {
        let name = command.name;
        parse(&self.run(command).await?).map_err(|cause| CommandError::Unreadable(name, cause))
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
        Ok(text
            .lines()
            .find_map(|line| line.split_once("LVM version:"))
            .unwrap_or_default()
            .1
            .trim()
            .to_owned())
    }

    pub async fn inventory(&self) -> Result<Inventory, CommandError> {
        let mut groups = self.read(command::vgs(None), report::groups).await?;
        let physical = self.read(command::pvs(), report::physical_volumes).await?;
        for listed in self.read(command::lvs(None), report::groups_with_volumes).await? {
            if let Some(group) = groups.iter_mut().find(|group| group.uuid == listed.uuid) {
                *group = listed;
            }
        }
        Ok(Inventory { groups, physical })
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
        let only =
            |text: &str| report::groups_with_volumes(text)?.pop().ok_or("the report is empty".to_owned());
        self.read(command::lvs(Some(&format!("{group}/{volume}"))), only).await
    }

    pub async fn thin_id(&self, group: &str, volume: &str) -> Result<i64, CommandError> {
        self.read(command::thin_id(group, volume), report::thin_id).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_could_mean_something_else_are_refused() {
        for name in
            ["-f", "--force", "a/b", "/dev/sda", "..", ".", "", "@tag", "a b", "a\n", "é", &"a".repeat(128)]
        {
            assert!(check_name("name", name).is_err(), "{name:?}");
        }
        for name in ["pvc-1", "A_b.c+d", &"a".repeat(127)] {
            assert_eq!(check_name("name", name), Ok(()));
        }
    }
}
