//! A small HTTP/1.1 client for loopback, with or without TLS.

use std::net::Ipv4Addr;
use std::pin::Pin;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use openssl::ssl::{SslConnector, SslMethod};
use openssl::x509::store::X509StoreBuilder;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_openssl::SslStream;

use crate::pki::{Authority, Identity};

/// Far past any deadline of Headroom's: reaching it means that a request hangs.
const REQUEST_LIMIT: Duration = Duration::from_secs(30);

/// A client of one port on 127.0.0.1. `get` and `post` open a connection each.
#[derive(Clone)]
pub struct Client {
    port: u16,
    tls: Option<SslConnector>,
}

impl Client {
    pub fn plain(port: u16) -> Self {
        Self { port, tls: None }
    }

    /// Expects a certificate for `localhost` from `authority`, and presents `identity` if given.
    pub fn tls(port: u16, authority: &Authority, identity: Option<&Identity>) -> Result<Self> {
        let mut trusted = X509StoreBuilder::new()?;
        trusted.add_cert(authority.certificate().clone())?;
        let mut connector = SslConnector::builder(SslMethod::tls_client())?;
        connector.set_cert_store(trusted.build());
        if let Some(identity) = identity {
            connector.set_certificate(&identity.certificate)?;
            connector.set_private_key(&identity.key)?;
        }
        Ok(Self { port, tls: Some(connector.build()) })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub async fn get(&self, path: &str) -> Result<Response> {
        self.connect().await?.send("GET", path, Bytes::new()).await
    }

    pub async fn post(&self, path: &str, body: impl Into<Bytes>) -> Result<Response> {
        self.connect().await?.send("POST", path, body).await
    }

    /// A connection that is kept open between requests.
    pub async fn connect(&self) -> Result<Connection> {
        match self.tls {
            Some(_) => Connection::over(self.tls_stream().await?).await,
            None => Connection::over(self.tcp_stream().await?).await,
        }
    }

    /// Connections that have each made a request. They are opened one by one, because a crowd of
    /// handshakes on a busy machine can outlast the server's patience.
    pub async fn connect_many(&self, count: usize) -> Result<Vec<Connection>> {
        let mut connections = Vec::new();
        for _ in 0..count {
            let mut connection = self.connect().await?;
            connection.send("GET", "/status", Bytes::new()).await?.ok()?;
            connections.push(connection);
        }
        Ok(connections)
    }

    /// A TLS session with nothing sent yet.
    pub async fn tls_stream(&self) -> Result<SslStream<TcpStream>> {
        self.handshake(b"\x08http/1.1").await
    }

    /// Whether the server agrees to HTTP/2, which kube-scheduler offers first.
    pub async fn is_offered_http2(&self) -> Result<bool> {
        Ok(self.handshake(b"\x02h2\x08http/1.1").await?.ssl().selected_alpn_protocol() == Some(b"h2"))
    }

    async fn handshake(&self, protocols: &[u8]) -> Result<SslStream<TcpStream>> {
        let mut session =
            self.tls.as_ref().context("this client has no TLS")?.configure()?.into_ssl("localhost")?;
        session.set_alpn_protos(protocols)?;
        let mut stream = SslStream::new(session, self.tcp_stream().await?)?;
        timeout(REQUEST_LIMIT, Pin::new(&mut stream).connect())
            .await
            .context("the TLS handshake hangs")??;
        Ok(stream)
    }

    pub async fn tcp_stream(&self) -> Result<TcpStream> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).await;
        let stream = stream.with_context(|| format!("cannot connect to port {}", self.port))?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}

pub struct Connection(SendRequest<Full<Bytes>>);

impl Connection {
    async fn over(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Result<Self> {
        let (sender, driver) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(driver);
        Ok(Self(sender))
    }

    pub async fn send(&mut self, method: &str, path: &str, body: impl Into<Bytes>) -> Result<Response> {
        let request = http::Request::builder().method(method).uri(path).header("host", "localhost");
        let request = request.body(Full::new(body.into()))?;
        let exchange = async {
            self.0.ready().await?;
            let (head, body) = self.0.send_request(request).await?.into_parts();
            let text = String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned();
            anyhow::Ok(Response { status: head.status.as_u16(), headers: head.headers, text })
        };
        timeout(REQUEST_LIMIT, exchange).await.with_context(|| format!("{method} {path} hangs"))?
    }
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: http::HeaderMap,
    pub text: String,
}

impl Response {
    /// The body, if the status is 200.
    pub fn ok(self) -> Result<String> {
        ensure!(self.status == 200, "status {}: {}", self.status, self.text);
        Ok(self.text)
    }

    /// The body as JSON, if the status is 200.
    pub fn json(self) -> Result<Value> {
        let text = self.ok()?;
        serde_json::from_str(&text).with_context(|| format!("not JSON: {text}"))
    }

    /// A header's value, or the empty string.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }
}
