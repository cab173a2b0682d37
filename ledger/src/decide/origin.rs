//! Where the data of a clone or a restore lies.

use std::sync::Arc;

use crate::facts::DataSource;
use crate::id::{ClaimId, NodeId, PoolId, VolumeId};
use crate::inventory::claims::ClaimRecord;
use crate::inventory::{Inventory, MAX_SOURCE_STEPS};
use crate::labels::Selector;

/// The end of the trail from a [`DataSource`], as exactly as it is known.
#[derive(Debug, Clone)]
pub(super) enum Origin {
    Pools(Vec<PoolId>),
    Node(NodeId),
    Affinity(Arc<Selector>),
    Unknown,
}

/// `None` for a claim with no data source, or with one of a kind that cannot be read.
pub(super) fn origin_of(inventory: &Inventory, record: &ClaimRecord) -> Option<Origin> {
    let source = *record.claim.source.as_deref()?;
    let is_readable = inventory.are_snapshots_readable() || !matches!(source, DataSource::Link(_));
    trace(inventory, source, MAX_SOURCE_STEPS).or(is_readable.then_some(Origin::Unknown))
}

fn trace(inventory: &Inventory, source: DataSource, steps: u8) -> Option<Origin> {
    let steps = steps.checked_sub(1)?;
    match source {
        DataSource::Claim(id) => {
            let record = inventory.claims().get(ClaimId(id)).filter(|record| record.is_bound())?;
            trace(inventory, DataSource::Volume(record.volume.0), steps)
        }
        DataSource::Volume(name) => {
            let pools = inventory.volumes().pools_of(VolumeId(name));
            if pools.is_empty() {
                inventory.persistent_volumes().get(VolumeId(name))?.affinity.clone().map(Origin::Affinity)
            } else {
                Some(Origin::Pools(pools))
            }
        }
        DataSource::Link(id) => {
            let link = inventory.link(id)?;
            let onward = link.to.iter().find_map(|&next| trace(inventory, next, steps));
            onward.or_else(|| Some(Origin::Node(inventory.nodes().find(link.node.as_deref()?))))
        }
    }
}
