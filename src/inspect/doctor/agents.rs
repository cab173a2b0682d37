//! The node agents and the CSI driver run, and the groups that they report are ready.

use serde_json::Value;

use super::api::{Api, items, name_of, text};
use super::finding::{Finding, Unread, a_few, or_ok};
use super::installation::Installation;

const POD_SECURITY: &str = "pod-security.kubernetes.io/enforce";

/// One of the chart's workloads beside the service.
struct Workload {
    kind: &'static str,
    /// What follows the Service's name in its own.
    suffix: &'static str,
    /// The fields of its status that count its pods.
    wanted: &'static str,
    ready: &'static str,
}

const AGENT: Workload =
    Workload { kind: "daemonset", suffix: "-agent", wanted: "desiredNumberScheduled", ready: "numberReady" };
const CSI_NODE: Workload = Workload { suffix: "-csi-node", ..AGENT };
const CSI_CONTROLLER: Workload =
    Workload { kind: "deployment", suffix: "-csi-controller", wanted: "replicas", ready: "readyReplicas" };

pub async fn check(api: &Api, installation: &Installation) -> Result<Vec<Finding>, Unread> {
    let (mut faults, mut running) = (Vec::new(), Vec::new());
    for workload in [AGENT, CSI_NODE, CSI_CONTROLLER] {
        let path = installation.path("/apis/apps/v1", &format!("{}s", workload.kind), workload.suffix);
        let Some(object) = api.get::<Value>(&path).await? else { continue };
        let [wanted, ready] =
            [workload.wanted, workload.ready].map(|it| object["status"][it].as_u64().unwrap_or(0));
        let (name, namespace) = (name_of(&object), &installation.name.namespace);
        let state = format!("{name} has {ready} of {wanted} pods ready.");
        if ready > 0 && ready >= wanted {
            running.push(state);
        } else {
            let cure = format!(
                "Read `kubectl -n {namespace} describe {} {name}`, and its pods' logs. Nodes need lvm2, and must match agent.nodeSelector.",
                workload.kind
            );
            faults.push(Finding::failed(state, cure));
        }
    }
    let has_agent = !faults.is_empty() || !running.is_empty();
    if has_agent {
        faults.splice(..0, barred_by_pod_security(api, &installation.name.namespace).await?);
    }
    if let Some(kind) = installation.config.drivers.kinds().iter().find(|kind| kind.name == "LVMVolumeGroup")
    {
        let groups = api.list(&kind.path(None), "", |group| Some(why_unready(&group))).await?;
        let unready: Vec<&String> = groups.iter().flatten().collect();
        if !unready.is_empty() {
            faults.push(Finding::failed(
                format!("Groups that are not ready: {}.", a_few(&unready)),
                "Read their conditions with `kubectl describe lvmvolumegroup`, and the log of their node's agent.",
            ));
        }
        running.push(format!("Groups that are ready: {}.", groups.len()));
    }
    Ok(or_ok(
        faults,
        if running.is_empty() { "These drivers bring their own.".into() } else { running.join(" ") },
    ))
}

/// Pods that run already go on running, so the label can be wrong long before it shows.
async fn barred_by_pod_security(api: &Api, namespace: &str) -> Result<Option<Finding>, Unread> {
    let object = api.get::<Value>(&format!("/api/v1/namespaces/{namespace}")).await?.unwrap_or_default();
    let level = object["metadata"]["labels"][POD_SECURITY].as_str().filter(|&level| level != "privileged");
    Ok(level.map(|level| {
        Finding::failed(
            format!("The namespace enforces the Pod Security level {level}, which admits no agent."),
            format!("Run `kubectl label namespace {namespace} {POD_SECURITY}=privileged --overwrite`."),
        )
    }))
}

fn why_unready(group: &Value) -> Option<String> {
    let status = &group["status"];
    let unmet = items(&status["conditions"]).find(|it| it["status"] != "True" && it["type"] != "Ready");
    let why = unmet.map(|it| text(&it["message"])).filter(|message| !message.is_empty());
    let why = why.or(status["phase"].as_str()).unwrap_or("no agent has reported it");
    (status["phase"] != "Ready").then(|| format!("{} ({why})", name_of(group)))
}
