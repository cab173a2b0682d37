//! The agent's resources on the API server.

use std::fmt::Debug;
use std::time::Duration;

use headroom_cluster::names::is_dns_subdomain;
use headroom_cluster::resources::{LVMLogicalVolume, LVMVolumeGroup};
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::runtime::wait::await_condition;
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::timeout;
use tonic::Code;

use crate::failure::{Failure, Outcome};

/// How long a call waits for the agent. It is under the chart's `--timeout` for the sidecars, so that the event
/// says what was awaited.
const PATIENCE: Duration = Duration::from_secs(50);
/// For one request. A node's call is not cancelled with its caller, and must not keep its volume's turn for ever.
const REQUEST_LIMIT: Duration = Duration::from_secs(20);

pub trait Kind:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}
impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Kind for K {}

#[derive(Clone)]
pub struct Cluster {
    pub client: kube::Client,
}

pub async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> Outcome<T> {
    let late =
        |_| Failure::new(Code::Unavailable, format!("the API server did not answer in {REQUEST_LIMIT:?}"));
    Ok(timeout(REQUEST_LIMIT, request).await.map_err(late)??)
}

impl Cluster {
    pub fn new(client: kube::Client) -> Self {
        Self { client }
    }

    pub fn api<K: Kind>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    /// A name that no resource can have is not asked for, since it would be put in a URL.
    pub async fn find<K: Kind>(&self, name: &str) -> Outcome<Option<K>> {
        if is_dns_subdomain(name) { in_time(self.api().get_opt(name)).await } else { Ok(None) }
    }

    pub async fn get<K: Kind>(&self, name: &str) -> Outcome<K> {
        let absent = || Failure::new(Code::NotFound, format!("there is no {} {name:?}", K::kind(&())));
        self.find(name).await?.ok_or_else(absent)
    }

    pub async fn group_of(&self, volume: &LVMLogicalVolume) -> Outcome<LVMVolumeGroup> {
        self.get(&volume.spec.lvm_volume_group_name).await
    }

    /// Fails with `Aborted` if the resource has changed since it was read.
    pub async fn patch<K: Kind>(&self, resource: &K, mut patch: Value) -> Outcome<K> {
        patch["metadata"]["resourceVersion"] = resource.resource_version().into();
        in_time(self.api().patch(&resource.name_any(), &PatchParams::default(), &Patch::Merge(patch))).await
    }

    /// Fails with `Aborted` if the resource has changed since it was read. Returns it, unless it is gone at once.
    pub async fn delete<K: Kind>(&self, resource: &K) -> Outcome<Option<K>> {
        let unchanged = Preconditions { uid: resource.uid(), resource_version: resource.resource_version() };
        let options = DeleteParams::default().preconditions(unchanged);
        let deleted = async {
            match self.api::<K>().delete(&resource.name_any(), &options).await {
                Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
                other => other.map(|answer| answer.left()),
            }
        };
        in_time(deleted).await
    }

    /// Waits until the resource is settled or gone, or patience ends, and returns it as it is then.
    pub async fn until<K: Kind>(
        &self,
        resource: K,
        is_settled: impl Fn(&K) -> bool + Send + Sync,
    ) -> Outcome<Option<K>> {
        if is_settled(&resource) {
            return Ok(Some(resource));
        }
        let name = resource.name_any();
        let is_same = |found: &K| found.uid() == resource.uid();
        let is_over = |found: Option<&K>| found.is_none_or(|found| !is_same(found) || is_settled(found));
        let found = match timeout(PATIENCE, await_condition(self.api(), &name, is_over)).await {
            Ok(Ok(found)) => found,
            Ok(Err(error)) => {
                return Err(Failure::new(Code::Unavailable, format!("cannot watch {name}: {error}")));
            }
            Err(_) => self.find(&name).await?,
        };
        Ok(found.filter(is_same))
    }
}
