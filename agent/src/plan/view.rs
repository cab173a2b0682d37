//! What a decision may look at, and which group on the node a resource stands for.

use headroom_cluster::resources::LVMVolumeGroup;
use kube::ResourceExt;

use crate::cluster::Resources;
use crate::devices::Device;
use crate::lvm::{Group, Inventory, LeftOut, MANAGED_TAG};

/// Why a resource has no volume group that it may use.
#[derive(Debug, thiserror::Error)]
pub enum GroupError {
    #[error("two volume groups on the node are called {group}; rename one with vgrename")]
    Ambiguous { group: String },
    #[error(
        "the volume group {group} exists and is not managed; choose another name, or hand it over with \
         `vgchange {group} --addtag {MANAGED_TAG}`"
    )]
    NotManaged { group: String },
    #[error("the volume group {group} is shared between nodes, which is not supported")]
    Shared { group: String },
    #[error("the volume group {group} is exported; take it back with `vgimport {group}`")]
    Exported { group: String },
    #[error(transparent)]
    LeftOut(LeftOut),
    #[error("the volume group {group} was replaced: its UUID is now {uuid}")]
    Replaced { group: String, uuid: String },
    #[error("the volume group {group} belongs to LVMVolumeGroup {owner}")]
    Taken { group: String, owner: String },
    #[error("LVMVolumeGroup {resource} has no volume group on its node")]
    Absent { resource: String },
}

impl GroupError {
    /// Whether the group is on the node, and may hold volumes that LVM does not show.
    pub fn hides_volumes(&self) -> bool {
        matches!(self, Self::Exported { .. } | Self::LeftOut(_))
    }
}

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
    pub fn group_of(&self, resource: &LVMVolumeGroup) -> Result<Option<&'a Group>, GroupError> {
        let name = &resource.spec.vg_name;
        let mut namesakes = self.inventory.groups.iter().filter(|group| group.name == *name);
        let Some(group) = namesakes.next() else {
            return self
                .inventory
                .left_out_of(name)
                .cloned()
                .map_or(Ok(None), |disk| Err(GroupError::LeftOut(disk)));
        };
        if namesakes.next().is_some() {
            return Err(GroupError::Ambiguous { group: name.clone() });
        }
        if !group.is_managed() {
            return Err(GroupError::NotManaged { group: name.clone() });
        }
        if group.is_shared() {
            return Err(GroupError::Shared { group: name.clone() });
        }
        if recorded_uuid(resource).is_some_and(|uuid| uuid != group.uuid) {
            return Err(GroupError::Replaced { group: name.clone(), uuid: group.uuid.clone() });
        }
        let claimants = || self.resources.groups_on(self.node).filter(|other| other.spec.vg_name == *name);
        let owner = claimants()
            .find(|other| other.metadata.name.as_deref() == group.owner())
            .or_else(|| claimants().find(|other| recorded_uuid(other) == Some(&group.uuid)));
        match owner.filter(|owner| owner.metadata.name != resource.metadata.name) {
            Some(owner) => Err(GroupError::Taken { group: name.clone(), owner: owner.name_any() }),
            None if group.is_exported() => Err(GroupError::Exported { group: name.clone() }),
            None => Ok(Some(group)),
        }
    }

    /// The same for a group that a volume needs, where absence is an error too.
    pub fn existing_group_of(&self, resource: &LVMVolumeGroup) -> Result<&'a Group, GroupError> {
        self.group_of(resource)?.ok_or_else(|| GroupError::Absent { resource: resource.name_any() })
    }
}

/// The UUID of the group, once the resource has had one.
pub(super) fn recorded_uuid(resource: &LVMVolumeGroup) -> Option<&str> {
    Some(resource.status.as_ref()?.vg_uuid.as_str()).filter(|uuid| !uuid.is_empty())
}
