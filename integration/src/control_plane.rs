//! A real etcd and kube-apiserver on loopback.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, anyhow, ensure};
use openssl::base64::encode_block;
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell};

use crate::cluster::Cluster;
use crate::https::Client;
use crate::pki::{Authority, Identity};
use crate::ports::free_port;
use crate::process::{Process, Scratch, Signal};
use crate::programs::program;
use crate::{definitions, objects};

const SERVICE_ACCOUNTS: &str = "system:serviceaccounts";
/// The address of the Service `kubernetes`, by which pods call the API server.
const SERVICE_ADDRESS: &str = "10.96.0.1";
/// Each of these plugins waits for a controller.
const WITHOUT_CONTROLLERS: &str =
    "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection";

/// A control plane with the storage CRDs, no kubelet and no controller-manager.
///
/// It is tied to no async runtime, so tests with a runtime each can share one.
pub struct ControlPlane {
    api_server: Mutex<Option<Process>>,
    etcd: Mutex<Process>,
    etcd_url: String,
    port: u16,
    more_flags: Vec<String>,
    authority: Authority,
    admin: Identity,
    kubeconfig: PathBuf,
    scratch: Scratch,
}

impl ControlPlane {
    /// This process's common control plane, started on first use.
    pub async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<Result<ControlPlane>> = OnceCell::const_new();
        SHARED.get_or_init(Self::start).await.as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    /// Starts a control plane of the caller's own, with the storage CRDs.
    pub async fn start() -> Result<Self> {
        Self::start_with(Vec::new()).await
    }

    /// As [`ControlPlane::start`], with more flags for the API server.
    #[doc(hidden)]
    pub async fn start_with(mut more_flags: Vec<String>) -> Result<Self> {
        more_flags.push(WITHOUT_CONTROLLERS.into());
        let plane = Self::launch(more_flags).await?;
        plane.cluster().await?.install(&definitions::for_tests()?).await?;
        Ok(plane)
    }

    /// Starts a control plane with no CRDs.
    pub async fn start_bare() -> Result<Self> {
        Self::launch(vec![WITHOUT_CONTROLLERS.into()]).await
    }

    pub(crate) async fn launch(more_flags: Vec<String>) -> Result<Self> {
        let scratch = Scratch::new()?;
        let authority = Authority::new()?;
        let identity =
            authority.issue("localhost", None, &["localhost", "127.0.0.1", "::1", SERVICE_ADDRESS])?;
        authority.write_secret(&identity, scratch.path())?;
        let etcd_url = format!("http://127.0.0.1:{}", free_port()?);
        let mut plane = Self {
            api_server: Mutex::new(None),
            etcd: Mutex::new(spawn_etcd(&etcd_url, scratch.path())?),
            etcd_url,
            port: free_port()?,
            more_flags,
            admin: authority.issue("admin", Some("system:masters"), &[])?,
            authority,
            kubeconfig: PathBuf::new(),
            scratch,
        };
        plane.kubeconfig = plane.write_kubeconfig(&plane.admin, "default", &plane.url())?;
        plane.start_api_server().await?;
        Ok(plane)
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The API server's address, such as `https://127.0.0.1:12345`.
    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// The authority of the API server's certificate, as PEM.
    pub fn ca_file(&self) -> PathBuf {
        self.scratch.path().join("ca.crt")
    }

    /// The audit log: a line of JSON for each request of a service account.
    pub fn audit_log(&self) -> PathBuf {
        self.scratch.path().join("audit.log")
    }

    /// etcd's client address. It takes plain HTTP from anyone on loopback.
    pub fn etcd_url(&self) -> &str {
        &self.etcd_url
    }

    /// A new administrator's client, for the current async runtime.
    pub async fn cluster(&self) -> Result<Cluster> {
        Cluster::connect(&self.kubeconfig).await
    }

    /// A command for `kubectl` or `helm` that is aimed at this control plane.
    pub fn command(&self, name: &str) -> Result<Command> {
        let mut command = Command::new(program(name)?);
        command.env("KUBECONFIG", &self.kubeconfig).env("KUBECACHEDIR", self.scratch.path().join("cache"));
        Ok(command)
    }

    /// A kubeconfig of `user`, who has only what RBAC objects grant.
    /// A service account is the user `system:serviceaccount:NAMESPACE:NAME`.
    pub fn kubeconfig_of(&self, user: &str, namespace: &str) -> Result<PathBuf> {
        let group = user.starts_with("system:serviceaccount:").then_some(SERVICE_ACCOUNTS);
        self.write_kubeconfig(&self.authority.issue(user, group, &[])?, namespace, &self.url())
    }

    pub(crate) fn kubeconfig_through(&self, url: &str) -> Result<PathBuf> {
        self.write_kubeconfig(&self.admin, "default", url)
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    /// A kubeconfig for a user of another machine, to whom the API server is at `url`.
    pub(crate) fn kubeconfig_at(&self, url: &str, user: &str, group: Option<&str>) -> Result<String> {
        let file = self.write_kubeconfig(&self.authority.issue(user, group, &[])?, "default", url)?;
        let mut config: Value = serde_json::from_slice(&std::fs::read(file)?)?;
        config["clusters"][0]["cluster"]["tls-server-name"] = json!("localhost");
        Ok(config.to_string())
    }

    pub(crate) fn admin_client(&self) -> Result<Client> {
        Client::tls(self.port, &self.authority, Some(&self.admin))
    }

    /// A kubeconfig of a new user who has the RBAC `rules` in the whole cluster.
    /// They are in the ClusterRole that is named after the user.
    pub async fn restricted_user(&self, user: &str, namespace: &str, rules: &[Value]) -> Result<PathBuf> {
        let cluster = self.cluster().await?;
        cluster.create(&objects::cluster_role(user, rules)).await?;
        cluster.create(&objects::cluster_role_binding(user, user)).await?;
        self.kubeconfig_of(user, namespace)
    }

    /// Kills the API server. etcd keeps the data.
    pub async fn stop_api_server(&self) {
        self.api_server.lock().await.take();
    }

    /// Starts the API server on its old port, and waits until it is ready.
    pub async fn start_api_server(&self) -> Result<()> {
        let mut slot = self.api_server.lock().await;
        ensure!(slot.is_none(), "the API server is running");
        let server = self.spawn_api_server()?;
        let client = self.admin_client()?;
        let ready = async || {
            self.etcd.lock().await.ensure_running()?;
            client.get("/readyz").await?.ok()?;
            client.get("/api/v1/namespaces/default").await?.ok()
        };
        server.until("the API server is ready", ready).await?;
        *slot = Some(server);
        Ok(())
    }

    /// Copies etcd's data as it is now, for [`ControlPlane::restore_etcd`].
    pub async fn back_up_etcd(&self) -> Result<()> {
        let etcd = self.etcd.lock().await;
        etcd.signal(Signal::Stop)?;
        let copy =
            Command::new("cp").args(["-a", "etcd", "etcd-backup"]).current_dir(self.scratch.path()).status();
        etcd.signal(Signal::Continue)?;
        ensure!(copy?.success(), "cannot copy etcd's data");
        Ok(())
    }

    /// Puts the backup in the place of etcd's data, so that versions go back. The API server must be stopped.
    pub async fn restore_etcd(&self) -> Result<()> {
        ensure!(self.api_server.lock().await.is_none(), "the API server is running");
        let (mut etcd, folder) = (self.etcd.lock().await, self.scratch.path());
        etcd.signal(Signal::Kill)?;
        etcd.exited().await?;
        std::fs::remove_dir_all(folder.join("etcd"))?;
        std::fs::rename(folder.join("etcd-backup"), folder.join("etcd"))?;
        *etcd = spawn_etcd(&self.etcd_url, folder)?;
        Ok(())
    }

    fn spawn_api_server(&self) -> Result<Process> {
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived"],
            "rules": [{"level": "Metadata", "userGroups": [SERVICE_ACCOUNTS]}],
        });
        self.scratch.write("audit-policy.json", policy.to_string())?;
        let mut command = Command::new(program("kube-apiserver")?);
        command.current_dir(self.scratch.path()).args([
            &format!("--etcd-servers={}", self.etcd_url),
            &format!("--secure-port={}", self.port),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--client-ca-file=ca.crt",
            "--authorization-mode=RBAC",
            "--service-account-key-file=tls.crt",
            "--service-account-signing-key-file=tls.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--audit-policy-file=audit-policy.json",
            "--audit-log-path=audit.log",
            "--allow-privileged=true",
            "--enable-priority-and-fairness=false",
        ]);
        command.args(&self.more_flags);
        Process::spawn(&mut command, &self.scratch.path().join("kube-apiserver.log"))
    }

    fn write_kubeconfig(&self, user: &Identity, namespace: &str, url: &str) -> Result<PathBuf> {
        static WRITTEN: AtomicUsize = AtomicUsize::new(0);
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "contexts": [{
                "name": "sandbox",
                "context": {"cluster": "sandbox", "user": "sandbox", "namespace": namespace},
            }],
            "clusters": [{"name": "sandbox", "cluster": {
                "server": url,
                "certificate-authority-data": encode_block(self.authority.certificate_pem()?.as_bytes()),
            }}],
            "users": [{"name": "sandbox", "user": {
                "client-certificate-data": encode_block(user.certificate_pem()?.as_bytes()),
                "client-key-data": encode_block(user.key_pem()?.as_bytes()),
            }}],
        });
        let name = format!("kubeconfig-{}", WRITTEN.fetch_add(1, Ordering::Relaxed));
        self.scratch.write(&name, config.to_string())
    }
}

fn spawn_etcd(client_url: &str, folder: &Path) -> Result<Process> {
    let peer_url = format!("http://127.0.0.1:{}", free_port()?);
    let mut command = Command::new(program("etcd")?);
    command.current_dir(folder).args([
        "--data-dir=etcd",
        "--unsafe-no-fsync",
        "--quota-backend-bytes=8589934592",
        &format!("--listen-client-urls={client_url}"),
        &format!("--advertise-client-urls={client_url}"),
        &format!("--listen-peer-urls={peer_url}"),
        &format!("--initial-advertise-peer-urls={peer_url}"),
        &format!("--initial-cluster=default={peer_url}"),
    ]);
    Process::spawn(&mut command, &folder.join("etcd.log"))
}
