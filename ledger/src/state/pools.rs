//! Pools: what was reported of each, and the balance that decisions read.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::account::{Account, Reading};
use super::{Ledger, NodeId};
use crate::bytes::{clamp, percent_of, round_up};
use crate::facts::{PoolReport, Reach};
use crate::{Cause, Id, Map, Spare};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PoolId(u32);

impl PoolId {
    pub fn at(index: usize) -> Self {
        Self(index as u32)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// All that a decision reads of a pool, in one cache line.
#[derive(Debug, Clone, Copy, Default)]
#[repr(align(64))]
pub(crate) struct Balance {
    /// Held for volumes that are known to be coming here.
    pub firm: i128,
    /// Held for volumes that may go elsewhere.
    pub offered: i128,
    /// The space available if nothing were held.
    pub room: i64,
    pub total: i64,
    pub extent: i64,
    /// The largest new volume that the pool accepts, whatever its room; negative if it accepts none.
    pub largest: i64,
}

impl Balance {
    #[inline]
    pub fn round(&self, size: i64) -> i64 {
        round_up(size, self.extent)
    }

    #[inline]
    pub fn available(&self) -> i128 {
        self.available_unless_offered() - self.offered
    }

    #[inline]
    pub fn available_unless_offered(&self) -> i128 {
        i128::from(self.room) - self.firm
    }

    /// Why a new volume of `size` does not fit, where `needed` is that and the pod's others in this pool.
    #[inline]
    pub fn shortfall(&self, size: i64, needed: i128) -> Option<Cause> {
        if size <= self.largest && needed <= self.available() {
            None
        } else if self.largest < 0 {
            Some(Cause::ThinPoolUsage)
        } else if needed > self.available_unless_offered() {
            Some(Cause::NoSpace)
        } else if size > self.largest {
            Some(Cause::VolumeTooLarge)
        } else {
            Some(Cause::SpaceOffered)
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Pool {
    pub name: Arc<str>,
    /// `None` while the pool is only a name that a class or a volume mentions.
    pub report: Option<Arc<PoolReport>>,
    pub nodes: Vec<NodeId>,
    pub volumes: i64,
    pub unaccounted: i64,
    pub spare: i64,
}

impl Pool {
    pub fn is_ready(&self) -> bool {
        self.report.as_ref().is_some_and(|report| report.ready && report.fault.is_none())
    }

    pub fn tags(&self) -> &[Arc<str>] {
        self.report.as_ref().map_or(&[], |report| &report.tags)
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Pools {
    pub balances: Vec<Balance>,
    records: Vec<Pool>,
    accounts: Vec<Account>,
    by_name: Map<Arc<str>, PoolId>,
    /// Several objects may report on one pool for a while. Their figures are never added up.
    reports: Vec<Vec<(Id, Arc<PoolReport>)>>,
    by_reporter: BTreeSet<(Id, PoolId)>,
    /// Pools that reach their nodes by label.
    selected: BTreeSet<PoolId>,
    changed: BTreeSet<PoolId>,
    frozen: bool,
}

impl Pools {
    pub fn find(&self, name: &str) -> Option<PoolId> {
        self.by_name.get(name).copied()
    }

    pub fn intern(&mut self, name: &str) -> PoolId {
        self.find(name).unwrap_or_else(|| {
            let (id, name) = (PoolId::at(self.records.len()), Arc::<str>::from(name));
            self.by_name.insert(name.clone(), id);
            self.records.push(Pool { name, ..Pool::default() });
            self.balances.push(Balance::default());
            self.accounts.push(Account::default());
            self.reports.push(Vec::new());
            id
        })
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    #[inline]
    pub fn balance(&self, pool: PoolId) -> &Balance {
        &self.balances[pool.index()]
    }

    /// A copy of the figures that can take holds, but is never calibrated again.
    pub fn frozen(&self) -> Self {
        let (balances, records, by_name) =
            (self.balances.clone(), self.records.clone(), self.by_name.clone());
        Self { balances, records, by_name, frozen: true, ..Self::default() }
    }

    pub(super) fn account(&self, pool: PoolId) -> &Account {
        &self.accounts[pool.index()]
    }

    pub(super) fn edit_account(&mut self, pool: PoolId, edit: impl FnOnce(&mut Account)) {
        if !self.frozen {
            edit(&mut self.accounts[pool.index()]);
            self.changed.insert(pool);
        }
    }

    pub(super) fn mark_changed(&mut self, pool: PoolId) {
        self.edit_account(pool, |_| ());
    }

    pub(super) fn selected(&self) -> Vec<PoolId> {
        self.selected.iter().copied().collect()
    }

    pub(super) fn attach(&mut self, pool: PoolId, node: NodeId, attached: bool) {
        let nodes = &mut self.records[pool.index()].nodes;
        nodes.retain(|&other| other != node);
        nodes.extend(attached.then_some(node));
    }
}

impl std::ops::Index<PoolId> for Pools {
    type Output = Pool;

    fn index(&self, id: PoolId) -> &Pool {
        &self.records[id.index()]
    }
}

impl Ledger {
    pub(super) fn set_report(&mut self, reporter: Id, reports: Vec<PoolReport>) {
        let former = (reporter, PoolId(0))..=(reporter, PoolId(u32::MAX));
        let mut touched: Vec<_> =
            self.pools.by_reporter.extract_if(former, |_| true).map(|(_, pool)| pool).collect();
        for pool in &touched {
            self.pools.reports[pool.index()].retain(|(other, _)| *other != reporter);
        }
        let mut reported = Vec::with_capacity(reports.len());
        for report in reports {
            let pool = self.pools.intern(&report.name);
            let name = self.pools[pool].name.clone();
            let all = &mut self.pools.reports[pool.index()];
            all.reserve_exact(1);
            all.push((reporter, Arc::new(PoolReport { name, ..report })));
            reported.push(pool);
        }
        touched.retain(|pool| !reported.contains(pool));
        touched.extend(&reported);
        self.pools.by_reporter.extend(reported.into_iter().map(|pool| (reporter, pool)));
        let mut nodes: Vec<NodeId> =
            touched.into_iter().flat_map(|pool| self.adopt_latest_report(pool)).collect();
        nodes.sort_unstable();
        nodes.dedup();
        nodes.into_iter().for_each(|node| self.node_changed(node));
    }

    /// Returns the nodes on which a class may now choose differently.
    fn adopt_latest_report(&mut self, pool: PoolId) -> Vec<NodeId> {
        let new = self.pools.reports[pool.index()].last().map(|(_, report)| report.clone());
        let old = std::mem::replace(&mut self.pools.records[pool.index()].report, new.clone());
        self.pools.mark_changed(pool);
        let differs = |same: fn(&PoolReport, &PoolReport) -> bool| {
            old.as_ref().zip(new.as_ref()).is_none_or(|(old, new)| !same(old, new))
        };
        if differs(|old, new| (old.total, old.extent) == (new.total, new.extent)) {
            self.pools.balances[pool.index()].extent = new.as_ref().and_then(|new| new.extent).unwrap_or(1);
            self.resize_volumes(pool);
        }
        if new.is_none() {
            self.pools.edit_account(pool, Account::forget_reports);
            self.drop_holds_on(pool);
        }
        let mut affected = Vec::new();
        if differs(|old, new| old.reach == new.reach) {
            affected = self.move_pool(pool, new.as_ref().map(|new| &new.reach));
        }
        if differs(|a, b| {
            (&a.reach, &a.tags, a.ready, &a.fault, a.extent)
                == (&b.reach, &b.tags, b.ready, &b.fault, b.extent)
        }) {
            affected.extend(&self.pools[pool].nodes);
        }
        affected
    }

    /// Puts the pool on the nodes that it now reaches, and returns those that it was on.
    fn move_pool(&mut self, pool: PoolId, reach: Option<&Reach>) -> Vec<NodeId> {
        self.pools.selected.remove(&pool);
        let nodes = match reach {
            None => Vec::new(),
            Some(Reach::Nodes(names)) => names.iter().map(|name| self.nodes.intern(name)).collect(),
            Some(Reach::Selected(selector)) => {
                self.pools.selected.insert(pool);
                self.nodes.ids().filter(|&node| self.nodes[node].matches(selector)).collect()
            }
        };
        let former = std::mem::replace(&mut self.pools.records[pool.index()].nodes, nodes);
        former.iter().for_each(|&node| self.nodes.attach(node, pool, false));
        self.pools[pool].nodes.iter().for_each(|&node| self.nodes.attach(node, pool, true));
        former
    }

    /// Recomputes the room of each pool whose report, volumes or firm holds changed.
    pub(crate) fn calibrate_changed(&mut self) {
        while self.listed
            && let Some(pool) = self.pools.changed.pop_first()
        {
            self.calibrate(pool);
        }
    }

    fn calibrate(&mut self, pool: PoolId) {
        let settled_through = self.settled_through();
        let Pools { balances, records, accounts, .. } = &mut self.pools;
        let (balance, record) = (&mut balances[pool.index()], &mut records[pool.index()]);
        let account = &mut accounts[pool.index()];
        let Some(report) = record.report.as_ref().filter(|report| report.fault.is_none()) else {
            (balance.room, balance.total) = (0, 0);
            // No report will ever tell of the volumes that have left.
            account.let_time_pass(Duration::from_secs(3600), self.now);
            return;
        };
        account.let_time_pass(report.lag, settled_through);
        let reading = Reading {
            total: report.total,
            free: report.free,
            exact: report.extent.is_some(),
            lag: report.lag,
        };
        let capacity = account.calibrate(reading, self.now);
        if let Some(due) = account.next_due(report.lag) {
            self.doubts.insert((due, pool));
        }

        balance.total = report.total.unwrap_or(clamp(capacity));
        record.volumes = clamp(account.charged());
        record.unaccounted = clamp(i128::from(balance.total) - capacity);
        record.spare = match self.settings.spare {
            Spare::Bytes(bytes) => bytes,
            Spare::Percent(percent) => percent_of(balance.total, percent),
        };
        balance.room =
            clamp((capacity - account.charged()).min(report.free.into()) - i128::from(record.spare));
        let overused =
            report.thin_usage.zip(self.settings.thin_usage_limit).is_some_and(|((used, size), limit)| {
                i128::from(used) * 100 > i128::from(size) * i128::from(limit)
            });
        balance.largest =
            if overused { -1 } else { report.largest_volume.map_or(i64::MAX, |size| size.max(0)) };
    }
}
