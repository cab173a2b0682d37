//! Black-box tests of the `headroom` binary, a module for each topic.
//!
//! They form one program so that they link once and share a control plane.

mod access;
mod admission_route;
mod agent;
mod backlog;
mod bursts;
mod certificates;
mod chart;
mod claims;
mod client;
mod commands;
mod debug_tool;
mod drivers;
mod escaping;
mod existing;
mod external_provisioner;
mod failover;
mod guard;
mod late;
mod lifecycle;
mod limits;
mod mailbox;
mod memory;
mod mock;
mod observing;
mod page;
mod pair;
mod placing;
mod preemption;
mod programs;
mod quotas;
mod refusals;
mod replicated;
mod resizes;
mod sample;
mod sandbox;
mod space;
mod store;
mod unreachable_leader;
mod upgrade;
mod veto;
mod waking;
mod watching;
mod wire;
mod yaml;
