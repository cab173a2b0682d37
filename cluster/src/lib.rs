//! Kubernetes resources and their translation into Headroom's facts.
//!
//! [`Drivers`] says which [`Kind`]s to read, and a kind cuts each object down to facts as it arrives, so that
//! no full object is kept.

mod builtin;
mod drivers;
pub mod inquiry;
mod kind;
pub mod lenient;
mod metadata;
#[doc(hidden)]
pub mod names;
#[doc(hidden)]
pub mod pager;
pub mod quantity;
pub mod resources;
mod selector;
pub mod snapshot;
pub mod text;

pub use builtin::{CLAIMS, PERSISTENT_VOLUMES, PODS, PodObject, STORAGE_CLASSES};
pub use drivers::{Drivers, pool_name};
pub use kind::{Kind, Necessity, Stage};
pub use metadata::Identity;
