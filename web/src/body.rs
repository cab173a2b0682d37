//! Reading request bodies within bounds on size, time and the memory of all of them together.

use std::fmt;
use std::sync::Arc;

use actix_web::HttpRequest;
use actix_web::http::header;
use actix_web::web::{Bytes, Payload};
use futures::StreamExt;
use headroom_ledger::Bytes as Size;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::limits;

#[derive(Debug, Clone)]
pub(crate) struct Budget {
    small: Arc<Semaphore>,
    large: Arc<Semaphore>,
}

/// A body, which keeps its part of the budget until it is dropped.
pub(crate) struct Body {
    pub bytes: Bytes,
    _paid: Vec<OwnedSemaphorePermit>,
}

#[derive(Debug)]
pub(crate) enum BodyError {
    TooLarge(usize),
    TooSlow,
    Overloaded,
    Broken(String),
}

impl fmt::Display for BodyError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge(limit) => {
                write!(formatter, "the request body is too large: the limit is {}B", Size(*limit as i64))
            }
            Self::TooSlow => {
                write!(formatter, "the request body did not arrive within {:?}", limits::BODY_TIME)
            }
            Self::Overloaded => {
                formatter.write_str("Headroom is overloaded: too many request bodies are in memory")
            }
            Self::Broken(why) => write!(formatter, "cannot read the request body: {why}"),
        }
    }
}

impl Budget {
    pub fn new() -> Self {
        let budget = |bytes| Arc::new(Semaphore::new(bytes));
        Self { small: budget(limits::SMALL_BODIES_IN_MEMORY), large: budget(limits::LARGE_BODIES_IN_MEMORY) }
    }

    pub async fn read(
        &self,
        request: &HttpRequest,
        payload: &mut Payload,
        limit: usize,
    ) -> Result<Body, BodyError> {
        let declared =
            request.headers().get(header::CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
        if declared.is_some_and(|length: usize| length > limit) {
            return Err(BodyError::TooLarge(limit));
        }
        let read = async {
            // Only what has arrived is paid for, so a caller cannot use up the budget by announcing a size.
            // Capacity that is never written to costs no memory either.
            let (mut bytes, mut paid) = (Vec::new(), Vec::<OwnedSemaphorePermit>::new());
            while let Some(chunk) = payload.next().await {
                let chunk = chunk.map_err(|error| BodyError::Broken(error.to_string()))?;
                let length = bytes.len() + chunk.len();
                if length > limit {
                    return Err(BodyError::TooLarge(limit));
                }
                let (tier, budget) =
                    if length <= limits::SMALL_BODY { (0, &self.small) } else { (1, &self.large) };
                let permit = budget
                    .clone()
                    .try_acquire_many_owned(chunk.len() as u32)
                    .map_err(|_| BodyError::Overloaded)?;
                let is_first_of_tier = paid.is_empty() || (tier == 1 && bytes.len() <= limits::SMALL_BODY);
                match paid.last_mut().filter(|_| !is_first_of_tier) {
                    Some(earlier) => earlier.merge(permit),
                    None => paid.push(permit),
                }
                if bytes.is_empty() && declared == Some(length) {
                    return Ok(Body { bytes: chunk, _paid: paid });
                }
                bytes.reserve(declared.unwrap_or(0).saturating_sub(bytes.len()));
                bytes.extend_from_slice(&chunk);
            }
            Ok(Body { bytes: bytes.into(), _paid: paid })
        };
        tokio::time::timeout(limits::BODY_TIME, read).await.unwrap_or(Err(BodyError::TooSlow))
    }
}
