//! The routes that kube-scheduler calls.
//!
//! The scheduler goes on *without* an extender that answers with an error, so once a filter request has been
//! understood, every failure is a 200 that refuses all nodes with the reason. In observe mode the actor is not asked
//! at all, so that nothing about its state can refuse or delay a pod.

use std::sync::Arc;

use headroom_actors::core::{PodRequest, Request};
use headroom_actors::{Denial, Intent};
use headroom_ledger::{Cause, Pod, Reason, Verdicts, short_name};
use slog::{debug, info};

use crate::answer::{Answer, JSON, RequestOutcome};
use crate::call::{Call, Served};
use crate::checkup::{PROBE_ANSWER, PROBE_PREFIX};
use crate::error::RequestError;
use crate::limits;
use crate::wire::{self, ExtenderArgs, PreemptArgs};

pub(super) async fn filter(call: &Call<'_>) -> Result<Answer, RequestError> {
    let (pod, args) = decode(call)?;
    // A dry run may be anybody's, and does not show that the scheduler asks.
    if !args.dry_run {
        call.worker.shared.last_calls.note_filter(args.nodes.len(), call.service().clock().now());
    }
    if is_probe(&pod) {
        let reason = Reason::new(Cause::Unavailable, format!("{PROBE_ANSWER}; nodes: {}", args.nodes.len()));
        let verdicts = Verdicts::all_fail(args.nodes.len(), reason);
        return Ok(Answer::of_content(JSON, wire::filter_content(&args, &verdicts, call.body)));
    }
    let request =
        PodRequest { pod, state: args.pod_state.clone(), nodes: args.nodes.clone(), intent: intent(&args) };
    let pod = &request.pod;
    let verdicts = match judge(call, Request::Filter, &request).await? {
        Served::Here(judged) => verdict_on_each(args.nodes.len(), judged),
        Served::ByLeader(answer) => return Ok(answer),
    };
    let outcome = record_verdicts(call, pod, &verdicts, args.nodes.len());
    // A pod with too many claims would only be refused again.
    if outcome == RequestOutcome::Unavailable && check_claim_count(pod).is_ok() {
        call.service().owe_wake_up();
    }
    Ok(Answer::of_content(JSON, wire::filter_content(&args, &verdicts, call.body)).counted_as(outcome))
}

pub(super) async fn prioritize(call: &Call<'_>) -> Result<Answer, RequestError> {
    let (pod, args) = decode(call)?;
    let ask = async || {
        if call.service().is_observing() {
            return Ok(None);
        }
        check_claim_count(&pod)?;
        call.service().prioritize(&pod, &args.nodes, intent(&args), call.deadline).await
    };
    let scores = match call.ask_actor_or_leader(ask).await? {
        // A failed prioritize only adds no score, and filter has had the last word on safety.
        Served::Here(scores) => scores.map_err(RequestError::NotScored)?,
        Served::ByLeader(answer) => return Ok(answer),
    };
    let scores = scores.unwrap_or_else(|| vec![0; args.nodes.len()]);
    Ok(Answer::json(wire::prioritize_reply(&args, &scores)))
}

/// Keeps only the candidates on which evicting pods could let this one run.
pub(super) async fn preempt(call: &Call<'_>) -> Result<Answer, RequestError> {
    let mut args = PreemptArgs::decode(call.body)?;
    let pod = args.pod.take().ok_or(RequestError::NoPod)?;
    let nodes = Arc::new(args.nodes.clone());
    // Only a pod that can be read shows whether it was nominated.
    let intent = if args.pod_state.uid.is_some() { Intent::Hold } else { Intent::DryRun };
    let request = PodRequest { pod, state: args.pod_state.clone(), nodes: nodes.clone(), intent };
    let verdicts = match judge(call, Request::Preempt, &request).await? {
        Served::Here(judged) => verdict_on_each(nodes.len(), judged),
        Served::ByLeader(answer) => return Ok(answer),
    };
    let has_room = |node| verdicts.reason(node).is_none_or(|reason| reason.cause == Cause::AttachLimit);
    let keep = |node| has_room(node) && !is_probe(&request.pod);
    Ok(Answer::json(wire::preempt_reply(&args, keep)))
}

/// The body of a filter or prioritize request, which must have a pod and nodes.
fn decode<'a>(call: &Call<'a>) -> Result<(Pod, ExtenderArgs<'a>), RequestError> {
    let mut args = ExtenderArgs::decode(call.body)?;
    let pod = args.pod.take().ok_or(RequestError::NoPod)?;
    if args.nodes.is_empty() {
        return Err(RequestError::NoNodes);
    }
    Ok((pod, args))
}

/// Whether `headroom doctor` made the pod, to see whether its scheduler asks.
fn is_probe(pod: &Pod) -> bool {
    pod.claims.is_empty() && short_name(&pod.name).starts_with(PROBE_PREFIX)
}

fn intent(args: &ExtenderArgs<'_>) -> Intent {
    if args.dry_run { Intent::DryRun } else { Intent::Hold }
}

fn check_claim_count(pod: &Pod) -> Result<(), Denial> {
    if pod.claims.len() <= limits::CLAIMS_PER_POD {
        return Ok(());
    }
    Err(Denial::Unavailable(format!("the pod has too many claims: the limit is {}", limits::CLAIMS_PER_POD)))
}

async fn judge(
    call: &Call<'_>,
    verb: fn(PodRequest) -> Request,
    request: &PodRequest,
) -> Result<Served<Option<Verdicts>>, RequestError> {
    let ask = async || {
        if call.service().is_observing() {
            return Ok(None);
        }
        check_claim_count(&request.pod)?;
        call.service().judge(verb, request.clone(), call.deadline).await
    };
    call.ask_actor_or_leader(ask).await
}

/// A pod with no managed claim passes everywhere, and one that could not be judged passes nowhere.
fn verdict_on_each(node_count: usize, judged: Result<Option<Verdicts>, Denial>) -> Verdicts {
    match judged {
        Ok(Some(verdicts)) => verdicts,
        Ok(None) => Verdicts::all_pass(node_count),
        Err(denial) => Verdicts::all_fail(node_count, denial.reason()),
    }
}

/// Counts the refusals, logs the decision, and says how the request is to be counted.
fn record_verdicts(call: &Call<'_>, pod: &Pod, verdicts: &Verdicts, node_count: usize) -> RequestOutcome {
    let reasons = verdicts.reasons();
    for (reason, nodes) in reasons {
        call.service().metrics().count_refusals(reason.cause, *nodes);
    }
    let name = pod.name.escape_debug();
    if verdicts.passed() > 0 {
        debug!(call.log, "pod fits"; "pod" => %name, "passed" => verdicts.passed(), "offered" => node_count);
        return RequestOutcome::Ok;
    }
    let counted_reasons = reasons
        .iter()
        .map(|(reason, nodes)| format!("{nodes} x {}", reason.message.replace(char::is_control, " ")));
    info!(call.log, "pod refused"; "pod" => %name, "reasons" => counted_reasons.collect::<Vec<_>>().join("; "));
    if reasons.iter().any(|(reason, _)| reason.cause == Cause::Unavailable) {
        RequestOutcome::Unavailable
    } else {
        RequestOutcome::Refused
    }
}
