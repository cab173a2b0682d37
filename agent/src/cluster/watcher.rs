//! The actors that watch one kind each and feed the reconciler.

use std::pin::pin;
use std::time::Duration;

use actix::{Actor, AsyncContext, Context, Recipient, WrapFuture};
use backon::{BackoffBuilder, ExponentialBuilder};
use futures::StreamExt;
use headroom_cluster::resources::{
    BlockDevice, BlockDeviceFilter, LVMLogicalVolume, LVMLogicalVolumeSnapshot, LVMVolumeGroup,
};
use kube::core::DeserializeGuard;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, Resource};
use slog::{Logger, o, warn};

use super::cache::Update;
use super::resources::{Change, Kind};
use crate::devices::labels;

/// kube puts no limit on a list request.
const LIST_LIMIT: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE).without_max_times();

/// Why a watch must start again with a list.
#[derive(Debug, thiserror::Error)]
enum WatchError {
    #[error("its CRD is missing; `headroom crds | kubectl apply -f -` installs it")]
    NoDefinition,
    #[error(transparent)]
    Failed(watcher::Error),
    #[error("the watch ended")]
    Ended,
    #[error("no list in {LIST_LIMIT:?}")]
    NoList,
}

pub fn watch_all(client: &Client, node: &str, reconciler: &Recipient<Change>, log: &Logger) {
    let all = watcher::Config::default();
    let own = all.clone().labels(&format!("{}={}", labels::HOSTNAME, labels::hostname(node)));
    Watcher::<BlockDevice>::new(client, &own, reconciler, log).start();
    Watcher::<BlockDeviceFilter>::new(client, &all, reconciler, log).optional().start();
    Watcher::<LVMVolumeGroup>::new(client, &all, reconciler, log).start();
    Watcher::<LVMLogicalVolume>::new(client, &all, reconciler, log).start();
    Watcher::<LVMLogicalVolumeSnapshot>::new(client, &all, reconciler, log).optional().start();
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

    /// Starts afresh after any error, since kube's own recovery can stay on a version that has expired.
    async fn run(self) {
        let (mut pauses, mut reported) = (PAUSES.build(), None);
        loop {
            let began = tokio::time::Instant::now();
            let error = self.follow().await.to_string();
            if began.elapsed() > LIST_LIMIT {
                (pauses, reported) = (PAUSES.build(), None);
            }
            if reported.as_ref() != Some(&error) {
                warn!(self.log, "cannot watch; will keep trying"; "error" => &error);
            }
            reported = Some(error);
            tokio::time::sleep(pauses.next().unwrap_or(LONGEST_PAUSE)).await;
        }
    }

    /// Lists, then watches until something goes wrong, and says what.
    async fn follow(&self) -> WatchError {
        let mut events = pin!(watcher(self.api.clone(), self.config.clone()));
        let mut listing = Some(Vec::new());
        loop {
            let limit = if listing.is_some() { LIST_LIMIT } else { Duration::MAX };
            let event = match tokio::time::timeout(limit, events.next()).await {
                Ok(Some(Ok(event))) => event,
                Ok(Some(Err(watcher::Error::InitialListFailed(kube::Error::Api(status)))))
                    if status.code == 404 =>
                {
                    if self.optional {
                        self.send(Update::Listed(Vec::new())).await;
                    }
                    return WatchError::NoDefinition;
                }
                Ok(Some(Err(error))) => return WatchError::Failed(error),
                Ok(None) => return WatchError::Ended,
                Err(_) => return WatchError::NoList,
            };
            match event {
                Event::Init => listing = Some(Vec::new()),
                Event::InitApply(object) => listing.get_or_insert_default().extend(self.readable(object)),
                Event::InitDone => self.send(Update::Listed(listing.take().unwrap_or_default())).await,
                Event::Apply(object) => {
                    if let Some(object) = self.readable(object) {
                        self.send(Update::Applied(object.into())).await;
                    }
                }
                Event::Delete(object) => self.send(Update::Deleted(object.meta().clone().into())).await,
            }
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
