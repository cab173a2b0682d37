//! OpenEBS LVM LocalPV: LVMNode and LVMVolume resources.

use std::sync::Arc;
use std::time::Duration;

use headroom_ledger::facts::{
    Fact, Location, LogicalVolume, Placement, PoolReport, Reach, Sizing, TagPattern, VolumeSize,
};
use regex_lite::Regex;

use super::pools_and_volumes::{phase, report};
use crate::error::{ClassError, ObjectError};
use crate::kind::{Api, Context, Facts, Kind, Resource, Stage};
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

pub(super) static MODULE: Module = Module {
    label: Some("openebs"),
    pool_noun: "volume group",
    replicated: false,
    placement,
    class_parameters: &[GROUP, GROUP_PATTERN, THIN],
    class_annotations: &[],
    node_pools: |_, _| Vec::new(),
    node_annotation_prefixes: &[],
};

pub(super) static KINDS: &[&Kind] = &[&NODES, &VOLUMES];

// Both kinds are namespaced, but live in the driver's one namespace and are known by name alone.
static NODES: Kind = Kind { stage: Stage::Reports, ..Kind::of::<Node>(API, "LVMNode", "lvmnodes") };

static VOLUMES: Kind =
    Kind { stage: Stage::Volumes, ..Kind::of::<VolumeObject>(API, "LVMVolume", "lvmvolumes") };

fn pool_name(node: &str, group: &str) -> String {
    format!("{PREFIX}{node}/{group}")
}

fn placement(class: &StorageClass) -> Result<(Placement, Sizing), ClassError> {
    let parameter =
        |name: &str| class.parameter(class.parameters.keys().find(|key| key.eq_ignore_ascii_case(name))?);
    let (key, pattern) = match parameter(GROUP) {
        Some(group) => (GROUP, format!("^{group}$")),
        None => (GROUP_PATTERN, parameter(GROUP_PATTERN).unwrap_or_default().to_owned()),
    };
    let regex = Regex::new(&pattern).map_err(|source| ClassError::NotARegex { key, source })?;
    let pattern =
        TagPattern(Arc::new(move |tag| tag.strip_prefix(PREFIX).is_some_and(|group| regex.is_match(group))));
    let thin = parameter(THIN) == Some("yes");
    let sizing = Sizing { step: 1 << 20, large_step: Some(1 << 30), ..Sizing::default() };
    Ok((if thin { Placement::Unmetered(pattern) } else { Placement::Tightest(pattern) }, sizing))
}

object_fields! {
    struct Node { metadata = "metadata": Metadata, groups = "volumeGroups": Vec<Group> }
    struct Group { name = "name": Text, size = "size": Quantity, free = "free": Quantity }

    struct VolumeObject { metadata = "metadata": Metadata, spec = "spec": Spec, status = "status": Status }
    struct Spec {
        node = "ownerNodeID": Text,
        capacity = "capacity": Quantity,
        group = "volGroup": Text,
        thin = "thinProvision": Text,
    }
    struct Status { state = "state": String }
}

impl Resource for Node {
    fn facts(self, context: &Context<'_>) -> Result<Facts, ObjectError> {
        let Self { metadata, groups } = self;
        let reach = Reach::Nodes(vec![metadata.name.0.clone()]);
        let pool = |group: &Group| PoolReport {
            tags: vec![format!("{PREFIX}{}", &*group.name).into()],
            total: Some(group.size.0.max(0)),
            ..report(pool_name(&metadata.name, &group.name), reach.clone(), group.free.0, REPORT_LAG)
        };
        Ok(vec![(context.id.within(PREFIX), Fact::Report(groups.iter().map(pool).collect()))])
    }

    fn removal(context: &Context<'_>) -> Facts {
        vec![(context.id.within(PREFIX), Fact::Report(Vec::new()))]
    }
}

impl Resource for VolumeObject {
    fn facts(self, context: &Context<'_>) -> Result<Facts, ObjectError> {
        let Self { metadata, spec, status } = self;
        // Until the node has picked a group, the claim's pin stands for the volume. A thin one has no size of its
        // own on disk: its pool shows as unaccounted.
        let takes_space = !spec.group.is_empty() && &*spec.thin != "yes" && status.state != "Failed";
        let ready = status.state == "Ready";
        let volume = takes_space.then(|| LogicalVolume {
            owner: context.id,
            location: Location::Pool(pool_name(&spec.node, &spec.group)),
            size: VolumeSize::Bytes(spec.capacity.0),
            phase: phase(&metadata, ready),
            actual_size: spec.capacity.if_positive().filter(|_| ready),
            recent: context.is_recent(&metadata, REPORT_LAG),
        });
        Ok(vec![(context.id, Fact::Volume(volume))])
    }

    fn removal(context: &Context<'_>) -> Facts {
        vec![(context.id, Fact::Volume(None))]
    }
}
