//! Why a pass failed, and why the agent is not ready.

use crate::cluster::ApiError;
use crate::lvm::{CommandError, InvalidName};
use crate::plan::cleanup::NoRoomToErase;
use crate::plan::ownership::HasDependant;
use crate::plan::view::GroupError;

/// The pass is tried again later.
#[derive(Debug, thiserror::Error)]
pub(super) enum PassError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Command(#[from] CommandError),
    #[error("{0} succeeded, but LVM shows no change")]
    NoEffect(&'static str),
    #[error(transparent)]
    Name(#[from] InvalidName),
    #[error(transparent)]
    Group(#[from] GroupError),
    #[error(transparent)]
    HasDependant(#[from] HasDependant),
    #[error(transparent)]
    NoRoomToErase(#[from] NoRoomToErase),
    #[error("the volume is in use, so it is not erased yet")]
    VolumeInUse,
    #[error("the volume is no longer listed")]
    VolumeUnlisted,
    #[error("{path} holds a signature of type {signature}; if its data is not needed, erase it with wipefs")]
    DeviceNotBlank { path: String, signature: String },
}

pub(super) type Pass<T = ()> = Result<T, PassError>;

/// What `/readyz` answers while the agent cannot do its work.
#[derive(Clone, Debug, thiserror::Error)]
pub enum NotReady {
    #[error("waiting for the list of {0}")]
    Listing(&'static str),
    #[error("waiting for the first scan")]
    FirstScan,
    #[error(transparent)]
    ScanFailed(CommandError),
}
