//! Headroom's actors, and the pure core that they are shells around.
//!
//! ```text
//! API server -> watcher actors -> facts --\                       /-> answers
//! snapshot file ----------------> facts ---> ReservationActor -> Core
//! HTTP handler -> Service ----------------/        ^              \-> errands -> API server
//!                                                   \--------- results ---/
//! ```
//!
//! There are three threads. The `ReservationActor` has one to itself and never awaits. The watchers share a
//! second, at a lower priority. The errands (the Lease, the store, direct reads and wake-ups) run on the thread
//! that started the [`Service`], since they are light and must not wait behind a long listing.

mod api_error;
mod clock;
// Public for the simulation alone. It may change in any release.
#[doc(hidden)]
pub mod core;
mod errands;
mod load;
mod meter;
mod metrics;
mod outcomes;
mod reservation;
mod service;
mod start;
mod watcher;

pub use clock::Clock;
pub use load::{Load, SecondOfLoad};
pub use metrics::{Metrics, latency_histogram};
pub use service::{DEADLINE, Service};
pub use start::{ClusterOptions, Options};

#[doc(hidden)]
pub use crate::core::{Admission, Guard, Misplaced, Mode, Tally};
pub use crate::core::{Decision, Denial, Intent, Role, Standing, Watch, WatchState};
#[doc(hidden)]
pub use crate::outcomes::Outcomes;

// The names under which these types were first released.
#[doc(hidden)]
pub use {crate::core::Intent as Effect, load::SecondOfLoad as Beat};
