//! How a feed fails, and what follows from each failure.

use actix::MailboxError;
use headroom_cluster::Kind;

use super::actor::LineError;
use crate::api_error::ApiError;

const GONE: u16 = 410;

/// Why events have stopped coming.
#[derive(Debug, thiserror::Error)]
pub(super) enum FeedError {
    #[error(transparent)]
    List(ApiError),
    #[error(transparent)]
    Watch(ApiError),
    #[error(transparent)]
    Connection(std::io::Error),
    #[error(transparent)]
    Line(#[from] LineError),
    #[error("it went silent")]
    Silent,
    #[error("its versions went back, as they do when etcd is restored")]
    WentBack,
    #[error(transparent)]
    Stopping(#[from] MailboxError),
}

impl FeedError {
    pub fn is_denial(&self) -> bool {
        matches!(self, Self::List(error) | Self::Watch(error) if error.is_denial())
    }

    /// Whether the cluster has no such kind.
    pub fn is_absence(&self) -> bool {
        matches!(self, Self::List(ApiError::NotFound) | Self::Watch(ApiError::NotFound))
    }

    /// Whether a watch from the last version cannot make up for what was missed.
    pub fn needs_list(&self) -> bool {
        match self {
            Self::Line(LineError::FromServer(status)) | Self::Watch(ApiError::Refused(status)) => {
                status.code == GONE
            }
            Self::Line(LineError::Malformed(_))
            | Self::List(ApiError::NotFound)
            | Self::Watch(ApiError::NotFound)
            | Self::WentBack => true,
            _ => false,
        }
    }

    /// What failed, with the cure if one is known.
    pub fn problem(&self, kind: &Kind) -> String {
        let verb = if matches!(self, Self::List(_)) { "list" } else { "watch" };
        let (resource, name) = (kind.resource(), kind.name);
        match self {
            Self::List(ApiError::Forbidden(_)) | Self::Watch(ApiError::Forbidden(_)) => {
                format!("{name} is forbidden: grant `{verb}` on {resource}")
            }
            Self::List(ApiError::NotFound) | Self::Watch(ApiError::NotFound) => {
                format!("{name} has no CRD: install {resource}, or take its driver out of `drivers`")
            }
            _ => format!("cannot {verb} {resource}: {self}"),
        }
    }
}
