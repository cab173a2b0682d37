//! What LVM has on the node. Sizes are in bytes.

use super::naming::{GROUP_TAG, MANAGED_TAG};

/// From here on LVM refuses new volumes in a pool with little metadata space. It lets a larger pool go further, but
/// one whose metadata runs out needs repair, so all are held to this.
const METADATA_LIMIT_PERCENT: f64 = 75.0;

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    pub groups: Vec<Group>,
    pub physical: Vec<PhysicalVolume>,
    pub left_out: Vec<LeftOut>,
}

/// A physical volume that is on the node, but that LVM ignores. The text gives the cause and the cure.
#[derive(Clone, Debug, thiserror::Error)]
#[error("LVM's devices file leaves out {path}; add it with `lvmdevices --adddev {path}`")]
pub struct LeftOut {
    pub path: String,
    /// The name of its group, if it has one.
    pub group: String,
}

/// Why a thin pool takes no new volume.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum PoolDefect {
    #[error("the pool is out of data space")]
    DataFull,
    #[error("the pool's metadata is {0:.0}% full; grow it with `lvextend --poolmetadatasize`")]
    MetadataFull(f64),
    #[error("the pool's metadata is read-only")]
    ReadOnly,
    #[error("the pool's metadata needs repair")]
    NeedsRepair,
    #[error("the pool has failed")]
    Failed,
    #[error("a physical volume of the pool is missing")]
    Partial,
    #[error("the pool is not active")]
    Inactive,
}

#[derive(Clone, Debug, Default)]
pub struct Group {
    pub name: String,
    pub uuid: String,
    pub attributes: String,
    pub size: i64,
    pub free: i64,
    pub extent: i64,
    pub tags: Vec<String>,
    /// Without the hidden ones that make up a thin pool.
    pub volumes: Vec<LogicalVolume>,
}

#[derive(Clone, Debug, Default)]
pub struct PhysicalVolume {
    pub path: String,
    /// `major:minor`, which identifies the device under any of its names.
    pub number: String,
    pub uuid: String,
    pub group_uuid: String,
    /// Belongs to no group, not even one whose other disks are missing.
    pub is_unused: bool,
    pub size: i64,
    pub device_size: i64,
    /// The part of the device that LVM keeps for itself.
    pub overhead: i64,
    /// From lsblk, since LVM does not report it.
    pub sector_bytes: Option<i64>,
}

#[derive(Clone, Debug, Default)]
pub struct LogicalVolume {
    pub name: String,
    /// `lv_attr`: see lvs(8).
    pub attributes: String,
    pub size: i64,
    pub used: i64,
    /// How full the metadata of an active thin pool is.
    pub metadata_percent: f64,
    pub pool: String,
    pub origin: String,
    pub tags: Vec<String>,
}

impl Inventory {
    pub fn physical_in<'a>(&'a self, group: &'a Group) -> impl Iterator<Item = &'a PhysicalVolume> {
        self.physical.iter().filter(|physical| physical.group_uuid == group.uuid)
    }

    /// A disk of the group of this name that LVM ignores.
    pub fn left_out_of(&self, group: &str) -> Option<&LeftOut> {
        self.left_out.iter().find(|left_out| left_out.group == group)
    }
}

fn tag_value<'a>(tags: &'a [String], prefix: &str) -> Option<&'a str> {
    tags.iter().find_map(|tag| tag.strip_prefix(prefix))
}

fn attribute(attributes: &str, index: usize) -> char {
    attributes.chars().nth(index).unwrap_or('?')
}

impl Group {
    pub fn is_managed(&self) -> bool {
        self.tags.iter().any(|tag| tag == MANAGED_TAG)
    }

    pub fn owner(&self) -> Option<&str> {
        tag_value(&self.tags, GROUP_TAG)
    }

    /// LVM lists none of the volumes of such a group.
    pub fn is_exported(&self) -> bool {
        attribute(&self.attributes, 2) == 'x'
    }

    pub fn is_partial(&self) -> bool {
        attribute(&self.attributes, 3) == 'p'
    }

    pub fn is_shared(&self) -> bool {
        matches!(attribute(&self.attributes, 5), 's' | 'c')
    }

    pub fn volume(&self, name: &str) -> Option<&LogicalVolume> {
        self.volumes.iter().find(|volume| volume.name == name)
    }

    pub fn pools(&self) -> impl Iterator<Item = &LogicalVolume> {
        self.volumes.iter().filter(|volume| volume.is_pool())
    }

    pub fn allocated_in(&self, pool: &str) -> i64 {
        self.volumes
            .iter()
            .filter(|volume| volume.pool == pool)
            .fold(0, |sum, volume| sum.saturating_add(volume.size))
    }
}

impl LogicalVolume {
    pub fn is_pool(&self) -> bool {
        attribute(&self.attributes, 0) == 't'
    }

    pub fn is_thin(&self) -> bool {
        attribute(&self.attributes, 0) == 'V' || (self.is_origin() && !self.pool.is_empty())
    }

    pub fn is_thick(&self) -> bool {
        (attribute(&self.attributes, 0) == '-' || self.is_origin()) && self.pool.is_empty()
    }

    /// Has a copy-on-write snapshot, as a backup tool may take.
    fn is_origin(&self) -> bool {
        matches!(attribute(&self.attributes, 0), 'o' | 'O')
    }

    pub fn is_contiguous(&self) -> bool {
        matches!(attribute(&self.attributes, 2), 'c' | 'C')
    }

    pub fn is_active(&self) -> bool {
        attribute(&self.attributes, 4) == 'a'
    }

    pub fn is_open(&self) -> bool {
        attribute(&self.attributes, 5) == 'o'
    }

    /// It lies on a disk that is missing, or its thin pool does.
    pub fn is_partial(&self) -> bool {
        attribute(&self.attributes, 8) == 'p'
    }

    /// Whether a thin pool clears a block before it gives it to a volume.
    pub fn zeroes_new_blocks(&self) -> bool {
        attribute(&self.attributes, 7) == 'z'
    }

    /// Whole and inactive, though nobody marked it to be skipped at activation.
    pub fn awaits_activation(&self) -> bool {
        attribute(&self.attributes, 4) == '-' && attribute(&self.attributes, 9) != 'k' && !self.is_partial()
    }

    /// What is wrong with a thin pool.
    pub fn defect(&self) -> Option<PoolDefect> {
        match attribute(&self.attributes, 8) {
            'D' => Some(PoolDefect::DataFull),
            'M' => Some(PoolDefect::ReadOnly),
            'F' => Some(PoolDefect::Failed),
            'p' => Some(PoolDefect::Partial),
            _ if matches!(attribute(&self.attributes, 4), 'c' | 'C') => Some(PoolDefect::NeedsRepair),
            _ if !self.is_active() => Some(PoolDefect::Inactive),
            _ if self.metadata_percent >= METADATA_LIMIT_PERCENT => {
                Some(PoolDefect::MetadataFull(self.metadata_percent))
            }
            _ => None,
        }
    }

    pub fn tag(&self, prefix: &str) -> Option<&str> {
        tag_value(&self.tags, prefix)
    }
}
