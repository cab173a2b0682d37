//! Kubernetes resources and their translation into Headroom's facts.

pub mod quantity;
pub mod resources;
