//! Starting the actors, on a cluster or on a snapshot.

use std::sync::Arc;
use std::time::Duration;

use actix::Arbiter;
use headroom_cluster::snapshot::Snapshot;
use headroom_cluster::{Drivers, PODS, PodObject};
use headroom_ledger::{Id, Ledger, Lookup, Settings, Time};
use kube::Client;
use slog::{Logger, o};
use tokio::sync::{Semaphore, mpsc, watch};

use crate::api::OwnObject;
use crate::election::Election;
use crate::reader::Reader;
use crate::reservation::{Calibrate, Mailbox, ReservationActor, Update, WakeUp};
use crate::service::{MAX_REQUESTS, Parts};
use crate::store::Store;
use crate::watcher::{self, report_unreadable};
use crate::{Clock, Metrics, Role, Service, Standing, Watch, WatchState, waker};

/// What a process that crashed had granted reaches the API server within this time: the scheduler's
/// annotation, and the agent's report on a volume just made.
const QUIET_AFTER_START: Duration = Duration::from_secs(3);

const MAX_QUEUED_CONFIRMATIONS: usize = 4096;

pub struct Options {
    pub drivers: Drivers,
    /// Its list of drivers is filled in from `drivers`.
    pub settings: Settings,
    pub log: Logger,
}

pub struct ClusterOptions {
    pub client: Client,
    /// Where the Lease, the stored reservations and the wake-up object are.
    pub namespace: String,
    /// Names those objects.
    pub instance: String,
    /// Turns leader election on: `HOST:PORT` at which other replicas reach this one.
    pub advertise_address: Option<String>,
    pub max_staleness: Option<Duration>,
}

impl ClusterOptions {
    fn own_object(&self, api: &str, plural: &str, suffix: &str) -> OwnObject {
        let collection = format!("/{api}/namespaces/{}/{plural}", self.namespace);
        OwnObject { client: self.client.clone(), collection, name: format!("{}{suffix}", self.instance) }
    }
}

impl Service {
    /// Serves the objects of a file. Call it on an actix system.
    pub fn on_snapshot(Options { drivers, settings, log }: Options, snapshot: &Snapshot) -> Self {
        let (clock, metrics, wake_up) = (Clock::start(), Metrics::new(), Arc::<WakeUp>::default());
        let (ledger, unreadable) = snapshot.ledger(&drivers, settings, clock.now());
        for object in unreadable {
            report_unreadable(&metrics, &log, object.kind, &object.name, &object.why);
        }
        let pods = snapshot.objects.iter().filter(|object| object.is(&PODS));
        let pods = pods
            .filter_map(|pod| serde_json::from_str::<PodObject>(pod.json.get()).ok())
            .map(|pod| pod.to_pod());
        let reader = Arc::new(Reader::Snapshot { pods: pods.map(|pod| (pod.name.clone(), pod)).collect() });

        let current = WatchState::Live { since: Time::default(), until: Time(u64::MAX) };
        let standing = Standing {
            watches: watches(&drivers, &metrics, &current),
            role: Role::SOLE,
            listed: true,
            attach_limits: ledger.has_attach_limits(),
            quiet_until: Time::default(),
            max_staleness: None,
        };
        let (mailbox, standing) =
            ReservationActor::spawn(ledger, standing, (clock, &metrics), wake_up.clone(), None);
        let (places, drivers, store, resign) =
            (Arc::new(Semaphore::new(MAX_REQUESTS)), Arc::new(drivers), None, None);
        Self(Arc::new(Parts {
            mailbox,
            places,
            standing,
            reader,
            store,
            wake_up,
            resign,
            drivers,
            metrics,
            clock,
        }))
    }

    /// Starts watching a cluster, and returns at once. Call it on an actix system.
    pub fn on_cluster(Options { drivers, settings, log }: Options, cluster: ClusterOptions) -> Self {
        let (clock, metrics, wake_up) = (Clock::start(), Metrics::new(), Arc::<WakeUp>::default());
        let standing = Standing {
            watches: watches(&drivers, &metrics, &WatchState::Pending { problem: None }),
            role: Role::Starting { problem: None },
            listed: false,
            attach_limits: false,
            quiet_until: clock.now() + QUIET_AFTER_START,
            max_staleness: cluster.max_staleness,
        };
        let ledger = Ledger::new(Settings { drivers: drivers.for_ledger(), ..settings });
        let (to_confirm, claims) = mpsc::channel(MAX_QUEUED_CONFIRMATIONS);
        let (mailbox, standing) =
            ReservationActor::spawn(ledger, standing, (clock, &metrics), wake_up.clone(), Some(to_confirm));
        let drivers = Arc::new(drivers);
        let reader = Arc::new(Reader::of_cluster(cluster.client.clone(), drivers.clone()));

        let shared = watcher::Shared {
            client: cluster.client.clone(),
            drivers: drivers.clone(),
            mailbox: mailbox.clone(),
            standing: standing.clone(),
            metrics: metrics.clone(),
            clock,
            rest_until: Arc::new(tokio::time::Instant::now().into()),
        };
        watcher::start_all(&shared, &Arbiter::new().handle(), &log);

        // These are light, and must not wait behind a long listing, so they stay on the caller's thread.
        let log = log.new(o!("namespace" => cluster.namespace.clone()));
        let shard = |shard| cluster.own_object("api/v1", "configmaps", &format!("-reservations-{shard}"));
        let store = Store::start(shard, mailbox.clone(), standing.clone(), clock, log.clone());
        let capacity = cluster.own_object("apis/storage.k8s.io/v1", "csistoragecapacities", "-wake");
        actix::spawn(waker::run(capacity, wake_up.clone(), log.clone()));
        actix::spawn(confirm_claims(claims, reader.clone(), mailbox.clone(), clock));
        let (resign, resignations) = mpsc::channel(1);
        if let Some(address) = &cluster.advertise_address {
            let lease = cluster.own_object("apis/coordination.k8s.io/v1", "leases", "");
            let election = Election::new(lease, address, (mailbox.clone(), store.clone()), clock, log);
            actix::spawn(election.run(standing.clone(), resignations));
        } else {
            actix::spawn(lead_alone(standing.clone(), store.clone(), mailbox.clone()));
        }

        let (places, store, resign) = (Arc::new(Semaphore::new(MAX_REQUESTS)), Some(store), Some(resign));
        Self(Arc::new(Parts {
            mailbox,
            places,
            standing,
            reader,
            store,
            wake_up,
            resign,
            drivers,
            metrics,
            clock,
        }))
    }
}

fn watches(drivers: &Drivers, metrics: &Metrics, state: &WatchState) -> Vec<Watch> {
    let watch = |kind: &'static headroom_cluster::Kind| {
        metrics.unreadable.get_or_create_owned(&[("kind", kind.plural.into())]);
        Watch { kind, state: state.clone() }
    };
    drivers.kinds().into_iter().map(watch).collect()
}

async fn lead_alone(mut standing: watch::Receiver<Standing>, store: Store, mailbox: Mailbox) {
    if standing.wait_for(|standing| standing.listed).await.is_err() {
        return;
    }
    while let Err(problem) = store.restore().await {
        mailbox.send(Update::Role(Role::Starting { problem: Some(problem.into()) })).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    mailbox.send(Update::Role(Role::SOLE)).await;
}

/// Reads the claims that the ledger wants confirmed. If a read fails, the offer simply lasts longer.
async fn confirm_claims(
    mut claims: mpsc::Receiver<Arc<str>>,
    reader: Arc<Reader>,
    mailbox: Mailbox,
    clock: Clock,
) {
    while let Some(name) = claims.recv().await {
        let (claim, read_at) = (Id::of(&name), clock.now());
        if let Ok(found) = reader.look_up(&Lookup::Claim(name)).await {
            mailbox.send(Calibrate::Confirmed { claim, found, read_at }).await;
        }
    }
}
