//! The volumes of one pool: what each is charged, and how much of that the pool's reports surely include.

use std::time::Duration;

use super::calibration::{Calibration, Leave};
use super::reading::Reading;
use super::unsure::{Part, Stage, UnsureParts};
use crate::bytes::{ByteSum, Bytes};
use crate::facts::PoolReport;
use crate::id::{HoldId, VolumeId};
use crate::time::Time;

/// What one volume costs one pool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Charge {
    /// What it takes or will take. Never less than `on_disk`.
    pub size: Bytes,
    pub on_disk: Bytes,
    /// It is being wiped or deleted.
    pub leaving: bool,
    /// It is charged in several pools and lies in only one, so this one's reports may never have included it.
    pub maybe_elsewhere: bool,
}

/// The rest of its charge is among the account's unsure parts.
#[derive(Debug, Clone, Copy)]
struct Entry {
    charge: Charge,
    /// The part of `on_disk` that reports surely include.
    sure: Bytes,
    /// When it was first seen, or began to leave.
    since: Time,
}

/// What calibration has found.
#[derive(Debug, Clone, Copy)]
pub(super) struct Calibrated {
    pub capacity: ByteSum,
    /// How much more it may be.
    pub doubt: Bytes,
    /// When that will be known, if no other volume comes or goes.
    pub doubt_ends: Time,
    pub is_paused: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Account {
    /// Sorted. A pool has few volumes, and a tree's smallest node would be several times their size.
    entries: Vec<(VolumeId, Entry)>,
    /// The sums over the entries.
    charged: ByteSum,
    sure: ByteSum,
    unsure: UnsureParts,
    calibration: Calibration,
}

/// Figures.
impl Account {
    /// The sum of the volumes' charges.
    pub fn charged(&self) -> ByteSum {
        self.charged + self.unsure.sum(Stage::Stray)
    }

    pub fn volumes(&self) -> Vec<VolumeId> {
        self.entries.iter().map(|&(volume, _)| volume).collect()
    }

    pub fn on_disk(&self, volume: VolumeId) -> Bytes {
        self.entry(volume).map_or(Bytes::ZERO, |entry| entry.charge.on_disk)
    }

    pub fn has_volumes(&self) -> bool {
        !self.entries.is_empty()
    }

    /// The capacity, if it is certain enough to start from later. A volume that is long in leaving may have left
    /// already, and is then part of it.
    pub fn established_capacity(&self) -> Option<ByteSum> {
        let lingers = |(_, entry): &(VolumeId, Entry)| entry.charge.leaving && entry.sure > Bytes::ZERO;
        self.calibration.established().filter(|_| !self.entries.iter().any(lingers))
    }

    /// The most that can be free on the disk, given the `capacity` and the free space that was `reported`.
    pub(super) fn most_free(&self, capacity: ByteSum, reported: Bytes) -> Bytes {
        let on_disk = self.sure + self.unsure.sum(Stage::Landed);
        let maybe_gone = self.unsure.sum(Stage::Leaving) + self.unsure.sum(Stage::Departed);
        // The report may be behind a deletion. It may also be ahead of a growth, which must not then look too large.
        (maybe_gone + reported).max(capacity - on_disk).clamped()
    }
}

/// Volumes and holds.
impl Account {
    /// Changes what a volume is charged because the pool changed. If reports included it, they still do.
    pub fn resize(&mut self, volume: VolumeId, charge: Charge, now: Time) {
        let is_reported = self.entry(volume).is_some_and(|entry| entry.sure == entry.charge.on_disk);
        self.set(volume, charge, (!is_reported).then_some(now), now);
    }

    /// Adds or changes a volume. Whatever it has gained on the disk got there at `landed_at`, or else reports
    /// already include all of it.
    pub fn set(&mut self, volume: VolumeId, charge: Charge, landed_at: Option<Time>, now: Time) {
        if charge.leaving {
            self.start_leaving(volume, None, now);
        }
        let old = self.take(volume);
        if old.is_none() {
            self.recognise(volume, now);
        }
        let (was_on_disk, was_sure) =
            old.map_or((Bytes::ZERO, Bytes::ZERO), |it| (it.charge.on_disk, it.sure));
        let sure = if landed_at.is_none() { charge.on_disk } else { was_sure.min(charge.on_disk) };
        self.note_leave(charge, was_sure.beyond(sure), Leave::Undated);

        // Each growth is a part of its own, since a report may include the volume without it.
        let keeps_parts = landed_at.is_some() && was_on_disk <= charge.on_disk;
        if !keeps_parts {
            self.unsure.take(|part| part.volume == volume && part.stage.is_on_disk());
        }
        let size = charge.on_disk.beyond(if keeps_parts { was_on_disk } else { sure });
        let stage = if charge.leaving { Stage::Leaving } else { Stage::Landed };
        self.unsure.add(Part { volume, size, stage, since: landed_at.unwrap_or(now) });

        let size = charge.size.beyond(charge.on_disk);
        let was_coming = self.unsure.take(|part| part.volume == volume && part.stage == Stage::Coming);
        let since = was_coming.first().filter(|part| part.size == size).map_or(now, |part| part.since);
        self.unsure.add(Part { volume, size, stage: Stage::Coming, since });
        self.put(volume, Entry { charge, sure, since: old.map_or(now, |old| old.since) });
    }

    /// Notes that the volume may leave the disk at any moment, and when that was `marked`, if that is known.
    pub fn start_leaving(&mut self, volume: VolumeId, marked: Option<Time>, now: Time) {
        let Some(old) = self.entry(volume).copied().filter(|entry| !entry.charge.leaving) else { return };
        self.take(volume);
        self.note_leave(old.charge, old.sure, marked.map_or(Leave::Undated, Leave::MarkedAt));
        let landed = self.unsure.take(|part| part.volume == volume && part.stage.is_on_disk());
        for size in landed.iter().map(|part| part.size).chain([old.sure]) {
            self.unsure.add(Part { volume, size, stage: Stage::Leaving, since: now });
        }
        self.put(
            volume,
            Entry { charge: Charge { leaving: true, ..old.charge }, sure: Bytes::ZERO, since: now },
        );
    }

    /// Removes a volume that was deleted.
    pub fn delete(&mut self, volume: VolumeId, now: Time) {
        let Some(old) = self.take(volume) else { return };
        let leave = if old.charge.leaving { Leave::Lingered(old.since) } else { Leave::Undated };
        self.note_leave(old.charge, old.sure, leave);
        let parts = self.take_parts_of(volume);
        for size in parts.iter().map(|part| part.size).chain([old.sure]) {
            self.unsure.add(Part { volume, size, stage: Stage::Departed, since: now });
        }
    }

    /// Keeps charging for a volume that nothing stands for any more, but that may still be on the disk. Otherwise the
    /// space that it takes could be put down to another volume in flight: see
    /// `another_claims_growth_does_not_explain_away_a_deleted_claims_volume`.
    pub fn disown(&mut self, volume: VolumeId, now: Time) {
        let Some(old) = self.take(volume) else { return };
        self.calibration.put_in_doubt(old.sure);
        for part in self.take_parts_of(volume) {
            self.unsure.add(Part { stage: Stage::Stray, since: now, ..part });
        }
    }

    /// Removes a volume that no longer belongs to this pool. If it is on its disks all the same, it is unaccounted.
    pub fn move_out(&mut self, volume: VolumeId) {
        let Some(old) = self.take(volume) else { return };
        self.take_parts_of(volume);
        self.calibration.put_in_doubt(if old.charge.maybe_elsewhere { old.sure } else { old.charge.size });
    }

    /// Notes that a report may come to include the volume of a firm hold, in place of what the hold promised.
    pub fn promise(&mut self, hold: HoldId, volume: VolumeId, size: Bytes, now: Time) {
        self.unsure.take(|part| part.stage == Stage::Promised(hold));
        self.unsure
            .take(|part| part.volume == volume && matches!(part.stage, Stage::Abandoned | Stage::Stray));
        self.unsure.add(Part { volume, size, stage: Stage::Promised(hold), since: now });
    }

    pub fn end_promise(&mut self, hold: HoldId, now: Time) {
        for part in self.unsure.take(|part| part.stage == Stage::Promised(hold)) {
            if self.entry(part.volume).is_none() {
                self.unsure.add(Part { stage: Stage::Abandoned, since: now, ..part });
            }
        }
    }

    /// A volume has turned up, and takes the place of all that was remembered under its name.
    fn recognise(&mut self, volume: VolumeId, now: Time) {
        for part in self.take_parts_of(volume).into_iter().filter(|part| part.stage == Stage::Abandoned) {
            // It may be this one that a report showed, and not the other of its size that was guessed at.
            let was_guessed =
                |it: &Part| it.stage == Stage::Stray && it.size == part.size && part.since <= it.since;
            self.unsure.restage_first(was_guessed, Stage::Abandoned, now);
        }
    }

    fn note_leave(&mut self, charge: Charge, size: Bytes, leave: Leave) {
        if charge.maybe_elsewhere {
            self.calibration.put_in_doubt(size);
        } else {
            self.calibration.note_leave(size, leave);
        }
    }

    /// All that is kept of the volume, but for what holds promise.
    fn take_parts_of(&mut self, volume: VolumeId) -> Vec<Part> {
        self.unsure.take(|part| part.volume == volume && !matches!(part.stage, Stage::Promised(_)))
    }
}

/// Reports and time.
impl Account {
    /// Drops what was learnt from reports, when the last of them is gone. One that is made anew is likely to be of
    /// the same disks.
    pub fn forget_reports(&mut self) {
        self.calibration.start_from(self.established_capacity());
    }

    /// Has the first report tried against a capacity that another process has found.
    pub fn recall(&mut self, capacity: Bytes) {
        self.calibration.start_from(Some(capacity.widen()));
    }

    /// Keeps new volumes out until the doubt has ended.
    pub fn pause(&mut self, now: Time) {
        self.calibration.pause(now);
    }

    /// Settles the parts that had outlived the report's lag by the time `heard`.
    pub(super) fn let_time_pass(&mut self, lag: Duration, heard: Time) {
        for part in self.unsure.take(|part| !part.stage.is_awaited() && part.since + lag <= heard) {
            if part.stage == Stage::Stray {
                self.calibration.put_in_doubt(part.size);
            } else if part.stage.is_on_disk()
                && let Ok(position) = self.position(part.volume)
            {
                let entry = &mut self.entries[position].1;
                entry.sure = (entry.sure.widen() + part.size).clamped();
                self.sure += part.size;
            }
        }
    }

    /// When time will next settle something, after `heard`.
    pub(super) fn next_due(&self, lag: Duration, heard: Time) -> Option<Time> {
        let is_in_doubt = self.calibration.ceiling().is_some();
        let of_parts = self.unsure.deadlines(lag).filter(|(stage, _)| is_in_doubt || !stage.is_awaited());
        of_parts.map(|(_, due)| due).chain(self.calibration.deadlines(lag)).filter(|&due| heard < due).min()
    }

    pub(super) fn calibrate(&mut self, report: &PoolReport, heard: Time, now: Time) -> Calibrated {
        self.calibration.follow_total(report.total.map(Bytes));
        self.look_for_strays(report, heard, now);
        let reading = self.read(report, heard);
        let capacity = self.calibration.update(&reading, now);
        Calibrated {
            capacity,
            doubt: self.calibration.ceiling().map_or(Bytes::ZERO, |ceiling| (ceiling - capacity).clamped()),
            doubt_ends: reading.unsure.iter().map(|part| part.since + report.lag).max().unwrap_or(now),
            is_paused: self.calibration.is_paused(),
        }
    }

    /// If only the volumes of abandoned holds can explain the report, they are taken to have been made. A provisioner
    /// takes claims in order, so the oldest are tried first.
    fn look_for_strays(&mut self, report: &PoolReport, heard: Time, now: Time) {
        let Some(expected) = self.calibration.expected().filter(|_| self.unsure.has(Stage::Abandoned)) else {
            return;
        };
        let before = self.unsure.clone();
        while self.read(report, heard).explain(expected).is_none() {
            if !self.unsure.restage_first(|part| part.stage == Stage::Abandoned, Stage::Stray, now) {
                self.unsure = before;
                return;
            }
        }
    }

    fn read(&self, report: &PoolReport, heard: Time) -> Reading {
        Reading {
            free: Bytes(report.free),
            floor: self.sure + Bytes(report.free),
            has_sure_volumes: self.sure > ByteSum::ZERO,
            unsure: self.unsure.reportable(),
            total: report.total.map(Bytes),
            knows_rounding: report.extent.is_some(),
            lag: report.lag,
            heard,
        }
    }
}

/// The entries, and their sums.
impl Account {
    fn position(&self, volume: VolumeId) -> Result<usize, usize> {
        self.entries.binary_search_by_key(&volume, |&(other, _)| other)
    }

    fn entry(&self, volume: VolumeId) -> Option<&Entry> {
        Some(&self.entries[self.position(volume).ok()?].1)
    }

    fn take(&mut self, volume: VolumeId) -> Option<Entry> {
        let (_, entry) = self.entries.remove(self.position(volume).ok()?);
        self.charged -= entry.charge.size;
        self.sure -= entry.sure;
        Some(entry)
    }

    fn put(&mut self, volume: VolumeId, entry: Entry) {
        self.charged += entry.charge.size;
        self.sure += entry.sure;
        // Doubling would leave a quarter of all pools' places empty.
        self.entries.reserve_exact(1);
        self.entries.insert(self.position(volume).unwrap_or_else(|free| free), (volume, entry));
    }
}
