//! Claims, volumes and classes by name, and what drivers publish by node.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::node_index::NodeIndex;
use crate::storage::{Capacity, Claim, Class, Driver, Registration, Volume};

#[derive(Debug, Clone, Default)]
pub(crate) struct StorageIndex {
    pub claims: HashMap<Arc<str>, Claim>,
    pub classes: HashMap<Arc<str>, Class>,
    volumes: HashMap<Arc<str>, Arc<Volume>>,
    /// By class, the smallest first.
    available: HashMap<Arc<str>, Vec<AvailableVolume>>,
    drivers: HashMap<Arc<str>, Driver>,
    /// By class, the largest volume that is published for each node.
    published: HashMap<Arc<str>, Vec<Option<i64>>>,
    registered: HashSet<Arc<str>>,
    /// By driver, the limit of each node.
    limits: HashMap<Arc<str>, Vec<Option<u32>>>,
}

/// A volume that a claim may yet be bound to.
#[derive(Debug, Clone)]
pub(crate) struct AvailableVolume {
    pub volume: Arc<Volume>,
    /// `None` if every node reaches it.
    pub nodes: Option<Vec<usize>>,
}

impl StorageIndex {
    pub fn add_volumes(&mut self, volumes: Vec<Volume>, nodes: &NodeIndex) {
        for volume in volumes.into_iter().map(Arc::new) {
            if let Some(class) = volume.class.clone().filter(|_| volume.available) {
                let nodes = volume.affinity.as_ref().map(|affinity| nodes.reaching(affinity));
                self.available
                    .entry(class)
                    .or_default()
                    .push(AvailableVolume { volume: volume.clone(), nodes });
            }
            self.volumes.insert(volume.name.clone(), volume);
        }
        for volumes in self.available.values_mut() {
            volumes.sort_by_key(|it| it.volume.capacity);
        }
    }

    pub fn add_driver(&mut self, driver: Driver) {
        self.drivers.insert(driver.name.clone(), driver);
    }

    pub fn add_capacity(&mut self, capacity: Capacity, nodes: &NodeIndex) {
        let largest = self.published.entry(capacity.class).or_insert_with(|| vec![None; nodes.len()]);
        for node in nodes.select(&capacity.nodes) {
            largest[node] = largest[node].max(Some(capacity.largest_volume));
        }
    }

    pub fn add_registration(&mut self, registration: Registration, nodes: &NodeIndex) {
        let Some(node) = nodes.position(&registration.node) else { return };
        if registration.limit.is_some() {
            let limits = self.limits.entry(registration.driver.clone());
            limits.or_insert_with(|| vec![None; nodes.len()])[node] = registration.limit;
        }
        self.registered.insert(registration.driver);
    }

    /// The volume is no longer one that other claims may get.
    pub fn take(&mut self, volume: &Volume) {
        if let Some(available) = volume.class.as_ref().and_then(|class| self.available.get_mut(class)) {
            available.retain(|it| it.volume.name != volume.name);
        }
    }

    pub fn volume(&self, name: &str) -> Option<&Volume> {
        self.volumes.get(name).map(|volume| &**volume)
    }

    pub fn volume_of(&self, claim: &Claim) -> Option<&Volume> {
        self.volume(claim.volume.as_ref()?)
    }

    pub fn class_of(&self, claim: &Claim) -> Option<&Class> {
        self.classes.get(claim.class.as_ref()?)
    }

    /// The driver whose limit the claim's volume counts against.
    pub fn driver_of(&self, claim: &Claim) -> Option<&Arc<str>> {
        match self.volume_of(claim) {
            Some(volume) => volume.driver.as_ref(),
            None => self.class_of(claim)?.provisioner.as_ref(),
        }
    }

    /// The volumes that the claim could be bound to, in the scheduler's order of choice.
    pub fn candidates(&self, claim: &Claim) -> Vec<&AvailableVolume> {
        let of_class = claim.class.as_ref().and_then(|class| self.available.get(class));
        let mut candidates: Vec<_> =
            of_class.into_iter().flatten().filter(|it| it.volume.suits(claim)).collect();
        if candidates.iter().any(|it| it.volume.is_kept_for(claim)) {
            candidates.retain(|it| it.volume.is_kept_for(claim));
        }
        candidates
    }

    pub fn driver(&self, name: &str) -> Option<&Driver> {
        self.drivers.get(name)
    }

    pub fn published(&self, class: &str, node_count: usize) -> Vec<Option<i64>> {
        self.published.get(class).cloned().unwrap_or_else(|| vec![None; node_count])
    }

    pub fn is_registered(&self, driver: &str) -> bool {
        self.registered.contains(driver)
    }

    pub fn limits(&self, driver: &str) -> &[Option<u32>] {
        self.limits.get(driver).map_or(&[], |limits| limits)
    }
}
