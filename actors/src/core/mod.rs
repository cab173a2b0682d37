//! Every rule of the service, as pure code: a [`Message`] and the time go in, and [`Effect`]s come out.
//!
//! Nothing here reads a clock, awaits, or calls the API server. So the `ReservationActor` and the simulation
//! run the very same code, and a test of any order of events is a list of messages.
//!
//! | File | Question |
//! |---|---|
//! | `dispatch` | What does each message do? Start here |
//! | `standing`, `watches`, `problems` | May this replica grant, and why not? |
//! | `requests`, `pending` | Is a request answered now, or what does it wait for? |
//! | `election`, `leadership` | Who holds the Lease, and how is granting taken over and handed over? |
//! | `storing`, `offer_storing`, `capacity_storing` | When are narrowed reservations written, unsettled offers, and capacities? |
//! | `guard` | What is the API server told about a write to a claim? |
//! | `audit`, `mode` | Was Headroom asked about a pin, and would it have refused it? |
//! | `waking` | When is kube-scheduler told to try refused pods again? |
//! | `known_objects` | What in a relist is news? |

mod audit;
mod capacity_storing;
mod denial;
mod dispatch;
mod effect;
mod election;
mod guard;
mod known_objects;
mod leadership;
mod message;
mod mode;
mod offer_storing;
mod pending;
mod problems;
mod requests;
mod standing;
mod storing;
#[cfg(test)]
mod tests;
mod waking;
mod watches;

pub use audit::{Audit, Finding, Misplaced, Tally};
pub use denial::Denial;
pub use dispatch::{Core, CoreOptions};
pub use effect::{Effect, Errand};
pub use election::{Candidate, LEASE_DURATION, Lease, LeaseCall, LeaseReply};
pub use guard::{Admission, Guard};
pub use known_objects::KnownObjects;
pub use message::{Event, Facts, Message, Stored, Unsaved};
pub use mode::Mode;
pub use requests::{Answer, Decision, Intent, PodRequest, Request, RequestId, Undo};
pub use standing::{Closed, Gate, Role, Standing};
pub use watches::{WATCH_GRACE, WATCH_LASTS, Watch, WatchEvent, WatchState};
