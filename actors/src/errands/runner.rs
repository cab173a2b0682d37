//! Takes the core's errands as they come, and runs each without holding up those of another kind.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use headroom_ledger::scheduling::{PodToRead, Sighting, StoredCapacity, StoredOffer};
use headroom_ledger::{Lookup, Reservation, Time};
use kube::Client;
use slog::{Logger, warn};
use tokio::sync::{Notify, mpsc};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, sleep_until};

use super::capacity_store::CapacityStore;
use super::document::StoredDocument;
use super::lease::LeaseClient;
use super::offer_store::OfferStore;
use super::own_object::OwnObject;
use super::reader::Reader;
use super::store::Store;
use super::waker::Waker;
use crate::clock::Clock;
use crate::core::{Errand, Event, Facts, LeaseCall, RequestId};
use crate::reservation::mailbox::Mailbox;

/// Past this many, a claim goes unconfirmed, and its offer lasts until it is bound or its TTL passes.
const MAX_QUEUED_CONFIRMATIONS: usize = 4096;

/// Past this many, a pod is not read this time. It is asked for again.
const MAX_QUEUED_PODS: usize = 16;

/// The store is read and not watched, which would take the right to list every ConfigMap of the namespace.
const CHECK_STORE_EVERY: Duration = Duration::from_secs(2);

const RETRY_LOAD_AFTER: Duration = Duration::from_secs(1);

/// What the errands work with.
pub(crate) struct Equipment {
    pub client: Client,
    /// Where the Lease, the stored reservations and the wake-up object are.
    pub namespace: String,
    /// Names those objects.
    pub instance: String,
    pub reader: Arc<Reader>,
    /// For each watcher, by its position: makes it list again.
    pub relist: Vec<Arc<Notify>>,
    pub mailbox: Mailbox,
    pub clock: Clock,
    pub log: Logger,
}

/// Loads and saves share a queue, so that a load never reads a half-written store.
enum StoreErrand {
    Load { asked: Time },
    Check,
    Save(Vec<Reservation>),
}

enum OfferErrand {
    Load { asked: Time },
    Save(Vec<StoredOffer>),
}

/// Runs until the actor stops. The sends below fail only then, or where a full queue is provided for.
pub(crate) async fn run(mut errands: mpsc::UnboundedReceiver<Errand>, equipment: Equipment) {
    let Equipment { client, namespace, instance, reader, relist, mailbox, clock, log } = equipment;

    let lease = LeaseClient::new(OwnObject::new(&client, &namespace, instance.clone()), log.clone());
    let (to_lease, lease_calls) = mpsc::unbounded_channel();
    actix::spawn(call_lease(lease_calls, lease, mailbox.clone()));

    let shard = |number| OwnObject::new(&client, &namespace, format!("{instance}-reservations-{number}"));
    let store = Store::new(shard, mailbox.standing.clone(), clock, log.clone());
    let (to_store, store_errands) = mpsc::unbounded_channel();
    actix::spawn(use_store(store_errands, store, mailbox.clone()));

    let document = |subject| {
        let object = OwnObject::new(&client, &namespace, format!("{instance}-{subject}"));
        StoredDocument::new(subject, object, mailbox.standing.clone(), clock, &log)
    };
    let (to_capacities, capacities) = mpsc::unbounded_channel();
    actix::spawn(use_capacity_store(capacities, CapacityStore(document("capacities")), mailbox.clone()));

    let offers = OfferStore { document: document("offers"), clock, log: log.clone() };
    let (to_offers, offer_errands) = mpsc::unbounded_channel();
    actix::spawn(use_offer_store(offer_errands, offers, mailbox.clone()));

    let (to_sight, pods) = mpsc::channel(MAX_QUEUED_PODS);
    actix::spawn(sight(pods, reader.clone(), mailbox.clone(), log.clone()));

    let waker = Waker::new(OwnObject::new(&client, &namespace, format!("{instance}-wake")), log);
    // One wake-up that waits serves for any number.
    let (to_waker, wake_ups) = mpsc::channel(1);
    actix::spawn(wake(wake_ups, waker, mailbox.clone()));

    let (to_confirm, claims) = mpsc::channel(MAX_QUEUED_CONFIRMATIONS);
    actix::spawn(confirm(claims, reader.clone(), mailbox.clone(), clock));

    let mut reads: HashMap<RequestId, AbortHandle> = HashMap::new();
    while let Some(errand) = errands.recv().await {
        match errand {
            Errand::Read(request, lookups) => {
                reads.retain(|_, task| !task.is_finished());
                let task = actix::spawn(read(request, lookups, reader.clone(), mailbox.clone()));
                reads.insert(request, task.abort_handle());
            }
            Errand::CancelRead(request) => reads.remove(&request).iter().for_each(AbortHandle::abort),
            Errand::Confirm(claim) => _ = to_confirm.try_send(claim),
            Errand::Relist(position) => relist[position].notify_one(),
            Errand::Lease(call) => _ = to_lease.send(call),
            Errand::Load { asked } => _ = to_store.send(StoreErrand::Load { asked }),
            Errand::CheckStore => _ = to_store.send(StoreErrand::Check),
            Errand::Save(reservations) => _ = to_store.send(StoreErrand::Save(reservations)),
            Errand::LoadOffers { asked } => _ = to_offers.send(OfferErrand::Load { asked }),
            Errand::SaveOffers(offers) => _ = to_offers.send(OfferErrand::Save(offers)),
            Errand::SaveCapacities(capacities) => _ = to_capacities.send(capacities),
            Errand::ReadPod(pod) => _ = to_sight.try_send(pod),
            Errand::Wake => _ = to_waker.try_send(()),
        }
    }
}

async fn read(request: RequestId, lookups: Vec<Lookup>, reader: Arc<Reader>, mailbox: Mailbox) {
    let found = match try_join_all(lookups.iter().map(|lookup| reader.look_up(lookup))).await {
        Ok(found) => Ok(found.into_iter().flatten().collect()),
        Err(error) => Err(error.to_string().into()),
    };
    mailbox.calibrate(Facts::Read { request, found }).await;
}

async fn confirm(mut claims: mpsc::Receiver<Arc<str>>, reader: Arc<Reader>, mailbox: Mailbox, clock: Clock) {
    while let Some(claim) = claims.recv().await {
        let read_at = clock.now();
        if let Ok(found) = reader.look_up(&Lookup::Claim(claim.clone())).await {
            mailbox.calibrate(Facts::Confirmed { claim, found, read_at }).await;
        }
    }
}

async fn sight(mut pods: mpsc::Receiver<PodToRead>, reader: Arc<Reader>, mailbox: Mailbox, log: Logger) {
    let mut has_warned = false;
    while let Some(pod) = pods.recv().await {
        let Ok(sighting) = reader.sight(&pod.name).await else { continue };
        if sighting == Sighting::Forbidden && !std::mem::replace(&mut has_warned, true) {
            warn!(
                log,
                "cannot read pods, so an offer ends after 60 s whatever has become of its pod: grant get on pods"
            );
        }
        mailbox.calibrate(Facts::Pod(pod, sighting)).await;
    }
}

async fn use_offer_store(
    mut errands: mpsc::UnboundedReceiver<OfferErrand>,
    mut store: OfferStore,
    mailbox: Mailbox,
) {
    while let Some(errand) = errands.recv().await {
        let event = match errand {
            OfferErrand::Load { asked } => {
                let problem = |error| format!("cannot read the stored offers: {error}").into();
                Event::OffersLoaded { asked, offers: store.load().await.map_err(problem) }
            }
            OfferErrand::Save(offers) => Event::OffersSaved { has_succeeded: store.save(offers).await },
        };
        mailbox.update(event).await;
    }
}

async fn use_capacity_store(
    mut saves: mpsc::UnboundedReceiver<Vec<StoredCapacity>>,
    mut store: CapacityStore,
    mailbox: Mailbox,
) {
    // While the API server is away the lists wait too, so it is not too late.
    while !mailbox.standing.borrow().listed {
        if let Ok(capacities) = store.load().await {
            mailbox.update(Event::CapacitiesLoaded(capacities)).await;
            break;
        }
        sleep(RETRY_LOAD_AFTER).await;
    }
    while let Some(capacities) = saves.recv().await {
        mailbox.update(Event::CapacitiesSaved { has_succeeded: store.save(&capacities).await }).await;
    }
}

async fn call_lease(mut calls: mpsc::UnboundedReceiver<LeaseCall>, mut lease: LeaseClient, mailbox: Mailbox) {
    while let Some(call) = calls.recv().await {
        mailbox.update(Event::Lease(lease.call(call).await)).await;
    }
}

async fn use_store(mut errands: mpsc::UnboundedReceiver<StoreErrand>, mut store: Store, mailbox: Mailbox) {
    let mut next_check = Instant::now() + CHECK_STORE_EVERY;
    loop {
        let errand = tokio::select! {
            errand = errands.recv() => errand,
            () = sleep_until(next_check) => Some(StoreErrand::Check),
        };
        match errand {
            Some(StoreErrand::Load { asked }) => {
                let problem = |error| format!("cannot read the stored reservations: {error}").into();
                mailbox.update(Event::Loaded { asked, stored: store.load().await.map_err(problem) }).await;
            }
            Some(StoreErrand::Check) => {
                if store.check_for_loss().await {
                    mailbox.update(Event::StoreDamaged).await;
                }
                next_check = Instant::now() + CHECK_STORE_EVERY;
            }
            Some(StoreErrand::Save(reservations)) => match store.save(reservations).await {
                Ok(()) => mailbox.update(Event::Saved(Ok(()))).await,
                Err(unsaved) => mailbox.update(Event::SavedInPart(unsaved)).await,
            },
            None => return,
        }
    }
}

async fn wake(mut wake_ups: mpsc::Receiver<()>, mut waker: Waker, mailbox: Mailbox) {
    while wake_ups.recv().await.is_some() {
        if waker.wake().await.is_err() {
            mailbox.update(Event::WakeUpOwed).await;
        }
    }
}
