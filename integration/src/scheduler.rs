//! A real kube-scheduler.

use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use crate::control_plane::ControlPlane;
use crate::https::Client;
use crate::objects::With;
use crate::pki::Authority;
use crate::ports::free_port;
use crate::process::{Process, Scratch};
use crate::programs::program;

/// A scheduler for the pods that ask for it by name, so that many can share a control plane.
pub struct Scheduler {
    /// For signals and the log.
    pub process: Process,
    /// Reaches the scheduler's `/metrics`.
    pub client: Client,
    _scratch: Scratch,
}

impl Scheduler {
    /// Starts a scheduler and waits until it has read the cluster. `settings` is merged into its
    /// KubeSchedulerConfiguration, such as `{"extenders": [headroom.extender()]}`.
    pub async fn start(plane: &ControlPlane, name: &str, settings: Value) -> Result<Self> {
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": false},
            "clientConnection": {"kubeconfig": plane.kubeconfig(), "qps": 5000, "burst": 5000},
            "percentageOfNodesToScore": 100,
            "profiles": [{"schedulerName": name}],
        });
        let (scratch, authority, port) = (Scratch::new()?, Authority::new()?, free_port()?);
        authority.write_secret(&authority.loopback()?, scratch.path())?;
        scratch.write("config.json", config.with(settings).to_string())?;

        let mut command = Command::new(program("kube-scheduler")?);
        command.current_dir(scratch.path()).args([
            "--config=config.json",
            "--bind-address=127.0.0.1",
            &format!("--secure-port={port}"),
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--authorization-always-allow-paths=/readyz,/metrics",
        ]);
        let process = Process::spawn(&mut command, &scratch.path().join("kube-scheduler.log"))?;
        let client = Client::tls(port, &authority, None)?;
        process.until("the scheduler is ready", async || client.get("/readyz").await?.ok()).await?;
        Ok(Self { process, client, _scratch: scratch })
    }
}
