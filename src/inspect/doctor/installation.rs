//! What all checks share: the release's config, how it is wired to a scheduler, and what its replicas say.

use anyhow::{Context, Result, anyhow};
use futures::future::join_all;
use headroom_actors::Mode;
use headroom_cluster::adoption::DEFAULT_SCHEDULER;
use headroom_cluster::text::from_yaml_documents;
use headroom_web::checkup::Checkup;
use http::StatusCode;
use jiff::Timestamp;
use serde_json::Value;

use super::api::{Api, Refusal, condition, items, name_of, text, time};
use super::finding::{Finding, Unread};
use crate::config::Config;
use crate::inspect::release::{CONFIG_KEY, Name, VERSION_LABEL};

const OPEN_THE_WAY: &str =
    "A firewall or networkPolicy.metricsFrom must let the API server reach the pods' port 8081.";

pub struct Installation {
    pub name: Name,
    pub version: String,
    pub config: Config,
    pub wiring: Wiring,
    pub replicas: Vec<Replica>,
    /// The labels of the service's pods, as a selector.
    selector: String,
}

/// The chart's `scheduler.mode`.
pub enum Wiring {
    /// With its KubeSchedulerConfiguration.
    Bundled(Value),
    /// With the KubeSchedulerWebhookConfiguration.
    Deckhouse(Value),
    External,
}

/// A pod of the service that has not ended and is not being deleted.
pub struct Replica {
    pub pod: Value,
    /// `None` if the pod is not running.
    pub checkup: Option<Result<Checkup, Unread>>,
}

impl Installation {
    /// `None` if there is no such release.
    pub async fn read(api: &Api, name: Name) -> Result<Option<Self>> {
        let get = async |path: String| api.get::<Value>(&path).await.map_err(|it| anyhow!(it.message));
        let Some(service) = get(path_in(&name, "/api/v1", "services", "")).await? else { return Ok(None) };
        let map = get(path_in(&name, "/api/v1", "configmaps", "")).await?;
        let Some(map) = map else { return Ok(None) };
        let config = Config::from_text(text(&map["data"][CONFIG_KEY]));

        let bundled = get(path_in(&name, "/api/v1", "configmaps", "-scheduler")).await?;
        let wiring = match bundled {
            Some(map) => {
                let documents =
                    from_yaml_documents(text(&map["data"][CONFIG_KEY])).map_err(anyhow::Error::msg);
                Wiring::Bundled(
                    documents.context("the bundled scheduler's config")?.pop().unwrap_or_default(),
                )
            }
            None => {
                let kind = "/apis/deckhouse.io/v1alpha1/kubeschedulerwebhookconfigurations";
                get(format!("{kind}/{}", cluster_name(&name)))
                    .await?
                    .map_or(Wiring::External, Wiring::Deckhouse)
            }
        };
        let labels = service["spec"]["selector"].as_object().into_iter().flatten();
        let mut installation = Self {
            version: text(&map["metadata"]["labels"][VERSION_LABEL]).into(),
            config: config.with_context(|| format!("the {CONFIG_KEY} of ConfigMap {name}"))?,
            wiring,
            replicas: Vec::new(),
            selector: labels
                .map(|(key, value)| format!("{key}={}", text(value)))
                .collect::<Vec<_>>()
                .join(","),
            name,
        };
        installation.read_replicas(api).await?;
        Ok(Some(installation))
    }

    pub async fn read_replicas(&mut self, api: &Api) -> Result<()> {
        self.replicas = self.ask_replicas(api).await.map_err(|it| anyhow!(it.message))?;
        Ok(())
    }

    /// Asks each pod by itself, since the Service leads to none that is not ready, and to only one of the others.
    pub async fn ask_replicas(&self, api: &Api) -> Result<Vec<Replica>, Refusal> {
        let pods = format!("/api/v1/namespaces/{}/pods", self.name.namespace);
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair("labelSelector", &self.selector)
            .finish();
        let list = api.get::<Value>(&format!("{pods}?{query}")).await?.unwrap_or_default();
        // An evicted pod lingers, though it has been replaced.
        let has_ended = |pod: &Value| ["Failed", "Succeeded"].contains(&text(&pod["status"]["phase"]));
        let staying = items(&list["items"])
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null() && !has_ended(pod));
        Ok(join_all(staying.map(|pod| Replica::ask(api, &pods, pod))).await)
    }

    pub fn is_observing(&self) -> bool {
        self.config.mode == Mode::Observe
    }

    /// The path of the release's object whose name is the Service's and this `suffix`.
    pub fn path(&self, api: &str, plural: &str, suffix: &str) -> String {
        path_in(&self.name, api, plural, suffix)
    }

    /// The path of the release's ValidatingWebhookConfiguration or MutatingWebhookConfiguration.
    pub fn webhook_path(&self, kind: &str) -> String {
        format!("/apis/admissionregistration.k8s.io/v1/{}s/{}", kind.to_lowercase(), cluster_name(&self.name))
    }

    /// The name that pods give to reach the scheduler that should ask Headroom.
    pub fn scheduler_name(&self) -> &str {
        match &self.wiring {
            Wiring::Bundled(config) => text(&config["profiles"][0]["schedulerName"]),
            Wiring::Deckhouse(_) | Wiring::External => DEFAULT_SCHEDULER,
        }
    }

    /// What every running replica says. Any of them may be the one that is called, so one that is silent spoils it.
    pub fn checkups(&self) -> Result<Checkups<'_>, Unread> {
        let checkups = self.replicas.iter().flat_map(|replica| &replica.checkup);
        let checkups =
            checkups.map(|it| it.as_ref().map_err(Unread::clone)).collect::<Result<Vec<_>, _>>()?;
        if checkups.is_empty() {
            return Err(Unread {
                why: "No replica is running.".into(),
                cure: "Cure the check of the leader first.",
            });
        }
        Ok(Checkups(checkups))
    }

    /// Since when the present replicas have all been serving.
    pub fn serving_since(&self) -> Result<Timestamp, Unread> {
        let ready = self.replicas.iter().map(|it| time(&condition(&it.pod, "Ready")["lastTransitionTime"]));
        Ok(self.checkups()?.latest(|it| Some(it.started)).max(ready.max().flatten()).unwrap_or_default())
    }
}

/// At least one.
pub struct Checkups<'a>(pub Vec<&'a Checkup>);

impl Checkups<'_> {
    pub fn latest(&self, time: impl Fn(&Checkup) -> Option<Timestamp>) -> Option<Timestamp> {
        self.0.iter().filter_map(|checkup| time(checkup)).max()
    }
}

impl Replica {
    async fn ask(api: &Api, pods: &str, pod: &Value) -> Self {
        let is_running =
            items(&pod["status"]["containerStatuses"]).any(|it| it["state"]["running"].is_object());
        if !is_running {
            return Self { pod: pod.clone(), checkup: None };
        }
        let mut ports = items(&pod["spec"]["containers"]).flat_map(|container| items(&container["ports"]));
        let port =
            ports.find(|port| port["name"] == "metrics").map_or(&Value::Null, |it| &it["containerPort"]);
        let name = name_of(pod);
        let checkup = match api.get(&format!("{pods}/http:{name}:{port}/proxy/checkup")).await {
            Ok(Some(checkup)) => Ok(checkup),
            Ok(None) => Err(Unread {
                why: format!("Pod {name} is of a version that cannot tell."),
                cure: "Upgrade it.",
            }),
            Err(refusal @ Refusal { status: Some(StatusCode::FORBIDDEN), .. }) => Err(refusal.into()),
            Err(refusal) => Err(Unread {
                why: format!("Pod {name} cannot be asked: {}", refusal.message),
                cure: OPEN_THE_WAY,
            }),
        };
        Self { pod: pod.clone(), checkup: Some(checkup) }
    }
}

fn path_in(release: &Name, api: &str, plural: &str, suffix: &str) -> String {
    format!("{api}/namespaces/{}/{plural}/{}{suffix}", release.namespace, release.name)
}

/// As the chart names the objects that have no namespace.
fn cluster_name(release: &Name) -> String {
    format!("{}.{}", release.name, release.namespace)
}

/// Exactly one release is installed. `twins` names them if there are several.
pub fn check(installation: Option<&Installation>, twins: Option<String>) -> Vec<Finding> {
    vec![match (installation, twins) {
        (_, Some(names)) => Finding::failed(
            format!("Headroom is installed more than once, and each gives out the same space: {names}."),
            "Uninstall all but one.",
        ),
        (None, None) => Finding::failed(
            "No release of Headroom's chart was found.",
            "Install it: docs/install.md. If it was uninstalled, `headroom explain -A` lists the pods that still wait for its scheduler.",
        ),
        (Some(Installation { name, version, wiring, .. }), None) => {
            let mode = match wiring {
                Wiring::Bundled(_) => "bundled",
                Wiring::Deckhouse(_) => "deckhouse",
                Wiring::External => "external",
            };
            Finding::ok(format!("{name} is installed: version {version}, scheduler mode {mode}."))
        }
    }]
}
