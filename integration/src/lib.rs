//! The sandbox: a real control plane on loopback, and the real `headroom` binary to run against it.
//!
//! A test takes a [`Scene`] on a [`ControlPlane`], creates [`objects`] in it, and starts a
//! [`Headroom`], a [`Scheduler`] and a [`Provisioner`]. Each stops when it is dropped.

#[doc(hidden)]
pub mod agent;
mod calls;
mod cluster;
mod control_plane;
#[doc(hidden)]
pub mod csi;
pub mod definitions;
#[doc(hidden)]
pub mod full_size;
mod guard;
pub mod guest;
mod https;
#[doc(hidden)]
pub mod node;
pub mod objects;
mod pki;
mod ports;
mod process;
mod programs;
mod provisioner;
mod relay;
mod scene;
mod scheduler;
mod service;
mod wait;

pub use calls::{Verdict, extender_args, reservation};
pub use cluster::Cluster;
pub use control_plane::ControlPlane;
pub use https::{Client, Connection, Response};
pub use objects::{GI, MI, With};
pub use pki::{Authority, Identity};
pub use ports::free_port;
pub use process::{Process, Scratch, Signal};
pub use programs::{Programs, ReleaseHosts, program};
pub use provisioner::{Delays, Disk, Driver, Overflow, Provisioner};
#[doc(hidden)]
pub use provisioner::{Installation, ObjectStore, Site};
pub use relay::Relay;
pub use scene::Scene;
pub use scheduler::Scheduler;
pub use service::{Headroom, Launch, headroom_binary, headroom_command};
pub use wait::{eventually, heavy_turn, throughout, within};
