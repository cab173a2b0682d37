//! Any CSI driver that publishes CSIStorageCapacity.

use std::sync::Arc;
use std::time::Duration;

use headroom_ledger::Id;
use headroom_ledger::facts::{Fact, Placement, PoolReport, Provider, Reach, Sizing};

use super::{Module, report};
use crate::builtin::{STORAGE, StorageClass};
use crate::kind::{Context, Facts, Kind, Stage, parse};
use crate::lenient;
use crate::lenient::{Quantity, Text};
use crate::metadata::Metadata;
use crate::selector::LabelSelector;

const SHARED_POOL: &str = "headroom.dev/shared-pool";
const DRIVER_LABEL: &str = "csi.storage.k8s.io/drivername";

/// Two polls of the default 60 s, and a margin for the provisioner's limit of one write a second.
pub(crate) const REPORT_LAG: Duration = Duration::from_secs(150);

pub(super) static MODULE: Module = Module {
    label: None,
    pool_noun: "storage pool",
    replicated: false,
    kinds: |_| vec![&CSI_DRIVERS, &CAPACITIES],
    placement,
    node_pools: |_, _| Vec::new(),
};

static CSI_DRIVERS: Kind = Kind::new(STORAGE, ("CSIDriver", "csidrivers"), driver, |it| publishes(it, false));

static CAPACITIES: Kind = Kind {
    namespaced: true,
    stage: Stage::Reports,
    ..Kind::new(STORAGE, ("CSIStorageCapacity", "csistoragecapacities"), capacity, |it| {
        vec![(it.id, Fact::Report(Vec::new()))]
    })
};

fn tag(class: &str) -> Arc<str> {
    format!("capacity:{class}").into()
}

fn placement(class: &StorageClass) -> Result<(Placement, Sizing), String> {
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

lenient! {
    struct CsiDriver { spec = "spec": DriverSpec }
    struct DriverSpec { publishes = "storageCapacity": bool }

    struct Capacity {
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

fn driver(context: &Context<'_>, json: &str) -> Result<Facts, String> {
    parse(json).map(|CsiDriver { spec }| publishes(context, spec.publishes))
}

fn capacity(context: &Context<'_>, json: &str) -> Result<Facts, String> {
    let Capacity { metadata, class, topology, capacity, maximum } = parse(json)?;
    // TopoLVM and OpenEBS publish these too, and their own resources say more.
    let is_wanted =
        |driver: &Text| context.drivers.module(driver).is_some_and(|module| std::ptr::eq(module, &MODULE));
    let mut pools = Vec::new();
    if let Some(topology) = topology.filter(|_| metadata.labels.get(DRIVER_LABEL).is_none_or(is_wanted)) {
        let reach =
            Reach::Selected(Arc::new(topology.selector().map_err(|why| format!("nodeTopology: {why}"))?));
        let (tag, free) = (tag(&class), capacity.or(maximum).unwrap_or_default().0);
        // Named by class and selector, so that duplicates are one pool.
        let name = format!("{tag}/{}", topology.text());
        let largest_volume = maximum.map(|size| size.0);
        pools.push(PoolReport {
            tags: vec![tag],
            extent: None,
            largest_volume,
            ..report(name, reach, free, REPORT_LAG)
        });
    }
    Ok(vec![(context.id, Fact::Report(pools))])
}
