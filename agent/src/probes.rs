//! `/healthz`, `/readyz` and `/metrics`.

use std::net::TcpListener;
use std::sync::Arc;

use actix::Addr;
use actix_web::web::{self, Data, ServiceConfig};
use actix_web::{App, HttpResponse, HttpServer};
use slog::{Logger, info};

use crate::args::{Address, Args};
use crate::error::Error;
use crate::metrics::Metrics;
use crate::reconciler::{Readiness, Reconciler};

pub fn serve(
    args: &Args,
    reconciler: &Addr<Reconciler>,
    metrics: Arc<Metrics>,
    log: &Logger,
) -> Result<(), Error> {
    let reconciler = Data::new(reconciler.clone());
    listen("--health-probe-bind-address", &args.health_probe_bind_address, log, move |app| {
        app.app_data(reconciler.clone());
        app.route("/healthz", web::get().to(health)).route("/readyz", web::get().to(readiness));
    })?;
    listen("--metrics-bind-address", &args.metrics_bind_address, log, move |app| {
        app.app_data(Data::from(metrics.clone())).route("/metrics", web::get().to(scrape));
    })
}

fn listen(
    flag: &'static str,
    address: &Address,
    log: &Logger,
    routes: impl Fn(&mut ServiceConfig) + Clone + Send + 'static,
) -> Result<(), Error> {
    let failed = |source| Error::Listen { flag, source };
    let listener = TcpListener::bind(address.0.as_slice()).map_err(failed)?;
    info!(log, "listening"; "flag" => flag, "address" => %listener.local_addr().map_err(failed)?);
    let server = HttpServer::new(move || App::new().configure(routes.clone())).workers(1).disable_signals();
    actix::spawn(server.listen(listener).map_err(failed)?.run());
    Ok(())
}

/// Stays healthy while LVM or the API server is unwell, since a restart would cure neither.
async fn health(reconciler: Data<Addr<Reconciler>>) -> HttpResponse {
    answer(reconciler.send(Readiness).await.map(drop))
}

async fn readiness(reconciler: Data<Addr<Reconciler>>) -> HttpResponse {
    match reconciler.send(Readiness).await {
        Ok(readiness) => answer(readiness),
        Err(dead) => answer(Err(dead)),
    }
}

fn answer(state: Result<(), impl std::error::Error>) -> HttpResponse {
    let (mut response, text) = match state {
        Ok(()) => (HttpResponse::Ok(), "ok".to_owned()),
        Err(reason) => (HttpResponse::ServiceUnavailable(), reason.to_string()),
    };
    response.content_type("text/plain; charset=utf-8").body(text + "\n")
}

async fn scrape(metrics: Data<Metrics>) -> HttpResponse {
    const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    match metrics.encode() {
        Ok(text) => HttpResponse::Ok().content_type(OPEN_METRICS).body(text),
        Err(_) => HttpResponse::InternalServerError().finish(),
    }
}
