//! The API server's side of the core's errands: the Lease, the stored reservations and offers, direct reads and wake-ups.

use std::sync::Arc;

use headroom_actors::core::{Errand, Event, Facts, Lease, LeaseCall, LeaseReply, Message, RequestId, Stored};
use headroom_ledger::scheduling::{PodToRead, StoredCapacity, StoredOffer};
use headroom_ledger::{Lookup, Reservation, Time};

use crate::api::{Object, Version, Watch};
use crate::coverage::Case;
use crate::replica::Task;
use crate::timing::{CALLING_STORE, SECOND};
use crate::world::{Checked, World};

const UNREACHABLE: &str = "the API server cannot be reached";

/// Headroom's own objects.
#[derive(Debug, Default)]
pub struct OwnObjects {
    /// The Lease's version and holder, once it exists.
    lease: Option<(Version, Arc<str>)>,
    /// Their times are those of the world's clock.
    reservations: Vec<Reservation>,
    reservations_version: Version,
    offers: Vec<StoredOffer>,
    offers_version: Version,
    pub capacities: Vec<StoredCapacity>,
}

/// What direct reads found, and what for.
#[derive(Debug)]
pub struct Found {
    objects: Vec<(Watch, Object)>,
    purpose: Purpose,
}

#[derive(Debug)]
enum Purpose {
    Request { id: RequestId, wants_class: bool },
    Confirmation { claim: Arc<str>, read_at: Time },
}

impl World {
    /// Sends an errand on its way.
    pub fn run_errand(&mut self, replica: usize, errand: Errand) {
        match errand {
            Errand::Relist(position) => {
                let watch = self.installation.watches().nth(position);
                self.relist(replica, watch.expect("the core names only the kinds that it was given"));
            }
            // The result may have been on its way already, so the core must bear getting it.
            Errand::CancelRead(_) => {}
            // Nobody tampers with the simulated store.
            Errand::CheckStore => {}
            Errand::Read(..) | Errand::Confirm(_) | Errand::Wake => self.serve_errand(replica, errand),
            Errand::Lease(_)
            | Errand::ReadPod(_)
            | Errand::Load { .. }
            | Errand::Save(_)
            | Errand::LoadOffers { .. }
            | Errand::SaveCapacities(_)
            | Errand::SaveOffers(_) => match self.latency(matches!(errand, Errand::Lease(_))) {
                0 => self.serve_errand(replica, errand),
                delay => self.plan(replica, delay, Task::Call(errand)),
            },
        }
    }

    /// One way, of a call or of its reply.
    fn latency(&mut self, is_for_lease: bool) -> u64 {
        let longest = if is_for_lease { self.call_delay } else { self.call_delay.min(CALLING_STORE) };
        if self.is_calm() { 0 } else { self.rng.u64(..=longest) }
    }

    pub fn serve_errand(&mut self, replica: usize, errand: Errand) {
        let is_cut_off = self.now < self.replicas[replica].cut_off_until;
        let event = match errand {
            Errand::Lease(call) if is_cut_off => {
                // It may be only the reply that is lost.
                if call != LeaseCall::Read && self.rng.bool() {
                    self.call_lease(replica, call);
                }
                Event::Lease(LeaseReply::Failed(UNREACHABLE.into()))
            }
            Errand::Lease(call) => Event::Lease(self.call_lease(replica, call)),
            Errand::Load { asked } if is_cut_off => Event::Loaded { asked, stored: Err(UNREACHABLE.into()) },
            Errand::Load { asked } => Event::Loaded { asked, stored: Ok(self.load(replica)) },
            Errand::Save(reservations) if is_cut_off => {
                let lost_reply = if self.rng.bool() { self.save(replica, reservations) } else { Ok(()) };
                Event::Saved(lost_reply.and(Err(UNREACHABLE.into())))
            }
            Errand::Save(reservations) => Event::Saved(self.save(replica, reservations)),
            Errand::LoadOffers { asked } if is_cut_off => {
                Event::OffersLoaded { asked, offers: Err(UNREACHABLE.into()) }
            }
            Errand::LoadOffers { asked } => {
                Event::OffersLoaded { asked, offers: Ok(self.load_offers(replica)) }
            }
            Errand::SaveOffers(offers) if is_cut_off => {
                if self.rng.bool() {
                    self.save_offers(replica, offers);
                }
                Event::OffersSaved { has_succeeded: false }
            }
            Errand::SaveOffers(offers) => {
                Event::OffersSaved { has_succeeded: self.save_offers(replica, offers) }
            }
            Errand::SaveCapacities(_) if is_cut_off => Event::CapacitiesSaved { has_succeeded: false },
            Errand::SaveCapacities(capacities) => {
                self.own.capacities = capacities;
                Event::CapacitiesSaved { has_succeeded: true }
            }
            Errand::ReadPod(_) if is_cut_off => return,
            Errand::ReadPod(pod) => return self.read_pod(replica, pod),
            Errand::Wake if is_cut_off => Event::WakeUpOwed,
            Errand::Wake => return self.wake_scheduler(replica),
            Errand::Read(request, _) if is_cut_off => {
                let found = Err(UNREACHABLE.into());
                return self.tell(replica, Message::Calibrate(Facts::Read { request, found }));
            }
            Errand::Read(request, lookups) => return self.look_up(replica, request, &lookups),
            Errand::Confirm(claim) if !is_cut_off => return self.read_to_confirm(replica, claim),
            Errand::Confirm(_) | Errand::CancelRead(_) | Errand::Relist(_) | Errand::CheckStore => return,
        };
        match self.latency(matches!(event, Event::Lease(_))) {
            0 if self.replicas[replica].is_running(self.now) => self.tell(replica, Message::Update(event)),
            delay => self.plan(replica, delay, Task::Reply(Message::Update(event))),
        }
    }

    fn call_lease(&mut self, replica: usize, call: LeaseCall) -> LeaseReply {
        let version = self.own.lease.as_ref().map(|(version, _)| *version);
        let holder = match call {
            LeaseCall::Read => {
                self.replicas[replica].lease_read = version;
                let lease = self.own.lease.clone();
                return LeaseReply::Read(
                    lease.map(|(version, holder)| Lease { version: version.to_string().into(), holder }),
                );
            }
            _ if self.replicas[replica].lease_read != version => return LeaseReply::Conflict,
            LeaseCall::Hold(identity) => identity,
            LeaseCall::Release => "".into(),
        };
        if self.own.lease.as_ref().is_none_or(|(_, earlier)| *earlier != holder) {
            note!(self, "r{replica} makes {holder:?} the holder of the Lease");
        }
        self.own.lease = Some((version.map_or(1, |version| version + 1), holder));
        LeaseReply::Written
    }

    fn load(&mut self, replica: usize) -> Stored {
        note!(self, "r{replica} loads {:?}", self.own.reservations);
        let state = &mut self.replicas[replica];
        state.store_read = self.own.reservations_version;
        let mut reservations = self.own.reservations.clone();
        for reservation in &mut reservations {
            reservation.expires = state.time(reservation.expires.0.max(self.now));
            self.counts.hit(Case::Restorations);
        }
        Stored { reservations, is_complete: true }
    }

    fn save(&mut self, replica: usize, mut reservations: Vec<Reservation>) -> Result<(), Arc<str>> {
        let state = &mut self.replicas[replica];
        // After a conflict the real store tries again only if it still leads.
        if state.store_read != self.own.reservations_version && !state.owns_holds(self.now) {
            return Err("changed by someone else".into());
        }
        reservations.iter_mut().for_each(|reservation| reservation.expires.0 += state.started);
        reservations.sort_unstable_by(|a, b| a.id.cmp(&b.id));
        self.own.reservations = reservations;
        self.own.reservations_version += 1;
        state.store_read = self.own.reservations_version;
        Ok(())
    }

    fn load_offers(&mut self, replica: usize) -> Vec<StoredOffer> {
        note!(self, "r{replica} loads {:?}", self.own.offers);
        let state = &mut self.replicas[replica];
        state.offers_read = self.own.offers_version;
        let mut offers = self.own.offers.clone();
        for offer in &mut offers {
            offer.expires = state.time(offer.expires.0.max(self.now));
            self.counts.hit(Case::RestoredOffers);
        }
        offers
    }

    /// Returns whether they were stored. Conflicts are met as in [`World::save`].
    fn save_offers(&mut self, replica: usize, mut offers: Vec<StoredOffer>) -> bool {
        let state = &self.replicas[replica];
        if state.offers_read != self.own.offers_version && !state.owns_holds(self.now) {
            return false;
        }
        for offer in &mut offers {
            offer.expires.0 += self.replicas[replica].started;
            self.note_stored_offer(&offer.pod, offer.expires.0);
        }
        note!(self, "r{replica} stores {offers:?}");
        self.own.offers = offers;
        self.own.offers_version += 1;
        self.replicas[replica].offers_read = self.own.offers_version;
        true
    }

    fn read_pod(&mut self, replica: usize, pod: PodToRead) {
        self.counts.hit(Case::PodReads);
        let (sighting, delay) = (self.sight_pod(&pod.name), self.latency(false));
        note!(self, "r{replica} reads {}: {sighting:?}", pod.name);
        self.plan(replica, delay, Task::Reply(Message::Calibrate(Facts::Pod(pod, sighting))));
    }

    fn read(&self, watch: Watch, name: &str) -> Option<(Watch, Object)> {
        Some((watch, self.object(watch, name)?.clone()))
    }

    fn look_up(&mut self, replica: usize, id: RequestId, lookups: &[Lookup]) {
        self.counts.hit(Case::Lookups);
        let objects = lookups.iter().filter_map(|lookup| match lookup {
            Lookup::Claim(name) => self.read(Watch::Claims, name),
            Lookup::Binding(name) => self.read(Watch::Bindings, name),
            _ => None,
        });
        let wants_class = lookups.iter().any(|lookup| matches!(lookup, Lookup::Class(_)));
        let found = Found { objects: objects.collect(), purpose: Purpose::Request { id, wants_class } };
        let delay = self.rng.u64(1..100);
        self.plan(replica, delay, Task::Found(found));
    }

    fn read_to_confirm(&mut self, replica: usize, claim: Arc<str>) {
        self.counts.hit(Case::Confirmations);
        let objects = self.read(Watch::Claims, &claim).into_iter().collect();
        let purpose = Purpose::Confirmation { claim, read_at: self.replicas[replica].time(self.now) };
        let delay = self.rng.u64(..2 * SECOND);
        self.plan(replica, delay, Task::Found(Found { objects, purpose }));
    }

    pub fn deliver_found(&mut self, replica: usize, Found { objects, purpose }: Found) -> Checked {
        let mut found = Vec::new();
        for (watch, object) in &objects {
            note!(self, "r{replica} reads {watch:?} {}", object.describe());
            found.extend(self.translate(*watch, object)?);
            if *watch == Watch::Claims {
                self.note_read(replica, object);
            }
        }
        let facts = match purpose {
            Purpose::Request { id, wants_class } => {
                found.extend(self.installation.fixed.iter().filter(|_| wants_class).cloned());
                Facts::Read { request: id, found: Ok(found) }
            }
            Purpose::Confirmation { claim, read_at } => Facts::Confirmed { claim, found, read_at },
        };
        self.tell(replica, Message::Calibrate(facts));
        Ok(())
    }
}
