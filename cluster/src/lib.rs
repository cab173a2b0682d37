//! Kubernetes resources and their translation into Headroom's facts.
//!
//! [`Drivers`] says which [`Kind`]s to read, and a kind cuts each object down to facts as it arrives, so that
//! no full object is kept. The objects come from watches, or from a file: see [`dump`].

#[doc(hidden)]
pub mod admission;
#[doc(hidden)]
pub mod adoption;
mod builtin;
#[doc(hidden)]
pub mod census;
#[doc(hidden)]
pub mod csi_class;
mod drivers;
pub mod dump;
mod error;
#[doc(hidden)]
pub mod escape;
#[doc(hidden)]
pub mod follow;
#[doc(hidden)]
pub mod go_syntax;
pub mod inquiry;
mod kind;
#[doc(hidden)]
pub mod label_query;
pub mod lenient;
mod metadata;
#[doc(hidden)]
pub mod names;
#[doc(hidden)]
pub mod pager;
mod provisioners;
pub mod quantity;
mod quota;
mod request_limits;
pub mod resources;
#[doc(hidden)]
pub mod scheduler;
mod selector;
mod shape;
mod storage_class;
pub mod text;
mod yaml;

pub use builtin::claim::CLAIMS;
pub use builtin::class::STORAGE_CLASSES;
pub use builtin::persistent_volume::PERSISTENT_VOLUMES;
pub use builtin::pod::{PODS, PodObject};
pub use drivers::deckhouse::pool_name;
pub use kind::{Kind, Necessity, Stage};
pub use metadata::Identity;
pub use provisioners::Drivers;

/// [`dump`], under the name of the command that writes one.
pub mod snapshot {
    pub use crate::dump::{Dump as Snapshot, Object, Unreadable};
}
