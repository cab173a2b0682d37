//! The probe port: `/healthz`, `/readyz`, `/metrics` and `/checkup`. It has its own thread, and the first three need no
//! answer from the actor but for some gauges, so they go on answering under overload.

use actix_web::HttpResponse;
use actix_web::web::{self, Data, ServiceConfig};

use crate::answer::Answer;
use crate::budget::Budget;
use crate::error::RequestError;
use crate::route::exactly;
use crate::shared::Shared;
use crate::{checkup, scrape};

pub(crate) fn configure(app: &mut ServiceConfig) {
    app.service(exactly("/healthz").to(health))
        .service(exactly("/readyz").to(readiness))
        .service(exactly("/metrics").to(scrape::metrics))
        .service(exactly("/checkup").to(checkup::checkup))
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
