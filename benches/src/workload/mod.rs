//! What the harness asks of a service, and how it judges the answers.

mod guard;
pub mod reservations;
pub mod scheduler;
pub mod timing;
pub mod truth;
