//! The reservation API, which the replicated-volume controller calls.

use slog::debug;

use crate::answer::{Answer, RequestOutcome};
use crate::call::{Call, Served};
use crate::error::RequestError;
use crate::wire::{NarrowRequest, ScoreRequest};

pub(super) async fn filter_and_score(call: &Call<'_>) -> Result<Answer, RequestError> {
    let request = ScoreRequest::parse(call.body)?;
    let ScoreRequest { id, size, pools, ttl, .. } = &request;
    let ask = async || call.service().reserve(id.clone(), *size, pools.clone(), *ttl, call.deadline).await;
    let grants = match call.ask_actor_or_leader(ask).await? {
        Served::Here(grants) => grants?,
        Served::ByLeader(answer) => return Ok(answer),
    };
    debug!(call.log, "reserved"; "id" => %id.escape_debug(), "size" => size, "pools" => grants.len());
    let outcome = if grants.is_empty() { RequestOutcome::Refused } else { RequestOutcome::Ok };
    Ok(Answer::json(request.reply(&grants)).counted_as(outcome))
}

pub(super) async fn narrow(call: &Call<'_>) -> Result<Answer, RequestError> {
    let NarrowRequest { id, ttl, pool } = NarrowRequest::parse(call.body)?;
    let ask = async || call.service().narrow(id.clone(), pool.clone(), ttl, call.deadline).await;
    match call.ask_actor_or_leader(ask).await? {
        Served::Here(narrowed) => narrowed?,
        Served::ByLeader(answer) => return Ok(answer),
    }
    debug!(call.log, "narrowed"; "id" => %id.escape_debug(), "pool" => %pool.escape_debug());
    Ok(Answer::json("{}"))
}
