//! An HTTP answer, and the outcome under which it is counted.

use std::borrow::Cow;

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderValue};
use actix_web::web::Bytes;
use headroom_cluster::escape;
use serde::Serialize;

use crate::budget::Lease;
use crate::content::Content;

pub(crate) const TEXT: &str = "text/plain; charset=utf-8";
pub(crate) const JSON: &str = "application/json";

/// The `outcome` label of `headroom_requests_total`. `docs/monitoring.md` describes each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RequestOutcome {
    Ok,
    Refused,
    Invalid,
    Unavailable,
    Forwarded,
}

impl RequestOutcome {
    pub fn label(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Refused => "refused",
            Self::Invalid => "invalid",
            Self::Unavailable => "unavailable",
            Self::Forwarded => "forwarded",
        }
    }
}

pub(crate) struct Answer {
    pub status: StatusCode,
    pub content_type: HeaderValue,
    pub body: Content,
    pub outcome: RequestOutcome,
}

impl Answer {
    pub fn ok(content_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self::of_content(content_type, body.into().into())
    }

    pub fn of_content(content_type: &'static str, body: Content) -> Self {
        Self {
            status: StatusCode::OK,
            content_type: HeaderValue::from_static(content_type),
            body,
            outcome: RequestOutcome::Ok,
        }
    }

    pub fn text(text: impl Into<Bytes>) -> Self {
        Self::ok(TEXT, text)
    }

    /// For JSON that has no character left which a terminal would obey.
    pub fn json(json: impl Into<Bytes>) -> Self {
        Self::ok(JSON, json)
    }

    pub fn encode(value: &impl Serialize) -> serde_json::Result<Self> {
        let json = serde_json::to_string(value)?;
        Ok(match escape::json(&json) {
            Cow::Owned(escaped) => Self::json(escaped),
            Cow::Borrowed(_) => Self::json(json),
        })
    }

    pub fn counted_as(self, outcome: RequestOutcome) -> Self {
        Self { outcome, ..self }
    }

    pub fn into_response(self, lease: Lease) -> HttpResponse {
        // Names from the cluster appear in answers, and no browser may take them for markup.
        HttpResponse::build(self.status)
            .insert_header((header::CONTENT_TYPE, self.content_type))
            .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
            .body(self.body.into_body(lease))
    }
}
