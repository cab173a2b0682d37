//! The reservation API, which the replicated-volume controller calls.

use actix_web::http::StatusCode;
use headroom_actors::Denial;
use slog::debug;

use super::{Call, Served};
use crate::answer::Answer;
use crate::wire::{NarrowRequest, ScoreRequest};

fn here<T>(served: Served<T>) -> Result<T, Answer> {
    match served {
        Served::Here(Ok(value)) => Ok(value),
        Served::Here(Err(denial @ Denial::TooManyReservations)) => {
            Err(Answer::error(StatusCode::TOO_MANY_REQUESTS, denial).counted_as("unavailable"))
        }
        Served::Here(Err(denial)) => Err(Answer::unavailable(denial)),
        Served::ByLeader(answer) => Err(answer),
    }
}

pub(super) async fn filter_and_score(call: &Call<'_>) -> Result<Answer, Answer> {
    let request = ScoreRequest::parse(&call.body).map_err(Answer::bad_request)?;
    let ScoreRequest { id, size, pools, ttl, .. } = &request;
    let ask = async || call.service().reserve(id.clone(), *size, pools.clone(), *ttl, call.deadline).await;
    let grants = here(call.serve(ask).await)?;
    debug!(call.log, "reserved"; "id" => %id.escape_debug(), "size" => size, "pools" => grants.len());
    Ok(Answer::json(request.reply(&grants)).counted_as(if grants.is_empty() { "refused" } else { "ok" }))
}

pub(super) async fn narrow(call: &Call<'_>) -> Result<Answer, Answer> {
    let NarrowRequest { id, ttl, pool } = NarrowRequest::parse(&call.body).map_err(Answer::bad_request)?;
    here(
        call.serve(async || call.service().narrow(id.clone(), pool.clone(), ttl, call.deadline).await).await,
    )?;
    debug!(call.log, "narrowed"; "id" => %id.escape_debug(), "pool" => %pool.escape_debug());
    Ok(Answer::json("{}"))
}
