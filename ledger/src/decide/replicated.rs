//! The rules for replicated volumes: who may use one, and where its replicas are or could be.

use std::collections::BTreeMap;

use super::balances::Balances;
use super::demand::{Demand, Locality, NodeTest, known_nodes};
use super::wording;
use crate::bitset::BitSet;
use crate::facts::{Class, Placement, ReplicaClass, Topology, VolumeAccess};
use crate::holds::hold::Hold;
use crate::id::{ClassId, NodeId, PoolId, VolumeId, ZoneId};
use crate::inventory::Inventory;
use crate::inventory::choice::PoolChoice;
use crate::inventory::claims::ClaimRecord;
use crate::reason::{Cause, Reason};
use crate::state::State;

/// How many zones a volume is spread over at most, if its class names none.
const DEFAULT_ZONES: usize = 3;

/// Adds what the claim's replicated class demands.
pub(super) fn restrict(
    state: &State,
    record: &ClaimRecord,
    storage_class: &Class,
    demand: &mut Demand,
) -> Result<(), Reason> {
    let inventory = state.inventory();
    let class = inventory.classes().replica_class(ClassId::of(&storage_class.name));
    if demand.bound {
        // A volume that exists can be used even if its class no longer does, or has not been listed yet.
        if let Some(class) = class.filter(|_| inventory.is_listed()) {
            restrict_to_class_nodes(inventory, class, demand);
            restrict_to_replicas(inventory, record, class, demand);
        }
        return Ok(());
    }
    let class = class.ok_or_else(|| wording::replica_class_not_found(storage_class))?;
    if !inventory.classes().has_replica_pool(&class.pool) {
        return Err(wording::replica_pool_not_found(storage_class, &class.pool));
    }
    restrict_to_class_nodes(inventory, class, demand);
    demand.needs_space = matches!(class.access, VolumeAccess::Local | VolumeAccess::EventuallyLocal);
    if record.selected_node.is_none() {
        match class.topology {
            Topology::Ignored => {}
            Topology::Zonal => restrict_to_large_zones(state, class, demand),
            Topology::TransZonal => require_enough_zones(state, class, demand),
        }
    }
    Ok(())
}

fn zones_of(class: &ReplicaClass) -> Vec<ZoneId> {
    class.zones.iter().map(|zone| ZoneId::of(zone)).collect()
}

fn restrict_to_class_nodes(inventory: &Inventory, class: &ReplicaClass, demand: &mut Demand) {
    let (selector, _) = &class.required_label;
    demand.require(NodeTest::Matches(selector.clone()), Cause::MissingLabel);
    if !class.zones.is_empty() {
        demand.require(NodeTest::InZones(zones_of(class)), Cause::OutsideZones);
    }
    // The controller attaches a volume on no other node, even one that has a replica.
    if let Some(eligible) = inventory.classes().eligible_nodes(&class.pool) {
        demand.require(NodeTest::Among(eligible.clone()), Cause::NotEligible);
    }
}

/// Where a volume's replicas are.
struct Replicas {
    /// `None` if that cannot be read.
    nodes: Option<BitSet>,
    zones: Vec<ZoneId>,
}

impl Replicas {
    fn of(inventory: &Inventory, volume: VolumeId) -> Self {
        let replicas = inventory.replicas(volume);
        let (mut nodes, mut zones) = (Vec::new(), Vec::new());
        for replica in replicas.unwrap_or_default() {
            let node = inventory.nodes().find(&replica.node);
            nodes.push(node);
            zones.extend(replica.zone.map(ZoneId).or(inventory.nodes()[node].zone));
        }
        Self { nodes: replicas.map(|_| known_nodes(nodes)), zones }
    }
}

/// The binder does not know where a replicated volume's data is. So on each node, a claim must meet the rules that the
/// volume which it would get there will bring.
pub(super) fn restrict_existing(inventory: &Inventory, demand: &mut Demand) {
    let replicated = demand.class.as_ref().filter(|class| matches!(class.placement, Placement::Replicated));
    let Some(class) =
        replicated.and_then(|class| inventory.classes().replica_class(ClassId::of(&class.name)))
    else {
        return;
    };
    let (mut outside_zone, mut without_replica) = (BitSet::default(), BitSet::default());
    for found in demand.existing.matches.iter() {
        let Some(volume) = found.chosen.and_then(|slot| inventory.bindables().get(slot)) else { continue };
        let Replicas { nodes, zones } = Replicas::of(inventory, volume.id);
        for node in found.nodes.iter().map(|node| node.index()) {
            let is_in_zone =
                inventory.nodes()[NodeId::at(node)].zone.is_some_and(|zone| zones.contains(&zone));
            if class.topology == Topology::Zonal && !zones.is_empty() && !is_in_zone {
                outside_zone.insert(node);
            }
            if nodes.as_ref().is_some_and(|nodes| !nodes.contains(node)) {
                without_replica.insert(node);
            }
        }
    }
    demand.require(NodeTest::NotAmong(outside_zone), Cause::OutsideReplicaZone);
    match class.access {
        VolumeAccess::Local => demand.require(NodeTest::NotAmong(without_replica), Cause::NoReplica),
        // A whole new replica will be made there, which takes what a new volume would.
        VolumeAccess::EventuallyLocal => without_replica.iter().for_each(|node| {
            demand.at_hand.remove(node);
            demand.existing.once_settled.remove(node);
        }),
        VolumeAccess::PreferablyLocal | VolumeAccess::Any => {}
    }
}

fn restrict_to_replicas(
    inventory: &Inventory,
    record: &ClaimRecord,
    class: &ReplicaClass,
    demand: &mut Demand,
) {
    let Replicas { nodes, zones } = Replicas::of(inventory, record.volume);
    demand.at_hand = nodes.clone().unwrap_or_default();
    if class.topology == Topology::Zonal && !zones.is_empty() {
        demand.require(NodeTest::InZones(zones), Cause::OutsideReplicaZone);
    }
    match class.access {
        VolumeAccess::Any => demand.locality = Locality::Indifferent,
        VolumeAccess::PreferablyLocal => demand.locality = Locality::Preferred,
        VolumeAccess::Local => {
            demand.locality = Locality::Required;
            if let Some(nodes) = nodes {
                demand.require(NodeTest::Among(nodes), Cause::NoReplica);
            }
        }
        VolumeAccess::EventuallyLocal => {
            // On a node with no replica, a whole new one will be made.
            let capacity = inventory.persistent_volumes().capacity(record.volume).unwrap_or_default();
            demand.locality = Locality::Preferred;
            demand.needs_space = true;
            let usable = record.request().max(capacity);
            demand.size = demand.class.as_ref().map_or(usable, |class| class.with_overhead(usable));
        }
    }
}

/// All of a new volume's replicas go to the pod's zone, so that must have a host for each.
fn restrict_to_large_zones(state: &State, class: &ReplicaClass, demand: &mut Demand) {
    let replicas = usize::from(class.replicas);
    // A single local replica is the space test itself, which gives the clearer reason.
    if replicas <= 1 && demand.needs_space {
        return;
    }
    let (nodes, hosts) = (state.inventory().nodes(), hosts_by_zone(state, class, demand));
    let viable =
        nodes.ids().filter(|&node| hosts.get(&nodes[node].zone).is_some_and(|&hosts| hosts >= replicas));
    demand.require_for_new_volume(NodeTest::only(viable), Cause::ZoneTooSmall);
}

/// Each of a new volume's replicas goes to a zone of its own. With more replicas than zones, some zones take two.
fn require_enough_zones(state: &State, class: &ReplicaClass, demand: &mut Demand) {
    let replicas = usize::from(class.replicas);
    if replicas <= 1 {
        return;
    }
    let hosts = hosts_by_zone(state, class, demand);
    let zones_needed = replicas.min(if class.zones.is_empty() { DEFAULT_ZONES } else { class.zones.len() });
    let zones_with_hosts = hosts.keys().flatten().count();
    if zones_with_hosts < zones_needed || hosts.values().sum::<usize>() < replicas {
        demand.require_for_new_volume(NodeTest::Never, Cause::TooFewZones);
    }
}

/// How many nodes have the space for a replica, in each zone that the class allows.
fn hosts_by_zone(state: &State, class: &ReplicaClass, demand: &Demand) -> BTreeMap<Option<ZoneId>, usize> {
    let (nodes, allowed) = (state.inventory().nodes(), zones_of(class));
    let own_hold = state.holds().get(demand.claim.into());
    let mut hosts = BTreeMap::new();
    for node in nodes.ids() {
        let zone = nodes[node].zone;
        let is_allowed = allowed.is_empty() || zone.is_some_and(|zone| allowed.contains(&zone));
        if is_allowed && can_host(state, demand, node, own_hold) {
            *hosts.entry(zone).or_default() += 1;
        }
    }
    hosts
}

fn can_host(state: &State, demand: &Demand, node: NodeId, own_hold: Option<&Hold>) -> bool {
    let choice = demand.choice_on(node);
    matches!(choice, PoolChoice::One(_) | PoolChoice::AnyOf(_))
        && choice.pools().iter().any(|&pool| has_room_for_replica(state, demand, pool, own_hold))
}

/// A claim never competes with what the driver's controller has reserved for it.
fn has_room_for_replica(state: &State, demand: &Demand, pool: PoolId, own_hold: Option<&Hold>) -> bool {
    let balance = Balances::without(state, []).for_class(demand.class.as_deref(), pool);
    let size = balance.round_up(demand.size);
    demand.covered.contains(&pool)
        || (size <= balance.largest_volume() && size.widen() <= balance.available_ignoring_offers())
        || own_hold.and_then(|hold| hold.narrowed_in(pool)).is_some_and(|held| held >= size)
}
