//! Carries the API server's proxy to a pod, as Konnectivity does in a managed cluster.
//!
//! The API server refuses to proxy to loopback. So the pod gets an address that is kept for documentation, the API
//! server sends `CONNECT` for it to this socket, and the socket leads to the pod's port on loopback.

use anyhow::{Context, Result};
use headroom_integration::*;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio::task::JoinSet;

use super::json::text;
use super::kubelet::Pod;
use super::release::{NAME, Release};

const POD_ADDRESS: &str = "192.0.2.1";

pub struct Tunnel {
    /// For the API server.
    pub flag: String,
    _listener: JoinSet<()>,
    _scratch: Scratch,
}

impl Tunnel {
    pub fn start() -> Result<Self> {
        let scratch = Scratch::new()?;
        let socket = scratch.path().join("socket");
        let connection = json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": socket}}});
        let config = json!({
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": connection}],
        });
        let flag = format!(
            "--egress-selector-config-file={}",
            scratch.write("config", config.to_string())?.display()
        );
        let (listener, mut tasks) = (UnixListener::bind(&socket)?, JoinSet::new());
        tasks.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((caller, _)) = listener.accept().await {
                connections.spawn(carry(caller));
            }
        });
        Ok(Self { flag, _listener: tasks, _scratch: scratch })
    }
}

/// Gives the Service no endpoint, as the endpoint controllers do while no pod is ready.
pub async fn publish_no_pod(release: &Release<'_>) -> Result<()> {
    for object in endpoint_objects(release) {
        if release.cluster.find(&object).await?.is_some() {
            release.cluster.delete(&object).await?;
        }
        release.cluster.create(&object).await?;
    }
    Ok(())
}

/// Shows the replica as a running pod and as the Service's endpoint, as a kubelet and the endpoint controllers would.
pub async fn publish_replica(release: &Release<'_>, replica: &Pod) -> Result<()> {
    let (cluster, namespace) = (&release.cluster, &release.namespace);
    let mut template = release.get("apps/v1", "Deployment", NAME).await?["spec"]["template"].take();
    for port in template["spec"]["containers"][0]["ports"].as_array_mut().context("no ports")? {
        port["containerPort"] = replica.port(text(&port["name"]))?.into();
    }
    let pod = objects::namespaced("v1", "Pod", namespace, "replica").with(template);
    if cluster.find(&pod).await?.is_some() {
        cluster.delete(&pod).await?;
    }
    let container = json!({"name": "headroom", "state": {"running": {}}, "ready": true, "restartCount": 0, "image": "", "imageID": ""});
    let status =
        json!({"podIP": POD_ADDRESS, "podIPs": [{"ip": POD_ADDRESS}], "containerStatuses": [container]});
    cluster.create(&pod.with(json!({"spec": {"nodeName": "elsewhere"}, "status": status}))).await?;
    publish_no_pod(release).await?;
    let port = replica.port("https")?;
    let target = json!({"kind": "Pod", "namespace": namespace, "name": "replica"});
    let ports = json!([{"name": "https", "port": port}]);
    let [endpoints, slice] = endpoint_objects(release);
    let subset = json!({"addresses": [{"ip": POD_ADDRESS, "targetRef": target}], "ports": ports});
    cluster.patch(&endpoints, json!({"subsets": [subset]})).await?;
    let endpoint = json!({"addresses": [POD_ADDRESS], "targetRef": target});
    cluster.patch(&slice, json!({"endpoints": [endpoint], "ports": ports})).await.map(drop)
}

/// Which of the two the proxy reads depends on the API server's version.
fn endpoint_objects(release: &Release<'_>) -> [Value; 2] {
    let slice = json!({"metadata": {"labels": {"kubernetes.io/service-name": NAME}}, "addressType": "IPv4"});
    [
        objects::namespaced("v1", "Endpoints", &release.namespace, NAME),
        objects::namespaced("discovery.k8s.io/v1", "EndpointSlice", &release.namespace, NAME).with(slice),
    ]
}

async fn carry(caller: UnixStream) -> Result<()> {
    let mut caller = BufReader::new(caller);
    let mut lines = (&mut caller).lines();
    let request = lines.next_line().await?.context("no request")?;
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    // The webhooks' calls come this way too, for the port of a `ServiceProxy`.
    let target =
        [POD_ADDRESS, "127.0.0.1"].iter().find_map(|host| request.strip_prefix(&format!("CONNECT {host}:")));
    let target = target.context("not for the pod")?;
    let port: u16 = target.split(' ').next().unwrap_or_default().parse()?;
    let mut pod = TcpStream::connect(("127.0.0.1", port)).await?;
    caller.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    tokio::io::copy_bidirectional(&mut caller, &mut pod).await?;
    Ok(())
}
