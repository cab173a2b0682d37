//! Byte counts: rounding, and how they are written.

use std::fmt;

/// Displays a byte count as a canonical Kubernetes quantity: the largest binary unit that divides it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bytes(pub i64);

impl fmt::Display for Bytes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = if self.0 == 0 { 0 } else { (self.0.trailing_zeros() / 10).min(6) };
        let unit = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][power as usize];
        formatter.pad(&format!("{}{unit}", self.0 >> (10 * power)))
    }
}

/// Rounds a size up to whole steps, as LVM does with extents.
pub(crate) fn round_up(size: i64, step: i64) -> i64 {
    let size = size.max(0);
    // Extents are powers of two, and a mask costs far less than a division for each node.
    let excess = if step > 0 && step & (step - 1) == 0 { size & (step - 1) } else { size % step.max(1) };
    if excess == 0 { size } else { size.saturating_add(step - excess) }
}

pub(crate) fn percent_of(total: i64, percent: u8) -> i64 {
    clamp(i128::from(total) * i128::from(percent) / 100)
}

/// Sums are kept in 128 bits, so that no input can overflow them.
pub(crate) fn clamp(sum: i128) -> i64 {
    sum.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}
