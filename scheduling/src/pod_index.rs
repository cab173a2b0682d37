//! The pods that are on a node, by everything that a check asks about them.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;

use crate::node::Resources;
use crate::pod::{AffinityTerm, Pod};
use crate::selector::LabelSelector;

/// The resource of which each pod takes one.
pub(crate) const PODS: &str = "pods";

/// A pod, and the position of its node.
#[derive(Debug, Clone)]
pub(crate) struct Placed {
    pub pod: Arc<Pod>,
    pub node: usize,
    pub slot: usize,
    /// A copy of the pod's, so that counting thousands of pods need not follow each pointer.
    pub is_deleting: bool,
}

/// The lists hold slots. A pod that is removed leaves its slot empty for ever, so the lists need no change.
#[derive(Debug, Clone, Default)]
pub(crate) struct PodIndex {
    slots: Vec<Option<Placed>>,
    by_name: HashMap<String, usize>,
    by_node: Vec<Vec<usize>>,
    by_namespace: HashMap<Arc<str>, Vec<usize>>,
    /// By key, and then by value.
    by_label: HashMap<Arc<str>, HashMap<Arc<str>, Vec<usize>>>,
    by_host_port: HashMap<u32, Vec<usize>>,
    by_claim: HashMap<Arc<str>, Vec<usize>>,
    /// The replicas of a workload have the same terms, so each is tested once and not for each pod.
    repellers: Vec<Repeller>,
    repeller_positions: HashMap<(Arc<str>, AffinityTerm), usize>,
    /// By resource, what the pods of each node request.
    requested: HashMap<Arc<str>, Vec<i64>>,
    lowest_priority: Option<i32>,
    /// Each replica of a workload asks the same, with one pod more to test than the last.
    selections: RefCell<HashMap<Query, Selection>>,
}

/// A selector, and the one namespace that it is for.
type Query = (LabelSelector, Option<Box<str>>);

/// The slots whose pods a selector matched, among the first `tested`.
#[derive(Debug, Clone)]
struct Selection {
    slots: Vec<usize>,
    tested: usize,
}

/// An anti-affinity term, and the pods of one namespace that have it.
#[derive(Debug, Clone)]
pub(crate) struct Repeller {
    pub namespace: Arc<str>,
    pub term: AffinityTerm,
    slots: Vec<usize>,
}

impl PodIndex {
    pub fn new(node_count: usize) -> Self {
        Self { by_node: vec![Vec::new(); node_count], ..Self::default() }
    }

    /// Replaces a pod of the same name.
    pub fn add(&mut self, pod: Pod, node: usize) {
        let (slot, name) = (self.slots.len(), pod.full_name());
        self.remove(&name);
        self.by_name.insert(name, slot);
        self.by_node[node].push(slot);
        self.by_namespace.entry(pod.namespace.clone()).or_default().push(slot);
        for (key, value) in &pod.labels {
            self.by_label.entry(key.clone()).or_default().entry(value.clone()).or_default().push(slot);
        }
        for port in &pod.host_ports {
            self.by_host_port.entry(port.number).or_default().push(slot);
        }
        for claim in &pod.claims {
            self.by_claim.entry(claim.clone()).or_default().push(slot);
        }
        for term in &pod.anti_affinity {
            let key = (pod.namespace.clone(), term.clone());
            let position = *self.repeller_positions.entry(key).or_insert_with(|| {
                let namespace = pod.namespace.clone();
                self.repellers.push(Repeller { namespace, term: term.clone(), slots: Vec::new() });
                self.repellers.len() - 1
            });
            self.repellers[position].slots.push(slot);
        }
        self.lowest_priority = Some(self.lowest_priority.map_or(pod.priority, |it| it.min(pod.priority)));
        self.count(&pod.requests, node, i64::saturating_add);
        self.slots.push(Some(Placed { is_deleting: pod.deleting, pod: Arc::new(pod), node, slot }));
    }

    pub fn remove(&mut self, full_name: &str) -> Option<Placed> {
        let placed = self.slots[self.by_name.remove(full_name)?].take()?;
        self.count(&placed.pod.requests, placed.node, i64::saturating_sub);
        Some(placed)
    }

    fn count(&mut self, requests: &Resources, node: usize, change: fn(i64, i64) -> i64) {
        let amounts = requests.iter().map(|(resource, amount)| (resource.clone(), *amount));
        for (resource, amount) in amounts.chain([(PODS.into(), 1)]) {
            let sums = self.requested.entry(resource).or_insert_with(|| vec![0; self.by_node.len()]);
            sums[node] = change(sums[node], amount);
        }
    }

    /// `None` if no pod requests it.
    pub fn requested(&self, resource: &str) -> Option<&[i64]> {
        self.requested.get(resource).map(|sums| &sums[..])
    }

    pub fn has_priority_below(&self, priority: i32) -> bool {
        self.lowest_priority.is_some_and(|lowest| lowest < priority)
    }

    /// One more than the highest [`Placed::slot`].
    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    pub fn all(&self) -> impl Iterator<Item = &Placed> {
        self.slots.iter().flatten()
    }

    pub fn on_node(&self, node: usize) -> impl Iterator<Item = &Placed> {
        self.in_slots(self.by_node.get(node))
    }

    pub fn with_host_port(&self, number: u32) -> impl Iterator<Item = &Placed> {
        self.in_slots(self.by_host_port.get(&number))
    }

    pub fn using_claim(&self, claim: &str) -> impl Iterator<Item = &Placed> {
        self.in_slots(self.by_claim.get(claim))
    }

    pub fn repellers(&self) -> &[Repeller] {
        &self.repellers
    }

    pub fn of_repeller<'a>(&'a self, repeller: &'a Repeller) -> impl Iterator<Item = &'a Placed> {
        self.in_slots(Some(&repeller.slots))
    }

    /// The pods that the selector matches, in one namespace or in all, in the order in which they were added.
    pub fn select(&self, selector: &LabelSelector, namespace: Option<&str>) -> Vec<&Placed> {
        let slot_if_matching = |it: &Placed| {
            let is_there = namespace.is_none_or(|wanted| *it.pod.namespace == *wanted);
            (is_there && selector.matches(&it.pod.labels)).then_some(it.slot)
        };
        let mut selections = self.selections.borrow_mut();
        let selection = selections.entry((selector.clone(), namespace.map(Box::from))).or_insert_with(|| {
            let mut slots = Vec::from_iter(self.candidates(selector, namespace).filter_map(slot_if_matching));
            slots.sort_unstable();
            Selection { slots, tested: self.slots.len() }
        });
        selection.slots.extend(self.slots[selection.tested..].iter().flatten().filter_map(slot_if_matching));
        selection.tested = self.slots.len();
        selection.slots.iter().filter_map(|&slot| self.slots[slot].as_ref()).collect()
    }

    /// As few pods as the indices can tell, among which are all that [`PodIndex::select`] finds.
    fn candidates(&self, selector: &LabelSelector, namespace: Option<&str>) -> impl Iterator<Item = &Placed> {
        let mut choices: Vec<Vec<&Vec<usize>>> = Vec::new();
        for (key, values) in selector.listed_values() {
            let mut values: Vec<&Arc<str>> = values.iter().collect();
            // A value that is listed twice must not count its pods twice.
            values.sort_unstable();
            values.dedup();
            choices.push(values.into_iter().filter_map(|value| self.by_label.get(key)?.get(value)).collect());
        }
        choices.push(match namespace {
            Some(namespace) => self.by_namespace.get(namespace).into_iter().collect(),
            None => self.by_namespace.values().collect(),
        });
        let shortest = choices.into_iter().min_by_key(|lists| lists.iter().map(|it| it.len()).sum::<usize>());
        shortest.into_iter().flatten().flat_map(|slots| self.in_slots(Some(slots)))
    }

    fn in_slots<'a>(&'a self, slots: Option<&'a Vec<usize>>) -> impl Iterator<Item = &'a Placed> {
        slots.into_iter().flatten().filter_map(|&slot| self.slots[slot].as_ref())
    }
}
