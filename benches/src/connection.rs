//! Blocking requests, for the threads that time them.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use headroom_integration::Client;
use tokio::runtime::{self, Runtime};

use crate::http2::Http2;
use crate::runtime::block_on;

/// One untimed request on a connection of its own. Gives the body, if the status is 200.
pub fn get(server: &Client, path: &str) -> Result<String> {
    block_on(server.get(path))?.ok().with_context(|| format!("GET {path}"))
}

/// Far past any deadline of Headroom's.
const REQUEST_LIMIT: Duration = Duration::from_secs(30);

/// One connection that is kept alive. Like kube-scheduler's, it speaks HTTP/2 if the server offers that.
pub struct Connection {
    protocol: Protocol,
    /// Runs on the calling thread. A shared runtime would add a hand-off between threads to each timing.
    runtime: Runtime,
}

enum Protocol {
    Http1(headroom_integration::Connection),
    Http2(Http2),
}

impl Connection {
    pub fn open(server: &Client) -> Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let protocol = match runtime.block_on(server.http2_stream())? {
            Some(stream) => Protocol::Http2(runtime.block_on(Http2::over(stream, server.authority()))?),
            None => Protocol::Http1(runtime.block_on(server.connect())?),
        };
        Ok(Self { protocol, runtime })
    }

    pub fn is_http2(&self) -> bool {
        matches!(self.protocol, Protocol::Http2(_))
    }

    /// The reply's body, if its status is 200.
    pub fn get(&mut self, path: &str) -> Result<Bytes> {
        self.send(path, None)
    }

    /// The reply's body, if its status is 200.
    pub fn post(&mut self, path: &str, json: impl Into<Bytes>) -> Result<Bytes> {
        self.send(path, Some(json.into()))
    }

    fn send(&mut self, path: &str, json: Option<Bytes>) -> Result<Bytes> {
        let exchange =
            async { tokio::time::timeout(REQUEST_LIMIT, self.protocol.exchange(path, json)).await };
        let (status, body) = self.runtime.block_on(exchange).context("the request hangs")??;
        ensure!(
            status == 200,
            "status {status}: {:?}",
            String::from_utf8_lossy(&body[..body.len().min(300)])
        );
        Ok(body)
    }
}

impl Protocol {
    async fn exchange(&mut self, path: &str, json: Option<Bytes>) -> Result<(u16, Bytes)> {
        match self {
            Self::Http2(http) => http.exchange(path, json).await,
            Self::Http1(http) => {
                let head = http.request(if json.is_some() { "POST" } else { "GET" }, path);
                let request =
                    head.header("content-type", "application/json").body(json.unwrap_or_default())?;
                let (head, body) = http.exchange(request).await?.into_parts();
                Ok((head.status.as_u16(), body))
            }
        }
    }
}
