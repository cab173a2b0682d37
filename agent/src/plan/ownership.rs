//! Whether a logical volume on the node belongs to an LVMLogicalVolume, and may be grown, copied or removed for it.

use headroom_cluster::resources::{LVMLogicalVolume, SourceKind, VolumeSource};
use kube::ResourceExt;

use super::obstacle::Obstacle;
use super::snapshot_place;
use super::view::View;
use crate::cluster::Kind;
use crate::lvm::{Group, LogicalVolume, SNAPSHOT_TAG, VOLUME_TAG};

/// Why a volume that has the resource's name is not its own. Each message is about that volume.
#[derive(Debug, thiserror::Error)]
pub(super) enum NotOwn {
    #[error("is not a thin volume in {pool}")]
    NotThinIn { pool: String },
    #[error("is not a thick volume")]
    NotThick,
    #[error("differs in contiguity")]
    Contiguity,
    #[error("belongs to LVMLogicalVolumeSnapshot {0}")]
    OfSnapshot(String),
    #[error("belongs to LVMLogicalVolume {0}")]
    OfRival(String),
    #[error("is not a copy of the source")]
    NotACopy,
}

#[derive(Debug, thiserror::Error)]
#[error("the snapshot {snapshot} depends on the volume; remove it with lvremove")]
pub struct HasDependant {
    snapshot: String,
}

pub fn is_contiguous(resource: &LVMLogicalVolume) -> bool {
    resource.spec.thick.as_ref().is_some_and(|thick| thick.contiguous == Some(true))
}

/// Whether the resource has ever had its volume, whatever its phase is now.
pub fn was_created(resource: &LVMLogicalVolume) -> bool {
    resource.status.as_ref().is_some_and(|status| !status.actual_size.is_empty())
}

/// Whether an existing volume of the resource's name is the resource's, or may become so.
pub(super) fn check_own(
    view: View,
    resource: &LVMLogicalVolume,
    volume: &LogicalVolume,
) -> Result<(), NotOwn> {
    match &resource.spec.thin {
        Some(thin) if !volume.is_thin() || volume.pool != thin.pool_name => {
            return Err(NotOwn::NotThinIn { pool: thin.pool_name.clone() });
        }
        None if !volume.is_thick() => return Err(NotOwn::NotThick),
        None if volume.is_contiguous() != is_contiguous(resource) => return Err(NotOwn::Contiguity),
        _ => {}
    }
    if let Some(owner) = volume.tag(SNAPSHOT_TAG) {
        return Err(NotOwn::OfSnapshot(owner.to_owned()));
    }
    let tagged = volume.tag(VOLUME_TAG);
    let is_tagged = tagged == resource.metadata.name.as_deref();
    // The finalizer is written before the tag. Without it, the tag was left by an earlier namesake.
    if is_tagged && (resource.has_finalizer() || was_created(resource)) {
        return Ok(());
    }
    let by_tag =
        tagged.and_then(|name| view.resources.volumes.get(name)).filter(|other| is_rival(resource, other));
    let by_status = || if was_created(resource) { None } else { rival_that_was_created(view, resource) };
    if let Some(rival) = by_tag.map(|rival| &**rival).or_else(by_status) {
        return Err(NotOwn::OfRival(rival.name_any()));
    }
    if let Some(source) = resource.spec.source.as_ref().filter(|_| !was_created(resource)) {
        let is_copy = match lv_name_of(view, resource, source) {
            Some(name) if !volume.origin.is_empty() => volume.origin == name,
            // LVM forgets an origin that is removed, and then only the tag can tell.
            _ => is_tagged,
        };
        if !is_copy {
            return Err(NotOwn::NotACopy);
        }
    }
    Ok(())
}

/// The name of a source's volume, if it is in the resource's group.
fn lv_name_of(view: View, resource: &LVMLogicalVolume, source: &VolumeSource) -> Option<String> {
    let parent = &resource.spec.lvm_volume_group_name;
    match source.kind {
        SourceKind::LVMLogicalVolume => {
            let original = view.resources.volumes.get(&source.name)?;
            (original.spec.lvm_volume_group_name == *parent).then(|| original.spec.lv_name.clone())
        }
        SourceKind::LVMLogicalVolumeSnapshot => {
            let original = view.resources.snapshots.get(&source.name)?;
            let here = (view.node, view.resources.groups.get(parent)?.spec.vg_name.as_str());
            snapshot_place::location(original)
                .is_none_or(|at| at == here)
                .then(|| snapshot_place::volume_name(original))
        }
    }
}

/// Whether another resource names the same logical volume.
fn is_rival(resource: &LVMLogicalVolume, other: &LVMLogicalVolume) -> bool {
    other.spec.lv_name == resource.spec.lv_name
        && other.spec.lvm_volume_group_name == resource.spec.lvm_volume_group_name
        && other.metadata.name != resource.metadata.name
}

fn rival_that_was_created<'a>(view: View<'a>, resource: &LVMLogicalVolume) -> Option<&'a LVMLogicalVolume> {
    view.resources
        .volumes
        .iter()
        .map(|other| &**other)
        .find(|other| is_rival(resource, other) && was_created(other))
}

/// The volume that holds a resource's data, for a snapshot or a clone to copy.
pub fn data_of<'a>(
    view: View,
    resource: &LVMLogicalVolume,
    group: &'a Group,
) -> Result<&'a LogicalVolume, Obstacle> {
    let waiting = |state| Obstacle::Waiting(format!("LVMLogicalVolume {} {state}", resource.name_any()));
    if resource.is_due_for_removal() {
        return Err(waiting("is being deleted"));
    }
    let volume = group.volume(&resource.spec.lv_name);
    let own = volume.filter(|volume| was_created(resource) && check_own(view, resource, volume).is_ok());
    own.ok_or_else(|| waiting("is not Created"))
}

/// The volume that goes with a deleted resource: one that it created or adopted, and no other resource has.
/// An error says what must happen first.
pub fn to_remove<'a>(
    view: View,
    resource: &LVMLogicalVolume,
    group: &'a Group,
) -> Result<Option<&'a LogicalVolume>, HasDependant> {
    let is_own = |volume: &&LogicalVolume| {
        let is_tagged = volume.tag(VOLUME_TAG) == resource.metadata.name.as_deref();
        check_own(view, resource, volume).is_ok()
            && (is_tagged || (was_created(resource) && rival_that_was_created(view, resource).is_none()))
    };
    let Some(volume) = group.volume(&resource.spec.lv_name).filter(is_own) else { return Ok(None) };
    check_no_dependants(group, volume)?;
    Ok(Some(volume))
}

/// LVM removes a copy-on-write snapshot along with its origin. Only a thin copy of a thin volume stands alone.
pub fn check_no_dependants(group: &Group, volume: &LogicalVolume) -> Result<(), HasDependant> {
    let depends = |other: &&LogicalVolume| {
        other.origin == volume.name && !(other.is_thin() && other.pool == volume.pool)
    };
    match group.volumes.iter().find(depends) {
        Some(other) => Err(HasDependant { snapshot: other.name.clone() }),
        None => Ok(()),
    }
}
