//! The HTTP/1.1 client of the tests and the benchmarks: hyper, on connections that the caller opens.
//!
//! hyper-util's pooled client does not serve, because it reconnects unseen. A test could not show that one
//! connection outlives a new certificate, and a benchmark would time a handshake as part of a request.

use std::path::Path;
use std::pin::Pin;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use http::Uri;
use http_body_util::{BodyExt, Full, Limited};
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

/// Above a reply with 50,000 whole Nodes.
const MOST_REPLY_BYTES: usize = 1 << 30;

/// A client of one server. `get` and `post` open a connection each.
#[derive(Clone)]
pub struct Client {
    /// A name or an address, without the brackets of IPv6.
    host: String,
    port: u16,
    /// What the server's certificate and the `Host` header call it.
    server_name: String,
    tls: Option<SslConnector>,
}

impl Client {
    /// A client of a port on 127.0.0.1, without TLS.
    pub fn plain(port: u16) -> Self {
        Self { host: "127.0.0.1".into(), port, server_name: "localhost".into(), tls: None }
    }

    /// A client of `http://HOST:PORT`, or of `https://HOST:PORT` with `ca_file` beside the system's authorities.
    #[doc(hidden)]
    pub fn of_url(url: &str, ca_file: Option<&Path>) -> Result<Self> {
        let uri: Uri = url.parse().with_context(|| format!("{url:?} is not a URL"))?;
        let (Some(scheme @ ("http" | "https")), Some(host), "/") = (uri.scheme_str(), uri.host(), uri.path())
        else {
            bail!("{url:?} is not of the form https://HOST:PORT");
        };
        let tls = if scheme == "https" { Some(connector_trusting(ca_file)?) } else { None };
        let port = uri.port_u16().unwrap_or(if tls.is_some() { 443 } else { 80 });
        Ok(Self { host: without_brackets(host).into(), port, server_name: host.into(), tls })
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
        Ok(Self { tls: Some(connector.build()), ..Self::plain(port) })
    }

    /// The server's port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// A GET on a new connection. A response of any status is a success.
    pub async fn get(&self, path: &str) -> Result<Response> {
        self.connect().await?.send("GET", path, Bytes::new()).await
    }

    /// A POST on a new connection. A response of any status is a success.
    pub async fn post(&self, path: &str, body: impl Into<Bytes>) -> Result<Response> {
        self.connect().await?.send("POST", path, body).await
    }

    /// A connection that is kept open between requests.
    pub async fn connect(&self) -> Result<Connection> {
        let host_header = self.authority();
        match self.tls {
            Some(_) => Connection::over(self.tls_stream().await?, host_header).await,
            None => Connection::over(self.tcp_stream().await?, host_header).await,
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
        Ok(self.http2_stream().await?.is_some())
    }

    /// A TLS session in which the server has agreed to HTTP/2. `None` if it does not, or there is no TLS.
    #[doc(hidden)]
    pub async fn http2_stream(&self) -> Result<Option<SslStream<TcpStream>>> {
        if self.tls.is_none() {
            return Ok(None);
        }
        let stream = self.handshake(b"\x02h2\x08http/1.1").await?;
        Ok((stream.ssl().selected_alpn_protocol() == Some(b"h2")).then_some(stream))
    }

    /// As in a URL: `NAME:PORT`.
    #[doc(hidden)]
    pub fn authority(&self) -> String {
        format!("{}:{}", self.server_name, self.port)
    }

    async fn handshake(&self, protocols: &[u8]) -> Result<SslStream<TcpStream>> {
        let connector = self.tls.as_ref().context("this client has no TLS")?;
        let mut session = connector.configure()?.into_ssl(without_brackets(&self.server_name))?;
        session.set_alpn_protos(protocols)?;
        let mut stream = SslStream::new(session, self.tcp_stream().await?)?;
        timeout(REQUEST_LIMIT, Pin::new(&mut stream).connect())
            .await
            .context("the TLS handshake hangs")?
            .with_context(|| format!("no TLS with {}:{}", self.server_name, self.port))?;
        Ok(stream)
    }

    /// A socket with nothing sent yet, not even a TLS handshake.
    pub async fn tcp_stream(&self) -> Result<TcpStream> {
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await;
        let stream =
            stream.with_context(|| format!("cannot connect to {}:{}", self.server_name, self.port))?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}

fn without_brackets(host: &str) -> &str {
    host.trim_matches(['[', ']'])
}

fn connector_trusting(ca_file: Option<&Path>) -> Result<SslConnector> {
    let mut connector = SslConnector::builder(SslMethod::tls_client())?;
    // Fewer system calls for a long reply, which a benchmark would count as the server's time.
    connector.set_read_ahead(true);
    if let Some(path) = ca_file {
        connector.set_ca_file(path).with_context(|| format!("no certificate in {}", path.display()))?;
    }
    Ok(connector.build())
}

/// One connection. Once the server has closed it, every request fails.
pub struct Connection {
    sender: SendRequest<Full<Bytes>>,
    host_header: String,
}

impl Connection {
    async fn over(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        host_header: String,
    ) -> Result<Self> {
        let (sender, transport) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(transport);
        Ok(Self { sender, host_header })
    }

    /// Makes one request. A response of any status is a success.
    pub async fn send(&mut self, method: &str, path: &str, body: impl Into<Bytes>) -> Result<Response> {
        let request = self.request(method, path).body(body.into())?;
        let exchanged = self.exchange(request).await;
        let (head, body) = exchanged.with_context(|| format!("{method} {path}"))?.into_parts();
        let text = String::from_utf8_lossy(&body).into_owned();
        Ok(Response { status: head.status.as_u16(), headers: head.headers, text })
    }

    /// Begins a request for [`Self::exchange`].
    #[doc(hidden)]
    pub fn request(&self, method: &str, path: &str) -> http::request::Builder {
        http::Request::builder().method(method).uri(path).header("host", &self.host_header)
    }

    /// Sends a finished request and gathers the reply's bytes: the span that a benchmark times.
    #[doc(hidden)]
    pub async fn exchange(&mut self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let exchange = async {
            self.sender.ready().await?;
            let (head, body) = self.sender.send_request(request.map(Full::new)).await?.into_parts();
            let body =
                Limited::new(body, MOST_REPLY_BYTES).collect().await.map_err(|error| anyhow!(error))?;
            Ok(http::Response::from_parts(head, body.to_bytes()))
        };
        timeout(REQUEST_LIMIT, exchange).await.context("the request hangs")?
    }
}

/// A whole response.
#[derive(Debug)]
pub struct Response {
    /// The status code, such as 200.
    pub status: u16,
    /// The headers as they came.
    pub headers: http::HeaderMap,
    /// The body, with anything that is not UTF-8 replaced.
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
