//! Blocking requests, for the threads that time them.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use headroom_integration::Client;
use tokio::runtime::{self, Runtime};

use crate::runtime::block_on;

/// One untimed request on a connection of its own. Gives the body, if the status is 200.
pub fn get(server: &Client, path: &str) -> Result<String> {
    block_on(server.get(path))?.ok().with_context(|| format!("GET {path}"))
}

/// A whole request, made before the clock starts.
pub struct Request(http::Request<Bytes>);

/// One connection that is kept alive.
pub struct Connection {
    http: headroom_integration::Connection,
    /// Runs on the calling thread. A shared runtime would add a hand-off between threads to each timing.
    runtime: Runtime,
}

impl Connection {
    pub fn open(server: &Client) -> Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { http: runtime.block_on(server.connect())?, runtime })
    }

    pub fn prepare_get(&self, path: &str) -> Result<Request> {
        Ok(Request(self.http.request("GET", path).body(Bytes::new())?))
    }

    pub fn prepare_post(&self, path: &str, json: impl Into<Bytes>) -> Result<Request> {
        let head = self.http.request("POST", path).header("content-type", "application/json");
        Ok(Request(head.body(json.into())?))
    }

    /// The reply's body, if its status is 200.
    pub fn send(&mut self, request: Request) -> Result<Bytes> {
        let (head, body) = self.runtime.block_on(self.http.exchange(request.0))?.into_parts();
        let status = head.status.as_u16();
        ensure!(
            status == 200,
            "status {status}: {:?}",
            String::from_utf8_lossy(&body[..body.len().min(300)])
        );
        Ok(body)
    }
}
