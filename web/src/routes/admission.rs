//! The route with which the API server asks about a write to a claim.
//!
//! After any other status than 200, the webhook's `failurePolicy` decides. So that is the answer only while it is
//! not even known whether the claim is managed.

use headroom_actors::{Admission, Intent};
use headroom_cluster::admission::claim_write;
use headroom_ledger::Cause;
use serde_json::value::RawValue;
use slog::{debug, info};

use crate::answer::{Answer, RequestOutcome};
use crate::call::{Call, Search, Served};
use crate::checkup::{PROBE_ANSWER, PROBE_PREFIX};
use crate::error::RequestError;
use crate::wire::ReviewRequest;

pub(super) async fn claims(call: &Call<'_>) -> Result<Answer, RequestError> {
    let request = ReviewRequest::decode(call.body)?;
    if !request.writes_claim() {
        return reply(call, &request, Admission::Allowed);
    }
    let service = call.service();
    call.worker.shared.last_calls.note_admission(service.clock().now());
    if request.dry_run == Some(true) && request.name.starts_with(PROBE_PREFIX) {
        return Ok(Answer::encode(&request.deny(PROBE_ANSWER))?);
    }
    if service.is_observing() {
        return reply(call, &request, Admission::Allowed);
    }
    let object = request.object.map_or("null", RawValue::get);
    let write = match claim_write(service.drivers(), object, request.old_object.map(RawValue::get)) {
        Ok(Some(write)) => write,
        Ok(None) => return reply(call, &request, Admission::Allowed),
        Err(why) => {
            let warning = format!("the claim cannot be read, so its space was not checked: {why}");
            return reply(call, &request, Admission::Warned(warning));
        }
    };
    let intent = if request.dry_run == Some(true) { Intent::DryRun } else { Intent::Hold };
    let admission =
        match call.find_who_answers(async || service.admit(&write, intent, call.deadline).await).await? {
            Search::Found(Served::Here(admission)) => admission?,
            Search::Found(Served::ByLeader(answer)) => return Ok(answer),
            Search::NoLeader(denial) => service.admission_without_leader(&write, &denial),
        };
    reply(call, &request, admission)
}

/// Logs the decision, and encodes it.
fn reply(call: &Call<'_>, request: &ReviewRequest<'_>, admission: Admission) -> Result<Answer, RequestError> {
    let claim = format!("{}/{}", request.namespace, request.name);
    let claim = claim.escape_debug();
    let one_line = |text: &str| text.replace(char::is_control, " ");
    match admission {
        Admission::Allowed => {
            debug!(call.log, "claim admitted"; "claim" => %claim);
            Ok(Answer::encode(&request.allow())?)
        }
        Admission::Warned(warning) => {
            info!(call.log, "claim admitted with a warning"; "claim" => %claim, "warning" => one_line(&warning));
            Ok(Answer::encode(&request.warn(&warning))?)
        }
        Admission::Denied(reason) => {
            info!(call.log, "claim denied"; "claim" => %claim, "reason" => one_line(&reason.message));
            let outcome = match reason.cause {
                Cause::Unavailable => RequestOutcome::Unavailable,
                _ => RequestOutcome::Refused,
            };
            Ok(Answer::encode(&request.deny(&reason.message))?.counted_as(outcome))
        }
    }
}
