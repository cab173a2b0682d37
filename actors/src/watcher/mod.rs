//! Watcher actors, one for each kind. Each cuts objects down to facts as they arrive, and remembers only
//! which objects exist, so that a relist can tell what changed and what was deleted meanwhile.

mod feed;

use std::collections::BTreeMap;
use std::sync::Arc;

use actix::{Actor, ArbiterHandle, AsyncContext, Context, Handler, MessageResult};
use headroom_cluster::{Drivers, Identity, Kind};
use headroom_ledger::Id;
use headroom_ledger::facts::Change;
use jiff::Timestamp;
use kube::Client;
use serde::Deserialize;
use serde_json::value::RawValue;
use slog::{Logger, o, warn};
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;

use crate::mailbox::{Handled, Meter, Metered};
use crate::reservation::Mailbox;
use crate::{Clock, Metrics, Standing};

/// Still a third of a request thread's share of a busy processor, so that events are never starved.
#[cfg(target_os = "linux")]
const NICENESS: i32 = 5;

#[derive(Clone)]
pub(crate) struct Shared {
    pub client: Client,
    pub drivers: Arc<Drivers>,
    pub mailbox: Mailbox,
    pub standing: watch::Receiver<Standing>,
    pub metrics: Metrics,
    pub clock: Clock,
    /// Held by the watcher whose page is being parsed: when the next page of a relist may be.
    pub rest_until: Arc<Mutex<Instant>>,
}

pub(crate) fn start_all(shared: &Shared, arbiter: &ArbiterHandle, log: &Logger) {
    // A relist keeps this thread busy, and a request must not wait for its time slice to end. Only on Linux
    // is the priority the thread's own. If it cannot be set, only latency suffers.
    #[cfg(target_os = "linux")]
    arbiter.spawn_fn(|| _ = rustix::process::nice(NICENESS));
    for (position, kind) in shared.drivers.kinds().into_iter().enumerate() {
        let (shared, log) = (shared.clone(), log.clone());
        Watcher::start_in_arbiter(arbiter, move |context| {
            let meter = Meter::new(
                &shared.metrics,
                &format!("watcher-{}", kind.plural),
                &["Page", "Unlisted", "Event"],
            );
            let (drivers, metrics) = (shared.drivers.clone(), shared.metrics.clone());
            let feed_log = log.new(o!("kind" => kind.plural));
            actix::spawn(
                feed::Feed { shared, position, kind, watcher: context.address(), meter, log: feed_log }.run(),
            );
            Watcher { kind, drivers, metrics, log, known: Versions::new(), awaited: Versions::new() }
        });
    }
}

pub(crate) fn report_unreadable(metrics: &Metrics, log: &Logger, kind: &str, name: &str, why: &str) {
    metrics.unreadable.get_or_create(&[("kind", kind.into())]).inc();
    warn!(log, "an object cannot be read and is left out"; "kind" => kind, "name" => name, "error" => why);
}

struct Watcher {
    kind: &'static Kind,
    drivers: Arc<Drivers>,
    metrics: Metrics,
    log: Logger,
    known: Versions,
    /// The objects from before a relist that it has not shown yet.
    awaited: Versions,
}

/// For each object, the low bits of its resource version.
type Versions = BTreeMap<Id, u32>;

impl Actor for Watcher {
    type Context = Context<Self>;
}

impl<M: Handled<Self, Reply = R>, R: 'static> Handler<Metered<M, R>> for Watcher {
    type Result = MessageResult<Metered<M, R>>;

    fn handle(&mut self, message: Metered<M, R>, _: &mut Context<Self>) -> Self::Result {
        MessageResult(message.deliver(self, |_| ()))
    }
}

impl Watcher {
    /// Returns the object's facts, or none if this version of it is known already.
    fn observe(&mut self, object: &Identity, json: &str) -> Vec<Change> {
        let (id, version) = (self.kind.id(object), object.version());
        let old = self.known.insert(id, version as u32).or_else(|| self.awaited.remove(&id));
        if version != 0 && old == Some(version as u32) {
            return Vec::new();
        }
        self.kind.changes(&self.drivers, object, json, Some(Timestamp::now())).unwrap_or_else(|why| {
            report_unreadable(&self.metrics, &self.log, self.kind.plural, &object.to_string(), &why);
            self.kind.removals(&self.drivers, id, version)
        })
    }

    fn identify(&self, json: &str) -> Option<Identity> {
        Identity::of(json)
            .inspect_err(|why| report_unreadable(&self.metrics, &self.log, self.kind.plural, "", why))
            .ok()
    }
}

/// One page of a list, as the API server sent it.
struct Page {
    json: String,
    is_first: bool,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct ListPosition {
    resource_version: String,
    /// Empty on the last page.
    r#continue: String,
}

impl Handled<Watcher> for Page {
    const KIND: &'static str = "Page";
    type Reply = Result<(Vec<Change>, ListPosition), String>;

    fn handle(self, watcher: &mut Watcher) -> Self::Reply {
        #[derive(Deserialize)]
        struct List<'a> {
            metadata: ListPosition,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let list: List<'_> = serde_json::from_str(&self.json).map_err(|error| error.to_string())?;
        let mut changes = Vec::new();
        if self.is_first {
            watcher.awaited.append(&mut watcher.known);
            changes.extend(watcher.kind.baseline(true).filter(|_| watcher.awaited.is_empty()));
        }
        for json in list.items.iter().flatten().map(|item| item.get()) {
            if let Some(object) = watcher.identify(json) {
                changes.extend(watcher.observe(&object, json));
            }
        }
        Ok((changes, list.metadata))
    }
}

/// Drops the objects that no longer exist.
enum Unlisted {
    /// Those missing from the list that was just completed at this version.
    InList(u64),
    /// All, since the kind cannot be read.
    All,
}

impl Handled<Watcher> for Unlisted {
    const KIND: &'static str = "Unlisted";
    type Reply = Vec<Change>;

    fn handle(self, Watcher { kind, drivers, known, awaited, .. }: &mut Watcher) -> Vec<Change> {
        let (all, version) = if let Self::InList(version) = self { (false, version) } else { (true, 0) };
        if all {
            awaited.append(known);
        }
        let removals = std::mem::take(awaited).into_keys().flat_map(|id| kind.removals(drivers, id, version));
        removals.chain(kind.baseline(false).filter(|_| all)).collect()
    }
}

/// One line of a watch.
struct Event(String);

impl Handled<Watcher> for Event {
    const KIND: &'static str = "Event";
    /// The facts, and the version to go on from. An error means that the kind must be listed again.
    type Reply = Result<(Vec<Change>, Option<String>), String>;

    fn handle(self, watcher: &mut Watcher) -> Self::Reply {
        #[derive(Deserialize)]
        struct Line<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let line: Line<'_> = serde_json::from_str(&self.0).map_err(|error| error.to_string())?;
        let json = line.object.get();
        if line.r#type == "ERROR" {
            return Err(serde_json::from_str::<kube::core::Status>(json).unwrap_or_default().message);
        }
        let Some(object) = watcher.identify(json) else { return Ok((Vec::new(), None)) };
        let changes = match line.r#type {
            "BOOKMARK" => Vec::new(),
            "DELETED" => {
                let id = watcher.kind.id(&object);
                watcher.known.remove(&id);
                watcher.kind.removals(&watcher.drivers, id, object.version())
            }
            _ => watcher.observe(&object, json),
        };
        Ok((changes, Some(object.resource_version.0)))
    }
}
