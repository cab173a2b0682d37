//! The owner of each pool's balance.
//!
//! A pool's [`Account`] records its volumes. Editing it marks the pool as touched, and the transaction ends by
//! calibrating the touched pools, which turns account and report into the [`Balance`] that decisions read.
//! `calibration` describes how.

pub(crate) mod account;
pub(crate) mod balance;
mod calibration;
mod pause;
mod reading;
mod unsure;

use std::collections::BTreeSet;
use std::time::Duration;

use self::account::{Account, Calibrated};
use self::balance::{Balance, Deductions, Firmness, Outlook};
use crate::bitset::BitSet;
use crate::bytes::{ByteSum, Bytes};
use crate::collections::{keep_places, place_in};
use crate::facts::PoolReport;
use crate::id::{HoldId, PoolId, VolumeId};
use crate::settings::Settings;
use crate::time::Time;
use crate::view::PoolFigures;

/// Stands for the lag of a pool with no usable report, so that its deleted volumes are not remembered for ever.
const LAG_WITHOUT_REPORT: Duration = Duration::from_secs(3600);

/// Doubt ends only once every watch has shown that it is alive, which each does this often.
const WATCHES_HEARD_WITHIN: Duration = Duration::from_secs(20);

/// The lists are indexed by pool, and grow on demand: a pool past their end has nothing in it.
#[derive(Debug, Clone)]
pub(crate) struct Pools {
    balances: Vec<Balance>,
    deductions: Vec<Deductions>,
    outlooks: Vec<Outlook>,
    accounts: Vec<Account>,
    /// When time will next settle something in each pool, and the same in order of time.
    next_due: Vec<Option<Time>>,
    due: BTreeSet<(Time, PoolId)>,
    /// The pools that are in doubt: those that still take volumes, and those that have paused.
    open_in_doubt: BTreeSet<PoolId>,
    paused: BTreeSet<PoolId>,
    now: Time,
    /// The watches have delivered everything that was due by then, so doubts are settled no further.
    heard_through: Time,
    /// The pools that await calibration.
    touched: BTreeSet<PoolId>,
    /// The pools in which a growth may now be judged differently.
    to_review: BTreeSet<PoolId>,
    /// A frozen copy has no accounts, and its balances change only by holds.
    frozen: bool,
    changed: bool,
}

impl Default for Pools {
    fn default() -> Self {
        Self {
            balances: Vec::new(),
            deductions: Vec::new(),
            outlooks: Vec::new(),
            accounts: Vec::new(),
            next_due: Vec::new(),
            due: BTreeSet::new(),
            open_in_doubt: BTreeSet::new(),
            paused: BTreeSet::new(),
            now: Time::default(),
            heard_through: Time::NEVER,
            touched: BTreeSet::new(),
            to_review: BTreeSet::new(),
            frozen: false,
            changed: false,
        }
    }
}

impl Pools {
    #[inline]
    pub fn balance(&self, pool: PoolId) -> Balance {
        self.balances.get(pool.index()).copied().unwrap_or_default()
    }

    /// By pool. It includes every pool in which something is held.
    pub fn balances(&self) -> &[Balance] {
        &self.balances
    }

    pub fn deductions(&self, pool: PoolId) -> Deductions {
        self.deductions.get(pool.index()).copied().unwrap_or_default()
    }

    #[inline]
    pub fn outlook(&self, pool: PoolId) -> Outlook {
        self.outlooks.get(pool.index()).copied().unwrap_or_default()
    }

    /// A pool whose [`Outlook::most_free`] has changed since it was last returned.
    pub fn take_one_to_review(&mut self) -> Option<PoolId> {
        self.to_review.pop_first()
    }

    /// What the volume was last charged for as being on the pool's disks.
    pub fn on_disk(&self, pool: PoolId, volume: VolumeId) -> Bytes {
        self.accounts.get(pool.index()).map_or(Bytes::ZERO, |account| account.on_disk(volume))
    }

    pub fn volumes_in(&self, pool: PoolId) -> Vec<VolumeId> {
        self.accounts.get(pool.index()).map(Account::volumes).unwrap_or_default()
    }

    /// Whether any pool is in doubt and still takes volumes.
    pub fn may_any_pause(&self) -> bool {
        !self.open_in_doubt.is_empty()
    }

    pub fn may_pause(&self, pool: PoolId) -> bool {
        self.open_in_doubt.contains(&pool)
    }

    pub fn is_paused(&self, pool: PoolId) -> bool {
        self.paused.contains(&pool)
    }

    /// See [`Account::established_capacity`].
    pub fn established_capacity(&self, pool: PoolId) -> Option<Bytes> {
        Some(self.accounts.get(pool.index())?.established_capacity()?.clamped())
    }

    /// A copy of the figures that can take holds, but is never calibrated again.
    pub fn frozen(&self) -> Self {
        let (balances, deductions) = (self.balances.clone(), self.deductions.clone());
        Self { balances, deductions, outlooks: self.outlooks.clone(), frozen: true, ..Self::default() }
    }

    /// Gives a frozen pool the room that another ledger has found for it. What is held stays.
    pub fn adopt(&mut self, pool: PoolId, view: &PoolFigures, doubt_ends: Time) {
        let balance = entry(&mut self.balances, pool);
        balance.total = Bytes(view.total);
        balance.room = Bytes(view.available.saturating_add(view.held));
        *entry(&mut self.deductions, pool) = Deductions {
            volumes: Bytes(view.volumes),
            unaccounted: Bytes(view.unaccounted),
            doubt: Bytes(view.doubt),
            doubt_ends,
            spare: Bytes(view.spare),
        };
    }

    pub fn is_frozen(&self) -> bool {
        self.frozen
    }

    /// Leaves no trace of the other pools, whose numbers will be given again. `len` is one more than the highest.
    pub fn forget_all_but(&mut self, used: &BitSet, len: usize) {
        // Each field is named, so that a new one cannot be overlooked.
        let Self {
            balances,
            deductions,
            outlooks,
            accounts,
            next_due,
            due,
            open_in_doubt,
            paused,
            touched,
            to_review,
            now: _,
            heard_through: _,
            frozen: _,
            changed: _,
        } = self;
        keep_places(balances, used, len);
        keep_places(deductions, used, len);
        keep_places(outlooks, used, len);
        keep_places(accounts, used, len);
        keep_places(next_due, used, len);
        due.retain(|(_, pool)| used.contains(pool.index()));
        open_in_doubt.retain(|pool| used.contains(pool.index()));
        paused.retain(|pool| used.contains(pool.index()));
        touched.retain(|pool| used.contains(pool.index()));
        to_review.retain(|pool| used.contains(pool.index()));
    }

    #[inline]
    pub fn hold(&mut self, pool: PoolId, firmness: Firmness, size: Bytes) {
        entry(&mut self.balances, pool).hold(firmness, size);
    }

    #[inline]
    pub fn release(&mut self, pool: PoolId, firmness: Firmness, size: Bytes) {
        entry(&mut self.balances, pool).release(firmness, size);
    }

    /// Sets the step that the pool's volumes and holds are rounded to. `None` rounds nothing.
    pub fn set_extent(&mut self, pool: PoolId, extent: Option<Bytes>) {
        entry(&mut self.balances, pool).extent = extent.unwrap_or(Bytes(1));
    }

    pub fn edit_account(&mut self, pool: PoolId, edit: impl FnOnce(&mut Account)) {
        if !self.frozen {
            edit(entry(&mut self.accounts, pool));
            self.touch(pool);
        }
    }

    /// See [`Account::promise`].
    pub fn promise(&mut self, pool: PoolId, hold: HoldId, volume: VolumeId, size: Bytes) {
        let now = self.now;
        self.edit_account(pool, |account| account.promise(hold, volume, size, now));
    }

    pub fn end_promise(&mut self, pool: PoolId, hold: HoldId) {
        let now = self.now;
        self.edit_account(pool, |account| account.end_promise(hold, now));
    }

    /// Has the pool calibrated at the end of the transaction.
    pub fn touch(&mut self, pool: PoolId) {
        if !self.frozen {
            self.touched.insert(pool);
            self.changed = true;
        }
    }

    pub fn set_heard_through(&mut self, time: Time, now: Time) {
        self.heard_through = time;
        self.touch_due(now);
    }

    pub fn has_doubts_due(&self, now: Time) -> bool {
        self.due.first().is_some_and(|&(due, _)| due <= now.min(self.heard_through))
    }

    /// Sets the clock, and touches the pools in which time has now settled something.
    pub fn touch_due(&mut self, now: Time) {
        self.now = now;
        while self.has_doubts_due(now)
            && let Some((_, pool)) = self.due.pop_first()
        {
            *entry(&mut self.next_due, pool) = None;
            self.touch(pool);
        }
    }

    /// Recomputes the balance of each touched pool.
    pub fn calibrate_touched<'a>(
        &mut self,
        report_of: impl Fn(PoolId) -> Option<&'a PoolReport>,
        settings: &Settings,
        now: Time,
    ) {
        // A pool that has paused must also withhold what a hold has just given back.
        let has_reopened = |pool: &PoolId| self.balance(*pool).available() > ByteSum::ZERO;
        for pool in Vec::from_iter(self.paused.iter().copied().filter(has_reopened)) {
            self.touch(pool);
        }
        while let Some(pool) = self.touched.pop_first() {
            self.open_in_doubt.remove(&pool);
            self.paused.remove(&pool);
            match report_of(pool).filter(|report| report.fault.is_none()) {
                Some(report) => self.calibrate(pool, report, settings, now),
                None => self.empty(pool, now),
            }
        }
    }

    /// Whether any pool has been touched since the last call.
    pub fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }

    fn calibrate(&mut self, pool: PoolId, report: &PoolReport, settings: &Settings, now: Time) {
        let account = entry(&mut self.accounts, pool);
        let heard = now.min(self.heard_through);
        account.let_time_pass(report.lag, heard);
        let Calibrated { capacity, doubt, doubt_ends, is_paused } = account.calibrate(report, heard, now);
        let (charged, next_due) = (account.charged(), account.next_due(report.lag, heard));
        let outlook = Outlook {
            most_free: account.most_free(capacity, Bytes(report.free)),
            written: percent_written(report),
            has_volumes: account.has_volumes(),
        };
        self.set_next_due(pool, next_due);
        self.set_outlook(pool, outlook);

        if doubt > Bytes::ZERO {
            if is_paused { &mut self.paused } else { &mut self.open_in_doubt }.insert(pool);
        }

        let total = report.total.map_or((capacity + doubt).clamped(), Bytes);
        let spare = settings.spare.of(total);
        let balance = entry(&mut self.balances, pool);
        let room = (capacity - charged).min(Bytes(report.free).widen()) - spare;
        // A pool that has paused has room only for what is held already.
        let withheld = if is_paused { (room - balance.held()).max(ByteSum::ZERO) } else { ByteSum::ZERO };
        *entry(&mut self.deductions, pool) = Deductions {
            volumes: charged.clamped(),
            unaccounted: (withheld + total - capacity).clamped(),
            doubt: (withheld + doubt).clamped(),
            doubt_ends: doubt_ends + WATCHES_HEARD_WITHIN,
            spare,
        };
        balance.total = total;
        balance.room = (room - withheld).clamped();
        balance.largest_volume = largest_volume(report, settings);
    }

    /// A pool with no usable report has nothing to give.
    fn empty(&mut self, pool: PoolId, now: Time) {
        let balance = entry(&mut self.balances, pool);
        balance.total = Bytes::ZERO;
        balance.room = Bytes::ZERO;
        entry(&mut self.deductions, pool).doubt = Bytes::ZERO;
        let account = entry(&mut self.accounts, pool);
        account.let_time_pass(LAG_WITHOUT_REPORT, now);
        let outlook = Outlook { has_volumes: account.has_volumes(), ..Outlook::default() };
        self.set_outlook(pool, outlook);
    }

    fn set_outlook(&mut self, pool: PoolId, outlook: Outlook) {
        if std::mem::replace(entry(&mut self.outlooks, pool), outlook).most_free != outlook.most_free {
            self.to_review.insert(pool);
        }
    }

    fn set_next_due(&mut self, pool: PoolId, due: Option<Time>) {
        if let Some(former) = std::mem::replace(entry(&mut self.next_due, pool), due) {
            self.due.remove(&(former, pool));
        }
        if let Some(due) = due {
            self.due.insert((due, pool));
        }
    }
}

fn percent_written(report: &PoolReport) -> Option<u8> {
    let (used, size) = report.thin_usage.filter(|&(_, size)| size > 0)?;
    Some((i128::from(used) * 100 / i128::from(size)).clamp(0, 100) as u8)
}

fn largest_volume(report: &PoolReport, settings: &Settings) -> Bytes {
    if let (Some((used, size)), Some(limit)) = (report.thin_usage, settings.thin_usage_limit)
        && Bytes(used).widen().times(100) > Bytes(size).widen().times(limit.into())
    {
        return Balance::PAST_USAGE_LIMIT;
    }
    report.largest_volume.map_or(Bytes::MAX, |size| Bytes(size.max(0)))
}

#[inline]
fn entry<T: Default>(list: &mut Vec<T>, pool: PoolId) -> &mut T {
    place_in(list, pool.index())
}
