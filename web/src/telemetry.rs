//! What is counted and logged about each request.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use actix_web::HttpRequest;
use actix_web::http::header;
use headroom_actors::latency_histogram;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use slog::{Logger, info};

use crate::answer::Answer;
use crate::routes::Route;

type Label = (&'static str, &'static str);

#[derive(Clone)]
pub(crate) struct Telemetry {
    requests: Family<[Label; 2], Counter>,
    seconds: Family<[Label; 1], Histogram, fn() -> Histogram>,
    /// Requests begun, for `/stat`.
    begun: Arc<[AtomicU64; Route::COUNTED.len()]>,
}

impl Telemetry {
    pub fn new() -> Self {
        let this = Self {
            requests: Family::default(),
            seconds: Family::new_with_constructor(latency_histogram),
            begun: Arc::default(),
        };
        // Series that start at zero let `increase()` see the first event.
        for route in Route::COUNTED.map(|route| ("route", route.label())) {
            this.seconds.get_or_create_owned(&[route]);
            for outcome in ["ok", "invalid", "unavailable"] {
                this.requests.get_or_create_owned(&[route, ("outcome", outcome)]);
            }
        }
        this
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("requests", "HTTP requests answered", self.requests.clone());
        registry.register(
            "request_seconds",
            "Time from a request's head to its answer",
            self.seconds.clone(),
        );
    }

    fn counter(&self, route: Route) -> Option<&AtomicU64> {
        Some(&self.begun[Route::COUNTED.iter().position(|&counted| counted == route)?])
    }

    pub fn begin(&self, route: Route) {
        self.counter(route).map(|counter| counter.fetch_add(1, Ordering::Relaxed));
    }

    pub fn begun(&self, route: Route) -> u64 {
        self.counter(route).map_or(0, |counter| counter.load(Ordering::Relaxed))
    }

    pub fn finish(
        &self,
        log: &Logger,
        (route, request, request_size): (Route, &HttpRequest, usize),
        answer: &Answer,
        began: Instant,
    ) {
        let (seconds, route) = (began.elapsed().as_secs_f64(), ("route", route.label()));
        self.requests.get_or_create(&[route, ("outcome", answer.outcome)]).inc();
        self.seconds.get_or_create(&[route]).observe(seconds);
        // An open status page would fill the log.
        if route.1 == Route::PageStatus.label() && answer.status.is_success() {
            return;
        }
        // `to_str` lets only visible ASCII through, so a caller cannot forge lines or escape codes.
        let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
        info!(log, "access";
            "response_time" => seconds,
            "protocol" => ?request.version(),
            "http_status_code" => answer.status.as_u16(),
            "http_method" => request.method().as_str(),
            "url" => %request.uri().path_and_query().map_or("", |path| path.as_str()).escape_debug(),
            "http_host" => header(header::HOST).or(request.uri().host()),
            "request_size" => request_size,
            "response_size" => answer.body.len(),
            "remote_ipaddr" => request.peer_addr().map(|peer| peer.ip().to_canonical().to_string()),
            "http_user_agent" => header(header::USER_AGENT),
        );
    }
}
