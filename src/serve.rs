//! `headroom serve`: the extender itself.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use headroom_actors::{ClusterOptions, Options, Service};
use headroom_cluster::dump::Dump;
use slog::{Logger, info, warn};
use tokio::signal::unix::{SignalKind, signal};

use crate::config::Config;
use crate::{connect, idle_drivers, logging, memory};

/// Run the scheduler extender (what `headroom` does with no subcommand)
#[derive(clap::Args)]
pub struct Args {
    /// The YAML config file; without one, the defaults apply
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Serve the objects of a `kubectl get ... -o yaml` or `-o json` dump instead of a cluster
    #[arg(long, value_name = "FILE")]
    snapshot: Option<PathBuf>,
}

/// Where a snapshot is served if no config file says otherwise, since there is then no certificate either.
const SNAPSHOT_ADDRESSES: (&str, &str) = ("127.0.0.1:8000", "127.0.0.1:8081");

pub async fn run(args: Args) -> Result<()> {
    let config = Config::load(args.config.as_deref())?;
    let (log, _flush) = logging::start(config.log_level);
    let stop = stop_signal()?;
    for key in &config.unknown_keys {
        warn!(log, "an unknown config key is ignored"; "key" => key);
    }

    let options =
        Options { drivers: config.drivers.clone(), settings: config.settings.clone(), log: log.clone() };
    let service = match &args.snapshot {
        Some(path) => Service::on_snapshot(options, &Dump::read(path).map_err(|why| anyhow!(why))?),
        None => {
            let cluster = cluster_options(&config).await?;
            if config.drivers.kinds().iter().any(|kind| kind.name == "LVMVolumeGroup") {
                actix::spawn(headroom_agent::oversee_agents(cluster.client.clone(), log.clone()));
            }
            Service::on_cluster(options, cluster)
        }
    };
    memory::return_large_blocks();
    actix::spawn(memory::keep_trimmed(service.clone()));
    actix::spawn(idle_drivers::warn_of_them(service.clone(), log.clone()));
    service.set_guard(config.guard).await;
    service.set_mode(config.mode).await;
    let Config { listen, admission_listen, probes, tls, pool_metrics, adopt_pods_for, .. } = config;
    let web = if args.snapshot.is_some() && args.config.is_none() {
        let (listen, probes) = SNAPSHOT_ADDRESSES;
        headroom_web::Options { listen: listen.into(), probes: Some(probes.into()), tls: None, pool_metrics }
    } else {
        headroom_web::Options { listen, probes, tls: Some(tls), pool_metrics }
    };
    let scheme = if web.tls.is_some() { "https" } else { "http" };
    let mut running = headroom_web::start(web, service.clone(), log.clone()).map_err(|why| anyhow!(why))?;
    if let Some(scheduler) = adopt_pods_for {
        running.adopt_pods_for(scheduler);
    }
    let admission_address = match &admission_listen {
        Some(address) => Some(running.open_admission_port(address).map_err(|why| anyhow!(why))?),
        None => None,
    };
    info!(log, "serving";
        "url" => format!("{scheme}://{}", running.address),
        "admission" => admission_address.map(|address| format!("{scheme}://{address}")),
        "probes" => running.probe_address.map(|address| format!("http://{address}")),
        "drivers" => service.drivers().names().collect::<Vec<_>>().join(","),
        "mode" => if service.is_observing() { "observe" } else { "enforce" },
        "version" => env!("CARGO_PKG_VERSION"),
    );
    drain_on(stop, running, &log).await;
    Ok(())
}

async fn cluster_options(config: &Config) -> Result<ClusterOptions> {
    let mut kube = connect::Args::default().config().await?;
    // kube would otherwise repeat a refused call for minutes. Every caller here paces its own retries.
    kube.default_retry = false;
    Ok(ClusterOptions {
        namespace: config.namespace.clone().unwrap_or_else(|| kube.default_namespace.clone()),
        client: kube.try_into().context("cannot use the cluster's credentials")?,
        instance: config.instance.clone(),
        advertise_address: config.advertise_address.clone().filter(|_| config.leader_election),
        max_staleness: config.max_staleness,
    })
}

/// Takes over SIGTERM and SIGINT at once, and resolves when either comes.
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

pub async fn drain_on(stop: impl Future<Output = ()>, running: headroom_web::Running, log: &Logger) {
    stop.await;
    info!(log, "draining");
    running.drain().await;
    info!(log, "stopped");
}
