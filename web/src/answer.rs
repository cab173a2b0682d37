//! An HTTP answer, and the outcome under which it is counted.

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderValue};
use actix_web::web::Bytes;
use serde::Serialize;

const TEXT: &str = "text/plain; charset=utf-8";

#[derive(Debug)]
pub(crate) struct Answer {
    pub status: StatusCode,
    pub content_type: HeaderValue,
    pub body: Bytes,
    /// The `outcome` label of `headroom_requests_total`.
    pub outcome: &'static str,
}

impl Answer {
    pub fn ok(content_type: &'static str, body: impl Into<Bytes>) -> Self {
        let content_type = HeaderValue::from_static(content_type);
        Self { status: StatusCode::OK, content_type, body: body.into(), outcome: "ok" }
    }

    pub fn text(text: impl Into<Bytes>) -> Self {
        Self::ok(TEXT, text)
    }

    pub fn json(json: impl Into<Bytes>) -> Self {
        Self::ok("application/json", json)
    }

    pub fn encode(value: &impl Serialize) -> Self {
        serde_json::to_vec(value)
            .map_or_else(|error| Self::error(StatusCode::INTERNAL_SERVER_ERROR, error), Self::json)
    }

    /// One line of text.
    pub fn error(status: StatusCode, message: impl std::fmt::Display) -> Self {
        let outcome = if status == StatusCode::SERVICE_UNAVAILABLE { "unavailable" } else { "invalid" };
        Self { status, outcome, ..Self::text(format!("{message}\n")) }
    }

    pub fn bad_request(message: impl std::fmt::Display) -> Self {
        Self::error(StatusCode::BAD_REQUEST, message)
    }

    pub fn unavailable(message: impl std::fmt::Display) -> Self {
        Self::error(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub fn counted_as(self, outcome: &'static str) -> Self {
        Self { outcome, ..self }
    }

    pub fn into_response(self) -> HttpResponse {
        // Names from the cluster appear in answers, and no browser may take them for markup.
        HttpResponse::build(self.status)
            .insert_header((header::CONTENT_TYPE, self.content_type))
            .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
            .body(self.body)
    }
}
