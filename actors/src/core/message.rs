//! What goes into the core.
//!
//! A failure arrives as the words that users will read. The errand that met it has the typed error, and has done
//! all that depends on its kind.

use std::collections::BTreeSet;
use std::sync::Arc;

use headroom_ledger::facts::Change;
use headroom_ledger::scheduling::{PodToRead, Sighting, StoredCapacity, StoredOffer};
use headroom_ledger::{Reservation, Time};

use super::election::LeaseReply;
use super::guard::Guard;
use super::mode::Mode;
use super::requests::{Request, RequestId, Undo};
use super::watches::WatchEvent;

/// One input of the core. Each is handled whole before the next.
#[derive(Debug)]
pub enum Message {
    /// A caller asks. It gets one answer, now or after a later message, unless it is abandoned first.
    Request {
        /// Names it in the answer.
        id: RequestId,
        /// What is asked.
        request: Request,
        /// It is parked until then at most.
        wait_until: Time,
    },
    /// The caller of a request that has no answer yet has gone.
    Abandon(RequestId),
    /// An answer did not reach its caller.
    Remove(Undo),
    /// Facts about the cluster. Each pool that they touch is calibrated against its last report.
    Calibrate(Facts),
    /// Something has happened to this replica.
    Update(Event),
    /// Only lets holds expire, ahead of a look at the ledger.
    Advance,
    /// Comes many times a second, for all that waits on time: parked requests, the election, waking and sweeping.
    Tick,
}

/// Facts about the cluster, by how they were learnt.
#[derive(Debug)]
pub enum Facts {
    /// From a watcher.
    Watched(Vec<Change>),
    /// The result of `Errand::Read`.
    Read {
        /// The request that waits for it.
        request: RequestId,
        /// The facts of the objects that exist, or why one could not be read.
        found: Result<Vec<Change>, Arc<str>>,
    },
    /// The result of `Errand::Confirm`.
    Confirmed {
        /// `namespace/name`.
        claim: Arc<str>,
        /// Its facts; none if it does not exist.
        found: Vec<Change>,
        /// When the read began.
        read_at: Time,
    },
    /// The result of `Errand::ReadPod`.
    Pod(PodToRead, Sighting),
}

/// Something that has happened to this replica.
#[derive(Debug)]
pub enum Event {
    /// To the watch at this position in `Standing::watches`.
    Watch(usize, WatchEvent),
    /// The result of `Errand::Lease`.
    Lease(LeaseReply),
    /// The result of `Errand::Load`.
    Loaded {
        /// As in the errand.
        asked: Time,
        /// What is stored, or why it cannot be read.
        stored: Result<Stored, Arc<str>>,
    },
    /// The result of `Errand::Save`.
    Saved(Result<(), Arc<str>>),
    /// The result of an `Errand::Save` that stored all but these.
    SavedInPart(Unsaved),
    /// The store no longer has all that was saved.
    StoreDamaged,
    /// The result of `Errand::LoadOffers`.
    OffersLoaded {
        /// As in the errand.
        asked: Time,
        /// What is stored, or why it cannot be read.
        offers: Result<Vec<StoredOffer>, Arc<str>>,
    },
    /// The result of `Errand::SaveOffers`.
    OffersSaved {
        /// If not, it is tried again.
        has_succeeded: bool,
    },
    /// What the store had when the process started. It counts only if it comes before the first listing ends.
    CapacitiesLoaded(Vec<StoredCapacity>),
    /// The result of `Errand::SaveCapacities`.
    CapacitiesSaved {
        /// If not, it is tried again.
        has_succeeded: bool,
    },
    /// The guard is set up so.
    Guard(Guard),
    /// The service runs in this mode.
    Mode(Mode),
    /// A pod was refused without being judged, or a wake-up failed, so the scheduler is owed one.
    WakeUpOwed,
    /// The process is about to end. `Effect::Resigned` follows when it may.
    Resign,
}

/// The narrowed reservations that the store has.
#[derive(Debug, Clone)]
pub struct Stored {
    /// Expired ones may be among them.
    pub reservations: Vec<Reservation>,
    /// False if this replica may not use the store, so that what is missing there need not have ended.
    pub is_complete: bool,
}

/// The part of a save that failed.
#[derive(Debug)]
pub struct Unsaved {
    /// The reservations that may not be stored.
    pub ids: BTreeSet<Arc<str>>,
    /// Why not.
    pub why: Arc<str>,
}
