//! Sizes: what a spec asks for, rounding to extents, and the text that goes in a status.

use headroom_cluster::quantity;
use headroom_cluster::resources::Size;

/// A size from a spec, known to be above zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Bytes(i64),
    Percent(u8),
}

impl Request {
    pub fn parse(size: &Size) -> Result<Self, String> {
        let text = size.to_string();
        let request = match quantity::parse_percent(&text).map_err(|error| error.to_string())? {
            Some(percent) => Self::Percent(percent),
            None => Self::Bytes(quantity::parse(&text).map_err(|error| error.to_string())?),
        };
        match request {
            Self::Percent(0) | Self::Bytes(..=0) => Err(format!("the size must be above zero, not {text}")),
            request => Ok(request),
        }
    }

    /// Bytes before rounding, where `whole` is 100%.
    pub fn bytes(self, whole: i64) -> i64 {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Percent(percent) => percent_of(whole, percent.into()),
        }
    }

    /// Bytes in whole extents. A percentage never rounds up past the whole, so that 100% fits.
    pub fn aligned(self, whole: i64, extent: i64) -> i64 {
        let rounded = self.bytes(whole).saturating_add(extent - 1) / extent * extent;
        match self {
            Self::Bytes(_) => rounded,
            Self::Percent(_) => rounded.min(whole / extent * extent).max(extent),
        }
    }
}

pub fn percent_of(bytes: i64, percent: i64) -> i64 {
    i64::try_from(i128::from(bytes) * i128::from(percent) / 100).unwrap_or(i64::MAX)
}

/// The exact quantity, with the largest binary suffix that divides it.
pub fn format(bytes: i64) -> String {
    let power = if bytes == 0 { 0 } else { bytes.trailing_zeros() as usize / 10 };
    format!("{}{}", bytes >> (10 * power), ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][power])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{EXTENT, GI};

    #[test]
    fn requests_round_up_to_extents() {
        for (text, whole, bytes) in [
            ("1Gi", 0, GI),
            ("1G", 0, 1_002_438_656),
            ("1", 0, EXTENT),
            ("50%", 2559 * EXTENT, 1280 * EXTENT),
            ("100%", 3 * EXTENT / 2, EXTENT),
            ("8Ei", 0, i64::MAX / EXTENT * EXTENT),
        ] {
            assert_eq!(Request::parse(&text.into()).unwrap().aligned(whole, EXTENT), bytes, "{text}");
        }
        for bad in ["0", "0%", "-1Gi", "1100%", "big"] {
            assert!(Request::parse(&bad.into()).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_formatted_size_reads_back_exactly() {
        for (bytes, text) in [(0, "0"), (1025, "1025"), (2559 * EXTENT, "10236Mi"), (-3 * GI, "-3Gi")] {
            assert_eq!(format(bytes), text);
            assert_eq!(quantity::parse(text), Ok(bytes));
        }
    }
}
