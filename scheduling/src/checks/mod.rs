//! kube-scheduler's filter plugins, in the order of its default profile.

mod claims;
mod node_rules;
mod pod_affinity;
mod room;
mod spread;
mod volumes;

use crate::cluster::Cluster;
use crate::findings::{Obstacle, Refusal, Unjudged};
use crate::judgement::Judgement;
use crate::pod::Pod;

impl Cluster {
    /// Judges every node for the pod. One that is in the cluster already counts against itself, so remove it first.
    ///
    /// A pod with a `nodeName` meets no scheduler. It is judged by what the kubelet of that node checks.
    pub fn judge<'a>(&'a self, pod: &'a Pod) -> Judgement<'a> {
        let mut judgement = Judgement::new(self.nodes.all());
        judgement.obstacles.extend(self.obstacles_of_pod(pod));
        let claims = claims::sort_out(self, pod, &mut judgement);

        judgement.refuse_unless(&self.present, Refusal::Gone);
        node_rules::check_name_and_taints(self, pod, &mut judgement);
        node_rules::check_selectors(self, pod, &mut judgement);
        room::check_host_ports(self, pod, &mut judgement);
        room::check_resources(self, pod, &mut judgement);
        if pod.node.is_some() {
            volumes::check_bound(self, &claims.bound, &mut judgement);
        } else {
            room::check_volume_limits(self, pod, &mut judgement);
            volumes::check_bound(self, &claims.bound, &mut judgement);
            volumes::check_unbound(self, &claims.waiting, &mut judgement);
            volumes::check_zones(self, &claims.bound, &mut judgement);
            spread::check(self, pod, &mut judgement);
            pod_affinity::check(self, pod, &mut judgement);
        }
        self.name_unjudged(pod, &mut judgement);
        judgement
    }

    fn obstacles_of_pod(&self, pod: &Pod) -> Vec<Obstacle> {
        let mut obstacles = Vec::new();
        obstacles.extend(pod.deleting.then_some(Obstacle::PodDeleting));
        obstacles.extend(pod.gates.iter().map(|gate| Obstacle::Gated { gate: gate.clone() }));
        let unknown_node = pod.node.clone().filter(|node| self.node(node).is_none());
        obstacles.extend(unknown_node.map(|node| Obstacle::NodeNotFound { node }));
        obstacles
    }

    fn name_unjudged(&self, pod: &Pod, judgement: &mut Judgement<'_>) {
        let is_refused = judgement.obstacles.is_empty() && judgement.usable().next().is_none();
        let may_preempt = pod.node.is_none()
            && !pod.never_preempts
            && (pod.pending_priority_class.is_some() || self.pods.has_priority_below(pod.priority));
        let is_ahead = |other: &&Pod| {
            other.priority >= pod.priority && (other.name != pod.name || other.namespace != pod.namespace)
        };
        let unjudged = &mut judgement.unjudged;
        unjudged.extend(self.gaps.iter().cloned());
        unjudged.extend(pod.asks_for_devices.then_some(Unjudged::Devices));
        unjudged.extend(pod.has_inline_disks.then_some(Unjudged::InlineDisks));
        unjudged.extend(pod.pending_runtime_class.clone().map(|name| Unjudged::RuntimeClass { name }));
        unjudged.extend(pod.untried_scheduler.clone().map(|name| Unjudged::Scheduler { name }));
        unjudged.extend((is_refused && may_preempt).then_some(Unjudged::Preemption));
        for other in self.nominated.iter().filter(is_ahead) {
            unjudged.extend(
                other.nominated.clone().map(|node| Unjudged::Nominated { pod: other.full_name(), node }),
            );
        }
        unjudged.sort();
    }
}
