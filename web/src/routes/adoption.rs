//! The route with which the API server asks whether a new pod should get the scheduler that asks Headroom.
//!
//! It never denies. Whatever goes wrong leaves the pod with the scheduler that it has.

use std::time::{Duration, Instant};

use headroom_actors::Denial;
use headroom_cluster::adoption::Adoptable;
use serde_json::value::RawValue;
use slog::{info, warn};

use crate::answer::{Answer, RequestOutcome};
use crate::call::Call;
use crate::error::RequestError;
use crate::wire::ReviewRequest;

/// The pod's creation waits for the answer. The chart's webhook gives up a second later.
const TIME_LIMIT: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
enum Undecided {
    #[error("the pod cannot be read: {0}")]
    Unreadable(String),
    #[error("{0}")]
    Denied(Denial),
    #[error("its claims could not be read within {TIME_LIMIT:?}")]
    TooSlow,
}

pub(super) async fn pods(call: &Call<'_>) -> Result<Answer, RequestError> {
    let request = ReviewRequest::decode(call.body)?;
    let scheduler = call.worker.shared.adopting_scheduler.get();
    let Some(scheduler) = scheduler.filter(|_| request.creates_pod() && !call.service().is_observing())
    else {
        return Ok(Answer::encode(&request.allow())?);
    };
    let name = if request.name.is_empty() { "(name to be generated)" } else { &request.name };
    let pod = format!("{}/{name}", request.namespace);
    let needs = tokio::time::timeout(TIME_LIMIT, needs_headroom(call, &request)).await;
    match needs.unwrap_or(Err(Undecided::TooSlow)) {
        Ok(false) => Ok(Answer::encode(&request.allow())?),
        Ok(true) => {
            info!(call.log, "pod adopted"; "pod" => %pod.escape_debug(), "scheduler" => scheduler);
            Ok(Answer::encode(&request.name_scheduler(scheduler))?)
        }
        Err(why) => {
            let warning = format!("the pod keeps its scheduler, since {why}");
            warn!(call.log, "pod not adopted"; "pod" => %pod.escape_debug(), "error" => %warning.escape_debug());
            Ok(Answer::encode(&request.warn(&warning))?.counted_as(RequestOutcome::Unavailable))
        }
    }
}

async fn needs_headroom(call: &Call<'_>, request: &ReviewRequest<'_>) -> Result<bool, Undecided> {
    let (service, object) = (call.service(), request.object.map_or("null", RawValue::get));
    let adoptable = Adoptable::read(&request.namespace, object).map_err(Undecided::Unreadable)?;
    let Some(Adoptable { pod, ephemeral_classes }) = adoptable else { return Ok(false) };
    let has_managed_class =
        service.read(move |ledger, _| ephemeral_classes.iter().any(|it| ledger.manages_class(it.as_deref())));
    Ok(has_managed_class.await.map_err(Undecided::Denied)?
        || service.has_managed_claim(pod, Instant::now() + TIME_LIMIT).await.map_err(Undecided::Denied)?)
}
