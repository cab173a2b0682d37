//! Discovery: from lsblk's rows to BlockDevice resources. Pure.

mod discovery;
pub mod labels;
pub mod lsblk;
pub mod selector;
mod sync;

pub use discovery::{Device, Survey};
pub use sync::{Write, synchronise};
