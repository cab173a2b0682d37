//! The probe port: `/healthz`, `/readyz` and `/metrics`. It has its own thread, and needs no answer from the
//! actor but for the per-pool gauges, so it goes on answering under overload.

use actix_web::HttpResponse;
use actix_web::web::{self, Data, ServiceConfig};

use crate::answer::Answer;
use crate::budget::Budget;
use crate::error::RequestError;
use crate::route::exactly;
use crate::scrape;
use crate::shared::Shared;

pub(crate) fn configure(app: &mut ServiceConfig) {
    app.service(exactly("/healthz").to(health))
        .service(exactly("/readyz").to(readiness))
        .service(exactly("/metrics").to(scrape::metrics))
        .default_service(web::to(unknown_path));
}

async fn health(budget: Data<Budget>) -> HttpResponse {
    Answer::text("ok").into_response(budget.lease(0))
}

async fn readiness(shared: Data<Shared>, budget: Data<Budget>) -> HttpResponse {
    let service = &shared.service;
    let answer = if shared.is_stopping() {
        RequestError::Stopping.into_answer()
    } else if let Some(why) = service.standing().why_unready(service.clock().now()) {
        RequestError::NotReady(why).into_answer()
    } else {
        Answer::text("ok")
    };
    answer.into_response(budget.lease(0))
}

async fn unknown_path(budget: Data<Budget>) -> HttpResponse {
    RequestError::UnknownPath.into_answer().into_response(budget.lease(0))
}
