//! Passing a request on to the leader.

use std::cell::Cell;
use std::error::Error;
use std::pin::Pin;
use std::time::{Duration, Instant};

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use actix_web::http::header::HeaderValue;
use actix_web::web::Bytes;
use futures::{StreamExt, TryStreamExt};
use headroom_actors::DEADLINE;
use http::Uri;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper_openssl::SslStream;
use hyper_openssl::client::legacy::MaybeHttpsStream;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use slog::{Logger, warn};
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt, service_fn};

use crate::answer::{Answer, RequestOutcome};
use crate::content::{Abandoned, Content, LongContent};
use crate::route::Route;
use crate::tls::Tls;

/// Marks a request that is not to be passed on again, and says how many milliseconds it has left.
const FORWARDED: &str = "x-headroom-forwarded";

/// For TCP and TLS together. A leader that is gone must not use up the time in which its successor could
/// answer.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// For a new connection, and as long again for the answer.
const STATUS_TIMEOUT: Duration = CONNECT_TIMEOUT.saturating_mul(2);
const REPORT_EVERY: Duration = Duration::from_secs(5);
const IDLE_CONNECTIONS: usize = 16;

/// The reply for 5,000 names, and about what hyper buffers of a longer one.
const READ_WHOLE_BYTES: usize = 1 << 20;

/// Shorter than the leader's [`IDLE_TIME`](crate::limits::IDLE_TIME), so that a request never races its close.
const IDLE_TIME: Duration = Duration::from_secs(90);

type PeerStream = MaybeHttpsStream<TokioIo<TcpStream>>;
type PeerConnector = BoxCloneSyncService<Uri, PeerStream, BoxError>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ForwardError {
    #[error("no answer within the deadline")]
    OutOfTime,
    #[error("it no longer leads")]
    NotLeader,
    #[error("the request cannot be addressed to it")]
    Request(#[from] http::Error),
    #[error("the exchange failed")]
    Exchange(#[from] hyper_util::client::legacy::Error),
    #[error("its answer broke off")]
    Body(#[from] hyper::Error),
    #[error("its answer has an invalid status or content type")]
    InvalidHead,
}

/// The time that a forwarded request has left; `None` for one that came directly.
pub(crate) fn time_left(request: &HttpRequest) -> Option<Duration> {
    let millis = request.headers().get(FORWARDED)?.to_str().ok().and_then(|text| text.parse().ok());
    Some(millis.map_or(DEADLINE, Duration::from_millis).min(DEADLINE))
}

/// One for each worker, with its own pool of connections, which clones share.
#[derive(Clone)]
pub(crate) struct Forwarder {
    client: Client<PeerConnector, Full<Bytes>>,
    reported_at: Cell<Option<Instant>>,
}

impl Forwarder {
    pub fn new(tls: Option<Tls>) -> Self {
        let connector = service_fn(move |leader| {
            let connection = tokio::time::timeout(CONNECT_TIMEOUT, connect(tls.clone(), leader));
            async { connection.await? }
        });
        let client = Client::builder(TokioExecutor::new())
            .pool_max_idle_per_host(IDLE_CONNECTIONS)
            .pool_idle_timeout(IDLE_TIME)
            // Otherwise hyper copies each body into one buffer with its head.
            .http1_writev(true)
            .pool_timer(TokioTimer::new())
            .build(PeerConnector::new(connector));
        Self { client, reported_at: Cell::new(None) }
    }

    /// Logs a failure, unless another was logged lately: a request tries many times during a handover.
    pub fn report(&self, log: &Logger, leader: &str, error: &ForwardError) {
        if self.reported_at.get().is_some_and(|at| at.elapsed() < REPORT_EVERY) {
            return;
        }
        self.reported_at.set(Some(Instant::now()));
        let mut root_cause: &dyn Error = error;
        while let Some(cause) = root_cause.source() {
            root_cause = cause;
        }
        warn!(log, "cannot forward to the leader"; "leader" => %leader.escape_debug(), "error" => %root_cause);
    }

    pub async fn send(
        &self,
        leader: &str,
        original: &HttpRequest,
        body: Bytes,
        deadline: Instant,
    ) -> Result<Answer, ForwardError> {
        let path = original.uri().path_and_query().map_or("/", |path| path.as_str());
        let time_left = deadline.saturating_duration_since(Instant::now());
        let request = http::Request::builder()
            .method(original.method().as_str())
            .uri(uri_at(leader, path)?)
            .header(FORWARDED, time_left.as_millis().to_string())
            .body(Full::new(body))?;
        let answer = tokio::time::timeout_at(deadline.into(), self.exchange(request)).await;
        answer.unwrap_or(Err(ForwardError::OutOfTime))
    }

    /// Succeeds if the leader's API port answers at all.
    pub async fn ask_status(&self, leader: &str) -> Result<(), ForwardError> {
        let request = http::Request::get(uri_at(leader, Route::Status.path())?).body(Full::default())?;
        let answer = tokio::time::timeout(STATUS_TIMEOUT, self.exchange(request)).await;
        answer.unwrap_or(Err(ForwardError::OutOfTime)).map(drop)
    }

    async fn exchange(&self, request: http::Request<Full<Bytes>>) -> Result<Answer, ForwardError> {
        let (head, body) = self.client.request(request).await?.into_parts();
        let body = content_of(body).await?;
        if head.status == http::StatusCode::MISDIRECTED_REQUEST {
            return Err(ForwardError::NotLeader);
        }
        // hyper and actix-web are built on different versions of the `http` crate.
        let content_type =
            head.headers.get(http::header::CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
        match (StatusCode::from_u16(head.status.as_u16()), HeaderValue::from_bytes(content_type)) {
            (Ok(status), Ok(content_type)) => {
                Ok(Answer { status, content_type, body, outcome: RequestOutcome::Forwarded })
            }
            _ => Err(ForwardError::InvalidHead),
        }
    }
}

/// An answer of the usual size is read whole, so that the request can be tried again if it breaks off. A larger one
/// is passed on as it comes.
async fn content_of(body: Incoming) -> Result<Content, hyper::Error> {
    let length = body.size_hint().exact().map(|length| length as usize);
    if length.is_some_and(|length| length <= READ_WHOLE_BYTES) {
        return Ok(body.collect().await?.to_bytes().into());
    }
    let chunks = TryStreamExt::map_err(body.into_data_stream(), |_| Abandoned).boxed();
    Ok(Content::Long(LongContent { chunks, length, memory: READ_WHOLE_BYTES }))
}

fn uri_at(leader: &str, path: &str) -> Result<Uri, http::Error> {
    Uri::builder().scheme("https").authority(leader).path_and_query(path).build()
}

/// Connects to another replica by the rules of [`Tls::to_peer`]. hyper-openssl's own connector would keep one
/// certificate for good, trust the system's authorities, and look for the pod's address in the certificate.
async fn connect(tls: Option<Tls>, leader: Uri) -> Result<PeerStream, BoxError> {
    let ssl = tls.ok_or("this replica has no certificate")?.to_peer()?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let mut stream = SslStream::new(ssl, tcp.oneshot(leader).await?)?;
    Pin::new(&mut stream).connect().await?;
    Ok(MaybeHttpsStream::Https(stream))
}
