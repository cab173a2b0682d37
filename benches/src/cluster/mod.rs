//! The cluster that a service under test sees, and the ways of showing it to the service.

pub mod driver;
mod etcd;
mod kinds;
pub mod replay;
pub mod shape;
pub mod store;
