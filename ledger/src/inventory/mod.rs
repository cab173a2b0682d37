//! The owner of the facts: what the cluster was last seen to contain. It knows nothing of space or of holds.
//!
//! Each kind has a table of its own. [`Inventory`] keeps them consistent with each other, and answers the
//! questions that need several.

pub(crate) mod attachments;
pub(crate) mod bindable;
pub(crate) mod choice;
pub(crate) mod claims;
pub(crate) mod classes;
pub(crate) mod direct_reads;
mod excerpt;
pub(crate) mod layouts;
pub(crate) mod nodes;
pub(crate) mod numbering;
pub(crate) mod persistent_volumes;
pub(crate) mod reports;
mod selector_index;
pub(crate) mod snapshots;
pub(crate) mod stock;
mod tables;
pub(crate) mod volumes;

pub(crate) use self::excerpt::MAX_SOURCE_STEPS;
pub(crate) use self::tables::Inventory;
