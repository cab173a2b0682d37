//! Decisions: given the resources and what LVM last reported, the next command or the reason for none.
//!
//! Each plan is one step. The pass runs it, reads LVM again and asks again, so a pass that starts after a
//! crash is no different from any other.

pub mod cleanup;
pub mod group;
pub mod group_status;
pub mod obstacle;
pub mod ownership;
mod pools;
pub mod set;
pub mod snapshot;
pub mod snapshot_place;
pub mod view;
pub mod volume;
pub mod zeroing;
