//! The API port's routes. `docs/api.md` describes them for callers.

mod admission;
mod adoption;
mod inquiry;
mod page;
mod reports;
mod reservations;
mod scheduler;

use actix_web::http::Method;
use actix_web::{Resource, web};
pub(crate) use page::Readings;

use crate::answer::Answer;
use crate::call::Call;
use crate::error::RequestError;
use crate::exchange::{Handler, handled_by, method_not_allowed};
use crate::route::{Route, exactly};

/// Resources are tried in order, so the busiest come first.
pub(crate) fn configure(app: &mut web::ServiceConfig, readings: Readings) {
    let page_status = async move |call: &Call<'_>| page::status(call, &readings).await;
    app.service(any_method(Route::Filter, scheduler::filter))
        .service(any_method(Route::Prioritize, scheduler::prioritize))
        .service(any_method(Route::Preempt, scheduler::preempt))
        .service(post_only(Route::Admission, admission::claims))
        .service(post_only(Route::Adoption, adoption::pods))
        // The paths of TopoLVM's extender.
        .service(exactly("/predicate").route(handled_by(Route::Filter, scheduler::filter)))
        .service(exactly("/prioritize").route(handled_by(Route::Prioritize, scheduler::prioritize)))
        .service(post_only(Route::FilterAndScore, reservations::filter_and_score))
        .service(post_only(Route::Narrow, reservations::narrow))
        .service(any_method(Route::Status, reports::status))
        .service(leader_first(Route::Cache, reports::cache))
        .service(leader_first(Route::Stat, reports::stat))
        .service(leader_first(Route::Pools, reports::pools))
        .service(leader_first(Route::Observations, reports::observations))
        .service(leader_first(Route::Classes, inquiry::classes))
        .service(leader_first(Route::Accounts, inquiry::accounts))
        .service(leader_first(Route::Explain, inquiry::explain))
        .service(leader_first(Route::Plan, inquiry::plan))
        .service(leader_first(Route::PageStatus, page_status).wrap(page::browser_headers()))
        .configure(page::configure_files)
        .default_service(handled_by(Route::Unknown, unknown_path));
}

/// The admission port asks for no client certificate, so it serves nothing else.
pub(crate) fn configure_admission(app: &mut web::ServiceConfig) {
    app.service(post_only(Route::Admission, admission::claims))
        .service(post_only(Route::Adoption, adoption::pods))
        .default_service(handled_by(Route::Unknown, unknown_path));
}

fn any_method(route: Route, handler: impl Handler) -> Resource {
    exactly(route.path()).route(handled_by(route, handler))
}

fn post_only(route: Route, handler: impl Handler) -> Resource {
    exactly(route.path())
        .route(handled_by(route, handler).method(Method::POST))
        .route(method_not_allowed(route))
}

/// Only the leader knows the offers and reservations. If it cannot be reached, this replica's view serves.
fn leader_first(route: Route, handler: impl Handler) -> Resource {
    any_method(route, async move |call: &Call<'_>| match call.try_leader().await {
        Some(answer) => Ok(answer),
        None => handler(call).await,
    })
}

async fn unknown_path(_: &Call<'_>) -> Result<Answer, RequestError> {
    Err(RequestError::UnknownPath)
}
