//! The extender's side: it marks the groups whose agent's Lease has lapsed.
//!
//! It lists the Leases and does not watch them, since a list that succeeds shows that it is not the one cut off.
//! Every replica does this: a write names the version that it was decided on, so only one of them lands.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use headroom_cluster::resources::LVMVolumeGroup;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{ListParams, PostParams};
use kube::core::DeserializeGuard;
use kube::{Api, Client, ResourceExt};
use serde::de::DeserializeOwned;
use slog::{Logger, info, warn};

use super::LEASE_LABEL;
use super::terms::{Sighting, Terms};
use crate::cluster::{ApiError, limited};
use crate::plan::group_status::{self, Presence};

/// Shorter only if a Lease's term is below twice this.
const LIST_INTERVAL: Duration = Duration::from_secs(10);
const WAIT_IF_FORBIDDEN: Duration = Duration::from_secs(60);
const PAGE_SIZE: u32 = 100;

/// Marks an LVMVolumeGroup NotReady when its agent stops renewing its Lease. Never returns.
///
/// Groups that name no Lease, such as those of Deckhouse's agent, are left alone.
pub async fn oversee_agents(client: Client, log: Logger) {
    let mut overseer = Overseer { client, terms: Terms::default(), is_sweep_due: false, log };
    let mut is_failing = false;
    loop {
        let result = overseer.take_turn().await;
        if let (Err(error), false) = (&result, is_failing) {
            info!(overseer.log, "cannot check that the node agents are alive; will keep trying"; "error" => %error);
        }
        is_failing = result.is_err();
        let wait = match result {
            Err(error) if error.code() == Some(403) => WAIT_IF_FORBIDDEN,
            _ => overseer.terms.shortest_running().map_or(LIST_INTERVAL, |term| LIST_INTERVAL.min(term / 2)),
        };
        tokio::time::sleep(wait).await;
    }
}

struct Overseer {
    client: Client,
    terms: Terms,
    /// The groups are listed only then, so a cluster in which no agent dies pays for the Leases alone.
    is_sweep_due: bool,
    log: Logger,
}

impl Overseer {
    async fn take_turn(&mut self) -> Result<(), ApiError> {
        self.is_sweep_due |= self.list_leases().await?;
        if !self.is_sweep_due {
            return Ok(());
        }
        let groups = Api::<DeserializeGuard<LVMVolumeGroup>>::all(self.client.clone());
        let suspect =
            |group: DeserializeGuard<_>| group.0.ok().filter(|group| self.lapsed_lease(group).is_some());
        let suspects = match list(&groups, ListParams::default(), suspect).await {
            Err(error) if error.code() == Some(404) => Vec::new(),
            listed => listed?,
        };
        // An agent that has only just started wrote its Lease after the first list.
        let mut is_due_again = !suspects.is_empty() && self.list_leases().await?;
        for group in suspects {
            is_due_again |= !self.mark(group).await?;
        }
        self.is_sweep_due = is_due_again;
        Ok(())
    }

    /// Tells whether an agent may have gone since the last list.
    async fn list_leases(&mut self) -> Result<bool, ApiError> {
        let leases = Api::<Lease>::all(self.client.clone());
        let listed = list(&leases, ListParams::default().labels(LEASE_LABEL), sighting).await;
        let sightings = listed.inspect_err(|_| self.terms.interrupt())?;
        Ok(self.terms.observe(sightings, Instant::now()))
    }

    fn lapsed_lease(&self, group: &LVMVolumeGroup) -> Option<String> {
        group_status::lease_of(group).filter(|lease| !self.terms.is_held(lease)).map(str::to_owned)
    }

    /// False if the group has changed since it was listed.
    async fn mark(&self, mut group: LVMVolumeGroup) -> Result<bool, ApiError> {
        let Some(lease) = self.lapsed_lease(&group) else { return Ok(true) };
        group_status::summarise(&mut group, &Presence::Lapsed(lease.clone()));
        let (groups, name) = (Api::<LVMVolumeGroup>::all(self.client.clone()), group.name_any());
        match limited(groups.replace_status(&name, &PostParams::default(), &group)).await {
            Ok(_) => {
                warn!(self.log, "a group is not ready, since its agent is gone"; "name" => name, "lease" => lease)
            }
            Err(error) if matches!(error.code(), Some(404 | 409)) => return Ok(false),
            Err(error) => return Err(error),
        }
        Ok(true)
    }
}

fn sighting(lease: Lease) -> Option<Sighting> {
    let spec = lease.spec.as_ref()?;
    let seconds = spec.lease_duration_seconds?.max(1);
    let age = jiff::Timestamp::now().as_second() - spec.renew_time.as_ref()?.0.as_second();
    Some(Sighting {
        lease: format!("{}/{}", lease.namespace()?, lease.name_any()),
        version: lease.resource_version()?,
        term: Duration::from_secs(seconds.unsigned_abs().into()),
        looks_lapsed: age > seconds.into(),
    })
}

/// Keeps no more than a page of whole objects in memory.
async fn list<K: kube::Resource + Clone + DeserializeOwned + Debug, T>(
    api: &Api<K>,
    params: ListParams,
    keep: impl Fn(K) -> Option<T>,
) -> Result<Vec<T>, ApiError> {
    let (mut params, mut kept) = (params.limit(PAGE_SIZE), Vec::new());
    loop {
        let page = limited(api.list(&params)).await?;
        kept.extend(page.items.into_iter().filter_map(&keep));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(kept);
        }
    }
}
