//! OpenEBS LVM LocalPV: LVMNode, LVMVolume and LVMSnapshot resources.

use std::sync::Arc;
use std::time::Duration;

use headroom_ledger::details::{ClassDetails, Details, PoolDetails, Snapshot, SnapshotPlace};
use headroom_ledger::facts::{
    Fact, Location, LogicalVolume, Placement, PoolReport, Reach, Sizing, TagPattern, VolumeSize,
};
use regex_lite::Regex;

use super::pools_and_volumes::{phase, report, snapshot_volume, volume_facts};
use crate::error::{ClassError, ObjectError};
use crate::kind::{Api, Context, Facts, Kind, Necessity, Resource, Stage};
use crate::lenient::{Quantity, Text};
use crate::metadata::Metadata;
use crate::provisioners::Module;
use crate::shape::object_fields;
use crate::storage_class::StorageClass;

pub(super) const PROVISIONER: &str = "local.csi.openebs.io";
const API: Api = Api { group: "local.openebs.io", version: "v1alpha1" };
const PREFIX: &str = "openebs:";

// The parameters of a class, which the driver matches in any letter case.
const GROUP: &str = "volgroup";
const GROUP_PATTERN: &str = "vgpattern";
const THIN: &str = "thinProvision";

/// Two polls of the default 60 s, and a margin.
const REPORT_LAG: Duration = Duration::from_secs(150);

/// LVM extends a thin pool by itself only if it is set up to, and then well before this percentage is written.
const EXTENDED_BELOW: i128 = 90;

/// About what one more volume adds to its group's metadata, in bytes.
const METADATA_OF_A_VOLUME: i64 = 512;

const READ_ONLY: i64 = 1;

pub(super) static MODULE: Module = Module {
    label: Some("openebs"),
    pool_noun: "volume group",
    replicated: false,
    placement,
    class_details,
    class_parameters: &[GROUP, GROUP_PATTERN, THIN],
    class_annotations: &[],
    source_in_handle: |handle| Some(handle.split_once('@')?.0),
    node_pools: |_, _| Vec::new(),
    node_annotation_prefixes: &[],
};

pub(super) static KINDS: &[&Kind] = &[&NODES, &VOLUMES, &SNAPSHOTS];

// These kinds are namespaced, but live in the driver's one namespace and are known by name alone.
static NODES: Kind = Kind { stage: Stage::Reports, ..Kind::of::<Node>(API, "LVMNode", "lvmnodes") };

static VOLUMES: Kind =
    Kind { stage: Stage::Volumes, ..Kind::of::<VolumeObject>(API, "LVMVolume", "lvmvolumes") };

static SNAPSHOTS: Kind = Kind {
    necessity: Necessity::Optional,
    stage: Stage::Volumes,
    ..Kind::of::<SnapshotObject>(API, "LVMSnapshot", "lvmsnapshots")
};

fn pool_name(node: &str, group: &str) -> String {
    format!("{PREFIX}{node}/{group}")
}

/// The driver names it after the group.
fn thin_pool_of(group: &str) -> String {
    format!("{group}_thinpool")
}

fn thin_pool_name(node: &str, group: &str) -> String {
    format!("{}/{}", pool_name(node, group), thin_pool_of(group))
}

fn parameter_in_any_case<'a>(class: &'a StorageClass, name: &str) -> Option<&'a str> {
    class.parameter(class.parameters.keys().find(|key| key.eq_ignore_ascii_case(name))?)
}

fn is_thin(class: &StorageClass) -> bool {
    parameter_in_any_case(class, THIN) == Some("yes")
}

fn class_details(class: &StorageClass) -> Result<ClassDetails, ClassError> {
    Ok(ClassDetails {
        claims_growth_early: true,
        rejects_clones: Some("the driver makes no clones"),
        rejects_restores: (!is_thin(class)).then_some("the driver restores only into a thin class"),
        ..ClassDetails::default()
    })
}

fn placement(class: &StorageClass) -> Result<(Placement, Sizing), ClassError> {
    let parameter = |name| parameter_in_any_case(class, name);
    let (key, pattern) = match parameter(GROUP) {
        Some(group) => (GROUP, format!("^{group}$")),
        None => (GROUP_PATTERN, parameter(GROUP_PATTERN).unwrap_or_default().to_owned()),
    };
    let regex = Regex::new(&pattern).map_err(|source| ClassError::NotARegex { key, source })?;
    let pattern =
        TagPattern(Arc::new(move |tag| tag.strip_prefix(PREFIX).is_some_and(|group| regex.is_match(group))));
    let sizing = Sizing { step: 1 << 20, large_step: Some(1 << 30), ..Sizing::default() };
    Ok((if is_thin(class) { Placement::Unmetered(pattern) } else { Placement::Tightest(pattern) }, sizing))
}

object_fields! {
    struct Node { metadata = "metadata": Metadata, groups = "volumeGroups": Vec<Group> }
    struct Group {
        name = "name": Text,
        size = "size": Quantity,
        free = "free": Quantity,
        missing_disks = "missingPvCount": i64,
        permissions = "permissions": i64,
        volumes = "lvCount": i64,
        max_volumes = "maxLv": i64,
        metadata_size = "metadataSize": Quantity,
        metadata_free = "metadataFree": Option<Quantity>,
        thin_pools = "thinPools": Vec<ThinPool>,
    }
    struct ThinPool { name = "name": Text, size = "size": Quantity, free = "free": Quantity }

    struct VolumeObject { metadata = "metadata": Metadata, spec = "spec": Spec, status = "status": Status }
    struct Spec {
        node = "ownerNodeID": Text,
        capacity = "capacity": Quantity,
        group = "volGroup": Text,
        thin = "thinProvision": Text,
    }
    struct Status { state = "state": String }

    struct SnapshotObject { metadata = "metadata": Metadata, spec = "spec": SnapshotSpec, status = "status": Status }
    struct SnapshotSpec { node = "ownerNodeID": Text, group = "volGroup": Text, size = "snapSize": Quantity }
}

impl Group {
    /// Why LVM makes no volume in it. The driver looks at none of these, and just fails.
    fn problem(&self) -> Option<&'static str> {
        let is_out_of_metadata =
            self.metadata_size.0 > 0 && self.metadata_free.is_some_and(|free| free.0 < METADATA_OF_A_VOLUME);
        if self.missing_disks > 0 {
            Some("one of its disks is missing")
        } else if self.permissions == READ_ONLY {
            Some("it is read-only")
        } else if self.max_volumes > 0 && self.volumes >= self.max_volumes {
            Some("it has as many logical volumes as it may")
        } else if is_out_of_metadata {
            Some("its metadata area is full")
        } else {
            None
        }
    }

    /// What can still be written to the driver's thin pool, if that is published. Like the driver, it counts the
    /// group's free space too, unless the pool is so full that it is plainly not being extended.
    fn thin_report(&self, name: String, of_group: &PoolReport) -> Option<PoolReport> {
        let pool = self.thin_pools.iter().find(|pool| *pool.name == thin_pool_of(&self.name))?;
        let (size, written) = (pool.size.0.max(0), pool.size.0.saturating_sub(pool.free.0));
        let may_be_extended = i128::from(written) * 100 < i128::from(size) * EXTENDED_BELOW;
        let extension = if may_be_extended { self.free.0.max(0) } else { 0 };
        Some(PoolReport {
            name: name.into(),
            tags: Vec::new(),
            total: Some(size.saturating_add(extension)),
            free: pool.free.0.saturating_add(extension),
            thin_usage: Some((written, size)),
            ..of_group.clone()
        })
    }
}

impl Resource for Node {
    fn facts(self, context: &Context<'_>) -> Result<Facts, ObjectError> {
        let Self { metadata, groups } = self;
        let reach = Reach::Nodes(vec![metadata.name.0.clone()]);
        let (mut pools, mut details) = (Vec::new(), Vec::new());
        for group in &groups {
            let (name, thin_pool) =
                (pool_name(&metadata.name, &group.name), thin_pool_name(&metadata.name, &group.name));
            let problem = group.problem().map(String::from);
            let of_group = PoolReport {
                tags: vec![format!("{PREFIX}{}", &*group.name).into()],
                ready: problem.is_none(),
                total: Some(group.size.0.max(0)),
                ..report(name.clone(), reach.clone(), group.free.0, REPORT_LAG)
            };
            let of_thin_pool = group.thin_report(thin_pool.clone(), &of_group);
            pools.push(of_group);
            pools.extend(of_thin_pool);
            let common = PoolDetails { problem, ..PoolDetails::default() };
            details.push(PoolDetails {
                name: thin_pool.clone(),
                group: Some(name.clone()),
                ..common.clone()
            });
            details.push(PoolDetails { name, thin_pool: Some(thin_pool), ..common });
        }
        let reporter = context.id.within(PREFIX);
        Ok(vec![(reporter, Fact::Details(Details::Pools(details))), (reporter, Fact::Report(pools))])
    }

    fn removal(context: &Context<'_>) -> Facts {
        vec![(context.id.within(PREFIX), Fact::Report(Vec::new()))]
    }
}

impl Resource for VolumeObject {
    fn facts(self, context: &Context<'_>) -> Result<Facts, ObjectError> {
        let Self { metadata, spec, status } = self;
        // Until the node has picked a group, the claim's pin stands for the volume.
        let is_placed = !spec.group.is_empty() && status.state != "Failed";
        // A thin volume takes only what is written to it, and its pool's reports show that.
        let (pool, size) = if &*spec.thin == "yes" {
            (thin_pool_name(&spec.node, &spec.group), Quantity(0))
        } else {
            (pool_name(&spec.node, &spec.group), spec.capacity)
        };
        let ready = status.state == "Ready";
        let volume = is_placed.then(|| LogicalVolume {
            owner: context.id,
            location: Location::Pool(pool),
            size: VolumeSize::Bytes(size.0),
            phase: phase(&metadata, ready),
            actual_size: size.if_positive().filter(|_| ready),
            recent: context.is_recent(&metadata, REPORT_LAG),
        });
        Ok(volume_facts(context, &metadata, volume))
    }

    fn removal(context: &Context<'_>) -> Facts {
        vec![(context.id, Fact::Volume(None))]
    }
}

impl Resource for SnapshotObject {
    fn facts(self, context: &Context<'_>) -> Result<Facts, ObjectError> {
        let Self { metadata, spec, status } = self;
        // One with no size is thin, and takes nothing of the group.
        let snapshot = spec.size.if_positive().map(|size| Snapshot {
            place: SnapshotPlace::Pool(pool_name(&spec.node, &spec.group)),
            size: Some(size),
            is_made: status.state == "Ready",
            is_leaving: metadata.deletion.is_some(),
            recent: context.is_recent(&metadata, REPORT_LAG),
        });
        Ok(vec![(snapshot_volume(context.id), Fact::Details(Details::Snapshot(snapshot)))])
    }

    fn removal(context: &Context<'_>) -> Facts {
        vec![(snapshot_volume(context.id), Fact::Details(Details::Snapshot(None)))]
    }
}
