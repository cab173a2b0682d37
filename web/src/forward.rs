//! Passing a request on to the leader.

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use actix_web::http::header::HeaderValue;
use actix_web::web::Bytes;
use headroom_actors::DEADLINE;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use slog::{Logger, warn};
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use crate::answer::Answer;
use crate::split_host_and_port;
use crate::tls::Tls;

/// Marks a request that is not to be passed on again, and says how many milliseconds it has left.
const FORWARDED: &str = "x-headroom-forwarded";

/// A leader that is gone must not use up the time in which its successor could answer.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const REPORT_EVERY: Duration = Duration::from_secs(5);
const IDLE_CONNECTIONS: usize = 16;

type Connection = SendRequest<Full<Bytes>>;
type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// The time that a forwarded request has left; `None` for one that came directly.
pub(crate) fn time_left(request: &HttpRequest) -> Option<Duration> {
    let millis = request.headers().get(FORWARDED)?.to_str().ok().and_then(|text| text.parse().ok());
    Some(millis.map_or(DEADLINE, Duration::from_millis).min(DEADLINE))
}

/// One for each worker.
pub(crate) struct Forwarder {
    tls: Option<Tls>,
    idle: RefCell<Vec<(Arc<str>, Connection)>>,
    reported_at: Cell<Option<Instant>>,
}

impl Forwarder {
    pub fn new(tls: Option<Tls>) -> Self {
        Self { tls, idle: RefCell::default(), reported_at: Cell::new(None) }
    }

    /// Logs a failure, unless another was logged lately: a request tries many times during a handover.
    pub fn report(&self, log: &Logger, leader: &str, why: &str) {
        if self.reported_at.get().is_none_or(|at| at.elapsed() >= REPORT_EVERY) {
            self.reported_at.set(Some(Instant::now()));
            warn!(log, "cannot forward to the leader"; "leader" => %leader.escape_debug(), "error" => why);
        }
    }

    pub async fn send(
        &self,
        leader: &Arc<str>,
        request: &HttpRequest,
        body: Bytes,
        deadline: Instant,
    ) -> Result<Answer, String> {
        match tokio::time::timeout_at(deadline.into(), self.exchange(leader, request, body, deadline)).await {
            Ok(answer) => answer.map_err(|error| error.to_string()),
            Err(_) => Err("no answer within the deadline".into()),
        }
    }

    async fn exchange(
        &self,
        leader: &Arc<str>,
        original: &HttpRequest,
        body: Bytes,
        deadline: Instant,
    ) -> Outcome<Answer> {
        let request = http::Request::builder()
            .method(original.method().as_str())
            .uri(original.uri().path_and_query().map_or("/", |path| path.as_str()))
            .header(http::header::HOST, &**leader)
            .header(FORWARDED, deadline.saturating_duration_since(Instant::now()).as_millis().to_string())
            .body(Full::new(body))?;
        let mut connection = match self.take_idle(leader) {
            Some(connection) => connection,
            None => tokio::time::timeout(CONNECT_TIMEOUT, self.connect(leader)).await??,
        };
        connection.ready().await?;
        let (head, body) = connection.send_request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        if self.idle.borrow().len() < IDLE_CONNECTIONS {
            self.idle.borrow_mut().push((leader.clone(), connection));
        }
        if head.status == http::StatusCode::MISDIRECTED_REQUEST {
            return Err("it no longer leads".into());
        }
        let content_type =
            head.headers.get(http::header::CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
        let (status, content_type) =
            (StatusCode::from_u16(head.status.as_u16())?, HeaderValue::from_bytes(content_type)?);
        Ok(Answer { status, content_type, body, outcome: "forwarded" })
    }

    fn take_idle(&self, leader: &Arc<str>) -> Option<Connection> {
        let mut idle = self.idle.borrow_mut();
        idle.retain(|(address, connection)| address == leader && !connection.is_closed());
        idle.pop().map(|(_, connection)| connection)
    }

    async fn connect(&self, leader: &str) -> Outcome<Connection> {
        let ssl = self.tls.as_ref().ok_or("this replica has no certificate")?.to_peer()?;
        let socket = TcpStream::connect(split_host_and_port(leader)?).await?;
        socket.set_nodelay(true)?;
        let mut stream = SslStream::new(ssl, socket)?;
        Pin::new(&mut stream).connect().await?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        actix::spawn(connection);
        Ok(sender)
    }
}
