//! The storage drivers that the stand-in can play.

use crate::objects::{GI, LOCAL_DRIVER, MI};

const EXTENT: i64 = 4 * MI;

/// The driver that a `Provisioner` stands in for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// Thick volumes, in an LVMVolumeGroup that is named like its node.
    Deckhouse,
    /// The device class `ssd`, which is also the default.
    TopoLvm,
    /// The volume group `data`.
    OpenEbs,
    /// A driver that publishes nothing but CSIStorageCapacity.
    Capacity,
}

impl Driver {
    /// The name by which a StorageClass asks for this driver.
    pub fn provisioner(self) -> &'static str {
        match self {
            Self::Deckhouse => LOCAL_DRIVER,
            Self::TopoLvm => "topolvm.io",
            Self::OpenEbs => "local.csi.openebs.io",
            Self::Capacity => "capacity.csi.example.com",
        }
    }

    /// What a volume of `requested` bytes takes on disk.
    pub(super) fn rounded(self, requested: i64) -> i64 {
        let unit = if self == Self::OpenEbs && requested > GI { GI } else { EXTENT };
        (requested + unit - 1) / unit * unit
    }
}
