//! Deckhouse's local volumes: LVMVolumeGroups, LVMLogicalVolumes and their snapshots.

use std::time::Duration;

use headroom_ledger::Id;
use headroom_ledger::facts::{
    DataSource, Fact, Link, Listed, Location, LogicalVolume, Phase, Placement, PoolReport, Reach, Sizing,
    VolumeSize,
};
use serde::Deserialize;
use uuid::fmt::Hyphenated;

use super::pools_and_volumes::{DEFAULT_EXTENT, report};
use crate::builtin::volume_snapshot::handle_link;
use crate::error::{ClassError, ObjectError};
use crate::kind::{Api, Context, Facts, Kind, Necessity, Resource, Stage};
use crate::lenient::{Quantity, Text};
use crate::metadata::Metadata;
use crate::provisioners::Module;
use crate::quantity::BytesOrPercent;
use crate::shape::object_fields;
use crate::storage_class::StorageClass;
use crate::text;

pub(super) const PROVISIONER: &str = "local.csi.storage.deckhouse.io";
pub(super) const API: Api = Api { group: "storage.deckhouse.io", version: "v1alpha1" };
const LVM_TYPE: &str = "local.csi.storage.deckhouse.io/lvm-type";
const VOLUME_GROUPS: &str = "local.csi.storage.deckhouse.io/lvm-volume-groups";

/// The agent scans within about four seconds of a change; the rest is margin for it and for the watch.
const REPORT_LAG: Duration = Duration::from_secs(20);

pub(super) static MODULE: Module = Module {
    label: Some("local"),
    pool_noun: "LVMVolumeGroup",
    replicated: false,
    placement,
    class_parameters: &[LVM_TYPE, VOLUME_GROUPS],
    class_annotations: &[],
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

fn placement(class: &StorageClass) -> Result<(Placement, Sizing), ClassError> {
    let is_thin = class.parameter(LVM_TYPE).ok_or(ClassError::MissingParameter(LVM_TYPE))? == "Thin";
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
    struct Named { name = "name": Text }
    struct GroupStatus {
        phase = "phase": String,
        nodes = "nodes": Vec<Named>,
        size = "vgSize": Quantity,
        free = "vgFree": Quantity,
        extent = "extentSize": Quantity,
        thin_pools = "thinPools": Vec<ThinPool>,
    }
    struct ThinPool {
        name = "name": Text,
        actual = "actualSize": Quantity,
        used = "usedSize": Quantity,
        allocated = "allocatedSize": Quantity,
        available = "availableSpace": Quantity,
    }

    struct VolumeObject { metadata = "metadata": Metadata, spec = "spec": VolumeSpec, status = "status": VolumeStatus }
    struct VolumeSpec { group = "lvmVolumeGroupName": Text, size = "size": Text, thin = "thin": Option<Thin> }
    struct Thin { pool = "poolName": Text }
    struct VolumeStatus { phase = "phase": String, actual_size = "actualSize": Quantity }

    struct Snapshot { spec = "spec": SnapshotSpec, status = "status": SnapshotStatus }
    struct SnapshotSpec { volume = "lvmLogicalVolumeName": Text }
    struct SnapshotStatus { node = "nodeName": Option<Text> }
}

impl Resource for Group {
    fn facts(self, context: &Context<'_>) -> Result<Facts, ObjectError> {
        let Self { metadata, status } = self;
        let reach = Reach::Nodes(status.nodes.iter().map(|node| node.name.0.clone()).collect());
        let pool = |thin_pool, total: i64, free| PoolReport {
            ready: status.phase == "Ready",
            total: Some(total.max(0)),
            extent: Some(status.extent.if_positive().unwrap_or(DEFAULT_EXTENT)),
            ..report(pool_name(&metadata.name, thin_pool), reach.clone(), free, REPORT_LAG)
        };
        let mut pools = vec![pool(None, status.size.0, status.free.0)];
        for thin in &status.thin_pools {
            let total = thin.allocated.0.saturating_add(thin.available.0);
            let thin_usage = Some((thin.used.0, thin.actual.0));
            pools.push(PoolReport { thin_usage, ..pool(Some(&thin.name), total, thin.available.0) });
        }
        Ok(vec![(context.id, Fact::Report(pools))])
    }

    fn removal(context: &Context<'_>) -> Facts {
        vec![(context.id, Fact::Report(Vec::new()))]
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
        Ok(vec![(context.id, Fact::Volume(Some(volume)))])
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
        let Self { spec, status } = self;
        let node = status.node.map(|node| node.0).filter(|node| !node.is_empty());
        let link = Link { to: vec![DataSource::Volume(Id::of(&spec.volume))], node };
        Ok(vec![(handle_link(context.id), Fact::Link(Some(link)))])
    }

    fn removal(context: &Context<'_>) -> Facts {
        vec![(handle_link(context.id), Fact::Link(None))]
    }
}
