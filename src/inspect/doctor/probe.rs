//! All that `--probe` writes: one pod, which is deleted again, and two dry runs.

use std::time::Duration;

use headroom_cluster::STORAGE_CLASSES;
use headroom_web::checkup::{PROBE_ANSWER, PROBE_PREFIX};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::api::{Api, Refusal, condition, name_of, text};
use super::finding::Unread;
use super::installation::Installation;

/// Time for a busy scheduler to get to the pod, and to give up on an extender.
pub const SCHEDULER_ANSWERS_WITHIN: Duration = Duration::from_secs(20);
const LOOK_EVERY: Duration = Duration::from_millis(200);

/// Each is `None` if it was not sent.
#[derive(Default)]
pub struct Probes {
    pub scheduler: Option<Result<Scheduled, Unread>>,
    /// Whether the guard was asked.
    pub guard: Option<Result<bool, Unread>>,
    /// Whether a pod with a managed claim got the bundled scheduler.
    pub adoption: Option<Result<bool, Unread>>,
}

/// What the scheduler did with the probe pod.
#[derive(Clone)]
pub enum Scheduled {
    /// It asked Headroom, which refused the pod on all these nodes.
    Asked { nodes: usize },
    /// It placed the pod, so it did not ask.
    Placed,
    /// It failed, in these words.
    Error(String),
    /// It did nothing.
    Ignored,
}

impl Probes {
    pub async fn send(api: &Api, installation: &Installation, namespace: &str) -> Self {
        let mut probes =
            Self { scheduler: Some(try_scheduler(api, installation, namespace).await), ..Self::default() };
        if installation.config.guard.is_registered {
            probes.guard = Some(try_guard(api, namespace).await);
        }
        if let Some(scheduler) = &installation.config.adopt_pods_for {
            probes.adoption = Some(try_adoption(api, installation, namespace, scheduler).await);
        }
        probes
    }
}

/// It fits on every node, and passes any Pod Security level. Should it be placed, no node has its image.
fn pod() -> Value {
    json!({
        "metadata": {"generateName": PROBE_PREFIX},
        "spec": {
            "tolerations": [{"operator": "Exists"}],
            "automountServiceAccountToken": false,
            "restartPolicy": "Never",
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "probe",
                "image": "headroom.invalid/never-runs",
                "imagePullPolicy": "Never",
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        },
    })
}

fn claim_spec(class: &str) -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": {"requests": {"storage": "1Gi"}}})
}

fn not_admitted(refusal: Refusal) -> Unread {
    let cure = "Use an account that may create pods and claims, or another namespace with -n.";
    Unread { why: format!("The probe was not admitted: {}", refusal.message), cure }
}

async fn try_scheduler(api: &Api, installation: &Installation, namespace: &str) -> Result<Scheduled, Unread> {
    let (pods, mut pod) = (format!("/api/v1/namespaces/{namespace}/pods"), pod());
    pod["spec"]["schedulerName"] = installation.scheduler_name().into();
    pod["spec"]["priorityClassName"] = class_that_never_preempts(api).await?.into();
    let created = api.create(&pods, &pod).await.map_err(not_admitted)?;
    let path = format!("{pods}/{}", name_of(&created));
    let scheduled = tokio::select! {
        scheduled = follow(api, &path) => scheduled,
        _ = tokio::signal::ctrl_c() => Err(Unread { why: "The probe was interrupted.".into(), cure: "Try again." }),
    };
    api.delete_at_once(&path).await.map_err(|refusal| Unread {
        why: format!("Pod {namespace}/{} is left behind: {}", name_of(&created), refusal.message),
        cure: "Delete it.",
    })?;
    scheduled
}

/// Headroom refuses the probe, and a scheduler that does not ask it about preemption would then evict a pod from a
/// full node. Only a class can forbid that.
async fn class_that_never_preempts(api: &Api) -> Result<String, Unread> {
    let name_if_harmless =
        |class: Value| (class["preemptionPolicy"] == "Never").then(|| name_of(&class).into());
    let mut names = api.list("/apis/scheduling.k8s.io/v1/priorityclasses", "", name_if_harmless).await?;
    names.pop().ok_or_else(|| Unread {
        why: "The probe was not sent, since it might evict a pod.".into(),
        cure: "Run `kubectl create priorityclass never-preempts --value=0 --preemption-policy=Never`.",
    })
}

async fn follow(api: &Api, pod: &str) -> Result<Scheduled, Unread> {
    let deadline = Instant::now() + SCHEDULER_ANSWERS_WITHIN;
    while Instant::now() < deadline {
        if let Some(scheduled) = what_became_of(&api.get(pod).await?.unwrap_or_default())? {
            return Ok(scheduled);
        }
        sleep(LOOK_EVERY).await;
    }
    Ok(Scheduled::Ignored)
}

fn what_became_of(pod: &Value) -> Result<Option<Scheduled>, Unread> {
    let scheduled = condition(pod, "PodScheduled");
    let message = text(&scheduled["message"]);
    Ok(Some(if pod["spec"]["nodeName"].is_string() {
        Scheduled::Placed
    } else if let Some((_, rest)) = message.split_once(PROBE_ANSWER) {
        let number =
            rest.split(|letter: char| !letter.is_ascii_digit()).find_map(|digits| digits.parse().ok());
        Scheduled::Asked { nodes: number.unwrap_or_default() }
    } else if scheduled["reason"] == "SchedulerError" {
        Scheduled::Error(message.into())
    } else if scheduled.is_null() {
        return Ok(None);
    } else {
        let why = format!("The scheduler refused the probe before it came to Headroom: {message}");
        return Err(Unread { why, cure: "Try again when a node can take a pod." });
    }))
}

async fn try_guard(api: &Api, namespace: &str) -> Result<bool, Unread> {
    let pin = json!({"volume.kubernetes.io/selected-node": "none"});
    let claim = json!({"metadata": {"name": format!("{PROBE_PREFIX}claim"), "annotations": pin}, "spec": claim_spec("")});
    match api
        .create(&format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims?dryRun=All"), &claim)
        .await
    {
        Err(refusal) if refusal.message.contains(PROBE_ANSWER) => Ok(true),
        // With `failurePolicy: Fail`.
        Err(refusal) if refusal.message.contains(r#"failed calling webhook "claims.headroom.dev""#) => {
            Ok(false)
        }
        Err(refusal) => Err(not_admitted(refusal)),
        Ok(_) => Ok(false),
    }
}

async fn try_adoption(
    api: &Api,
    installation: &Installation,
    namespace: &str,
    scheduler: &str,
) -> Result<bool, Unread> {
    let is_managed = |class: &Value| installation.config.drivers.names().any(|it| class["provisioner"] == it);
    let classes = api.list(&STORAGE_CLASSES.path(None), "", |class| Some(class).filter(is_managed)).await?;
    let no_class =
        || Unread { why: "No class is managed.".into(), cure: "Cure the check of the drivers first." };
    let (class, mut pod) = (classes.first().ok_or_else(no_class)?, pod());
    let template = json!({"spec": claim_spec(name_of(class))});
    pod["spec"]["volumes"] = json!([{"name": "probe", "ephemeral": {"volumeClaimTemplate": template}}]);
    let created = api.create(&format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), &pod).await;
    Ok(created.map_err(not_admitted)?["spec"]["schedulerName"] == scheduler)
}
