//! Calibration: how much of a pool is there for Kubernetes volumes.
//!
//! The pool's *capacity* is `total - unaccounted`, and a report says `free = capacity - volumes on disk`. The capacity
//! is kept as long as some choice of the unsure volumes explains each report. If none does, something else has taken
//! or freed space, and only the report's floor is safe. That is too low by whichever unsure volumes the report
//! includes, which is the pool's *doubt*.
//!
//! Doubt ends with a report that leaves no room for it. In a busy pool none ever comes, since each new volume is
//! unsure in its turn. So once doubt has kept a pod out, the pool *pauses*: it takes no volume until the doubt has ended.
//!
//! Four things refine that, each with a type or a field of its own:
//!
//! - [`Former`]: a report may overtake the events that explain it, so a capacity that fell can come back.
//! - [`Basis`]: a report may also overtake a deletion, which must then not free its space a second time.
//! - `surplus_since`: new volumes can explain any report that is too high, so one that stays so is a doubt as well.
//! - `began_unsure_at`: early reports may include volumes that this process never saw.

use std::time::Duration;

use super::pause::Pause;
use super::reading::Reading;
use crate::bytes::{ByteSum, Bytes};
use crate::settings::OFFER_TTL;
use crate::time::Time;

/// A report can overtake every event of a volume. Those that follow this soon may still explain it.
const OVERTAKEN_WITHIN: Duration = Duration::from_secs(2);

/// The longest that an event is assumed to take.
const EVENT_DELAY: Duration = OFFER_TTL;

/// Volumes that never meet Headroom could keep a pool in doubt for ever. It reopens after this many lags.
const LONGEST_PAUSE_IN_LAGS: u32 = 2;

const NO_CEILING: ByteSum = Bytes::MAX.widen();

/// A capacity that is safe to give out.
#[derive(Debug, Clone, Copy)]
struct Estimate {
    capacity: ByteSum,
    /// The most that it could be. `None` once the doubt has ended.
    ceiling: Option<ByteSum>,
    /// `None` unless it counts on a report's having included sure volumes.
    basis: Option<Basis>,
}

/// The report behind an estimate may already have shown a deletion whose event was still to come. That event must not
/// free the same space a second time: see `a_deletion_that_a_foreign_volume_hid_is_not_given_out`.
#[derive(Debug, Clone, Copy)]
struct Basis {
    read_at: Time,
    /// Until then such an event may still come. `None` afterwards.
    open_until: Option<Time>,
}

/// An estimate that a report has contradicted.
#[derive(Debug, Clone, Copy)]
struct Former {
    estimate: Estimate,
    lost_at: Time,
    /// The free space in that report.
    reported_free: Bytes,
    /// Events that the report has overtaken can still bring it back.
    is_reversible: bool,
    /// A volume has begun to leave since.
    has_seen_deletion: bool,
}

/// How a volume that reports were sure to include has come to be missing from them.
#[derive(Debug, Clone, Copy)]
pub(super) enum Leave {
    /// Its deletion was asked for no earlier than this.
    MarkedAt(Time),
    /// Nothing says when.
    Undated,
    /// It was seen to begin leaving at this time, and has been taken for sure again since.
    Lingered(Time),
}

#[derive(Debug, Clone, Default)]
pub(super) struct Calibration {
    /// `None` until the first report.
    estimate: Option<Estimate>,
    former: Option<Former>,
    /// What the capacity was before the reports, or this process, began anew.
    recalled: Option<ByteSum>,
    /// When the first report came, if that gave no more than a floor. For a lag, reports may include volumes that were
    /// deleted before we began to watch, and are then too low by more than the volumes that we know.
    began_unsure_at: Option<Time>,
    last_total: Option<Bytes>,
    /// Each report since then has suggested a capacity above the estimate.
    surplus_since: Option<Time>,
    pause: Option<Pause>,
}

impl Estimate {
    fn certain(capacity: ByteSum) -> Self {
        Self { capacity, ceiling: None, basis: None }
    }

    fn at_floor(reading: &Reading, now: Time) -> Self {
        let basis = Basis { read_at: now, open_until: Some(now + EVENT_DELAY + reading.lag) };
        let basis = reading.has_sure_volumes.then_some(basis);
        Self { capacity: reading.floor, ceiling: Some(NO_CEILING), basis }
    }

    fn put_in_doubt(&mut self, size: Bytes) {
        self.ceiling = self.ceiling.max(Some(self.capacity));
        self.capacity -= size;
    }

    fn note_leave(&mut self, size: Bytes, leave: Leave) {
        let Some(Basis { read_at, open_until }) = self.basis else { return };
        let may_have_been_shown = match leave {
            Leave::MarkedAt(at) => open_until.is_some() && at <= read_at,
            Leave::Undated => open_until.is_some(),
            Leave::Lingered(since) => since <= read_at,
        };
        if may_have_been_shown {
            self.put_in_doubt(size);
        }
    }
}

impl Former {
    /// Whether the events that have come since show that the report had only overtaken them.
    fn was_overtaken(&self, reading: &Reading) -> bool {
        let explains = |reading: Reading| reading.explain(self.estimate.capacity).is_some();
        // If that report was ahead of a deletion, no later one can be behind it. Else the deleted volume could stand in
        // for a foreign one: see `a_fall_is_not_undone_by_a_deleted_volume_of_the_same_size`.
        explains(reading.with_free(self.reported_free))
            && (!self.has_seen_deletion || explains(reading.without_deleted()))
    }
}

impl Calibration {
    /// What the next report is expected to agree with.
    pub fn expected(&self) -> Option<ByteSum> {
        self.estimate.map(|estimate| estimate.capacity)
    }

    /// The capacity, if neither a doubt nor an event that is still to come can change it.
    pub fn established(&self) -> Option<ByteSum> {
        let is_final =
            |it: &Estimate| it.ceiling.is_none() && it.basis.is_none_or(|it| it.open_until.is_none());
        self.estimate.filter(is_final).map(|estimate| estimate.capacity)
    }

    /// The most that the capacity could be, while it is in doubt.
    pub fn ceiling(&self) -> Option<ByteSum> {
        self.estimate?.ceiling
    }

    pub fn is_paused(&self) -> bool {
        self.pause.is_some()
    }

    pub fn pause(&mut self, now: Time) {
        self.pause.get_or_insert(Pause::begin(now));
    }

    /// Starts afresh. The next report is first tried against the `capacity`.
    pub fn start_from(&mut self, capacity: Option<ByteSum>) {
        *self = Self { recalled: capacity.or(self.recalled), ..Self::default() };
    }

    /// Notes that reports no longer surely include so much.
    pub fn note_leave(&mut self, size: Bytes, leave: Leave) {
        let Some(estimate) = self.estimate.as_mut().filter(|_| size > Bytes::ZERO) else { return };
        if let Some(former) = &mut self.former {
            former.has_seen_deletion = true;
            former.estimate.note_leave(size, leave);
        }
        estimate.note_leave(size, leave);
        // The deletion is just what had raised the capacity.
        if let Some(former) = self.former.filter(|former| former.estimate.capacity == estimate.capacity) {
            estimate.ceiling = former.estimate.ceiling;
        }
        // The pool is so busy that the first report is unlikely to have been up to date.
        if let (Some(began), Leave::MarkedAt(marked)) = (self.began_unsure_at, leave)
            && marked <= began + OVERTAKEN_WITHIN
        {
            estimate.ceiling = Some(NO_CEILING);
        }
    }

    /// Notes that so much is no longer charged, though it may be on the disk.
    pub fn put_in_doubt(&mut self, size: Bytes) {
        if let Some(estimate) = self.estimate.as_mut().filter(|_| size > Bytes::ZERO) {
            estimate.put_in_doubt(size);
            self.former = None;
        }
    }

    /// When time alone will next change anything.
    pub fn deadlines(&self, lag: Duration) -> impl Iterator<Item = Time> {
        let of_basis = self.estimate.and_then(|estimate| estimate.basis?.open_until);
        let of_pause =
            self.pause.map(|Pause { since, .. }| [since + lag, since + lag * LONGEST_PAUSE_IN_LAGS]);
        of_basis.into_iter().chain(of_pause.into_iter().flatten())
    }

    /// Moves the capacity with the pool's size.
    pub fn follow_total(&mut self, total: Option<Bytes>) {
        if let (Some(total), Some(last), Some(estimate)) = (total, self.last_total, &mut self.estimate)
            && total != last
        {
            let growth = total.widen() - last;
            estimate.capacity += growth;
            estimate.ceiling = estimate.ceiling.map(|ceiling| ceiling + growth);
            self.former = None;
        }
        self.last_total = total;
    }

    /// Returns the capacity that is safe, given this report and the earlier ones.
    pub fn update(&mut self, reading: &Reading, now: Time) -> ByteSum {
        self.former.take_if(|former| former.lost_at + EVENT_DELAY <= now);
        if let Some(former) = &mut self.former {
            former.is_reversible &= now < former.lost_at + OVERTAKEN_WITHIN;
        }
        let (mut estimate, explained) = self.choose_estimate(reading, now);
        if let Some(basis) = &mut estimate.basis {
            basis.open_until.take_if(|until| *until <= reading.heard);
        }
        let capacity = explained.max(reading.floor);
        if let Some(pause) = self.pause.as_mut().filter(|pause| pause.since + reading.lag / 2 <= now) {
            pause.note_suggestion(reading.with_all_landed(), now);
        }
        self.raise_late_doubt(&mut estimate, reading);
        self.raise_doubt_on_surplus(&mut estimate, reading, now);
        estimate.ceiling = self.lowered_ceiling(&estimate, reading).filter(|&ceiling| ceiling > capacity);
        if estimate.ceiling.is_none() {
            self.pause = None;
        }
        self.estimate = Some(estimate);
        reading.total.map_or(capacity, |total| capacity.min(total.widen()))
    }

    /// Returns it with the capacity that the report gives under it.
    fn choose_estimate(&mut self, reading: &Reading, now: Time) -> (Estimate, ByteSum) {
        let explaining = |estimate: Estimate| Some((estimate, reading.explain(estimate.capacity)?));
        let Some(present) = self.estimate else {
            let recalled = self.recalled.take().map(Estimate::certain).and_then(explaining);
            return recalled.unwrap_or_else(|| self.first_estimate(reading, now));
        };
        let reversible = self.former.filter(|former| former.is_reversible);
        // A rise is undone only by the deletion that caused it, in `note_leave`. New volumes would explain any.
        let has_fallen = |former: &Former| present.capacity <= former.estimate.capacity;
        let overtaken = reversible.filter(|former| has_fallen(former) && former.was_overtaken(reading));
        if let Some(restored) = overtaken.and_then(|former| explaining(former.estimate)) {
            self.former = None;
            return restored;
        }
        if let Some(kept) = explaining(present) {
            return kept;
        }
        // As a doubt ends, the waiting pods come at once, and reports overtake them. The capacity to come back to is then
        // the one that has just been found.
        let is_outdated = |former: Former| former.estimate.ceiling.is_some() && present.ceiling.is_none();
        let mut estimate = Estimate::at_floor(reading, now);
        if present.capacity < reading.floor && Some(reading.floor) <= present.ceiling {
            // Nothing is contradicted: part of the doubt has been settled.
            estimate.ceiling = present.ceiling;
        } else if reversible.is_none_or(is_outdated) {
            self.former = Some(Former {
                estimate: present,
                lost_at: now,
                reported_free: reading.free,
                is_reversible: true,
                has_seen_deletion: false,
            });
        }
        (estimate, reading.floor)
    }

    /// Events that come too late to bring a capacity back may still be those of the volumes that lowered it. They may
    /// as well be of new volumes, of a foreign one's size, so the space is not given out, but it is in doubt.
    fn raise_late_doubt(&mut self, estimate: &mut Estimate, reading: &Reading) {
        let may_be_right = |former: &mut Former| {
            let capacity = former.estimate.capacity;
            !former.is_reversible && capacity > estimate.capacity && reading.explain(capacity).is_some()
        };
        if let Some(former) = self.former.take_if(may_be_right) {
            estimate.ceiling = estimate.ceiling.max(Some(former.estimate.capacity));
        }
    }

    /// A report that is late is too high for a moment. Reports that are too high for a whole lag suggest that space was freed.
    fn raise_doubt_on_surplus(&mut self, estimate: &mut Estimate, reading: &Reading, now: Time) {
        let suggested = reading.with_all_landed();
        let has_surplus = estimate.ceiling.is_none() && suggested > estimate.capacity;
        self.surplus_since = has_surplus.then(|| self.surplus_since.unwrap_or(now));
        if self.surplus_since.is_some_and(|since| since + reading.lag <= reading.heard) {
            estimate.ceiling = Some(suggested);
        }
    }

    /// The least ceiling that this report and the earlier ones allow. `None` if the doubt is over.
    fn lowered_ceiling(&self, estimate: &Estimate, reading: &Reading) -> Option<ByteSum> {
        let paused_for = |lags| self.pause.filter(|pause| pause.since + reading.lag * lags <= reading.heard);
        if paused_for(LONGEST_PAUSE_IN_LAGS).is_some() {
            return None;
        }
        let earlier = estimate.ceiling?;
        let may_lack_volumes = self.began_unsure_at.is_some_and(|began| reading.heard < began + reading.lag);
        let earlier = if may_lack_volumes { NO_CEILING } else { earlier };
        // A pause cannot stop deletions, so it does not outwait them all.
        let likely = paused_for(1).and_then(|pause| pause.likely()).unwrap_or(NO_CEILING);
        Some(reading.ceiling(earlier.min(likely)))
    }

    /// With no earlier capacity to go by, the unsure volumes on the disk are taken to be in the report only if that
    /// leaves nothing at all unaccounted.
    fn first_estimate(&mut self, reading: &Reading, now: Time) -> (Estimate, ByteSum) {
        if let Some(total) = reading.total.map(Bytes::widen).filter(|&total| total == reading.if_current()) {
            return (Estimate::certain(total), total);
        }
        self.began_unsure_at = Some(now);
        (Estimate::at_floor(reading, now), reading.floor)
    }
}
