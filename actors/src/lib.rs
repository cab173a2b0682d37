//! Headroom's actors.
//!
//! ```text
//! API server -> watcher actors -> facts --\
//! snapshot file ----------------> facts ---> ReservationActor (owns the Ledger) -> reply
//! HTTP handler -> Service ----------------/
//! ```
//!
//! The `ReservationActor` has a thread to itself and never awaits. Everything that talks to the API server
//! (the watchers, the election, the store, the waker) shares a second thread.

mod api;
mod clock;
mod election;
mod mailbox;
mod metrics;
mod pulse;
mod reader;
mod reservation;
mod service;
mod standing;
mod start;
mod store;
mod waker;
mod watcher;

pub use clock::Clock;
pub use metrics::{Metrics, latency_histogram};
pub use pulse::{Beat, Load};
pub use reservation::Decision;
pub use service::{DEADLINE, Denial, Effect, Service};
pub use standing::{Role, Standing, Watch, WatchState};
pub use start::{ClusterOptions, Options};
