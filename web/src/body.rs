//! Reading request bodies within bounds on size, time and the memory of all of them together.

use actix_web::HttpRequest;
use actix_web::error::PayloadError;
use actix_web::http::header;
use actix_web::web::{Bytes, Payload};
use futures::StreamExt;

use crate::budget::{CutOff, Lease, NoRoom};
use crate::limits;

/// How far a buffer is grown ahead of what has arrived.
const GROWTH: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum BodyError {
    #[error("the request body is too large: the limit is {}B", headroom_ledger::Bytes(*.limit as i64))]
    TooLarge { limit: usize },
    #[error("the request body did not arrive within {:?}", limits::BODY_TIME)]
    TooSlow,
    #[error(transparent)]
    Overloaded(#[from] NoRoom),
    #[error(transparent)]
    Stalled(#[from] CutOff),
    #[error("cannot read the request body: {0}")]
    Broken(#[from] PayloadError),
}

pub(crate) fn declared_length(request: &HttpRequest) -> Option<usize> {
    request.headers().get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

pub(crate) async fn read(
    request: &HttpRequest,
    payload: &mut Payload,
    limit: usize,
    lease: &mut Lease,
) -> Result<Bytes, BodyError> {
    let declared_length = declared_length(request);
    if declared_length.is_some_and(|length| length > limit) {
        return Err(BodyError::TooLarge { limit });
    }
    let body = collect(payload, declared_length, limit, lease);
    tokio::time::timeout(limits::BODY_TIME, body).await.unwrap_or(Err(BodyError::TooSlow))
}

/// Only what has arrived is paid for, so a caller cannot use up the budget by announcing a size.
async fn collect(
    payload: &mut Payload,
    declared_length: Option<usize>,
    limit: usize,
    lease: &mut Lease,
) -> Result<Bytes, BodyError> {
    let mut bytes = Vec::new();
    while let Some(chunk) = lease.wait_for_caller(payload.next()).await? {
        let chunk = chunk?;
        let length = bytes.len() + chunk.len();
        if length > limit {
            return Err(BodyError::TooLarge { limit });
        }
        lease.grow_to(length).await?;
        lease.count_moved(chunk.len());
        let is_whole_body = bytes.is_empty() && declared_length == Some(length);
        if is_whole_body {
            return Ok(chunk);
        }
        if length > bytes.capacity() {
            let ahead = declared_length.unwrap_or(2 * length).saturating_sub(length).min(GROWTH);
            bytes.reserve_exact(chunk.len() + ahead);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes.into())
}
