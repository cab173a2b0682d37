//! The storage drivers. Each module turns its own resources and class parameters into the same facts.

pub(crate) mod capacity;
pub(crate) mod deckhouse;
mod drbd;
mod headroom;
mod openebs;
mod pools_and_volumes;
pub(crate) mod registry;
mod replicated;
mod space_factor;
mod topolvm;
