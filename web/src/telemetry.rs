//! What is counted and logged about each request.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::header;
use headroom_actors::latency_histogram;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use slog::{Logger, info};

use crate::answer::{Answer, RequestOutcome};
use crate::route::Route;

/// The routes whose requests `/stat` counts, and whose series exist from the start.
const MAIN_ROUTES: [Route; 3] = [Route::Filter, Route::Prioritize, Route::FilterAndScore];

type Label = (&'static str, &'static str);

pub(crate) struct Telemetry {
    requests: Family<[Label; 2], Counter>,
    seconds: Family<[Label; 1], Histogram, fn() -> Histogram>,
    /// The requests begun on each of [`MAIN_ROUTES`], answered or not.
    begun: [AtomicU64; MAIN_ROUTES.len()],
}

/// A request that has its answer.
pub(crate) struct Access<'a> {
    pub route: Route,
    pub request: &'a HttpRequest,
    pub request_size: usize,
    pub answer: &'a Answer,
    pub took: Duration,
}

impl Telemetry {
    pub fn new() -> Self {
        let telemetry = Self {
            requests: Family::default(),
            seconds: Family::new_with_constructor(latency_histogram),
            begun: Default::default(),
        };
        // Series that start at zero let `increase()` see the first event.
        for route in MAIN_ROUTES {
            let route = ("route", route.path());
            telemetry.seconds.get_or_create_owned(&[route]);
            for outcome in [RequestOutcome::Ok, RequestOutcome::Invalid, RequestOutcome::Unavailable] {
                telemetry.requests.get_or_create_owned(&[route, ("outcome", outcome.label())]);
            }
        }
        telemetry
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("requests", "HTTP requests answered", self.requests.clone());
        registry.register(
            "request_seconds",
            "Time from a request's head to its answer",
            self.seconds.clone(),
        );
    }

    pub fn count_begun(&self, route: Route) {
        if let Some(counter) = self.begun_counter(route) {
            counter.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub fn begun(&self, route: Route) -> u64 {
        self.begun_counter(route).map_or(0, |counter| counter.load(Ordering::Relaxed))
    }

    fn begun_counter(&self, route: Route) -> Option<&AtomicU64> {
        let position = MAIN_ROUTES.iter().position(|&main| main == route)?;
        Some(&self.begun[position])
    }

    pub fn record(&self, log: &Logger, access: &Access<'_>) {
        let route = ("route", access.route.path());
        self.requests.get_or_create(&[route, ("outcome", access.answer.outcome.label())]).inc();
        self.seconds.get_or_create(&[route]).observe(access.took.as_secs_f64());
        // An open status page would fill the log.
        let is_routine_poll = access.route == Route::PageStatus && access.answer.status.is_success();
        if !is_routine_poll {
            access.log(log);
        }
    }
}

impl Access<'_> {
    fn log(&self, log: &Logger) {
        let request = self.request;
        // `to_str` lets only visible ASCII through, so a caller cannot forge lines or escape codes.
        let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
        info!(log, "access";
            "response_time" => self.took.as_secs_f64(),
            "protocol" => ?request.version(),
            "http_status_code" => self.answer.status.as_u16(),
            "http_method" => request.method().as_str(),
            "url" => %request.uri().path_and_query().map_or("", |path| path.as_str()).escape_debug(),
            "http_host" => header(header::HOST).or(request.uri().host()),
            "request_size" => self.request_size,
            "response_size" => self.answer.body.length(),
            "remote_ipaddr" => request.peer_addr().map(|peer| peer.ip().to_canonical().to_string()),
            "http_user_agent" => header(header::USER_AGENT),
        );
    }
}
