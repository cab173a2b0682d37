//! Starting the actors, on a cluster or on a snapshot.

use std::sync::Arc;
use std::time::Duration;

use headroom_cluster::scheduler::pod_and_progress;
use headroom_cluster::snapshot::Snapshot;
use headroom_cluster::{Drivers, PODS};
use headroom_ledger::Settings;
use kube::Client;
use slog::{Logger, o};
use tokio::sync::mpsc;

use crate::clock::Clock;
use crate::core::{Candidate, Core, CoreOptions};
use crate::errands::reader::Reader;
use crate::errands::runner::{self, Equipment};
use crate::metrics::Metrics;
use crate::reservation::actor::ReservationActor;
use crate::reservation::mailbox::Mailbox;
use crate::service::{Backing, Service};
use crate::watcher::feed;

/// What every service starts with.
pub struct Options {
    /// The drivers whose claims are managed.
    pub drivers: Drivers,
    /// Its list of drivers is filled in from `drivers`.
    pub settings: Settings,
    /// Where the actors log.
    pub log: Logger,
}

/// What a service that watches a cluster needs besides.
pub struct ClusterOptions {
    /// It must not retry by itself, since every caller paces its own retries.
    pub client: Client,
    /// Where the Lease, the stored reservations and the wake-up object are.
    pub namespace: String,
    /// Names those objects.
    pub instance: String,
    /// Turns leader election on: `HOST:PORT` at which other replicas reach this one.
    pub advertise_address: Option<String>,
    /// Nothing is granted once a required watch has been broken for longer.
    pub max_staleness: Option<Duration>,
}

impl Service {
    /// Serves the objects of a file. Call it on an actix system.
    pub fn on_snapshot(Options { drivers, settings, log }: Options, snapshot: &Snapshot) -> Self {
        let kinds = drivers.kinds();
        let (clock, metrics) = (Clock::start(), Metrics::new(&kinds));
        let (ledger, unreadable) = snapshot.ledger(&drivers, settings, clock.now());
        for object in unreadable {
            metrics.report_unreadable(&log, object.kind, &object.name, &object.why);
        }
        let pods = snapshot.objects.iter().filter(|object| object.is(&PODS));
        let pods = pods.filter_map(|pod| pod_and_progress(pod.json.get()).ok());
        let pods = pods.map(|(pod, progress)| (pod.name.clone(), (pod, progress))).collect();

        let (no_errands, _) = mpsc::unbounded_channel();
        let actor = ReservationActor::new(
            Core::on_snapshot(ledger, &kinds),
            clock,
            no_errands,
            &metrics,
            log.clone(),
            log,
        );
        Self::new(
            Mailbox::start(actor, &metrics),
            Backing::Snapshot { pods },
            Arc::new(drivers),
            metrics,
            clock,
        )
    }

    /// Starts watching a cluster, and returns at once. Call it on an actix system.
    pub fn on_cluster(Options { drivers, settings, log }: Options, cluster: ClusterOptions) -> Self {
        let ClusterOptions { client, namespace, instance, advertise_address, max_staleness } = cluster;
        let candidate =
            advertise_address.map(|address| Candidate { address: address.into(), nonce: fastrand::u64(..) });
        let (drivers, has_election) = (Arc::new(drivers), candidate.is_some());
        let own_log = log.new(o!("namespace" => namespace.clone()));
        let election_log = match &candidate {
            Some(candidate) => own_log.new(o!("identity" => candidate.identity().to_string())),
            // The only replica has no news of its role.
            None => Logger::root(slog::Discard, o!()),
        };
        let (clock, metrics) = (Clock::start(), Metrics::new(&drivers.kinds()));
        let core = Core::new(CoreOptions {
            settings: Settings { drivers: drivers.for_ledger(), ..settings },
            kinds: drivers.kinds(),
            candidate,
            max_staleness,
        });
        let (to_errands, errands) = mpsc::unbounded_channel();
        let mailbox = Mailbox::start(
            ReservationActor::new(core, clock, to_errands, &metrics, election_log, log.clone()),
            &metrics,
        );

        let relist = feed::start_all(feed::Shared {
            client: client.clone(),
            drivers: drivers.clone(),
            mailbox: mailbox.clone(),
            metrics: metrics.clone(),
            clock,
            log,
        });
        let reader = Arc::new(Reader::new(client.clone(), drivers.clone()));
        let equipment = Equipment {
            client,
            namespace,
            instance,
            reader: reader.clone(),
            relist,
            mailbox: mailbox.clone(),
            clock,
            log: own_log,
        };
        actix::spawn(runner::run(errands, equipment));
        Self::new(mailbox, Backing::Cluster { reader, has_election }, drivers, metrics, clock)
    }
}
