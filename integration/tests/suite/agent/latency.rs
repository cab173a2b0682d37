//! A measurement, not a test: the time from creating a resource to Created, against the bare commands.

use std::pin::pin;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use headroom_integration::GI;
use headroom_integration::objects::{DECKHOUSE_API, name_of};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::Value;

use super::node::Node;

const ROUNDS: usize = 20;
const BURST: usize = 20;

/// Creates the volumes at once, and returns the time until a watch has shown them all Created.
async fn through_the_agent(node: &Node, volumes: Vec<Value>) -> Result<Duration> {
    let api = node.scene.cluster.api(DECKHOUSE_API, "LVMLogicalVolume", None);
    let mut events = pin!(watcher(api, watcher::Config::default()));
    while !matches!(events.try_next().await?, Some(watcher::Event::InitDone)) {}
    let mut awaited: Vec<_> = volumes.iter().map(|volume| name_of(volume).to_owned()).collect();
    let mut changes = events.applied_objects();

    let began = Instant::now();
    node.scene.cluster.create_all(volumes).await?;
    while !awaited.is_empty() {
        let volume =
            tokio::time::timeout(Duration::from_secs(60), changes.next()).await?.context("no event")??;
        if volume.data["status"]["phase"] == "Created" {
            awaited.retain(|name| Some(name) != volume.metadata.name.as_ref());
        }
    }
    Ok(began.elapsed())
}

/// Repeats, under another name and through the same prefix, the lvcreate and the lvs that made `model`.
fn bare(node: &Node, model: &str, name: &str) -> Result<[Duration; 2]> {
    let journal = node.guest.journal();
    let is_model = |word: &String| word.rsplit('/').next() == Some(model);
    let mut own = journal.iter().filter(|words| words.iter().any(is_model));
    let mut run = || {
        let words = own.next().context("the agent ran fewer than two commands")?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_lvm-guest"));
        command.arg("run").arg(node.guest.folder()).args(words.iter().map(|word| word.replace(model, name)));
        let began = Instant::now();
        let output = command.output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(began.elapsed())
    };
    Ok([run()?, run()?])
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

fn print_row(case: &str, agent: Duration, both: Duration, lvcreate: Duration) {
    let (ratio, strict) = (agent.div_duration_f64(both), agent.div_duration_f64(lvcreate));
    println!("{case:<14}{agent:>10.0?}{both:>16.0?}{ratio:>8.2}{lvcreate:>16.0?}{strict:>8.2}");
}

#[tokio::test]
#[ignore = "a measurement: run it alone, with --ignored --nocapture"]
async fn time_to_created() -> Result<()> {
    let Some(mut node) = Node::boot("latency", &[10 * GI]).await? else { return Ok(()) };
    node.start(&[]).await?;
    node.make(node.group(&[0], &[("pool", "4Gi")])).await?;
    println!(
        "\n{:<14}{:>10}{:>16}{:>8}{:>16}{:>8}",
        "", "agent", "lvcreate + lvs", "ratio", "lvcreate alone", "ratio"
    );
    for (kind, pool) in [("thick", ""), ("thin", "pool")] {
        let (mut agent, mut both, mut lvcreate) = (Vec::new(), Vec::new(), Vec::new());
        // In turns, so that both sides meet the same number of volumes and the same noise.
        for round in 0..ROUNDS {
            let name = format!("{kind}-{round}");
            agent.push(through_the_agent(&node, vec![node.volume(&name, pool, "8Mi")]).await?);
            let times = bare(&node, &name, &format!("bare-{name}"))?;
            both.push(times[0] + times[1]);
            lvcreate.push(times[0]);
        }
        print_row(&format!("{kind}, median"), median(agent), median(both), median(lvcreate));
    }

    // The bare commands go first and so meet fewer volumes, which counts against the agent.
    let times = (0..BURST).map(|index| bare(&node, "thick-0", &format!("bare-burst-{index}")));
    let times = times.collect::<Result<Vec<_>>>()?;
    let volumes = (0..BURST).map(|index| node.volume(&format!("burst-{index}"), "", "8Mi")).collect();
    let agent = through_the_agent(&node, volumes).await?;
    print_row(
        &format!("burst of {BURST}"),
        agent,
        times.iter().flatten().sum(),
        times.iter().map(|pair| pair[0]).sum(),
    );
    Ok(())
}
