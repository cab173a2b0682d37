//! A second extender, which refuses some of the pods that Headroom has passed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use headroom_integration::{eventually, objects};
use serde_json::{Map, Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

/// It refuses every node to the pods whose names begin with this.
pub const VETOED: &str = "vetoed";

/// It stops with the test's runtime.
pub struct Veto {
    url: String,
    record: Arc<Record>,
}

#[derive(Default)]
struct Record {
    refusals: AtomicUsize,
    /// By the name of each pod that it has refused.
    offered: Mutex<BTreeMap<String, BTreeSet<String>>>,
}

impl Veto {
    pub async fn start() -> Result<Self> {
        Self::of_pods_named(VETOED).await
    }

    pub async fn of_every_pod() -> Result<Self> {
        Self::of_pods_named("").await
    }

    async fn of_pods_named(prefix: &'static str) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let veto = Self { url: format!("http://{}", listener.local_addr()?), record: Arc::default() };
        let record = veto.record.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(answer(socket, prefix, record.clone()));
            }
        });
        Ok(veto)
    }

    /// An entry for a scheduler's `extenders`.
    pub fn extender(&self) -> Value {
        json!({"urlPrefix": self.url, "filterVerb": "filter", "nodeCacheCapable": true})
    }

    /// The nodes that it last refused the pod. None if it was never asked.
    pub fn offered(&self, pod: &str) -> BTreeSet<String> {
        self.record.offered.lock().unwrap().get(pod).cloned().unwrap_or_default()
    }

    /// Waits until it has made `count` more refusals.
    pub async fn until_refused_more(&self, count: usize) -> Result<()> {
        let before = self.record.refusals.load(Ordering::Relaxed);
        eventually(&format!("the second extender refuses {count} more times"), async || {
            let more = self.record.refusals.load(Ordering::Relaxed) - before;
            ensure!(more >= count, "it has {more} times");
            Ok(())
        })
        .await
    }
}

async fn answer(socket: TcpStream, prefix: &str, record: Arc<Record>) -> Result<()> {
    let mut socket = BufReader::new(socket);
    let mut body = Vec::new();
    let mut lines = (&mut socket).lines();
    while let Some(line) = lines.next_line().await?.filter(|line| !line.is_empty()) {
        if let Some(length) = line.strip_prefix("Content-Length: ") {
            body.resize(length.parse()?, 0);
        }
    }
    socket.read_exact(&mut body).await?;
    let request: Value = serde_json::from_slice(&body)?;

    let mut verdict = json!({"NodeNames": request["NodeNames"]});
    let pod = objects::name_of(&request["Pod"]);
    if pod.starts_with(prefix) {
        let nodes: BTreeSet<String> = serde_json::from_value(request["NodeNames"].clone())?;
        record.offered.lock().unwrap().insert(pod.into(), nodes.clone());
        let failed: Map<_, _> = nodes.into_iter().map(|node| (node, json!(VETOED))).collect();
        verdict = json!({"NodeNames": [], "FailedNodes": failed});
        record.refusals.fetch_add(1, Ordering::Relaxed);
    }
    Ok(socket.write_all(format!("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{verdict}").as_bytes()).await?)
}
