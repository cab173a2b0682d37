//! A node for one test: a guest with disks, and the agent that manages them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use headroom_cluster::quantity;
use headroom_integration::agent::{self, AgentLaunch};
use headroom_integration::guest::{self, Guest};
use headroom_integration::objects::{self, DECKHOUSE_API, name_of};
use headroom_integration::{
    Client, ControlPlane, Process, Scene, Scratch, Signal, With, definitions, eventually, free_port,
    heavy_turn,
};
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell, SemaphorePermit};

pub const MANAGED: &str = "storage.deckhouse.io/enabled=true";
/// The LVM commands that change something.
pub const CHANGES: [&str; 11] = [
    "vgcreate", "vgextend", "vgchange", "vgremove", "pvresize", "pvremove", "lvcreate", "lvextend",
    "lvchange", "lvremove", "lvrename",
];

/// A change to a filter makes every test's agent scan. A test that cannot bear that takes turns with those that cause it.
pub static FILTERS: Mutex<()> = Mutex::const_new(());

pub struct Node {
    pub scene: Scene<'static>,
    pub guest: Guest,
    /// Also the name of the test's first LVMVolumeGroup, which LVM knows as `vg`.
    pub name: String,
    pub kubeconfig: PathBuf,
    pub probes: Client,
    pub metrics: Client,
    agent: Option<Process>,
    scratch: Scratch,
    _turn: SemaphorePermit<'static>,
}

/// Not the common control plane: an agent would take up the other tests' made-up volumes.
async fn plane() -> Result<&'static (ControlPlane, PathBuf)> {
    static PLANE: OnceCell<Result<(ControlPlane, PathBuf)>> = OnceCell::const_new();
    let start = async || {
        let plane = ControlPlane::start().await?;
        let kubeconfig = plane.restricted_user("agent", "default", &chart_rules(&plane, "agent")?).await?;
        Ok((plane, kubeconfig))
    };
    PLANE.get_or_init(start).await.as_ref().map_err(|error| anyhow!("{error:#}"))
}

/// The rules of all the roles that the chart gives a component.
pub fn chart_rules(plane: &ControlPlane, component: &str) -> Result<Vec<Value>> {
    let mut helm = plane.command("helm")?;
    helm.args(["template", concat!(env!("CARGO_MANIFEST_DIR"), "/../chart"), "--set=agent.enabled=true"]);
    let rendered = helm.arg(format!("--show-only=templates/{component}/rbac.yaml")).output()?;
    ensure!(rendered.status.success(), "{}", String::from_utf8_lossy(&rendered.stderr));
    let documents = definitions::parse_yaml(str::from_utf8(&rendered.stdout)?)?;
    Ok(documents.iter().filter_map(|document| document["rules"].as_array()).flatten().cloned().collect())
}

impl Node {
    /// Boots the guest, without an agent yet. `None` where there can be no guest, except in CI.
    pub async fn boot(test: &str, disks: &[i64]) -> Result<Option<Self>> {
        Self::boot_with_4kn(test, disks, &[]).await
    }

    /// The same, where the disks of these numbers have sectors of 4096 bytes.
    pub async fn boot_with_4kn(test: &str, disks: &[i64], numbers: &[usize]) -> Result<Option<Self>> {
        if !guest::is_available_to(&format!("the agent test {test:?}"))? {
            return Ok(None);
        }
        let turn = heavy_turn().await;
        let ((plane, kubeconfig), guest) = tokio::try_join!(plane(), Guest::boot_with_4kn(disks, numbers))?;
        let scene = Scene::on(plane, test).await?;
        let name = scene.add_nodes(1).await?.remove(0);
        let (probes, metrics) = (Client::plain(free_port()?), Client::plain(free_port()?));
        let (kubeconfig, scratch) = (kubeconfig.clone(), Scratch::new()?);
        Ok(Some(Self { scene, guest, name, kubeconfig, probes, metrics, agent: None, scratch, _turn: turn }))
    }

    /// Kills the agent if there is one, and starts another. The only place where a test starts one.
    pub fn spawn(&mut self, flags: &[&str]) -> Result<()> {
        self.kill();
        let launch = AgentLaunch {
            guest: &self.guest,
            guest_program: Path::new(env!("CARGO_BIN_EXE_lvm-guest")),
            node: &self.name,
            kubeconfig: &self.kubeconfig,
            probe_port: self.probes.port(),
            metrics_port: self.metrics.port(),
        };
        let mut command = launch.command()?;
        command.args(flags);
        self.agent = Some(Process::spawn(&mut command, &self.scratch.path().join("agent.log"))?);
        Ok(())
    }

    /// The same, and waits until it is ready.
    pub async fn start(&mut self, flags: &[&str]) -> Result<()> {
        self.spawn(flags)?;
        let ready = async || self.probes.get("/readyz").await?.ok().map(drop);
        self.agent()?.until("the agent is ready", ready).await
    }

    pub fn agent(&self) -> Result<&Process> {
        self.agent.as_ref().context("no agent runs")
    }

    pub fn kill(&mut self) {
        self.agent = None;
    }

    pub async fn terminate(&self) -> Result<()> {
        self.agent()?.signal(Signal::Terminate)?;
        ensure!(self.agent()?.exited().await?.success(), "the agent failed as it stopped");
        Ok(())
    }

    /// Builds the group `vg` on the disks of these numbers, with pools as `(name, size)`.
    pub fn group(&self, disks: &[usize], pools: &[(&str, &str)]) -> Value {
        agent::group(&self.name, disks, pools)
    }

    /// Builds a volume that LVM knows as `name`: thin in `pool`, or thick if that is empty.
    pub fn volume(&self, name: &str, pool: &str, size: &str) -> Value {
        let place = if pool.is_empty() { self.name.clone() } else { format!("{}/{pool}", self.name) };
        objects::logical_volume(&self.scene.named(name), &place, 0)
            .with(json!({"spec": {"actualLVNameOnTheNode": name, "size": size}}))
    }

    pub fn snapshot(&self, name: &str, source: &Value) -> Value {
        let spec = json!({"actualSnapshotNameOnTheNode": name, "lvmLogicalVolumeName": name_of(source)});
        objects::object(DECKHOUSE_API, "LVMLogicalVolumeSnapshot", &self.scene.named(name))
            .with(json!({"spec": spec}))
    }

    /// Creates an object, and waits until it is Ready.
    pub async fn make(&self, object: Value) -> Result<Value> {
        self.scene.cluster.create(&object).await?;
        self.until_condition(&object, "Ready", "True", "").await
    }

    /// Has the agent scan, and go over this group and its volumes.
    pub async fn trigger(&self, group: &Value) -> Result<()> {
        let label = json!({"metadata": {"labels": {"storage.deckhouse.io/update-trigger": "1"}}});
        self.scene.cluster.patch(group, label).await.map(drop)
    }

    /// Waits until the object's status has these fields, and perhaps more.
    pub async fn until(&self, object: &Value, status: Value) -> Result<Value> {
        eventually(&format!("{} has {status}", name_of(object)), async || {
            let found = self.scene.cluster.get(object).await?;
            ensure!(contains(&found["status"], &status), "it has {}", found["status"]);
            Ok(found)
        })
        .await
    }

    /// Waits for a condition about the present spec, with `text` in its reason or message.
    pub async fn until_condition(
        &self,
        object: &Value,
        type_: &str,
        status: &str,
        text: &str,
    ) -> Result<Value> {
        eventually(&format!("{}'s {type_} is {status} with {text:?}", name_of(object)), async || {
            let found = self.scene.cluster.get(object).await?;
            let condition = condition(&found, type_);
            let is_current = condition["observedGeneration"] == found["metadata"]["generation"];
            let said = format!("{} {}", condition["reason"], condition["message"]);
            ensure!(
                is_current && condition["status"] == status && said.contains(text),
                "it has {}",
                found["status"]
            );
            Ok(found)
        })
        .await
    }

    pub async fn until_gone(&self, object: &Value) -> Result<()> {
        eventually(&format!("{} is gone", name_of(object)), async || {
            match self.scene.cluster.find(object).await? {
                Some(found) => Err(anyhow!("it has {}", found["status"])),
                None => Ok(()),
            }
        })
        .await
    }

    pub async fn remove(&self, object: &Value) -> Result<()> {
        self.scene.cluster.delete(object).await?;
        self.until_gone(object).await
    }

    /// Waits until the node's BlockDevices are these `PATH REASON`s, and returns them in that order.
    pub async fn until_devices(&self, expected: &[&str]) -> Result<Vec<Value>> {
        eventually(&format!("the devices are {expected:?}"), async || {
            let mut devices = self.scene.cluster.list(DECKHOUSE_API, "BlockDevice", None).await?;
            devices.retain(|device| device["status"]["nodeName"] == self.name);
            let describe = |device: &Value| {
                format!(
                    "{} {}",
                    text(&device["status"]["path"]),
                    text(&condition(device, "Consumable")["reason"])
                )
            };
            devices.sort_by_key(describe);
            let found: Vec<_> = devices.iter().map(describe).collect();
            ensure!(found == expected, "they are {found:?}");
            Ok(devices)
        })
        .await
    }

    /// A report of LVM's own, such as `lvs -o lv_name`, with a line for each row and sizes in bytes.
    pub async fn report(&self, command: &str) -> Result<Vec<String>> {
        let output =
            self.guest.sh(&format!("{command} --noheadings --units b --nosuffix --separator ' '")).await?;
        Ok(output.lines().map(|line| line.trim().to_owned()).collect())
    }

    /// Puts 1 MiB of known data at the start of a volume of `vg`, and returns its checksum.
    pub async fn fill(&self, volume: &str) -> Result<String> {
        self.guest.sh(&format!("dd if=/dev/urandom of=/dev/vg/{volume} bs=1M count=1 oflag=direct")).await?;
        self.checksum(&format!("/dev/vg/{volume}")).await
    }

    pub async fn checksum(&self, device: &str) -> Result<String> {
        self.guest
            .sh(&format!("dd if={device} of=/tmp/head bs=1M count=1 iflag=direct; cksum /tmp/head"))
            .await
    }

    /// The names of the agent's commands so far.
    pub fn commands(&self) -> Vec<String> {
        let name = |words: Vec<String>| words[usize::from(words[0] == "lvm")].clone();
        self.guest.journal().into_iter().map(name).collect()
    }

    pub fn count(&self, names: &[&str]) -> usize {
        self.commands().iter().filter(|name| names.contains(&name.as_str())).count()
    }

    /// Waits until the agent has begun and ended a scan, and gone over its resources after it.
    pub async fn until_rescanned(&self) -> Result<()> {
        let before = self.count(&["lsblk"]);
        eventually("the agent has scanned again", async || {
            ensure!(self.count(&["lsblk"]) >= before + 2, "not yet");
            Ok(())
        })
        .await
    }
}

impl Drop for Node {
    /// The harness shows this only for a test that fails.
    fn drop(&mut self) {
        let log = std::fs::read_to_string(self.scratch.path().join("agent.log")).unwrap_or_default();
        eprintln!("--- the agent's log ---\n{log}");
    }
}

/// The patch that makes a volume a copy of `source`.
pub fn copying(source: &Value) -> Value {
    json!({"spec": {"source": {"kind": source["kind"], "name": name_of(source)}}})
}

pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn bytes(value: &Value) -> Result<i64> {
    Ok(quantity::parse(text(value))?)
}

fn contains(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, wanted)| contains(&found[key], wanted)),
        (Value::Array(found), Value::Array(wanted)) => {
            found.len() == wanted.len()
                && found.iter().zip(wanted).all(|(found, wanted)| contains(found, wanted))
        }
        _ => found == wanted,
    }
}
