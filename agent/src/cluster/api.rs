//! The agent's calls to the API server. What each returns goes into the cache at once.

use std::rc::Rc;
use std::time::Duration;

use headroom_cluster::names;
use k8s_openapi::api::core::v1::Node;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::{PartialObjectMeta, Selector};
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::resources::{FINALIZER, Kind, Resources};

/// Passes run one at a time, so a call that hangs holds up all of them.
const CALL_LIMIT: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// The cache has been corrected, so another attempt may follow at once.
    #[error("the resource was changed by someone else")]
    Outdated,
    #[error("the API server did not answer in {CALL_LIMIT:?}")]
    Timeout,
    #[error(transparent)]
    Failed(Box<kube::Error>),
}

impl ApiError {
    /// The HTTP status, if the server gave one.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Failed(error) => match &**error {
                kube::Error::Api(status) => Some(status.code),
                _ => None,
            },
            Self::Outdated | Self::Timeout => None,
        }
    }
}

/// Every write names the version that it was decided on, so none is made on outdated knowledge.
pub struct Cluster {
    pub resources: Resources,
    client: Client,
    recorder: Recorder,
}

impl Cluster {
    pub fn new(client: Client, node: &str) -> Self {
        // An Event's instance is limited to 128 characters.
        let instance = Some(node.chars().take(128).collect());
        let reporter = Reporter { controller: "headroom-agent".to_owned(), instance };
        Self { resources: Resources::default(), recorder: Recorder::new(client.clone(), reporter), client }
    }

    pub async fn create<K: Kind>(&mut self, object: &K) -> Result<Rc<K>, ApiError> {
        let written = limited(self.api().create(&PostParams::default(), object)).await;
        self.assume(object, written).await
    }

    pub async fn replace<K: Kind>(&mut self, object: &K) -> Result<Rc<K>, ApiError> {
        let written = limited(self.api().replace(&object.name_any(), &PostParams::default(), object)).await;
        self.assume(object, written).await
    }

    pub async fn delete<K: Kind>(&mut self, object: &K) -> Result<(), ApiError> {
        let preconditions = Some(Preconditions { uid: object.uid(), resource_version: None });
        let params = DeleteParams { preconditions, ..Default::default() };
        limited(self.api::<K>().delete_opt(&object.name_any(), &params)).await?;
        K::cache(&mut self.resources).forget(&object.name_any());
        Ok(())
    }

    /// Writes the status of `edited`, unless it is that of `current`.
    pub async fn write_status<K: Kind>(&mut self, current: &mut Rc<K>, edited: K) -> Result<(), ApiError> {
        if **current != edited {
            let (name, params) = (edited.name_any(), PostParams::default());
            let written = limited(self.api().replace_status(&name, &params, &edited)).await;
            *current = self.assume(&edited, written).await?;
        }
        Ok(())
    }

    pub async fn patch_metadata<K: Kind>(
        &mut self,
        current: &mut Rc<K>,
        mut patch: Value,
    ) -> Result<(), ApiError> {
        patch["resourceVersion"] = json!(current.resource_version());
        let patch = Patch::Merge(json!({"metadata": patch}));
        let written = limited(self.api().patch(&current.name_any(), &PatchParams::default(), &patch)).await;
        *current = self.assume(&**current, written).await?;
        Ok(())
    }

    pub async fn add_finalizer<K: Kind>(&mut self, current: &mut Rc<K>) -> Result<(), ApiError> {
        if current.has_finalizer() {
            return Ok(());
        }
        let finalizers = [current.finalizers(), &[FINALIZER.to_owned()]].concat();
        self.patch_metadata(current, json!({"finalizers": finalizers})).await
    }

    pub async fn remove_finalizer<K: Kind>(&mut self, current: &mut Rc<K>) -> Result<(), ApiError> {
        let others: Vec<_> =
            current.finalizers().iter().filter(|finalizer| *finalizer != FINALIZER).collect();
        let patch = json!({"finalizers": others});
        self.patch_metadata(current, patch).await
    }

    /// Checks that an object missing from the cache is missing from the cluster too: each kind has its
    /// own watch, and one may lag behind another.
    pub async fn confirm_absent<K: Kind>(&mut self, name: &str) -> Result<(), ApiError> {
        if names::is_dns_subdomain(name) && self.fetch::<K>(name).await? {
            return Err(ApiError::Outdated);
        }
        Ok(())
    }

    /// In the order of their names.
    pub async fn node_names(&self, selector: &Selector) -> Result<Vec<String>, ApiError> {
        let api = Api::<PartialObjectMeta<Node>>::all(self.client.clone());
        let nodes = limited(api.list(&ListParams::default().match_any().labels_from(selector))).await?;
        let mut names: Vec<_> = nodes.iter().map(ResourceExt::name_any).collect();
        names.sort();
        Ok(names)
    }

    pub async fn warn<K: Kind>(&self, object: &K, reason: &str, note: &str) -> Result<(), ApiError> {
        let event = Event {
            type_: EventType::Warning,
            reason: reason.to_owned(),
            // The API server refuses a note above 1 KiB.
            note: Some(note[..note.floor_char_boundary(1024)].to_owned()),
            action: "Discover".to_owned(),
            secondary: None,
        };
        limited(self.recorder.publish(&event, &object.object_ref(&()))).await
    }

    fn api<K: Kind>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    /// Corrects the cache, and tells whether the object exists.
    async fn fetch<K: Kind>(&mut self, name: &str) -> Result<bool, ApiError> {
        let found = limited(self.api::<K>().get_opt(name)).await?;
        let exists = found.is_some();
        K::cache(&mut self.resources).correct(name, found);
        Ok(exists)
    }

    /// Caches the result of a write. If the write lost a race, it reads the object that won.
    async fn assume<K: Kind>(&mut self, sent: &K, written: Result<K, ApiError>) -> Result<Rc<K>, ApiError> {
        let is_outdated = |error: &kube::Error| matches!(error, kube::Error::Api(status) if [404, 409].contains(&status.code));
        match written {
            Ok(object) => Ok(K::cache(&mut self.resources).assume(object)),
            Err(ApiError::Failed(error)) if is_outdated(&error) => {
                self.fetch::<K>(&sent.name_any()).await?;
                Err(ApiError::Outdated)
            }
            Err(error) => Err(error),
        }
    }
}

pub async fn limited<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    let answer = tokio::time::timeout(CALL_LIMIT, call).await.map_err(|_| ApiError::Timeout)?;
    answer.map_err(|error| ApiError::Failed(error.into()))
}
