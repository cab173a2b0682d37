//! A cluster of one real node: a QEMU guest with systemd, udev, LVM, containerd, a kubelet and kube-proxy.
//!
//! The control plane runs on this machine's loopback. It reaches the kubelet, but no pod.

mod images;
mod machine;
mod settings;
mod system;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::control_plane::ControlPlane;
use crate::guest::image::output;
use crate::objects::{self, With};
use crate::process::{Process, Scratch};
use crate::programs::program;
pub use images::image_values;
pub use machine::{DISKS, Machine};

/// The Node's name.
pub const NODE: &str = "worker-1";
/// QEMU's own choice for a guest.
const NODE_ADDRESS: &str = "10.0.2.15";
/// Where the guest finds the API server.
const API_ADDRESS: &str = "10.0.2.100";
/// For any one wait. An emulated node on a busy machine is that slow.
pub const PATIENCE: Duration = Duration::from_secs(20 * 60);

/// The running cluster. All of it ends when it is dropped.
pub struct RealNode {
    /// The guest.
    pub machine: Machine,
    _controllers: [Process; 2],
    /// etcd and the API server, with no CRDs.
    pub plane: ControlPlane,
    _scratch: Scratch,
}

impl RealNode {
    /// Returns once the node is Ready. It has an image for each of `programs`, which are names and paths.
    pub async fn start(programs: &[(&str, &Path)]) -> Result<Self> {
        let flags = [
            "--authorization-mode=Node",
            "--kubelet-preferred-address-types=ExternalIP",
            "--kubelet-client-certificate=tls.crt",
            "--kubelet-client-key=tls.key",
        ];
        let plane = ControlPlane::launch(flags.map(String::from).into()).await?;
        introduce(&plane).await?;
        let scratch = Scratch::new()?;
        let controllers = start_controllers(&plane, scratch.path())?;
        let machine = Machine::assemble(&plane, programs)?;
        let mut node = Self { machine, _controllers: controllers, plane, _scratch: scratch };
        node.machine.boot().await?;
        node.until_ready().await?;
        Ok(node)
    }

    /// Waits until the kubelet of this boot has reported the node as Ready.
    pub async fn until_ready(&self) -> Result<()> {
        let cluster = self.plane.cluster().await?;
        let boot = patiently("the node answers", async || {
            self.machine.sh("cat /proc/sys/kernel/random/boot_id").await
        });
        let boot = boot.await?;
        patiently("the node is Ready", async || {
            let status = cluster.get(&objects::object("v1", "Node", NODE)).await?["status"].take();
            ensure!(status["nodeInfo"]["bootID"] == boot.trim(), "the kubelet has not reported");
            let mut conditions = status["conditions"].as_array().into_iter().flatten();
            ensure!(conditions.any(|it| it["type"] == "Ready" && it["status"] == "True"), "{status}");
            Ok(())
        })
        .await
    }

    /// Runs `kubectl` or `helm` on this cluster, and returns its output.
    pub fn run(&self, name: &str, args: &[&str]) -> Result<String> {
        output(self.plane.command(name)?.args(args))
    }

    /// Lets pods find the Services that exist now by their names.
    pub async fn publish_services(&self) -> Result<()> {
        let line = r#"{.spec.clusterIP} {.metadata.name}.{.metadata.namespace}.svc.cluster.local{"\n"}"#;
        let hosts = self.run(
            "kubectl",
            &["get", "services", "-A", &format!("-ojsonpath={{range .items[*]}}{line}{{end}}")],
        )?;
        self.machine.sh(&format!("echo '{hosts}' >{}/services", settings::HOSTS_FOLDER)).await.map(drop)
    }
}

/// Tells the API server and the node how to reach each other.
async fn introduce(plane: &ControlPlane) -> Result<()> {
    let addresses = json!([{"type": "InternalIP", "address": NODE_ADDRESS}, {"type": "ExternalIP", "address": "127.0.0.1"}]);
    let node = objects::object("v1", "Node", NODE).with(json!({"status": {"addresses": addresses}}));
    let endpoints = objects::namespaced("discovery.k8s.io/v1", "EndpointSlice", "default", "through-qemu")
        .with(json!({
            "metadata": {"labels": {"kubernetes.io/service-name": "kubernetes"}},
            "addressType": "IPv4",
            "endpoints": [{"addresses": [API_ADDRESS]}],
            "ports": [{"name": "https", "port": plane.port()}],
        }));
    plane.cluster().await?.create_all([node, endpoints]).await.map(drop)
}

fn start_controllers(plane: &ControlPlane, folder: &Path) -> Result<[Process; 2]> {
    let start = |name: &str, flags: &[&str]| {
        let mut command = Command::new(program(name)?);
        command.current_dir(folder).arg("--kubeconfig").arg(plane.kubeconfig());
        command.args(["--secure-port=0", "--leader-elect=false"]).args(flags);
        Process::spawn(&mut command, &folder.join(format!("{name}.log")))
    };
    let ca = format!("--root-ca-file={}", plane.ca_file().display());
    // A node that is slow or rebooting must not lose its pods.
    let manager = [&ca, "--node-monitor-grace-period=1h", "--flex-volume-plugin-dir=flex"];
    Ok([start("kube-controller-manager", &manager)?, start("kube-scheduler", &[])?])
}

/// Retries `check` for [`PATIENCE`], seldom enough to leave the cores to the guest.
pub async fn patiently<T>(what: &str, mut check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match check().await {
            Err(_) if Instant::now() < deadline => tokio::time::sleep(Duration::from_secs(3)).await,
            outcome => return outcome.with_context(|| format!("not within {PATIENCE:?}: {what}")),
        }
    }
}

/// `tar`, to pack files of `folder` as root's.
fn tar(folder: &Path, archive: &Path) -> Command {
    let mut command = Command::new("tar");
    command
        .current_dir(folder)
        .args(["--create", "--owner=0", "--group=0", "--mode=go+rX", "--file"])
        .arg(archive);
    command
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(openssl::sha::sha256(bytes))
}
