//! An API server on loopback whose streams the test writes by hand.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use headroom_integration::Scratch;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

pub struct Mock {
    pub url: String,
    pub kubeconfig: PathBuf,
    requests: mpsc::UnboundedReceiver<Exchange>,
    waiting: Vec<Exchange>,
    _tasks: JoinSet<Result<()>>,
    _scratch: Scratch,
}

/// A request that awaits its answer. Dropping it ends the answer.
pub struct Exchange {
    pub target: String,
    stream: TcpStream,
}

impl Mock {
    /// `fixed` gives the body for a target that needs no attention from the test.
    pub async fn start(fixed: impl Fn(&str) -> Option<String> + Send + 'static) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (url, scratch) = (format!("http://{}", listener.local_addr()?), Scratch::new()?);
        let config = json!({
            "current-context": "mock",
            "contexts": [{"name": "mock", "context": {"cluster": "mock", "namespace": "shop"}}],
            "clusters": [{"name": "mock", "cluster": {"server": url}}],
        });
        let kubeconfig = scratch.write("kubeconfig", config.to_string())?;
        let (sender, requests) = mpsc::unbounded_channel();
        let mut tasks = JoinSet::new();
        tasks.spawn(async move {
            loop {
                let mut exchange = Exchange::read(listener.accept().await?.0).await?;
                match (exchange.target == "/version").then(version).or_else(|| fixed(&exchange.target)) {
                    Some(body) => exchange.answer(200, &body).await?,
                    None => sender.send(exchange)?,
                }
            }
        });
        Ok(Self { url, kubeconfig, requests, waiting: Vec::new(), _tasks: tasks, _scratch: scratch })
    }

    /// The next request whose target contains `part`.
    pub async fn next(&mut self, part: &str) -> Result<Exchange> {
        loop {
            if let Some(index) = self.waiting.iter().position(|exchange| exchange.target.contains(part)) {
                return Ok(self.waiting.remove(index));
            }
            let request = tokio::time::timeout(Duration::from_secs(60), self.requests.recv()).await;
            self.waiting.push(request.ok().flatten().with_context(|| format!("no request for {part}"))?);
        }
    }
}

impl Exchange {
    async fn read(mut stream: TcpStream) -> Result<Self> {
        let mut lines = BufReader::new(&mut stream).lines();
        let target =
            lines.next_line().await?.unwrap_or_default().split(' ').nth(1).unwrap_or_default().into();
        while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
        Ok(Self { target, stream })
    }

    pub async fn answer(&mut self, status: u16, body: &str) -> Result<()> {
        self.send(&format!("HTTP/1.1 {status} Mock\r\nconnection: close\r\n\r\n{body}")).await
    }

    /// Continues the answer.
    pub async fn send(&mut self, text: &str) -> Result<()> {
        Ok(self.stream.write_all(text.as_bytes()).await?)
    }
}

fn version() -> String {
    json!({"major": "1", "minor": "34"}).to_string()
}
