//! The node agent's time from a volume's resource to `Created`, beside the same LVM commands run bare.
//!
//! LVM runs only in a QEMU guest, and both sides reach it through the same command prefix.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::pin::pin;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use headroom_integration::agent::{self, AgentLaunch};
use headroom_integration::guest::Guest;
use headroom_integration::objects::{self, DECKHOUSE_API, name_of};
use headroom_integration::{Client, Cluster, ControlPlane, GI, MI, Process, Scratch, eventually, free_port};
use kube::runtime::{WatchStreamExt, watcher};

use crate::flags::at_least;
use crate::progress::progress;
use crate::report::{AgentCase, Report};
use crate::runtime::block_on;
use crate::workload::timing::median;

const NODE: &str = "bench";
const THIN_POOL: &str = "pool";
const VOLUME_BYTES: i64 = 8 * MI;

/// Far above one volume's time: reaching it means that the agent is stuck.
const SILENCE_LIMIT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// Single volumes of each type, thick and thin
    #[arg(long, default_value_t = 20, value_parser = at_least(1))]
    rounds: usize,
    /// Thick volumes that are asked for at once
    #[arg(long, default_value_t = 20, value_parser = at_least(1))]
    burst: usize,
}

pub fn run(args: &Args, report: &mut Report) -> Result<()> {
    let bar = progress("starting a control plane, a guest and the agent", 0);
    let node = block_on(Node::start())?;
    drop(bar);
    let _bar = progress("making volumes", 0);
    report.agent.push(block_on(node.time_single_volumes(Type::Thick, args.rounds))?);
    report.agent.push(block_on(node.time_single_volumes(Type::Thin, args.rounds))?);
    report.agent.push(block_on(node.time_burst(args.burst))?);
    Ok(())
}

#[derive(Clone, Copy)]
enum Type {
    Thick,
    Thin,
}

impl Type {
    fn name(self) -> &'static str {
        match self {
            Self::Thick => "thick",
            Self::Thin => "thin",
        }
    }

    fn pool(self) -> String {
        match self {
            Self::Thick => NODE.into(),
            Self::Thin => format!("{NODE}/{THIN_POOL}"),
        }
    }

    /// As `lvs` gives it.
    fn segment_type(self) -> &'static str {
        match self {
            Self::Thick => "linear",
            Self::Thin => "thin",
        }
    }
}

/// The times of the two commands that make a volume.
struct BareTimes {
    lvcreate: Duration,
    lvs: Duration,
}

/// A guest with one volume group, and the agent that manages it.
struct Node {
    _agent: Process,
    guest: Guest,
    guest_program: PathBuf,
    cluster: Cluster,
    _plane: ControlPlane,
    _scratch: Scratch,
}

impl Node {
    async fn start() -> Result<Self> {
        let guest_program = std::env::current_exe()?.with_file_name("lvm-guest");
        ensure!(
            guest_program.is_file(),
            "there is no {}: run `cargo build --workspace`",
            guest_program.display()
        );
        let (plane, guest) = tokio::try_join!(ControlPlane::start(), Guest::boot(&[10 * GI]))?;
        let (cluster, scratch) = (plane.cluster().await?, Scratch::new()?);
        cluster.create(&objects::node(NODE)).await?;

        let probes = Client::plain(free_port()?);
        let launch = AgentLaunch {
            guest: &guest,
            guest_program: &guest_program,
            node: NODE,
            kubeconfig: plane.kubeconfig(),
            probe_port: probes.port(),
            metrics_port: free_port()?,
        };
        let agent = Process::spawn(&mut launch.command()?, &scratch.path().join("agent.log"))?;
        agent.until("the agent is ready", async || probes.get("/readyz").await?.ok()).await?;

        let group = cluster.create(&agent::group(NODE, &[0], &[(THIN_POOL, "4Gi")])).await?;
        eventually("the group and its thin pool are ready", async || {
            let status = cluster.get(&group).await?["status"].take();
            ensure!(status["phase"] == "Ready" && status["thinPools"][0]["ready"] == true, "it has {status}");
            Ok(())
        })
        .await?;
        Ok(Self { _agent: agent, guest, guest_program, cluster, _plane: plane, _scratch: scratch })
    }

    /// The two sides take turns, so that they meet the same number of volumes and the same noise.
    async fn time_single_volumes(&self, type_: Type, rounds: usize) -> Result<AgentCase> {
        let (mut by_agent, mut both_commands, mut lvcreate) = (Vec::new(), Vec::new(), Vec::new());
        let mut made = Vec::new();
        for round in 0..rounds {
            let name = format!("{}-{round}", type_.name());
            let bare_name = format!("bare-{name}");
            by_agent.push(self.time_agent(type_, std::slice::from_ref(&name)).await?);
            let bare = self.time_bare(&name, &bare_name)?;
            both_commands.push(bare.lvcreate + bare.lvs);
            lvcreate.push(bare.lvcreate);
            made.extend([name, bare_name]);
        }
        self.check_on_disk(type_, &made).await?;
        let name = format!("{} volume, median of {rounds}", type_.name());
        Ok(AgentCase::new(name, median(by_agent)?, median(both_commands)?, median(lvcreate)?))
    }

    /// The bare commands go first and so meet fewer volumes, which counts against the agent.
    async fn time_burst(&self, count: usize) -> Result<AgentCase> {
        let names = |prefix| (0..count).map(|index| format!("{prefix}-{index}")).collect::<Vec<_>>();
        let (bare_names, agent_names) = (names("bare-burst"), names("burst"));
        let (mut both_commands, mut lvcreate) = (Duration::ZERO, Duration::ZERO);
        for name in &bare_names {
            let bare = self.time_bare("thick-0", name)?;
            both_commands += bare.lvcreate + bare.lvs;
            lvcreate += bare.lvcreate;
        }
        let by_agent = self.time_agent(Type::Thick, &agent_names).await?;
        self.check_on_disk(Type::Thick, &[bare_names, agent_names].concat()).await?;
        Ok(AgentCase::new(format!("{count} thick volumes at once"), by_agent, both_commands, lvcreate))
    }

    /// Creates the volumes' resources at once, and gives the time until a watch has shown them all Created.
    async fn time_agent(&self, type_: Type, names: &[String]) -> Result<Duration> {
        let api = self.cluster.api(DECKHOUSE_API, "LVMLogicalVolume", None);
        let mut events = pin!(watcher(api, watcher::Config::default()));
        while !matches!(events.try_next().await?, Some(watcher::Event::InitDone)) {}
        let mut changes = events.applied_objects();
        let volumes: Vec<_> =
            names.iter().map(|name| objects::logical_volume(name, &type_.pool(), VOLUME_BYTES)).collect();
        let mut awaited: BTreeSet<_> = volumes.iter().map(|volume| name_of(volume).to_owned()).collect();

        let began = Instant::now();
        self.cluster.create_all(volumes).await?;
        while !awaited.is_empty() {
            let change = tokio::time::timeout(SILENCE_LIMIT, changes.try_next()).await;
            let volume = change
                .with_context(|| format!("{awaited:?} are not Created"))??
                .context("the watch ended")?;
            if volume.data["status"]["phase"] == "Created" {
                awaited.remove(&volume.metadata.name.unwrap_or_default());
            }
        }
        Ok(began.elapsed())
    }

    /// Repeats, for a volume called `name`, the commands with which the agent made the volume `model`.
    fn time_bare(&self, model: &str, name: &str) -> Result<BareTimes> {
        let journal = self.guest.journal();
        let names_the_model = |word: &String| word.rsplit('/').next() == Some(model);
        let mut commands = journal.iter().filter(|words| words.iter().any(names_the_model));
        let mut time_next = |expected: &str| {
            let words =
                commands.next().with_context(|| format!("the agent ran no {expected} for {model}"))?;
            ensure!(words.iter().any(|word| word == expected), "the agent ran {words:?}, not {expected}");
            let mut command = Command::new(&self.guest_program);
            command
                .arg("run")
                .arg(self.guest.folder())
                .args(words.iter().map(|word| word.replace(model, name)));
            let began = Instant::now();
            let output = command.output()?;
            let elapsed = began.elapsed();
            ensure!(
                output.status.success(),
                "{expected} failed: {}",
                String::from_utf8_lossy(&output.stderr)
            );
            Ok(elapsed)
        };
        Ok(BareTimes { lvcreate: time_next("lvcreate")?, lvs: time_next("lvs")? })
    }

    /// LVM itself must show each volume, with the size and the type that were asked for.
    async fn check_on_disk(&self, type_: Type, names: &[String]) -> Result<()> {
        let lvs = "lvs vg -o lv_name,lv_size,segtype --noheadings --units b --nosuffix --separator ' '";
        let listed = self.guest.sh(lvs).await?;
        for name in names {
            let expected = format!("{name} {VOLUME_BYTES} {}", type_.segment_type());
            ensure!(listed.lines().any(|line| line.trim() == expected), "LVM has no {expected:?}:\n{listed}");
        }
        Ok(())
    }
}
