//! Why a body cannot be decoded. Every message is one short line, whatever the caller sent.

use crate::limits;

const QUOTED_KEY_LENGTH: usize = 64;
const QUOTED_MESSAGE_LENGTH: usize = 300;

#[derive(Debug, thiserror::Error)]
pub(crate) enum DecodeError {
    /// The value of a key is at fault. Nested, these spell the path to the field.
    #[error("{}: {source}", excerpt(.key, QUOTED_KEY_LENGTH))]
    InField { key: String, source: Box<DecodeError> },
    #[error("{}", without_position(.0))]
    Json(#[from] serde_json::Error),
    #[error("expected `{token}` at byte {position}")]
    ExpectedToken { token: char, position: usize },
    #[error("expected a JSON object")]
    ExpectedObject,
    #[error("the body ends too soon")]
    EndsTooSoon,
    #[error("nested deeper than the limit of {}", limits::NESTING)]
    TooDeep,
    #[error("too large: the limit is {} MiB", limits::POD_BYTES >> 20)]
    PodTooLarge,
    #[error("too large: the limit is {} maps", limits::MAPS_IN_POD)]
    TooManyMapsInPod,
    #[error("a string is too long: the limit is {} MiB", limits::STRING_BYTES >> 20)]
    OverlongString,
    #[error("the names of the nodes are too long: the limit is {} MiB for all", limits::NAME_BYTES >> 20)]
    OverlongNames,
    #[error("too many entries: the limit is {}", limits::NODES)]
    TooManyNames,
    #[error("{field}: it is longer than any name can be")]
    OverlongName { field: &'static str },
    #[error("Nodes: items: {0}")]
    Node(#[source] serde_json::Error),
    #[error("too many entries: the limits are {} nodes and {} victims", limits::NODES, limits::VICTIMS)]
    TooManyCandidates,
}

/// serde counts from the start of the value that it was given, which would mislead.
fn without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    excerpt(cause, QUOTED_MESSAGE_LENGTH)
}

fn excerpt(text: &str, length: usize) -> String {
    text.chars().take(length).map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}
