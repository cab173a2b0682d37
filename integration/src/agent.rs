//! `headroom agent` on the disks of a [`Guest`].

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::guest::Guest;
use crate::objects::{self, DECKHOUSE_API, With};
use crate::service::headroom_command;

/// The label with a BlockDevice's serial number.
pub const SERIAL: &str = "status.blockdevice.storage.deckhouse.io/serial";

/// How to start an agent. It takes a guest, as without one LVM would run on this machine's own disks.
pub struct AgentLaunch<'a> {
    pub guest: &'a Guest,
    /// The path of `lvm-guest`.
    pub guest_program: &'a Path,
    pub node: &'a str,
    pub kubeconfig: &'a Path,
    pub probe_port: u16,
    pub metrics_port: u16,
}

impl AgentLaunch<'_> {
    pub fn command(&self) -> Result<Command> {
        let prefix = self.guest.prefix(self.guest_program);
        ensure!(!prefix.trim().is_empty(), "without a prefix, LVM would run on this machine's own disks");
        let mut command = headroom_command()?;
        command.args(["agent", "--node", self.node, "--command-prefix", &prefix]);
        command.env("KUBECONFIG", self.kubeconfig);
        command.env("HEALTH_PROBE_BIND_ADDRESS", format!("127.0.0.1:{}", self.probe_port));
        command.env("METRICS_PORT", format!("127.0.0.1:{}", self.metrics_port));
        Ok(command)
    }
}

/// An LVMVolumeGroup for the agent to make on the disks of these numbers, with pools as `(name, size)`.
/// It is named like its node, and LVM knows it as `vg`.
pub fn group(node: &str, disks: &[usize], pools: &[(&str, &str)]) -> Value {
    let pools: Vec<_> = pools.iter().map(|(name, size)| json!({"name": name, "size": size})).collect();
    let spec = json!({"type": "Local", "local": {"nodeName": node}, "actualVGNameOnTheNode": "vg", "thinPools": pools});
    objects::object(DECKHOUSE_API, "LVMVolumeGroup", node).with(json!({"spec": spec})).with(selecting(disks))
}

/// The patch that gives a group the disks of these numbers.
pub fn selecting(disks: &[usize]) -> Value {
    let serials: Vec<_> = disks.iter().map(|disk| format!("disk{disk}")).collect();
    json!({"spec": {"blockDeviceSelector": {"matchExpressions": [{"key": SERIAL, "operator": "In", "values": serials}]}}})
}
