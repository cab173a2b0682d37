//! `headroom csi` with all that it works with: a control plane, the extender, and the agent on a [`Guest`].

mod sidecars;

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use headroom_cluster::csi_class::DRIVER;
use serde_json::{Value, json};

use crate::agent::{self, AgentLaunch};
use crate::guest::Guest;
use crate::objects::{self, With, name_of};
use crate::{
    Client, Cluster, ControlPlane, GI, Headroom, Process, Scratch, eventually, free_port, headroom_command,
};
pub use sidecars::{PROGRAMS_VARIABLE, Sidecars, programs};

pub const NODE: &str = "worker";
pub const TOPOLOGY_KEY: &str = "lvm.headroom.dev/node";
/// The group `fast` is on the first, and `slow` on the second. LVM and the label `tier` name them alike.
pub const DISKS: [i64; 2] = [4 * GI, GI];
/// In `fast`. It takes volumes of 3Gi in all.
pub const THIN_POOL: &str = "pool";

#[derive(Clone, Copy)]
pub enum Part {
    Controller,
    Node,
}

/// One node with two groups, and both parts of the driver.
pub struct Rig {
    /// By [`Part`].
    parts: [Option<Process>; 2],
    kubeconfigs: [PathBuf; 2],
    pub agent: Process,
    agent_metrics: Client,
    pub headroom: Headroom,
    pub guest: Guest,
    pub guest_program: PathBuf,
    pub cluster: Cluster,
    pub plane: ControlPlane,
    pub scratch: Scratch,
}

impl Rig {
    /// The guest has the [`DISKS`], and `guest_program` is `lvm-guest`. The kubeconfigs are by [`Part`].
    pub async fn start(
        plane: ControlPlane,
        guest: Guest,
        guest_program: &Path,
        kubeconfigs: [PathBuf; 2],
    ) -> Result<Self> {
        let (cluster, scratch) = (plane.cluster().await?, Scratch::new()?);
        // What the kubelet writes when the driver registers.
        let drivers = json!([{"name": DRIVER, "nodeID": NODE, "topologyKeys": [TOPOLOGY_KEY]}]);
        let registration =
            objects::object("storage.k8s.io/v1", "CSINode", NODE).with(json!({"spec": {"drivers": drivers}}));
        let node = objects::node(NODE).with(json!({"metadata": {"labels": {TOPOLOGY_KEY: NODE}}}));
        cluster.create_all([node, registration]).await?;

        let agent_metrics = Client::plain(free_port()?);
        let launch = AgentLaunch {
            guest: &guest,
            guest_program,
            node: NODE,
            kubeconfig: plane.kubeconfig(),
            probe_port: free_port()?,
            metrics_port: agent_metrics.port(),
        };
        // No disk comes or goes, and a scan would hold up a volume.
        let agent =
            Process::spawn(launch.command()?.arg("--rescan-interval=1h"), &scratch.path().join("agent.log"))?;
        let config = json!({"namespace": "default", "drivers": [DRIVER]});
        let headroom = Headroom::on_cluster(plane.kubeconfig()).config(config).start().await?;
        let groups = [group("fast", 0, &[(THIN_POOL, "2Gi")]), group("slow", 1, &[])];
        for group in cluster.create_all(groups).await? {
            agent
                .until(&format!("{} is ready", name_of(&group)), async || {
                    let status = cluster.get(&group).await?["status"].take();
                    ensure!(
                        status["phase"] == "Ready" && status["configurationApplied"] == "True",
                        "it has {status}"
                    );
                    Ok(())
                })
                .await?;
        }
        headroom.until_pool(&format!("fast/{THIN_POOL}"), "available", 3 * GI).await?;

        let (parts, guest_program) = ([None, None], guest_program.into());
        let mut rig = Self {
            parts,
            kubeconfigs,
            agent,
            agent_metrics,
            headroom,
            guest,
            guest_program,
            cluster,
            plane,
            scratch,
        };
        rig.restart(Part::Controller).await?;
        rig.restart(Part::Node).await?;
        Ok(rig)
    }

    pub fn socket(&self, part: Part) -> PathBuf {
        self.scratch.path().join(["controller.sock", "node.sock"][part as usize])
    }

    /// Ends a part with SIGKILL.
    pub fn kill(&mut self, part: Part) {
        self.parts[part as usize] = None;
    }

    /// Kills a part if it runs, and starts it. The only place where one is started.
    pub async fn restart(&mut self, part: Part) -> Result<()> {
        self.kill(part);
        let socket = self.socket(part);
        let process = Process::spawn(&mut self.command(part)?, &socket.with_extension("log"))?;
        process.until("the driver listens", async || Ok(UnixStream::connect(&socket)?)).await?;
        self.parts[part as usize] = Some(process);
        Ok(())
    }

    /// A node always has the guest's prefix, as without one mkfs would run on this machine.
    fn command(&self, part: Part) -> Result<Command> {
        let mut command = headroom_command()?;
        command
            .args(["csi", "--endpoint"])
            .arg(self.socket(part))
            .env("KUBECONFIG", &self.kubeconfigs[part as usize]);
        match part {
            Part::Node => {
                command.args(["--node", NODE, "--command-prefix", &self.guest.prefix(&self.guest_program)])
            }
            Part::Controller => command
                .args(["--controller", "--url", &self.headroom.url(), "--certificate-authority"])
                .arg(self.headroom.ca_file()),
        };
        Ok(command)
    }

    /// The end of each part's log, and of the agent's.
    pub fn logs(&self) -> String {
        let processes = self.parts.iter().flatten().chain([&self.agent]);
        processes.map(|process| process.tail(25)).collect::<Vec<_>>().join("\n---\n")
    }

    /// How many scans the agent has ended.
    pub async fn scans(&self) -> Result<u64> {
        let metrics = self.agent_metrics.get("/metrics").await?.ok()?;
        let series = metrics.lines().filter(|line| line.contains(r#"kind="scan""#));
        Ok(series.filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok()).sum())
    }

    /// What LVM has besides the thin pool, as `GROUP/VOLUME BYTES`.
    pub async fn volumes(&self) -> Result<Vec<String>> {
        let lvs = "lvs -o lv_full_name,lv_size -S 'segtype != thin-pool' --noheadings --units b --nosuffix --separator ' '";
        Ok(self.guest.sh(lvs).await?.lines().map(|line| line.trim().to_owned()).collect())
    }

    /// Waits for an event of a claim in `default` that contains `text`.
    pub async fn until_told(&self, claim: &str, text: &str) -> Result<()> {
        eventually(&format!("{claim} has an event with {text:?}"), async || {
            let mut events = self.cluster.list("v1", "Event", Some("default")).await?;
            events.retain(|event| {
                event["involvedObject"]["kind"] == "PersistentVolumeClaim"
                    && event["involvedObject"]["name"] == claim
            });
            let messages: Vec<_> = events.iter().filter_map(|event| event["message"].as_str()).collect();
            ensure!(messages.iter().any(|message| message.contains(text)), "it has {messages:?}");
            Ok(())
        })
        .await
    }
}

fn group(name: &str, disk: usize, pools: &[(&str, &str)]) -> Value {
    let metadata = json!({"name": name, "labels": {"tier": name}});
    agent::group(NODE, &[disk], pools)
        .with(json!({"metadata": metadata, "spec": {"actualVGNameOnTheNode": name}}))
}

/// A class of the driver that waits for the first consumer.
pub fn class(name: &str, parameters: Value) -> Value {
    objects::class(name, DRIVER, parameters)
}

/// The patch that makes a class bind at once.
pub fn immediate() -> Value {
    json!({"volumeBindingMode": "Immediate"})
}
