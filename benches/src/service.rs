//! The service under test: one that the harness starts on a cluster of its making, or the user's.

use anyhow::Result;
use headroom_integration::{Client, Headroom, Scratch, eventually};
use serde_json::json;

use crate::cluster::replay::Replay;
use crate::cluster::shape::{self, Layout, NAMESPACE, Shape};
use crate::cluster::store::Store;
use crate::cluster::writer::Writer;
use crate::connection;
use crate::progress::progress;
use crate::runtime::block_on;
use crate::workload::truth::Truth;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Source {
    /// A snapshot file
    Snapshot,
    /// A cheap stand-in for the API server, which lists and watches
    Replay,
    /// A real etcd and kube-apiserver
    ApiServer,
}

pub struct Service {
    pub api: Client,
    pub probe: Option<Client>,
    pub truth: Truth,
    /// The namespace and name of each claim that waits for a node.
    pub pending: Vec<(String, String)>,
    /// `None` for the user's own.
    pub headroom: Option<Headroom>,
    /// `None` unless the cluster can be written to.
    pub writer: Option<Writer>,
}

impl Service {
    pub fn start(shape: Shape, source: Source) -> Result<Self> {
        let store = match source {
            Source::Snapshot => None,
            Source::Replay => Some(Store::Replay(Replay::start(shape)?)),
            Source::ApiServer => Some(Store::api_server(shape)?),
        };
        Self::start_on(shape, store)
    }

    /// With no `store`, on a snapshot.
    pub fn start_on(shape: Shape, store: Option<Store>) -> Result<Self> {
        let scratch = Scratch::new()?;
        let launch = match &store {
            Some(store) => Headroom::on_cluster(store.kubeconfig()),
            None => {
                let path = scratch.path().join("snapshot.json");
                shape.write_snapshot(&path, Layout::Compact)?;
                Headroom::on_snapshot_file(path)
            }
        };
        // The mailbox is sampled far more often than Prometheus would, and five series for each pool
        // would make that a load of its own. They stay on where memory is judged.
        let config = json!({
            "namespace": NAMESPACE,
            "drivers": [shape.variant.driver().provisioner()],
            "pool-metrics": matches!(store, Some(Store::ApiServer(..))),
        });
        let headroom = block_on(launch.config(config).quiet().start())?;
        Ok(Self {
            api: Client::of_url(&headroom.url(), Some(&headroom.ca_file()))?,
            probe: Some(headroom.probe.clone()),
            truth: Truth::of_shape(shape),
            pending: (0..shape.pending).map(|index| (NAMESPACE.into(), shape::pending_name(index))).collect(),
            headroom: Some(headroom),
            writer: store.map(|store| Writer::new(store, shape)),
        })
    }

    pub fn attach(api: Client, probe: Option<Client>, pending: Vec<(String, String)>) -> Result<Self> {
        let truth = Truth::of_pools(&connection::get(&api, "/v1/pools")?)?;
        Ok(Self { api, probe, truth, pending, headroom: None, writer: None })
    }

    /// Waits until the service has caught up with the true disks, where they are known.
    pub fn check_for_leaks(&self) -> Result<()> {
        if !self.truth.is_exact {
            return Ok(());
        }
        let _bar = progress("checking for leaks", 0);
        let is_settled = async || self.truth.check_settled(&self.api.get("/v1/pools").await?.ok()?);
        block_on(eventually("every pool shows its true room", is_settled))
    }
}
