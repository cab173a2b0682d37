//! What one report says of a pool's capacity, given the volumes that it may or may not include.

use std::time::Duration;

use super::unsure::{Part, Stage};
use crate::bytes::{ByteSum, Bytes};
use crate::time::Time;

/// The search gives up past this many distinct sums. That covers any choice among the latest 15 changes, and any
/// choice at all where the sizes are whole GiB.
const MAX_SUMS: usize = 1 << 15;

/// What each volume may take beyond its size where the driver's rounding is unknown: LVM's default extent.
const UNKNOWN_ROUNDING: Bytes = Bytes(4 << 20);

#[derive(Clone)]
pub(super) struct Reading {
    pub free: Bytes,
    /// The least that the capacity can be: the reported free space, plus the volumes that the report surely includes.
    pub floor: ByteSum,
    pub has_sure_volumes: bool,
    /// The latest change first.
    pub unsure: Vec<Part>,
    pub total: Option<Bytes>,
    pub knows_rounding: bool,
    pub lag: Duration,
    /// The watches have delivered everything that was due by then.
    pub heard: Time,
}

impl Reading {
    /// What another report would say, beside the same volumes.
    pub fn with_free(&self, free: Bytes) -> Self {
        Self { free, floor: self.floor - self.free + free, ..self.clone() }
    }

    /// What this report says if it includes none of the volumes that are deleted, or being deleted.
    pub fn without_deleted(&self) -> Self {
        let mut reading = self.clone();
        reading.unsure.retain(|part| !matches!(part.stage, Stage::Leaving | Stage::Departed));
        reading
    }

    /// The capacity if the report is up to date.
    pub fn if_current(&self) -> ByteSum {
        let on_disk = self.unsure.iter().filter(|part| part.stage.is_on_disk());
        self.floor + on_disk.map(|part| part.size).sum::<ByteSum>()
    }

    /// The capacity if the report includes every new volume, and none that is leaving.
    pub fn with_all_landed(&self) -> ByteSum {
        let landed = self.unsure.iter().filter(|part| part.stage == Stage::Landed);
        self.floor + landed.map(|part| part.size).sum::<ByteSum>()
    }

    /// Looks for a choice of the unsure parts with which the report agrees with the `supposed` capacity. Returns the
    /// capacity that they give, which is a little lower where the driver has rounded them up.
    pub fn explain(&self, supposed: ByteSum) -> Option<ByteSum> {
        let rounding = if self.knows_rounding { ByteSum::ZERO } else { UNKNOWN_ROUNDING.widen() };
        if supposed + rounding.times(self.unsure.len()) < self.floor {
            return None;
        }
        // Only the parts that a choice can include widen it. A busy pool has hundreds that have left the disk.
        let mut tolerance = rounding.times(self.unsure.iter().filter(|part| part.stage.is_on_disk()).count());
        // A report is most likely to differ from what we have seen in the latest changes, so those are tried first.
        let mut errors = vec![self.if_current() - supposed];
        let mut parts = self.unsure.iter();
        loop {
            let least = errors.iter().copied().min_by_key(|error| error.abs())?;
            if least.abs() <= tolerance {
                return Some(supposed + least.min(ByteSum::ZERO));
            }
            let part = parts.next().filter(|_| errors.len() <= MAX_SUMS)?;
            if !part.stage.is_on_disk() {
                tolerance += rounding;
            }
            let change = if part.stage.is_on_disk() { -part.size.widen() } else { part.size.widen() };
            let changed: Vec<ByteSum> = errors.iter().map(|&error| error + change).collect();
            errors.extend(changed);
            errors.sort();
            errors.dedup();
        }
    }

    /// The most that the capacity can be, if it is no more than `limit`.
    pub fn ceiling(&self, limit: ByteSum) -> ByteSum {
        let limit = self.total.map_or(limit, |total| limit.min(total.widen()));
        // A volume that has been awaited for a whole lag is stuck, and would keep the doubt alive for ever.
        let is_stuck = |part: &Part| part.stage.is_awaited() && part.since + self.lag <= self.heard;
        let possible = self.unsure.iter().filter(|it| !is_stuck(it) && self.floor + it.size <= limit);
        limit.min(self.floor + possible.map(|part| part.size).sum::<ByteSum>())
    }
}
