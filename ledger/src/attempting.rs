//! The ledger's methods for following a pod from its filter to its pins: the evidence that ends its offers, their
//! storing, and the guard. Only Headroom's own crates use them.

use std::time::Duration;

use crate::decide::admit;
use crate::holds::part::HoldState;
use crate::id::{ClaimId, HoldId, PodId};
use crate::ledger::Ledger;
use crate::request::{Access, Lookup, Outcome, Pod};
use crate::scheduling::{ClaimWrite, PodToRead, Serial, Sighting, StoredOffer};
use crate::settings::OFFER_FRESH_FOR;
use crate::time::Time;
use crate::update::{admissions, attempts, stored_offers};

#[doc(hidden)]
impl Ledger {
    /// Call it about ten times a second. Returns the pods to read and pass to [`Ledger::note_pod`].
    pub fn review_offers(&mut self, now: Time) -> Vec<PodToRead> {
        let is_contested = self.refused_pods().may_be_kept_out_by_offers(now);
        self.transaction(now, |tx| {
            admissions::review(tx);
            attempts::review(tx, is_contested)
        })
    }

    /// Takes in a direct read of a pod.
    pub fn note_pod(&mut self, read: &PodToRead, sighting: &Sighting, now: Time) {
        self.transaction(now, |tx| attempts::follow_pod(tx, read, sighting));
    }

    /// Names the latest filter or reservation that was granted.
    pub fn last_grant(&self) -> Serial {
        self.state().holds().attempts().last_serial()
    }

    /// As [`Ledger::withdraw`], unless the pod has been granted something since.
    pub fn undo_offer(&mut self, pod: &Pod, grant: Serial) {
        let attempt = self.state().holds().attempts().get(PodId::of(&pod.name));
        if attempt.is_none_or(|attempt| attempt.serial == grant) {
            self.withdraw(pod);
        }
    }

    /// Takes back what the name was offered by this grant, and has not narrowed.
    pub fn undo_reservation(&mut self, name: &str, grant: Serial, now: Time) {
        self.transaction(now, |tx| {
            tx.edit_hold(HoldId::of(name), |hold| {
                hold.reservation.take_if(|_| hold.reservation_serial == grant);
            });
        });
    }

    /// The offers to pods that are at least this `old`, by pod.
    pub fn unsettled_offers(&self, old: Duration) -> Vec<StoredOffer> {
        stored_offers::unsettled(self.state(), old)
    }

    /// Takes back stored offers. Call it once the claims are known as well as they were to whoever made them.
    pub fn restore_offer(&mut self, stored: &StoredOffer, now: Time) {
        self.transaction(now, |tx| stored_offers::restore(tx, stored));
    }

    /// Whether a grant is about to settle that a successor would do better to find settled. That goes for an offer
    /// to a pod only without the guard, since the successor may be of a release that reads no stored offers.
    pub fn has_grants_in_flight(&self) -> bool {
        let (holds, now) = (self.state().holds(), self.state().now());
        let mut reservations = holds.iter().filter_map(|(_, hold)| hold.reservation.as_ref());
        reservations.any(|part| part.is_live(HoldState::Offered) && part.is_fresh(now))
            || holds.guard().all_admitted().any(|(_, write)| now < write.part.made + OFFER_FRESH_FOR)
            || (!self.relies_on_guard() && self.has_fresh_offers())
    }

    /// Checks a write that the API server is about to make, and holds its space until it is seen. One that does not
    /// fit is `Outcome::Failed`.
    pub fn admit(&mut self, write: &ClaimWrite, access: Access, now: Time) -> Outcome<()> {
        // The volume of an earlier claim of this name would be taken for the new one's, and stand in for its hold.
        let known = self.state().inventory().claims().get(ClaimId::of(&write.claim.name));
        let lookup = Lookup::Claim(write.claim.name.clone());
        if known.is_some_and(|record| record.claim.own_volume != write.claim.own_volume)
            && !write.looked_up.contains(&lookup)
        {
            return Outcome::Lookup(vec![lookup]);
        }
        let outcome = self.transaction(now, |tx| match admit::admit(tx, write, &[], access.may_grant) {
            Ok(admitted) => {
                if access.may_hold {
                    admissions::hold(tx, write, admitted);
                }
                Outcome::Decided(())
            }
            Err(early) => early.into_outcome(),
        });
        if matches!(outcome, Outcome::Failed(_)) {
            self.refused_pods_mut().note_contest(now);
        }
        outcome
    }

    /// Says whether every pin should now come through [`Ledger::admit`].
    pub fn expect_guard(&mut self, is_expected: bool) {
        if self.state().holds().guard().is_expected() != is_expected {
            self.transaction(self.state().now(), |tx| tx.guard_mut().set_expected(is_expected));
        }
    }

    /// Whether it is expected, and the pins that were seen lately did come through it.
    pub fn relies_on_guard(&self) -> bool {
        self.state().holds().guard().is_relied_on(self.state().now())
    }

    /// How many pins have been seen that should have come through the guard, and had not.
    pub fn unguarded_pins(&self) -> u64 {
        self.state().holds().guard().missed_pins()
    }
}
