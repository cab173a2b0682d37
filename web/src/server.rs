//! Starting and stopping the API server and the probe server.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use actix_web::dev::ServerHandle;
use actix_web::web::{self, Data};
use actix_web::{App, HttpServer};
use headroom_actors::{DEADLINE, Service};
use slog::Logger;

use crate::body::Budget;
use crate::forward::Forwarder;
use crate::telemetry::Telemetry;
use crate::tls::{Tls, TlsFiles};
use crate::{address, limits, probes, routes};

/// One scheduler sends one request at a time, and each worker costs memory.
const MAX_WORKERS: usize = 4;

/// After a handover, requests go on arriving until the Service has dropped this replica.
const FORWARD_AFTER_HANDOVER: Duration = Duration::from_secs(1);

/// So that a body of 5,000 names, or the reply, never waits for the peer to open the window.
const HTTP2_WINDOW: u32 = 1 << 20;

pub struct Options {
    pub listen: String,
    pub probes: Option<String>,
    /// `None` serves plain HTTP.
    pub tls: Option<TlsFiles>,
    pub pool_metrics: bool,
}

/// What all workers have in common.
pub(crate) struct Shared {
    pub service: Service,
    pub telemetry: Telemetry,
    pub budget: Budget,
    pub readings: routes::page::Readings,
    pub pool_metrics: bool,
    pub log: Logger,
    stopping: AtomicBool,
}

impl Shared {
    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }
}

pub struct Running {
    pub address: SocketAddr,
    pub probe_address: Option<SocketAddr>,
    shared: Arc<Shared>,
    api: ServerHandle,
    probes: Option<ServerHandle>,
}

/// Starts serving, and returns at once. Call it on an actix system. An error names the config key.
pub fn start(options: Options, service: Service, log: Logger) -> Result<Running, String> {
    let tls = options.tls.map(|files| Tls::start(files, log.clone())).transpose()?;
    let (telemetry, budget, stopping) = (Telemetry::new(), Budget::new(), AtomicBool::new(false));
    let (readings, pool_metrics) = (Default::default(), options.pool_metrics);
    let shared = Arc::new(Shared { service, telemetry, budget, readings, pool_metrics, log, stopping });
    let (api, address) =
        serve_api(&options.listen, tls, shared.clone()).map_err(|why| format!("listen: {why}"))?;
    let probes = options.probes.map(|address| serve_probes(&address, shared.clone())).transpose();
    let (probes, probe_address) = probes.map_err(|why| format!("health-probe-bind-address: {why}"))?.unzip();
    Ok(Running { address, probe_address, shared, api, probes })
}

type Started = Result<(ServerHandle, SocketAddr), Box<dyn std::error::Error>>;

fn serve_api(address: &str, tls: Option<Tls>, shared: Arc<Shared>) -> Started {
    let listener = address::listen(address)?;
    let (address, acceptor) = (listener.local_addr()?, tls.as_ref().map(Tls::acceptor).transpose()?);
    let app = move || {
        let worker = routes::Worker { shared: shared.clone(), forwarder: Forwarder::new(tls.clone()) };
        App::new().app_data(Data::new(worker)).default_service(web::to(routes::handle))
    };
    let server = HttpServer::new(app)
        .workers(std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_WORKERS)))
        .max_connections(limits::CONNECTIONS_PER_WORKER)
        .h2_max_concurrent_streams(limits::STREAMS_PER_CONNECTION)
        .h2_initial_window_size(HTTP2_WINDOW)
        .h2_initial_connection_window_size(HTTP2_WINDOW)
        .tls_handshake_timeout(limits::HEAD_TIME)
        .client_request_timeout(limits::HEAD_TIME)
        .keep_alive(limits::IDLE_TIME)
        // A caller that hangs up must cancel its request, so that it leaves no hold behind.
        .h1_allow_half_closed(false)
        .tcp_nodelay(true)
        .shutdown_timeout(DEADLINE.as_secs() + 1)
        .disable_signals();
    let server = match acceptor {
        Some(acceptor) => server.listen_openssl(listener, acceptor)?.run(),
        None => server.listen(listener)?.run(),
    };
    let handle = server.handle();
    actix::spawn(server);
    Ok((handle, address))
}

fn serve_probes(address: &str, shared: Arc<Shared>) -> Started {
    let listener = address::listen(address)?;
    let address = listener.local_addr()?;
    let app = move || App::new().app_data(Data::new(shared.clone())).default_service(web::to(probes::handle));
    let server = HttpServer::new(app).workers(1).disable_signals().listen(listener)?.run();
    let handle = server.handle();
    actix::spawn(server);
    Ok((handle, address))
}

impl Running {
    /// Hands over leadership, answers the requests in progress, and stops.
    pub async fn drain(self) {
        self.shared.stopping.store(true, Ordering::Relaxed);
        if self.shared.service.resign().await {
            tokio::time::sleep(FORWARD_AFTER_HANDOVER).await;
        }
        self.api.stop(true).await;
        if let Some(probes) = self.probes {
            probes.stop(false).await;
        }
    }
}
