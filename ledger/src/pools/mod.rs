//! The owner of each pool's balance.
//!
//! A pool's [`Account`] records its volumes. Editing it marks the pool as touched, and the transaction ends by
//! calibrating the touched pools, which turns account and report into the [`Balance`] that decisions read.

pub(crate) mod account;
pub(crate) mod balance;

use std::collections::BTreeSet;
use std::time::Duration;

use self::account::Account;
use self::balance::{Balance, Deductions, Firmness, Outlook};
use crate::bitset::BitSet;
use crate::bytes::Bytes;
use crate::collections::keep_places;
use crate::facts::PoolReport;
use crate::id::{PoolId, VolumeId};
use crate::settings::Settings;
use crate::time::Time;
use crate::view::PoolView;

/// Stands for the lag of a pool with no usable report, so that its deleted volumes are not remembered for ever.
const LAG_WITHOUT_REPORT: Duration = Duration::from_secs(3600);

/// The lists are indexed by pool, and grow on demand: a pool past their end has nothing in it.
#[derive(Debug, Clone)]
pub(crate) struct Pools {
    balances: Vec<Balance>,
    deductions: Vec<Deductions>,
    outlooks: Vec<Outlook>,
    accounts: Vec<Account>,
    /// When time will next settle a doubt of each pool, and the same in order of time.
    next_doubt: Vec<Option<Time>>,
    doubts: BTreeSet<(Time, PoolId)>,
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
            next_doubt: Vec::new(),
            doubts: BTreeSet::new(),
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

    /// A copy of the figures that can take holds, but is never calibrated again.
    pub fn frozen(&self) -> Self {
        let (balances, deductions) = (self.balances.clone(), self.deductions.clone());
        Self { balances, deductions, outlooks: self.outlooks.clone(), frozen: true, ..Self::default() }
    }

    /// Gives a frozen pool the room that another ledger has found for it. What is held stays.
    pub fn adopt(&mut self, pool: PoolId, view: &PoolView) {
        let balance = entry(&mut self.balances, pool);
        balance.total = Bytes(view.total);
        balance.room = Bytes(view.available.saturating_add(view.held));
        *entry(&mut self.deductions, pool) = Deductions {
            volumes: Bytes(view.volumes),
            unaccounted: Bytes(view.unaccounted),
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
            next_doubt,
            doubts,
            touched,
            to_review,
            heard_through: _,
            frozen: _,
            changed: _,
        } = self;
        keep_places(balances, used, len);
        keep_places(deductions, used, len);
        keep_places(outlooks, used, len);
        keep_places(accounts, used, len);
        keep_places(next_doubt, used, len);
        doubts.retain(|(_, pool)| used.contains(pool.index()));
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
        self.doubts.first().is_some_and(|&(due, _)| due <= now.min(self.heard_through))
    }

    /// Touches the pools that have a doubt which time has now settled.
    pub fn touch_due(&mut self, now: Time) {
        while self.has_doubts_due(now)
            && let Some((_, pool)) = self.doubts.pop_first()
        {
            *entry(&mut self.next_doubt, pool) = None;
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
        while let Some(pool) = self.touched.pop_first() {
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
        account.let_time_pass(report.lag, now.min(self.heard_through));
        let capacity = account.calibrate(report, now);
        let (charged, next_doubt) = (account.charged(), account.next_due(report.lag));
        let outlook = Outlook {
            most_free: account.most_free(capacity, Bytes(report.free)),
            written: percent_written(report),
            has_volumes: account.has_volumes(),
        };
        self.set_next_doubt(pool, next_doubt);
        self.set_outlook(pool, outlook);

        let total = report.total.map_or(capacity.clamped(), Bytes);
        let spare = settings.spare.of(total);
        let unaccounted = (total.widen() - capacity).clamped();
        *entry(&mut self.deductions, pool) = Deductions { volumes: charged.clamped(), unaccounted, spare };

        let free = (capacity - charged).min(Bytes(report.free).widen());
        let balance = entry(&mut self.balances, pool);
        balance.total = total;
        balance.room = (free - spare).clamped();
        balance.largest_volume = largest_volume(report, settings);
    }

    /// A pool with no usable report has nothing to give.
    fn empty(&mut self, pool: PoolId, now: Time) {
        let balance = entry(&mut self.balances, pool);
        balance.total = Bytes::ZERO;
        balance.room = Bytes::ZERO;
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

    fn set_next_doubt(&mut self, pool: PoolId, due: Option<Time>) {
        if let Some(former) = std::mem::replace(entry(&mut self.next_doubt, pool), due) {
            self.doubts.remove(&(former, pool));
        }
        if let Some(due) = due {
            self.doubts.insert((due, pool));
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
    if list.len() <= pool.index() {
        grow(list, pool.index() + 1);
    }
    &mut list[pool.index()]
}

#[cold]
fn grow<T: Default>(list: &mut Vec<T>, len: usize) {
    list.resize_with(len, T::default);
}
