//! The replicas run, and one of them grants.

use super::api::{Api, condition, items, name_of, text};
use super::finding::{Finding, Unread, or_ok};
use super::installation::{Installation, Replica};

pub async fn check(api: &Api, installation: &Installation) -> Result<Vec<Finding>, Unread> {
    let (name, namespace) = (&installation.name.name, &installation.name.namespace);
    if installation.replicas.is_empty() {
        let cure = format!(
            "Read the events of `kubectl -n {namespace} describe deployment,replicaset {name}`, and check `replicas`."
        );
        return Ok(vec![Finding::failed("The service has no pod.", cure)]);
    }
    let mut faults: Vec<Finding> =
        installation.replicas.iter().filter_map(|it| fault_of(it, namespace)).collect();
    let has_leader = match installation.checkups() {
        Ok(checkups) => checkups.0.iter().any(|checkup| checkup.is_leader),
        Err(_) => api.is_held(namespace, &installation.config.instance).await?,
    };
    if !has_leader {
        let cure = format!(
            "A new one leads within 20 s. If none does, read `kubectl -n {namespace} logs deployment/{name}`, and see that it may update its Lease."
        );
        faults.push(Finding::failed("No replica leads.", cure));
    }
    Ok(or_ok(faults, format!("One replica leads, of {} running.", installation.replicas.len())))
}

fn fault_of(Replica { pod, checkup }: &Replica, namespace: &str) -> Option<Finding> {
    let name = name_of(pod);
    let Some(checkup) = checkup else {
        let waiting = items(&pod["status"]["containerStatuses"]).map(|it| &it["state"]["waiting"]["reason"]);
        let reasons = waiting.chain([&condition(pod, "PodScheduled")["message"], &pod["status"]["phase"]]);
        let why = reasons.map(text).find(|reason| !reason.is_empty()).unwrap_or_default();
        let cure = format!("Read `kubectl -n {namespace} describe pod {name}`.");
        return Some(Finding::failed(format!("Pod {name} is not running: {why}"), cure));
    };
    let problem = checkup.as_ref().ok()?.problem.as_ref()?;
    let cure = "Do what that says. docs/troubleshooting.md explains each cause.";
    Some(Finding::failed(format!("Pod {name} cannot grant: {problem}."), cure))
}
