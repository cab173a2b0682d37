//! What to do next for an LVMLogicalVolumeSnapshot.

use headroom_cluster::resources::{LVMLogicalVolume, LVMLogicalVolumeSnapshot, LVMVolumeGroup, VolumeType};
use kube::ResourceExt;

use super::obstacle::{Obstacle, check_not_full, check_space, check_whole};
use super::ownership::data_of;
use super::pools;
use super::snapshot_place::{location, own_volume, volume_name};
use super::view::{GroupError, View};
use crate::cluster::{Resources, node_of};
use crate::lvm::{self, Command, Group, MANAGED_TAG, SNAPSHOT_TAG, command};

#[derive(Debug, PartialEq)]
pub enum SnapshotPlan {
    Create { command: Command, group: String, source: String },
    Created { group: String, bytes: i64, used: i64 },
}

/// The resource that a snapshot lacks.
pub enum Missing {
    Volume(String),
    Group(String),
}

impl Missing {
    pub fn obstacle(&self) -> Obstacle {
        Obstacle::Waiting(match self {
            Self::Volume(name) => format!("LVMLogicalVolume {name} not found"),
            Self::Group(name) => format!("LVMVolumeGroup {name} not found"),
        })
    }
}

/// The node whose agent is responsible for the snapshot.
pub fn node<'a>(
    resources: &'a Resources,
    resource: &'a LVMLogicalVolumeSnapshot,
) -> Result<&'a str, Missing> {
    match location(resource) {
        Some((node, _)) => Ok(node),
        None => Ok(node_of(source(resources, resource)?.1)),
    }
}

fn source<'a>(
    resources: &'a Resources,
    resource: &'a LVMLogicalVolumeSnapshot,
) -> Result<(&'a LVMLogicalVolume, &'a LVMVolumeGroup), Missing> {
    let name = &resource.spec.lvm_logical_volume_name;
    let source = resources.volumes.get(name).ok_or_else(|| Missing::Volume(name.clone()))?;
    let name = &source.spec.lvm_volume_group_name;
    Ok((source, resources.groups.get(name).ok_or_else(|| Missing::Group(name.clone()))?))
}

pub fn apply(view: View, resource: &LVMLogicalVolumeSnapshot) -> Result<SnapshotPlan, Obstacle> {
    let name = volume_name(resource);
    lvm::check_name("the snapshot's name", &name).map_err(Obstacle::invalid)?;
    let taken = |group: &Group| {
        let volume = own_volume(resource, group)?;
        Some(SnapshotPlan::Created { group: group.name.clone(), bytes: volume.size, used: volume.used })
    };
    if let Some((_, group)) = location(resource) {
        let was_taken = resource.status.as_ref().is_some_and(|status| !status.size.is_empty());
        let group = listed_group(view, group).map_err(if was_taken {
            Obstacle::Invalid
        } else {
            Obstacle::Waiting
        })?;
        own_volume(resource, group).map(check_whole).transpose()?;
        if let Some(plan) = taken(group) {
            return Ok(plan);
        }
        // Taken again, it would hold later data under the old name.
        if was_taken {
            return Err(Obstacle::Gone);
        }
    }
    let (source, parent) = source(view.resources, resource).map_err(|missing| missing.obstacle())?;
    if source.spec.type_ != VolumeType::Thin {
        return Err(Obstacle::Invalid(format!("LVMLogicalVolume {} is not thin", source.name_any())));
    }
    if node_of(parent) != view.node {
        return Err(Obstacle::Invalid(format!(
            "LVMLogicalVolume {} is now on another node",
            source.name_any()
        )));
    }
    let group = view.existing_group_of(parent).map_err(Obstacle::waiting)?;
    if group.volume(&name).is_some() {
        let foreign = || format!("the logical volume {name} exists and is not this snapshot");
        return taken(group).ok_or_else(|| Obstacle::Invalid(foreign()));
    }
    let origin = data_of(view, source, group)?;
    let free = group.volume(&origin.pool).map_or(0, |pool| pools::available(parent, group, pool));
    check_space(origin.size, free)?;
    group.volume(&origin.pool).map(check_not_full).transpose()?;
    let tags = [MANAGED_TAG, &format!("{SNAPSHOT_TAG}{}", resource.name_any())];
    let command = command::snapshot(&group.name, &origin.name, &name, &tags);
    Ok(SnapshotPlan::Create { command, group: group.name.clone(), source: origin.name.clone() })
}

/// The group of this name, or why its volumes cannot be seen.
fn listed_group<'a>(view: View<'a>, name: &str) -> Result<&'a Group, String> {
    match (view.inventory.groups.iter().find(|group| group.name == name), view.inventory.left_out_of(name)) {
        (Some(group), _) if group.is_exported() => {
            Err(GroupError::Exported { group: name.to_owned() }.to_string())
        }
        (Some(group), _) => Ok(group),
        (None, Some(left_out)) => Err(left_out.to_string()),
        (None, None) => Err(format!("the volume group {name} is not on the node")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{Node, assert_has, llv, llvs};

    #[test]
    fn a_snapshot_is_taken_once_of_a_thin_volume() {
        let (pool, origin) = ("p twi-aotz-- 2", "source Vwi-a-tz-- 1 pool=p llv=source");
        let taken = "s Vwi-a-tz-- 1 pool=p llvs=s";
        let of = |name: &str| json!({"spec": {"lvmLogicalVolumeName": name}});
        let named = |name: &str| json!({"spec": {"actualSnapshotNameOnTheNode": name}});
        let mut located = of("deleted");
        located["status"] = json!({"nodeName": "n", "actualVGNameOnTheNode": "vg", "size": "1Gi"});
        for (volumes, patch, expected) in [
            (&[pool, origin][..], json!({}), "lvcreate -ay -s -kn -n s vg/source -y --addtag"),
            (&[pool, origin], named("other"), "-n other vg/source"),
            (&[pool, origin], named("--size=1g"), "not a valid LVM name"),
            (&[pool, origin], named("source"), "is not this snapshot"),
            (&[pool, origin, taken], json!({}), "Created"),
            (&[pool, taken], located.clone(), "Created"),
            (&[pool, "s Vwi---tzp- 1 pool=p llvs=s"], located.clone(), "a disk that is missing"),
            (&["p twi-aotz-- 2 meta=84", origin], json!({}), "PoolFull"),
            (&[pool, origin], located, "Gone"),
            (&[pool, origin, "w Vwi-a-tz-- 2 pool=p"], json!({}), "NoSpace"),
            (&[pool], json!({}), "is not Created"),
            (&[pool], of("none"), "LVMLogicalVolume none not found"),
            (&[pool], of("thick"), "is not thin"),
        ] {
            let mut node = Node::with_group(volumes);
            let thin =
                json!({"spec": {"type": "Thin", "thin": {"poolName": "p"}}, "status": {"actualSize": "1Gi"}});
            node.resources.volumes.assume(llv("source", thin));
            node.resources.volumes.assume(llv("thick", json!({})));
            let outcome = match apply(node.view(), &llvs("s", patch)) {
                Ok(SnapshotPlan::Create { command, .. }) => command.to_string(),
                other => format!("{other:?}"),
            };
            assert_has(&outcome, expected);
        }
    }
}
