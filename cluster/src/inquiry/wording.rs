//! Sizes and counts as people read them.

use std::fmt;

use headroom_ledger::Bytes;

/// A size to one decimal, rounded so that whoever acts on the figure is safe.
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
        let power = magnitude.checked_ilog2().unwrap_or(0) / 10;
        let (tenfold, unit) = (magnitude * 10, 1 << (10 * power));
        let away_from_zero = matches!(self, Self::Up(_)) == (bytes > 0);
        let tenths = if away_from_zero { tenfold.div_ceil(unit) } else { tenfold / unit };
        let sign = if bytes < 0 { "-" } else { "" };
        let decimal = if tenths % 10 == 0 { String::new() } else { format!(".{}", tenths % 10) };
        let suffix = Bytes::UNITS[power as usize];
        write!(formatter, "{sign}{}{decimal}{suffix}", tenths / 10)
    }
}

/// `1 node`, `2 nodes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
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
            (100_000_000_000, "93.1Gi", "93.2Gi"),
            ((100 << 30) - 1, "99.9Gi", "100Gi"),
            (-(10 << 30) - 1, "-10.1Gi", "-10Gi"),
            (i64::MIN, "-8Ei", "-8Ei"),
        ] {
            assert_eq!(
                [RoundedSize::Down(bytes).to_string(), RoundedSize::Up(bytes).to_string()],
                [down, up]
            );
        }
    }
}
