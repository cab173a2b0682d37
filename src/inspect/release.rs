//! Finding the chart's release in a cluster, and reading its config and accounts through the API server.
//!
//! Whatever cannot be had is said in a note, and the command goes on with what the cluster's objects show.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, bail};
use headroom_cluster::names::is_dns_label;
use headroom_ledger::Accounts;
use http::StatusCode;
use http_body_util::{BodyExt, Limited};
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use kube::api::ListParams;
use kube::client::Body;
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;

use super::page::some_of;
use crate::config::Config;
use crate::remote::ANSWER_SIZE_LIMIT;
use crate::scheduler_config::SERVICE_LABELS;
use crate::terminal::one_line;

/// A follower may wait 4 s for the leader, and then 4 s for its own actor.
const TIME_LIMIT: Duration = Duration::from_secs(10);
const API_PORT: u16 = 8099;
pub const CONFIG_KEY: &str = "config.yaml";
pub const VERSION_LABEL: &str = "app.kubernetes.io/version";
const RELEASES_NAMED: usize = 5;

const NEITHER: &str = "the settings are the defaults, and offers and reservations are not counted";

/// What `--release` says.
#[derive(Clone)]
pub enum Choice {
    None,
    Named(Name),
}

/// The namespace and name of a release's Service, which are those of its ConfigMap too.
#[derive(Clone)]
pub struct Name {
    pub namespace: String,
    pub name: String,
}

impl FromStr for Choice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('/') {
            None if text == "none" => Ok(Self::None),
            Some((namespace, name)) if is_dns_label(namespace) && is_dns_label(name) => {
                Ok(Self::Named(Name { namespace: namespace.into(), name: name.into() }))
            }
            _ => Err("expected the NAMESPACE/NAME of Headroom's Service, or none"),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

/// Why no release is used. Each is a whole note.
#[derive(Debug, thiserror::Error)]
pub enum NoRelease {
    #[error("Offers and API reservations exist only in the running service; use --url to count them.")]
    NotWanted,
    #[error(
        "Headroom's chart is not installed here, so {NEITHER}. For a service that runs without it, use --url."
    )]
    NotInstalled,
    #[error("Headroom is installed more than once ({0}), so {NEITHER}. Choose one with --release.")]
    Several(String),
    #[error(
        "You may not list services to find Headroom's release, so {NEITHER}. Name it with --release NAMESPACE/NAME."
    )]
    Forbidden,
    #[error("Headroom's release cannot be looked for ({0}), so {NEITHER}.")]
    Unlisted(Failure),
}

/// Why a part of a release cannot be had.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("you may not get {resource} in {namespace}")]
    Forbidden { resource: &'static str, namespace: String },
    #[error("it serves only callers with a client certificate, which --url can present")]
    VerifiesClients,
    #[error("no answer in {TIME_LIMIT:?}; a NetworkPolicy or a firewall may keep the API server out")]
    TimedOut,
    #[error("{message}")]
    Refused { status: StatusCode, message: String },
    #[error("{}", one_line(.0))]
    Other(anyhow::Error),
}

/// The one release of the cluster.
pub async fn find(client: &Client) -> Result<Name, NoRelease> {
    let (services, wanted) =
        (Api::<Service>::all(client.clone()), ListParams::default().labels(SERVICE_LABELS));
    let found = match tokio::time::timeout(TIME_LIMIT, services.list_metadata(&wanted)).await {
        Ok(Ok(list)) => list.items,
        Ok(Err(kube::Error::Api(status))) if status.code == StatusCode::FORBIDDEN => {
            return Err(NoRelease::Forbidden);
        }
        Ok(Err(error)) => return Err(NoRelease::Unlisted(Failure::Other(error.into()))),
        Err(elapsed) => return Err(NoRelease::Unlisted(Failure::Other(elapsed.into()))),
    };
    let mut names: Vec<Name> = found
        .iter()
        .map(|it| Name { namespace: it.namespace().unwrap_or_default(), name: it.name_any() })
        .collect();
    if names.len() > 1 {
        let shown: Vec<String> = names.iter().take(RELEASES_NAMED).map(Name::to_string).collect();
        return Err(NoRelease::Several(some_of(shown.iter().map(String::as_str), names.len())));
    }
    names.pop().ok_or(NoRelease::NotInstalled)
}

pub struct Release {
    client: Client,
    name: Name,
    version: Option<String>,
    config: Result<Config, Failure>,
}

/// What a release's service said, and notes on what of the release is in use.
pub struct Findings {
    pub accounts: Option<Accounts>,
    pub notes: Vec<String>,
}

impl From<NoRelease> for Findings {
    fn from(why: NoRelease) -> Self {
        Self { accounts: None, notes: vec![why.to_string()] }
    }
}

#[derive(Deserialize)]
struct Answer {
    #[serde(flatten)]
    accounts: Accounts,
    #[serde(default)]
    notes: Vec<String>,
}

impl Release {
    /// Reads its config. It is an error only if the user named a release that does not exist.
    pub async fn open(client: Client, name: Name, is_named_by_user: bool) -> Result<Self> {
        let path = format!("/api/v1/namespaces/{}/configmaps/{}", name.namespace, name.name);
        let map = get::<ConfigMap>(&client, &path, "configmaps", &name).await;
        if is_named_by_user && matches!(map, Err(Failure::Refused { status: StatusCode::NOT_FOUND, .. })) {
            bail!("there is no release {name}; `kubectl get services -A -l {SERVICE_LABELS}` lists them");
        }
        let version = map.as_ref().ok().and_then(|map| map.labels().get(VERSION_LABEL).cloned());
        Ok(Self {
            client,
            name,
            version,
            config: map.and_then(|map| config_in(&map).map_err(Failure::Other)),
        })
    }

    pub fn config(&self) -> Option<&Config> {
        self.config.as_ref().ok()
    }

    /// Asks the service for its accounts.
    pub async fn ask(&self) -> Findings {
        let answer = self.answer().await;
        let version = self.version.as_ref().map(|version| format!(" ({version})")).unwrap_or_default();
        let release = format!("release {}{version}", self.name);
        let mut notes = vec![match (&self.config, &answer) {
            (Ok(_), Ok(_)) => format!("Using the config and holds of {release}."),
            (Ok(_), Err(why)) => {
                format!("Using the config of {release}, but not its offers and reservations: {why}.")
            }
            (Err(why), Ok(_)) => format!("Using the holds of {release}, but default settings: {why}."),
            (Err(config), Err(holds)) => format!("Cannot use {release} ({config}; {holds}), so {NEITHER}."),
        }];
        let Ok(answer) = answer else { return Findings { accounts: None, notes } };
        if !answer.accounts.names_holds() {
            notes.push(
                "That version tells only the sum held in each pool, so a pod's own offer counts against it."
                    .into(),
            );
        }
        notes.extend(answer.notes);
        Findings { accounts: Some(answer.accounts), notes }
    }

    async fn answer(&self) -> Result<Answer, Failure> {
        // The API server passes on no certificate of the user's.
        if self.config().is_some_and(|config| config.tls.client_authority.is_some()) {
            return Err(Failure::VerifiesClients);
        }
        let Name { namespace, name } = &self.name;
        let through_proxy = async |route: &str| {
            let path =
                format!("/api/v1/namespaces/{namespace}/services/https:{name}:{API_PORT}/proxy{route}");
            get(&self.client, &path, "services/proxy", &self.name).await
        };
        match through_proxy("/v1/accounts").await {
            // Release 0.1.0 has only the older route.
            Err(Failure::Refused { status: StatusCode::NOT_FOUND, .. }) => through_proxy("/v1/pools").await,
            answer => answer,
        }
    }
}

fn config_in(map: &ConfigMap) -> Result<Config> {
    match map.data.as_ref().and_then(|data| data.get(CONFIG_KEY)) {
        Some(text) => Config::from_text(text).map_err(|error| error.context(format!("its {CONFIG_KEY}"))),
        None => bail!("its ConfigMap has no {CONFIG_KEY}"),
    }
}

/// `resource` is what RBAC calls the path.
async fn get<T: serde::de::DeserializeOwned>(
    client: &Client,
    path: &str,
    resource: &'static str,
    release: &Name,
) -> Result<T, Failure> {
    let request =
        http::Request::get(path).body(Body::empty()).map_err(|error| Failure::Other(error.into()))?;
    match exchange(client, request).await? {
        (StatusCode::OK, body) => serde_json::from_slice(&body)
            .map_err(|error| Failure::Other(anyhow::Error::from(error).context("its answer cannot be read"))),
        (StatusCode::FORBIDDEN, _) => {
            Err(Failure::Forbidden { resource, namespace: release.namespace.clone() })
        }
        (status, body) => Err(Failure::Refused { status, message: complaint(status, &body) }),
    }
}

/// One call to the API server, within the limits on its time and its answer's size.
pub async fn exchange(
    client: &Client,
    request: http::Request<Body>,
) -> Result<(StatusCode, Vec<u8>), Failure> {
    let exchange = async {
        let (head, body) = client.send(request).await?.into_parts();
        let body =
            Limited::new(body, ANSWER_SIZE_LIMIT).collect().await.map_err(anyhow::Error::from_boxed)?;
        anyhow::Ok((head.status, body.to_bytes().into()))
    };
    tokio::time::timeout(TIME_LIMIT, exchange).await.map_err(|_| Failure::TimedOut)?.map_err(Failure::Other)
}

/// The API server complains in a Status object, and the service in a line of text.
pub fn complaint(status: StatusCode, body: &[u8]) -> String {
    const LONGEST: usize = 300;
    let text = match serde_json::from_slice::<kube::core::Status>(body) {
        Ok(status) => status.message,
        Err(_) => String::from_utf8_lossy(body).into_owned(),
    };
    match text.lines().next() {
        Some(line) => line.chars().take(LONGEST).collect(),
        None => status.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The ConfigMap of the chart of 0.1.0, and the answers of that release's service.
    async fn older_release(request: http::Request<Body>) -> Result<http::Response<Body>> {
        let pool = json!({
            "name": "vg", "nodes": ["a"], "ready": true, "total": 9, "volumes": 0, "unaccounted": 0,
            "reportedFree": 9, "spare": 0, "held": 2, "available": 7,
        });
        let map =
            json!({"metadata": {"labels": {VERSION_LABEL: "0.1.0"}}, "data": {CONFIG_KEY: "spare: 1Gi"}});
        let (status, body) = match request.uri().path().trim_start_matches("/api/v1/namespaces/a/") {
            "configmaps/b" => (200, map.to_string()),
            "services/https:b:8099/proxy/v1/pools" => (200, json!({"pools": [pool]}).to_string()),
            _ => (404, "not found\n".into()),
        };
        Ok(http::Response::builder().status(status).body(body.into_bytes().into())?)
    }

    #[tokio::test]
    async fn the_first_release_gives_its_config_and_its_sums() {
        let client = Client::new(tower::service_fn(older_release), "default");
        let name = Name { namespace: "a".into(), name: "b".into() };
        let Findings { accounts, notes } = Release::open(client, name, true).await.unwrap().ask().await;
        assert!(!accounts.unwrap().names_holds());
        assert_eq!(notes[0], "Using the config and holds of release a/b (0.1.0).");
        assert!(notes[1].contains("own offer counts against it"), "{notes:?}");
    }
}
