//! Any CSI driver that publishes CSIStorageCapacity.

use std::sync::Arc;

use headroom_ledger::Id;
use headroom_ledger::details::ClassDetails;
use headroom_ledger::facts::{Fact, Placement, PoolReport, Provider, Reach, Sizing};

use super::pools_and_volumes::report;
use crate::error::{ClassError, ObjectError};
use crate::kind::{Context, Facts, Kind, Resource, STORAGE, Stage};
use crate::lenient::{Quantity, Text};
use crate::metadata::{LABELS, Metadata};
use crate::provisioners::{Module, PUBLISHED_CAPACITY_LAG};
use crate::selector::LabelSelector;
use crate::shape::{Shape, Shaped, object_fields};
use crate::storage_class::StorageClass;

const SHARED_POOL: &str = "headroom.dev/shared-pool";
const RESTORES_ANYWHERE: &str = "headroom.dev/restores-anywhere";
const DRIVER_LABEL: &str = "csi.storage.k8s.io/drivername";

pub(super) static MODULE: Module = Module {
    label: None,
    pool_noun: "storage pool",
    replicated: false,
    placement,
    class_details,
    class_parameters: &[],
    class_annotations: &[SHARED_POOL, RESTORES_ANYWHERE],
    source_in_handle: |_| None,
    node_pools: |_, _| Vec::new(),
    node_annotation_prefixes: &[],
};

pub(super) static KINDS: &[&Kind] = &[&CSI_DRIVERS, &CAPACITIES];

pub(crate) static CSI_DRIVERS: Kind = Kind::of::<CsiDriver>(STORAGE, "CSIDriver", "csidrivers");

pub(crate) static CAPACITIES: Kind = Kind {
    namespaced: true,
    stage: Stage::Reports,
    ..Kind::of::<Capacity>(STORAGE, "CSIStorageCapacity", "csistoragecapacities")
};

fn tag(class: &str) -> Arc<str> {
    format!("capacity:{class}").into()
}

fn placement(class: &StorageClass) -> Result<(Placement, Sizing), ClassError> {
    // Capacity is published only for classes that wait for a pod.
    let placement = if class.binding_mode == "WaitForFirstConsumer" {
        Placement::Published {
            tag: tag(&class.metadata.name),
            shared: class.metadata.annotation(SHARED_POOL).map(Arc::from),
        }
    } else {
        Placement::Anywhere
    };
    Ok((placement, Sizing::default()))
}

fn class_details(class: &StorageClass) -> Result<ClassDetails, ClassError> {
    let switch = |text: &str| {
        text.to_ascii_lowercase().parse().map_err(|_| format!("{text:?} is neither true nor false"))
    };
    let restores_anywhere = class.annotation(RESTORES_ANYWHERE, switch)?.unwrap_or(false);
    Ok(ClassDetails { restores_anywhere, ..ClassDetails::default() })
}

object_fields! {
    pub(crate) struct CsiDriver { spec = "spec": DriverSpec }
    pub(crate) struct DriverSpec { publishes = "storageCapacity": bool }

    pub(crate) struct Capacity {
        metadata = "metadata": Metadata,
        class = "storageClassName": Text,
        topology = "nodeTopology": Option<LabelSelector>,
        capacity = "capacity": Option<Quantity>,
        maximum = "maximumVolumeSize": Option<Quantity>,
    }
}

fn publishes(context: &Context<'_>, publishes: bool) -> Facts {
    let name = context.drivers.names().find(|name| Id::of(name) == context.id);
    match name.map(|name| context.drivers.provider(name)) {
        Some(Provider::Managed(driver)) => vec![(context.id, Fact::Publishes(driver, publishes))],
        _ => Vec::new(),
    }
}

impl Resource for CsiDriver {
    fn facts(self, context: &Context<'_>) -> Result<Facts, ObjectError> {
        Ok(publishes(context, self.spec.publishes))
    }

    fn removal(context: &Context<'_>) -> Facts {
        publishes(context, false)
    }
}

impl Resource for Capacity {
    fn facts(self, context: &Context<'_>) -> Result<Facts, ObjectError> {
        let Self { metadata, class, topology, capacity, maximum } = self;
        // TopoLVM and OpenEBS publish these too, and their own resources say more.
        let is_wanted = |driver: &Text| {
            context.drivers.module(driver).is_some_and(|module| std::ptr::eq(module, &MODULE))
        };
        let mut pools = Vec::new();
        if let Some(topology) = topology.filter(|_| metadata.labels.get(DRIVER_LABEL).is_none_or(is_wanted)) {
            let reach = Reach::Selected(Arc::new(topology.selector().map_err(ObjectError::NodeTopology)?));
            let (tag, free) = (tag(&class), capacity.or(maximum).unwrap_or_default().0);
            // Named by class and selector, so that duplicates are one pool.
            let name = format!("{tag}/{}", topology.text());
            let largest_volume = maximum.map(|size| size.0);
            pools.push(PoolReport {
                tags: vec![tag],
                extent: None,
                largest_volume,
                ..report(name, reach, free, PUBLISHED_CAPACITY_LAG)
            });
        }
        Ok(vec![(context.id, Fact::Report(pools))])
    }

    fn removal(context: &Context<'_>) -> Facts {
        vec![(context.id, Fact::Report(Vec::new()))]
    }

    fn fields_read() -> Shape {
        Self::shape()
            .with(LABELS, Shape::keys(&[DRIVER_LABEL]))
            .with(&["nodeTopology", "matchLabels"], Shape::all_keys())
    }
}
