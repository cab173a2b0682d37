//! The messages that tell the actor something. Those that ask it for space are in `requests`.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use headroom_ledger::facts::{Change, Fact};
use headroom_ledger::{Id, Pod, Reservation, Time};

use super::ReservationActor;
use crate::mailbox::Handled;
use crate::standing::{Role, WatchState};

/// Facts about the cluster. Each pool that they touch is calibrated against its last report.
pub(crate) enum Calibrate {
    Watched(Vec<Change>),
    /// A claim as a direct read that began at `read_at` found it.
    Confirmed {
        claim: Id,
        found: Vec<Change>,
        read_at: Time,
    },
    /// The stored reservations. If the store `is_complete`, any other ended while another replica led.
    Restored {
        reservations: Vec<Reservation>,
        is_complete: bool,
    },
}

impl Handled<ReservationActor> for Calibrate {
    const KIND: &'static str = "Calibrate";
    type Reply = ();

    fn handle(self, actor: &mut ReservationActor) {
        let (now, ledger) = (actor.clock.now(), &mut actor.ledger);
        match self {
            Self::Watched(changes) => changes.into_iter().for_each(|change| ledger.apply(change, now)),
            Self::Confirmed { claim, found, read_at } => {
                let exists = found.iter().any(|change| matches!(change.fact, Fact::Claim(Some(_))));
                found.into_iter().for_each(|change| ledger.assume(change, now));
                ledger.confirm(claim, exists, read_at, now);
            }
            Self::Restored { reservations, is_complete } => {
                if is_complete {
                    ledger.narrowed().iter().for_each(|earlier| ledger.remove(&earlier.id, now));
                }
                reservations.iter().for_each(|stored| ledger.restore(stored, now));
            }
        }
        if actor.standing.attach_limits != actor.ledger.has_attach_limits() {
            actor.publish_standing();
        }
    }
}

/// Takes back a grant whose caller has gone.
#[derive(Clone)]
pub(crate) enum Remove {
    Offer(Pod),
    Reservation(Arc<str>),
}

impl Handled<ReservationActor> for Remove {
    const KIND: &'static str = "Remove";
    type Reply = ();

    fn handle(self, actor: &mut ReservationActor) {
        match self {
            Self::Offer(pod) => actor.ledger.withdraw(&pod),
            Self::Reservation(id) => actor.ledger.remove(&id, actor.clock.now()),
        }
    }
}

/// A change in the replica's standing.
pub(crate) enum Update {
    /// The state of the watch at this position.
    Watch(usize, WatchState),
    Role(Role),
}

impl Handled<ReservationActor> for Update {
    const KIND: &'static str = "Update";
    type Reply = ();

    fn handle(self, actor: &mut ReservationActor) {
        match self {
            Self::Watch(position, state) => actor.standing.watches[position].state = state,
            Self::Role(role) => {
                // Whoever granted before took its list of refused pods with it.
                if matches!(role, Role::Leader { .. }) && !actor.standing.role.owns_holds(actor.clock.now()) {
                    actor.wake_up.owed.store(true, Ordering::Relaxed);
                }
                actor.standing.role = role;
            }
        }
        actor.publish_standing();
        actor.retry_parked();
    }
}

/// Reads figures. The function runs in the actor, so it must be quick and leave the holds as they are.
pub(crate) struct Inspect<F>(pub F);

impl<F, R> Handled<ReservationActor> for Inspect<F>
where
    F: FnOnce(&mut ReservationActor, Time) -> R + Send + 'static,
    R: Send + 'static,
{
    const KIND: &'static str = "Inspect";
    type Reply = R;

    fn handle(self, actor: &mut ReservationActor) -> R {
        let now = actor.clock.now();
        actor.ledger.advance(now);
        self.0(actor, now)
    }
}
