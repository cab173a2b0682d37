//! Nodes, and the volume limits that CSINodes state for them.

use headroom_ledger::Id;
use headroom_ledger::details::Details;
use headroom_ledger::facts::{AttachLimits, Fact, Node, Provider};

use crate::error::ObjectError;
use crate::kind::{CORE, Context, Facts, Kind, Necessity, Resource, STORAGE};
use crate::metadata::{LABELS, Metadata};
use crate::shape::{Shape, Shaped, object_fields};

const ZONE: &str = "topology.kubernetes.io/zone";

pub(crate) static NODES: Kind = Kind::of::<NodeObject>(CORE, "Node", "nodes");

pub(crate) static CSI_NODES: Kind =
    Kind { necessity: Necessity::Optional, ..Kind::of::<CsiNode>(STORAGE, "CSINode", "csinodes") };

object_fields! {
    struct NodeObject { metadata = "metadata": Metadata }

    pub(crate) struct CsiNode { metadata = "metadata": Metadata, spec = "spec": CsiNodeSpec }
    pub(crate) struct CsiNodeSpec { drivers = "drivers": Vec<CsiNodeDriver> }
    pub(crate) struct CsiNodeDriver { name = "name": String, allocatable = "allocatable": Allocatable }
    pub(crate) struct Allocatable { count = "count": Option<u32> }
}

impl Resource for NodeObject {
    fn facts(self, context: &Context<'_>) -> Result<Facts, ObjectError> {
        let Self { metadata } = self;
        let node = Node {
            name: metadata.name.0.clone(),
            labels: metadata.labels.iter().collect(),
            zone: metadata.labels.get(ZONE).map(|zone| Id::of(zone)),
        };
        let pools = context
            .drivers
            .iter()
            .flat_map(|(provisioner, module)| (module.node_pools)(provisioner, &metadata));
        Ok(vec![
            (context.id, Fact::Node(Some(node))),
            (context.id.within(NODES.plural), Fact::Report(pools.collect())),
        ])
    }

    fn removal(context: &Context<'_>) -> Facts {
        vec![(context.id.within(NODES.plural), Fact::Report(Vec::new())), (context.id, Fact::Node(None))]
    }

    fn fields_read() -> Shape {
        // Any label may be one that a class, a volume or a capacity selects by.
        Self::shape().with(LABELS, Shape::all_keys())
    }
}

impl Resource for CsiNode {
    fn facts(self, context: &Context<'_>) -> Result<Facts, ObjectError> {
        let Self { metadata, spec } = self;
        let (mut limits, mut unlimited) = (Vec::new(), Vec::new());
        for driver in &spec.drivers {
            match (context.drivers.provider(&driver.name), driver.allocatable.count) {
                (Provider::Managed(id), Some(count)) => limits.push((id, count)),
                (Provider::Managed(id), None) => unlimited.push(id),
                _ => {}
            }
        }
        Ok(vec![
            (context.id, Fact::Details(Details::Unlimited(unlimited))),
            (context.id, Fact::AttachLimits(Some(AttachLimits { node: metadata.name.0, limits }))),
        ])
    }

    fn removal(context: &Context<'_>) -> Facts {
        vec![(context.id, Fact::AttachLimits(None))]
    }
}
