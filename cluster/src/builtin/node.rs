//! Nodes, and the volume limits that CSINodes state for them.

use headroom_ledger::Id;
use headroom_ledger::facts::{AttachLimits, Fact, Node, Provider};

use super::{CORE, STORAGE};
use crate::kind::{Context, Facts, Kind, Necessity, parse};
use crate::lenient;
use crate::metadata::Metadata;

const ZONE: &str = "topology.kubernetes.io/zone";

pub(crate) static NODES: Kind = Kind::new(CORE, ("Node", "nodes"), node, |it| {
    vec![(it.id.within(NODES.plural), Fact::Report(Vec::new())), (it.id, Fact::Node(None))]
});

pub(crate) static CSI_NODES: Kind = Kind {
    necessity: Necessity::Optional,
    ..Kind::new(STORAGE, ("CSINode", "csinodes"), limits, |it| vec![(it.id, Fact::AttachLimits(None))])
};

lenient! {
    struct NodeObject { metadata = "metadata": Metadata }

    struct CsiNode { metadata = "metadata": Metadata, spec = "spec": CsiNodeSpec }
    struct CsiNodeSpec { drivers = "drivers": Vec<CsiNodeDriver> }
    struct CsiNodeDriver { name = "name": String, allocatable = "allocatable": Allocatable }
    struct Allocatable { count = "count": Option<u32> }
}

fn node(context: &Context<'_>, json: &str) -> Result<Facts, String> {
    let NodeObject { metadata } = parse(json)?;
    let node = Node {
        name: metadata.name.0.clone(),
        labels: metadata.labels.iter().collect(),
        zone: metadata.labels.get(ZONE).map(|zone| Id::of(zone)),
    };
    let pools =
        context.drivers.iter().flat_map(|(provisioner, module)| (module.node_pools)(provisioner, &metadata));
    Ok(vec![
        (context.id, Fact::Node(Some(node))),
        (context.id.within(NODES.plural), Fact::Report(pools.collect())),
    ])
}

fn limits(context: &Context<'_>, json: &str) -> Result<Facts, String> {
    let CsiNode { metadata, spec } = parse(json)?;
    let limits = spec.drivers.iter().filter_map(|driver| match context.drivers.provider(&driver.name) {
        Provider::Managed(id) => Some((id, driver.allocatable.count?)),
        _ => None,
    });
    Ok(vec![(
        context.id,
        Fact::AttachLimits(Some(AttachLimits { node: metadata.name.0, limits: limits.collect() })),
    )])
}
