//! The bodies of requests and replies.
//!
//! As in Go, keys match in any letter case, unknown keys are skipped, `null` is absent, and whatever follows
//! the first JSON value is ignored. Each error names the field.
//!
//! serde_json reads every value but the list of node names. That list is nearly all of a request, and of its
//! reply: serde would build a string for each of 5,000 names and escape each again, and has no way to match
//! keys in any case. So `scan.rs` walks the top level, `compact.rs` keeps the list as one text, and `reply.rs`
//! copies runs of it into the reply.

mod admission;
mod bounded;
mod compact;
mod error;
mod extender;
mod preempt;
mod reply;
mod reservation;
mod scan;
mod spliced;
#[cfg(test)]
mod tests;

pub(crate) use admission::{ReviewError, ReviewRequest};
pub(crate) use error::DecodeError;
pub use extender::ExtenderArgs;
pub use headroom_cluster::go_syntax::parse_duration;
pub use preempt::{PreemptArgs, preempt_reply};
pub(crate) use reply::filter_content;
pub use reply::{filter_reply, prioritize_reply};
pub(crate) use reservation::{NarrowRequest, ReservationError, ScoreRequest};
