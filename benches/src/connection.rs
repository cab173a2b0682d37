//! A blocking HTTP/1.1 client that does nothing between a request's first byte and its reply's last
//! but move them, so that it hides none of the server's cost.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::Uri;
use openssl::ssl::{SslConnector, SslMethod};

/// Far past Headroom's own deadline: reaching it means that a request hangs.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);

/// Above a reply with 50,000 whole Nodes.
const MOST_REPLY_BYTES: usize = 1 << 30;

#[derive(Clone)]
pub struct Endpoint {
    host: String,
    port: u16,
    tls: Option<SslConnector>,
}

impl Endpoint {
    /// An `https` server is verified against `ca_file` and the system's authorities.
    pub fn new(url: &str, ca_file: Option<&Path>) -> Result<Self> {
        let uri: Uri = url.parse().with_context(|| format!("{url:?} is not a URL"))?;
        let (Some(scheme @ ("http" | "https")), Some(host), "/") = (uri.scheme_str(), uri.host(), uri.path())
        else {
            bail!("{url:?} is not of the form https://HOST:PORT");
        };
        let tls = (scheme == "https").then(|| connector(ca_file)).transpose()?;
        let port = uri.port_u16().unwrap_or(if tls.is_some() { 443 } else { 80 });
        Ok(Self { host: host.to_owned(), port, tls })
    }

    pub fn connect(&self) -> Result<Connection> {
        let (authority, host) = (format!("{}:{}", self.host, self.port), self.host.trim_matches(['[', ']']));
        let socket = TcpStream::connect((host, self.port))
            .with_context(|| format!("cannot connect to {authority}"))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(SILENCE_LIMIT))?;
        socket.set_write_timeout(Some(SILENCE_LIMIT))?;
        let stream: Box<dyn Stream> = match &self.tls {
            Some(tls) => match tls.connect(host, socket) {
                Ok(stream) => Box::new(stream),
                Err(error) => bail!("no TLS with {authority}: {error}"),
            },
            None => Box::new(socket),
        };
        Ok(Connection { stream: BufReader::new(stream), authority, line: String::new(), body: Vec::new() })
    }

    /// One request on a connection of its own.
    pub fn get(&self, path: &str) -> Result<String> {
        self.connect()?.get(path)
    }
}

fn connector(ca_file: Option<&Path>) -> Result<SslConnector> {
    let mut connector = SslConnector::builder(SslMethod::tls_client())?;
    connector.set_read_ahead(true);
    if let Some(path) = ca_file {
        connector.set_ca_file(path).with_context(|| format!("no certificate in {}", path.display()))?;
    }
    Ok(connector.build())
}

/// The bytes of a whole request, made before the clock starts.
pub struct Request(Vec<u8>);

impl Request {
    pub fn post(connection: &Connection, path: &str, body: &[u8]) -> Self {
        let head = format!(
            "POST {path} HTTP/1.1\r\nhost: {}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n",
            connection.authority,
            body.len()
        );
        Self([head.as_bytes(), body].concat())
    }
}

trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

/// A connection that is kept alive.
pub struct Connection {
    stream: BufReader<Box<dyn Stream>>,
    authority: String,
    line: String,
    /// Never shrinks, so that no reply pays for clearing it.
    body: Vec<u8>,
}

impl Connection {
    pub fn get(&mut self, path: &str) -> Result<String> {
        let request = format!("GET {path} HTTP/1.1\r\nhost: {}\r\n\r\n", self.authority);
        let body = self.send(&Request(request.into())).with_context(|| format!("GET {path}"))?;
        Ok(String::from_utf8_lossy(body).into_owned())
    }

    /// The reply's body, if its status is 200.
    pub fn send(&mut self, request: &Request) -> Result<&[u8]> {
        self.stream.get_mut().write_all(&request.0).context("cannot send the request")?;
        let status = self.read_line()?.split(' ').nth(1).and_then(|code| code.parse::<u16>().ok());
        let status = status.context("the reply is not HTTP")?;
        let mut length = None;
        while let Some((name, value)) = self.read_line()?.split_once(':') {
            if name.eq_ignore_ascii_case("content-length") {
                length = Some(value.trim().parse().context("bad content-length")?);
            }
        }
        let length = match length {
            Some(length) => self.read_body(0, length)?,
            None => self.read_chunks()?,
        };
        let body = &self.body[..length];
        ensure!(status == 200, "status {status}: {:?}", String::from_utf8_lossy(&body[..length.min(300)]));
        Ok(body)
    }

    fn read_line(&mut self) -> Result<&str> {
        self.line.clear();
        let length = self.stream.read_line(&mut self.line).context("cannot read the reply")?;
        ensure!(length > 0, "{} closed the connection", self.authority);
        Ok(self.line.trim_end())
    }

    /// Gives the body's length so far.
    fn read_body(&mut self, start: usize, length: usize) -> Result<usize> {
        let end = start.saturating_add(length);
        ensure!(end <= MOST_REPLY_BYTES, "the reply is larger than 1 GiB");
        if self.body.len() < end {
            self.body.resize(end, 0);
        }
        self.stream.read_exact(&mut self.body[start..end]).context("the reply is cut short")?;
        Ok(end)
    }

    fn read_chunks(&mut self) -> Result<usize> {
        let mut end = 0;
        loop {
            let length = usize::from_str_radix(self.read_line()?, 16).context("bad chunk size")?;
            end = self.read_body(end, length)?;
            // A chunk's line end, or the last one's trailers.
            while !self.read_line()?.is_empty() {}
            if length == 0 {
                return Ok(end);
            }
        }
    }
}
