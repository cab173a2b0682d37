//! The node agent: it turns storage resources into LVM, and reports the space that is left.
//!
//! ```text
//! API server -> Watcher (one per kind) -> Reconciler -> Executor -> lvm, lsblk, ...
//!      ^----------- status writes -----------'
//! ```
//!
//! The `Reconciler` runs one pass at a time (`passes`). A pass asks a pure function (`plan`) what to do
//! next, given the resources and what LVM last reported, and has the `Executor` run that one command.
//! Nothing is kept on disk: after a restart, LVM's tags and the resources say where things stand.

mod args;
mod cluster;
mod conditions;
mod devices;
mod error;
#[cfg(test)]
mod fixtures;
mod liveness;
mod lvm;
mod metrics;
mod object_name;
mod passes;
mod plan;
mod probes;
mod queue;
mod reconciler;
mod size;

use std::sync::Arc;

use actix::Actor;
use slog::{Logger, info, o};
use tokio::signal::unix::{SignalKind, signal};

pub use args::Args;
pub use error::Error;
#[doc(hidden)]
pub use liveness::oversee_agents;

/// Runs the agent until SIGINT or SIGTERM. Must be called on an actix `System`.
pub async fn run(args: Args, mut config: kube::Config, log: Logger) -> Result<(), Error> {
    let log = log.new(o!("node" => args.node.clone()));
    // The queue paces retries. The client's own would hold up every other resource for minutes.
    config.default_retry = false;
    let client = kube::Client::try_from(config).map_err(|error| Error::Client(error.into()))?;
    let metrics = Arc::new(metrics::Metrics::new());

    let host = lvm::Host::start(&args, metrics.clone(), log.clone());
    let version = host.lvm_version().await.map_err(|error| Error::Commands(error.to_string()))?;
    let machine_id = match args.machine_id.clone() {
        Some(id) => id,
        None => {
            let read = host.read_file("/etc/machine-id").await;
            read.map_err(|error| Error::Commands(error.to_string()))?.unwrap_or_default().trim().to_owned()
        }
    };

    let mut terminate = signal(SignalKind::terminate()).map_err(Error::Signals)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::Signals)?;
    let cluster = cluster::Cluster::new(client.clone(), &args.node);
    let worker = passes::Worker::new(&args, machine_id, cluster, host, metrics.clone(), log.clone());
    let reconciler = reconciler::Reconciler::new(worker).start();
    probes::serve(&args, &reconciler, metrics, &log)?;
    cluster::watch_all(&client, &args, &reconciler.clone().recipient(), &log);
    if !args.external_controller {
        actix::spawn(liveness::Heartbeat::new(client, &args).run(reconciler.clone(), log.clone()));
    }
    info!(log, "agent started"; "lvm" => version);

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    info!(log, "stopping after the pass in progress");
    tokio::select! {
        stopped = reconciler::stop(&reconciler) => stopped.ok_or(Error::Stopped),
        _ = interrupt.recv() => Ok(()),
    }
}
