//! Deckhouse's local volumes: LVMVolumeGroups, LVMLogicalVolumes and their snapshots.

use std::time::Duration;

use headroom_ledger::Id;
use headroom_ledger::details::{self, ClassDetails, Details, PoolDetails, SnapshotPlace};
use headroom_ledger::facts::{
    DataSource, Fact, Link, Listed, Location, LogicalVolume, Phase, Placement, PoolReport, Reach, Sizing,
    VolumeSize,
};
use serde::Deserialize;
use uuid::fmt::Hyphenated;

use super::headroom;
use super::pools_and_volumes::{DEFAULT_EXTENT, report, snapshot_volume, volume_facts};
use crate::builtin::volume_snapshot::handle_link;
use crate::error::{ClassError, ObjectError};
use crate::kind::{Api, Context, Facts, Kind, Necessity, Resource, Stage};
use crate::lenient::{Quantity, Text};
use crate::metadata::{LABELS, Metadata, TextMap};
use crate::provisioners::Module;
use crate::quantity::BytesOrPercent;
use crate::shape::{Shape, Shaped, object_fields};
use crate::storage_class::StorageClass;
use crate::text;

pub(super) const PROVISIONER: &str = "local.csi.storage.deckhouse.io";
pub(super) const API: Api = Api { group: "storage.deckhouse.io", version: "v1alpha1" };
const LVM_TYPE: &str = "local.csi.storage.deckhouse.io/lvm-type";
const VOLUME_GROUPS: &str = "local.csi.storage.deckhouse.io/lvm-volume-groups";
const CONTIGUOUS: &str = "local.csi.storage.deckhouse.io/lvm-thick-contiguous";

/// The agent scans within about four seconds of a change; the rest is margin for it and for the watch.
const REPORT_LAG: Duration = Duration::from_secs(20);

pub(super) static MODULE: Module = Module {
    label: Some("local"),
    pool_noun: "LVMVolumeGroup",
    replicated: false,
    placement,
    class_details,
    class_parameters: &[LVM_TYPE, VOLUME_GROUPS, CONTIGUOUS],
    class_annotations: &[],
    source_in_handle: |_| None,
    node_pools: |_, _| Vec::new(),
    node_annotation_prefixes: &[],
};

pub(super) static KINDS: &[&Kind] = &[&GROUPS, &VOLUMES, &SNAPSHOTS];

pub(super) static GROUPS: Kind =
    Kind { stage: Stage::Reports, ..Kind::of::<Group>(API, "LVMVolumeGroup", "lvmvolumegroups") };

pub(super) static VOLUMES: Kind =
    Kind { stage: Stage::Volumes, ..Kind::of::<VolumeObject>(API, "LVMLogicalVolume", "lvmlogicalvolumes") };

static SNAPSHOTS: Kind = Kind {
    necessity: Necessity::Optional,
    stage: Stage::Volumes,
    ..Kind::of::<Snapshot>(API, "LVMLogicalVolumeSnapshot", "lvmlogicalvolumesnapshots")
};

/// `group`, or `group/thinpool`.
pub fn pool_name(group: &str, thin_pool: Option<&str>) -> String {
    thin_pool.map_or_else(|| group.to_owned(), |thin_pool| format!("{group}/{thin_pool}"))
}

pub(super) fn listed(group: &str, thin_pool: Option<&str>) -> Listed {
    Listed { group: group.into(), pool: pool_name(group, thin_pool) }
}

/// The driver matches these keys by exact case, so Headroom must too.
#[derive(Deserialize)]
struct ClassEntry {
    /// An entry without one matches no group, and the driver still uses the others.
    name: Option<String>,
    thin: Option<ClassThin>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClassThin {
    pool_name: Option<String>,
}

fn is_thin(class: &StorageClass) -> Result<bool, ClassError> {
    Ok(class.parameter(LVM_TYPE).ok_or(ClassError::MissingParameter(LVM_TYPE))? == "Thin")
}

fn class_details(class: &StorageClass) -> Result<ClassDetails, ClassError> {
    if is_thin(class)? {
        return Ok(ClassDetails::default());
    }
    let rejection = Some("the driver copies data only into a Thin class");
    Ok(ClassDetails {
        contiguous: class.parameter(CONTIGUOUS) == Some("true"),
        rejects_clones: rejection,
        rejects_restores: rejection,
        ..ClassDetails::default()
    })
}

fn placement(class: &StorageClass) -> Result<(Placement, Sizing), ClassError> {
    let is_thin = is_thin(class)?;
    let entries: Option<Vec<Option<ClassEntry>>> =
        text::yaml_document(class.parameter(VOLUME_GROUPS).unwrap_or("[]"))
            .map_err(|source| ClassError::NotYaml { key: VOLUME_GROUPS, source })?;
    let mut pools = Vec::new();
    for entry in entries.into_iter().flatten().flatten() {
        let Some(group) = entry.name else { continue };
        // A thin entry that names no pool names one that cannot exist, rather than the thick one.
        let thin_pool = entry.thin.and_then(|thin| thin.pool_name).unwrap_or_default();
        pools.push(listed(&group, is_thin.then_some(&thin_pool)));
    }
    Ok((Placement::FirstReady(pools), Sizing::default()))
}

object_fields! {
    struct Group { metadata = "metadata": Named, status = "status": GroupStatus }
    struct Named { name = "name": Text, labels = "labels": TextMap }
    struct GroupStatus {
        phase = "phase": String,
        nodes = "nodes": Vec<GroupNode>,
        size = "vgSize": Quantity,
        free = "vgFree": Quantity,
        extent = "extentSize": Quantity,
        thin_pools = "thinPools": Vec<ThinPool>,
    }
    struct GroupNode { name = "name": Text, disks = "devices": Vec<Disk> }
    struct Disk { size = "pvSize": Quantity }
    struct ThinPool {
        name = "name": Text,
        ready = "ready": Option<bool>,
        message = "message": Text,
        actual = "actualSize": Quantity,
        used = "usedSize": Quantity,
        allocated = "allocatedSize": Quantity,
        available = "availableSpace": Quantity,
    }

    struct VolumeObject { metadata = "metadata": Metadata, spec = "spec": VolumeSpec, status = "status": VolumeStatus }
    struct VolumeSpec { group = "lvmVolumeGroupName": Text, size = "size": Text, thin = "thin": Option<Thin> }
    struct Thin { pool = "poolName": Text }
    struct VolumeStatus { phase = "phase": String, actual_size = "actualSize": Quantity }

    struct Snapshot { metadata = "metadata": Metadata, spec = "spec": SnapshotSpec, status = "status": SnapshotStatus }
    struct SnapshotSpec { volume = "lvmLogicalVolumeName": Text }
    struct SnapshotStatus { node = "nodeName": Option<Text>, phase = "phase": String, size = "size": Quantity }
}

impl GroupStatus {
    /// The list leaves out disks that have no BlockDevice, so all that it does not explain may be one disk.
    fn largest_disk(&self) -> i64 {
        let sizes =
            || self.nodes.first().into_iter().flat_map(|node| &node.disks).map(|disk| disk.size.0.max(0));
        let unlisted = sizes().fold(self.size.0, i64::saturating_sub);
        sizes().fold(unlisted, i64::max)
    }
}

impl Resource for Group {
    fn facts(self, context: &Context<'_>) -> Result<Facts, ObjectError> {
        let Self { metadata, status } = self;
        let reach = Reach::Nodes(status.nodes.iter().map(|node| node.name.0.clone()).collect());
        let pool = |thin_pool, total: i64, free| PoolReport {
            ready: status.phase == "Ready",
            tags: headroom::tags(context.drivers, &metadata.labels, thin_pool),
            total: Some(total.max(0)),
            extent: Some(status.extent.if_positive().unwrap_or(DEFAULT_EXTENT)),
            ..report(pool_name(&metadata.name, thin_pool), reach.clone(), free, REPORT_LAG)
        };
        let mut pools = vec![pool(None, status.size.0, status.free.0)];
        let group = metadata.name.0.clone();
        let mut details = vec![PoolDetails {
            name: group.clone(),
            largest_disk: Some(status.largest_disk()),
            ..PoolDetails::default()
        }];
        for thin in &status.thin_pools {
            let total = thin.allocated.0.saturating_add(thin.available.0);
            let thin_usage = Some((thin.used.0, thin.actual.0));
            let report = pool(Some(&thin.name), total, thin.available.0);
            let is_faulty = thin.ready == Some(false);
            details.push(PoolDetails {
                name: report.name.to_string(),
                group: Some(group.clone()),
                problem: (is_faulty && !thin.message.is_empty()).then(|| thin.message.0.clone()),
                ..PoolDetails::default()
            });
            pools.push(PoolReport { thin_usage, ready: report.ready && !is_faulty, ..report });
        }
        Ok(vec![(context.id, Fact::Details(Details::Pools(details))), (context.id, Fact::Report(pools))])
    }

    fn removal(context: &Context<'_>) -> Facts {
        vec![(context.id, Fact::Report(Vec::new()))]
    }

    fn fields_read() -> Shape {
        // Any label may be one that a class of Headroom's own driver selects by.
        Self::shape().with(LABELS, Shape::all_keys())
    }
}

impl Resource for VolumeObject {
    fn facts(self, context: &Context<'_>) -> Result<Facts, ObjectError> {
        let Self { metadata, spec, status } = self;
        let size = match spec.size.parse() {
            Ok(BytesOrPercent::Bytes(bytes)) => VolumeSize::Bytes(bytes),
            Ok(BytesOrPercent::Percent(percent)) => VolumeSize::PercentOfPool(percent),
            Err(_) if spec.size.is_empty() => VolumeSize::Bytes(0),
            Err(error) => return Err(ObjectError::VolumeSize(error)),
        };
        let volume = LogicalVolume {
            owner: Id::of(owner_name(&metadata.name)),
            location: Location::Pool(pool_name(&spec.group, spec.thin.as_ref().map(|thin| &*thin.pool))),
            size,
            phase: match status.phase.as_str() {
                phase if phase == "Cleaning" || metadata.deletion.is_some() => Phase::Leaving,
                "Created" => Phase::Created,
                "Failed" => Phase::Failed,
                _ => Phase::Pending,
            },
            actual_size: status.actual_size.if_positive(),
            // The pause after start-up outlasts the agent's delay.
            recent: false,
        };
        Ok(volume_facts(context, &metadata, Some(volume)))
    }

    fn removal(context: &Context<'_>) -> Facts {
        vec![(context.id, Fact::Volume(None))]
    }
}

/// A replica's volume is named `pvc-<UID>-<suffix>`, and a local one just `pvc-<UID>`.
fn owner_name(name: &str) -> &str {
    let is_uuid = |text: &str| text.parse::<Hyphenated>().is_ok();
    match name.split_at_checked("pvc-".len() + Hyphenated::LENGTH) {
        Some((owner, suffix))
            if suffix.starts_with('-') && owner.strip_prefix("pvc-").is_some_and(is_uuid) =>
        {
            owner
        }
        _ => name,
    }
}

impl Resource for Snapshot {
    fn facts(self, context: &Context<'_>) -> Result<Facts, ObjectError> {
        let Self { metadata, spec, status } = self;
        let (as_volume, source) = (snapshot_volume(context.id), Id::of(&spec.volume));
        let size = status.size.if_positive();
        let node = status.node.map(|node| node.0).filter(|node| !node.is_empty());
        // An agent that lacks the space writes Pending without its node's name, and Deckhouse's never tries again.
        let is_refused = status.phase == "Failed" || (status.phase == "Pending" && node.is_none());
        let snapshot = (!is_refused || size.is_some()).then(|| details::Snapshot {
            place: SnapshotPlace::Beside(source),
            size,
            is_made: size.is_some() || status.phase == "Created",
            is_leaving: metadata.deletion.is_some(),
            recent: false,
        });
        let link = Link { to: vec![DataSource::Volume(as_volume), DataSource::Volume(source)], node };
        Ok(vec![
            (as_volume, Fact::Details(Details::Snapshot(snapshot))),
            (handle_link(context.id), Fact::Link(Some(link))),
        ])
    }

    fn removal(context: &Context<'_>) -> Facts {
        vec![
            (snapshot_volume(context.id), Fact::Details(Details::Snapshot(None))),
            (handle_link(context.id), Fact::Link(None)),
        ]
    }
}
