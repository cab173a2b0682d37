//! The probe port: `/healthz`, `/readyz` and `/metrics`. It has its own thread, and needs no answer from the
//! actor but for the per-pool gauges, so it goes on answering under overload.

use std::sync::Arc;

use actix_web::http::StatusCode;
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};

use crate::answer::Answer;
use crate::scrape;
use crate::server::Shared;

pub(crate) async fn handle(request: HttpRequest, shared: Data<Arc<Shared>>) -> HttpResponse {
    let service = &shared.service;
    let answer = match request.path() {
        "/healthz" => Answer::text("ok"),
        "/readyz" if shared.is_stopping() => Answer::unavailable("stopping"),
        "/readyz" => service
            .standing()
            .why_unready(service.clock().now())
            .map_or(Answer::text("ok"), Answer::unavailable),
        "/metrics" => return scrape::answer(&shared),
        _ => Answer::error(StatusCode::NOT_FOUND, "not found"),
    };
    answer.into_response()
}
