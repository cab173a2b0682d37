//! Claims that exist, and that the manifests give another size.

use headroom_ledger::Sketch;

use super::surroundings::Surroundings;
use super::whole::{Growth, GrowthInPool};
use crate::inquiry::question::NewClaim;

/// Judges the change, and keeps its space if it fits. `None` if the manifests mean no change to the claim.
pub(super) fn resize(
    new: &NewClaim,
    sketch: &mut Sketch,
    surroundings: Option<&mut Surroundings<'_>>,
) -> Option<Growth> {
    let (name, to) = (&new.claim.name, new.claim.request);
    let existing = sketch.claim(name)?;
    let (from, is_bound) = (existing.request, existing.bound_to.is_some());
    let grows = is_bound && to > from;
    // Claims are often grown past their StatefulSet's template, which cannot be edited.
    if !new.in_manifests && !grows {
        return None;
    }
    let mut pools = Vec::new();
    if grows {
        for pool in sketch.grow(name, to) {
            pools.extend(pool.nodes.first().map(|node| GrowthInPool {
                pool: pool.pool,
                node: node.clone(),
                ready: pool.ready,
                needed: pool.needed,
                short_by: pool.short_by,
            }));
        }
    }
    let forbidden = surroundings.and_then(|it| it.resize_claim(name, is_bound, to).err());
    Some(Growth {
        claim: name.clone(),
        from,
        to,
        fits: pools.iter().all(|pool| pool.ready && pool.short_by == 0),
        forbidden: forbidden.map(|why| why.to_string()),
        pools,
    })
}
