//! The stored form of narrowed reservations. `docs/high-availability.md` describes it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The ConfigMap key. A later format gets a key of its own, and keys that are not understood are kept.
pub(super) const KEY: &str = "v1.json";

/// Where text that cannot be read is put aside, rather than overwritten.
pub(super) const UNREADABLE_KEY: &str = "unreadable.txt";

const VERSION: u32 = 1;

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub id: String,
    pub pool: String,
    pub size: i64,
    pub expires: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Document {
    version: u32,
    reservations: Vec<Entry>,
}

pub(super) fn encode(reservations: Vec<Entry>) -> String {
    serde_json::json!(Document { version: VERSION, reservations }).to_string()
}

#[derive(Debug, thiserror::Error)]
pub(super) enum FormatError {
    #[error("version {0} is not known")]
    UnknownVersion(u32),
    #[error(transparent)]
    Malformed(#[from] serde_json::Error),
}

pub(super) fn decode(text: &str) -> Result<Vec<Entry>, FormatError> {
    match serde_json::from_str(text)? {
        Document { version: VERSION, reservations } => Ok(reservations),
        Document { version, .. } => Err(FormatError::UnknownVersion(version)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every later release must read this text.
    const VERSION_1: &str = r#"{"version":1,"reservations":[
        {"id":"shop/data","pool":"vg-b/tp","size":10737418240,"expires":"2030-01-02T03:04:05.678Z"}]}"#;

    #[test]
    fn version_1_opens_whole_and_is_written_back_the_same() {
        let expires = "2030-01-02T03:04:05.678Z".parse().unwrap();
        let entries = decode(VERSION_1).unwrap();
        assert_eq!(
            entries,
            [Entry { id: "shop/data".into(), pool: "vg-b/tp".into(), size: 10 << 30, expires }]
        );
        let parse = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
        assert_eq!(parse(&encode(entries)), parse(VERSION_1));
    }

    #[test]
    fn another_version_is_not_guessed_at() {
        let error = decode(r#"{"version":2,"reservations":[]}"#).unwrap_err();
        assert_eq!(error.to_string(), "version 2 is not known");
    }
}
