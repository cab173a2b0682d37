//! Sizes, sums of sizes, and how they are rounded and written.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Neg, Sub, SubAssign};

/// A size. It displays as a canonical Kubernetes quantity: in the largest binary unit that divides it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub i64);

impl Bytes {
    /// The suffix for each power of 1,024.
    #[doc(hidden)]
    pub const UNITS: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

    pub(crate) const ZERO: Self = Self(0);
    pub(crate) const MAX: Self = Self(i64::MAX);

    /// Rounds up to whole steps, as LVM does with extents.
    #[inline]
    pub(crate) fn round_up(self, Self(step): Self) -> Self {
        let size = self.0.max(0);
        // Extents are powers of two, and a mask costs far less than a division for each node.
        let excess = if step > 0 && step & (step - 1) == 0 { size & (step - 1) } else { size % step.max(1) };
        Self(if excess == 0 { size } else { size.saturating_add(step - excess) })
    }

    pub(crate) fn round_down(self, Self(step): Self) -> Self {
        Self(self.0 - self.0 % step.max(1))
    }

    pub(crate) fn percent(self, percent: u8) -> Self {
        ByteSum(i128::from(self.0) * i128::from(percent) / 100).clamped()
    }

    /// How much larger it is than `other`; zero if it is not.
    pub(crate) fn beyond(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0).max(0))
    }

    #[inline]
    pub(crate) const fn widen(self) -> ByteSum {
        ByteSum(self.0 as i128)
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = if self.0 == 0 { 0 } else { (self.0.trailing_zeros() / 10).min(6) };
        let unit = Self::UNITS[power as usize];
        formatter.pad(&format!("{}{unit}", self.0 >> (10 * power)))
    }
}

/// A sum or a difference of sizes. It has 128 bits, so that no input can overflow it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ByteSum(i128);

impl ByteSum {
    pub const ZERO: Self = Self(0);

    /// The nearest size.
    #[inline]
    pub fn clamped(self) -> Bytes {
        Bytes(self.0.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }

    pub fn abs(self) -> Self {
        Self(self.0.abs())
    }

    pub fn times(self, count: usize) -> Self {
        Self(self.0 * count as i128)
    }
}

impl From<Bytes> for ByteSum {
    #[inline]
    fn from(size: Bytes) -> Self {
        size.widen()
    }
}

impl<T: Into<Self>> Add<T> for ByteSum {
    type Output = Self;

    #[inline]
    fn add(self, other: T) -> Self {
        Self(self.0 + other.into().0)
    }
}

impl<T: Into<Self>> Sub<T> for ByteSum {
    type Output = Self;

    #[inline]
    fn sub(self, other: T) -> Self {
        Self(self.0 - other.into().0)
    }
}

impl<T: Into<Self>> AddAssign<T> for ByteSum {
    #[inline]
    fn add_assign(&mut self, other: T) {
        *self = *self + other;
    }
}

impl<T: Into<Self>> SubAssign<T> for ByteSum {
    #[inline]
    fn sub_assign(&mut self, other: T) {
        *self = *self - other;
    }
}

impl Neg for ByteSum {
    type Output = Self;

    #[inline]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl Sum<Bytes> for ByteSum {
    #[inline]
    fn sum<I: Iterator<Item = Bytes>>(sizes: I) -> Self {
        sizes.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn sizes_are_written_in_the_largest_unit_that_divides_them() {
        let sizes = [0, 1023, 3 << 29, 10_000_000_000, -(10 << 30), i64::MAX, i64::MIN];
        let texts = ["0", "1023", "1536Mi", "9765625Ki", "-10Gi", "9223372036854775807", "-8Ei"];
        assert_eq!(sizes.map(|size| Bytes(size).to_string()), texts);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn rounding_agrees_with_exact_arithmetic(
            size in prop_oneof![0..1_i64 << 40, i64::MAX - (1 << 30)..=i64::MAX],
            step in prop_oneof![1..1_i64 << 30, (0..31_u32).prop_map(|power| 1_i64 << power)],
        ) {
            let exact = (size as u128).div_ceil(step as u128) * step as u128;
            prop_assert_eq!(Bytes(size).round_up(Bytes(step)).0, i64::try_from(exact).unwrap_or(i64::MAX));
        }
    }
}
