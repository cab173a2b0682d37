//! The API port's routes, and what every request goes through.

mod inquiry;
mod inspect;
pub(crate) mod page;
mod reservations;
mod scheduler;

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::http::{Method, StatusCode};
use actix_web::web::{Bytes, Data, Payload};
use actix_web::{HttpRequest, HttpResponse};
use headroom_actors::{DEADLINE, Denial, Service};
use slog::{Logger, o};

use crate::answer::Answer;
use crate::body::BodyError;
use crate::forward::{self, Forwarder};
use crate::limits;
use crate::server::Shared;

/// How often a request looks for a leader while there is none.
const LOOK_FOR_LEADER: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    Filter,
    Prioritize,
    Preempt,
    FilterAndScore,
    Narrow,
    Status,
    Cache,
    Stat,
    Pools,
    Classes,
    Explain,
    Plan,
    Page,
    PageStatus,
    Unknown,
}

impl Route {
    /// The routes whose requests `/stat` counts.
    pub const COUNTED: [Self; 3] = [Self::Filter, Self::Prioritize, Self::FilterAndScore];

    /// The first path of each route is its name in metrics.
    const PATHS: &[(&str, Self)] = &[
        ("/scheduler/filter", Self::Filter),
        ("/scheduler/prioritize", Self::Prioritize),
        ("/scheduler/preempt", Self::Preempt),
        // TopoLVM's extender has these.
        ("/predicate", Self::Filter),
        ("/prioritize", Self::Prioritize),
        ("/v1/lvg/filter-and-score", Self::FilterAndScore),
        ("/v1/lvg/narrow-reservation", Self::Narrow),
        ("/status", Self::Status),
        ("/cache", Self::Cache),
        ("/stat", Self::Stat),
        ("/v1/pools", Self::Pools),
        ("/v1/classes", Self::Classes),
        ("/v1/explain", Self::Explain),
        ("/v1/plan", Self::Plan),
        ("/", Self::Page),
        ("/page/status", Self::PageStatus),
    ];

    fn of(path: &str) -> Self {
        let path = if page::has_file(path) { "/" } else { path };
        Self::PATHS.iter().find(|(known, _)| *known == path).map_or(Self::Unknown, |(_, route)| *route)
    }

    pub fn label(self) -> &'static str {
        Self::PATHS.iter().find(|(_, route)| *route == self).map_or("other", |(path, _)| path)
    }

    fn is_schedulers(self) -> bool {
        matches!(self, Self::Filter | Self::Prioritize | Self::Preempt)
    }
}

pub(crate) struct Worker {
    pub shared: Arc<Shared>,
    pub forwarder: Forwarder,
}

/// One request in progress.
pub(crate) struct Call<'a> {
    worker: &'a Worker,
    request: &'a HttpRequest,
    pub body: Bytes,
    pub deadline: Instant,
    /// Has the request's trace ID.
    pub log: Logger,
}

/// Who answered.
pub(crate) enum Served<T> {
    Here(Result<T, Denial>),
    ByLeader(Answer),
}

pub(crate) async fn handle(request: HttpRequest, mut payload: Payload, worker: Data<Worker>) -> HttpResponse {
    let (began, route, shared) = (Instant::now(), Route::of(request.path()), &worker.shared);
    shared.telemetry.begin(route);
    let log = shared.log.new(o!("traceid" => format!("{:016x}", fastrand::u64(..))));
    let deadline = began + forward::time_left(&request).unwrap_or(DEADLINE);
    let limit = if route.is_schedulers() { limits::SCHEDULER_BODY } else { limits::OTHER_BODY };

    let (answer, size) =
        if matches!(route, Route::FilterAndScore | Route::Narrow) && request.method() != Method::POST {
            (Answer::error(StatusCode::METHOD_NOT_ALLOWED, "method not allowed"), 0)
        } else {
            match shared.budget.read(&request, &mut payload, limit).await {
                Ok(body) => {
                    let call = Call {
                        worker: &worker,
                        request: &request,
                        body: body.bytes.clone(),
                        deadline,
                        log: log.clone(),
                    };
                    (call.dispatch(route).await, body.bytes.len())
                }
                Err(error) => (unread(route, &error, &shared.service), 0),
            }
        };
    shared.telemetry.finish(&log, (route, &request, size), &answer, began);
    page::with_headers(route, answer.into_response())
}

fn unread(route: Route, error: &BodyError, service: &Service) -> Answer {
    match error {
        BodyError::Overloaded if route == Route::Filter => {
            // Any other status would make the scheduler place the pod unchecked.
            service.owe_wake_up();
            Answer::json(&br#"{"nodenames":[],"nodes":{"items":[]}}"#[..]).counted_as("unavailable")
        }
        BodyError::Overloaded => Answer::unavailable(error),
        BodyError::TooSlow => Answer::error(StatusCode::REQUEST_TIMEOUT, error),
        _ if route.is_schedulers() => scheduler::undecodable(error),
        _ => Answer::bad_request(format_args!("bad request: {error}")),
    }
}

impl Call<'_> {
    async fn dispatch(&self, route: Route) -> Answer {
        let answer = match route {
            Route::Filter => scheduler::filter(self).await,
            Route::Prioritize => scheduler::prioritize(self).await,
            Route::Preempt => scheduler::preempt(self).await,
            Route::FilterAndScore => reservations::filter_and_score(self).await,
            Route::Narrow => reservations::narrow(self).await,
            Route::Status => Ok(Answer::text("ok")),
            Route::Cache => self.leaders_view(inspect::cache).await,
            Route::Stat => self.leaders_view(inspect::stat).await,
            Route::Pools => self.leaders_view(inspect::pools).await,
            Route::Classes => self.leaders_view(inquiry::classes).await,
            Route::Explain => self.leaders_view(inquiry::explain).await,
            Route::Plan => self.leaders_view(inquiry::plan).await,
            Route::Page => Ok(page::file(self.request.path())),
            Route::PageStatus => self.leaders_view(page::status).await,
            Route::Unknown => Err(Answer::error(StatusCode::NOT_FOUND, "not found")),
        };
        answer.unwrap_or_else(|error| error)
    }

    pub fn shared(&self) -> &Shared {
        &self.worker.shared
    }

    pub fn service(&self) -> &Service {
        &self.worker.shared.service
    }

    /// Asks this replica's actor, and the leader if that says so. During a handover it tries until the deadline.
    pub async fn serve<T>(&self, ask: impl AsyncFn() -> Result<T, Denial>) -> Served<T> {
        loop {
            let leader = match ask().await {
                Err(Denial::Elsewhere(leader)) => leader,
                answer => return Served::Here(answer),
            };
            if forward::time_left(self.request).is_some() {
                return Served::ByLeader(
                    Answer::error(StatusCode::MISDIRECTED_REQUEST, "not the leader")
                        .counted_as("unavailable"),
                );
            }
            if let Some(answer) = self.forward(leader).await {
                return Served::ByLeader(answer);
            }
            if Instant::now() + 2 * LOOK_FOR_LEADER >= self.deadline {
                return Served::Here(Err(Denial::Elsewhere(None)));
            }
            tokio::time::sleep(LOOK_FOR_LEADER).await;
        }
    }

    /// Only the leader knows the offers and reservations. If it cannot be reached, this replica's view serves.
    async fn leaders_view(
        &self,
        view: impl AsyncFn(&Self) -> Result<Answer, Denial>,
    ) -> Result<Answer, Answer> {
        let leader =
            self.service().standing().leader().filter(|_| forward::time_left(self.request).is_none());
        match self.forward(leader).await {
            Some(answer) => Ok(answer),
            None => view(self).await.map_err(Answer::unavailable),
        }
    }

    async fn forward(&self, leader: Option<Arc<str>>) -> Option<Answer> {
        let leader = leader?;
        let answer =
            self.worker.forwarder.send(&leader, self.request, self.body.clone(), self.deadline).await;
        answer.inspect_err(|why| self.worker.forwarder.report(&self.log, &leader, why)).ok()
    }
}
