//! Why a volume or a snapshot cannot go ahead, in the words of its status.

use std::fmt::Display;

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
            Self::NoSpace { .. } => "not enough space",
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
            _ => self.reason().to_owned(),
        }
    }
}

pub(super) fn check_space(needed: i64, free: i64) -> Result<(), Obstacle> {
    if needed <= free { Ok(()) } else { Err(Obstacle::NoSpace { needed, free }) }
}
