//! Placing pods one after the other, each taking its space and its node from the next.

use std::collections::HashMap;
use std::sync::Arc;

use headroom_ledger::{HoldState, NodeNames, NodeNumber, Pod, Sketch};

use super::answer::PlannedPod;
use super::surroundings::{Candidate, Offer, Surroundings};
use super::whole::Placement;
use crate::inquiry::diagnosis::Diagnosis;
use crate::inquiry::question::Unjudged;
use crate::inquiry::report::{Detail, PodReport};
use crate::inquiry::wording::{RoundedSize, counted};

/// Each explanation looks at every node in full.
const MAX_EXPLANATIONS: usize = 10;

/// A node with its places in the sketch and the surroundings, since every pod goes through every node.
pub(super) struct PlanNode {
    pub name: Arc<str>,
    number: NodeNumber,
    /// `None` if the scheduler does not know it.
    pub position: Option<usize>,
    /// How many pods with no managed claim it has been given.
    turns: usize,
}

pub(super) struct Placer<'a> {
    pub sketch: Sketch,
    /// `None` if only storage is judged.
    pub surroundings: Option<Surroundings<'a>>,
    pub unjudged: Unjudged,
    /// By name. Lists of nodes hold indices of this one.
    nodes: Vec<PlanNode>,
    /// The order of preference among equal scores.
    order: Vec<usize>,
    /// By name, the pods that were admitted and got no node.
    refused: HashMap<Arc<str>, Candidate>,
    explanations: usize,
}

impl<'a> Placer<'a> {
    /// The `nodes` must be sorted.
    pub fn new(sketch: Sketch, surroundings: Option<Surroundings<'a>>, nodes: Vec<Arc<str>>) -> Self {
        let placed = |name: Arc<str>| PlanNode {
            number: sketch.number_of(&name),
            position: surroundings.as_ref().and_then(|it| it.cluster().position(&name)),
            turns: 0,
            name,
        };
        Self {
            order: (0..nodes.len()).collect(),
            nodes: nodes.into_iter().map(placed).collect(),
            sketch,
            surroundings,
            unjudged: Unjudged::default(),
            refused: HashMap::new(),
            explanations: 0,
        }
    }

    /// Judges storage alone, on every node.
    pub fn place_anywhere(&mut self, pod: &Pod) -> PlannedPod {
        self.take_space(pod, &self.order.clone())
    }

    /// Whether some node has room for the pod, usable or not.
    pub fn has_room(&mut self, pod: &Pod) -> bool {
        self.sketch.fits(pod, &self.node_names())
    }

    fn node_names(&self) -> NodeNames {
        self.nodes.iter().map(|node| &node.name).collect()
    }

    /// Places a pod, if it was admitted, on a node that the scheduler offers. One that gets none takes no space, and
    /// is left as if it did not fit.
    pub fn schedule(
        &mut self,
        pod: &Pod,
        admitted: Result<Candidate, String>,
        takes_node: bool,
    ) -> Placement {
        let refused = |cause| Placement {
            storage: PlannedPod { name: pod.name.clone(), fits: false, node: None, needed: 0 },
            schedulable: Some(false),
            schedulable_node: None,
            cause: Some(cause),
        };
        let candidate = match admitted {
            Ok(candidate) => candidate,
            Err(why) => return refused(why),
        };
        let Some(offer) = self.surroundings.as_mut().map(|it| it.offer(&candidate, &self.nodes, &self.order))
        else {
            return refused("the scheduler's checks were not made".into());
        };
        let storage = self.take_space(pod, &offer.nodes);
        let Some(node) = storage.node.clone().or_else(|| storage.fits.then(|| self.next_turn(&offer))?)
        else {
            let cause = self.cause(pod, &candidate, &offer);
            self.refused.insert(pod.name.clone(), candidate);
            return refused(cause);
        };
        if let Some(surroundings) = self.surroundings.as_mut().filter(|_| takes_node) {
            surroundings.place(candidate, &node);
        }
        Placement { storage, schedulable: Some(true), schedulable_node: Some(node), cause: None }
    }

    /// A pod that needs no space stays where it runs, or else goes to the node that has had the fewest such pods.
    fn next_turn(&mut self, offer: &Offer) -> Option<Arc<str>> {
        let fewest = offer.nodes.iter().copied().min_by_key(|&node| self.nodes[node].turns);
        let node = &mut self.nodes[offer.present_node.or(fewest)?];
        node.turns += 1;
        Some(node.name.clone())
    }

    fn cause(&mut self, pod: &Pod, candidate: &Candidate, offer: &Offer) -> String {
        let mut causes = self.surroundings.as_ref().map(|it| it.causes(candidate)).unwrap_or_default();
        if !offer.nodes.is_empty() {
            let storage = match self.sketch.managed_claims(pod) {
                Err(reason) => reason.message,
                Ok(_) => format!("no room on {}", counted(offer.nodes.len(), "node")),
            };
            causes.insert(0, storage);
        }
        if causes.is_empty() { "there is no node".into() } else { causes.join(", ") }
    }

    fn take_space(&mut self, pod: &Pod, nodes: &[usize]) -> PlannedPod {
        let mut planned = PlannedPod { name: pod.name.clone(), fits: false, node: None, needed: 0 };
        let Ok(managed) = self.sketch.managed_claims(pod) else { return planned };
        self.unjudged.add(&self.sketch, pod, &managed);
        if managed.is_empty() {
            return PlannedPod { fits: !nodes.is_empty(), ..planned };
        }
        let settled = self.sketch.held_by(pod, |state| state != HoldState::Offered);
        let numbers = nodes.iter().map(|&node| self.nodes[node].number);
        let wanted = match self.sketch.place_among(pod, numbers, |position| &self.nodes[nodes[position]].name)
        {
            Some(position) => {
                let node = nodes[position];
                (planned.fits, planned.node) = (true, Some(self.nodes[node].name.clone()));
                // kube-scheduler spreads replicas, so a node that has just had one loses the next tie.
                self.order.retain(|&other| other != node);
                self.order.push(node);
                self.sketch.held_by(pod, |_| true)
            }
            None => managed.iter().fold(0, |sum, claim| claim.needed.saturating_add(sum)),
        };
        planned.needed = wanted.saturating_sub(settled).max(0);
        planned
    }

    /// Why no node has room for the pod. `None` once enough has been explained.
    pub fn explain(&mut self, pod: &Pod) -> Option<PodReport> {
        // The plan has notes of its own.
        Some(PodReport { notes: Vec::new(), ..self.diagnose(pod)?.storage })
    }

    /// The same in a few words.
    pub fn explain_briefly(&mut self, pod: &Pod) -> Option<String> {
        let diagnosis = self.diagnose(pod)?;
        match diagnosis.nearest_usable {
            Some(miss) => Some(format!(
                "the nearest miss is {}, short by {}",
                miss.node,
                RoundedSize::Up(miss.short_by)
            )),
            None => diagnosis.usable_groups.into_iter().next()?.message,
        }
    }

    /// Its remedies name only the nodes that the pod can use, where those are known.
    fn diagnose(&mut self, pod: &Pod) -> Option<Diagnosis> {
        let (nodes, detail) = (self.nodes_to_explain()?, Detail::NearestNodes);
        Some(match (&self.surroundings, self.refused.get(&pod.name)) {
            (Some(surroundings), Some(candidate)) => {
                surroundings.diagnose(&mut self.sketch, pod, candidate, &nodes)
            }
            // No space helps a pod that is not admitted.
            (Some(_), None) => PodReport::of(self.sketch.explain(pod, &nodes), detail).into(),
            (None, _) => PodReport::new(&mut self.sketch, pod, &nodes, detail).into(),
        })
    }

    fn nodes_to_explain(&mut self) -> Option<NodeNames> {
        if self.explanations == MAX_EXPLANATIONS {
            return None;
        }
        self.explanations += 1;
        Some(self.node_names())
    }
}
