//! Keeping what the disks held before out of a volume that is annotated so.
//!
//! A thick volume's new extents are first taken by a second volume, its *blank*, and zeroed there. The blank then
//! becomes the volume, or hands its extents over to it. So the volume's own device never has old data, even for a
//! moment, and zeros are never written to a device that someone uses. A thin pool clears blocks by itself.

use headroom_cluster::resources::{LVMLogicalVolume, VolumeType, ZEROED_ANNOTATION};
use kube::ResourceExt;

use super::obstacle::{Obstacle, check_space};
use crate::lvm::{Command, Group, LogicalVolume, VOLUME_TAG, command};

/// What to do next with a blank.
#[derive(Clone, Debug, PartialEq)]
pub enum ZeroStep {
    Create(Command),
    Activate(Command),
    /// Zero it. Then extend the volume onto its extents or, if there is no volume yet, rename it.
    Fill {
        bytes: i64,
        extend_to: Option<i64>,
    },
    /// It was made for a size that is no longer asked for.
    Remove,
}

pub fn is_zeroed(resource: &LVMLogicalVolume) -> bool {
    resource.annotations().get(ZEROED_ANNOTATION).is_some_and(|value| value == "true")
}

/// The schema allows no `+` in a volume's name, so no resource can have this one.
pub fn blank_name(resource: &LVMLogicalVolume) -> String {
    format!("{}+blank", resource.spec.lv_name)
}

pub fn own_blank<'a>(resource: &LVMLogicalVolume, group: &'a Group) -> Option<&'a LogicalVolume> {
    let is_own = |blank: &&LogicalVolume| {
        blank.is_thick() && blank.tag(VOLUME_TAG) == resource.metadata.name.as_deref()
    };
    group.volume(&blank_name(resource)).filter(is_own)
}

/// The next step from `actual` bytes, which is 0 without a volume, to `wanted`. None if it needs no blank.
pub(super) fn next(
    resource: &LVMLogicalVolume,
    group: &Group,
    actual: i64,
    wanted: i64,
    tag: &str,
) -> Result<Option<ZeroStep>, Obstacle> {
    let needs_blank = is_zeroed(resource) && resource.spec.type_ == VolumeType::Thick && wanted > actual;
    let bytes = wanted - actual;
    Ok(Some(match own_blank(resource, group) {
        None if !needs_blank => return Ok(None),
        None => {
            check_space(bytes, group.free)?;
            ZeroStep::Create(command::create_thick(&group.name, &blank_name(resource), bytes, false, tag))
        }
        Some(blank) if !needs_blank || blank.size != bytes => ZeroStep::Remove,
        Some(blank) if !blank.is_active() => ZeroStep::Activate(command::activate(&group.name, &blank.name)),
        Some(_) => ZeroStep::Fill { bytes, extend_to: (actual > 0).then_some(wanted) },
    }))
}

pub(super) fn check_pool(
    resource: &LVMLogicalVolume,
    group: &Group,
    pool: &LogicalVolume,
) -> Result<(), Obstacle> {
    if !is_zeroed(resource) || pool.zeroes_new_blocks() {
        return Ok(());
    }
    Err(Obstacle::Invalid(format!(
        "the thin pool does not zero new blocks, so the volume could show earlier data; run `lvchange -Z y {}/{}`",
        group.name, pool.name
    )))
}
