//! Sizes: what a spec asks for, rounding to extents, and the text that goes in a status.

pub use headroom_cluster::quantity::format;
use headroom_cluster::quantity::{BytesOrPercent, QuantityError};
use headroom_cluster::resources::SpecSize;

#[derive(Debug, thiserror::Error)]
pub enum SizeError {
    #[error(transparent)]
    Malformed(#[from] QuantityError),
    #[error("the size must be above zero, not {0}")]
    NotPositive(SpecSize),
}

/// A size from a spec, known to be above zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Bytes(i64),
    Percent(u8),
}

impl Request {
    pub fn parse(size: &SpecSize) -> Result<Self, SizeError> {
        match size.to_string().parse()? {
            BytesOrPercent::Bytes(bytes @ 1..) => Ok(Self::Bytes(bytes)),
            BytesOrPercent::Percent(percent @ 1..) => Ok(Self::Percent(percent)),
            _ => Err(SizeError::NotPositive(size.clone())),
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
}
