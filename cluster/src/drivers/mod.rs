//! The storage drivers. Each module turns its own resources and class parameters into the same facts.

pub(crate) mod capacity;
mod deckhouse;
mod openebs;
mod replicated;
mod topolvm;

use std::sync::Arc;
use std::time::Duration;

pub use deckhouse::pool_name;
use headroom_ledger::facts::{Phase, Placement, PoolReport, Provider, Reach, Sizing};
use headroom_ledger::{Driver, DriverId};

use crate::Kind;
use crate::builtin::{self, StorageClass};
use crate::metadata::Metadata;

/// LVM's default, used where a driver does not publish the extent size.
const DEFAULT_EXTENT: i64 = 4 << 20;

const MAX_DRIVERS: usize = 64;

#[derive(Debug)]
pub(crate) struct Module {
    /// Starts each reason. `None` uses the provisioner's name.
    label: Option<&'static str>,
    pool_noun: &'static str,
    replicated: bool,
    kinds: fn(&str) -> Vec<&'static Kind>,
    pub placement: fn(&StorageClass) -> Result<(Placement, Sizing), String>,
    /// The pools that a Node object itself reports for a provisioner.
    pub node_pools: fn(&str, &Metadata) -> Vec<PoolReport>,
}

/// The provisioners whose claims are managed.
#[derive(Debug, Clone)]
pub struct Drivers(Vec<(String, &'static Module)>);

impl Default for Drivers {
    /// Deckhouse's local and replicated drivers.
    fn default() -> Self {
        Self(vec![
            (deckhouse::PROVISIONER.into(), &deckhouse::MODULE),
            (replicated::PROVISIONER.into(), &replicated::MODULE),
        ])
    }
}

impl Drivers {
    /// Names are trimmed and blanks dropped; none at all means the default. A provisioner with no module of
    /// its own is judged by CSIStorageCapacity.
    pub fn new(provisioners: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, String> {
        let mut drivers = Self(Vec::new());
        for name in provisioners {
            let name = name.as_ref().trim();
            if !name.is_empty() && drivers.module(name).is_none() {
                drivers.0.push((name.into(), native_module(name).unwrap_or(&capacity::MODULE)));
            }
            if drivers.0.len() > MAX_DRIVERS {
                return Err(format!("at most {MAX_DRIVERS} drivers can be listed"));
            }
        }
        Ok(if drivers.0.is_empty() { Self::default() } else { drivers })
    }

    /// Whether Headroom reads this provisioner's own resources.
    pub fn is_native(provisioner: &str) -> bool {
        native_module(provisioner).is_some()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|(name, _)| name)
    }

    /// The drivers as the ledger's settings list them.
    pub fn for_ledger(&self) -> Vec<Driver> {
        let driver = |(name, module): (&str, &Module)| Driver {
            label: module.label.unwrap_or(name).into(),
            pool_noun: module.pool_noun,
            replicated: module.replicated,
        };
        self.iter().map(driver).collect()
    }

    /// Every kind that these drivers need to have read.
    pub fn kinds(&self) -> Vec<&'static Kind> {
        use builtin::*;
        let mut kinds = vec![
            &CLAIMS,
            &PERSISTENT_VOLUMES,
            &STORAGE_CLASSES,
            &NODES,
            &CSI_NODES,
            &PODS,
            &SNAPSHOTS,
            &SNAPSHOT_CONTENTS,
        ];
        for kind in self.iter().flat_map(|(name, module)| (module.kinds)(name)) {
            if !kinds.iter().any(|known| std::ptr::eq(*known, kind)) {
                kinds.push(kind);
            }
        }
        kinds
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &'static Module)> {
        self.0.iter().map(|(name, module)| (name.as_str(), *module))
    }

    pub(crate) fn module(&self, provisioner: &str) -> Option<&'static Module> {
        self.iter().find(|(name, _)| *name == provisioner).map(|(_, module)| module)
    }

    pub(crate) fn provider(&self, provisioner: &str) -> Provider {
        match self.names().position(|name| name == provisioner) {
            Some(position) => Provider::Managed(DriverId(position as u8)),
            None if provisioner.is_empty() => Provider::Unstated,
            None => Provider::Other,
        }
    }
}

fn native_module(provisioner: &str) -> Option<&'static Module> {
    match provisioner {
        deckhouse::PROVISIONER => Some(&deckhouse::MODULE),
        replicated::PROVISIONER => Some(&replicated::MODULE),
        topolvm::PROVISIONER | topolvm::LEGACY_PROVISIONER => Some(&topolvm::MODULE),
        openebs::PROVISIONER => Some(&openebs::MODULE),
        _ => None,
    }
}

/// For a driver whose volume resources say only whether they have been made.
fn phase(metadata: &Metadata, is_made: bool) -> Phase {
    match (&metadata.deletion, is_made) {
        (Some(_), _) => Phase::Leaving,
        (None, true) => Phase::Created,
        (None, false) => Phase::Pending,
    }
}

/// A ready pool of which only the free space is known. Each driver adds what else it publishes.
fn report(name: impl Into<Arc<str>>, reach: Reach, free: i64, lag: Duration) -> PoolReport {
    PoolReport {
        name: name.into(),
        reach,
        tags: Vec::new(),
        ready: true,
        fault: None,
        total: None,
        free,
        extent: Some(DEFAULT_EXTENT),
        largest_volume: None,
        thin_usage: None,
        lag,
    }
}
