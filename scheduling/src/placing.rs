//! Supposing that the scheduler has put a pod on a node.

use crate::cluster::Cluster;
use crate::pod::Pod;
use crate::storage::{Claim, Volume};

impl Cluster {
    /// The pod counts on that node from now on. Its unbound claims are bound to volumes there, or else pinned to it.
    /// Published capacity stays as it is, as it does until a driver publishes again.
    pub fn place(&mut self, pod: Pod, node: &str) {
        let Some(position) = self.position(node) else { return };
        let claims = pod.claims.iter().filter_map(|name| self.claim(name));
        let mut unbound: Vec<Claim> =
            claims.filter(|claim| claim.volume.is_none() && claim.selected_node.is_none()).cloned().collect();
        unbound.sort_by_key(|claim| claim.request);
        for mut claim in unbound {
            match self.available_on(&claim, position) {
                Some(volume) => {
                    self.storage.take(&volume);
                    claim.volume = Some(volume.name);
                }
                None => claim.selected_node = Some(node.into()),
            }
            self.add_claim(claim);
        }
        self.add_pod(Pod { node: Some(node.into()), ..pod }, position);
    }

    fn available_on(&self, claim: &Claim, node: usize) -> Option<Volume> {
        let mut candidates = self.storage.candidates(claim).into_iter();
        let found = candidates.find(|it| it.nodes.as_ref().is_none_or(|nodes| nodes.contains(&node)))?;
        Some(Volume::clone(&found.volume))
    }
}
