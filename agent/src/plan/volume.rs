//! What to do next for an LVMLogicalVolume.

use headroom_cluster::resources::{
    LVMLogicalVolume, LVMVolumeGroup, SourceKind, VolumeSource, VolumeType, ZEROED_ANNOTATION,
};
use kube::ResourceExt;

use super::obstacle::{Obstacle, check_not_full, check_space, check_whole};
use super::ownership::{check_own, data_of, is_contiguous, was_created};
use super::view::{GroupError, View};
use super::zeroing::{self, ZeroStep};
use super::{pools, snapshot_place};
use crate::cluster::Kind;
use crate::lvm::{self, Command, Group, InvalidName, LogicalVolume, VOLUME_TAG, command};
use crate::size::{Request, SizeError};

#[derive(Debug, PartialEq)]
pub enum VolumePlan {
    Create(Command),
    /// Tags an existing volume, so that an earlier owner of the same volume cannot claim it back.
    Adopt(Command),
    Activate(Command),
    Extend(Command),
    /// Takes the place of `Create` and `Extend` for a thick volume that must read as zeros.
    Zero(ZeroStep),
    Created {
        bytes: i64,
    },
}

#[derive(Debug, thiserror::Error)]
enum SpecError {
    #[error(transparent)]
    Name(#[from] InvalidName),
    #[error(transparent)]
    Size(#[from] SizeError),
    #[error("a Thin volume needs thin.poolName")]
    ThinWithoutPool,
    #[error("a Thick volume cannot have a thin pool")]
    ThickWithPool,
    #[error("only a Thin volume can have a source")]
    ThickWithSource,
    #[error("a contiguous volume cannot have the annotation {ZEROED_ANNOTATION}")]
    ZeroedAndContiguous,
    #[error("the annotation {ZEROED_ANNOTATION} must be \"true\" or \"false\"")]
    ZeroedValue,
}

pub fn apply(
    view: View,
    parent: &LVMVolumeGroup,
    resource: &LVMLogicalVolume,
) -> Result<VolumePlan, Obstacle> {
    let request = validate(resource).map_err(Obstacle::invalid)?;
    let group = view.existing_group_of(parent).map_err(|cause| {
        let is_out_of_reach = cause.hides_volumes() || matches!(cause, GroupError::Absent { .. });
        if is_out_of_reach && was_created(resource) {
            Obstacle::invalid(cause)
        } else {
            Obstacle::waiting(cause)
        }
    })?;
    let (name, pool) = (&resource.spec.lv_name, pool_of(resource, group)?);
    let (whole, free) = match pool {
        Some(pool) => (pools::capacity(parent, pool), pools::available(parent, group, pool)),
        None => (group.size, group.free),
    };
    let bytes = request.aligned(whole, group.extent);
    let tag = format!("{VOLUME_TAG}{}", resource.name_any());

    if let Some(existing) = group.volume(name) {
        check_own(view, resource, existing)
            .map_err(|cause| Obstacle::Invalid(format!("the logical volume {name} exists and {cause}")))?;
        if existing.tag(VOLUME_TAG) != resource.metadata.name.as_deref() {
            let old = existing.tags.iter().filter(|old| old.starts_with(VOLUME_TAG) && **old != tag);
            return Ok(VolumePlan::Adopt(command::retag(&group.name, name, old, &tag)));
        }
        check_whole(existing)?;
        if existing.awaits_activation() {
            return Ok(VolumePlan::Activate(command::activate(&group.name, name)));
        }
        if let Some(step) = zeroing::next(resource, group, existing.size, bytes, &tag)? {
            return Ok(VolumePlan::Zero(step));
        }
        if existing.size >= bytes {
            return Ok(VolumePlan::Created { bytes: existing.size });
        }
        check_space(bytes - existing.size, free)?;
        return Ok(VolumePlan::Extend(command::extend(&group.name, name, Some(bytes))));
    }
    if was_created(resource) {
        return Err(Obstacle::Gone);
    }
    if parent.is_deleted() {
        return Err(Obstacle::Invalid(format!("LVMVolumeGroup {} is being deleted", parent.name_any())));
    }
    if let Some(step) = zeroing::next(resource, group, 0, bytes, &tag)? {
        return Ok(VolumePlan::Zero(step));
    }
    if let Some(pool) = pool {
        zeroing::check_pool(resource, group, pool)?;
        check_not_full(pool)?;
    }
    let source =
        resource.spec.source.as_ref().map(|source| source_of(view, resource, source, group)).transpose()?;
    check_space(bytes.max(source.map_or(0, |source| source.size)), free)?;
    Ok(VolumePlan::Create(match (source, pool) {
        (Some(source), _) => command::snapshot(&group.name, &source.name, name, &[&tag]),
        (None, Some(pool)) => command::create_thin(&group.name, &pool.name, name, bytes, &tag),
        (None, None) => command::create_thick(&group.name, name, bytes, is_contiguous(resource), &tag),
    }))
}

fn validate(resource: &LVMLogicalVolume) -> Result<Request, SpecError> {
    let spec = &resource.spec;
    lvm::check_name("actualLVNameOnTheNode", &spec.lv_name)?;
    match (spec.type_, &spec.thin) {
        (VolumeType::Thin, Some(thin)) => lvm::check_name("thin.poolName", &thin.pool_name)?,
        (VolumeType::Thin, None) => return Err(SpecError::ThinWithoutPool),
        (VolumeType::Thick, Some(_)) => return Err(SpecError::ThickWithPool),
        (VolumeType::Thick, None) if spec.source.is_some() => {
            return Err(SpecError::ThickWithSource);
        }
        (VolumeType::Thick, None) => {}
    }
    match resource.annotations().get(ZEROED_ANNOTATION).map(String::as_str) {
        Some("true") if is_contiguous(resource) => return Err(SpecError::ZeroedAndContiguous),
        None | Some("true" | "false") => {}
        Some(_) => return Err(SpecError::ZeroedValue),
    }
    Ok(Request::parse(&spec.size)?)
}

fn pool_of<'a>(resource: &LVMLogicalVolume, group: &'a Group) -> Result<Option<&'a LogicalVolume>, Obstacle> {
    let Some(name) = resource.spec.thin.as_ref().map(|thin| &thin.pool_name) else { return Ok(None) };
    let unknown =
        || format!("LVMVolumeGroup {} has no thin pool {name}", resource.spec.lvm_volume_group_name);
    group.pools().find(|pool| pool.name == *name).map(Some).ok_or_else(|| Obstacle::Invalid(unknown()))
}

fn source_of<'a>(
    view: View,
    resource: &LVMLogicalVolume,
    source: &VolumeSource,
    group: &'a Group,
) -> Result<&'a LogicalVolume, Obstacle> {
    let label = format!("{:?} {}", source.kind, source.name);
    let absent = || Obstacle::Waiting(format!("{label} not found"));
    let elsewhere = || Obstacle::Invalid(format!("{label} is in another volume group"));
    let volume = match source.kind {
        SourceKind::LVMLogicalVolume => {
            let original = view.resources.volumes.get(&source.name).ok_or_else(absent)?;
            if original.spec.lvm_volume_group_name != resource.spec.lvm_volume_group_name {
                return Err(elsewhere());
            }
            data_of(view, original, group)?
        }
        SourceKind::LVMLogicalVolumeSnapshot => {
            let original = view.resources.snapshots.get(&source.name).ok_or_else(absent)?;
            if snapshot_place::location(original).is_some_and(|location| location != (view.node, &group.name))
            {
                return Err(elsewhere());
            }
            snapshot_place::own_volume(original, group)
                .ok_or_else(|| Obstacle::Waiting(format!("{label} is not Created")))?
        }
    };
    // A copy shares its source's blocks, so it can only be in the same pool.
    if !volume.is_thin() || resource.spec.thin.as_ref().is_none_or(|thin| thin.pool_name != volume.pool) {
        return Err(Obstacle::Invalid(format!("{label} is not a thin volume in the same pool")));
    }
    Ok(volume)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::{Node, assert_has, llv, llvs, lvg, merged};
    use crate::plan::ownership::to_remove;

    const POOL: &str = "p twi-aotz-- 2";

    fn thin(spec: Value) -> Value {
        json!({"spec": merged::<Value>(json!({"type": "Thin", "thin": {"poolName": "p"}}), spec)})
    }

    fn created(patch: Value) -> Value {
        merged(patch, json!({"status": {"actualSize": "1Gi"}}))
    }

    fn plan(node: &Node, patch: Value) -> String {
        match apply(node.view(), &lvg(json!({})), &llv("v", patch)) {
            Ok(
                VolumePlan::Create(command)
                | VolumePlan::Adopt(command)
                | VolumePlan::Activate(command)
                | VolumePlan::Extend(command)
                | VolumePlan::Zero(ZeroStep::Create(command) | ZeroStep::Activate(command)),
            ) => command.to_string(),
            Ok(VolumePlan::Zero(step)) => format!("{step:?}"),
            Ok(VolumePlan::Created { bytes }) => format!("Created {}", crate::size::format(bytes)),
            Err(obstacle) => format!("{obstacle:?}"),
        }
    }

    #[test]
    fn a_volume_is_created_grown_or_refused() {
        let sized = |size: &str| json!({"spec": {"size": size}});
        let (thick, contiguous) = ("v -wi-a----- 2 llv=v", json!({"spec": {"thick": {"contiguous": true}}}));
        for (volumes, patch, expected) in [
            (&[][..], sized("1G"), "lvcreate -ay -n vg/v -L 978944k -W y -y --addtag"),
            (&[], sized("100%"), "-L 10481664k"),
            (&[], contiguous.clone(), "--contiguous y"),
            (&[], sized("10Gi"), "NoSpace"),
            (&[], sized("8Ei"), "NoSpace"),
            (&[], sized("0"), "above zero"),
            (&[], json!({"spec": {"actualLVNameOnTheNode": "../sda"}}), "not a valid LVM name"),
            (&[], created(json!({})), "Gone"),
            (&[thick], sized("1Gi"), "Created 2Gi"),
            (&[thick], sized("100%"), "lvextend -L 10481664k vg/v"),
            (&[thick], sized("10Gi"), "NoSpace"),
            (&["v owi-a-s--- 2 llv=v"], sized("2Gi"), "Created 2Gi"),
            (&[thick], contiguous, "contiguity"),
            (&["v -wi------- 1 llv=v"], json!({}), "lvchange -ay -K vg/v"),
            (&["v -wi-----p- 1 llv=v"], created(json!({})), "a disk that is missing"),
            (&["p twi-aotz-- 2 meta=74.99"], thin(json!({})), "lvcreate"),
            (&["p twi-aotz-- 2 meta=75"], thin(json!({})), "PoolFull(MetadataFull"),
            (&["p twi-aotzD- 2"], thin(json!({})), "PoolFull(DataFull"),
            (&["v twi-a-tz-- 1"], json!({}), "not a thick volume"),
            (&[POOL], thin(json!({"size": "100%"})), "lvcreate -ay -T vg/p -n v -V 3145728k"),
            (&[POOL, "w Vwi-a-tz-- 2 pool=p"], thin(json!({"size": "1025Mi"})), "NoSpace"),
            (&[], thin(json!({})), "no thin pool p"),
            (&[POOL], thin(json!({"thin": {"poolName": "-p"}})), "not a valid LVM name"),
            (&[POOL], thin(json!({"type": "Thick"})), "cannot have a thin pool"),
            (&[POOL, "v Vwi-a-tz-- 1 pool=q"], thin(json!({})), "not a thin volume in p"),
            (
                &[POOL, "v Vwi-a-tz-- 1 pool=p llvs=s"],
                thin(json!({})),
                "belongs to LVMLogicalVolumeSnapshot s",
            ),
        ] {
            assert_has(&plan(&Node::with_group(volumes), patch), expected);
        }
    }

    #[test]
    fn a_zeroed_volume_gains_only_space_that_was_cleared() {
        let annotated = |value: &str, patch| {
            merged(patch, json!({"metadata": {"annotations": {ZEROED_ANNOTATION: value}}}))
        };
        let zeroed = |size: &str| annotated("true", json!({"spec": {"size": size}}));
        let (volume, blank) = ("v -wi-a----- 1 llv=v", "v+blank -wi-a----- 2 llv=v");
        for (volumes, patch, expected) in [
            (&[][..], zeroed("2Gi"), "lvcreate -ay -n vg/v+blank -L 2097152k"),
            (&[], zeroed("10Gi"), "NoSpace"),
            (&[blank], zeroed("2Gi"), "Fill { bytes: 2147483648, extend_to: None }"),
            (&[blank], zeroed("3Gi"), "Remove"),
            (&["v+blank -wi------- 2 llv=v"], zeroed("2Gi"), "lvchange -ay -K vg/v+blank"),
            (&["v+blank -wi-a----- 2"], zeroed("2Gi"), "lvcreate"),
            (&["v+blank -wi-a----- 9 llv=v"], zeroed("9Gi"), "Fill"),
            (&[volume], zeroed("1Gi"), "Created 1Gi"),
            (&[volume], zeroed("3Gi"), "lvcreate -ay -n vg/v+blank -L 2097152k"),
            (&[volume, blank], zeroed("3Gi"), "extend_to: Some(3221225472)"),
            (&[volume, blank], zeroed("1Gi"), "Remove"),
            (&[volume, blank], json!({"spec": {"size": "3Gi"}}), "Remove"),
            (&[POOL], annotated("true", thin(json!({}))), "lvcreate -ay -T vg/p -n v "),
            (&["p twi-aot--- 2"], annotated("true", thin(json!({}))), "lvchange -Z y vg/p"),
            (&["p twi-aot--- 2"], annotated("false", thin(json!({}))), "lvcreate"),
            (&[], annotated("yes", json!({})), "must be"),
            (&[], annotated("true", json!({"spec": {"thick": {"contiguous": true}}})), "contiguous"),
        ] {
            assert_has(&plan(&Node::with_group(volumes), patch), expected);
        }
    }

    #[test]
    fn a_copy_needs_a_finished_source_in_its_own_pool() {
        let mut node = Node::with_group(&[
            "p twi-aotz-- 4",
            "q twi-aotz-- 1",
            "a Vwi-a-tz-- 2 pool=p llv=a",
            "s Vwi-a-tz-- 2 pool=p llvs=s",
            "hand-made Vwi-a-tz-- 0 pool=p",
            "of-a Vwi-a-tz-- 0 pool=p origin=a",
            "of-s Vwi-a-tz-- 0 pool=p origin=s",
        ]);
        node.resources.volumes.assume(llv("a", created(thin(json!({})))));
        node.resources.volumes.assume(llv("young", thin(json!({}))));
        node.resources.volumes.assume(llv("far", thin(json!({"lvmVolumeGroupName": "other"}))));
        node.resources.snapshots.assume(llvs("s", json!({})));
        node.resources.snapshots.assume(llvs("hand-made", json!({})));
        node.resources.snapshots.assume(llvs("far", json!({"status": {"nodeName": "m"}})));
        let (clone, restore) = ("LVMLogicalVolume", "LVMLogicalVolumeSnapshot");
        for (kind, name, spec, expected) in [
            (clone, "a", json!({}), "lvcreate -ay -s -kn -n v vg/a -y --addtag"),
            (restore, "s", json!({}), "lvcreate -ay -s -kn -n v vg/s -y --addtag"),
            (clone, "a", json!({"size": "3Gi"}), "NoSpace"),
            (clone, "a", json!({"thin": {"poolName": "q"}}), "same pool"),
            (clone, "a", json!({"actualLVNameOnTheNode": "hand-made"}), "not a copy of the source"),
            (clone, "a", json!({"actualLVNameOnTheNode": "of-a"}), "lvchange vg/of-a --addtag"),
            (clone, "a", json!({"actualLVNameOnTheNode": "of-s"}), "not a copy of the source"),
            (clone, "none", json!({"actualLVNameOnTheNode": "of-a"}), "not a copy of the source"),
            (restore, "s", json!({"actualLVNameOnTheNode": "of-s"}), "lvchange vg/of-s --addtag"),
            (restore, "s", json!({"actualLVNameOnTheNode": "of-a"}), "not a copy of the source"),
            (clone, "young", json!({}), "Waiting"),
            (clone, "none", json!({}), "not found"),
            (clone, "far", json!({}), "another volume group"),
            (restore, "far", json!({}), "another volume group"),
            (restore, "hand-made", json!({}), "Waiting"),
        ] {
            let spec = merged(spec, json!({"source": {"kind": kind, "name": name}}));
            assert_has(&plan(&node, thin(spec)), expected);
        }
    }

    #[test]
    fn a_volume_goes_only_with_the_resource_that_has_it() {
        let (new, old) = (json!({}), created(json!({})));
        for (volumes, own, rival, expected) in [
            (&["v -wi-a----- 1 llv=v"][..], &new, None, Ok(true)),
            (&["v -wi-a----- 1 llv=v"], &new, Some(&old), Ok(false)),
            (&["v -wi-a----- 1"], &old, None, Ok(true)),
            (&["v -wi-a----- 1"], &old, Some(&new), Ok(true)),
            (&["v -wi-a----- 1"], &new, None, Ok(false)),
            (&["v -wi-a----- 1"], &old, Some(&old), Ok(false)),
            (&["v -wi-a----- 1 llv=rival"], &old, Some(&new), Ok(false)),
            (&["v twi-a-tz-- 1 llv=v"], &old, None, Ok(false)),
            (&[], &old, None, Ok(false)),
            (&["v owi-a-s--- 1 llv=v", "backup swi-a-s--- 1 origin=v"], &old, None, Err(())),
        ] {
            let mut node = Node::with_group(volumes);
            if let Some(rival) = rival {
                let same_volume = merged(rival.clone(), json!({"spec": {"actualLVNameOnTheNode": "v"}}));
                node.resources.volumes.assume(llv("rival", same_volume));
            }
            let removed = to_remove(node.view(), &llv("v", own.clone()), &node.inventory.groups[0]);
            assert_eq!(
                removed.map(|volume| volume.is_some()).map_err(drop),
                expected,
                "{volumes:?} {own} {rival:?}"
            );
        }
    }

    #[test]
    fn an_adopted_volume_is_tagged_before_anything_else() {
        let add = format!("--addtag {VOLUME_TAG}v");
        let replace = format!("lvchange vg/v --deltag {VOLUME_TAG}gone {add}");
        for (volume, patch, expected) in [
            ("v -wi-a----- 1", json!({}), &*format!("lvchange vg/v {add}")),
            ("v -wi-a----- 1 llv=gone", json!({}), &replace),
            ("v -wi-a----- 1 llv=gone", json!({"spec": {"size": "2Gi"}}), &replace),
            ("v -wi-a----- 1 llv=gone", created(json!({})), &replace),
            ("v -wi-a----- 1 llv=v", json!({}), "Created 1Gi"),
        ] {
            assert_eq!(plan(&Node::with_group(&[volume]), patch), expected);
        }
    }

    #[test]
    fn a_second_resource_cannot_adopt_the_volume_of_the_first() {
        for (volume, first) in [
            ("v -wi-a----- 1 llv=first", json!({})),
            ("v -wi-a----- 1", created(json!({}))),
            ("v -wi-a----- 1 llv=v", created(json!({}))),
        ] {
            let mut node = Node::with_group(&[volume]);
            node.resources
                .volumes
                .assume(llv("first", merged(first, json!({"spec": {"actualLVNameOnTheNode": "v"}}))));
            assert_has(&plan(&node, json!({})), "belongs to LVMLogicalVolume first");
        }
    }
}
