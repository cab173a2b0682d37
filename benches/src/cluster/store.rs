//! Where a watched cluster's objects live, and writes to them.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use headroom_integration::{Cluster, ControlPlane, ObjectStore, With, objects, within};
use kube::api::ListParams;
use kube::config::Kubeconfig;
use serde_json::{Value, json};

use super::etcd;
use super::kinds::KINDS;
use super::replay::Replay;
use super::shape::{NAMESPACE, Shape};
use crate::runtime::block_on;

/// The API server caps a StorageClass's parameters at 256 KiB, and the class names every group.
const MOST_NODES_IN_API_SERVER: usize = 15_000;

pub enum Store {
    Replay(Replay),
    ApiServer(Box<ControlPlane>, Cluster),
}

impl Store {
    pub fn api_server(shape: Shape) -> Result<Self> {
        ensure!(
            shape.nodes <= MOST_NODES_IN_API_SERVER,
            "a real StorageClass cannot name the groups of more than {MOST_NODES_IN_API_SERVER} nodes"
        );
        let plane = block_on(ControlPlane::start())?;
        block_on(plane.stop_api_server());
        etcd::fill(plane.etcd_url(), shape.objects())?;
        block_on(async {
            plane.start_api_server().await?;
            let cluster = plane.cluster().await?;
            cluster.create(&objects::namespace(NAMESPACE)).await?;
            for kind in &KINDS {
                let api = cluster.api(kind.api_version, kind.name, None);
                // Until its cache is filled, the API server refuses a watch and what stands in for one.
                let cached = ListParams::default().match_any().labels("no-such-label");
                let is_cached = async || Ok(api.list(&cached).await.map(drop)?);
                within(Duration::from_secs(600), &format!("{} are cached", kind.plural), is_cached).await?;
            }
            Ok(Self::ApiServer(Box::new(plane), cluster))
        })
    }

    pub async fn client(&self) -> Result<kube::Client> {
        let kubeconfig = Kubeconfig::read_from(self.kubeconfig())?;
        Ok(kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?.try_into()?)
    }

    pub fn kubeconfig(&self) -> &Path {
        match self {
            Self::Replay(replay) => replay.kubeconfig(),
            Self::ApiServer(plane, _) => plane.kubeconfig(),
        }
    }
}

impl ObjectStore for &Store {
    async fn create(&self, object: &Value) -> Result<Value> {
        match self {
            Store::Replay(replay) => Ok(replay.put(object.clone())),
            Store::ApiServer(_, cluster) => cluster.create(object).await,
        }
    }

    async fn patch(&self, object: &Value, patch: Value) -> Result<Value> {
        match self {
            Store::Replay(replay) => Ok(replay.put(object.clone().with(patch))),
            Store::ApiServer(_, cluster) => cluster.patch(object, patch).await,
        }
    }

    async fn patch_status(&self, object: &Value, status: Value) -> Result<Value> {
        match self {
            Store::Replay(replay) => Ok(replay.put(object.clone().with(json!({"status": status})))),
            Store::ApiServer(_, cluster) => cluster.patch_status(object, status).await,
        }
    }

    async fn delete(&self, object: &Value) -> Result<()> {
        match self {
            Store::Replay(replay) => replay.delete(object.clone()),
            Store::ApiServer(_, cluster) => cluster.delete(object).await?,
        }
        Ok(())
    }
}
