//! What every request to the API port goes through: it gets a trace ID and a deadline, its body is read
//! within the limits, and its answer is counted and logged.

use std::time::Instant;

use actix_web::web::{self, Bytes, Data, Payload};
use actix_web::{HttpRequest, HttpResponse};
use headroom_actors::DEADLINE;
use slog::{Logger, o, warn};

use crate::answer::{Answer, RequestOutcome};
use crate::body::{self, BodyError};
use crate::budget::Lease;
use crate::call::{Call, Worker};
use crate::error::RequestError;
use crate::forward;
use crate::route::Route;
use crate::telemetry::Access;

/// Passes no node, in either of the forms that a scheduler reads.
const NO_NODES: &str = r#"{"nodenames":[],"nodes":{"items":[]}}"#;

/// The function that answers a route.
pub(crate) trait Handler:
    AsyncFn(&Call<'_>) -> Result<Answer, RequestError> + Clone + 'static
{
}

impl<F: AsyncFn(&Call<'_>) -> Result<Answer, RequestError> + Clone + 'static> Handler for F {}

/// Answers with `handler`, and counts the request under `route`.
pub(crate) fn handled_by(route: Route, handler: impl Handler) -> actix_web::Route {
    web::to(move |request: HttpRequest, payload: Payload, worker: Data<Worker>| {
        let handler = handler.clone();
        async move { Exchange::begin(route, &request, &worker).answer(payload, handler).await }
    })
}

/// Answers 405 without reading the body, and counts the request under `route`.
pub(crate) fn method_not_allowed(route: Route) -> actix_web::Route {
    web::to(move |request: HttpRequest, worker: Data<Worker>| async move {
        Exchange::begin(route, &request, &worker).finish(
            0,
            Err(RequestError::NotPost),
            worker.budget.lease(0),
        )
    })
}

/// One request, from its head to its answer.
struct Exchange<'a> {
    route: Route,
    request: &'a HttpRequest,
    worker: &'a Worker,
    began: Instant,
    log: Logger,
}

impl<'a> Exchange<'a> {
    fn begin(route: Route, request: &'a HttpRequest, worker: &'a Worker) -> Self {
        let began = Instant::now();
        worker.shared.telemetry.count_begun(route);
        let log = worker.shared.log.new(o!("traceid" => format!("{:016x}", fastrand::u64(..))));
        Self { route, request, worker, began, log }
    }

    async fn answer(&self, mut payload: Payload, handler: impl Handler) -> HttpResponse {
        let mut lease = self.worker.budget.lease(body::declared_length(self.request).unwrap_or(0));
        let body = match self.read_and_make_room(&mut payload, &mut lease).await {
            Ok(body) => body,
            Err(error) => return self.finish(0, self.answer_without_body(error), lease),
        };
        let call = Call {
            worker: self.worker,
            request: self.request,
            body: &body,
            deadline: self.began + forward::time_left(self.request).unwrap_or(DEADLINE),
            log: &self.log,
        };
        let answer = handler(&call).await;
        let request_size = body.len();
        drop(body);
        self.finish(request_size, answer, lease)
    }

    async fn read_and_make_room(&self, payload: &mut Payload, lease: &mut Lease) -> Result<Bytes, BodyError> {
        let body = body::read(self.request, payload, self.route.body_limit(), lease).await?;
        lease.grow_to(body.len() + self.route.working_memory(&body)).await?;
        Ok(body)
    }

    fn answer_without_body(&self, error: BodyError) -> Result<Answer, RequestError> {
        let must_refuse = self.route == Route::Filter && !self.worker.shared.service.is_observing();
        match error {
            // Any other status than 200 would make the scheduler place the pod unchecked.
            BodyError::Overloaded(_) | BodyError::Stalled(_) if must_refuse => {
                // A reason can be given only for a node, and none is known yet.
                warn!(self.log, "filter shed"; "why" => %error);
                self.worker.shared.service.owe_wake_up();
                Ok(Answer::json(NO_NODES).counted_as(RequestOutcome::Unavailable))
            }
            BodyError::Overloaded(_) | BodyError::Stalled(_) => Err(RequestError::Overloaded(error)),
            BodyError::TooSlow => Err(RequestError::BodyTooSlow(error)),
            _ if self.route.is_for_scheduler() => Err(RequestError::BadSchedulerBody(error)),
            _ => Err(RequestError::BadBody(error)),
        }
    }

    fn finish(
        &self,
        request_size: usize,
        answer: Result<Answer, RequestError>,
        lease: Lease,
    ) -> HttpResponse {
        let answer = answer.unwrap_or_else(RequestError::into_answer);
        let access = Access {
            route: self.route,
            request: self.request,
            request_size,
            answer: &answer,
            took: self.began.elapsed(),
        };
        self.worker.shared.telemetry.record(&self.log, &access);
        answer.into_response(lease)
    }
}
