//! What the scheduler asks of a pod's claims before it looks at any node.

use std::sync::Arc;

use crate::cluster::Cluster;
use crate::findings::{Obstacle, Unjudged, without_namespace};
use crate::judgement::Judgement;
use crate::pod::Pod;
use crate::storage::{Binding, Claim, Class, Volume};

/// The claims that limit a pod's choice of nodes.
#[derive(Default)]
pub(super) struct Claims<'a> {
    pub bound: Vec<(&'a Claim, &'a Volume)>,
    /// Those that wait for the scheduler to choose a node.
    pub waiting: Vec<(&'a Claim, &'a Class)>,
}

pub(super) fn sort_out<'a>(cluster: &'a Cluster, pod: &Pod, judgement: &mut Judgement<'a>) -> Claims<'a> {
    let mut claims = Claims::default();
    for name in &pod.claims {
        if let Err(obstacle) = claims.add(cluster, pod, name, judgement) {
            judgement.obstacles.push(obstacle);
        }
    }
    claims
}

impl<'a> Claims<'a> {
    fn add(
        &mut self,
        cluster: &'a Cluster,
        pod: &Pod,
        full_name: &str,
        judgement: &mut Judgement<'a>,
    ) -> Result<(), Obstacle> {
        let name = || Arc::from(without_namespace(full_name));
        let claim = cluster.claim(full_name).ok_or_else(|| Obstacle::ClaimNotFound { claim: name() })?;
        if claim.deleting {
            return Err(Obstacle::ClaimDeleting { claim: name() });
        }
        if claim.terms.access_modes.iter().any(|mode| mode == "ReadWriteOncePod")
            && let Some(user) = cluster.pods.using_claim(full_name).next()
        {
            return Err(Obstacle::ClaimInUse { claim: name(), pod: user.pod.name.clone() });
        }
        if let Some(volume) = claim.volume.clone() {
            return match cluster.volume(&volume) {
                None => Err(Obstacle::VolumeNotFound { claim: name(), volume }),
                Some(_) if claim.only_names_volume => Err(Obstacle::NotBound { claim: name(), volume }),
                Some(volume) => {
                    self.bound.push((claim, volume));
                    Ok(())
                }
            };
        }

        let class = claim.class.clone().ok_or_else(|| Obstacle::NoClass { claim: name() })?;
        let class = cluster.class(&class).ok_or_else(|| Obstacle::ClassNotFound { claim: name(), class })?;
        if let Some(driver) = unregistered_driver(cluster, claim, class) {
            judgement.obstacles.push(Obstacle::DriverNotRegistered { claim: name(), driver });
        }
        match (class.binding, &pod.node) {
            (Binding::Immediate, _) if claim.supposed => {
                judgement.cannot_judge(Unjudged::ImmediateClass { class: class.name.clone() });
            }
            (Binding::Immediate, _) => {
                return Err(Obstacle::ImmediateClaim { claim: name(), class: class.name.clone() });
            }
            (Binding::WaitForFirstConsumer, Some(node)) if claim.selected_node.is_none() => {
                return Err(Obstacle::NodeNameSet { claim: name(), node: node.clone() });
            }
            (Binding::WaitForFirstConsumer, _) => self.waiting.push((claim, class)),
        }
        Ok(())
    }
}

/// The scheduler itself does not check this. It picks a node, and the volume is then never made.
fn unregistered_driver(cluster: &Cluster, claim: &Claim, class: &Class) -> Option<Arc<str>> {
    let (driver, storage) = (class.provisioner.as_ref()?, &cluster.storage);
    let is_csi = class.is_csi || storage.driver(driver).is_some();
    let is_missing = is_csi && cluster.knows_registrations && !storage.is_registered(driver);
    (is_missing && storage.candidates(claim).is_empty()).then(|| driver.clone())
}
