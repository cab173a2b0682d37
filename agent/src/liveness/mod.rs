//! Noticing that an agent is gone, though it had no chance to say so.
//!
//! Each agent renews a Lease, and names it in its groups' AgentReady condition. The extender marks a group NotReady
//! once that Lease has lapsed or been deleted, which every reader of the group then sees. The heartbeat is not in
//! the group itself, since every agent watches all groups.

mod heartbeat;
mod overseer;
mod terms;

pub use heartbeat::Heartbeat;
pub use overseer::oversee_agents;

/// Every agent's Lease has this label.
const LEASE_LABEL: &str = "lvm.headroom.dev/agent";
