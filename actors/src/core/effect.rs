//! What comes out of the core.

use std::sync::Arc;

use headroom_ledger::scheduling::{PodToRead, StoredCapacity, StoredOffer};
use headroom_ledger::{Lookup, Reservation, Time};

use super::audit::Finding;
use super::denial::Denial;
use super::election::LeaseCall;
use super::requests::{Answer, RequestId, Undo};

/// Something that the core wants done. Carry them out in order.
#[derive(Debug)]
pub enum Effect {
    /// Give a caller its answer.
    Answer {
        /// The request that it answers.
        to: RequestId,
        /// The answer, or why there is none.
        answer: Result<Answer, Denial>,
        /// To be sent back as `Message::Remove` if the caller has gone.
        undo: Option<Undo>,
    },
    /// `Core::standing` has changed.
    StandingChanged,
    /// This replica has handed over whatever it had, and the process may end.
    Resigned,
    /// Count and log this.
    Report(Finding),
    /// Make a call to the API server.
    Errand(Errand),
}

/// A call to the API server. The core never waits for one: its result comes back as a message.
#[derive(Debug, PartialEq, Eq)]
pub enum Errand {
    /// Read these objects for a request, and send `Facts::Read`.
    Read(RequestId, Vec<Lookup>),
    /// Nobody waits for that request's reads any more.
    CancelRead(RequestId),
    /// Read the claim `namespace/name`, and send `Facts::Confirmed`. If that fails, an offer just lasts longer.
    Confirm(Arc<str>),
    /// Read the pod, and send `Facts::Pod`. If that fails, it is asked for again.
    ReadPod(PodToRead),
    /// Have the watcher at this position list its kind again.
    Relist(usize),
    /// Make this call, and send `Event::Lease`.
    Lease(LeaseCall),
    /// Read the stored reservations, and send `Event::Loaded`.
    Load {
        /// Tells its result from that of an earlier load.
        asked: Time,
    },
    /// Find out whether the store has lost anything, so that the next save puts it back.
    CheckStore,
    /// Store these in place of what is stored, and send `Event::Saved` or `Event::SavedInPart`.
    Save(Vec<Reservation>),
    /// Read the stored offers, and send `Event::OffersLoaded`.
    LoadOffers {
        /// As in `Load`.
        asked: Time,
    },
    /// Store these in place of the offers that are stored, and send `Event::OffersSaved`.
    SaveOffers(Vec<StoredOffer>),
    /// Store these in place of the capacities that are stored, and send `Event::CapacitiesSaved`.
    SaveCapacities(Vec<StoredCapacity>),
    /// Make kube-scheduler try the pods that it was refused again. If that fails, send `Event::WakeUpOwed`.
    Wake,
}
