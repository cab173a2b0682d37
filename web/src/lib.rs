//! Headroom's HTTP routes, TLS and status page. Parsing and encoding happen here; nothing is decided here.

mod address;
mod answer;
mod body;
mod forward;
mod limits;
mod probes;
mod routes;
mod scrape;
mod server;
mod telemetry;
mod tls;
pub mod wire;

pub use address::split_host_and_port;
pub use server::{Options, Running, start};
pub use tls::TlsFiles;
pub use wire::parse_duration;
