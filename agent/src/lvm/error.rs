//! Why a command gave no answer that can be used.

use std::sync::Arc;
use std::time::Duration;

/// It can be cloned, because the last scan's error is shown again until a scan succeeds.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CommandError {
    #[error("cannot run {0}: {1}")]
    Spawn(String, #[source] Arc<std::io::Error>),
    #[error("cannot run {0}: {1}")]
    ExecutorGone(&'static str, #[source] actix::MailboxError),
    #[error("{0} did not finish in {1:?} and was killed")]
    Timeout(&'static str, Duration),
    #[error("{name} failed: {message}")]
    Failed { name: &'static str, status: Option<i32>, message: String },
    #[error("cannot understand the output of {0}: {1}")]
    Unreadable(&'static str, #[source] Arc<OutputError>),
}

/// What is wrong with the output of a command that succeeded.
#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("there is no {0} report")]
    NoSection(&'static str),
    #[error("the report is empty")]
    Empty,
    #[error("{0} is missing")]
    NoColumn(&'static str),
    #[error("{column} is {text:?}")]
    NotANumber { column: &'static str, text: String },
    #[error("{0:?} is not a range of extents")]
    NotExtents(String),
    #[error("an extent is 0")]
    ZeroExtent,
    #[error("it disagrees with that of lvs")]
    DisagreesWithLvs,
    #[error("no {attribute} in {line}")]
    NoAttribute { attribute: &'static str, line: String },
    #[error("the dump is incomplete")]
    IncompleteDump,
}
