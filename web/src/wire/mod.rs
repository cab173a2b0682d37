//! The bodies of requests and replies.
//!
//! As in Go, keys match in any letter case, unknown keys are skipped, `null` is absent, and whatever follows
//! the first JSON value is ignored. Each error names the field.

mod compact;
mod extender;
mod preempt;
mod reply;
mod reservation;
mod scan;
#[cfg(test)]
mod tests;

pub use extender::ExtenderArgs;
pub use preempt::{PreemptArgs, preempt_reply};
pub use reply::{filter_reply, prioritize_reply};
pub use reservation::parse_duration;
pub(crate) use reservation::{NarrowRequest, ScoreRequest};
