//! The scheduler really asks Headroom.
//!
//! One that cannot reach an ignorable extender goes on without a word. So without a probe, this looks for what it
//! has placed since Headroom last heard from it.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::api::{Api, text, time};
use super::finding::{Finding, Status, Unread, ago, is_recent};
use super::installation::{Installation, Wiring};
use super::probe::{SCHEDULER_ANSWERS_WITHIN, Scheduled};

/// Allows for the clocks of the API server and the replicas to differ.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(5);

/// Each takes a request.
const MOST_PODS_READ: usize = 50;

pub async fn check(
    api: &Api,
    installation: &Installation,
    probe: Option<&Result<Scheduled, Unread>>,
) -> Result<Vec<Finding>, Unread> {
    let (name, namespace) = (&installation.name.name, &installation.name.namespace);
    let is_bundled = matches!(installation.wiring, Wiring::Bundled(_));
    if is_bundled && !api.is_held(namespace, &format!("{name}-scheduler")).await? {
        let cure = format!(
            "Read `kubectl -n {namespace} describe deployment {name}-scheduler`, and its pods' logs."
        );
        return Ok(vec![Finding::failed("The bundled scheduler is not running, so its pods wait.", cure)]);
    }
    let mut finding = match probe {
        Some(probe) => by_probe(installation, probe.clone()?),
        None => by_traces(api, installation).await?,
    };
    if finding.status == Status::Failed && installation.is_observing() && !is_bundled {
        finding.status = Status::Warning;
        finding.message += " Observing works without it, and enforcing will not.";
    }
    let earlier = (finding.status != Status::Failed).then(|| earlier_unasked_pins(installation)).flatten();
    Ok([finding].into_iter().chain(earlier).collect())
}

fn by_probe(installation: &Installation, scheduled: Scheduled) -> Finding {
    let scheduler = installation.scheduler_name();
    let message = match scheduled {
        Scheduled::Asked { .. } => {
            return Finding::ok(format!("Scheduler {scheduler} asked about the probe."));
        }
        Scheduled::Placed => format!("Scheduler {scheduler} placed the probe without asking Headroom."),
        Scheduled::Error(error) => format!("Scheduler {scheduler} failed on the probe: {error}"),
        Scheduled::Ignored => {
            let message =
                format!("Scheduler {scheduler} did not take up the probe in {SCHEDULER_ANSWERS_WITHIN:?}.");
            return Finding::failed(message, "Check that it runs, and read its log.");
        }
    };
    Finding::failed(message, cure_for_link(installation))
}

async fn by_traces(api: &Api, installation: &Installation) -> Result<Finding, Unread> {
    let (checkups, scheduler) = (installation.checkups()?, installation.scheduler_name());
    let last_filter = checkups.latest(|it| it.last_filter);
    let silent_since = installation.serving_since()?.max(last_filter.unwrap_or_default()) + CLOCK_SKEW;
    if let Some(trace) = latest_trace(api, scheduler, silent_since).await? {
        // The pod may have come since the replicas were asked.
        let replicas = installation.ask_replicas(api).await?;
        let newest = replicas.iter().filter_map(|it| it.checkup.as_ref()?.as_ref().ok()?.last_filter).max();
        return Ok(match newest.filter(|&asked| last_filter < Some(asked)) {
            Some(asked) => Finding::ok(format!("A scheduler last asked {}.", ago(asked))),
            None => Finding::failed(format!("Scheduler {scheduler} {trace}"), cure_for_link(installation)),
        });
    }
    if let Some(unasked) = checkups.latest(|it| it.last_unasked_pin).filter(|&at| last_filter < Some(at)) {
        let message = format!("A claim was placed without asking Headroom {}.", ago(unasked));
        return Ok(Finding::failed(message, cure_for_unasked(installation)));
    }
    Ok(match last_filter {
        Some(asked) if is_recent(asked) => Finding::ok(format!("A scheduler last asked {}.", ago(asked))),
        // Events are kept for an hour, so there may be no trace left.
        Some(asked) => Finding::warning(
            format!("A scheduler last asked {}, and may not be able to now.", ago(asked)),
            "`headroom doctor --probe` finds out.",
        ),
        None => Finding::warning(
            "No scheduler has asked yet, and none is known to have placed a pod.",
            "`headroom doctor --probe` finds out.",
        ),
    })
}

/// What the scheduler's events show it to have done without Headroom since then, as the end of a sentence.
async fn latest_trace(api: &Api, scheduler: &str, since: Timestamp) -> Result<Option<String>, Unread> {
    let if_telling = |event: Value| {
        let at = time(&event["series"]["lastObservedTime"]).or(time(&event["eventTime"]))?;
        let is_telling =
            event["reason"] == "Scheduled" || text(&event["message"]).contains("/scheduler/filter");
        (is_telling && since < at).then_some((at, event))
    };
    let mut events =
        api.list("/api/v1/events", &format!("reportingComponent={scheduler}"), if_telling).await?;
    events.sort_by_key(|(at, _)| *at);
    // The latest pod may be gone already.
    for (_, event) in events.iter().rev().take(MOST_PODS_READ) {
        if let Some(trace) = trace_in(api, event, since).await? {
            return Ok(Some(trace));
        }
    }
    Ok(None)
}

async fn trace_in(api: &Api, event: &Value, since: Timestamp) -> Result<Option<String>, Unread> {
    if event["reason"] != "Scheduled" {
        return Ok(Some(format!("cannot call Headroom: {}", text(&event["message"]))));
    }
    // A pod can be bound minutes after its filter, but is never filtered before it is made.
    let [namespace, name] = ["namespace", "name"].map(|key| text(&event["involvedObject"][key]));
    let pod =
        api.get::<Value>(&format!("/api/v1/namespaces/{namespace}/pods/{name}")).await?.unwrap_or_default();
    let is_new = pod["metadata"]["uid"] == event["involvedObject"]["uid"]
        && time(&pod["metadata"]["creationTimestamp"]) > Some(since);
    Ok(is_new.then(|| format!("placed pod {namespace}/{name} without asking Headroom.")))
}

fn earlier_unasked_pins(installation: &Installation) -> Option<Finding> {
    let checkups = installation.checkups().ok()?;
    let last = checkups.latest(|it| it.last_unasked_pin).filter(|&at| is_recent(at))?;
    let count: u64 = checkups.0.iter().map(|it| it.unasked_pins).sum();
    let message = format!("Claims placed without asking Headroom: {count}, the last {}.", ago(last));
    Some(Finding::warning(message, cure_for_unasked(installation)))
}

fn cure_for_link(installation: &Installation) -> String {
    let (name, namespace) = (&installation.name.name, &installation.name.namespace);
    match installation.wiring {
        Wiring::Bundled(_) => format!(
            "It reads the CA only as it starts: `kubectl -n {namespace} rollout restart deployment/{name}-scheduler`."
        ),
        Wiring::Deckhouse(_) => {
            "Run `helm upgrade`, and read kube-scheduler's log once Deckhouse has restarted it.".into()
        }
        Wiring::External => format!(
            "Save `headroom scheduler-config -n {namespace}` anew on each control plane node, and restart kube-scheduler. \
            After a new CA or a reinstall, its old file makes it skip Headroom."
        ),
    }
}

fn cure_for_unasked(installation: &Installation) -> String {
    let cure = match installation.wiring {
        Wiring::Bundled(_) if installation.config.adopt_pods_for.is_some() => {
            "See whether their pods name another scheduler, or were made before their claims.".into()
        }
        Wiring::Bundled(_) => format!(
            "Give their pods `schedulerName: {}`, or set scheduler.bundled.adoptPods=true.",
            installation.scheduler_name()
        ),
        _ => format!("If their pods name no other scheduler: {}", cure_for_link(installation)),
    };
    format!("The service's log names the claims. {cure}")
}
