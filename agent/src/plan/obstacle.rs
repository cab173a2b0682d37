//! Why a volume or a snapshot cannot go ahead, in the words of its status.

use std::fmt::Display;

use headroom_cluster::resources::NO_SPACE_REASON;

use crate::lvm::{LogicalVolume, PoolDefect};

/// Why a volume or a snapshot cannot go ahead.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// It waits for another resource.
    Waiting(String),
    /// Its spec cannot be carried out as things are.
    Invalid(String),
    NoSpace {
        needed: i64,
        free: i64,
    },
    /// Its thin pool's data or metadata has filled up, whatever the allocation limit allows.
    PoolFull(PoolDefect),
    /// It was created once, and LVM no longer has it. A blank one in its place would hide the loss.
    Gone,
}

impl Obstacle {
    pub fn waiting(cause: impl Display) -> Self {
        Self::Waiting(cause.to_string())
    }

    pub fn invalid(cause: impl Display) -> Self {
        Self::Invalid(cause.to_string())
    }

    /// The text for `status.reason`.
    pub fn reason(&self) -> &str {
        match self {
            Self::Waiting(text) | Self::Invalid(text) => text,
            Self::NoSpace { .. } | Self::PoolFull(_) => NO_SPACE_REASON,
            Self::Gone => {
                "the logical volume has disappeared from the node; restore it, or delete this resource"
            }
        }
    }

    /// The text for the Ready condition.
    pub fn message(&self) -> String {
        match self {
            Self::NoSpace { needed, free } => {
                let [needed, free] = [*needed, *free].map(crate::size::format);
                format!("{}: {needed} is needed and {free} is free", self.reason())
            }
            Self::PoolFull(defect) => format!("{}: {defect}", self.reason()),
            _ => self.reason().to_owned(),
        }
    }
}

pub(super) fn check_space(needed: i64, free: i64) -> Result<(), Obstacle> {
    if needed <= free { Ok(()) } else { Err(Obstacle::NoSpace { needed, free }) }
}

/// Other defects are left to LVM, which may yet cope with them, and says best what they are.
pub(super) fn check_not_full(pool: &LogicalVolume) -> Result<(), Obstacle> {
    match pool.defect() {
        Some(defect @ (PoolDefect::DataFull | PoolDefect::MetadataFull(_))) => {
            Err(Obstacle::PoolFull(defect))
        }
        _ => Ok(()),
    }
}

pub(super) fn check_whole(volume: &LogicalVolume) -> Result<(), Obstacle> {
    match volume.is_partial() {
        true => Err(Obstacle::invalid("the logical volume lies on a disk that is missing")),
        false => Ok(()),
    }
}
