//! The list-and-watch loop that feeds one watcher and passes its facts on.
//!
//! It does not use kube's `watcher`, which cannot say whether a quiet watch is alive, loses a whole list to one
//! bad object, and does not relist after a CRD is removed.

use std::sync::Arc;
use std::time::Duration;

use actix::Addr;
use futures::{AsyncBufReadExt, StreamExt};
use headroom_cluster::{Kind, Necessity};
use headroom_ledger::Time;
use headroom_ledger::facts::Change;
use http::Request;
use kube::api::{ListParams, WatchParams};
use slog::{Logger, debug, error, info, warn};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::{Event, ListPosition, Page, Shared, Unlisted, Watcher};
use crate::WatchState;
use crate::api::{self, Failure};
use crate::mailbox::{Handled, Meter};
use crate::reservation::{Calibrate, Update};

/// A page is parsed in one step, and every kind may have one in memory at once.
const PAGE_SIZE: u32 = 250;
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);

/// After a page of a relist, the watchers rest for this multiple of the time that it took. The rest is capped,
/// so that it adds little where the processor is short and pages are slow already.
const REST_PER_WORK: u32 = 2;
const LONGEST_REST: Duration = Duration::from_millis(5);

/// Facts in one message, so that a relist never keeps a request waiting for long.
const CHANGES_PER_SLICE: usize = 32;

/// The server is asked to end each watch after this long, so that a dead connection shows by its silence.
const WATCH_SECONDS: u32 = 20;
const WATCH_GRACE: Duration = Duration::from_secs(5);

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(3);
const LOOK_FOR_ABSENT_KIND: Duration = Duration::from_secs(10);

/// An API server that has just started denies for a moment what it will soon serve.
const TRIES_BEFORE_OFF: u64 = 5;

pub(super) struct Feed {
    pub shared: Shared,
    pub position: usize,
    pub kind: &'static Kind,
    pub watcher: Addr<Watcher>,
    pub meter: Arc<Meter>,
    pub log: Logger,
}

/// Why the loop must start again with a list.
struct Break {
    verb: &'static str,
    failure: Failure,
    /// When the watch was last known to be alive, if that was before it broke.
    silent_since: Option<Time>,
}

impl Break {
    fn of(verb: &'static str) -> impl Fn(Failure) -> Self {
        move |failure| Self { verb, failure, silent_since: None }
    }
}

impl Feed {
    pub async fn run(mut self) {
        let (position, stage) = (self.position, self.kind.stage);
        let turn =
            self.shared.standing.wait_for(|it| it.has_reached(stage) && it.is_needed(&it.watches[position]));
        if turn.await.is_err() {
            return;
        }
        // `failures_alone` are those while the rest of the API server works, as behind a broken webhook.
        let (mut failures, mut denials, mut failures_alone) = (0_u32, 0_u64, 0_u64);
        loop {
            let begun = Instant::now();
            let Err(broken) = self.list_and_watch().await;
            if matches!(self.state(), WatchState::Live { .. }) && begun.elapsed() > LAST_RETRY {
                failures = 0;
            }
            let denied = matches!(broken.failure, Failure::NotFound | Failure::Forbidden);
            denials = if denied { denials + 1 } else { 0 };
            failures_alone =
                if self.shared.standing.borrow().has_required_kinds() { failures_alone + 1 } else { 0 };
            let gives_up = self.kind.necessity != Necessity::Required
                && match self.state() {
                    WatchState::Off { .. } => true,
                    WatchState::Pending { .. } => denied || failures_alone >= TRIES_BEFORE_OFF,
                    WatchState::Live { .. } | WatchState::Broken { .. } => denials >= TRIES_BEFORE_OFF,
                };
            self.report(broken, gives_up).await;
            let retry = FIRST_RETRY.saturating_mul(1 << failures.min(8)).min(LAST_RETRY);
            sleep(if gives_up { LOOK_FOR_ABSENT_KIND } else { retry.mul_f64(0.75 + fastrand::f64() / 4.0) })
                .await;
            failures = failures.saturating_add(1);
        }
    }

    fn state(&self) -> WatchState {
        self.shared.standing.borrow().watches[self.position].state.clone()
    }

    async fn set_state(&self, state: WatchState) {
        self.shared.mailbox.send(Update::Watch(self.position, state)).await;
    }

    /// Logs and publishes a break. `is_off` turns an optional kind's feature off.
    async fn report(&self, Break { verb, failure, silent_since }: Break, is_off: bool) {
        let (resource, name) = (self.kind.resource(), self.kind.name);
        let problem: Arc<str> = match failure {
            Failure::Forbidden => format!("{name} is forbidden: grant `{verb}` on {resource}"),
            Failure::NotFound => {
                format!("{name} has no CRD: install {resource}, or take its driver out of `drivers`")
            }
            failure => format!("cannot {verb} {resource}: {failure}"),
        }
        .into();
        let old = self.state();
        let new = match &old {
            WatchState::Off { .. } => old.clone(),
            _ if is_off => WatchState::Off { why: problem.clone() },
            WatchState::Pending { .. } => WatchState::Pending { problem: Some(problem.clone()) },
            WatchState::Live { .. } => WatchState::Broken {
                since: silent_since.unwrap_or(self.shared.clock.now()),
                problem: problem.clone(),
            },
            WatchState::Broken { since, .. } => {
                WatchState::Broken { since: *since, problem: problem.clone() }
            }
        };
        if is_off && let Ok(removals) = self.tell(Unlisted::All).await {
            self.forward(removals).await;
        }
        if new != old {
            match new {
                WatchState::Off { .. } => {
                    info!(self.log, "an optional kind cannot be read, so its feature is off"; "error" => &*problem)
                }
                WatchState::Pending { .. } => error!(self.log, "cannot sync"; "error" => &*problem),
                _ => warn!(self.log, "the watch broke; listing again"; "error" => &*problem),
            }
            self.set_state(new).await;
        }
    }

    async fn list_and_watch(&self) -> Result<std::convert::Infallible, Break> {
        let mut version = self.list().await.map_err(Break::of("list"))?;
        loop {
            let begun = Instant::now();
            self.watch(&mut version).await?;
            // A server that ends each watch at once must not be asked in a tight loop.
            sleep_until(begun + FIRST_RETRY).await;
        }
    }

    /// Returns the version to watch from.
    async fn list(&self) -> Result<String, Failure> {
        let mut parameters = ListParams::default().limit(PAGE_SIZE);
        parameters.field_selector = self.field_selector();
        loop {
            let request = self.request(|collection| collection.list(&parameters))?;
            let json = api::within(PAGE_TIMEOUT, self.shared.client.request_text(request)).await?;
            let page = Page { json, is_first: parameters.continue_token.is_none() };
            let position = self.take_page(page).await?;
            if position.r#continue.is_empty() {
                let version = position.resource_version;
                self.forward(self.tell(Unlisted::InList(version.parse().unwrap_or(0))).await?).await;
                debug!(self.log, "listed"; "version" => &version);
                return Ok(version);
            }
            parameters.continue_token = Some(position.r#continue);
        }
    }

    /// The first listing goes at full speed. Later ones take turns and rest, since requests are being served.
    async fn take_page(&self, page: Page) -> Result<ListPosition, Failure> {
        let mut rest_until = self.shared.rest_until.lock().await;
        if self.shared.standing.borrow().listed {
            sleep_until(*rest_until).await;
        }
        let begun = Instant::now();
        let (changes, position) = self.tell(page).await?.map_err(Failure::Other)?;
        *rest_until = Instant::now() + (begun.elapsed() * REST_PER_WORK).min(LONGEST_REST);
        drop(rest_until);
        self.forward(changes).await;
        Ok(position)
    }

    /// Follows one watch until the server ends it.
    async fn watch(&self, version: &mut String) -> Result<(), Break> {
        let (broken, clock) = (Break::of("watch"), self.shared.clock);
        let mut parameters = WatchParams::default().timeout(WATCH_SECONDS);
        parameters.field_selector = self.field_selector();
        let request = self.request(|collection| collection.watch(&parameters, version)).map_err(&broken)?;
        let mut heard = clock.now();
        let opened = api::within(WATCH_GRACE, self.shared.client.request_stream(request)).await;
        let mut lines =
            Box::pin(opened.map_err(|failure| Break { silent_since: Some(heard), ..broken(failure) })?)
                .lines();

        let allowed = Duration::from_secs(WATCH_SECONDS.into()) + WATCH_GRACE;
        let deadline = Instant::now() + allowed;
        if matches!(
            self.state(),
            WatchState::Broken { .. } | WatchState::Off { .. } | WatchState::Pending { problem: Some(_) }
        ) {
            info!(self.log, "the watch is current");
        }
        self.set_state(WatchState::Live { since: heard, until: clock.now() + allowed }).await;
        loop {
            let line = match timeout_at(deadline, lines.next()).await {
                Ok(Some(line)) => line.map_err(|error| broken(Failure::Other(error.to_string())))?,
                Ok(None) => return Ok(()),
                Err(_) => {
                    return Err(Break {
                        silent_since: Some(heard),
                        ..broken(Failure::Other("it went silent".into()))
                    });
                }
            };
            heard = clock.now();
            let event = self.tell(Event(line)).await.and_then(|event| event.map_err(Failure::Other));
            let (changes, reached) = event.map_err(&broken)?;
            self.forward(changes).await;
            if let Some(reached) = reached.filter(|reached| !reached.is_empty()) {
                *version = reached;
            }
        }
    }

    fn field_selector(&self) -> Option<String> {
        Some(self.kind.field_selector).filter(|selector| !selector.is_empty()).map(String::from)
    }

    fn request<E: ToString>(
        &self,
        build: impl FnOnce(kube::core::Request) -> Result<Request<Vec<u8>>, E>,
    ) -> Result<Request<Vec<u8>>, Failure> {
        build(kube::core::Request::new(self.kind.path(None)))
            .map_err(|error| Failure::Other(error.to_string()))
    }

    async fn tell<M: Handled<Watcher>>(&self, message: M) -> Result<M::Reply, Failure> {
        self.watcher.send(self.meter.wrap(message)).await.map_err(|error| Failure::Other(error.to_string()))
    }

    async fn forward(&self, changes: Vec<Change>) {
        let mut changes = changes.into_iter();
        while changes.len() > 0 {
            self.shared
                .mailbox
                .send(Calibrate::Watched(changes.by_ref().take(CHANGES_PER_SLICE).collect()))
                .await;
        }
    }
}
