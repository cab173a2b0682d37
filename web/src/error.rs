//! Every way in which a request fails, with its text, its status and the outcome under which it is counted.

use std::num::ParseIntError;

use actix_web::error::QueryPayloadError;
use actix_web::http::StatusCode;
use headroom_actors::Denial;
use headroom_cluster::escape::printable;
use headroom_cluster::inquiry::{PlanError, pod_not_found};
use headroom_ledger::Bytes;
use tokio::task::JoinError;

use crate::answer::{Answer, RequestOutcome};
use crate::body::BodyError;
use crate::limits;
use crate::wire::{DecodeError, ReservationError, ReviewError};

/// The scheduler's routes fail with the statuses and the first words of the Deckhouse extender.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RequestError {
    #[error("not found")]
    UnknownPath,
    #[error("method not allowed")]
    NotPost,
    /// To a replica that forwarded the request here.
    #[error("not the leader")]
    NotLeader,
    #[error("stopping")]
    Stopping,
    #[error("{0}")]
    NotReady(String),

    #[error(transparent)]
    BodyTooSlow(BodyError),
    #[error(transparent)]
    Overloaded(BodyError),
    #[error("bad request: {0}")]
    BadBody(#[source] BodyError),

    #[error("internal server error: {0}")]
    BadSchedulerBody(#[source] BodyError),
    #[error("internal server error: {0}")]
    Undecodable(#[from] DecodeError),
    #[error("bad request: Pod is required")]
    NoPod,
    #[error("bad request: NodeNames or Nodes is required")]
    NoNodes,
    #[error("internal server error: {0}")]
    NotScored(Denial),

    #[error(transparent)]
    Reservation(#[from] ReservationError),
    #[error("bad request: {0}")]
    Review(#[from] ReviewError),
    #[error(transparent)]
    Question(#[from] QuestionError),
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    PageQuery(#[from] PageQueryError),

    #[error("{0}")]
    Denied(Denial),
    #[error(transparent)]
    Encoding(#[from] serde_json::Error),
}

/// Why `/v1/explain`, `/v1/plan` or `/v1/classes` has no answer.
#[derive(Debug, thiserror::Error)]
pub(crate) enum QuestionError {
    #[error("the query cannot be decoded")]
    Query(#[source] QueryPayloadError),
    #[error("all: expected true or false")]
    AllNotBoolean,
    #[error("replicas: expected a whole number")]
    ReplicasNotNumber(#[source] ParseIntError),
    #[error("give a pod, as pod=NAMESPACE/NAME")]
    NoPod,
    #[error("pod: that cannot be the name of a pod")]
    BadPodName,
    #[error("{}", pod_not_found(.0))]
    PodNotFound(String),
    #[error("cannot read Pod {0} in time")]
    PodTooSlow(String),
    #[error("{0}")]
    PodUnreadable(String),
    #[error("a pod can have at most {} claims", limits::CLAIMS_PER_POD)]
    TooManyClaims,
    #[error("the manifests are too large: the limit is {}B", Bytes(limits::MANIFESTS as i64))]
    ManifestsTooLarge,
    #[error("POST the manifests as the body: {0}")]
    NotManifests(String),
    /// The manifests can be read, but ask for something impossible.
    #[error("{0}")]
    Unanswerable(String),
    #[error("Headroom is stopping")]
    Interrupted(#[source] JoinError),
}

/// What is wrong with the query of `/page/status`.
#[derive(Debug, thiserror::Error)]
pub(crate) enum PageQueryError {
    #[error(transparent)]
    Undecodable(#[from] QueryPayloadError),
    #[error("the search is too long: the limit is {} bytes", limits::SEARCH_LENGTH)]
    SearchTooLong,
    #[error("{list} cannot be sorted by {column:?}")]
    UnknownColumn { list: &'static str, column: String },
    #[error("{list}-page: {source}")]
    PageNotNumber { list: &'static str, source: ParseIntError },
    #[error("paused-at: {0}")]
    ReadingNotNumber(#[source] ParseIntError),
}

impl From<Denial> for RequestError {
    fn from(denial: Denial) -> Self {
        Self::Denied(denial)
    }
}

impl RequestError {
    fn status(&self) -> StatusCode {
        match self {
            Self::UnknownPath => StatusCode::NOT_FOUND,
            Self::NotPost => StatusCode::METHOD_NOT_ALLOWED,
            Self::NotLeader => StatusCode::MISDIRECTED_REQUEST,
            Self::BodyTooSlow(_) => StatusCode::REQUEST_TIMEOUT,
            Self::Denied(Denial::TooManyReservations) => StatusCode::TOO_MANY_REQUESTS,
            Self::Question(error) => error.status(),
            Self::Stopping
            | Self::NotReady(_)
            | Self::Overloaded(_)
            | Self::Denied(_)
            | Self::Plan(PlanError::OutOfTime) => StatusCode::SERVICE_UNAVAILABLE,
            Self::BadSchedulerBody(_) | Self::Undecodable(_) | Self::NotScored(_) | Self::Encoding(_) => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
            Self::BadBody(_)
            | Self::NoPod
            | Self::NoNodes
            | Self::Reservation(_)
            | Self::Review(_)
            | Self::Plan(_)
            | Self::PageQuery(_) => StatusCode::BAD_REQUEST,
        }
    }

    fn outcome(&self) -> RequestOutcome {
        match self {
            Self::NotScored(Denial::Claims(_)) => RequestOutcome::Refused,
            Self::NotScored(_) | Self::NotLeader | Self::Denied(_) => RequestOutcome::Unavailable,
            _ if self.status() == StatusCode::SERVICE_UNAVAILABLE => RequestOutcome::Unavailable,
            _ => RequestOutcome::Invalid,
        }
    }

    /// One line of text.
    pub fn into_answer(self) -> Answer {
        Answer {
            status: self.status(),
            outcome: self.outcome(),
            ..Answer::text(format!("{}\n", printable(&self.to_string())))
        }
    }
}

impl QuestionError {
    fn status(&self) -> StatusCode {
        match self {
            Self::PodNotFound(_) => StatusCode::NOT_FOUND,
            Self::PodTooSlow(_) | Self::PodUnreadable(_) | Self::Interrupted(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            _ => StatusCode::BAD_REQUEST,
        }
    }
}
