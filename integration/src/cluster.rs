//! A Kubernetes client that speaks plain JSON, so that tests share no types with the product.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{
    Api, ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams,
    PostParams, TypeMeta,
};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

use crate::objects::name_of;
use crate::wait::eventually;

const PARALLEL_WRITES: usize = 16;

/// Methods find an object by its `apiVersion`, `kind`, namespace and name, and ignore the rest.
#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
}

impl Cluster {
    /// A client with the kubeconfig's rights, which ignores any proxy in the environment.
    pub async fn connect(kubeconfig: &Path) -> Result<Self> {
        let file = Kubeconfig::read_from(kubeconfig)?;
        let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        Ok(Self { client: config.try_into()? })
    }

    /// The kube client underneath.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// Creates an object, with its status if it has one, and returns it as stored.
    pub async fn create(&self, object: &Value) -> Result<Value> {
        let (api, body) = (self.api_of(object)?, serde_json::from_value(object.clone())?);
        let created = api.create(&PostParams::default(), &body).await;
        let created = serde_json::to_value(created.with_context(|| failure("create", object))?)?;
        match object.get("status") {
            // A Node is the one kind with a status subresource that keeps its status at creation.
            Some(status) if object["kind"] != "Node" && created["status"] != *status => {
                self.patch_status(object, status.clone()).await
            }
            _ => Ok(created),
        }
    }

    /// Creates objects, several at a time and so in no set order. Returns them in the order given.
    pub async fn create_all(&self, objects: impl IntoIterator<Item = Value>) -> Result<Vec<Value>> {
        let creations = stream::iter(objects).map(|object| async move { self.create(&object).await });
        creations.buffered(PARALLEL_WRITES).try_collect().await
    }

    /// The object as stored. It fails if there is none.
    pub async fn get(&self, object: &Value) -> Result<Value> {
        self.find(object).await?.with_context(|| format!("no {} {}", object["kind"], name_of(object)))
    }

    /// The object as stored, or `None` if the API server says that there is none.
    pub async fn find(&self, object: &Value) -> Result<Option<Value>> {
        let found = self.api_of(object)?.get_opt(name_of(object)).await;
        Ok(found.with_context(|| failure("get", object))?.map(serde_json::to_value).transpose()?)
    }

    /// The objects of a kind, in one namespace or in all.
    pub async fn list(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Result<Vec<Value>> {
        let list = self.api(api_version, kind, namespace).list(&ListParams::default()).await;
        let types = TypeMeta { api_version: api_version.into(), kind: kind.into() };
        let items = list.with_context(|| format!("cannot list {kind}"))?.items.into_iter();
        items
            .map(|item| Ok(serde_json::to_value(DynamicObject { types: Some(types.clone()), ..item })?))
            .collect()
    }

    /// Applies a JSON merge patch.
    pub async fn patch(&self, object: &Value, patch: Value) -> Result<Value> {
        let api = self.api_of(object)?;
        let patched = api.patch(name_of(object), &PatchParams::default(), &Patch::Merge(patch)).await;
        Ok(serde_json::to_value(patched.with_context(|| failure("patch", object))?)?)
    }

    /// Merges `status` into the object's status subresource.
    pub async fn patch_status(&self, object: &Value, status: Value) -> Result<Value> {
        let (api, patch) = (self.api_of(object)?, Patch::Merge(json!({"status": status})));
        let patched = api.patch_status(name_of(object), &PatchParams::default(), &patch).await;
        Ok(serde_json::to_value(patched.with_context(|| failure("patch the status of", object))?)?)
    }

    /// Deletes with no grace period, since no kubelet would end a pod's.
    pub async fn delete(&self, object: &Value) -> Result<()> {
        let deleted =
            self.api_of(object)?.delete(name_of(object), &DeleteParams::default().grace_period(0)).await;
        deleted.map(drop).with_context(|| failure("delete", object))
    }

    /// Creates CustomResourceDefinitions and waits until their kinds are served.
    pub async fn install(&self, definitions: &[Value]) -> Result<()> {
        for definition in definitions {
            let mut definition = definition.clone();
            definition.as_object_mut().context("a definition is no object")?.remove("status");
            self.create(&definition).await?;
        }
        for definition in definitions {
            eventually(&format!("{} is established", name_of(definition)), async || {
                let status = self.get(definition).await?["status"].take();
                let mut conditions = status["conditions"].as_array().into_iter().flatten();
                ensure!(
                    conditions.any(|it| it["type"] == "Established" && it["status"] == "True"),
                    "{status}"
                );
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    /// kube's API for a kind, in one namespace or in all: for watches, and options that the methods lack.
    pub fn api(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Api<DynamicObject> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client(), namespace, &resource),
            None => Api::all_with(self.client(), &resource),
        }
    }

    fn api_of(&self, object: &Value) -> Result<Api<DynamicObject>> {
        let api_version = object["apiVersion"].as_str().context("the object has no apiVersion")?;
        let kind = object["kind"].as_str().context("the object has no kind")?;
        Ok(self.api(api_version, kind, object["metadata"]["namespace"].as_str()))
    }
}

fn failure(verb: &str, object: &Value) -> String {
    format!("cannot {verb} {} {}", object["kind"], name_of(object))
}
