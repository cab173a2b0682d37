//! The names of pools, what was last reported of each, and the nodes that it is on.

use std::collections::BTreeSet;
use std::ops::Index;
use std::sync::Arc;

use super::nodes::NodeRecord;
use super::numbering::Numbering;
use super::selector_index::SelectorIndex;
use crate::bitset::BitSet;
use crate::bytes::Bytes;
use crate::collections::{Map, keep_places};
use crate::details::PoolDetails;
use crate::facts::{PoolReport, Reach};
use crate::id::{Id, NodeId, NumbersInUse, PoolId};
use crate::labels::Selector;

#[derive(Debug, Clone, Default)]
pub(crate) struct PoolRecord {
    pub name: Arc<str>,
    pub nodes: Vec<NodeId>,
    /// These four are as in [`PoolDetails`].
    pub group: Option<PoolId>,
    pub thin_pool: Option<PoolId>,
    pub largest_disk: Option<Bytes>,
    problem: Option<Arc<str>>,
    report: Option<Arc<PoolReport>>,
}

impl PoolRecord {
    /// `None` while the pool is only a name that a class or a volume mentions.
    pub fn report(&self) -> Option<&PoolReport> {
        self.report.as_deref()
    }

    pub fn is_ready(&self) -> bool {
        self.report().is_some_and(|report| report.ready && report.fault.is_none())
    }

    /// Why its figures cannot be read.
    pub fn fault(&self) -> Option<&Arc<str>> {
        self.report()?.fault.as_ref()
    }

    /// Why it takes no volumes, if its report says.
    pub fn problem(&self) -> Option<&Arc<str>> {
        self.fault().or(self.problem.as_ref().filter(|_| !self.is_ready()))
    }

    pub fn has_tag(&self, wanted: impl Fn(&str) -> bool) -> bool {
        self.report().is_some_and(|report| report.tags.iter().any(|tag| wanted(tag)))
    }

    pub fn has_any_tag(&self, tags: &[Arc<str>]) -> bool {
        self.has_tag(|tag| tags.iter().any(|wanted| **wanted == *tag))
    }

    /// The selector of a pool that reaches its nodes by label.
    pub(super) fn selector(&self) -> Option<&Selector> {
        match &self.report()?.reach {
            Reach::Selected(selector) => Some(selector),
            Reach::Nodes(_) => None,
        }
    }
}

/// How a pool's new report differs from its last. When a pool comes or goes, everything does.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ReportChange {
    /// The total or the extent, which the sizes of its volumes depend on.
    pub sizing: bool,
    /// The nodes that it is on.
    pub reach: bool,
    /// Anything that decides whether a class chooses it, or what a pin holds in it.
    pub choice: bool,
}

impl ReportChange {
    fn between(old: Option<&PoolReport>, new: Option<&PoolReport>) -> Self {
        let (Some(old), Some(new)) = (old, new) else {
            return Self { sizing: true, reach: true, choice: true };
        };
        let (reach, extent) = (old.reach != new.reach, old.extent != new.extent);
        Self {
            sizing: extent || old.total != new.total,
            reach,
            choice: reach
                || extent
                || old.tags != new.tags
                || old.ready != new.ready
                || old.fault != new.fault,
        }
    }
}

/// A report, and the object that made it.
#[derive(Debug, Clone)]
struct Filed {
    reporter: Id,
    report: Arc<PoolReport>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Reports {
    records: Vec<PoolRecord>,
    numbering: Numbering,
    by_name: Map<Arc<str>, PoolId>,
    /// The pools whose details have come, and whose report is about to.
    announced: BTreeSet<PoolId>,
    /// By pool, the latest last. Several objects may report on one pool for a while, and only the latest counts.
    filed: Vec<Vec<Filed>>,
    by_reporter: BTreeSet<(Id, PoolId)>,
    /// Pools that reach their nodes by label.
    selecting: SelectorIndex<PoolId>,
}

impl Reports {
    pub fn find(&self, name: &str) -> Option<PoolId> {
        self.by_name.get(name).copied()
    }

    /// One more than the highest pool number.
    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn intern(&mut self, name: &str) -> PoolId {
        if let Some(known) = self.find(name) {
            return known;
        }
        let (id, name) = (PoolId::at(self.numbering.give(name)), Arc::<str>::from(name));
        self.by_name.insert(name.clone(), id);
        if id.index() == self.records.len() {
            self.records.push(PoolRecord::default());
        }
        self.records[id.index()].name = name;
        id
    }

    pub fn numbering(&self) -> &Numbering {
        &self.numbering
    }

    /// How many names have no report.
    pub fn dangling(&self) -> usize {
        self.numbering.count() - self.records.iter().filter(|record| record.report.is_some()).count()
    }

    /// Call it after all others have marked theirs, since a pool that is in use keeps its group and its thin pool.
    pub(super) fn mark_numbers(&self, used: &mut NumbersInUse) {
        used.mark_pools(self.by_reporter.iter().map(|&(_, pool)| pool));
        used.mark_pools(self.announced.iter().copied());
        let mut to_follow: Vec<PoolId> = used.pools.iter().map(PoolId::at).collect();
        while let Some(pool) = to_follow.pop() {
            for related in [self[pool].group, self[pool].thin_pool].into_iter().flatten() {
                if !used.pools.contains(related.index()) {
                    used.mark_pools([related]);
                    to_follow.push(related);
                }
            }
        }
    }

    pub(super) fn forget_all_but(&mut self, used: &BitSet) {
        self.numbering.keep_only(used, &mut self.records, |record| &record.name);
        keep_places(&mut self.filed, used, self.records.len());
        self.by_name.retain(|_, pool| used.contains(pool.index()));
        self.by_name.shrink_to_fit();
    }

    pub fn set_details(&mut self, details: PoolDetails) {
        let pool = self.intern(&details.name);
        self.announced.insert(pool);
        let group = details.group.map(|name| self.intern(&name));
        let thin_pool = details.thin_pool.map(|name| self.intern(&name));
        let record = &mut self.records[pool.index()];
        record.group = group;
        record.thin_pool = thin_pool;
        record.largest_disk = details.largest_disk.map(Bytes);
        record.problem = details.problem.map(Arc::from);
    }

    /// Replaces what one object reports, and returns the pools that it has dropped and then those that it reports.
    /// Each keeps its present report until [`Reports::adopt_latest`].
    pub fn file(&mut self, reporter: Id, reports: Vec<PoolReport>) -> Vec<PoolId> {
        let formerly =
            self.by_reporter.extract_if((reporter, PoolId::MIN)..=(reporter, PoolId::MAX), |_| true);
        let mut pools: Vec<PoolId> = formerly.map(|(_, pool)| pool).collect();
        for pool in &pools {
            self.filed[pool.index()].retain(|filed| filed.reporter != reporter);
        }
        let mut reported = Vec::with_capacity(reports.len());
        for report in reports {
            let pool = self.intern(&report.name);
            let report = Arc::new(PoolReport { name: self[pool].name.clone(), ..report });
            self.filed.resize_with(self.records.len(), Vec::new);
            let filed = &mut self.filed[pool.index()];
            filed.reserve_exact(1);
            filed.push(Filed { reporter, report });
            self.by_reporter.insert((reporter, pool));
            self.announced.remove(&pool);
            reported.push(pool);
        }
        pools.retain(|pool| !reported.contains(pool));
        pools.extend(reported);
        pools
    }

    /// Makes the last report that was filed on the pool the one that counts.
    pub fn adopt_latest(&mut self, pool: PoolId) -> ReportChange {
        let latest = self.filed[pool.index()].last().map(|filed| filed.report.clone());
        let record = &mut self.records[pool.index()];
        let mut change = ReportChange::between(record.report(), latest.as_deref());
        // The free space of a node's groups decides which of them gets a thin volume.
        change.choice |= record.thin_pool.is_some();
        if let Some(former) = record.selector().filter(|_| change.reach) {
            self.selecting.remove(Some(former), pool);
        }
        record.report = latest;
        if let Some(selector) = record.selector().filter(|_| change.reach) {
            self.selecting.insert(Some(selector), pool);
        }
        change
    }

    /// A copy that knows the present reports, but not who made them. A node can leave its pools there, and join none.
    pub(super) fn excerpt(&self) -> Self {
        Self {
            records: self.records.clone(),
            numbering: self.numbering.clone(),
            by_name: self.by_name.clone(),
            ..Self::default()
        }
    }

    /// The pools that reach their nodes by label, and that the node is on or may come to be on.
    pub(super) fn selecting(&self, node: &NodeRecord) -> Vec<PoolId> {
        let mut pools = self.selecting.candidates(node);
        pools.extend(node.pools.iter().filter(|&&pool| self[pool].selector().is_some()));
        pools
    }

    /// Returns the nodes that the pool was on.
    pub(super) fn replace_nodes(&mut self, pool: PoolId, nodes: Vec<NodeId>) -> Vec<NodeId> {
        std::mem::replace(&mut self.records[pool.index()].nodes, nodes)
    }

    pub(super) fn set_is_on_node(&mut self, pool: PoolId, node: NodeId, is_on_it: bool) {
        let nodes = &mut self.records[pool.index()].nodes;
        nodes.retain(|&other| other != node);
        nodes.extend(is_on_it.then_some(node));
    }
}

impl Index<PoolId> for Reports {
    type Output = PoolRecord;

    fn index(&self, id: PoolId) -> &PoolRecord {
        &self.records[id.index()]
    }
}
