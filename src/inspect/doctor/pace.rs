//! The scheduler offers every node, and writes its pins promptly.

use std::time::Duration;

use serde_json::Value;

use super::api::{Api, items};
use super::finding::{Finding, Unread};
use super::installation::{Installation, Wiring};
use super::probe::Scheduled;

/// kube-scheduler never samples fewer nodes.
const SMALLEST_SAMPLE: usize = 100;

/// Its own default, at which a pin waits behind every earlier binding.
const DEFAULT_QPS: f64 = 50.0;

/// With no backlog, a pin follows its filter within a fraction of a second.
const SLOW_PIN: Duration = Duration::from_secs(10);

const CANNOT_BE_SET: &str =
    "Deckhouse's scheduler cannot be configured. For pods that suffer, use scheduler.mode=bundled.";

/// How many feasible nodes kube-scheduler stops at, unless `percentageOfNodesToScore` is set.
fn default_sample(nodes: usize) -> usize {
    let percentage = 50usize.saturating_sub(nodes / 125).max(5);
    (nodes * percentage / 100).max(SMALLEST_SAMPLE)
}

pub async fn check_sampling(
    api: &Api,
    installation: &Installation,
    probe: Option<&Result<Scheduled, Unread>>,
) -> Result<Vec<Finding>, Unread> {
    let first_page = api.get::<Value>("/api/v1/nodes?limit=1").await?.unwrap_or_default();
    let remaining = first_page["metadata"]["remainingItemCount"].as_u64().unwrap_or_default() as usize;
    let nodes = items(&first_page["items"]).count() + remaining;
    if nodes <= SMALLEST_SAMPLE {
        return Ok(vec![Finding::ok(format!("No scheduler samples so few nodes: {nodes}."))]);
    }
    let sampled = |offered| {
        format!(
            "The scheduler offers Headroom {offered} of {nodes} nodes, and may leave out the only one with room."
        )
    };
    let (offered, is_sample) = match (&installation.wiring, probe) {
        (Wiring::Bundled(config), _) if config["percentageOfNodesToScore"] == 100 => {
            return Ok(vec![Finding::ok("The bundled scheduler is set to offer every node.")]);
        }
        (Wiring::Bundled(_), _) => return Ok(vec![misconfigured(installation, sampled("some".into()), "")]),
        // The probe fits on all but the nodes that have their fill of pods.
        (_, Some(Ok(Scheduled::Asked { nodes: offered }))) => (
            Some(*offered),
            *offered == default_sample(nodes) || (SMALLEST_SAMPLE..nodes * 9 / 10).contains(offered),
        ),
        _ => {
            let checkups =
                installation.checkups()?.0.into_iter().filter(|it| it.nodes_last_offered.is_some());
            let offered = checkups.max_by_key(|it| it.last_filter).and_then(|it| it.nodes_last_offered);
            (offered, offered == Some(default_sample(nodes)))
        }
    };
    Ok(vec![match offered {
        // A pod's own selector may have left just so many.
        Some(offered) if is_sample && !matches!(probe, Some(Ok(Scheduled::Asked { .. }))) => {
            Finding::warning(
                format!(
                    "The scheduler last offered {offered} of {nodes} nodes, which is the size of its default sample."
                ),
                "`headroom doctor --probe` finds out whether it samples.",
            )
        }
        Some(offered) if is_sample => {
            misconfigured(installation, sampled(offered.to_string()), "percentageOfNodesToScore: 100")
        }
        Some(offered) => Finding::ok(format!("The scheduler last offered {offered} of {nodes} nodes.")),
        None => Finding::warning(
            "No request has shown yet whether it samples.",
            "`headroom doctor --probe` finds out.",
        ),
    }])
}

pub fn check_rate(installation: &Installation) -> Result<Vec<Finding>, Unread> {
    const RAISE: &str = "Raise scheduler.qps and scheduler.burst. They are 1000 and 2000 by default.";
    let qps = match &installation.wiring {
        Wiring::Bundled(config) => Some(config["clientConnection"]["qps"].as_f64().unwrap_or(DEFAULT_QPS)),
        Wiring::Deckhouse(_) | Wiring::External => None,
    };
    if let Some(qps) = qps.filter(|&qps| qps <= DEFAULT_QPS) {
        let message = format!(
            "The scheduler may send only {qps} requests a second, so in a rollout its pins are late."
        );
        return Ok(vec![Finding::failed(message, RAISE)]);
    }
    let slowest = installation.checkups()?.0.iter().filter_map(|it| it.slowest_pin).max();
    let took = |slowest: Duration| {
        format!("The last hour's slowest pin came {:.1} s after its filter.", slowest.as_secs_f64())
    };
    Ok(vec![match (slowest, qps) {
        (Some(slowest), Some(_)) if slowest > SLOW_PIN => Finding::failed(took(slowest), RAISE),
        (Some(slowest), None) if slowest > SLOW_PIN => {
            misconfigured(installation, took(slowest), "clientConnection: {qps: 1000, burst: 2000}")
        }
        (Some(slowest), _) => Finding::ok(took(slowest)),
        (None, Some(qps)) => Finding::ok(format!("The bundled scheduler may send {qps} requests a second.")),
        (None, None) => {
            Finding::ok("No pin has been late in the last hour. The scheduler's own setting cannot be read.")
        }
    }])
}

/// `setting` is what an external scheduler's configuration lacks.
fn misconfigured(installation: &Installation, message: String, setting: &str) -> Finding {
    match installation.wiring {
        Wiring::Bundled(_) => {
            Finding::failed(message, "Run `helm upgrade`, which restores its configuration.")
        }
        Wiring::Deckhouse(_) => Finding::warning(message, CANNOT_BE_SET),
        Wiring::External => {
            Finding::failed(message, format!("Set `{setting}` in its configuration, and restart it."))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The figures of Kubernetes' page on scheduler performance tuning.
    #[test]
    fn the_default_sample_is_kube_schedulers() {
        assert_eq!([101, 1000, 5000, 10_000].map(default_sample), [100, 420, 500, 500]);
    }
}
