//! CreateVolume.

use bpfman_csi::v1::{CreateVolumeRequest, CreateVolumeResponse};
use headroom_cluster::names::{is_dns_label, is_dns_subdomain};
use headroom_cluster::quantity;
use headroom_cluster::resources::{LVMLogicalVolume, LVMVolumeGroup, SourceKind};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use tonic::Code;

use super::Service;
use super::reservation::Pool;
use crate::cluster::in_time;
use crate::failure::{Failure, Outcome};
use crate::plan::placement::{self, Nodes};
use crate::plan::volume::{self, Existing, Source, Wanted};

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

impl Service {
    pub(super) async fn create(&self, request: &CreateVolumeRequest) -> Outcome<CreateVolumeResponse> {
        let wanted = Wanted::read(request)?;
        let requirement = request.accessibility_requirements.as_ref();
        let (selected_node, found) =
            tokio::try_join!(self.selected_node(&wanted), self.cluster.find::<LVMLogicalVolume>(&wanted.id))?;
        let nodes = Nodes::of(selected_node, requirement);
        // Where there is a claim, the order only spreads a StatefulSet blindly. Else it may be all that tells of a pod.
        let preferred =
            requirement.filter(|_| wanted.claim.is_none()).map(|it| placement::named_in(&it.preferred));

        let (resource, group) = match self.keep(found, &wanted, &nodes).await? {
            Some(kept) => kept,
            None => self.submit(&wanted, &nodes, &preferred.unwrap_or_default()).await?,
        };
        let made = self.until_made(resource).await?;
        Ok(CreateVolumeResponse { volume: Some(volume::describe(&made, Some(&group))) })
    }

    /// The request's topology cannot tell a claim that the scheduler has pinned from one with a single node to go to.
    async fn selected_node(&self, wanted: &Wanted) -> Outcome<Option<String>> {
        let named = wanted
            .claim
            .as_ref()
            .filter(|(namespace, name)| is_dns_label(namespace) && is_dns_subdomain(name));
        let Some((namespace, name)) = named else { return Ok(None) };
        let claims = Api::<PersistentVolumeClaim>::namespaced(self.cluster.client.clone(), namespace);
        let claim = in_time(claims.get_opt(name)).await?;
        Ok(claim
            .and_then(|claim| claim.annotations().get(SELECTED_NODE).cloned())
            .filter(|node| !node.is_empty()))
    }

    /// What an earlier call has left, unless it is of no use and has been removed.
    async fn keep(
        &self,
        found: Option<LVMLogicalVolume>,
        wanted: &Wanted,
        nodes: &Nodes,
    ) -> Outcome<Option<(LVMLogicalVolume, LVMVolumeGroup)>> {
        let Some(found) = found else { return Ok(None) };
        let group = self.cluster.find(&found.spec.lvm_volume_group_name).await?;
        match wanted.judge(&found, group.as_ref(), nodes)? {
            Existing::Keep => Ok(Some(found).zip(group)),
            Existing::Replace => self.withdraw(found).await.map(|()| None),
        }
    }

    async fn submit(
        &self,
        wanted: &Wanted,
        nodes: &Nodes,
        preferred: &[String],
    ) -> Outcome<(LVMLogicalVolume, LVMVolumeGroup)> {
        let source = match &wanted.source {
            None => None,
            Some(it) if it.kind == SourceKind::LVMLogicalVolume => {
                Some(Source::of_volume(&self.cluster.get(&it.name).await?)?)
            }
            Some(it) => Some(Source::of_snapshot(&self.cluster.get(&it.name).await?)?),
        };
        let groups = self.groups.all().await?;
        let candidates =
            placement::candidates(groups.iter().map(AsRef::as_ref), wanted, source.as_ref(), nodes)?;
        let is_held = matches!(nodes, Nodes::Pinned(_)) && candidates.len() == 1;
        let group = match is_held {
            true => candidates[0],
            false => {
                self.reserve(wanted, wanted.bytes(source.as_ref()), &candidates, nodes, preferred).await?
            }
        };
        let resource = wanted.resource(group, source.as_ref());
        if resource.is_err() && !is_held {
            self.reservations.release(&reservation_id(wanted), &pool_in(group, wanted)).await;
        }
        Ok((in_time(self.cluster.api().create(&PostParams::default(), &resource?)).await?, group.clone()))
    }

    async fn reserve<'a>(
        &self,
        wanted: &Wanted,
        bytes: i64,
        candidates: &[&'a LVMVolumeGroup],
        nodes: &Nodes,
        preferred: &[String],
    ) -> Outcome<&'a LVMVolumeGroup> {
        let group_of = |pool: &Pool| {
            let found =
                candidates.binary_search_by_key(&Some(&pool.group), |group| group.metadata.name.as_ref());
            found.ok().map(|index| candidates[index])
        };
        let rank = |pool: &Pool| {
            let node = group_of(pool).map(placement::node_of);
            preferred.iter().position(|listed| Some(listed.as_str()) == node).unwrap_or(usize::MAX)
        };
        let pools: Vec<_> = candidates.iter().map(|group| pool_in(group, wanted)).collect();
        let reserved = self.reservations.reserve(&reservation_id(wanted), bytes, &pools, rank).await?;
        reserved.as_ref().and_then(group_of).ok_or_else(|| {
            let (size, place) = (quantity::format(bytes), nodes.place());
            Failure::new(
                Code::ResourceExhausted,
                format!("no {} has {size} available {place}", wanted.parameters),
            )
        })
    }
}

/// By either name the extender ends the reservation when the volume appears. By the claim's, it also knows its pin.
fn reservation_id(wanted: &Wanted) -> String {
    wanted.claim.as_ref().map_or_else(|| wanted.id.clone(), |(namespace, name)| format!("{namespace}/{name}"))
}

fn pool_in(group: &LVMVolumeGroup, wanted: &Wanted) -> Pool {
    Pool { group: group.name_any(), thin_pool: wanted.parameters.thin_pool.clone().unwrap_or_default() }
}
