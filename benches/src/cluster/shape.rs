//! A cluster of a given shape, made from a seed: one thick volume group on each node, one class.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use headroom_integration::objects::{self, uid_of, volume_name_of};
use headroom_integration::{Driver, GI, Installation, MI, Site, With, full_size};
use serde_json::{Value, json};

pub const NAMESPACE: &str = "bench";
pub const CLASS: &str = "bench";

/// The size of each pending or pinned claim.
pub const CLAIM_BYTES: i64 = 10 * GI;

/// Free on every node beyond its whole GiB. A storm's volumes stay within it, so change no verdict.
pub const MARGIN_BYTES: i64 = 512 * MI;

/// One node in so many is full, so that every answer has refusals to get right.
const FULL_NODE_SPACING: usize = 50;

/// Far above what a node uses, as is usual.
const ATTACH_LIMIT: usize = 127;

/// In [`Variant::AvailableVolumes`].
pub const AVAILABLE_PER_NODE: usize = 2;

/// What sets a cluster apart, other than its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variant {
    /// Deckhouse's local driver.
    Usual,
    TopoLvm,
    /// A driver that publishes nothing but CSIStorageCapacity.
    Capacity,
    /// Each node limits the driver's volumes, and runs a pod for each bound claim.
    AttachLimits,
    /// Each node has PersistentVolumes that suit a pending claim.
    AvailableVolumes,
}

impl Variant {
    pub fn driver(self) -> Driver {
        match self {
            Self::Usual | Self::AttachLimits | Self::AvailableVolumes => Driver::Deckhouse,
            Self::TopoLvm => Driver::TopoLvm,
            Self::Capacity => Driver::Capacity,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub seed: u64,
    pub variant: Variant,
    pub nodes: usize,
    /// Bound claims in all, each with its PersistentVolume and its driver's resource.
    pub volumes: usize,
    /// Claims that are pinned to a node and have no volume yet.
    pub holds: usize,
    /// Claims that wait for a node.
    pub pending: usize,
}

/// How a snapshot's JSON is written.
#[derive(Clone, Copy)]
pub enum Layout {
    /// As `headroom snapshot` does.
    Compact,
    /// As `kubectl get -o json` does.
    Kubectl,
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
        Self { seed, variant: Variant::Usual, nodes, volumes: 4 * nodes, holds: nodes / 10, pending: 8 }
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
        for volume in 0..self.available_volumes() {
            disks[volume % self.nodes].total += CLAIM_BYTES;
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
        let hold = move |hold| {
            claim(&format!("pinned-{hold}"), CLAIM_BYTES)
                .with(objects::pinned_to(&node_name(self.node_of_hold(hold))))
        };
        (self.installation().class_objects(&groups).into_iter())
            .chain(self.disks().into_iter().enumerate().flat_map(move |(index, disk)| self.node(index, disk)))
            .chain((0..self.volumes).flat_map(move |volume| self.bound_volume(volume)))
            .chain((0..self.available_volumes()).flat_map(move |volume| self.available_volume(volume)))
            .chain((0..self.holds).map(hold))
            .chain((0..self.pending).map(|index| claim(&pending_name(index), CLAIM_BYTES)))
    }

    /// Writes every object to a file, as one List.
    pub fn write_snapshot(self, path: &Path, layout: Layout) -> Result<()> {
        let write = || {
            let mut file = BufWriter::with_capacity(1 << 20, File::create(path)?);
            file.write_all(br#"{"apiVersion":"v1","kind":"List","items":["#)?;
            for (index, object) in self.objects().enumerate() {
                file.write_all(if index == 0 { b"" } else { b",\n" })?;
                match layout {
                    Layout::Compact => serde_json::to_writer(&mut file, &object)?,
                    Layout::Kubectl => {
                        // Four spaces a level, from an item's depth in the List.
                        for line in serde_json::to_string_pretty(&object)?.lines() {
                            let indent = line.len() - line.trim_start().len();
                            writeln!(file, "{:width$}{line}", "", width = 8 + indent)?;
                        }
                    }
                }
            }
            file.write_all(b"]}")?;
            file.flush()
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    fn installation(&self) -> Installation<()> {
        installation((), self.variant.driver())
    }

    fn available_volumes(&self) -> usize {
        if self.variant == Variant::AvailableVolumes { AVAILABLE_PER_NODE * self.nodes } else { 0 }
    }

    /// The Node, and what tells of its disk.
    fn node(&self, index: usize, disk: Disk) -> Vec<Value> {
        let report = self.installation().report_object(&site(index), disk.total, disk.free);
        match self.variant {
            Variant::TopoLvm => vec![node(index).with(report)],
            Variant::AttachLimits => {
                let (name, driver) = (node_name(index), self.variant.driver().provisioner());
                let entry = json!({"name": driver, "nodeID": name, "allocatable": {"count": ATTACH_LIMIT}});
                let limits = objects::object("storage.k8s.io/v1", "CSINode", &name);
                vec![node(index), report, limits.with(json!({"spec": {"drivers": [entry]}}))]
            }
            _ => vec![node(index), report],
        }
    }

    fn volume_bytes(&self, volume: usize) -> i64 {
        fastrand::Rng::with_seed(self.seed ^ volume as u64).i64(1..=100) * GI
    }

    /// The first holds go to the full nodes, which thus report room that is not there to give.
    fn node_of_hold(&self, hold: usize) -> usize {
        let step = hold * FULL_NODE_SPACING;
        (1 + step + step / self.nodes) % self.nodes
    }

    fn bound_volume(&self, volume: usize) -> Vec<Value> {
        let (index, bytes) = (volume % self.nodes, self.volume_bytes(volume));
        let (name, node) = (format!("data-{volume}"), node_name(index));
        let mut claim = claim(&name, bytes).with(objects::pinned_to(&node));
        let mut made = self.volume_of(&claim, index, bytes, json!({"status": {"phase": "Bound"}}));
        claim["status"] = objects::bound_status(&format!("{}Gi", bytes / GI));
        let binding = objects::bound_to(&volume_name_of(&claim));
        made.push(claim.with(binding));
        if self.variant == Variant::AttachLimits {
            let running = json!({"spec": {"nodeName": node}, "status": {"phase": "Running"}});
            made.push(full_size::pod(NAMESPACE, &name, &[&name]).with(running));
        }
        made
    }

    fn available_volume(&self, volume: usize) -> Vec<Value> {
        let former_claim = claim(&format!("former-{volume}"), CLAIM_BYTES);
        let unclaimed = json!({"spec": {"claimRef": null}, "status": {"phase": "Available"}});
        self.volume_of(&former_claim, volume % self.nodes, CLAIM_BYTES, unclaimed)
    }

    /// The driver's resource if it has such a thing, and the PersistentVolume in the given `state`.
    fn volume_of(&self, claim: &Value, node: usize, bytes: i64, state: Value) -> Vec<Value> {
        let (site, driver) = (site(node), self.variant.driver().provisioner());
        let resource = self.installation().created_volume(&volume_name_of(claim), &site, bytes);
        resource
            .into_iter()
            .chain([objects::persistent_volume(claim, driver, &site.node).with(state)])
            .collect()
    }
}

pub fn installation<S>(store: S, driver: Driver) -> Installation<S> {
    Installation { store, driver, namespace: NAMESPACE.into(), class: CLASS.into() }
}

pub fn site(node: usize) -> Site {
    Site { node: node_name(node), group: group_name(node) }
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
