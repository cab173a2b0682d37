//! The service's account may do all that `docs/configuration.md` lists. The API server is asked, and stores nothing.

use std::fmt;

use futures::future::try_join_all;
use headroom_cluster::{CLAIMS, PERSISTENT_VOLUMES, PODS, STORAGE_CLASSES};
use serde::Serialize;
use serde_json::{Value, json};

use super::api::{Api, text};
use super::finding::{Finding, Unread};
use super::installation::Installation;
use crate::config::Config;

const LEASES: (&str, &str) = ("coordination.k8s.io", "leases");
const CONFIG_MAPS: (&str, &str) = ("", "configmaps");
const CAPACITIES: (&str, &str) = ("storage.k8s.io", "csistoragecapacities");

/// The `resourceAttributes` of a SubjectAccessReview. An empty field means any.
#[derive(Serialize, Default, Clone)]
struct Right<'a> {
    verb: &'a str,
    group: &'a str,
    resource: &'a str,
    subresource: &'a str,
    namespace: &'a str,
    name: String,
}

impl<'a> Right<'a> {
    fn to(verb: &'a str, (group, resource): (&'a str, &'a str)) -> Self {
        Self { verb, group, resource, ..Self::default() }
    }
}

impl fmt::Display for Right<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.verb, self.resource)?;
        let parts = [("/", self.subresource), (" ", &*self.name)];
        parts
            .iter()
            .filter(|(_, part)| !part.is_empty())
            .try_for_each(|(gap, part)| write!(formatter, "{gap}{part}"))
    }
}

fn needed<'a>(config: &Config, namespace: &'a str) -> Vec<Right<'a>> {
    let (kinds, mut rights) = (config.drivers.kinds(), Vec::new());
    for kind in &kinds {
        rights.extend(["list", "watch"].map(|verb| Right::to(verb, (kind.group, kind.plural))));
    }
    let read_directly = [&CLAIMS, &PERSISTENT_VOLUMES, &STORAGE_CLASSES, &PODS];
    rights.extend(read_directly.map(|kind| Right::to("get", (kind.group, kind.plural))));
    if let Some(groups) = kinds.iter().find(|kind| kind.name == "LVMVolumeGroup") {
        rights.push(Right::to("list", LEASES));
        rights.push(Right { subresource: "status", ..Right::to("update", (groups.group, groups.plural)) });
    }
    rights.extend(
        [LEASES, CONFIG_MAPS, CAPACITIES].map(|kind| Right { namespace, ..Right::to("create", kind) }),
    );
    for (kind, suffix, verbs) in [
        (LEASES, "", &["get", "update"][..]),
        (CONFIG_MAPS, "-reservations-0", &["get", "update"]),
        (CONFIG_MAPS, "-offers", &["get", "update"]),
        (CONFIG_MAPS, "-capacities", &["get", "update"]),
        (CAPACITIES, "-wake", &["patch"]),
    ] {
        let name = format!("{}{suffix}", config.instance);
        rights.extend(verbs.iter().map(|verb| Right {
            namespace,
            name: name.clone(),
            ..Right::to(verb, kind)
        }));
    }
    rights
}

pub async fn check(api: &Api, installation: &Installation) -> Result<Vec<Finding>, Unread> {
    let namespace = &*installation.name.namespace;
    let deployment = api.get::<Value>(&installation.path("/apis/apps/v1", "deployments", "")).await?;
    let Some(deployment) = deployment else {
        return Ok(vec![Finding::failed("The service's Deployment is gone.", "Run `helm upgrade`.")]);
    };
    let account = text(&deployment["spec"]["template"]["spec"]["serviceAccountName"]);
    let subject = json!({
        "user": format!("system:serviceaccount:{namespace}:{account}"),
        "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{namespace}")],
    });
    let if_lacking = async |right: &Right<'_>| {
        let mut review = json!({"spec": subject});
        review["spec"]["resourceAttributes"] = json!(right);
        let answer = api.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).await?;
        Ok::<_, Unread>((answer["status"]["allowed"] != true).then(|| right.to_string()))
    };
    let rights = needed(&installation.config, namespace);
    let lacking: Vec<String> =
        try_join_all(rights.iter().map(if_lacking)).await?.into_iter().flatten().collect();
    Ok(vec![if lacking.is_empty() {
        Finding::ok(format!("Account {account} has the {} rights that it needs.", rights.len()))
    } else {
        Finding::failed(
            format!("Account {account} may not: {}.", lacking.join(", ")),
            "Run `helm upgrade`, which restores the chart's roles. They follow its value `drivers`.",
        )
    }])
}
