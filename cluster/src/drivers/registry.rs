//! Which module and which kinds serve a provisioner. A new driver is one more row here.

use super::{capacity, deckhouse, headroom, openebs, replicated, topolvm};
use crate::builtin::claim::CLAIMS;
use crate::builtin::class::STORAGE_CLASSES;
use crate::builtin::node::{CSI_NODES, NODES};
use crate::builtin::persistent_volume::PERSISTENT_VOLUMES;
use crate::builtin::pod::PODS;
use crate::builtin::volume_snapshot::{VOLUME_SNAPSHOT_CONTENTS, VOLUME_SNAPSHOTS};
use crate::csi_class;
use crate::kind::Kind;
use crate::provisioners::{Drivers, Module};

const MAX_DRIVERS: usize = 64;

/// A driver whose own resources Headroom reads.
struct Native {
    provisioner: &'static str,
    module: &'static Module,
    kinds: &'static [&'static Kind],
}

static NATIVE: [Native; 6] = [
    Native { provisioner: csi_class::DRIVER, module: &headroom::MODULE, kinds: deckhouse::KINDS },
    Native { provisioner: deckhouse::PROVISIONER, module: &deckhouse::MODULE, kinds: deckhouse::KINDS },
    Native { provisioner: replicated::PROVISIONER, module: &replicated::MODULE, kinds: replicated::KINDS },
    Native { provisioner: topolvm::PROVISIONER, module: &topolvm::MODULE, kinds: topolvm::KINDS },
    Native {
        provisioner: topolvm::LEGACY_PROVISIONER,
        module: &topolvm::MODULE,
        kinds: topolvm::LEGACY_KINDS,
    },
    Native { provisioner: openebs::PROVISIONER, module: &openebs::MODULE, kinds: openebs::KINDS },
];

/// Read whatever the drivers are.
static BUILT_IN_KINDS: &[&Kind] = &[
    &CLAIMS,
    &PERSISTENT_VOLUMES,
    &STORAGE_CLASSES,
    &NODES,
    &CSI_NODES,
    &PODS,
    &VOLUME_SNAPSHOTS,
    &VOLUME_SNAPSHOT_CONTENTS,
];

fn native(provisioner: &str) -> Option<&'static Native> {
    NATIVE.iter().find(|native| native.provisioner == provisioner)
}

fn module_of(provisioner: &str) -> &'static Module {
    native(provisioner).map_or(&capacity::MODULE, |native| native.module)
}

/// The module of every driver, managed or not.
pub(crate) fn all_modules() -> impl Iterator<Item = &'static Module> {
    NATIVE.iter().map(|native| native.module).chain([&capacity::MODULE])
}

impl Default for Drivers {
    /// Deckhouse's local and replicated drivers.
    fn default() -> Self {
        Self(
            [deckhouse::PROVISIONER, replicated::PROVISIONER]
                .map(|name| (name.into(), module_of(name)))
                .into(),
        )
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
                drivers.0.push((name.into(), module_of(name)));
            }
            if drivers.0.len() > MAX_DRIVERS {
                return Err(format!("at most {MAX_DRIVERS} drivers can be listed"));
            }
        }
        Ok(if drivers.0.is_empty() { Self::default() } else { drivers })
    }

    /// Whether Headroom reads this provisioner's own resources.
    pub fn is_native(provisioner: &str) -> bool {
        native(provisioner).is_some()
    }

    /// Every kind that these drivers need to have read.
    pub fn kinds(&self) -> Vec<&'static Kind> {
        let mut kinds = BUILT_IN_KINDS.to_vec();
        for provisioner in self.names() {
            for &kind in native(provisioner).map_or(capacity::KINDS, |native| native.kinds) {
                if !kinds.iter().any(|&known| std::ptr::eq(known, kind)) {
                    kinds.push(kind);
                }
            }
        }
        kinds
    }
}
