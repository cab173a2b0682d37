//! The CSI driver `lvm.headroom.dev`. It never runs LVM: the node agent does.
//!
//! ```text
//! provisioner, resizer, snapshotter -> controller -> LVMLogicalVolume -> agent -> lvm
//!                                          '-> the extender's reservation API
//! kubelet ---------------------------> node ------> mkfs, mount, ...
//! ```
//!
//! A call gathers what is there, asks a pure function (`plan`) what is left to do, and does that. The driver stores
//! nothing of its own: the resources, the device and the mount table say where things stand, so any call can be
//! repeated, also after it was killed midway.

// tonic's traits fix the error of a call as its large `Status`.
#![allow(clippy::result_large_err)]

mod args;
mod calls;
mod cluster;
mod controller;
mod error;
mod failure;
#[cfg(test)]
mod fixtures;
mod identity;
mod node;
mod plan;
mod probe;
mod socket;

use bpfman_csi::v1::controller_server::ControllerServer;
use bpfman_csi::v1::identity_server::IdentityServer;
use bpfman_csi::v1::node_server::NodeServer;
use slog::{Logger, info};
use tokio::signal::unix::{SignalKind, signal};

pub use args::Args;
pub use controller::Extender;
pub use error::Error;
pub use probe::probe;

/// Serves until SIGINT or SIGTERM: the controller's calls if there is an `extender`, and a node's if `args` name one.
pub async fn run(
    args: Args,
    extender: Option<Box<dyn Extender>>,
    mut config: kube::Config,
    log: Logger,
) -> Result<(), Error> {
    // The callers repeat a call that fails, and say why in an event. The client's own retries would hide the cause.
    config.default_retry = false;
    let client = kube::Client::try_from(config).map_err(|error| Error::Client(error.into()))?;
    let cluster = cluster::Cluster::new(client);
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::Signals)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::Signals)?;

    let node = match args.node {
        Some(name) => {
            let prefix = args.command_prefix.unwrap_or_default().0;
            Some(node::Service::start(name, prefix, cluster.clone(), &log).await?)
        }
        None => None,
    };
    let controller = extender.map(|extender| controller::Service::start(cluster, extender, &log));
    let connections = socket::listen(&args.endpoint)?;
    info!(log, "driver started"; "controller" => controller.is_some(), "node" => node.is_some());
    let serving = tonic::transport::Server::builder()
        .add_service(IdentityServer::new(identity::Service))
        .add_optional_service(controller.map(ControllerServer::new))
        .add_optional_service(node.map(NodeServer::new))
        .serve_with_incoming(connections);

    // Calls that are cut short are repeated, so there is nothing to finish first.
    tokio::select! {
        served = serving => served.map_err(|error| Error::Serve(error.into())),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}
