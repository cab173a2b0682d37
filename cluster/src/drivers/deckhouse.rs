//! Deckhouse's local volumes: LVMVolumeGroups, LVMLogicalVolumes and their snapshots.

use std::time::Duration;

use headroom_ledger::Id;
use headroom_ledger::facts::{
    Fact, Link, Listed, Location, Phase, Placement, PoolReport, Reach, Size, Sizing, Source, Volume,
};
use serde::Deserialize;

use super::{DEFAULT_EXTENT, Module, report};
use crate::builtin::{StorageClass, handle_link};
use crate::kind::{Context, Facts, Kind, Necessity, Stage, parse};
use crate::lenient::{Quantity, Text};
use crate::metadata::Metadata;
use crate::{lenient, quantity, text};

pub(super) const PROVISIONER: &str = "local.csi.storage.deckhouse.io";
pub(super) const API: (&str, &str) = ("storage.deckhouse.io", "v1alpha1");
const LVM_TYPE: &str = "local.csi.storage.deckhouse.io/lvm-type";
const VOLUME_GROUPS: &str = "local.csi.storage.deckhouse.io/lvm-volume-groups";

/// The agent scans within about four seconds of a change; the rest is margin for it and for the watch.
const REPORT_LAG: Duration = Duration::from_secs(20);

const UUID_LENGTH: usize = 36;

pub(super) static MODULE: Module = Module {
    label: Some("local"),
    pool_noun: "LVMVolumeGroup",
    replicated: false,
    kinds: |_| vec![&GROUPS, &VOLUMES, &SNAPSHOTS],
    placement,
    node_pools: |_, _| Vec::new(),
};

pub(super) static GROUPS: Kind = Kind {
    stage: Stage::Reports,
    ..Kind::new(API, ("LVMVolumeGroup", "lvmvolumegroups"), group, |it| {
        vec![(it.id, Fact::Report(Vec::new()))]
    })
};

pub(super) static VOLUMES: Kind = Kind {
    stage: Stage::Volumes,
    ..Kind::new(API, ("LVMLogicalVolume", "lvmlogicalvolumes"), volume, |it| {
        vec![(it.id, Fact::Volume(None))]
    })
};

static SNAPSHOTS: Kind = Kind {
    necessity: Necessity::Optional,
    ..Kind::new(API, ("LVMLogicalVolumeSnapshot", "lvmlogicalvolumesnapshots"), snapshot, |it| {
        vec![(handle_link(it.id), Fact::Link(None))]
    })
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

fn placement(class: &StorageClass) -> Result<(Placement, Sizing), String> {
    let thin = class.parameter(LVM_TYPE).ok_or_else(|| format!("parameter {LVM_TYPE} is missing"))? == "Thin";
    let entries: Option<Vec<Option<ClassEntry>>> =
        text::from_yaml(class.parameter(VOLUME_GROUPS).unwrap_or("[]"))
            .map_err(|why| format!("parameter {VOLUME_GROUPS}: {why}"))?;
    let entry = |entry: &ClassEntry| {
        // A thin entry that names no pool names one that cannot exist, rather than the thick one.
        let thin_pool = entry.thin.as_ref().and_then(|thin| thin.pool_name.as_deref()).unwrap_or_default();
        Some(listed(entry.name.as_deref()?, thin.then_some(thin_pool)))
    };
    Ok((
        Placement::FirstReady(entries.iter().flatten().flatten().filter_map(entry).collect()),
        Sizing::default(),
    ))
}

lenient! {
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

    struct LogicalVolume { metadata = "metadata": Metadata, spec = "spec": VolumeSpec, status = "status": VolumeStatus }
    struct VolumeSpec { group = "lvmVolumeGroupName": Text, size = "size": Text, thin = "thin": Option<Thin> }
    struct Thin { pool = "poolName": Text }
    struct VolumeStatus { phase = "phase": String, actual_size = "actualSize": Quantity }

    struct Snapshot { spec = "spec": SnapshotSpec, status = "status": SnapshotStatus }
    struct SnapshotSpec { volume = "lvmLogicalVolumeName": Text }
    struct SnapshotStatus { node = "nodeName": Option<Text> }
}

fn group(context: &Context<'_>, json: &str) -> Result<Facts, String> {
    let Group { metadata, status } = parse(json)?;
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

fn volume(context: &Context<'_>, json: &str) -> Result<Facts, String> {
    let LogicalVolume { metadata, spec, status } = parse(json)?;
    let size = match quantity::parse_percent(&spec.size) {
        Ok(Some(percent)) => Ok(Size::PercentOfPool(percent)),
        Ok(None) if spec.size.is_empty() => Ok(Size::Bytes(0)),
        Ok(None) => quantity::parse(&spec.size).map(Size::Bytes),
        Err(error) => Err(error),
    };
    let volume = Volume {
        owner: Id::of(owner_name(&metadata.name)),
        location: Location::Pool(pool_name(&spec.group, spec.thin.as_ref().map(|thin| &*thin.pool))),
        size: size.map_err(|error| format!("spec: size: {error}"))?,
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

/// A replica's volume is named `pvc-<UID>-<suffix>`, and a local one just `pvc-<UID>`.
fn owner_name(name: &str) -> &str {
    let is_uuid = |text: &str| {
        text.bytes().enumerate().all(|(at, byte)| {
            if [8, 13, 18, 23].contains(&at) { byte == b'-' } else { byte.is_ascii_hexdigit() }
        })
    };
    match name.split_at_checked("pvc-".len() + UUID_LENGTH) {
        Some((owner, suffix))
            if suffix.starts_with('-') && owner.strip_prefix("pvc-").is_some_and(is_uuid) =>
        {
            owner
        }
        _ => name,
    }
}

fn snapshot(context: &Context<'_>, json: &str) -> Result<Facts, String> {
    let Snapshot { spec, status } = parse(json)?;
    let node = status.node.map(|node| node.0).filter(|node| !node.is_empty());
    let link = Link { to: vec![Source::Volume(Id::of(&spec.volume))], node };
    Ok(vec![(handle_link(context.id), Fact::Link(Some(link)))])
}
