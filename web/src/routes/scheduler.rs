//! The routes that kube-scheduler calls.
//!
//! The scheduler goes on *without* an extender that answers with an error, so once a filter request has been
//! understood, every failure is a 200 that refuses all nodes with the reason.

use std::fmt::Display;
use std::sync::Arc;

use actix_web::http::StatusCode;
use headroom_actors::{Denial, Effect};
use headroom_ledger::{Cause, NodeNames, Pod, Verdicts};
use slog::{debug, info};

use super::{Call, Served};
use crate::answer::Answer;
use crate::limits;
use crate::wire::{self, ExtenderArgs, PreemptArgs};

/// The status and the first words are the original's.
pub(super) fn undecodable(why: impl Display) -> Answer {
    Answer::error(StatusCode::INTERNAL_SERVER_ERROR, format_args!("internal server error: {why}"))
}

fn required(pod: Option<Pod>) -> Result<Pod, Answer> {
    pod.ok_or_else(|| Answer::bad_request("bad request: Pod is required"))
}

fn parse<'a>(call: &'a Call<'_>) -> Result<(Pod, ExtenderArgs<'a>, Effect), Answer> {
    let mut args = ExtenderArgs::parse(&call.body).map_err(undecodable)?;
    let pod = required(args.pod.take())?;
    if args.nodes.is_empty() {
        return Err(Answer::bad_request("bad request: NodeNames or Nodes is required"));
    }
    let effect = if args.dry_run { Effect::DryRun } else { Effect::Hold };
    Ok((pod, args, effect))
}

fn check_claim_count(pod: &Pod) -> Result<(), Denial> {
    if pod.claims.len() <= limits::CLAIMS_PER_POD {
        return Ok(());
    }
    Err(Denial::Unavailable(format!("the pod has too many claims: the limit is {}", limits::CLAIMS_PER_POD)))
}

/// `Err` is the leader's answer.
async fn judge(
    call: &Call<'_>,
    pod: &Pod,
    nodes: &Arc<NodeNames>,
    effect: Effect,
) -> Result<Verdicts, Answer> {
    let ask = async || {
        check_claim_count(pod)?;
        call.service().filter(pod, nodes, effect, call.deadline).await
    };
    match call.serve(ask).await {
        Served::Here(Ok(verdicts)) => Ok(verdicts.unwrap_or_else(|| Verdicts::all_pass(nodes.len()))),
        Served::Here(Err(denial)) => Ok(Verdicts::all_fail(nodes.len(), denial.reason())),
        Served::ByLeader(answer) => Err(answer),
    }
}

pub(super) async fn filter(call: &Call<'_>) -> Result<Answer, Answer> {
    let (pod, args, effect) = parse(call)?;
    let verdicts = judge(call, &pod, &args.nodes, effect).await?;
    let reasons = verdicts.reasons();
    reasons.iter().for_each(|(reason, nodes)| call.service().metrics().count_refusals(reason.cause, *nodes));

    let name = pod.name.escape_debug();
    let outcome = if verdicts.passed() > 0 {
        debug!(call.log, "pod fits"; "pod" => %name, "passed" => verdicts.passed(), "offered" => args.nodes.len());
        "ok"
    } else {
        let why = reasons
            .iter()
            .map(|(reason, nodes)| format!("{nodes} x {}", reason.message.replace(char::is_control, " ")));
        info!(call.log, "pod refused"; "pod" => %name, "reasons" => why.collect::<Vec<_>>().join("; "));
        if reasons.iter().any(|(reason, _)| reason.cause == Cause::Unavailable) {
            "unavailable"
        } else {
            "refused"
        }
    };
    if outcome == "unavailable" && check_claim_count(&pod).is_ok() {
        call.service().owe_wake_up();
    }
    Ok(Answer::json(wire::filter_reply(&args, &verdicts)).counted_as(outcome))
}

pub(super) async fn prioritize(call: &Call<'_>) -> Result<Answer, Answer> {
    let (pod, args, effect) = parse(call)?;
    let ask = async || {
        check_claim_count(&pod)?;
        call.service().prioritize(&pod, &args.nodes, effect, call.deadline).await
    };
    match call.serve(ask).await {
        Served::Here(Ok(scores)) => {
            let scores = scores.unwrap_or_else(|| vec![0; args.nodes.len()]);
            Ok(Answer::json(wire::prioritize_reply(&args, &scores)))
        }
        // A failed prioritize only adds no score, and filter has had the last word on safety.
        Served::Here(Err(denial @ Denial::Claims(_))) => Err(undecodable(denial).counted_as("refused")),
        Served::Here(Err(denial)) => Err(undecodable(denial).counted_as("unavailable")),
        Served::ByLeader(answer) => Ok(answer),
    }
}

/// Keeps only the candidates on which evicting pods could let this one run.
pub(super) async fn preempt(call: &Call<'_>) -> Result<Answer, Answer> {
    let mut args = PreemptArgs::parse(&call.body).map_err(undecodable)?;
    let pod = required(args.pod.take())?;
    let verdicts = judge(call, &pod, &Arc::new(args.nodes.clone()), Effect::DryRun).await?;
    let keep = |node| verdicts.reason(node).is_none_or(|reason| reason.cause == Cause::AttachLimit);
    Ok(Answer::json(wire::preempt_reply(&args, keep)))
}
