//! One test's corner of a control plane.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::control_plane::ControlPlane;
use crate::objects::{self, With, name_of};
use crate::scheduler::Scheduler;
use crate::service::{Headroom, Launch};
use crate::wait::within;

const SCENE_LABEL: &str = "sandbox.headroom.dev/scene";

/// A namespace, a scheduler name, a node label and a name prefix, which all keep tests apart.
pub struct Scene<'plane> {
    /// The control plane, which other scenes may be using too.
    pub plane: &'plane ControlPlane,
    /// The administrator's client.
    pub cluster: Cluster,
    /// Also the scene's namespace, its scheduler's name and the name of its first class.
    pub name: String,
}

impl<'plane> Scene<'plane> {
    /// A scene on the shared control plane. `name` must be unique among the tests.
    pub async fn shared(name: &str) -> Result<Self> {
        Self::on(ControlPlane::shared().await?, name).await
    }

    /// A scene on a given control plane, for a test that stops it or needs it quiet.
    pub async fn on(plane: &'plane ControlPlane, name: &str) -> Result<Self> {
        let cluster = plane.cluster().await?;
        cluster.create(&objects::namespace(name)).await?;
        Ok(Self { plane, cluster, name: name.into() })
    }

    /// A name for a cluster-scoped object.
    pub fn named(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.name)
    }

    /// Creates the nodes `SCENE-n0`, `SCENE-n1`, ... and returns their names.
    pub async fn add_nodes(&self, count: usize) -> Result<Vec<String>> {
        let names: Vec<_> = (0..count).map(|index| self.named(&format!("n{index}"))).collect();
        let label = json!({"metadata": {"labels": {SCENE_LABEL: self.name}}});
        self.cluster.create_all(names.iter().map(|name| objects::node(name).with(label.clone()))).await?;
        Ok(names)
    }

    /// Creates a node for each size, an empty group named like the node, and the scene's class.
    pub async fn add_groups(&self, sizes: &[i64]) -> Result<Vec<String>> {
        let nodes = self.add_nodes(sizes.len()).await?;
        let groups = nodes.iter().zip(sizes).map(|(node, &bytes)| objects::group(node, node, bytes, bytes));
        self.cluster.create_all(groups.chain([objects::local_class(&self.name, &nodes)])).await?;
        Ok(nodes)
    }

    /// Builds a claim of the scene's class.
    pub fn claim(&self, name: &str, bytes: i64) -> Value {
        objects::claim(&self.name, name, &self.name, bytes)
    }

    /// Builds a pod for the scene's scheduler and nodes.
    pub fn pod(&self, name: &str, claims: &[&str]) -> Value {
        let placement = json!({"schedulerName": self.name, "nodeSelector": {SCENE_LABEL: self.name}});
        objects::pod(&self.name, name, claims).with(json!({"spec": placement}))
    }

    /// Creates `count` claims `PREFIX-0`, `PREFIX-1`, ..., and then at once a pod named like each.
    pub async fn add_pods(&self, prefix: &str, count: usize, bytes: i64) -> Result<()> {
        let names: Vec<_> = (0..count).map(|index| format!("{prefix}-{index}")).collect();
        self.cluster.create_all(names.iter().map(|name| self.claim(name, bytes))).await?;
        self.cluster.create_all(names.iter().map(|name| self.pod(name, &[name]))).await?;
        Ok(())
    }

    /// A Headroom with the administrator's rights, which keeps its own objects in the scene.
    pub fn headroom(&self) -> Launch {
        self.headroom_as(self.plane.kubeconfig())
    }

    /// The same with another kubeconfig, such as a restricted user's or a relay's.
    pub fn headroom_as(&self, kubeconfig: impl Into<PathBuf>) -> Launch {
        Headroom::on_cluster(kubeconfig).config(json!({"namespace": self.name}))
    }

    /// Starts the scene's scheduler with one extender, such as `headroom.extender()`.
    pub async fn scheduler(&self, extender: Value) -> Result<Scheduler> {
        Scheduler::start(self.plane, &self.name, json!({"extenders": [extender]})).await
    }

    /// The node of each pod that has one.
    pub async fn placements(&self) -> Result<BTreeMap<String, String>> {
        let pods = self.cluster.list("v1", "Pod", Some(&self.name)).await?;
        let placement =
            |pod: &Value| Some((name_of(pod).to_owned(), pod["spec"]["nodeName"].as_str()?.to_owned()));
        Ok(pods.iter().filter_map(placement).collect())
    }

    /// Waits until at least `count` pods have a node.
    pub async fn until_placed(&self, count: usize) -> Result<BTreeMap<String, String>> {
        // Well under the five minutes after which kube-scheduler retries a pod of its own accord.
        within(Duration::from_secs(150), &format!("{count} pods are placed"), async || {
            let placements = self.placements().await?;
            ensure!(placements.len() >= count, "{} are", placements.len());
            Ok(placements)
        })
        .await
    }

    /// The pod and the message of each FailedScheduling event.
    pub async fn scheduling_failures(&self) -> Result<Vec<(String, String)>> {
        let events = self.cluster.list("v1", "Event", Some(&self.name)).await?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let failures = events.iter().filter(|event| event["reason"] == "FailedScheduling");
        Ok(failures.map(|event| (text(&event["involvedObject"]["name"]), text(&event["message"]))).collect())
    }

    /// Waits for a FailedScheduling event of `pod` that contains `text`, and returns its message.
    pub async fn until_refused(&self, pod: &str, text: &str) -> Result<String> {
        crate::wait::eventually(&format!("{pod} is refused with {text:?}"), async || {
            let failures = self.scheduling_failures().await?;
            let found = failures.iter().find(|(name, message)| name == pod && message.contains(text));
            found
                .map(|(_, message)| message.clone())
                .ok_or_else(|| anyhow::anyhow!("the events: {failures:?}"))
        })
        .await
    }
}
