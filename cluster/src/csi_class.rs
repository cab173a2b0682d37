//! What a StorageClass of Headroom's own CSI driver means. The driver and the extender both read it here.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use kube::core::{Selector, SelectorExt};

use crate::label_query::{self, BadRequirement};

/// The name of the driver, which a class gives as its provisioner.
pub const DRIVER: &str = "lvm.headroom.dev";

pub const GROUPS: &str = "groups";
pub const THIN_POOL: &str = "thinPool";
/// The provisioner passes its value on in the volume's capabilities.
pub const FILESYSTEM: &str = "csi.storage.k8s.io/fstype";
/// Parameters that begin so are Kubernetes' own.
const RESERVED_PREFIX: &str = "csi.storage.k8s.io/";

/// The size of a volume that asks for none.
pub const DEFAULT_BYTES: i64 = 1 << 30;

pub(crate) fn is_known_parameter(key: &str) -> bool {
    [GROUPS, THIN_POOL].contains(&key) || key.starts_with(RESERVED_PREFIX)
}

#[derive(Debug, thiserror::Error)]
pub enum ParameterError {
    #[error("parameter {0:?} is not known; {DRIVER} takes {GROUPS}, {THIN_POOL} and {FILESYSTEM}")]
    Unknown(String),
    #[error("parameter {GROUPS}: {0}")]
    Groups(#[from] BadRequirement),
    #[error("parameter {THIN_POOL}: {0:?} is not the name of a thin pool; leave it out for thick volumes")]
    ThinPool(String),
    #[error("parameter {FILESYSTEM}: {0:?} is neither ext4 nor xfs")]
    Filesystem(String),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Filesystem {
    #[default]
    Ext4,
    Xfs,
}

impl Filesystem {
    /// As `mount` knows it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ext4 => "ext4",
            Self::Xfs => "xfs",
        }
    }

    /// mkfs.xfs refuses anything smaller, and a smaller ext4 would be little but its journal.
    pub fn minimum_bytes(self) -> i64 {
        match self {
            Self::Ext4 => 16 << 20,
            Self::Xfs => 300 << 20,
        }
    }
}

impl FromStr for Filesystem {
    type Err = ParameterError;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let known = [Self::Ext4, Self::Xfs].into_iter().find(|filesystem| filesystem.name() == name);
        known.ok_or_else(|| ParameterError::Filesystem(name.into()))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Parameters {
    /// Over the labels of LVMVolumeGroups.
    groups: Selector,
    /// `None` for thick volumes.
    pub thin_pool: Option<String>,
    pub filesystem: Filesystem,
}

impl Parameters {
    pub fn parse<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self, ParameterError> {
        let is_lvm_name = |name: &str| {
            name.starts_with(|first| first != '-')
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+_.-".contains(&byte))
        };
        let mut parameters = Self::default();
        // In order, so that of several faults the same one is always told.
        for (key, value) in BTreeMap::from_iter(entries) {
            match key {
                GROUPS => parameters.groups = label_query::parse(value)?,
                THIN_POOL if is_lvm_name(value) => parameters.thin_pool = Some(value.into()),
                THIN_POOL => return Err(ParameterError::ThinPool(value.into())),
                FILESYSTEM if !value.is_empty() => parameters.filesystem = value.parse()?,
                _ if is_known_parameter(key) => {}
                _ => return Err(ParameterError::Unknown(key.into())),
            }
        }
        Ok(parameters)
    }

    /// Whether volumes may go to a thin pool of a group with these labels or, with `None`, to the group itself.
    pub fn selects(&self, labels: &BTreeMap<String, String>, thin_pool: Option<&str>) -> bool {
        self.thin_pool.as_deref() == thin_pool && self.groups.matches(labels)
    }
}

/// The pools that it selects, as a noun with no article.
impl fmt::Display for Parameters {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("LVMVolumeGroup")?;
        if !self.groups.selects_all() {
            write!(formatter, " that matches {GROUPS} {:?}", self.groups.to_string())?;
        }
        self.thin_pool.iter().try_for_each(|pool| write!(formatter, " with the {THIN_POOL} {pool:?}"))
    }
}
