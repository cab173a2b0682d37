//! The figures of one pool that a decision reads.

use crate::bytes::{ByteSum, Bytes};
use crate::reason::Cause;
use crate::time::Time;

/// How sure it is that held space will be used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Firmness {
    /// The volume is known to be coming to this pool.
    Firm,
    /// The volume may go to another pool.
    Offered,
}

/// All that a decision reads of a pool, in one cache line.
#[derive(Debug, Clone, Copy, Default)]
#[repr(align(64))]
pub(crate) struct Balance {
    firm: ByteSum,
    offered: ByteSum,
    /// The space available if nothing were held.
    pub(super) room: Bytes,
    pub(super) total: Bytes,
    pub(super) extent: Bytes,
    /// The largest new volume that the pool accepts, whatever its room, or [`Balance::PAST_USAGE_LIMIT`].
    pub(super) largest_volume: Bytes,
}

impl Balance {
    /// The `largest_volume` of a thin pool that takes no more volumes. It is below every real size.
    pub(super) const PAST_USAGE_LIMIT: Bytes = Bytes(-1);

    #[inline]
    pub fn total(&self) -> Bytes {
        self.total
    }

    pub fn largest_volume(&self) -> Bytes {
        self.largest_volume
    }

    pub fn is_past_usage_limit(&self) -> bool {
        self.largest_volume == Self::PAST_USAGE_LIMIT
    }

    /// The balance for a class that keeps `spare` free in place of the `configured` size.
    pub fn with_spare(self, spare: Bytes, configured: Bytes) -> Self {
        Self { room: (self.room.widen() + configured - spare).clamped(), ..self }
    }

    /// The balance for a class whose volumes can be no larger than `limit`.
    pub fn with_limit(self, limit: Bytes) -> Self {
        Self { largest_volume: self.largest_volume.min(limit.max(Bytes::ZERO)), ..self }
    }

    pub fn held(&self) -> ByteSum {
        self.firm + self.offered
    }

    pub fn has_offers(&self) -> bool {
        self.offered > ByteSum::ZERO
    }

    /// What a volume of this size takes in the pool.
    #[inline]
    pub fn round_up(&self, size: Bytes) -> Bytes {
        size.round_up(self.extent)
    }

    pub fn round_down(&self, size: Bytes) -> Bytes {
        size.round_down(self.extent)
    }

    #[inline]
    pub fn available(&self) -> ByteSum {
        self.available_ignoring_offers() - self.offered
    }

    #[inline]
    pub fn available_ignoring_offers(&self) -> ByteSum {
        self.room.widen() - self.firm
    }

    /// Why a new volume of `size` does not fit, where `needed` is that and the pod's others in this pool.
    #[inline]
    pub fn shortfall(&self, size: Bytes, needed: ByteSum) -> Option<Cause> {
        if size <= self.largest_volume && needed <= self.available() {
            None
        } else if self.is_past_usage_limit() {
            Some(Cause::ThinPoolUsage)
        } else if needed > self.available_ignoring_offers() {
            Some(Cause::NoSpace)
        } else if size > self.largest_volume {
            Some(Cause::VolumeTooLarge)
        } else {
            Some(Cause::SpaceOffered)
        }
    }

    #[inline]
    pub fn hold(&mut self, firmness: Firmness, size: Bytes) {
        match firmness {
            Firmness::Firm => self.firm += size,
            Firmness::Offered => self.offered += size,
        }
    }

    #[inline]
    pub fn release(&mut self, firmness: Firmness, size: Bytes) {
        match firmness {
            Firmness::Firm => self.firm -= size,
            Firmness::Offered => self.offered -= size,
        }
    }
}

/// Why a pool's room is less than its total. Only people read it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Deductions {
    pub volumes: Bytes,
    pub unaccounted: Bytes,
    /// The part of `unaccounted` that may be free, and when the reports will have shown whether it is.
    pub doubt: Bytes,
    pub doubt_ends: Time,
    pub spare: Bytes,
}

/// What a pool's disks are like, as opposed to what may be promised of them. Few decisions read it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Outlook {
    /// The most that can be free on the disks now, whatever is promised.
    pub most_free: Bytes,
    /// The percentage of a thin pool that is really written.
    pub written: Option<u8>,
    pub has_volumes: bool,
}

impl Default for Outlook {
    /// With no report, nothing is ruled out.
    fn default() -> Self {
        Self { most_free: Bytes::MAX, written: None, has_volumes: false }
    }
}
