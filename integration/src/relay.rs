//! A faulty network between one client and the API server.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::control_plane::ControlPlane;
use crate::https::Client;

/// Takes plain HTTP/1.1 on loopback, and passes it to the API server as the administrator.
pub struct Relay {
    kubeconfig: PathBuf,
    fault: watch::Sender<Fault>,
    requests: Requests,
    _listener: JoinSet<()>,
}

type Requests = Arc<Mutex<Vec<String>>>;

#[derive(PartialEq)]
enum Fault {
    None,
    Cut,
    Hold(String),
    /// Holds the watches among this many first requests.
    StallWatches(usize),
}

impl Relay {
    /// Starts a relay with no fault. It stops when it is dropped.
    pub async fn start(plane: &ControlPlane) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let kubeconfig = plane.kubeconfig_through(&format!("http://{}", listener.local_addr()?))?;
        let (server, (fault, faults)) = (plane.admin_client()?, watch::channel(Fault::None));
        let (requests, mut tasks) = (Requests::default(), JoinSet::new());
        let seen = requests.clone();
        tasks.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(carry(client, server.clone(), faults.clone(), seen.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { kubeconfig, fault, requests, _listener: tasks })
    }

    /// A kubeconfig that leads through the relay.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Closes every connection, and each new one.
    pub fn cut(&self) {
        self.fault.send_replace(Fault::Cut);
    }

    /// Delays the answers to requests whose first line contains `text`, running watches included.
    pub fn hold(&self, text: &str) {
        self.fault.send_replace(Fault::Hold(text.into()));
    }

    /// Delays the events of the watches that are running now. Lists, writes and new watches go on.
    pub fn stall_running_watches(&self) {
        self.fault.send_replace(Fault::StallWatches(self.requests().len()));
    }

    /// Ends the fault, and delivers what was held.
    pub fn mend(&self) {
        self.fault.send_replace(Fault::None);
    }

    /// The first line of each request that has reached the API server.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

async fn carry(
    mut client: TcpStream,
    server: Client,
    mut faults: watch::Receiver<Fault>,
    seen: Requests,
) -> Result<()> {
    client.set_nodelay(true)?;
    let mut server = server.tls_stream().await?;
    let (mut upward, mut downward) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    // The latest request on this connection, and its place among those of all connections.
    let (mut request, mut position) = (String::new(), 0);
    loop {
        let is_held = match &*faults.borrow_and_update() {
            Fault::None => false,
            Fault::Cut => return Ok(()),
            Fault::Hold(text) => request.contains(text),
            Fault::StallWatches(count) => position < *count && request.contains("watch=true"),
        };
        tokio::select! {
            biased;
            changed = faults.changed() => changed?,
            read = client.read(&mut upward) => {
                let bytes = &upward[..read?];
                if bytes.is_empty() {
                    return Ok(());
                }
                if let Some(line) = request_line(bytes) {
                    let mut seen = seen.lock().unwrap_or_else(PoisonError::into_inner);
                    position = seen.len();
                    seen.push(line.clone());
                    request = line;
                }
                server.write_all(bytes).await?;
            }
            read = server.read(&mut downward), if !is_held => match read? {
                0 => return Ok(()),
                count => client.write_all(&downward[..count]).await?,
            },
        }
    }
}

/// A client waits for each answer before it asks again, so a request begins a read.
fn request_line(bytes: &[u8]) -> Option<String> {
    let line = str::from_utf8(bytes.split(|&byte| byte == b'\r').next()?).ok()?;
    line.ends_with(" HTTP/1.1").then(|| line.to_owned())
}
