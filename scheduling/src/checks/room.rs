//! The plugins NodePorts, NodeResourcesFit and NodeVolumeLimits: what other pods have taken of a node.

use std::collections::BTreeMap;

use crate::cluster::Cluster;
use crate::findings::Refusal;
use crate::judgement::Judgement;
use crate::pod::{HostPort, Pod};
use crate::pod_index::PODS;

pub(super) fn check_host_ports<'a>(cluster: &'a Cluster, pod: &'a Pod, judgement: &mut Judgement<'a>) {
    for port in &pod.host_ports {
        let collides = |other: &HostPort| {
            let shares_address =
                port.address.is_none() || other.address.is_none() || port.address == other.address;
            other.number == port.number && other.protocol == port.protocol && shares_address
        };
        for user in
            cluster.pods.with_host_port(port.number).filter(|it| it.pod.host_ports.iter().any(collides))
        {
            judgement.refuse(user.node, Refusal::HostPort { port, user: &user.pod });
        }
    }
}

pub(super) fn check_resources<'a>(cluster: &Cluster, pod: &'a Pod, judgement: &mut Judgement<'a>) {
    let requests = pod.requests.iter().map(|(resource, amount)| (&**resource, *amount));
    // A node that is overcommitted still takes a pod that asks for none of that resource.
    for (resource, requested) in [(PODS, 1)].into_iter().chain(requests).filter(|(_, amount)| *amount > 0) {
        let taken = cluster.pods.requested(resource);
        for (node, allocatable) in cluster.nodes.allocatable(resource).iter().enumerate() {
            let left = allocatable.saturating_sub(taken.map_or(0, |taken| taken[node]));
            if requested > left {
                judgement.refuse(node, Refusal::Insufficient { resource, requested, left });
            }
        }
    }
}

pub(super) fn check_volume_limits<'a>(cluster: &'a Cluster, pod: &Pod, judgement: &mut Judgement<'a>) {
    let mut new_volumes: BTreeMap<&str, Vec<u32>> = BTreeMap::new();
    for claim in pod.claims.iter().filter_map(|name| cluster.claim(name)) {
        let Some(driver) = cluster.storage.driver_of(claim) else { continue };
        let mut is_new = vec![true; cluster.storage.limits(driver).len()];
        if is_new.is_empty() {
            continue;
        }
        cluster.pods.using_claim(&claim.name).for_each(|user| is_new[user.node] = false);
        let counts = new_volumes.entry(driver).or_insert_with(|| vec![0; is_new.len()]);
        counts.iter_mut().zip(is_new).for_each(|(count, is_new)| *count += u32::from(is_new));
    }
    for (driver, new) in new_volumes {
        let attached = cluster.attached.get(driver);
        for (node, limit) in cluster.storage.limits(driver).iter().enumerate() {
            let total = new[node].saturating_add(attached.map_or(0, |attached| attached[node]));
            if let Some(limit) = limit.filter(|&limit| new[node] > 0 && total > limit) {
                judgement.refuse(node, Refusal::VolumeLimit { driver, limit });
            }
        }
    }
}
