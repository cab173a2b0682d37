//! From the names of a pod's claims to what each claim demands of a node.

use super::demand::{Demand, Destination, Existing, Locality, NodeTest};
use super::origin::{Origin, origin_of};
use super::{existing, replicated, wording};
use crate::bitset::BitSet;
use crate::bytes::Bytes;
use crate::details::ClaimDetails;
use crate::facts::{Placement, Provider};
use crate::id::{ClaimId, HoldId, NodeId};
use crate::inventory::Inventory;
use crate::inventory::choice::PoolChoice;
use crate::inventory::claims::ClaimRecord;
use crate::inventory::classes::KnownClass;
use crate::inventory::direct_reads::Readable;
use crate::reason::Cause;
use crate::request::{EarlyOutcome, Lookup, Outcome, Pod, PodClaim};
use crate::state::State;

/// The demands of the pod's managed claims, or the outcome if there is nothing to judge node by node.
pub(crate) fn demands(state: &State, pod: &Pod, may_grant: bool) -> Result<Vec<Demand>, EarlyOutcome> {
    let mut demands = Vec::new();
    let mut lookups = Vec::new();
    let mut awaits_listing = false;
    for claim in &pod.claims {
        match demand(state, pod, claim) {
            Ok(demand) => demands.push(demand),
            Err(failed @ Outcome::Failed(_)) if !claim.hint => return Err(failed),
            Err(Outcome::Lookup(wanted)) => {
                for lookup in wanted {
                    if !lookups.contains(&lookup) {
                        lookups.push(lookup);
                    }
                }
            }
            Err(Outcome::Closed) => awaits_listing = true,
            // An unmanaged claim, or a hint that cannot be used.
            Err(_) => {}
        }
    }
    let has_attach_limits = state.inventory().attachments().has_limits();
    let needs_grant = |demand: &Demand| demand.needs_space || (has_attach_limits && !demand.bound);
    if !lookups.is_empty() {
        Err(Outcome::Lookup(lookups))
    } else if awaits_listing || (!may_grant && demands.iter().any(needs_grant)) {
        Err(Outcome::Closed)
    } else if demands.is_empty() {
        Err(Outcome::Unmanaged)
    } else {
        existing::match_volumes(state, &mut demands);
        Ok(demands)
    }
}

/// One claim's demand, or the outcome that the pod would have if this were its only claim.
fn demand(state: &State, pod: &Pod, claim: &PodClaim) -> Result<Demand, EarlyOutcome> {
    let id = ClaimId::of(&claim.name);
    let record = find_claim(state.inventory(), pod, claim, id)?;
    let demand = demand_of(state, id, record, state.inventory().claims().details(id))?;
    Ok(Demand { hint: claim.hint, ..demand })
}

/// Whether the claim is managed, or the outcome if that cannot be told.
pub(crate) fn is_managed(state: &State, pod: &Pod, claim: &PodClaim) -> Result<bool, EarlyOutcome> {
    let record = find_claim(state.inventory(), pod, claim, ClaimId::of(&claim.name))?;
    Ok(state.driver_of(record).is_some())
}

/// The demands of those of the claims that are known and usable, with nothing looked up.
pub(crate) fn known_demands(state: &State, claims: impl Iterator<Item = ClaimId>) -> Vec<Demand> {
    let known = state.inventory().claims();
    let demand = |id| demand_of(state, id, known.get(id)?, known.details(id)).ok();
    let mut demands: Vec<Demand> = claims.filter_map(demand).collect();
    existing::match_volumes(state, &mut demands);
    demands
}

/// The record need not be the one that the inventory has.
pub(super) fn demand_of(
    state: &State,
    id: ClaimId,
    record: &ClaimRecord,
    details: &ClaimDetails,
) -> Result<Demand, EarlyOutcome> {
    let inventory = state.inventory();
    let driver = state.driver_of(record).ok_or(Outcome::Unmanaged)?;
    let class = inventory.class_of(record).filter(|class| class.provider != Provider::Other);
    let destination = match record.class() {
        Some(id) if class.is_some() && inventory.is_listed() => Destination::ByClass(inventory.layout(id)),
        _ => Destination::Fixed(PoolChoice::Unmetered),
    };
    let mut demand = Demand {
        claim: id,
        name: record.claim.name.clone(),
        volume: record.volume,
        driver,
        class: class.cloned(),
        bound: record.is_bound(),
        hint: false,
        rules: Vec::new(),
        destination,
        needs_space: !record.is_bound(),
        size: class.map_or(record.request(), |class| class.space_for(&record.claim, record.request())),
        covered: inventory.volumes().pools_of(record.volume),
        at_hand: BitSet::default(),
        locality: Locality::Indifferent,
        existing: Existing::default(),
        stands_in_for: None,
        rejection: None,
    };
    if record.is_bound() {
        restrict_bound(inventory, record, &mut demand)?;
    } else {
        // With no class, the claim can only be bound to a volume that exists already.
        let class = class.ok_or(Outcome::Unmanaged)?;
        restrict_unbound(inventory, record, details, class, &mut demand)?;
    }
    if let Some(class) = class.filter(|class| matches!(class.placement, Placement::Replicated)) {
        replicated::restrict(state, record, class, &mut demand).map_err(Outcome::Failed)?;
    }
    Ok(demand)
}

/// The claim's record, once everything that tells whose it is has been seen or looked up.
fn find_claim<'a>(
    inventory: &'a Inventory,
    pod: &Pod,
    claim: &PodClaim,
    id: ClaimId,
) -> Result<&'a ClaimRecord, EarlyOutcome> {
    let read_claim = || look_up_once(&pod.looked_up, Lookup::Claim(claim.name.clone()));
    let Some(record) = inventory.claims().get(id) else {
        read_claim()?;
        return Err(Outcome::Failed(wording::claim_not_found(&claim.name)));
    };
    if record.claim.deleting {
        // The scheduler does not ask about a claim that is being deleted, so it may have seen a new one of this
        // name that the watcher has yet to deliver.
        read_claim()?;
        return Err(Outcome::Failed(wording::claim_deleting(&claim.name)));
    }
    if is_surely_unmanaged(inventory, record) {
        return Ok(record);
    }
    // A claim is read directly, and then deleted while the watch is down. The watcher never had it, so its relist
    // reports no deletion, and by now a different claim may have the name. So a claim that only a read vouches for
    // is read again for each request. See `a_claim_that_the_watcher_never_had_is_read_again`.
    if inventory.direct_reads().is_assumed(Readable::Claim(id)) {
        read_claim()?;
    }
    await_provider(inventory, record, &pod.looked_up)?;
    Ok(record)
}

/// An unbound claim's annotation may be another cluster's, so that alone does not settle it.
fn is_surely_unmanaged(inventory: &Inventory, record: &ClaimRecord) -> bool {
    (record.is_bound() || inventory.class_of(record).is_some())
        && inventory.provider_of(record) == Provider::Other
}

/// Stops to have the object read that tells whose the claim is, if it has not been seen.
pub(super) fn await_provider(
    inventory: &Inventory,
    record: &ClaimRecord,
    looked_up: &[Lookup],
) -> Result<(), EarlyOutcome> {
    match (&record.claim.bound_to, &record.claim.class) {
        _ if is_surely_unmanaged(inventory, record) => Ok(()),
        (Some(volume), _) if inventory.persistent_volumes().get(record.volume).is_none() => {
            look_up_once(looked_up, Lookup::Binding(volume.to_string().into()))
        }
        (None, Some(class)) if inventory.class_of(record).is_none() => {
            look_up_once(looked_up, Lookup::Class(class.clone()))
        }
        _ => Ok(()),
    }
}

/// Stops for a direct read, unless this request has made it already.
fn look_up_once(looked_up: &[Lookup], lookup: Lookup) -> Result<(), EarlyOutcome> {
    if looked_up.contains(&lookup) { Ok(()) } else { Err(Outcome::Lookup(vec![lookup])) }
}

/// A bound claim goes where its volume is.
fn restrict_bound(
    inventory: &Inventory,
    record: &ClaimRecord,
    demand: &mut Demand,
) -> Result<(), EarlyOutcome> {
    let Some(volume) = inventory.persistent_volumes().get(record.volume) else {
        return Err(Outcome::Failed(wording::volume_not_found(&record.claim)));
    };
    if let Some(affinity) = &volume.affinity {
        demand.require(NodeTest::Allows(affinity.clone()), Cause::VolumeAffinity);
    }
    demand.size = record.request().beyond(Bytes(volume.capacity));
    Ok(())
}

/// An unbound claim goes where its class can make a volume for it.
fn restrict_unbound(
    inventory: &Inventory,
    record: &ClaimRecord,
    details: &ClaimDetails,
    class: &KnownClass,
    demand: &mut Demand,
) -> Result<(), EarlyOutcome> {
    if let Placement::Invalid(why) = &class.placement {
        // A class that can make no volume may still have some that were made before.
        if record.class().and_then(|class| inventory.bindables().stock(class)).is_none() {
            return Err(Outcome::Failed(wording::invalid_class(class, why)));
        }
        demand.require_for_new_volume(NodeTest::Never, Cause::InvalidClass);
        demand.rejection = Some(why.to_string());
    }
    if !inventory.is_listed() {
        return Err(Outcome::Closed);
    }
    if matches!(class.placement, Placement::Anywhere) || inventory.classes().is_unpublished(class) {
        demand.needs_space = false;
        demand.destination = Destination::Fixed(PoolChoice::Unmetered);
    }
    if details.selector.is_some() {
        demand.require_for_new_volume(NodeTest::Never, Cause::NoMatchingVolume);
    }
    if let Some(node) = record.selected_node {
        restrict_to_pin(inventory, node, class, demand);
    }
    if let Some(topologies) = &class.allowed_topologies {
        demand.require_for_new_volume(NodeTest::Allows(topologies.clone()), Cause::AllowedTopologies);
    }
    restrict_to_origin(inventory, record, class, demand);
    count_once_with_populator(inventory, record, details, class, demand);
    Ok(())
}

/// A populated claim and its prime claim are one volume, which only one of them holds at a time.
fn count_once_with_populator(
    inventory: &Inventory,
    record: &ClaimRecord,
    details: &ClaimDetails,
    class: &KnownClass,
    demand: &mut Demand,
) {
    if let Some(taken_over) = inventory.taken_over_by_prime(demand.claim, record) {
        demand.size = demand.size.beyond(class.space_for(&record.claim, taken_over));
    }
    if record.selected_node.is_none() {
        demand.stands_in_for = inventory.claims().filled_by(details).map(HoldId::from);
    }
}

fn restrict_to_pin(inventory: &Inventory, node: NodeId, class: &KnownClass, demand: &mut Demand) {
    let has_no_pool =
        matches!(demand.choice_on(node), PoolChoice::Closed { expected_in, .. } if expected_in.is_empty());
    // A replicated volume can be used from a node that has no pool.
    let needs_pool = !matches!(class.placement, Placement::Replicated);
    if inventory.nodes().is_gone(node) {
        demand.require(NodeTest::Never, Cause::PinnedNodeGone);
    } else if has_no_pool && needs_pool {
        demand.require(NodeTest::Never, Cause::PinnedPoolGone);
    } else {
        demand.require(NodeTest::only([node]), Cause::PinnedElsewhere);
    }
}

/// A clone or a restore is made where its data lies.
fn restrict_to_origin(inventory: &Inventory, record: &ClaimRecord, class: &KnownClass, demand: &mut Demand) {
    let (test, cause) = match origin_of(inventory, record, class) {
        Origin::Anywhere => return,
        Origin::Pools(pools) => {
            let test =
                NodeTest::only(pools.iter().flat_map(|&pool| &inventory.reports()[pool].nodes).copied());
            demand.destination =
                Destination::Fixed(PoolChoice::every(pools).closed_if_unready(inventory.reports()));
            (test, Cause::SourceElsewhere)
        }
        Origin::Nodes(nodes) => (NodeTest::only(nodes), Cause::SourceElsewhere),
        Origin::Affinity(affinity) => (NodeTest::Allows(affinity), Cause::SourceElsewhere),
        Origin::Unknown => (NodeTest::Never, Cause::SourceUnknown),
        Origin::Rejected(why) => {
            demand.rejection.get_or_insert(why);
            (NodeTest::Never, Cause::SourceRejected)
        }
    };
    demand.require_for_new_volume(test, cause);
}
