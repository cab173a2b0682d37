//! Where the data of a clone or a restore lies, and whether the driver would copy it.

use std::sync::Arc;

use crate::bytes::Bytes;
use crate::facts::{DataSource, Placement, Provider};
use crate::id::{ClaimId, NodeId, PoolId, VolumeId};
use crate::inventory::claims::ClaimRecord;
use crate::inventory::classes::KnownClass;
use crate::inventory::{Inventory, MAX_SOURCE_STEPS};
use crate::labels::Selector;

const NOT_THIN: &str = "the source is not a thin volume";

/// Where a claim's data source lets its volume be made.
#[derive(Debug, Clone)]
pub(super) enum Origin {
    Anywhere,
    /// In these very pools, whichever the class would choose.
    Pools(Vec<PoolId>),
    Nodes(Vec<NodeId>),
    Affinity(Arc<Selector>),
    /// The source does not exist, or is not ready.
    Unknown,
    /// Nowhere, for this reason.
    Rejected(String),
}

/// The end of the trail from a [`DataSource`].
enum Data {
    Volume(VolumeId),
    OnNode(NodeId),
}

/// What was learnt along the trail.
#[derive(Default)]
struct Source {
    size: Option<Bytes>,
    provider: Option<Provider>,
    block_mode: Option<bool>,
    is_made: bool,
}

pub(super) fn origin_of(inventory: &Inventory, record: &ClaimRecord, class: &KnownClass) -> Origin {
    let Some(&start) = record.claim.source.as_deref() else { return Origin::Anywhere };
    let mut source = describe(inventory, start);
    let data = trace(inventory, start, MAX_SOURCE_STEPS, &mut source);
    if let Some(why) = rejection(record, class, start, &source) {
        return Origin::Rejected(why);
    }
    if class.details.restores_anywhere
        || matches!(class.placement, Placement::Replicated | Placement::Anywhere)
    {
        return Origin::Anywhere;
    }
    let is_readable = inventory.are_snapshots_readable() || !matches!(start, DataSource::Link(_));
    let origin = match data {
        Some(Data::Volume(volume)) => beside_volume(inventory, record, class, volume),
        Some(Data::OnNode(node)) => Origin::Nodes(vec![node]),
        None if source.is_made || !is_readable => Origin::Anywhere,
        None => Origin::Unknown,
    };
    if matches!(origin, Origin::Unknown) && is_unbound_claim(inventory, start) {
        return origin;
    }
    // Nothing is known of such a driver but its capacity, and it may well have the data somewhere else too.
    let is_unknown_driver = matches!(class.placement, Placement::Published { .. });
    if is_unknown_driver && !has_a_node(inventory, &origin) { Origin::Anywhere } else { origin }
}

/// Whether it is a claim that has not been seen with its PersistentVolume. No driver is asked to clone such a one.
fn is_unbound_claim(inventory: &Inventory, source: DataSource) -> bool {
    let DataSource::Claim(id) = source else { return false };
    let record = inventory.claims().get(ClaimId(id)).filter(|record| record.is_bound());
    record.is_none_or(|record| inventory.persistent_volumes().get(record.volume).is_none())
}

/// What a source claim says of itself. A snapshot's claim may have changed since, so it is not asked.
fn describe(inventory: &Inventory, start: DataSource) -> Source {
    let DataSource::Claim(id) = start else { return Source::default() };
    let Some(record) = inventory.claims().get(ClaimId(id)).filter(|record| record.is_bound()) else {
        return Source::default();
    };
    Source {
        size: Some(record.request()),
        provider: Some(inventory.provider_of(record)),
        block_mode: Some(record.claim.block_mode),
        is_made: false,
    }
}

fn trace(inventory: &Inventory, from: DataSource, steps: u8, source: &mut Source) -> Option<Data> {
    let steps = steps.checked_sub(1)?;
    match from {
        DataSource::Claim(id) => {
            let record = inventory.claims().get(ClaimId(id)).filter(|record| record.is_bound())?;
            trace(inventory, DataSource::Volume(record.volume.0), steps, source)
        }
        DataSource::Volume(name) => {
            let volume = VolumeId(name);
            let is_placed =
                !inventory.volumes().pools_of(volume).is_empty() || affinity_of(inventory, volume).is_some();
            is_placed.then_some(Data::Volume(volume))
        }
        DataSource::Link(id) => {
            let link = inventory.snapshots().link(id)?;
            if let Some(details) = inventory.snapshots().link_details(id) {
                source.size = source.size.or(details.size.map(Bytes));
                source.provider =
                    source.provider.or(Some(details.provider).filter(|&it| it != Provider::Unstated));
                source.is_made |= details.is_made;
            }
            let onward = link.to.iter().find_map(|&next| trace(inventory, next, steps, source));
            onward.or_else(|| Some(Data::OnNode(inventory.nodes().find(link.node.as_deref()?))))
        }
    }
}

/// Why the driver, or the provisioner in front of it, rejects the claim wherever its data lies.
fn rejection(record: &ClaimRecord, class: &KnownClass, start: DataSource, source: &Source) -> Option<String> {
    let by_class = match start {
        DataSource::Claim(_) | DataSource::Volume(_) => class.details.rejects_clones,
        DataSource::Link(_) => class.details.rejects_restores,
    };
    if let Some(why) = by_class {
        Some(why.into())
    } else if source.provider.is_some_and(|it| it != Provider::Unstated && it != class.provider) {
        Some("the source belongs to another driver".into())
    } else if source.block_mode.is_some_and(|block_mode| block_mode != record.claim.block_mode) {
        Some("the source has another volumeMode".into())
    } else {
        let size = source.size.filter(|&size| record.request() < size)?;
        Some(format!("the claim is smaller than its source's {size}"))
    }
}

fn beside_volume(
    inventory: &Inventory,
    record: &ClaimRecord,
    class: &KnownClass,
    volume: VolumeId,
) -> Origin {
    let mut pools = inventory.volumes().pools_of(volume);
    if let Some(affinity) = affinity_of(inventory, volume) {
        // The resource that was last seen may be that of a failed attempt on another node.
        let is_ruled_out = |&node: &NodeId| {
            let node = &inventory.nodes()[node];
            node.labels.is_some() && !node.matches(&affinity)
        };
        pools.retain(|&pool| !inventory.reports()[pool].nodes.iter().all(is_ruled_out));
    }
    if (class.placement.clones_into_source_pool() || class.details.asks_for_pool) && !pools.is_empty() {
        return match pool_rejection(inventory, record, class, volume, &pools) {
            Some(why) => Origin::Rejected(why.into()),
            None => Origin::Pools(pools),
        };
    }
    if pools.is_empty() && is_of_thick_class(inventory, volume) {
        return Origin::Rejected(NOT_THIN.into());
    }
    let nodes: Vec<NodeId> = pools.iter().flat_map(|&pool| inventory.reports()[pool].nodes.clone()).collect();
    match affinity_of(inventory, volume) {
        Some(affinity) if nodes.is_empty() => Origin::Affinity(affinity),
        _ => Origin::Nodes(nodes),
    }
}

/// Why a driver that copies within the source's pool will not do so for this class.
fn pool_rejection(
    inventory: &Inventory,
    record: &ClaimRecord,
    class: &KnownClass,
    volume: VolumeId,
    pools: &[PoolId],
) -> Option<&'static str> {
    if let Placement::Tagged(tag) = &class.placement {
        let home = inventory.volumes().get(volume)?.tagged_home()?;
        return (!home.tags.contains(tag)).then_some("the source is in another device class");
    }
    let pool = &inventory.reports()[*pools.first()?];
    pool.report()?;
    match (pool.group, &class.placement) {
        (None, _) => Some(NOT_THIN),
        (Some(_), Placement::Tightest(pattern)) => {
            (!pool.has_tag(&*pattern.0)).then_some("the Storage Class does not select the source's thin pool")
        }
        (Some(group), _) if inventory.classes().lists_group(record.class()?, group) => None,
        (Some(_), _) => Some("the Storage Class does not list the source's volume group"),
    }
}

/// All that tells of a volume whose resource has not been seen yet.
fn is_of_thick_class(inventory: &Inventory, volume: VolumeId) -> bool {
    let owner = inventory.claims().owner_of(volume).and_then(|claim| inventory.claims().get(claim));
    owner.and_then(ClaimRecord::class).is_some_and(|class| inventory.classes().lists_thick_pools(class))
}

fn affinity_of(inventory: &Inventory, volume: VolumeId) -> Option<Arc<Selector>> {
    inventory.persistent_volumes().get(volume)?.affinity.clone()
}

/// Whether it allows some node that still exists.
fn has_a_node(inventory: &Inventory, origin: &Origin) -> bool {
    let nodes = inventory.nodes();
    match origin {
        Origin::Nodes(allowed) => allowed.iter().any(|&node| node != NodeId::UNKNOWN && !nodes.is_gone(node)),
        Origin::Affinity(affinity) => nodes.ids().any(|node| nodes[node].matches(affinity)),
        Origin::Unknown => false,
        Origin::Anywhere | Origin::Pools(_) | Origin::Rejected(_) => true,
    }
}
