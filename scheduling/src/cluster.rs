//! A cluster at one moment, and the changes that can be supposed in it.

use std::sync::Arc;

use foldhash::HashMap;

use crate::findings::Unjudged;
use crate::node::Node;
use crate::node_index::NodeIndex;
use crate::pod::Pod;
use crate::pod_index::{Placed, PodIndex};
use crate::selector::Labels;
use crate::storage::{Capacity, Claim, Class, Driver, Registration, Volume};
use crate::storage_index::StorageIndex;

/// What a [`Cluster`] is made from. `None` is a kind that was not read, which is not the same as one with no objects.
#[derive(Debug, Default)]
pub struct Objects {
    /// Nodes.
    pub nodes: Vec<Node>,
    /// The pods that have not ended, on a node or not.
    pub pods: Option<Vec<Pod>>,
    /// The labels of each namespace, by its name.
    pub namespaces: Option<Vec<(Arc<str>, Labels)>>,
    /// PersistentVolumeClaims.
    pub claims: Vec<Claim>,
    /// PersistentVolumes.
    pub volumes: Vec<Volume>,
    /// StorageClasses.
    pub classes: Vec<Class>,
    /// CSIDrivers.
    pub drivers: Vec<Driver>,
    /// What the CSINodes list. `None` also if there is no CSINode, since every kubelet makes one.
    pub registrations: Option<Vec<Registration>>,
    /// CSIStorageCapacities.
    pub capacities: Option<Vec<Capacity>>,
}

/// What kube-scheduler knows of a cluster.
#[derive(Debug, Clone)]
pub struct Cluster {
    pub(crate) nodes: NodeIndex,
    /// False for a node that is supposed gone.
    pub(crate) present: Vec<bool>,
    pub(crate) pods: PodIndex,
    pub(crate) storage: StorageIndex,
    pub(crate) namespaces: Option<HashMap<Arc<str>, Labels>>,
    /// The pods that wait for evictions on a node.
    pub(crate) nominated: Vec<Pod>,
    pub(crate) knows_registrations: bool,
    pub(crate) knows_capacities: bool,
    /// What can be judged for no pod at all.
    pub(crate) gaps: Vec<Unjudged>,
    /// By driver, how many of its volumes the pods of each node use. Only for drivers that some node limits.
    pub(crate) attached: HashMap<Arc<str>, Vec<u32>>,
}

impl Cluster {
    /// Indexes the objects.
    pub fn new(objects: Objects) -> Self {
        let nodes = NodeIndex::new(objects.nodes);
        let mut gaps = Vec::new();
        gaps.extend(objects.pods.is_none().then_some(Unjudged::Pods));
        let count = nodes.count_without_allocatable();
        gaps.extend(
            (count > 0).then_some(Unjudged::Allocatable { count, is_every_node: count == nodes.len() }),
        );
        let mut cluster = Self {
            present: vec![true; nodes.len()],
            pods: PodIndex::new(nodes.len()),
            storage: StorageIndex::default(),
            namespaces: objects.namespaces.map(HashMap::from_iter),
            nominated: Vec::new(),
            knows_registrations: objects.registrations.is_some(),
            knows_capacities: objects.capacities.is_some(),
            gaps,
            attached: HashMap::default(),
            nodes,
        };
        objects.claims.into_iter().for_each(|claim| cluster.add_claim(claim));
        objects.classes.into_iter().for_each(|class| cluster.add_class(class));
        let Self { storage, nodes, .. } = &mut cluster;
        storage.add_volumes(objects.volumes, nodes);
        objects.drivers.into_iter().for_each(|driver| storage.add_driver(driver));
        objects.registrations.into_iter().flatten().for_each(|it| storage.add_registration(it, nodes));
        objects.capacities.into_iter().flatten().for_each(|it| storage.add_capacity(it, nodes));
        for pod in objects.pods.into_iter().flatten() {
            match pod.node.as_ref().and_then(|node| cluster.position(node)) {
                Some(node) => cluster.add_pod(pod, node),
                None if pod.node.is_none() && pod.nominated.is_some() => cluster.nominated.push(pod),
                None => {}
            }
        }
        cluster
    }

    /// Where a [`Judgement`](crate::Judgement) has the node. It stays the same, also once the node is removed.
    pub fn position(&self, node: &str) -> Option<usize> {
        self.nodes.position(node)
    }

    /// The node of this name, unless it has been removed.
    pub fn node(&self, name: &str) -> Option<&Node> {
        self.position(name).filter(|&node| self.present[node]).map(|node| &self.nodes.all()[node])
    }

    /// In order of name.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.all().iter().zip(&self.present).filter(|(_, present)| **present).map(|(node, _)| node)
    }

    /// Those that are on a node.
    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.all().map(|placed| &*placed.pod)
    }

    /// The claim `namespace/name`.
    pub fn claim(&self, name: &str) -> Option<&Claim> {
        self.storage.claims.get(name)
    }

    /// The class of this name.
    pub fn class(&self, name: &str) -> Option<&Class> {
        self.storage.classes.get(name)
    }

    /// In no order.
    pub fn classes(&self) -> impl Iterator<Item = &Class> {
        self.storage.classes.values()
    }

    /// The PersistentVolume of this name.
    pub fn volume(&self, name: &str) -> Option<&Volume> {
        self.storage.volume(name)
    }

    /// The nodes from which the volume can be used.
    pub fn nodes_of_volume(&self, volume: &Volume) -> Vec<&Node> {
        let Some(affinity) = &volume.affinity else { return self.nodes().collect() };
        let reaching = self.nodes.reaching(affinity).into_iter().filter(|&node| self.present[node]);
        reaching.map(|node| &self.nodes.all()[node]).collect()
    }

    /// Adds a claim, or replaces the one of its name.
    pub fn add_claim(&mut self, claim: Claim) {
        self.storage.claims.insert(claim.name.clone(), claim);
    }

    /// Adds a class, or replaces the one of its name.
    pub fn add_class(&mut self, class: Class) {
        self.storage.classes.insert(class.name.clone(), class);
    }

    /// Takes a pod off its node, and returns it as it was.
    pub fn remove_pod(&mut self, namespace: &str, name: &str) -> Option<Pod> {
        let Placed { pod, node, .. } = self.pods.remove(&format!("{namespace}/{name}"))?;
        self.count_attachments(&pod, node, u32::saturating_sub);
        Some(Arc::unwrap_or_clone(pod))
    }

    /// Puts back a pod that [`Cluster::remove_pod`] returned.
    pub fn restore_pod(&mut self, pod: Pod) {
        if let Some(node) = pod.node.as_ref().and_then(|node| self.position(node)) {
            self.add_pod(pod, node);
        }
    }

    /// Supposes the node gone. Returns its pods, which then have no node.
    pub fn remove_node(&mut self, name: &str) -> Vec<Pod> {
        let Some(node) = self.position(name) else { return Vec::new() };
        self.present[node] = false;
        let pods: Vec<Arc<Pod>> = self.pods.on_node(node).map(|placed| placed.pod.clone()).collect();
        let removed = pods.iter().filter_map(|pod| self.remove_pod(&pod.namespace, &pod.name));
        removed.map(|pod| Pod { node: None, ..pod }).collect()
    }

    pub(crate) fn add_pod(&mut self, pod: Pod, node: usize) {
        self.remove_pod(&pod.namespace, &pod.name);
        self.count_attachments(&pod, node, u32::saturating_add);
        self.pods.add(pod, node);
    }

    /// Called while the pod is not in the index. A volume that another pod of the node uses is counted already.
    fn count_attachments(&mut self, pod: &Pod, node: usize, change: fn(u32, u32) -> u32) {
        for claim in pod.claims.iter().filter_map(|name| self.storage.claims.get(name)) {
            let Some(driver) = self.storage.driver_of(claim) else { continue };
            if self.storage.limits(driver).is_empty()
                || self.pods.using_claim(&claim.name).any(|it| it.node == node)
            {
                continue;
            }
            let counts = self.attached.entry(driver.clone()).or_insert_with(|| vec![0; self.nodes.len()]);
            counts[node] = change(counts[node], 1);
        }
    }
}
