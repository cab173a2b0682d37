//! Direct reads of single objects, for when the watchers may be behind.

use std::sync::Arc;
use std::time::Duration;

use headroom_cluster::names::is_object_name;
use headroom_cluster::scheduler::{Progress, pod_and_progress};
use headroom_cluster::{
    CLAIMS, Drivers, Identity, Kind, PERSISTENT_VOLUMES, PODS, PodObject, STORAGE_CLASSES,
};
use headroom_ledger::facts::Change;
use headroom_ledger::scheduling::Sighting;
use headroom_ledger::{Lookup, Pod};
use jiff::Timestamp;
use kube::Client;
use kube::api::GetParams;
use tokio::sync::Semaphore;

use crate::api_error::{ApiError, within};

const TIMEOUT: Duration = Duration::from_secs(3);

/// Keeps a flood of requests for unknown claims from being passed on to the API server.
const MAX_CONCURRENT_READS: usize = 16;

#[derive(Debug, thiserror::Error)]
#[error("cannot read {} {name}: {cause}", kind.name)]
pub(crate) struct ReadError {
    kind: &'static Kind,
    name: String,
    #[source]
    cause: ReadCause,
}

#[derive(Debug, thiserror::Error)]
enum ReadCause {
    #[error("forbidden: grant `get` on {resource}")]
    Forbidden { resource: String },
    #[error(transparent)]
    Api(ApiError),
    /// The translation's own words.
    #[error("{0}")]
    Untranslatable(String),
}

impl ReadCause {
    fn on(self, kind: &'static Kind, name: &str) -> ReadError {
        ReadError { kind, name: name.into(), cause: self }
    }
}

pub(crate) struct Reader {
    client: Client,
    drivers: Arc<Drivers>,
    read_permits: Semaphore,
}

impl Reader {
    pub fn new(client: Client, drivers: Arc<Drivers>) -> Self {
        Self { client, drivers, read_permits: Semaphore::new(MAX_CONCURRENT_READS) }
    }

    /// The object's facts; none if it does not exist.
    pub async fn look_up(&self, lookup: &Lookup) -> Result<Vec<Change>, ReadError> {
        let (kind, name) = match lookup {
            Lookup::Claim(name) => (&CLAIMS, name),
            Lookup::Binding(name) => (&PERSISTENT_VOLUMES, name),
            Lookup::Class(name) => (&STORAGE_CLASSES, name),
        };
        let Some(json) = self.read(kind, name).await? else { return Ok(Vec::new()) };
        Identity::of(&json)
            .and_then(|identity| kind.changes(&self.drivers, &identity, &json, Some(Timestamp::now())))
            .map_err(|why| ReadCause::Untranslatable(why).on(kind, name))
    }

    /// The pod `namespace/name`, and its own account of its scheduling.
    pub async fn pod(&self, name: &str) -> Result<Option<(Pod, Progress)>, ReadError> {
        let Some(json) = self.read(&PODS, name).await? else { return Ok(None) };
        pod_and_progress(&json).map(Some).map_err(|why| ReadCause::Untranslatable(why).on(&PODS, name))
    }

    /// How far the pod `namespace/name` has got.
    pub async fn sight(&self, name: &str) -> Result<Sighting, ReadError> {
        match self.pod_object(name).await {
            Ok(pod) => Ok(pod.map_or(Sighting::Gone, |pod| Sighting::Seen(pod.state()))),
            Err(ReadError { cause: ReadCause::Forbidden { .. }, .. }) => Ok(Sighting::Forbidden),
            Err(error) => Err(error),
        }
    }

    async fn pod_object(&self, name: &str) -> Result<Option<PodObject>, ReadError> {
        let Some(json) = self.read(&PODS, name).await? else { return Ok(None) };
        serde_json::from_str(&json).map(Some).map_err(|error| ReadCause::Api(error.into()).on(&PODS, name))
    }

    async fn read(&self, kind: &'static Kind, full_name: &str) -> Result<Option<String>, ReadError> {
        let (namespace, name) = match full_name.split_once('/') {
            Some((namespace, name)) => (Some(namespace), name),
            None => (None, full_name),
        };
        // No object has any other name, and nothing else may reach a URL.
        if !namespace.into_iter().chain([name]).all(is_object_name) {
            return Ok(None);
        }
        let _permit = self.read_permits.acquire().await;
        let get = async {
            let request = kube::core::Request::new(kind.path(namespace)).get(name, &GetParams::default());
            self.client.request_text(request.map_err(kube::Error::BuildRequest)?).await
        };
        match within(TIMEOUT, get).await {
            Ok(json) => Ok(Some(json)),
            Err(ApiError::NotFound) => Ok(None),
            Err(ApiError::Forbidden(_)) => {
                Err(ReadCause::Forbidden { resource: kind.resource() }.on(kind, full_name))
            }
            Err(error) => Err(ReadCause::Api(error).on(kind, full_name)),
        }
    }
}
