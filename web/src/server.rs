//! Starting and stopping the servers of the API port, the admission port and the probe port.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use actix_web::dev::{Server, ServerHandle};
use actix_web::web::{Data, ServiceConfig};
use actix_web::{App, HttpServer};
use headroom_actors::{DEADLINE, Service};
use openssl::error::ErrorStack;
use slog::Logger;

use crate::address::{self, ListenError};
use crate::budget::Budget;
use crate::call::Worker;
use crate::forward::Forwarder;
use crate::routes::Readings;
use crate::shared::Shared;
use crate::tls::{Callers, Tls, TlsError, TlsFiles};
use crate::{limits, probes, routes};

/// One scheduler sends one request at a time, and each worker costs memory.
const MAX_WORKERS: usize = 4;

/// After a handover, requests go on arriving until the Service has dropped this replica.
const FORWARD_AFTER_HANDOVER: Duration = Duration::from_secs(1);

/// So that a body of 5,000 names, or the reply, never waits for the peer to open the window.
const HTTP2_WINDOW: u32 = 1 << 20;

/// Where and how to serve.
pub struct Options {
    /// The API port's `HOST:PORT`. An empty host means every interface.
    pub listen: String,
    /// The same for `/healthz`, `/readyz` and `/metrics`, which are not served without it.
    pub probes: Option<String>,
    /// For the API port. `None` serves plain HTTP.
    pub tls: Option<TlsFiles>,
    /// Whether `/metrics` has gauges for each pool.
    pub pool_metrics: bool,
}

/// The servers, which run until [`Running::drain`].
pub struct Running {
    /// Where the API port listens, with the port that was chosen if 0 was asked for.
    pub address: SocketAddr,
    /// The same for the probe port.
    pub probe_address: Option<SocketAddr>,
    shared: Data<Shared>,
    api: ServerHandle,
    admission: Option<ServerHandle>,
    probes: Option<ServerHandle>,
}

/// Each message starts with the config key at fault.
#[derive(Debug, thiserror::Error)]
enum StartError {
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("listen: {0}")]
    ApiPort(#[source] PortError),
    #[error("admission-listen: {0}")]
    AdmissionPort(#[source] PortError),
    #[error("health-probe-bind-address: {0}")]
    ProbePort(#[source] PortError),
}

#[derive(Debug, thiserror::Error)]
enum PortError {
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Acceptor(#[from] ErrorStack),
    #[error(transparent)]
    Socket(#[from] io::Error),
}

/// How the API port and the admission port differ, apart from their routes.
struct PortRules {
    callers: Callers,
    workers: usize,
    budget: Budget,
}

/// A server that is listening.
struct Port {
    address: SocketAddr,
    handle: ServerHandle,
}

impl Port {
    fn spawn(address: SocketAddr, server: Server) -> Self {
        let handle = server.handle();
        actix::spawn(server);
        Self { address, handle }
    }
}

/// Starts serving, and returns at once. Call it on an actix system. An error names the config key.
pub fn start(options: Options, service: Service, log: Logger) -> Result<Running, String> {
    start_ports(options, service, log).map_err(|error| error.to_string())
}

fn start_ports(options: Options, service: Service, log: Logger) -> Result<Running, StartError> {
    let tls = options.tls.map(|files| Tls::start(files, log.clone())).transpose()?;
    let shared = Data::new(Shared::new(service, tls, options.pool_metrics, log));
    let api = serve_api(&options.listen, shared.clone()).map_err(StartError::ApiPort)?;
    let probes = match &options.probes {
        Some(address) => Some(serve_probes(address, shared.clone()).map_err(StartError::ProbePort)?),
        None => None,
    };
    Ok(Running {
        address: api.address,
        probe_address: probes.as_ref().map(|port| port.address),
        shared,
        api: api.handle,
        admission: None,
        probes: probes.map(|port| port.handle),
    })
}

fn serve_api(address: &str, shared: Data<Shared>) -> Result<Port, PortError> {
    let rules = PortRules {
        callers: Callers::Verified,
        workers: std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_WORKERS)),
        budget: Budget::new(limits::SMALL_REQUESTS_MEMORY, limits::LARGE_REQUESTS_MEMORY),
    };
    let readings = Readings::default();
    serve_routes(address, shared, rules, move |app| routes::configure(app, readings.clone()))
}

fn serve_admission(address: &str, shared: Data<Shared>) -> Result<Port, PortError> {
    let rules = PortRules {
        callers: Callers::Anyone,
        workers: 1,
        budget: Budget::new(limits::ADMISSION_MEMORY, limits::ADMISSION_MEMORY),
    };
    serve_routes(address, shared, rules, routes::configure_admission)
}

fn serve_routes(
    address: &str,
    shared: Data<Shared>,
    rules: PortRules,
    routes: impl Fn(&mut ServiceConfig) + Clone + Send + 'static,
) -> Result<Port, PortError> {
    let PortRules { callers, workers, budget } = rules;
    let listener = address::listen(address)?;
    let address = listener.local_addr()?;
    let acceptor = shared.tls.as_ref().map(|tls| tls.acceptor(callers)).transpose()?;
    let app = move || {
        let forwarder = Forwarder::new(shared.tls.clone());
        let worker = Worker { shared: shared.clone(), forwarder, budget: budget.clone() };
        App::new().app_data(Data::new(worker)).configure(&routes)
    };
    let server = HttpServer::new(app)
        .workers(workers)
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
    Ok(Port::spawn(address, server))
}

fn serve_probes(address: &str, shared: Data<Shared>) -> Result<Port, PortError> {
    let listener = address::listen(address)?;
    let address = listener.local_addr()?;
    let budget = Data::new(Budget::new(limits::REPORT_MEMORY, 2 * limits::REPORT_MEMORY));
    let app =
        move || App::new().app_data(shared.clone()).app_data(budget.clone()).configure(probes::configure);
    let server = HttpServer::new(app).workers(1).disable_signals().listen(listener)?.run();
    Ok(Port::spawn(address, server))
}

impl Running {
    /// Serves the routes under `/admission/` on a second port too, which asks for no client certificate since the API
    /// server has none. Call it at most once. An error names the config key.
    #[doc(hidden)]
    pub fn open_admission_port(&mut self, address: &str) -> Result<SocketAddr, String> {
        let port = serve_admission(address, self.shared.clone());
        let port = port.map_err(|error| StartError::AdmissionPort(error).to_string())?;
        self.admission = Some(port.handle);
        Ok(port.address)
    }

    /// Has `/admission/pods` give this scheduler to new pods with managed claims. Only the first call counts.
    #[doc(hidden)]
    pub fn adopt_pods_for(&self, scheduler: String) {
        self.shared.adopting_scheduler.get_or_init(|| scheduler);
    }

    /// Hands over leadership, answers the requests in progress, and stops.
    pub async fn drain(self) {
        self.shared.begin_stopping();
        if self.shared.service.resign().await {
            tokio::time::sleep(FORWARD_AFTER_HANDOVER).await;
        }
        let servers = [Some(self.api), self.admission].into_iter().flatten();
        futures::future::join_all(servers.map(|server| server.stop(true))).await;
        if let Some(probes) = self.probes {
            probes.stop(false).await;
        }
    }
}
