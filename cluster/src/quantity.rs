//! Kubernetes quantities as byte counts, computed with integers so that no byte is lost to rounding.
//!
//! No crate serves: k8s-openapi's `Quantity` only wraps the text, and kube_quantity computes in `f64`, which
//! drops bytes above 8 Pi, and reads a bare `Gi` as zero.

use headroom_ledger::{Bytes, Spare};

/// Why a text is not a size.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    /// The text, cut short if it is long, is not in Kubernetes' notation.
    #[error("{0:?} is not a quantity such as 10Gi or 500M")]
    Malformed(String),
    /// The text ends in `%`, but what stands before is no whole number up to 100.
    #[error("{0:?} is not a percentage from 0% to 100%")]
    Percentage(String),
}

/// No real quantity is longer, and the bound keeps the arithmetic small.
const MAX_LENGTH: usize = 64;

/// Parses a quantity. As in Kubernetes, a fraction of a byte rounds away from zero, and a value beyond
/// `i64` is capped.
pub fn parse(text: &str) -> Result<i64, QuantityError> {
    parse_scaled(text, 0)
}

/// Parses a quantity into thousandths, in which Kubernetes counts processors.
pub(crate) fn parse_thousandths(text: &str) -> Result<i64, QuantityError> {
    parse_scaled(text, 3)
}

fn parse_scaled(text: &str, decimals: i64) -> Result<i64, QuantityError> {
    let trimmed = text.trim();
    let (negative, unsigned) = match trimmed.strip_prefix('-') {
        Some(rest) => (true, rest),
        None => (false, trimmed.strip_prefix('+').unwrap_or(trimmed)),
    };
    let bytes = (trimmed.len() <= MAX_LENGTH).then(|| magnitude(unsigned, decimals)).flatten();
    let bytes = bytes.ok_or_else(|| QuantityError::Malformed(shortened(text)))?;
    Ok(if negative { -bytes } else { bytes })
}

/// Parses `N%` with N from 0 to 100. Returns `Ok(None)` for a text that is no percentage at all.
pub fn parse_percent(text: &str) -> Result<Option<u8>, QuantityError> {
    let Some(number) = text.trim().strip_suffix('%') else { return Ok(None) };
    match number.trim_end().parse() {
        Ok(percent @ 0..=100) => Ok(Some(percent)),
        _ => Err(QuantityError::Percentage(shortened(text))),
    }
}

/// A size as a spec or a setting gives it.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BytesOrPercent {
    /// A quantity, which may be zero or negative.
    Bytes(i64),
    /// From 0 to 100, of a whole that the caller knows.
    Percent(u8),
}

impl std::str::FromStr for BytesOrPercent {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        match parse_percent(text)? {
            Some(percent) => Ok(Self::Percent(percent)),
            None => parse(text).map(Self::Bytes),
        }
    }
}

/// Reads the space to keep free in a pool, as the config and a class's annotation give it.
#[doc(hidden)]
pub fn parse_spare(text: &str) -> Result<Spare, String> {
    match text.parse() {
        Ok(BytesOrPercent::Percent(percent)) => Ok(Spare::Percent(percent)),
        Ok(BytesOrPercent::Bytes(bytes)) if bytes >= 0 => Ok(Spare::Bytes(bytes)),
        Err(error @ QuantityError::Percentage(_)) => Err(error.to_string()),
        _ => Err(format!("{text:?} is neither a quantity such as 10Gi nor a percentage such as 5%")),
    }
}

/// The exact quantity, with the largest binary suffix that divides it.
#[doc(hidden)]
pub fn format(bytes: i64) -> String {
    Bytes(bytes).to_string()
}

fn shortened(text: &str) -> String {
    text.chars().take(MAX_LENGTH).collect()
}

fn magnitude(text: &str, decimals: i64) -> Option<i64> {
    let number_end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, suffix) = text.split_at(number_end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.len() + fraction.len() == 0 || fraction.contains('.') {
        return None;
    }
    let (power_of_1024, power_of_ten) = scale(suffix)?;

    // Decimal digits, least significant first, multiplied out in full before the point is placed.
    let mut digits: Vec<u8> = whole.bytes().chain(fraction.bytes()).rev().map(|b| b - b'0').collect();
    for _ in 0..power_of_1024 {
        let mut carry = 0;
        for digit in &mut digits {
            carry += u32::from(*digit) * 1024;
            *digit = (carry % 10) as u8;
            carry /= 10;
        }
        while carry > 0 {
            digits.push((carry % 10) as u8);
            carry /= 10;
        }
    }
    let exponent = i64::from(power_of_ten) + decimals - fraction.len() as i64;
    let (dropped, kept) = digits.split_at(((-exponent).max(0) as usize).min(digits.len()));
    let value = kept.iter().rev().fold(0_i64, |sum, d| sum.saturating_mul(10).saturating_add(i64::from(*d)));
    let scaled = value.saturating_mul(10_i64.saturating_pow(exponent.clamp(0, 19) as u32));
    Some(scaled.saturating_add(i64::from(dropped.iter().any(|&d| d != 0))))
}

/// A suffix as a power of 1024 and a power of ten.
fn scale(suffix: &str) -> Option<(usize, i32)> {
    if let Some(index) = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|&unit| unit == suffix) {
        return Some((index + 1, 0));
    }
    match ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().position(|&unit| unit == suffix) {
        Some(index) => Some((0, index as i32 * 3 - 9)),
        None => Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn every_notation_gives_its_bytes() {
        for (text, bytes) in [
            ("0", 0),
            ("10Gi", 10 << 30),
            ("1.5Gi", 3 << 29),
            (".5Ki", 512),
            ("1.", 1),
            ("+1k", 1000),
            ("-2Mi", -(2 << 20)),
            ("1e3", 1000),
            ("1E", 1_000_000_000_000_000_000),
            ("1500m", 2),
            ("1e-2000000000", 1),
            ("1.1Gi", 1_181_116_007),
            ("9007199254740993", 9_007_199_254_740_993),
            ("8Ei", i64::MAX),
            ("1e2000000000", i64::MAX),
        ] {
            assert_eq!(parse(text), Ok(bytes), "{text}");
        }
    }

    #[test]
    fn what_is_no_quantity_is_refused() {
        for text in ["", "Gi", ".", "1.2.3", "1 Gi", "10GB", "1K", "--1", "1e", "50%", &"9".repeat(65)] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn percentages_stop_at_a_hundred() {
        assert_eq!(parse_percent("50%"), Ok(Some(50)));
        assert_eq!(parse_percent("50Gi"), Ok(None));
        assert!(parse_percent("101%").is_err() && parse_percent("%").is_err());
    }

    #[test]
    fn a_size_is_a_quantity_or_a_percentage() {
        assert_eq!("1Ki".parse(), Ok(BytesOrPercent::Bytes(1024)));
        assert_eq!("5%".parse(), Ok(BytesOrPercent::Percent(5)));
        assert_eq!("101%".parse::<BytesOrPercent>(), Err(QuantityError::Percentage("101%".into())));
        assert_eq!("big".parse::<BytesOrPercent>(), Err(QuantityError::Malformed("big".into())));
    }

    #[test]
    fn a_formatted_size_reads_back_exactly() {
        for (bytes, text) in [(0, "0"), (1025, "1025"), (2559 << 22, "10236Mi"), (-3 << 30, "-3Gi")] {
            assert_eq!(format(bytes), text);
            assert_eq!(parse(text), Ok(bytes));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn agrees_with_exact_arithmetic(thousandths in 0_u64..1 << 40, unit in 0_usize..5) {
            let text = format!("{}.{:03}{}", thousandths / 1000, thousandths % 1000, ["", "Ki", "Mi", "Gi", "Ti"][unit]);
            let exact = (u128::from(thousandths) << (10 * unit)).div_ceil(1000);
            prop_assert_eq!(parse(&text), Ok(i64::try_from(exact).unwrap_or(i64::MAX)));
        }

        #[test]
        fn the_sign_is_the_only_source_of_negatives(text in "[-+0-9.eEKMGimé ]{0,70}") {
            prop_assert!(parse(&text).unwrap_or(0) >= 0 || text.trim().starts_with('-'));
        }
    }
}
