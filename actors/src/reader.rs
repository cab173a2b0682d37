//! Direct reads of single objects, for when the watchers may be behind.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use headroom_cluster::{
    CLAIMS, Drivers, Identity, Kind, PERSISTENT_VOLUMES, PODS, PodObject, STORAGE_CLASSES,
};
use headroom_ledger::facts::Change;
use headroom_ledger::{Lookup, Pod};
use jiff::Timestamp;
use kube::Client;
use tokio::sync::Semaphore;

use crate::api::{self, Failure};

const TIMEOUT: Duration = Duration::from_secs(3);

/// Keeps a flood of requests for unknown claims from being passed on to the API server.
const MAX_CONCURRENT_READS: usize = 16;

pub(crate) enum Reader {
    Cluster {
        client: Client,
        drivers: Arc<Drivers>,
        turns: Semaphore,
    },
    /// The ledger has everything but the pods.
    Snapshot {
        pods: HashMap<Arc<str>, Pod>,
    },
}

impl Reader {
    pub fn of_cluster(client: Client, drivers: Arc<Drivers>) -> Self {
        Self::Cluster { client, drivers, turns: Semaphore::new(MAX_CONCURRENT_READS) }
    }

    /// The object's facts; none if it does not exist.
    pub async fn look_up(&self, lookup: &Lookup) -> Result<Vec<Change>, String> {
        let (kind, name) = match lookup {
            Lookup::Claim(name) => (&CLAIMS, name),
            Lookup::Binding(name) => (&PERSISTENT_VOLUMES, name),
            Lookup::Class(name) => (&STORAGE_CLASSES, name),
        };
        let (Self::Cluster { drivers, .. }, Some(json)) = (self, self.read(kind, name).await?) else {
            return Ok(Vec::new());
        };
        let changes =
            Identity::of(&json).and_then(|it| kind.changes(drivers, &it, &json, Some(Timestamp::now())));
        changes.map_err(|why| unreadable(kind, name, why))
    }

    /// The pod `namespace/name`.
    pub async fn pod(&self, name: &str) -> Result<Option<Pod>, String> {
        if let Self::Snapshot { pods } = self {
            return Ok(pods.get(name).cloned());
        }
        let pod =
            self.read(&PODS, name).await?.map(|json| serde_json::from_str::<PodObject>(&json)).transpose();
        Ok(pod.map_err(|why| unreadable(&PODS, name, why))?.map(|pod| pod.to_pod()))
    }

    async fn read(&self, kind: &Kind, full_name: &str) -> Result<Option<String>, String> {
        let Self::Cluster { client, turns, .. } = self else { return Ok(None) };
        let (namespace, name) =
            full_name.split_once('/').map_or((None, full_name), |(ns, name)| (Some(ns), name));
        // No object has any other name, and nothing else may reach a URL.
        if !namespace.into_iter().chain([name]).all(is_object_name) {
            return Ok(None);
        }
        let _turn = turns.acquire().await;
        match api::get(client, &format!("{}/{name}", kind.path(namespace)), TIMEOUT).await {
            Ok(json) => Ok(Some(json)),
            Err(Failure::NotFound) => Ok(None),
            Err(Failure::Forbidden) => {
                Err(unreadable(kind, full_name, format!("forbidden: grant `get` on {}", kind.resource())))
            }
            Err(failure) => Err(unreadable(kind, full_name, failure)),
        }
    }
}

fn is_object_name(name: &str) -> bool {
    name.len() <= 253
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

fn unreadable(kind: &Kind, name: &str, why: impl std::fmt::Display) -> String {
    format!("cannot read {} {name}: {why}", kind.name)
}
