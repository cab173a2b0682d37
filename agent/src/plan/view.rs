//! Decisions: given the resources and what LVM last reported, the next command or the reason for none.
//!
//! Each plan is one step. The pass runs it, reads LVM again and asks again, so a pass that starts after a
//! crash is no different from any other.

pub mod cleanup;
pub mod conditions;
pub mod group;
pub mod group_status;
mod pools;
pub mod snapshot;
pub mod volume;

use headroom_cluster::resources::LVMVolumeGroup;
use kube::ResourceExt;

use crate::cluster::Resources;
use crate::devices::Device;
use crate::lvm::{Group, Inventory, MANAGED_TAG};

/// Everything that a decision may depend on.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub node: &'a str,
    pub resources: &'a Resources,
    pub inventory: &'a Inventory,
    /// Those that passed the filters.
    pub devices: &'a [Device],
}

impl<'a> View<'a> {
    /// The LVM group of a resource, if there is one. An error says why the group of that name is not its own.
    pub fn group_of(&self, resource: &LVMVolumeGroup) -> Result<Option<&'a Group>, String> {
        let name = &resource.spec.vg_name;
        let mut namesakes = self.inventory.groups.iter().filter(|group| group.name == *name);
        let Some(group) = namesakes.next() else { return Ok(None) };
        if namesakes.next().is_some() {
            return Err(format!("two volume groups on the node are called {name}; rename one with vgrename"));
        }
        if !group.is_managed() {
            return Err(format!(
                "the volume group {name} exists and is not managed; choose another name, or hand it over \
                 with `vgchange {name} --addtag {MANAGED_TAG}`"
            ));
        }
        if group.is_shared() {
            return Err(format!("the volume group {name} is shared between nodes, which is not supported"));
        }
        if recorded_uuid(resource).is_some_and(|uuid| uuid != group.uuid) {
            return Err(format!("the volume group {name} was replaced: its UUID is now {}", group.uuid));
        }
        let namesakes = || self.resources.groups_on(self.node).filter(|other| other.spec.vg_name == *name);
        let owner = namesakes()
            .find(|other| other.metadata.name.as_deref() == group.owner())
            .or_else(|| namesakes().find(|other| recorded_uuid(other) == Some(&group.uuid)));
        match owner.filter(|owner| owner.metadata.name != resource.metadata.name) {
            Some(owner) => {
                Err(format!("the volume group {name} belongs to LVMVolumeGroup {}", owner.name_any()))
            }
            None => Ok(Some(group)),
        }
    }

    /// The same for a group that a volume needs, where absence is an error too.
    pub fn existing_group_of(&self, resource: &LVMVolumeGroup) -> Result<&'a Group, String> {
        let absent = || format!("LVMVolumeGroup {} has no volume group on its node", resource.name_any());
        self.group_of(resource)?.ok_or_else(absent)
    }
}

/// The UUID of the group, once the resource has had one.
fn recorded_uuid(resource: &LVMVolumeGroup) -> Option<&str> {
    Some(resource.status.as_ref()?.vg_uuid.as_str()).filter(|uuid| !uuid.is_empty())
}

/// Why a volume or a snapshot cannot go ahead.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// It waits for another resource.
    Waiting(String),
    Invalid(String),
    NoSpace {
        needed: i64,
        free: i64,
    },
    /// It was created once, and LVM no longer has it. A blank one in its place would hide the loss.
    Gone,
}

impl Obstacle {
    /// The text for `status.reason`.
    pub fn reason(&self) -> &str {
        match self {
            Self::Waiting(text) | Self::Invalid(text) => text,
            Self::NoSpace { .. } => "not enough space",
            Self::Gone => {
                "the logical volume has disappeared from the node; restore it, or delete this resource"
            }
        }
    }

    /// The text for the Ready condition.
    pub fn message(&self) -> String {
        match self {
            Self::NoSpace { needed, free } => {
                let [needed, free] = [*needed, *free].map(crate::size::format);
                format!("{}: {needed} is needed and {free} is free", self.reason())
            }
            _ => self.reason().to_owned(),
        }
    }
}

fn check_space(needed: i64, free: i64) -> Result<(), Obstacle> {
    if needed <= free { Ok(()) } else { Err(Obstacle::NoSpace { needed, free }) }
}
