//! The parts of a pool's volumes that a report may or may not include.
//!
//! Reports and volume events arrive in either order. Only time makes a part sure, because a report that fits it may
//! really show an earlier volume of its size: see `a_late_report_of_an_earlier_volume_is_not_taken_for_a_new_one`.

use std::time::Duration;

use crate::bytes::{ByteSum, Bytes};
use crate::id::{HoldId, VolumeId};
use crate::time::Time;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// A firm hold. Its volume may have been made without our having seen it.
    Promised(HoldId),
    /// What a volume is to take beyond what it is known to have.
    Coming,
    /// It has just reached the disk.
    Landed,
    /// It has just begun to be wiped or deleted.
    Leaving,
    /// It has just been deleted.
    Departed,
    /// A hold that ended with no volume seen. The driver may have made one all the same. It is not charged, so it
    /// explains no report until it has become a stray.
    Abandoned,
    /// A volume that nothing stands for any more, but that seems to be on the disk. It is charged.
    Stray,
}

impl Stage {
    /// Whether a report that is up to date includes it.
    pub fn is_on_disk(self) -> bool {
        matches!(self, Self::Landed | Self::Leaving | Self::Stray)
    }

    /// It stays unsure for as long as it lasts, however long that is.
    pub fn is_awaited(self) -> bool {
        matches!(self, Self::Promised(_) | Self::Coming)
    }
}

/// A new volume, one growth of a volume, or the rest of one that leaves.
#[derive(Debug, Clone, Copy)]
pub(super) struct Part {
    pub volume: VolumeId,
    pub size: Bytes,
    pub stage: Stage,
    /// When it entered that stage.
    pub since: Time,
}

/// In the order in which they last changed.
#[derive(Debug, Clone, Default)]
pub(super) struct UnsureParts(Vec<Part>);

impl UnsureParts {
    pub fn add(&mut self, part: Part) {
        if part.size > Bytes::ZERO {
            self.0.push(part);
        }
    }

    /// Removes the parts that are `wanted`, and returns them.
    pub fn take(&mut self, wanted: impl Fn(&Part) -> bool) -> Vec<Part> {
        let taken = self.0.extract_if(.., |part| wanted(part)).collect();
        // Most pools are quiet for most of the time, and there may be tens of thousands.
        if self.0.is_empty() {
            self.0 = Vec::new();
        }
        taken
    }

    /// Moves the first part that is `wanted` to another stage. Returns whether there was one.
    pub fn restage_first(&mut self, wanted: impl Fn(&Part) -> bool, stage: Stage, now: Time) -> bool {
        let Some(part) = self.0.iter_mut().find(|part| wanted(part)) else { return false };
        *part = Part { stage, since: now, ..*part };
        true
    }

    pub fn has(&self, stage: Stage) -> bool {
        self.0.iter().any(|part| part.stage == stage)
    }

    pub fn sum(&self, stage: Stage) -> ByteSum {
        self.0.iter().filter(|part| part.stage == stage).map(|part| part.size).sum()
    }

    /// The parts that a report may be taken to include, the latest change first.
    pub fn reportable(&self) -> Vec<Part> {
        // A disk has one volume of a name at most, so a failed attempt does not count beside the next. See
        // `the_attempts_at_one_volume_do_not_add_up_to_explain_away_a_foreign_one`.
        let is_present = |part: &&Part| !matches!(part.stage, Stage::Departed | Stage::Abandoned);
        let mut present: Vec<VolumeId> = self.0.iter().filter(is_present).map(|part| part.volume).collect();
        present.sort_unstable();
        let is_reportable = |part: &&Part| match part.stage {
            Stage::Abandoned => false,
            Stage::Departed => present.binary_search(&part.volume).is_err(),
            _ => true,
        };
        self.0.iter().rev().filter(is_reportable).copied().collect()
    }

    /// The times at which each part has outlived the report's lag.
    pub fn deadlines(&self, lag: Duration) -> impl Iterator<Item = (Stage, Time)> {
        self.0.iter().map(move |part| (part.stage, part.since + lag))
    }
}
