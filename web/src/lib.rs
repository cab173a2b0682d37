//! Headroom's HTTP routes, TLS and status page. Parsing and encoding happen here; nothing is decided here.
//!
//! `routes/mod.rs` lists the routes of the API port, and `exchange.rs` has the steps that every request to
//! one of them goes through.

mod address;
mod answer;
mod body;
mod budget;
mod call;
// This and `observations` are public for `headroom doctor` alone.
#[doc(hidden)]
pub mod checkup;
mod content;
mod error;
mod exchange;
mod forward;
mod last_calls;
mod limits;
#[doc(hidden)]
pub mod observations;
mod outage;
mod outcome_gauges;
mod probes;
mod route;
mod routes;
mod scrape;
mod server;
mod shared;
mod telemetry;
mod tls;
pub mod wire;

pub use headroom_cluster::go_syntax::{parse_duration, split_host_and_port};
pub use server::{Options, Running, start};
pub use tls::TlsFiles;
