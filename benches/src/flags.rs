//! Parsers of the flags' values.

/// For flags that count something.
pub fn at_least(least: u64) -> clap::builder::RangedU64ValueParser<usize> {
    (least..=10_000_000).into()
}

/// For flags that give a rate a second.
pub fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (0.1..=1e6).contains(rate)).ok_or("expected a number from 0.1 to 1000000")
}
