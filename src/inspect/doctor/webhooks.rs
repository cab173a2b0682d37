//! The API server really asks the guard, and the webhook that gives pods their scheduler.

use serde_json::Value;

use super::api::{Api, items};
use super::finding::{Finding, Unread, ago, is_recent};
use super::installation::Installation;
use crate::certs::admission::{MUTATING, VALIDATING};

const OPEN_THE_WAY: &str = "See that the certificates pass, and that a firewall and networkPolicy.admissionFrom let the \
    API server reach the pods' guard.port. Its log says `failed calling webhook`.";

/// `probe` tells whether the webhook answered a dry run, if one was sent.
type Probe = Option<Result<bool, Unread>>;

pub async fn check_guard(
    api: &Api,
    installation: &Installation,
    probe: Probe,
) -> Result<Vec<Finding>, Unread> {
    if !installation.config.guard.is_registered {
        return Ok(vec![Finding::warning(
            "The guard is off, so a claim whose pod never met Headroom is not checked.",
            "Set guard.enabled=true.",
        )]);
    }
    let finding = match (if_unregistered(api, installation, VALIDATING).await?, probe.transpose()?) {
        (Some(unregistered), _) => unregistered,
        (None, Some(true)) => Finding::ok("The API server asked about the probe."),
        (None, Some(false)) => {
            Finding::failed("The API server did not get to ask about the probe.", OPEN_THE_WAY)
        }
        (None, None) => guard_by_traces(installation)?,
    };
    Ok(vec![finding])
}

fn guard_by_traces(installation: &Installation) -> Result<Finding, Unread> {
    let checkups = installation.checkups()?;
    let missed = |at| format!("A claim was pinned without the guard {}.", ago(at));
    Ok(match (checkups.latest(|it| it.last_admission), checkups.latest(|it| it.last_unguarded_pin)) {
        (asked, Some(at)) if asked < Some(at) => Finding::failed(missed(at), OPEN_THE_WAY),
        (_, Some(at)) if is_recent(at) => {
            Finding::warning(missed(at) + " It has been asked since.", OPEN_THE_WAY)
        }
        (Some(asked), _) => Finding::ok(format!("The API server last asked {}.", ago(asked))),
        (None, _) => Finding::warning(
            "The guard is registered, but has not been asked yet.",
            "`headroom doctor --probe` finds out whether it can be.",
        ),
    })
}

/// There is no finding unless pods are to be adopted.
pub async fn check_adoption(
    api: &Api,
    installation: &Installation,
    probe: Probe,
) -> Result<Vec<Finding>, Unread> {
    let Some(scheduler) = &installation.config.adopt_pods_for else { return Ok(Vec::new()) };
    let finding = match (if_unregistered(api, installation, MUTATING).await?, probe.transpose()?) {
        (Some(unregistered), _) => unregistered,
        (None, Some(true)) => Finding::ok(format!("A pod with a managed claim gets scheduler {scheduler}.")),
        (None, Some(false)) => Finding::failed(
            format!("A pod with a managed claim did not get scheduler {scheduler}."),
            OPEN_THE_WAY,
        ),
        (None, None) => Finding::warning(
            "The webhook is registered, but nothing shows whether it is asked.",
            "`headroom doctor --probe` finds out.",
        ),
    };
    Ok(vec![finding])
}

async fn if_unregistered(
    api: &Api,
    installation: &Installation,
    kind: &str,
) -> Result<Option<Finding>, Unread> {
    let registration = api.get::<Value>(&installation.webhook_path(kind)).await?;
    let is_gone = items(&registration.unwrap_or_default()["webhooks"]).next().is_none();
    Ok(is_gone.then(|| Finding::failed(format!("Its {kind} is gone, or empty."), "Run `helm upgrade`.")))
}
