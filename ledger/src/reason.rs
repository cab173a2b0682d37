//! Why a node is refused.

use serde::{Deserialize, Serialize};

const MAX_MESSAGE_BYTES: usize = 500;

/// The kind of a refusal. `docs/rules.md` describes each under its [`Cause::code`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    NoSpace,
    SpaceOffered,
    VolumeTooLarge,
    ThinPoolUsage,
    NoPools,
    NoMatchingPool,
    ThinPoolMissing,
    PoolNotReady,
    PoolUnreadable,
    NodeDeleted,
    PinnedElsewhere,
    PinnedNodeGone,
    PinnedPoolGone,
    VolumeAffinity,
    AllowedTopologies,
    SourceElsewhere,
    SourceUnknown,
    AttachLimit,
    MissingLabel,
    OutsideZones,
    NoReplica,
    OutsideReplicaZone,
    ZoneTooSmall,
    TooFewZones,
    ClaimNotFound,
    ClaimDeleting,
    VolumeNotFound,
    InvalidClass,
    /// Headroom itself cannot answer safely.
    Unavailable,
}

impl Cause {
    pub const ALL: [Self; 29] = [
        Self::NoSpace,
        Self::SpaceOffered,
        Self::VolumeTooLarge,
        Self::ThinPoolUsage,
        Self::NoPools,
        Self::NoMatchingPool,
        Self::ThinPoolMissing,
        Self::PoolNotReady,
        Self::PoolUnreadable,
        Self::NodeDeleted,
        Self::PinnedElsewhere,
        Self::PinnedNodeGone,
        Self::PinnedPoolGone,
        Self::VolumeAffinity,
        Self::AllowedTopologies,
        Self::SourceElsewhere,
        Self::SourceUnknown,
        Self::AttachLimit,
        Self::MissingLabel,
        Self::OutsideZones,
        Self::NoReplica,
        Self::OutsideReplicaZone,
        Self::ZoneTooSmall,
        Self::TooFewZones,
        Self::ClaimNotFound,
        Self::ClaimDeleting,
        Self::VolumeNotFound,
        Self::InvalidClass,
        Self::Unavailable,
    ];

    /// The name in metrics, JSON and the manual.
    pub fn code(self) -> String {
        let mut code = String::new();
        for letter in format!("{self:?}").chars() {
            if letter.is_ascii_uppercase() && !code.is_empty() {
                code.push('-');
            }
            code.push(letter.to_ascii_lowercase());
        }
        code
    }

    /// Whether it is a finding about the node that evicting pods would not change. Evictions free attachment
    /// slots but no persistent space, and the last five causes say nothing about any node.
    pub fn is_unresolvable(self) -> bool {
        use Cause::*;
        !matches!(
            self,
            AttachLimit | ClaimNotFound | ClaimDeleting | VolumeNotFound | InvalidClass | Unavailable
        )
    }
}

/// A cause, and its text. The text names no node and no figure, because kube-scheduler groups the nodes in
/// its event by text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason {
    pub cause: Cause,
    pub message: String,
}

impl Reason {
    /// A message is repeated for each node, so one that quotes a long text from the cluster is cut short.
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        let mut message = message.into();
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            message.push_str("...");
        }
        Self { cause, message }
    }
}
