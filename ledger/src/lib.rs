//! Headroom's accounting of pools, volumes and holds.
//!
//! A [`Ledger`] is fed [`facts`] about the cluster and answers where a pod's claims fit. It is pure: no I/O,
//! no Kubernetes types, no driver's name, and time is an argument.
//!
//! ```text
//! available = min(total - volumes - unaccounted, reported free) - spare - held
//! ```
//!
//! `state` keeps the running sums current as facts arrive, so that `decide` pays O(1) for each node.

mod bitset;
mod bytes;
mod decide;
pub mod facts;
mod id;
pub mod labels;
mod names;
mod reason;
mod settings;
mod state;
mod time;
pub mod view;
mod volume_name;

pub use bytes::Bytes;
pub use decide::{
    Access, Grant, Lookup, Outcome, Pod, PodClaim, Reservation, Sketch, TooManyReservations, Verdicts,
};
pub use id::Id;
pub use names::{NodeNames, short_name};
pub use reason::{Cause, Reason};
pub use settings::{Driver, DriverId, MAX_RESERVATIONS, OFFER_TTL, Settings, Spare, Strategy};
pub use state::{HoldState, Ledger};
pub use time::Time;
pub use volume_name::VolumeName;

type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;
