//! One of the objects that Headroom keeps in its own namespace.

use std::fmt::Debug;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::api_error::{ApiError, within};

const TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct OwnObject<K> {
    api: Api<K>,
    pub name: String,
}

impl<K> OwnObject<K>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + Serialize
        + DeserializeOwned,
{
    pub fn new(client: &Client, namespace: &str, name: String) -> Self {
        Self { api: Api::namespaced(client.clone(), namespace), name }
    }

    pub async fn get(&self) -> Result<Option<K>, ApiError> {
        match within(TIMEOUT, self.api.get(&self.name)).await {
            Err(ApiError::NotFound) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Replaces the object if `object` has a resource version, which must then be current; else creates it.
    pub async fn write(&self, mut object: K) -> Result<K, ApiError> {
        object.meta_mut().name = Some(self.name.clone());
        object.labels_mut().insert("app.kubernetes.io/managed-by".into(), "headroom".into());
        if object.resource_version().is_some() {
            within(TIMEOUT, self.api.replace(&self.name, &PostParams::default(), &object)).await
        } else {
            within(TIMEOUT, self.api.create(&PostParams::default(), &object)).await
        }
    }

    pub async fn annotate(&self, key: &str, value: &str) -> Result<(), ApiError> {
        let patch = Patch::Merge(serde_json::json!({"metadata": {"annotations": {key: value}}}));
        within(TIMEOUT, self.api.patch(&self.name, &PatchParams::default(), &patch)).await.map(drop)
    }
}
