//! The cluster that a service under test sees, and the ways of showing it to the service.

mod etcd;
pub mod kinds;
mod pacing;
pub mod replay;
pub mod shape;
pub mod store;
pub mod writer;
