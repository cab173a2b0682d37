//! One Helm release, in a namespace of its own.

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use headroom_integration::*;
use serde_json::{Value, json};

use super::json::{items, text};
use super::kubelet::{Namespace, Pod};

/// The release's name, and so that of its Service.
pub const NAME: &str = "headroom";

pub fn chart_path() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../chart")
}

/// For a release on the shared control plane, where the webhook would judge every other test's claims.
pub fn without_guard(values: Value) -> Value {
    values.with(json!({"guard": {"enabled": false}}))
}

/// The objects of `helm template`, or its complaint.
pub fn render(values: Value) -> Result<Vec<Value>> {
    render_with(values, &[])
}

pub fn render_with(values: Value, flags: &[&str]) -> Result<Vec<Value>> {
    let scratch = Scratch::new()?;
    let mut helm = Command::new(program("helm")?);
    helm.env("KUBECONFIG", "/dev/null").args(["template", NAME]).arg(chart_path()).args(flags);
    let output = helm.arg("--values").arg(scratch.write("values.json", values.to_string())?).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    definitions::parse_yaml(&String::from_utf8(output.stdout)?)
}

pub struct Release<'plane> {
    pub plane: &'plane ControlPlane,
    pub cluster: Cluster,
    pub namespace: String,
}

impl<'plane> Release<'plane> {
    /// Creates the namespace, which admits only pods of the strictest Pod Security level.
    pub async fn prepare(scene: &Scene<'plane>) -> Result<Self> {
        let namespace = scene.named("system");
        let restricted =
            json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
        scene.cluster.create(&objects::namespace(&namespace).with(restricted)).await?;
        Ok(Self { plane: scene.plane, cluster: scene.cluster.clone(), namespace })
    }

    /// Installs or upgrades, and returns what Helm printed.
    pub async fn deploy(&self, values: Value) -> Result<String> {
        let scratch = Scratch::new()?;
        let (chart, values) = (chart_path(), scratch.write("values.json", values.to_string())?);
        self.helm(&["upgrade", "--install", NAME, &chart.to_string_lossy(), "-f", &values.to_string_lossy()])
            .await
    }

    /// Runs Helm, and meanwhile each Job and test pod that it waits for.
    pub async fn helm(&self, args: &[&str]) -> Result<String> {
        let scratch = Scratch::new()?;
        let mut command = self.plane.command("helm")?;
        let helm =
            Process::spawn(command.args(args).args(["-n", &self.namespace]), &scratch.path().join("log"))?;
        let mut finished = HashSet::new();
        // Helm's own timeout ends this loop.
        let status = loop {
            if let Some(status) = helm.exit_status() {
                break status;
            }
            for job in self.cluster.list("batch/v1", "Job", Some(&self.namespace)).await? {
                if finished.insert(text(&job["metadata"]["uid"]).to_owned()) {
                    self.run_job(&job["spec"]).await?;
                    self.cluster.patch_status(&job, completed()).await?;
                }
            }
            for pod in self.cluster.list("v1", "Pod", Some(&self.namespace)).await? {
                let is_test = pod["metadata"]["annotations"]["helm.sh/hook"] == "test";
                if is_test && pod["status"]["phase"] == "Pending" {
                    self.run_test(&pod).await?;
                }
            }
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        };
        ensure!(status.success(), "helm {args:?} failed:\n{}", helm.output());
        Ok(helm.output())
    }

    /// Runs a Job's pod, again if it fails as the Job controller would, and returns its output.
    pub async fn run_job(&self, job_spec: &Value) -> Result<String> {
        eventually("the Job succeeds", async || {
            let pod = Pod::start(&self.home(), &job_spec["template"], &[]).await?;
            ensure!(pod.process.exited().await?.success(), "{}", pod.process.output());
            Ok(pod.process.output())
        })
        .await
    }

    async fn run_test(&self, pod: &Value) -> Result<()> {
        let running = Pod::start(&self.home(), pod, &[]).await?;
        let phase = if running.process.exited().await?.success() { "Succeeded" } else { "Failed" };
        self.cluster.patch_status(pod, json!({"phase": phase})).await.map(drop)
    }

    /// Runs the renewal CronJob once.
    pub async fn renew(&self) -> Result<String> {
        let cron_job = self.get("batch/v1", "CronJob", &format!("{NAME}-certs")).await?;
        self.run_job(&cron_job["spec"]["jobTemplate"]["spec"]).await
    }

    /// Starts a replica of the service, and returns it once ready, with the port that the Service leads to.
    pub async fn start_replica(&self) -> Result<(Pod, u16)> {
        let template = &self.get("apps/v1", "Deployment", NAME).await?["spec"]["template"];
        let service = &self.get("v1", "Service", NAME).await?["spec"];
        let labels = &template["metadata"]["labels"];
        ensure!(
            labels.clone().with(service["selector"].clone()) == *labels,
            "the Service selects other pods"
        );
        let api = items(&service["ports"]).find(|port| port["port"] == 8099).context("no port 8099")?;
        let pod = Pod::start(&self.home(), template, &[]).await?;
        pod.until_probes_pass().await?;
        let port = pod.port(text(&api["targetPort"]))?;
        Ok((pod, port))
    }

    pub async fn get(&self, api_version: &str, kind: &str, name: &str) -> Result<Value> {
        self.home().get(api_version, kind, name).await
    }

    /// Where the release's pods run.
    pub fn home(&self) -> Namespace<'_> {
        Namespace { plane: self.plane, cluster: &self.cluster, name: &self.namespace }
    }

    /// The audit records of a service account's requests for resources.
    pub fn requests_of(&self, account: &str) -> Result<Vec<Value>> {
        let user = format!("system:serviceaccount:{}:{account}", self.namespace);
        let log = std::fs::read_to_string(self.plane.audit_log())?;
        let records = log
            .lines()
            .filter(|line| line.contains(&user))
            .filter_map(|line| serde_json::from_str(line).ok());
        Ok(records
            .filter(|it: &Value| it["user"]["username"] == user && it["objectRef"].is_object())
            .collect())
    }

    /// Fails if the account was refused anything, even something that its program can do without.
    pub fn ensure_never_forbidden(&self, account: &str) -> Result<()> {
        let requests = self.requests_of(account)?;
        ensure!(!requests.is_empty(), "the audit log has no request of {account}");
        let refused = requests.iter().filter(|request| request["responseStatus"]["code"] == 403);
        let refused: HashSet<_> =
            refused.map(|request| text(&request["responseStatus"]["message"])).collect();
        ensure!(refused.is_empty(), "the chart grants too little: {refused:#?}");
        Ok(())
    }
}

fn completed() -> Value {
    let time = "2026-01-01T00:00:00Z";
    let conditions = ["SuccessCriteriaMet", "Complete"].map(|kind| json!({"type": kind, "status": "True"}));
    json!({"startTime": time, "completionTime": time, "succeeded": 1, "conditions": conditions})
}
