//! The whole answer on one pod, and how it is put into words.

use std::collections::BTreeMap;
use std::sync::Arc;

use headroom_ledger::view::{Explanation, Need, PoolFigures};
use headroom_ledger::{Cause, Pod, Sketch};
use serde::{Deserialize, Serialize};

use crate::inquiry::remedies::{Candidate, Origin, remedies};
use crate::inquiry::report::{Detail, NearestMiss, PodReport, notes_on, own_stuck_resizes};
use crate::inquiry::troubles::doubt_note;
use crate::inquiry::verdicts::{Group, group_by_cause, passing_count};
use crate::inquiry::wording::{RoundedSize, counted};

/// Whether a pod can be scheduled, and why not. An older service answers with only the keys of `storage`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    /// The whole answer in one sentence.
    #[serde(default)]
    pub verdict: String,
    /// The same without the pod's name, for a line of a table.
    #[serde(default)]
    pub reason: String,
    /// `None` if storage passes and the scheduler's own checks are not known.
    pub schedulable: Option<bool>,
    /// On how many nodes.
    pub schedulable_count: Option<usize>,
    /// The node that it has been placed on already.
    pub placed_on: Option<Arc<str>>,
    /// What is wrong, whichever node is looked at.
    #[serde(default)]
    pub causes: Vec<PlainCause>,
    /// The message of its `PodScheduled` condition.
    pub scheduler_message: Option<String>,
    /// The nodes that kube-scheduler refuses by itself, the largest group first.
    #[serde(default)]
    pub refusals: Vec<RefusedNodes>,
    /// The verdicts on storage for the other nodes.
    #[serde(default)]
    pub usable_groups: Vec<Group>,
    /// The one of those that lacks the least space, if none has enough.
    pub nearest_usable: Option<NearestMiss>,
    /// By node, the figure that caused its refusal, where that is not the available space.
    #[serde(default)]
    pub figures: BTreeMap<Arc<str>, String>,
    /// For the pools in `usable_groups` that have doubt, thin pools or a usage limit.
    #[serde(default)]
    pub pool_figures: FiguresByPool,
    /// What would let it be scheduled.
    #[serde(default)]
    pub steps: Vec<String>,
    /// What could not be judged, a sentence for each.
    #[serde(default)]
    pub unjudged: Vec<String>,
    /// The answer for storage alone, on every node.
    #[serde(flatten)]
    pub storage: PodReport,
}

/// By the name of the pool.
pub type FiguresByPool = BTreeMap<Arc<str>, PoolFigures>;

/// Something that is wrong with a pod or its claims.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlainCause {
    /// For programs.
    pub code: String,
    /// A whole sentence.
    pub message: String,
    /// Whether it alone keeps the pod off every node.
    pub blocks: bool,
}

/// The nodes that kube-scheduler refuses for one reason.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RefusedNodes {
    /// For programs.
    pub code: String,
    /// For people.
    pub message: String,
    /// All of the group's nodes, listed or not.
    pub count: usize,
    /// First those that have no other fault.
    pub nodes: Vec<RefusedNode>,
}

/// A node that kube-scheduler refuses.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RefusedNode {
    /// Its name.
    pub node: Arc<str>,
    /// The figure or the pod that is to blame.
    pub detail: Option<String>,
    /// Whether it passes every other check, storage included.
    pub is_only_fault: bool,
}

impl PlainCause {
    /// `text` starts in lower case and has no full stop.
    pub(super) fn new(code: &str, text: impl ToString, blocks: bool) -> Self {
        let mut message = text.to_string();
        if let Some(first) = message.get_mut(..1) {
            first.make_ascii_uppercase();
        }
        Self { code: code.into(), message: format!("{}.", message.trim_end_matches('.')), blocks }
    }
}

impl From<PodReport> for Diagnosis {
    /// Knows nothing of the scheduler, so every node counts as usable.
    fn from(storage: PodReport) -> Self {
        Self {
            verdict: storage.summary.clone(),
            reason: String::new(),
            schedulable: None,
            schedulable_count: None,
            placed_on: None,
            causes: Vec::new(),
            scheduler_message: None,
            refusals: Vec::new(),
            usable_groups: storage.groups.clone(),
            nearest_usable: storage.nearest_miss.clone(),
            figures: BTreeMap::new(),
            pool_figures: BTreeMap::new(),
            steps: storage.remedies.clone(),
            unjudged: Vec::new(),
            storage,
        }
    }
}

/// The verdicts on a pod's storage, before it is known which nodes count.
pub(super) struct StorageVerdicts<'a> {
    pub pod: &'a Pod,
    pub explanation: Explanation,
    pub detail: Detail,
}

impl StorageVerdicts<'_> {
    /// All of a diagnosis that follows from storage. `shown` picks, by index, the nodes of its `usable_groups`, and
    /// the remedies are tried on `candidates`.
    pub fn diagnose(
        self,
        sketch: &mut Sketch,
        shown: impl Fn(usize) -> bool,
        candidates: &[Candidate],
        origin: impl Fn(&str) -> Origin,
    ) -> Diagnosis {
        let Self { pod, explanation, detail } = self;
        let usable = explanation.nodes.iter().enumerate().filter(|(index, _)| shown(*index));
        let mut usable_groups = group_by_cause(usable.map(|(_, verdict)| verdict.clone()).collect());
        usable_groups.iter_mut().for_each(|group| detail.cut(&mut group.nodes));
        let count = passing_count(&usable_groups);
        let steps =
            if count == 0 { remedies(sketch, pod, candidates, &usable_groups, origin) } else { Vec::new() };

        let mut storage = PodReport::of(explanation, detail);
        storage.notes = notes_on(sketch, pod, &storage.groups);
        let pool_figures = figures_with_named_parts(sketch, &usable_groups);
        storage.notes.extend(doubt_note(&Vec::from_iter(pool_figures.values().cloned())));
        if !storage.fits {
            storage.remedies.clone_from(&steps);
        }
        let resizes = own_stuck_resizes(sketch, pod).into_iter();
        Diagnosis {
            schedulable: Some(count > 0),
            schedulable_count: Some(count),
            causes: resizes.map(|note| PlainCause::new(Diagnosis::STUCK_RESIZE, note, false)).collect(),
            nearest_usable: NearestMiss::among(&usable_groups),
            figures: deciding_figures(sketch, &usable_groups),
            pool_figures,
            usable_groups,
            steps,
            ..storage.into()
        }
    }
}

fn figures_with_named_parts(sketch: &Sketch, groups: &[Group]) -> FiguresByPool {
    let needs = groups.iter().flat_map(|group| &group.nodes).flat_map(|node| &node.needs);
    let figures = needs.map(|need| sketch.ledger().figures_of(need.pool.clone()));
    let has_more_to_say =
        |it: &PoolFigures| it.doubt > 0 || it.thin_pools > 0 || it.thin_usage_limit.is_some();
    figures.filter(has_more_to_say).map(|figures| (figures.name.clone(), figures)).collect()
}

fn deciding_figures(sketch: &Sketch, groups: &[Group]) -> BTreeMap<Arc<str>, String> {
    let figure = |cause: Option<Cause>, need: &Need| match cause? {
        Cause::ThinPoolUsage => {
            let (written, limit) = (need.pool.thin_usage?, sketch.thin_usage_limit()?);
            (written >= limit)
                .then(|| format!("{} is {written}% written, and the limit is {limit}%", need.pool.name))
        }
        Cause::VolumeTooLarge => {
            let largest = need.pool.maximum_volume_size.filter(|&largest| largest < need.needed)?;
            Some(format!(
                "the largest volume that {} can make is {}",
                need.pool.name,
                RoundedSize::Down(largest)
            ))
        }
        _ => None,
    };
    let mut figures = BTreeMap::new();
    for group in groups {
        for report in &group.nodes {
            let found = report.needs.iter().find_map(|need| figure(group.cause, need));
            figures.extend(found.map(|figure| (report.node.clone(), figure)));
        }
    }
    figures
}

impl Diagnosis {
    /// The code of a cause that is also among the notes.
    pub const STUCK_RESIZE: &str = "stuck-resize";

    /// A pod that has its node needs none, so nothing is in its way.
    pub(super) fn mark_placed(&mut self, node: Arc<str>) {
        self.storage.notes.insert(0, format!("The pod has been placed already, on {node}."));
        self.placed_on = Some(node);
        (self.schedulable, self.schedulable_count) = (Some(true), Some(1));
        self.causes.retain(|cause| cause.code == Self::STUCK_RESIZE);
        self.usable_groups.clone_from(&self.storage.groups);
        self.nearest_usable = None;
        self.refusals.clear();
        self.steps.clear();
        self.unjudged.clear();
    }

    /// For a pod whose node is down. Whatever else is found there follows from that.
    pub(super) fn mark_stranded(&mut self, cause: PlainCause, step: &str) {
        (self.causes, self.steps) = (vec![cause], vec![step.into()]);
        self.usable_groups.clear();
        self.refusals.clear();
        self.nearest_usable = None;
    }

    /// For when the scheduler's checks had too little to go by.
    pub(super) fn withhold_a_yes(&mut self) {
        if self.schedulable == Some(true) && self.placed_on.is_none() {
            (self.schedulable, self.schedulable_count) = (None, None);
        }
    }

    /// Sets the verdict from all the rest.
    pub(super) fn conclude(&mut self) {
        self.causes.sort_by_key(|cause| !cause.blocks);
        let blocking = self.causes.first().filter(|cause| cause.blocks);
        if blocking.is_some() {
            (self.schedulable, self.schedulable_count) = (Some(false), Some(0));
        }
        let (pod, all) = (&self.storage.pod, counted(self.storage.node_count, "node"));
        let hedge = if self.unjudged.is_empty() { "" } else { ", as far as can be judged" };
        let (verdict, reason) = match (&self.placed_on, blocking, self.schedulable_count) {
            (Some(node), ..) => (format!("{pod} is on {node} already."), format!("placed on {node}")),
            (_, Some(cause), _) => (format!("{pod} cannot be scheduled."), cause.message.clone()),
            (.., Some(0)) if self.storage.node_count == 0 => {
                (format!("{pod} cannot be scheduled: there is no node."), "there is no node".into())
            }
            (.., Some(0)) => {
                let tally = self.tally();
                (format!("{pod} cannot be scheduled on any of {all}: {tally}."), tally)
            }
            (.., Some(count)) => {
                let answer = format!("can be scheduled on {count} of {all}{hedge}");
                (format!("{pod} {answer}."), answer)
            }
            (.., None) => {
                let answer =
                    format!("has room on {} of {all}, and only storage is judged", self.storage.fit_count);
                (format!("{pod} {answer}."), answer)
            }
        };
        let telling = self.causes.iter().find(|cause| cause.code != Self::STUCK_RESIZE);
        self.reason = telling.map_or(reason, |cause| cause.message.trim_end_matches('.').into());
        self.verdict = verdict;
    }

    /// Such as `anti-affinity on 7, taint on 3`.
    fn tally(&self) -> String {
        let of_storage =
            self.usable_groups.iter().filter_map(|group| Some((group.cause?.code(), group.count)));
        let mut counts: Vec<(String, usize)> = Vec::new();
        for (code, count) in of_storage.chain(self.refusals.iter().map(|it| (it.code.clone(), it.count))) {
            match counts.iter_mut().find(|(known, _)| *known == code) {
                Some((_, sum)) => *sum += count,
                None => counts.push((code, count)),
            }
        }
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        counts.iter().map(|(code, count)| format!("{code} on {count}")).collect::<Vec<_>>().join(", ")
    }
}
