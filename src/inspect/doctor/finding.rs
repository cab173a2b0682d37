//! What a check finds.

use jiff::Timestamp;
use serde::Serialize;

use crate::inspect::page::some_of;

const NAMES_SHOWN: usize = 3;

/// From best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// Worth knowing, or not shown yet. Nothing is known to be broken.
    Warning,
    /// What the check needs could not be read.
    Unchecked,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub status: Status,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cure: Option<String>,
}

impl Finding {
    pub fn ok(message: impl Into<String>) -> Self {
        Self { status: Status::Ok, message: message.into(), cure: None }
    }

    pub fn warning(message: impl Into<String>, cure: impl Into<String>) -> Self {
        Self { status: Status::Warning, message: message.into(), cure: Some(cure.into()) }
    }

    pub fn failed(message: impl Into<String>, cure: impl Into<String>) -> Self {
        Self { status: Status::Failed, ..Self::warning(message, cure) }
    }
}

/// The faults, or if there are none a finding that says so.
pub fn or_ok(faults: Vec<Finding>, all_well: impl Into<String>) -> Vec<Finding> {
    if faults.is_empty() { vec![Finding::ok(all_well)] } else { faults }
}

/// Why something that a check needs cannot be had.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{why}")]
pub struct Unread {
    pub why: String,
    pub cure: &'static str,
}

impl From<Unread> for Finding {
    fn from(Unread { why, cure }: Unread) -> Self {
        Self { status: Status::Unchecked, ..Self::warning(why, cure) }
    }
}

/// The first few, and how many more there are.
pub fn a_few(names: &[impl AsRef<str>]) -> String {
    some_of(names.iter().take(NAMES_SHOWN).map(AsRef::as_ref), names.len())
}

/// Such as `3m 20s ago`.
pub fn ago(time: Timestamp) -> String {
    let seconds = Timestamp::now().duration_since(time).as_secs().max(0);
    format!("{:#} ago", jiff::SignedDuration::from_secs(seconds))
}

/// Whether a fault that has not come again is still worth a warning.
pub fn is_recent(time: Timestamp) -> bool {
    Timestamp::now().duration_since(time) < jiff::SignedDuration::from_hours(1)
}
