//! Headroom's accounting of pools, volumes and holds.
//!
//! A [`Ledger`] is fed [`facts`] about the cluster and answers where a pod's claims fit. It is pure: no I/O,
//! no Kubernetes types, and time is an argument.
//!
//! # Where things are
//!
//! Each module uses only those below it.
//!
//! | Module | Job |
//! |---|---|
//! | `ledger`, `attempting`, `outcomes`, `sketch`, `sketch_volumes` | The public methods, and what-if questions on a copy |
//! | `accounts` | The pools and holds, as a sketch in another process takes them over |
//! | `update` | Carries a fact or a decision through to all that it affects, inside a transaction |
//! | `decide` | Questions. They take `&State`, so they can change nothing |
//! | `state` | The three owners together, and `State::transaction`, the only way to change an answer |
//! | `holds` | Owns what has been promised, and keeps the held sums in `pools` equal to it |
//! | `pools` | Owns each pool's balance, and calibrates it against the pool's reports |
//! | `inventory` | Owns the facts, as last seen |
//!
//! The balances are kept current as facts arrive, so a decision pays O(1) for each node.
//!
//! # Where to change what
//!
//! | To change | Look in |
//! |---|---|
//! | What a claim asks of a node | `decide/resolve.rs` |
//! | Which claims bind to a volume that exists | `decide/existing.rs` |
//! | Where a clone or a restore may go | `decide/origin.rs` |
//! | Which pool a class uses on a node | `inventory/choice.rs` |
//! | What a pinned claim holds, or a growing one | `decide/pin.rs`, `decide/growth.rs` |
//! | What else is known of an object | `details.rs` |
//! | What a filter leaves held | `update/offers.rs` |
//! | When an offer ends | `update/attempts.rs`, `holds/attempts.rs` |
//! | What the guard admits | `decide/admit.rs` |
//! | How far a report is believed | `pools/account.rs` |
//! | The words of a refusal | `decide/wording.rs` |

mod accounts;
mod attempting;
mod bitset;
mod bytes;
mod collections;
mod decide;
#[doc(hidden)]
pub mod details;
pub mod facts;
mod holds;
mod id;
mod inventory;
pub mod labels;
mod ledger;
mod names;
mod outcomes;
mod packed_map;
mod pools;
mod reason;
mod refused_pods;
mod request;
#[doc(hidden)]
pub mod scheduling;
mod settings;
mod sketch;
#[doc(hidden)]
pub mod sketch_volumes;
mod state;
#[cfg(test)]
mod tests;
mod time;
mod update;
pub mod view;
mod volume_name;

#[doc(hidden)]
pub use accounts::Accounts;
pub use bytes::Bytes;
pub use holds::part::HoldState;
pub use id::Id;
pub use ledger::Ledger;
pub use names::{NodeNames, short_name};
#[doc(hidden)]
pub use packed_map::PackedMap;
pub use reason::{Cause, Reason};
pub use request::{
    Access, Grant, Lookup, Outcome, Pod, PodClaim, Reservation, TooManyReservations, Verdicts,
};
pub use settings::{Driver, DriverId, MAX_RESERVATIONS, OFFER_TTL, Settings, Spare, Strategy};
#[doc(hidden)]
pub use sketch::NodeNumber;
pub use sketch::Sketch;
pub use time::Time;
pub use volume_name::VolumeName;
