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
/// For a write that loses to the agent's.
const WRITE_ATTEMPTS: usize = 4;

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

    /// Applies the patch that `decide` gives, if any, to the resource as it is by then.
    pub async fn edit<K: Kind>(
        &self,
        resource: K,
        decide: impl Fn(&K) -> Outcome<Option<Value>>,
    ) -> Outcome<K> {
        let decide = &decide;
        let write = |resource: K| async move {
            let Some(mut patch) = decide(&resource)? else { return Ok(resource) };
            patch["metadata"]["resourceVersion"] = resource.resource_version().into();
            in_time(self.api().patch(&resource.name_any(), &PatchParams::default(), &Patch::Merge(patch)))
                .await
        };
        self.write_latest(resource, write).await
    }

    /// Deletes the resource, if `allow` does so as it is by then. Returns it, unless it is gone at once.
    pub async fn delete<K: Kind>(&self, resource: K, allow: fn(&K) -> Outcome) -> Outcome<Option<K>> {
        let write = |resource: K| async move {
            allow(&resource)?;
            let unchanged =
                Preconditions { uid: resource.uid(), resource_version: resource.resource_version() };
            let options = DeleteParams::default().preconditions(unchanged);
            let deleted = async {
                match self.api::<K>().delete(&resource.name_any(), &options).await {
                    Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
                    other => other.map(|answer| answer.left()),
                }
            };
            in_time(deleted).await
        };
        self.write_latest(resource, write).await
    }

    /// The agent writes a status whenever it likes, so a `write` that finds the resource changed is tried on a new reading.
    async fn write_latest<K: Kind, T, Write: Future<Output = Outcome<T>>>(
        &self,
        mut resource: K,
        write: impl Fn(K) -> Write,
    ) -> Outcome<T> {
        let (name, uid) = (resource.name_any(), resource.uid());
        for _ in 1..WRITE_ATTEMPTS {
            let conflict = match write(resource).await {
                Err(failure) if failure.code == Code::Aborted => failure,
                written => return written,
            };
            resource = self.find::<K>(&name).await?.filter(|found| found.uid() == uid).ok_or(conflict)?;
        }
        write(resource).await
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use kube::client::Body;
    use serde_json::json;

    use super::*;
    use crate::fixtures::llv;

    fn at_version(version: usize, uid: &str) -> LVMLogicalVolume {
        llv(json!({"metadata": {"uid": uid, "resourceVersion": version.to_string()}}))
    }

    /// An API server on which the agent gets in just before each of the first `conflicts` writes. Its volume has this `uid`.
    fn contended(conflicts: usize, uid: &'static str) -> Cluster {
        let version = Arc::new(AtomicUsize::new(0));
        let server = tower::service_fn(move |request: http::Request<Body>| {
            let is_lost = request.method() != "GET" && version.load(Ordering::Relaxed) < conflicts;
            let (code, body) = if is_lost {
                version.fetch_add(1, Ordering::Relaxed);
                (409, json!({"kind": "Status", "status": "Failure", "reason": "Conflict", "code": 409}))
            } else {
                (200, json!(at_version(version.load(Ordering::Relaxed), uid)))
            };
            std::future::ready(
                http::Response::builder().status(code).body(Body::from(body.to_string().into_bytes())),
            )
        });
        Cluster::new(kube::Client::new(server, "default"))
    }

    #[tokio::test]
    async fn a_write_that_loses_to_the_agent_is_repeated_a_few_times_and_only_on_the_same_volume() {
        for (conflicts, uid, expected) in
            [(3, "same", None), (4, "same", Some(Code::Aborted)), (1, "other", Some(Code::Aborted))]
        {
            let edited = contended(conflicts, uid).edit(at_version(0, "same"), |_| Ok(Some(json!({})))).await;
            let deleted = contended(conflicts, uid).delete(at_version(0, "same"), |_| Ok(())).await;
            assert_eq!([edited.err(), deleted.err()].map(|it| it.map(|it| it.code)), [expected; 2]);
        }
    }

    #[tokio::test]
    async fn a_repeated_write_is_decided_anew() {
        fn allow(volume: &LVMLogicalVolume) -> Outcome {
            let is_unchanged = volume.resource_version().as_deref() == Some("0");
            if is_unchanged { Ok(()) } else { Err(Failure::precondition("it is mounted now")) }
        }
        let decide = |volume: &LVMLogicalVolume| allow(volume).map(|()| Some(json!({})));
        let edited = contended(1, "same").edit(at_version(0, "same"), decide).await;
        let deleted = contended(1, "same").delete(at_version(0, "same"), allow).await;
        assert_eq!(
            [edited.err(), deleted.err()].map(|it| it.map(|it| it.code)),
            [Some(Code::FailedPrecondition); 2]
        );
    }
}
