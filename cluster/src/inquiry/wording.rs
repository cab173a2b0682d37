//! Sizes and counts as people read them.

use std::fmt;

use headroom_ledger::Bytes;

/// Gi. A hundredth of the next unit would hide a whole claim.
const LARGEST_ROUNDED_POWER: u32 = 3;

/// A size to two decimals, rounded so that whoever acts on the figure is safe. It is in Ti or more only if that is
/// exact, so that figures add up. `web/page/format.js` has the same rule.
#[derive(Debug, Clone, Copy)]
pub enum RoundedSize {
    /// For what there is.
    Down(i64),
    /// For what is needed.
    Up(i64),
}

impl fmt::Display for RoundedSize {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Down(bytes) | Self::Up(bytes)) = *self;
        let magnitude = u128::from(bytes.unsigned_abs());
        let hundredfold = magnitude * 100;
        let mut power = magnitude.checked_ilog2().unwrap_or(0) / 10;
        while power > LARGEST_ROUNDED_POWER && hundredfold % (1 << (10 * power)) != 0 {
            power -= 1;
        }
        let unit = 1 << (10 * power);
        let away_from_zero = matches!(self, Self::Up(_)) == (bytes > 0);
        let hundredths = if away_from_zero { hundredfold.div_ceil(unit) } else { hundredfold / unit };
        let sign = if bytes < 0 { "-" } else { "" };
        let decimals = format!(".{:02}", hundredths % 100);
        let decimals = decimals.trim_end_matches('0').trim_end_matches('.');
        write!(formatter, "{sign}{}{decimals}{}", hundredths / 100, Bytes::UNITS[power as usize])
    }
}

/// `1 node`, `2 nodes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few names, and how many more there are.
pub(super) fn some_of(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 3;
    let shown: Vec<&str> = names.iter().take(SHOWN).map(AsRef::as_ref).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// What to tell someone who asks about a pod that does not exist.
pub fn pod_not_found(name: &str) -> String {
    format!("pod {name} not found; check its name and namespace with `kubectl get pods -A`")
}

#[cfg(test)]
mod tests {
    use super::RoundedSize;

    #[test]
    fn sizes_round_to_the_safe_side() {
        for (bytes, down, up) in [
            (0, "0", "0"),
            (1023, "1023", "1023"),
            (3 << 29, "1.5Gi", "1.5Gi"),
            (100_000_000_000, "93.13Gi", "93.14Gi"),
            (1034 << 30, "1034Gi", "1034Gi"),
            (1280 << 30, "1.25Ti", "1.25Ti"),
            ((9 << 40) - (4 << 20), "9215.99Gi", "9216Gi"),
            ((1 << 50) + (1 << 40), "1025Ti", "1025Ti"),
            ((100 << 30) - 1, "99.99Gi", "100Gi"),
            (-(10 << 30) - 1, "-10.01Gi", "-10Gi"),
            (i64::MIN, "-8Ei", "-8Ei"),
        ] {
            assert_eq!(
                [RoundedSize::Down(bytes).to_string(), RoundedSize::Up(bytes).to_string()],
                [down, up]
            );
        }
    }
}
