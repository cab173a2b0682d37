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
            prop_assert_eq!(round_up(size, step), i64::try_from(exact).unwrap_or(i64::MAX));
        }
    }
}
