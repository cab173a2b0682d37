//! Calibration: how much of a pool is there for Kubernetes volumes.
//!
//! The pool's *capacity* is `total - unaccounted`, and a report says `free = capacity - volumes on disk`.
//! Reports and volume events arrive in either order, so a report may or may not include a volume that is on
//! its way, just made or just deleted. It therefore only gives a lower bound: its free space plus the volumes
//! that it *surely* includes.
//!
//! The previous capacity is kept as long as some choice of the unsure volumes explains the report. If none
//! does, something else took space, and the lower bound is the only safe figure until the volumes are sure.

use std::time::Duration;

use crate::{Id, OFFER_TTL, Time};

/// Past this many distinct sums of unsure volumes, nearly any report can be explained, so the search stops.
const MAX_SUMS: usize = 4096;

/// What each volume may take beyond its size where the driver's rounding is unknown: LVM's default extent.
const UNKNOWN_ROUNDING: i128 = 4 << 20;

/// A report can overtake every event of a volume. Those that follow this soon may still explain it.
const OVERTAKEN_WITHIN: Duration = Duration::from_secs(2);

/// One volume's part in a pool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Share {
    /// What it takes or will take.
    pub charged: i64,
    pub on_disk: i64,
    pub leaving: bool,
    /// It is charged in several pools and lies in only one, so this one's reports may never have included it.
    pub maybe_elsewhere: bool,
}

#[derive(Debug, Clone, Copy)]
struct Entry {
    share: Share,
    /// The part of `on_disk` that reports surely include.
    sure: i64,
    landed_at: Time,
}

impl Entry {
    fn landed_unsure(&self) -> i64 {
        self.share.on_disk - self.sure
    }

    fn in_flight(&self) -> i64 {
        self.share.charged - self.share.on_disk
    }
}

/// A part of a deleted volume.
#[derive(Debug, Clone, Copy)]
struct Departed {
    volume: Id,
    size: i64,
    at: Time,
}

#[derive(Debug, Clone, Copy)]
struct Promise {
    hold: Id,
    volume: Id,
    size: i64,
}

/// What calibration needs of a report.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reading {
    pub total: Option<i64>,
    pub free: i64,
    /// Whether volumes take exactly what they are charged.
    pub exact: bool,
    pub lag: Duration,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Account {
    /// Sorted. A pool has few volumes, and a tree's smallest node would be several times their size.
    entries: Vec<(Id, Entry)>,
    unsure: Vec<Id>,
    charged: i128,
    sure: i128,
    /// Deleted volumes that a report may still include.
    departed: Vec<Departed>,
    /// Holds whose volume may have been made without our having seen it.
    promised: Vec<Promise>,
    capacity: Option<i128>,
    last_total: Option<i64>,
    /// A report has moved the capacity, and so may have folded in a deletion whose event can come until then.
    rederived_until: Option<Time>,
    /// The capacity before a report that nothing explained, and until when it may come back.
    before_fall: Option<(i128, Time)>,
}

impl Account {
    pub fn charged(&self) -> i128 {
        self.charged
    }

    pub fn volumes(&self) -> Vec<Id> {
        self.entries.iter().map(|&(volume, _)| volume).collect()
    }

    /// Changes what a volume is charged because the pool changed. If reports included it, they still do.
    pub fn resize(&mut self, volume: Id, share: Share, now: Time) {
        let reported = self.entry(volume).is_some_and(|entry| entry.landed_unsure() == 0);
        self.set(volume, share, reported, now);
    }

    /// Adds or changes a volume. `reported` says that reports already include what it has on disk.
    pub fn set(&mut self, volume: Id, share: Share, reported: bool, now: Time) {
        let old = self.take(volume);
        let was_sure = old.map_or(0, |old| old.sure);
        let starts_leaving = share.leaving && old.is_some_and(|old| !old.share.leaving);
        let sure = match (starts_leaving, reported) {
            (true, _) => 0,
            (false, true) => share.on_disk,
            (false, false) => was_sure.min(share.on_disk),
        };
        let unchanged = old.filter(|old| old.share.on_disk == share.on_disk && !starts_leaving);
        let landed_at = unchanged.map_or(now, |old| old.landed_at);
        if self.rederived_until.is_some() || share.maybe_elsewhere {
            self.shift_capacity(-i128::from((was_sure - sure).max(0)));
        }
        self.put(volume, Entry { share, sure, landed_at });
    }

    /// Removes a volume that was deleted.
    pub fn delete(&mut self, volume: Id, now: Time) {
        let Some(old) = self.take(volume) else { return };
        // One that was long in leaving may have left the reports at any time since.
        if self.rederived_until.is_some() || old.share.leaving || old.share.maybe_elsewhere {
            self.shift_capacity(-i128::from(old.sure));
        }
        let parts = [old.sure, old.landed_unsure(), old.in_flight()];
        self.departed.retain(|earlier| earlier.volume != volume);
        self.departed.extend(parts.into_iter().filter(|&size| size > 0).map(|size| Departed {
            volume,
            size,
            at: now,
        }));
    }

    /// Removes a volume that is no longer known to be here. All of it becomes unaccounted until a report shows
    /// otherwise, or another volume in flight could explain its space away.
    pub fn disown(&mut self, volume: Id) {
        if let Some(old) = self.take(volume) {
            self.shift_capacity(-i128::from(old.share.charged));
        }
    }

    pub fn promise(&mut self, hold: Id, volume: Id, size: Option<i64>) {
        self.promised.retain(|other| other.hold != hold);
        self.promised.extend(size.map(|size| Promise { hold, volume, size }));
    }

    /// Drops what was learnt from reports, when the pool itself is gone.
    pub fn forget_reports(&mut self) {
        (self.capacity, self.last_total, self.rederived_until, self.before_fall) = (None, None, None, None);
    }

    fn position(&self, volume: Id) -> Result<usize, usize> {
        self.entries.binary_search_by_key(&volume, |&(other, _)| other)
    }

    fn entry(&self, volume: Id) -> Option<&Entry> {
        Some(&self.entries[self.position(volume).ok()?].1)
    }

    fn take(&mut self, volume: Id) -> Option<Entry> {
        let (_, entry) = self.entries.remove(self.position(volume).ok()?);
        self.unsure.retain(|&other| other != volume);
        self.charged -= i128::from(entry.share.charged);
        self.sure -= i128::from(entry.sure);
        Some(entry)
    }

    fn put(&mut self, volume: Id, entry: Entry) {
        self.charged += i128::from(entry.share.charged);
        self.sure += i128::from(entry.sure);
        if entry.sure < entry.share.charged {
            self.unsure.push(volume);
        }
        self.entries.insert(self.position(volume).unwrap_or_else(|free| free), (volume, entry));
    }

    fn shift_capacity(&mut self, by: i128) {
        self.capacity.iter_mut().for_each(|capacity| *capacity += by);
        // The volume that caused the shift could otherwise be counted again, to explain the fall.
        self.before_fall.take_if(|_| by != 0);
    }

    fn unsure_entries(&self) -> impl Iterator<Item = &Entry> {
        self.unsure.iter().filter_map(|&volume| self.entry(volume))
    }

    /// Settles the doubts that have outlived the report's lag. Only time can: a report that fits a volume may
    /// really show an earlier one of its size.
    pub fn let_time_pass(&mut self, lag: Duration, now: Time) {
        let ripe = |entry: &Entry| entry.landed_unsure() > 0 && entry.landed_at + lag <= now;
        let volumes: Vec<Id> =
            self.unsure.iter().copied().filter(|&id| self.entry(id).is_some_and(ripe)).collect();
        for volume in volumes {
            if let Some(entry) = self.take(volume) {
                self.put(volume, Entry { sure: entry.share.on_disk, ..entry });
            }
        }
        self.departed.retain(|it| now < it.at + lag);
        self.rederived_until.take_if(|until| *until <= now);
    }

    /// When time will next settle a doubt.
    pub fn next_due(&self, lag: Duration) -> Option<Time> {
        let landed = self.unsure_entries().filter(|entry| entry.landed_unsure() > 0);
        let since = landed.map(|entry| entry.landed_at).chain(self.departed.iter().map(|it| it.at));
        since.map(|at| at + lag).chain(self.rederived_until).min()
    }

    /// Returns the capacity that the report and the volumes now imply.
    pub fn calibrate(&mut self, reading: Reading, now: Time) -> i128 {
        if let (Some(total), Some(last)) = (reading.total, self.last_total) {
            self.shift_capacity(i128::from(total) - i128::from(last));
        }
        self.last_total = reading.total;

        let lower_bound = i128::from(reading.free) + self.sure;
        let landed: i128 = self.unsure_entries().map(|entry| i128::from(entry.landed_unsure())).sum();
        // A first report is explained only by volumes that exist, and only if that leaves nothing unaccounted.
        let first_guess = reading.total.map(i128::from).filter(|&total| total == lower_bound + landed);
        let previous = self.capacity.or(first_guess).unwrap_or(lower_bound);

        self.before_fall.take_if(|(_, until)| *until <= now);
        let explain = |capacity: i128| Some(lower_bound + self.explain(capacity - lower_bound, reading)?);
        let restored = self.before_fall.and_then(|(before, _)| explain(before));
        let explained = restored.or_else(|| explain(previous));
        self.before_fall = match explained {
            _ if restored.is_some() => None,
            Some(_) => self.before_fall,
            None => self.before_fall.or(Some((previous, now + OVERTAKEN_WITHIN))),
        };
        let capacity = explained.unwrap_or(lower_bound).min(reading.total.map_or(i128::MAX, i128::from));
        if self.capacity != Some(capacity) {
            self.rederived_until = Some(now + OFFER_TTL + reading.lag);
        }
        self.capacity = Some(capacity);
        capacity
    }

    /// The sum of unsure volumes that accounts for the `missing` space, if there is one.
    fn explain(&self, missing: i128, reading: Reading) -> Option<i128> {
        let volumes = (self.unsure.len() + self.departed.len() + self.promised.len()) as i128;
        let rounding = if reading.exact { 0 } else { volumes * UNKNOWN_ROUNDING };
        Some(self.largest_unsure_sum(missing)).filter(|sum| missing - sum <= rounding)
    }

    /// The largest sum of unsure volumes that is at most `limit`.
    fn largest_unsure_sum(&self, limit: i128) -> i128 {
        if limit <= 0 {
            return 0;
        }
        // A report shows one volume of a name at most, however often that was tried.
        let is_tried_again =
            |volume| self.entry(volume).is_some() || self.promised.iter().any(|it| it.volume == volume);
        let sizes = (self.unsure_entries().flat_map(|entry| [entry.landed_unsure(), entry.in_flight()]))
            .chain(self.departed.iter().filter(|it| !is_tried_again(it.volume)).map(|it| it.size))
            .chain(self.promised.iter().map(|it| it.size));
        let mut sums = vec![0];
        for size in sizes.filter(|&size| size > 0).map(i128::from) {
            let grown: Vec<i128> =
                sums.iter().map(|sum| sum + size).take_while(|&sum| sum <= limit).collect();
            sums.extend(grown);
            sums.sort();
            sums.dedup();
            if sums.last() == Some(&limit) || sums.len() > MAX_SUMS {
                break;
            }
        }
        sums.last().copied().unwrap_or(0)
    }
}
