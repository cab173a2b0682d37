//! The list-and-watch loop that feeds one watcher, passes its facts on, and tells the core how it fares.
//!
//! It does not use kube's `watcher`, which cannot say whether a quiet watch is alive, loses a whole list to one
//! bad object, and does not relist after a CRD is removed.

use std::io;
use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, Addr, Arbiter};
use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{AsyncBufReadExt, Stream, StreamExt};
use headroom_cluster::pager::{self, PageError, Pager};
use headroom_cluster::{Drivers, Kind, Necessity};
use headroom_ledger::Time;
use headroom_ledger::facts::{Change, Fact};
use kube::Client;
use kube::api::WatchParams;
use slog::{Logger, debug, error, info, o, warn};
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::actor::{Line, NAMES, Page, Unlisted, Watcher};
use super::error::FeedError;
use crate::api_error::within;
use crate::clock::Clock;
use crate::core::{Event, Facts, WATCH_GRACE, WATCH_LASTS, WatchEvent, WatchState};
use crate::meter::Meter;
use crate::metrics::Metrics;
use crate::reservation::mailbox::Mailbox;

/// Still a third of a request thread's share of a busy processor, so that events are never starved.
#[cfg(target_os = "linux")]
const NICENESS: i32 = 5;

/// A page is parsed in one step, and every kind may have one in memory at once.
const PAGE_SIZE: u32 = 250;

/// After a page of a relist, the watchers rest for this multiple of the time that it took. The rest is capped,
/// so that it adds little where the processor is short and pages are slow already.
const REST_PER_WORK: u32 = 2;
const LONGEST_REST: Duration = Duration::from_millis(5);

/// Facts in one message, so that a relist never keeps a request waiting for long.
const CHANGES_PER_SLICE: usize = 32;

/// Jitter makes each wait up to twice as long, so the longest is 3 s.
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(200))
    .with_max_delay(Duration::from_millis(1500))
    .with_jitter()
    .without_max_times();

/// A watch that has worked for this long starts the back-off afresh when it breaks.
const STABLE_AFTER: Duration = Duration::from_secs(3);
const LOOK_FOR_ABSENT_KIND: Duration = Duration::from_secs(10);

/// A server that ends each watch at once must not be asked in a tight loop.
const SHORTEST_WATCH: Duration = Duration::from_millis(250);

/// A resumed watch is kept this short until it has caught up, since only its end shows that nothing more was due.
const CATCHING_UP_LASTS: Duration = Duration::from_secs(1);

/// No watch is open while a quiet one is checked.
const QUIET_CHECK_LIMIT: Duration = Duration::from_secs(1);

/// An API server that has just started denies for a moment what it will soon serve.
const TRIES_BEFORE_OFF: u64 = 5;

/// What all feeds have in common.
pub(crate) struct Shared {
    pub client: Client,
    pub drivers: Arc<Drivers>,
    pub mailbox: Mailbox,
    pub metrics: Metrics,
    pub clock: Clock,
    pub log: Logger,
}

/// Starts a watcher and its feed for each kind, on one thread. Returns for each what makes it list again.
pub(crate) fn start_all(shared: Shared) -> Vec<Arc<Notify>> {
    let thread = Arbiter::new().handle();
    // A relist keeps this thread busy, and a request must not wait for its time slice to end. Only on Linux
    // is the priority the thread's own. If it cannot be set, only latency suffers.
    #[cfg(target_os = "linux")]
    thread.spawn_fn(|| _ = rustix::process::nice(NICENESS));
    let (shared, rest_until) = (Arc::new(shared), Arc::new(Mutex::new(Instant::now())));
    let start = |(position, kind): (usize, &'static Kind)| {
        let watcher = Watcher::new(kind, shared.drivers.clone(), shared.metrics.clone(), shared.log.clone());
        let feed = Feed {
            position,
            kind,
            watcher: Watcher::start_in_arbiter(&thread, |_| watcher),
            meter: Meter::new(&shared.metrics, &format!("watcher-{}", kind.plural), &NAMES),
            relist: Arc::default(),
            rest_until: rest_until.clone(),
            log: shared.log.new(o!("kind" => kind.plural)),
            shared: shared.clone(),
        };
        let relist = feed.relist.clone();
        thread.spawn_fn(|| drop(actix::spawn(feed.run())));
        relist
    };
    shared.drivers.kinds().into_iter().enumerate().map(start).collect()
}

/// The failures in a row that tell whether an optional kind is there at all.
#[derive(Default)]
struct Failures {
    denials: u64,
    /// Those while the rest of the API server works, as behind a broken conversion webhook.
    alone: u64,
}

enum WatchEnd {
    ByServer(Brought),
    RelistWanted,
}

/// The most that a watch has delivered.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Brought {
    Nothing,
    Bookmarks,
    Changes,
}

/// A watch that the server has accepted.
struct OpenWatch<Lines> {
    lines: Lines,
    asked: Time,
    /// If it has not ended by then, it is dead.
    deadline: Instant,
}

/// How far a feed has come.
#[derive(Default)]
struct Place {
    /// The version to watch from; `None` if the kind must be listed first.
    version: Option<String>,
    /// When the present try last showed that its connection was alive.
    last_heard: Option<Time>,
}

impl Place {
    fn number(&self) -> Option<u64> {
        self.version.as_ref()?.parse().ok()
    }
}

struct Feed {
    shared: Arc<Shared>,
    position: usize,
    kind: &'static Kind,
    watcher: Addr<Watcher>,
    meter: Arc<Meter>,
    /// The core asks for a fresh list.
    relist: Arc<Notify>,
    /// Held by the feed whose page is being parsed: when the next page of a relist may be.
    rest_until: Arc<Mutex<Instant>>,
    log: Logger,
}

impl Feed {
    async fn run(self) {
        let mut standing = self.shared.mailbox.standing.clone();
        if standing.wait_for(|standing| standing.may_list(self.position)).await.is_err() {
            return;
        }
        let (mut retries, mut failures) = (RETRIES.build(), Failures::default());
        let mut place = Place::default();
        loop {
            let begun = Instant::now();
            place.last_heard = None;
            let Err(error) = self.follow(&mut place).await else {
                place.version = None;
                continue;
            };
            if error.needs_list() {
                place.version = None;
            }
            if matches!(self.state(), WatchState::Live { .. }) && begun.elapsed() > STABLE_AFTER {
                retries = RETRIES.build();
            }
            let problem = error.problem(self.kind).into();
            if self.gives_up(&error, &mut failures) {
                place.version = None;
                self.turn_off(problem, error.is_absence()).await;
                sleep(LOOK_FOR_ABSENT_KIND).await;
            } else {
                // Only after these two is the connection known to have worked until now.
                let is_unheard = !matches!(error, FeedError::Connection(_) | FeedError::Line(_));
                self.tell_core(WatchEvent::Broke {
                    problem,
                    silent_since: place.last_heard.filter(|_| is_unheard),
                })
                .await;
                sleep(retries.next().unwrap_or_default()).await;
            }
        }
    }

    /// Whether to go on without this kind for now.
    fn gives_up(&self, error: &FeedError, failures: &mut Failures) -> bool {
        let others_work = self.shared.mailbox.standing.borrow().has_required_kinds();
        failures.denials = if error.is_denial() { failures.denials + 1 } else { 0 };
        failures.alone = if others_work { failures.alone + 1 } else { 0 };
        self.kind.necessity != Necessity::Required
            && match self.state() {
                WatchState::Off { .. } => true,
                WatchState::Pending { .. } => error.is_denial() || failures.alone >= TRIES_BEFORE_OFF,
                WatchState::Live { .. } | WatchState::Broken { .. } => failures.denials >= TRIES_BEFORE_OFF,
            }
    }

    async fn turn_off(&self, why: Arc<str>, is_absent: bool) {
        match self.state() {
            WatchState::Off { why: earlier } if earlier == why => {}
            // Most clusters lack most of the optional kinds, and nothing is amiss then.
            WatchState::Pending { .. } if is_absent => debug!(self.log, "an optional kind is not installed"),
            _ => info!(self.log, "an optional kind cannot be read, so its feature is off"; "error" => &*why),
        }
        if let Ok(removals) =
            self.watcher.send(Unlisted { list_version: None, ticket: self.meter.ticket() }).await
        {
            self.forward(removals).await;
        }
        self.tell_core(WatchEvent::TurnedOff { why }).await;
    }

    fn state(&self) -> WatchState {
        self.shared.mailbox.standing.borrow().watches[self.position].state.clone()
    }

    /// Passes the event on, and logs the change of state that it makes.
    async fn tell_core(&self, event: WatchEvent) {
        let before = self.state();
        self.shared.mailbox.update(Event::Watch(self.position, event)).await;
        match (self.state(), before) {
            (now, before) if now == before => {}
            (WatchState::Live { .. }, WatchState::Live { .. } | WatchState::Pending { problem: None }) => {}
            (WatchState::Live { .. }, _) => info!(self.log, "the watch is current"),
            (WatchState::Pending { problem }, _) => {
                error!(self.log, "cannot sync"; "error" => problem.as_deref())
            }
            (WatchState::Broken { problem, .. }, _) => {
                warn!(self.log, "the watch broke; trying again"; "error" => &*problem);
            }
            (WatchState::Off { .. }, _) => {}
        }
    }

    /// Lists or resumes, and then watches. Returns `Ok` when the core wants a fresh list.
    async fn follow(&self, place: &mut Place) -> Result<(), FeedError> {
        if place.version.is_none() {
            place.version = Some(self.list().await?);
        } else if self.catch_up(place).await?.is_break() {
            return Ok(());
        }
        loop {
            let begun = Instant::now();
            let watch = self.open_watch(place, WATCH_LASTS).await?;
            self.tell_core(WatchEvent::Opened { asked: watch.asked }).await;
            match self.read_watch(watch, place).await? {
                WatchEnd::RelistWanted => return Ok(()),
                WatchEnd::ByServer(Brought::Nothing) => self.check_quiet_watch(place).await?,
                WatchEnd::ByServer(_) => {}
            }
            self.tell_core(WatchEvent::Ended).await;
            if !matches!(self.state(), WatchState::Live { .. }) {
                return Ok(());
            }
            sleep_until(begun + SHORTEST_WATCH).await;
        }
    }

    /// Delivers what was missed since a watch broke. The core hears of none of these watches, so the view counts
    /// as stale until this returns. It breaks off if the core wants a fresh list.
    async fn catch_up(&self, place: &mut Place) -> Result<ControlFlow<()>, FeedError> {
        let target = self.check_version(place).await?;
        // The target counts the writes of every kind, so the events of this one may never reach it.
        while target.is_none() || place.number() < target {
            let begun = Instant::now();
            let watch = self.open_watch(place, CATCHING_UP_LASTS).await?;
            match self.read_watch(watch, place).await? {
                WatchEnd::RelistWanted => return Ok(ControlFlow::Break(())),
                WatchEnd::ByServer(Brought::Changes) => {}
                // A server that is shutting down ends a watch early, whatever it still has to send.
                WatchEnd::ByServer(_) if begun.elapsed() < CATCHING_UP_LASTS => {}
                WatchEnd::ByServer(_) => break,
            }
            sleep_until(begun + SHORTEST_WATCH).await;
        }
        Ok(ControlFlow::Continue(()))
    }

    /// A watch from a version that the cluster has not reached looks just like a quiet one. A check that gets no
    /// answer is left to the next time, since a watch that works must not count as broken for a slow list.
    async fn check_quiet_watch(&self, place: &Place) -> Result<(), FeedError> {
        match timeout(QUIET_CHECK_LIMIT, self.check_version(place)).await {
            Ok(Err(FeedError::WentBack)) => Err(FeedError::WentBack),
            _ => Ok(()),
        }
    }

    /// Returns the cluster's present version, and fails if this feed has been past it.
    async fn check_version(&self, place: &Place) -> Result<Option<u64>, FeedError> {
        let asking = pager::current_version(self.shared.client.clone(), self.kind.path(None));
        let answer = timeout(WATCH_GRACE, asking).await.unwrap_or(Err(PageError::TimedOut(WATCH_GRACE)));
        let current = answer.map_err(|error| FeedError::List(error.into()))?;
        if current < place.number() {
            return Err(FeedError::WentBack);
        }
        Ok(current)
    }

    /// Returns the version to watch from.
    async fn list(&self) -> Result<String, FeedError> {
        let began = self.shared.clock.now();
        let mut pager =
            Pager::new(self.shared.client.clone(), self.kind.path(None), self.kind.field_selector, PAGE_SIZE);
        while let Some(page) = pager.next_page().await.map_err(|error| FeedError::List(error.into()))? {
            self.take_page(page).await?;
        }
        let version = pager.resource_version();
        let list_version = Some(version.parse().unwrap_or(0));
        self.forward(self.watcher.send(Unlisted { list_version, ticket: self.meter.ticket() }).await?).await;
        debug!(self.log, "listed"; "version" => version);
        self.tell_core(WatchEvent::Listed { began }).await;
        Ok(version.into())
    }

    /// The first listing goes at full speed. Later ones take turns and rest, since requests are being served.
    async fn take_page(&self, page: pager::Page) -> Result<(), FeedError> {
        let mut rest_until = self.rest_until.lock().await;
        if self.shared.mailbox.standing.borrow().listed {
            sleep_until(*rest_until).await;
        }
        let begun = Instant::now();
        let changes = self.watcher.send(Page { page, ticket: self.meter.ticket() }).await?;
        *rest_until = Instant::now() + (begun.elapsed() * REST_PER_WORK).min(LONGEST_REST);
        drop(rest_until);
        let Ok(changes) = changes else {
            warn!(
                self.log,
                "versions went back, as they do when etcd is restored, so every object is read afresh"
            );
            self.tell_core(WatchEvent::WentBack).await;
            return Err(FeedError::WentBack);
        };
        self.forward(changes).await;
        Ok(())
    }

    async fn open_watch(
        &self,
        place: &mut Place,
        lasts: Duration,
    ) -> Result<OpenWatch<impl Stream<Item = io::Result<String>> + use<>>, FeedError> {
        let mut parameters = WatchParams::default().timeout(lasts.as_secs() as u32);
        parameters.field_selector =
            Some(self.kind.field_selector.into()).filter(|it: &String| !it.is_empty());
        let version = place.version.as_deref().unwrap_or_default();
        let request = kube::core::Request::new(self.kind.path(None)).watch(&parameters, version);
        let open =
            async { self.shared.client.request_stream(request.map_err(kube::Error::BuildRequest)?).await };
        let deadline = Instant::now() + lasts + WATCH_GRACE;
        let asked = *place.last_heard.insert(self.shared.clock.now());
        let lines = within(WATCH_GRACE, open).await.map_err(FeedError::Watch)?.lines();
        Ok(OpenWatch { lines, asked, deadline })
    }

    /// Follows one watch to its end.
    async fn read_watch(
        &self,
        watch: OpenWatch<impl Stream<Item = io::Result<String>>>,
        place: &mut Place,
    ) -> Result<WatchEnd, FeedError> {
        let (mut lines, mut brought) = (pin!(watch.lines), Brought::Nothing);
        loop {
            // Only between lines: the watcher takes what it has seen to have reached the core.
            let line = tokio::select! {
                line = timeout_at(watch.deadline, lines.next()) => line.map_err(|_| FeedError::Silent)?,
                () = self.relist.notified() => return Ok(WatchEnd::RelistWanted),
            };
            let Some(line) = line else { return Ok(WatchEnd::ByServer(brought)) };
            let text = line.map_err(FeedError::Connection)?;
            place.last_heard = Some(self.shared.clock.now());
            let progress = self.watcher.send(Line { text, ticket: self.meter.ticket() }).await??;
            self.forward(progress.changes).await;
            brought = brought.max(if progress.is_change { Brought::Changes } else { Brought::Bookmarks });
            if !progress.version.is_empty() {
                place.version = Some(progress.version);
            }
        }
    }

    async fn forward(&self, changes: Vec<Change>) {
        let mut changes = changes.into_iter();
        while changes.len() > 0 {
            let mut slice: Vec<Change> = changes.by_ref().take(CHANGES_PER_SLICE).collect();
            // No request may come between an object's details and its fact.
            if slice.last().is_some_and(|last| matches!(last.fact, Fact::Details(_))) {
                slice.extend(changes.next());
            }
            self.shared.mailbox.calibrate(Facts::Watched(slice)).await;
        }
    }
}
