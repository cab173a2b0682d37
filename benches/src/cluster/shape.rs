//! A cluster of a given shape, made from a seed: one thick volume group on each node, one class.

use std::iter::once;

use headroom_integration::objects::{self, LOCAL_DRIVER, uid_of, volume_name_of};
use headroom_integration::{GI, MI, With, full_size};
use serde_json::{Value, json};

pub const NAMESPACE: &str = "bench";
pub const CLASS: &str = "bench";

/// The size of each pending or pinned claim.
pub const CLAIM_BYTES: i64 = 10 * GI;

/// Free on every node beyond its whole GiB. A storm's volumes stay within it, so change no verdict.
pub const MARGIN_BYTES: i64 = 512 * MI;

/// One node in so many is full, so that every answer has refusals to get right.
const FULL_NODE_SPACING: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub seed: u64,
    pub nodes: usize,
    /// Bound claims in all, each with its PersistentVolume and LVMLogicalVolume.
    pub volumes: usize,
    /// Claims that are pinned to a node and have no volume yet.
    pub holds: usize,
    /// Claims that wait for a node.
    pub pending: usize,
}

/// One node's volume group.
#[derive(Clone, Copy, Debug)]
pub struct Disk {
    pub total: i64,
    pub free: i64,
    pub held: i64,
}

impl Shape {
    /// Four volumes on each node, and a hold for each ten nodes.
    pub fn usual(seed: u64, nodes: usize) -> Self {
        Self { seed, nodes, volumes: 4 * nodes, holds: nodes / 10, pending: 8 }
    }

    pub fn disks(&self) -> Vec<Disk> {
        let mut random = fastrand::Rng::with_seed(self.seed);
        let empty = |node| {
            let room = if is_full(node) { 0 } else { (200 * GI) << random.u32(0..5) };
            Disk { total: room + MARGIN_BYTES, free: room + MARGIN_BYTES, held: 0 }
        };
        let mut disks: Vec<_> = (0..self.nodes).map(empty).collect();
        for volume in 0..self.volumes {
            disks[volume % self.nodes].total += self.volume_bytes(volume);
        }
        for hold in 0..self.holds {
            let disk = &mut disks[self.node_of_hold(hold)];
            disk.total += CLAIM_BYTES;
            disk.free += CLAIM_BYTES;
            disk.held += CLAIM_BYTES;
        }
        disks
    }

    /// Every object of the cluster, built as it is asked for.
    pub fn objects(self) -> impl Iterator<Item = Value> {
        let groups: Vec<_> = (0..self.nodes).map(group_name).collect();
        let group = |(index, disk): (usize, Disk)| {
            objects::group(&group_name(index), &node_name(index), disk.total, disk.free)
        };
        let hold = move |hold| {
            claim(&format!("pinned-{hold}"), CLAIM_BYTES)
                .with(objects::pinned_to(&node_name(self.node_of_hold(hold))))
        };
        once(objects::local_class(CLASS, &groups))
            .chain((0..self.nodes).map(node))
            .chain(self.disks().into_iter().enumerate().map(group))
            .chain((0..self.volumes).flat_map(move |volume| self.bound_volume(volume)))
            .chain((0..self.holds).map(hold))
            .chain((0..self.pending).map(|index| claim(&pending_name(index), CLAIM_BYTES)))
    }

    fn volume_bytes(&self, volume: usize) -> i64 {
        fastrand::Rng::with_seed(self.seed ^ volume as u64).i64(1..=100) * GI
    }

    /// The first holds go to the full nodes, which thus report room that is not there to give.
    fn node_of_hold(&self, hold: usize) -> usize {
        let step = hold * FULL_NODE_SPACING;
        (1 + step + step / self.nodes) % self.nodes
    }

    fn bound_volume(&self, volume: usize) -> [Value; 3] {
        let (index, bytes) = (volume % self.nodes, self.volume_bytes(volume));
        let (node, size) = (node_name(index), format!("{}Gi", bytes / GI));
        let claim = claim(&format!("data-{volume}"), bytes).with(objects::pinned_to(&node));
        let name = volume_name_of(&claim);
        let mut logical = objects::logical_volume(&name, &group_name(index), bytes);
        logical["status"] = objects::created_status(&size);
        let mut persistent = objects::persistent_volume(&claim, LOCAL_DRIVER, &node);
        persistent["status"] = json!({"phase": "Bound"});
        let mut claim = claim.with(objects::bound_to(&name));
        claim["status"] = objects::bound_status(&size);
        [logical, persistent, claim]
    }
}

pub fn is_full(node: usize) -> bool {
    node % FULL_NODE_SPACING == 1
}

pub fn node_name(index: usize) -> String {
    format!("worker-{index:05}")
}

pub fn group_name(index: usize) -> String {
    format!("vg-{index:05}")
}

pub fn pending_name(index: usize) -> String {
    format!("pending-{index}")
}

pub fn claim(name: &str, bytes: i64) -> Value {
    let mut claim = objects::claim(NAMESPACE, name, CLASS, bytes);
    claim["metadata"]["uid"] = uid_of(name).into();
    claim
}

pub fn node(index: usize) -> Value {
    full_size::node(&node_name(index), &format!("zone-{}", index % 3))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_decides_the_cluster() {
        let objects = |seed| Shape::usual(seed, 20).objects().collect::<Vec<_>>();
        assert_eq!(objects(1), objects(1));
        assert_ne!(objects(1), objects(2));
    }

    #[test]
    fn a_full_node_reports_room_that_a_hold_has_taken() {
        let disk = Shape::usual(1, 20).disks()[1];
        assert!(disk.free >= CLAIM_BYTES && disk.free - disk.held < CLAIM_BYTES, "{disk:?}");
    }
}
