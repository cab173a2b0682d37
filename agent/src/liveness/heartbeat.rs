//! The agent's side: it keeps its Lease renewed.

use std::time::{Duration, Instant};

use actix::Addr;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client, Resource};
use serde_json::json;
use slog::{Logger, warn};

use super::LEASE_LABEL;
use crate::args::Args;
use crate::cluster::{ApiError, limited};
use crate::object_name;
use crate::plan::group_status::Presence;
use crate::reconciler::Reconciler;

/// Two renewals in a row may be lost.
const RENEWALS_PER_TERM: u32 = 3;
const RETRIES_PER_TERM: u32 = 12;

pub struct Heartbeat {
    client: Client,
    node: String,
    name: String,
    term: Duration,
}

impl Heartbeat {
    pub fn new(client: Client, args: &Args) -> Self {
        let name = object_name::of_node("headroom-agent", &args.node);
        // A Lease counts whole seconds.
        let term = Duration::from_secs(args.lease_duration.as_secs().max(1));
        Self { client, node: args.node.clone(), name, term }
    }

    /// Never returns. It tells the reconciler whenever the groups can, or can no longer, rest on the Lease.
    pub async fn run(self, reconciler: Addr<Reconciler>, log: Logger) {
        let lease = format!("{}/{}", self.client.default_namespace(), self.name);
        let (mut renewed, mut is_failing) = (None, false);
        loop {
            let result = self.renew().await;
            match &result {
                Ok(()) if renewed.replace(Instant::now()).is_none() => {
                    reconciler.do_send(Presence::Leased(lease.clone()));
                }
                Ok(()) => {}
                Err(error) => {
                    if !is_failing {
                        warn!(log, "cannot renew the Lease, without which nobody notices if this agent dies";
                            "lease" => &lease, "error" => %error);
                    }
                    if renewed.take_if(|renewed| renewed.elapsed() > self.term).is_some() {
                        reconciler.do_send(Presence::Running);
                    }
                }
            }
            is_failing = result.is_err();
            let is_urgent = is_failing && renewed.is_some();
            tokio::time::sleep(self.term / if is_urgent { RETRIES_PER_TERM } else { RENEWALS_PER_TERM })
                .await;
        }
    }

    async fn renew(&self) -> Result<(), ApiError> {
        let leases = Api::<Lease>::default_namespaced(self.client.clone());
        let spec = LeaseSpec {
            holder_identity: Some(self.node.clone()),
            lease_duration_seconds: self.term.as_secs().try_into().ok(),
            renew_time: Some(MicroTime(jiff::Timestamp::now())),
            ..LeaseSpec::default()
        };
        let labels = Some([(LEASE_LABEL.to_owned(), "true".to_owned())].into());
        let patch = Patch::Merge(json!({"metadata": {"labels": labels}, "spec": spec}));
        match limited(leases.patch(&self.name, &PatchParams::default(), &patch)).await {
            Err(error) if error.code() == Some(404) => {}
            patched => return patched.map(drop),
        }
        // With the Node as its owner, the Lease does not outlive it.
        let node = limited(Api::<Node>::all(self.client.clone()).get(&self.node)).await.ok();
        let owner_references = node.and_then(|node| node.owner_ref(&())).map(|owner| vec![owner]);
        let metadata =
            ObjectMeta { name: Some(self.name.clone()), labels, owner_references, ..ObjectMeta::default() };
        limited(leases.create(&PostParams::default(), &Lease { metadata, spec: Some(spec) })).await.map(drop)
    }
}
