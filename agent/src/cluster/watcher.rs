//! The actors that watch one kind each and feed the reconciler.

use std::time::{Duration, Instant};

use actix::{Actor, AsyncContext, Context, Recipient, WrapFuture};
use backon::{BackoffBuilder, ExponentialBuilder};
use futures::StreamExt;
use headroom_cluster::follow::follow;
use headroom_cluster::resources::{
    BlockDevice, BlockDeviceFilter, LVMLogicalVolume, LVMLogicalVolumeSnapshot, LVMVolumeGroup,
    LVMVolumeGroupSet,
};
use k8s_openapi::api::core::v1::Node;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use slog::{Logger, o, warn};

use super::cache::Update;
use super::resources::{Change, Kind};
use crate::args::Args;
use crate::devices::labels;

/// A failure after this long without one is news again, and starts the pauses afresh.
const STABLE_AFTER: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE).without_max_times();

const NO_DEFINITION: &str = "its CRD is missing; `headroom crds | kubectl apply -f -` installs it";

pub fn watch_all(client: &Client, args: &Args, reconciler: &Recipient<Change>, log: &Logger) {
    let all = watcher::Config::default();
    let own = all.clone().labels(&format!("{}={}", labels::HOSTNAME, labels::hostname(&args.node)));
    Watcher::<BlockDevice>::new(client, &own, reconciler, log).start();
    Watcher::<BlockDeviceFilter>::new(client, &all, reconciler, log).optional().start();
    Watcher::<LVMVolumeGroup>::new(client, &all, reconciler, log).start();
    Watcher::<LVMLogicalVolume>::new(client, &all, reconciler, log).start();
    Watcher::<LVMLogicalVolumeSnapshot>::new(client, &all, reconciler, log).optional().start();
    // Deckhouse's controller carries out the sets itself.
    if !args.external_controller {
        let named = all.clone().fields(&format!("metadata.name={}", args.node));
        Watcher::<Node>::new(client, &named, reconciler, log).start();
        Watcher::<LVMVolumeGroupSet>::new(client, &all, reconciler, log).optional().start();
    }
}

#[derive(Clone)]
struct Watcher<K> {
    /// The guard keeps one unreadable object from failing the whole list.
    api: Api<DeserializeGuard<K>>,
    config: watcher::Config,
    /// Without its CRD, the kind counts as empty.
    optional: bool,
    reconciler: Recipient<Change>,
    log: Logger,
}

impl<K: Kind> Actor for Watcher<K> {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.spawn(self.clone().run().into_actor(self));
    }
}

impl<K: Kind> Watcher<K> {
    fn new(client: &Client, config: &watcher::Config, reconciler: &Recipient<Change>, log: &Logger) -> Self {
        Self {
            api: Api::all(client.clone()),
            config: config.clone(),
            optional: false,
            reconciler: reconciler.clone(),
            log: log.new(o!("kind" => K::plural(&()).into_owned())),
        }
    }

    fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    async fn run(self) {
        let mut events = follow(self.api.clone(), self.config.clone());
        let mut listing = Vec::new();
        let (mut pauses, mut reported, mut last_try) = (PAUSES.build(), None, Instant::now());
        while let Some(event) = events.next().await {
            let error = match event {
                Ok(event) => {
                    self.pass_on(event, &mut listing).await;
                    continue;
                }
                Err(error) => error,
            };
            if error.is_not_found() && self.optional {
                self.send(Update::Listed(Vec::new())).await;
            }
            if last_try.elapsed() > STABLE_AFTER {
                (pauses, reported) = (PAUSES.build(), None);
            }
            let problem = if error.is_not_found() { NO_DEFINITION.into() } else { error.to_string() };
            if reported.as_ref() != Some(&problem) {
                warn!(self.log, "cannot watch; will keep trying"; "error" => &problem);
            }
            reported = Some(problem);
            tokio::time::sleep(pauses.next().unwrap_or(LONGEST_PAUSE)).await;
            last_try = Instant::now();
        }
    }

    /// A list is gathered in `listing`, and passed on whole.
    async fn pass_on(&self, event: Event<DeserializeGuard<K>>, listing: &mut Vec<K>) {
        match event {
            Event::Init => listing.clear(),
            Event::InitApply(object) => listing.extend(self.readable(object)),
            Event::InitDone => self.send(Update::Listed(std::mem::take(listing))).await,
            Event::Apply(object) => {
                if let Some(object) = self.readable(object) {
                    self.send(Update::Applied(object.into())).await;
                }
            }
            Event::Delete(object) => self.send(Update::Deleted(object.meta().clone().into())).await,
        }
    }

    fn readable(&self, object: DeserializeGuard<K>) -> Option<K> {
        let report = |invalid: &kube::core::error_boundary::InvalidObject| {
            warn!(self.log, "cannot read a resource"; "name" => &invalid.metadata.name, "error" => &invalid.error);
        };
        object.0.inspect_err(report).ok()
    }

    async fn send(&self, update: Update<K>) {
        // A reconciler that has died fails the liveness probe.
        let _ = self.reconciler.send(K::change(update)).await;
    }
}
