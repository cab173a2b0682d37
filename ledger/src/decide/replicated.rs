//! The rules for replicated volumes: who may use one, and where its replicas are or could be.

use std::collections::BTreeMap;

use super::demand::{Demand, Locality, Obstacle, Rule, invalid_class};
use crate::facts::{ReplicaClass, Topology, VolumeAccess};
use crate::state::{ClaimRecord, NodeId, Slot};
use crate::{Cause, HoldState, Id, Ledger};

impl Ledger {
    pub(super) fn restrict_replicated(
        &self,
        record: &ClaimRecord,
        demand: &mut Demand,
    ) -> Result<(), Obstacle> {
        let Some(storage_class) = demand.class.clone() else { return Ok(()) };
        let class = self.classes.replica_class(Id::of(&storage_class.name));
        let class = match class {
            // A volume that exists can be used even if its class no longer does.
            _ if demand.bound && !self.listed => return Ok(()),
            None if demand.bound => return Ok(()),
            None => {
                return Err(invalid_class(&storage_class, "there is no ReplicatedStorageClass of its name"));
            }
            Some(class) if !demand.bound && !self.classes.has_replica_pool(&class.pool) => {
                let why = format!("ReplicatedStoragePool {:?} not found", class.pool);
                return Err(invalid_class(&storage_class, &why));
            }
            Some(class) => class,
        };
        demand.rules.push((Rule::Matches(class.required_label.0.clone()), Cause::MissingLabel));
        if !class.zones.is_empty() {
            let zones = class.zones.iter().map(|zone| Id::of(zone)).collect();
            demand.rules.push((Rule::InZones(zones), Cause::OutsideZones));
        }
        if demand.bound {
            self.restrict_to_replicas(record, class, demand);
        } else {
            demand.needs_space = matches!(class.access, VolumeAccess::Local | VolumeAccess::EventuallyLocal);
            if record.claim.selected_node.is_none() {
                self.restrict_to_viable_zones(class, demand);
            }
        }
        Ok(())
    }

    fn restrict_to_replicas(&self, record: &ClaimRecord, class: &ReplicaClass, demand: &mut Demand) {
        let replicas = self.replicas.get(&record.volume());
        let nodes =
            replicas.into_iter().flatten().map(|replica| (self.nodes.find(&replica.node), replica.zone));
        demand.replicas = nodes.clone().map(|(node, _)| node.index()).collect();
        demand.replicas.remove(NodeId::UNKNOWN.index());

        let zones: Vec<Id> = nodes.filter_map(|(node, zone)| zone.or(self.nodes[node].zone)).collect();
        if class.topology == Topology::Zonal && !zones.is_empty() {
            demand.rules.push((Rule::InZones(zones), Cause::OutsideReplicaZone));
        }
        demand.locality = match class.access {
            VolumeAccess::Any => Locality::Indifferent,
            VolumeAccess::PreferablyLocal => Locality::Preferred,
            VolumeAccess::Local => {
                demand
                    .rules
                    .extend(replicas.map(|_| (Rule::Among(demand.replicas.clone()), Cause::NoReplica)));
                Locality::Required
            }
            VolumeAccess::EventuallyLocal => {
                // On a node with no replica, a whole new one will be made.
                let capacity = self.claims.binding(record.volume()).map_or(0, |binding| binding.capacity);
                (demand.needs_space, demand.size) = (true, record.claim.request.max(capacity));
                Locality::Preferred
            }
        };
    }

    /// A new volume's replicas all go to the pod's zone (`Zonal`), or each to a zone of its own (`TransZonal`).
    fn restrict_to_viable_zones(&self, class: &ReplicaClass, demand: &mut Demand) {
        if class.topology == Topology::Ignored {
            return;
        }
        let allowed: Vec<Id> = class.zones.iter().map(|zone| Id::of(zone)).collect();
        // A claim never competes with what the replicated controller has reserved for it.
        let reserved = self.holds.get(demand.id).and_then(|hold| hold.reservation.as_ref());
        let reserved = reserved.filter(|part| part.state == HoldState::Narrowed && !part.expired);
        let mut hosts: BTreeMap<Option<Id>, usize> = BTreeMap::new();
        for node in self.nodes.ids() {
            let (zone, slot) = (self.nodes[node].zone, demand.slot(node));
            let has_room = matches!(slot, &Slot::One(pool) if {
                let balance = self.pools.balance(pool);
                let size = balance.round(demand.size);
                demand.covered.contains(&pool)
                    || (size <= balance.largest && i128::from(size) <= balance.available_unless_offered())
                    || reserved.is_some_and(|part| part.shares.size_in(pool) >= Some(size))
            });
            if has_room && (allowed.is_empty() || zone.is_some_and(|zone| allowed.contains(&zone))) {
                *hosts.entry(zone).or_default() += 1;
            }
        }
        let replicas = usize::from(class.replicas);
        if class.topology == Topology::Zonal {
            let viable =
                |node: &NodeId| hosts.get(&self.nodes[*node].zone).is_some_and(|&hosts| hosts >= replicas);
            // A single local replica is the space test itself, which gives the clearer reason.
            if replicas > 1 || !demand.needs_space {
                let nodes = self.nodes.ids().filter(viable).map(NodeId::index).collect();
                demand.rules.push((Rule::Among(nodes), Cause::ZoneTooSmall));
            }
        } else {
            // With more replicas than zones, some zones take two.
            let zones_needed = if allowed.is_empty() { replicas.min(3) } else { replicas.min(allowed.len()) };
            let zones = hosts.keys().flatten().count();
            if replicas > 1 && (zones < zones_needed || hosts.values().sum::<usize>() < replicas) {
                demand.rules.push((Rule::never(), Cause::TooFewZones));
            }
        }
    }
}
