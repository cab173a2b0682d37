//! The time from a claim to `Bound`, beside the LVM commands of its volume run bare.
//!
//! Everything between them is real: kube-controller-manager, csi-provisioner, the driver, the extender and the agent.

use std::pin::pin;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use headroom_integration::csi::{self, DISKS, NODE, PROGRAMS_VARIABLE, Rig, Sidecars, THIN_POOL};
use headroom_integration::guest::Guest;
use headroom_integration::objects::{self, pinned_to, volume_name_of};
use headroom_integration::{ControlPlane, MI, With, eventually};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};

use crate::flags::at_least;
use crate::progress::progress;
use crate::report::{Figure, Limit, Report, Target};
use crate::runtime::block_on;
use crate::workload::timing::median;

/// The smallest that there is. Zeroing a larger thick volume would add as much to both sides.
const VOLUME_BYTES: i64 = 16 * MI;
const LIMIT: Limit = Limit::AtMost(1.5);
/// Far above one claim's time, and the sidecars' start.
const SILENCE_LIMIT: Duration = Duration::from_secs(90);

#[derive(clap::Args)]
pub struct Args {
    /// Claims of each kind: thick or thin, and pinned or Immediate
    #[arg(long, default_value_t = 10, value_parser = at_least(1))]
    rounds: usize,
}

pub fn run(args: &Args, report: &mut Report) -> Result<()> {
    let folder = csi::programs(&Sidecars::PROGRAMS)?;
    let folder = folder
        .with_context(|| format!("set {PROGRAMS_VARIABLE} to a folder with {:?}", Sidecars::PROGRAMS))?;
    let bar = progress("starting a control plane, a guest and the driver", 0);
    let rig = block_on(start())?;
    let _sidecars = Sidecars::start(&rig, &folder)?;
    drop(bar);
    let _bar = progress("binding claims", 0);
    for (type_, parameters) in
        [("thick", json!({"groups": "tier=fast"})), ("thin", json!({"thinPool": THIN_POOL}))]
    {
        for (mode, of_class, of_claim) in
            [("pinned", json!({}), pinned_to(NODE)), ("immediate", csi::immediate(), json!({}))]
        {
            let class = format!("{type_}-{mode}");
            block_on(rig.cluster.create(&csi::class(&class, parameters.clone()).with(of_class)))?;
            let [bound, bare] = block_on(measure(&rig, &class, &of_claim, args.rounds))?
                .map(|time| Figure::Seconds(time.as_secs_f64()));
            let name = format!("Claim to Bound, {type_}, {mode}, median of {}", args.rounds);
            report.targets.push(Target::ratio(name, bound, "Its LVM commands, bare", bare, LIMIT));
        }
    }
    Ok(())
}

async fn start() -> Result<Rig> {
    let guest_program = std::env::current_exe()?.with_file_name("lvm-guest");
    ensure!(
        guest_program.is_file(),
        "there is no {}: run `cargo build --workspace`",
        guest_program.display()
    );
    let (plane, guest) = tokio::try_join!(ControlPlane::start(), Guest::boot(&DISKS))?;
    let kubeconfigs = [plane.kubeconfig().to_owned(), plane.kubeconfig().to_owned()];
    Rig::start(plane, guest, &guest_program, kubeconfigs).await
}

/// The two sides take turns, so that they meet the same noise. A first round waits out the start, and does not count.
async fn measure(rig: &Rig, class: &str, patch: &Value, rounds: usize) -> Result<[Duration; 2]> {
    let (mut bound, mut bare, mut made) = (Vec::new(), Vec::new(), Vec::new());
    for round in 0..=rounds {
        let (name, scans) = (format!("{class}-{round}"), rig.scans().await?);
        let (volume, to_bound) =
            time_claim(rig, objects::claim("default", &name, class, VOLUME_BYTES).with(patch.clone()))
                .await?;
        // A scan follows each volume. It would compete with the bare commands, or the next claim would wait for it.
        eventually("the agent has scanned", async || {
            ensure!(rig.scans().await? > scans, "it has not");
            Ok(())
        })
        .await?;
        let commands = time_bare(rig, &volume, &name)?;
        if round > 0 {
            bound.push(to_bound);
            bare.push(commands);
        }
        made.extend([volume, name]);
    }
    let listed = rig.volumes().await?;
    for name in made {
        ensure!(listed.contains(&format!("fast/{name} {VOLUME_BYTES}")), "LVM lacks {name}: {listed:?}");
    }
    Ok([median(bound)?, median(bare)?])
}

/// Creates the claim. Returns its volume's name, and the time until a watch has shown it Bound.
async fn time_claim(rig: &Rig, claim: Value) -> Result<(String, Duration)> {
    let only_it = watcher::Config::default().fields(&format!("metadata.name={}", objects::name_of(&claim)));
    let mut events = pin!(watcher(rig.cluster.api("v1", "PersistentVolumeClaim", Some("default")), only_it));
    while !matches!(events.try_next().await?, Some(watcher::Event::InitDone)) {}
    let mut changes = events.applied_objects();

    // An API server adds this by default, but the tests' does not. The controller that then adds it races the binder,
    // which tries again only after 15 s.
    let claim = claim.with(json!({"metadata": {"finalizers": ["kubernetes.io/pvc-protection"]}}));
    let began = Instant::now();
    let claim = rig.cluster.create(&claim).await?;
    loop {
        let change = tokio::time::timeout(SILENCE_LIMIT, changes.try_next()).await;
        let change = change.with_context(|| format!("the claim is not Bound:\n{}", rig.logs()))??;
        if change.context("the watch ended")?.data["status"]["phase"] == "Bound" {
            return Ok((volume_name_of(&claim), began.elapsed()));
        }
    }
}

/// Repeats, for a volume called `name`, every command in which the agent named the volume `model`.
fn time_bare(rig: &Rig, model: &str, name: &str) -> Result<Duration> {
    let mut commands = rig.guest.journal();
    commands.retain(|words| words.iter().any(|word| word.contains(model)));
    ensure!(
        commands.iter().flatten().any(|word| word == "lvcreate"),
        "the agent ran no lvcreate for {model}"
    );
    let began = Instant::now();
    for words in commands {
        let mut command = Command::new(&rig.guest_program);
        command.arg("run").arg(rig.guest.folder()).args(words.iter().map(|word| word.replace(model, name)));
        let output = command.output()?;
        ensure!(output.status.success(), "{words:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    }
    Ok(began.elapsed())
}
