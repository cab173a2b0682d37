//! OpenEBS LVM LocalPV: LVMNode and LVMVolume resources.

use std::sync::Arc;
use std::time::Duration;

use headroom_ledger::facts::{
    Fact, Location, Placement, PoolReport, Reach, Size, Sizing, TagPattern, Volume,
};
use regex_lite::Regex;

use super::{Module, phase, report};
use crate::builtin::StorageClass;
use crate::kind::{Context, Facts, Kind, Stage, parse};
use crate::lenient;
use crate::lenient::{Quantity, Text};
use crate::metadata::Metadata;

pub(super) const PROVISIONER: &str = "local.csi.openebs.io";
const API: (&str, &str) = ("local.openebs.io", "v1alpha1");
const PREFIX: &str = "openebs:";

/// Two polls of the default 60 s, and a margin.
const REPORT_LAG: Duration = Duration::from_secs(150);

pub(super) static MODULE: Module = Module {
    label: Some("openebs"),
    pool_noun: "volume group",
    replicated: false,
    kinds: |_| vec![&NODES, &VOLUMES],
    placement,
    node_pools: |_, _| Vec::new(),
};

// Both kinds are namespaced, but live in the driver's one namespace and are known by name alone.
static NODES: Kind = Kind {
    stage: Stage::Reports,
    ..Kind::new(API, ("LVMNode", "lvmnodes"), node, |it| {
        vec![(it.id.within(PREFIX), Fact::Report(Vec::new()))]
    })
};

static VOLUMES: Kind = Kind {
    stage: Stage::Volumes,
    ..Kind::new(API, ("LVMVolume", "lvmvolumes"), volume, |it| vec![(it.id, Fact::Volume(None))])
};

fn pool_name(node: &str, group: &str) -> String {
    format!("{PREFIX}{node}/{group}")
}

fn placement(class: &StorageClass) -> Result<(Placement, Sizing), String> {
    let parameter =
        |name: &str| class.parameter(class.parameters.keys().find(|key| key.eq_ignore_ascii_case(name))?);
    let (key, pattern) = match parameter("volgroup") {
        Some(group) => ("volgroup", format!("^{group}$")),
        None => ("vgpattern", parameter("vgpattern").unwrap_or_default().to_owned()),
    };
    let regex = Regex::new(&pattern)
        .map_err(|error| format!("parameter {key} is not a regular expression: {error}"))?;
    let pattern =
        TagPattern(Arc::new(move |tag| tag.strip_prefix(PREFIX).is_some_and(|group| regex.is_match(group))));
    let thin = parameter("thinProvision") == Some("yes");
    let sizing = Sizing { step: 1 << 20, large_step: Some(1 << 30), ..Sizing::default() };
    Ok((if thin { Placement::Unmetered(pattern) } else { Placement::Tightest(pattern) }, sizing))
}

lenient! {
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

fn node(context: &Context<'_>, json: &str) -> Result<Facts, String> {
    let Node { metadata, groups } = parse(json)?;
    let reach = Reach::Nodes(vec![metadata.name.0.clone()]);
    let pool = |group: &Group| PoolReport {
        tags: vec![format!("{PREFIX}{}", &*group.name).into()],
        total: Some(group.size.0.max(0)),
        ..report(pool_name(&metadata.name, &group.name), reach.clone(), group.free.0, REPORT_LAG)
    };
    Ok(vec![(context.id.within(PREFIX), Fact::Report(groups.iter().map(pool).collect()))])
}

fn volume(context: &Context<'_>, json: &str) -> Result<Facts, String> {
    let VolumeObject { metadata, spec, status } = parse(json)?;
    // Until the node has picked a group, the claim's pin stands for the volume. A thin one has no size of its
    // own on disk: its pool shows as unaccounted.
    let takes_space = !spec.group.is_empty() && &*spec.thin != "yes" && status.state != "Failed";
    let ready = status.state == "Ready";
    let volume = takes_space.then(|| Volume {
        owner: context.id,
        location: Location::Pool(pool_name(&spec.node, &spec.group)),
        size: Size::Bytes(spec.capacity.0),
        phase: phase(&metadata, ready),
        actual_size: spec.capacity.if_positive().filter(|_| ready),
        recent: context.is_recent(&metadata, REPORT_LAG),
    });
    Ok(vec![(context.id, Fact::Volume(volume))])
}
