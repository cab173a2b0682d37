//! What the workers of all ports have in common.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use headroom_actors::Service;
use slog::Logger;

use crate::last_calls::LastCalls;
use crate::outage::LeaderOutage;
use crate::telemetry::Telemetry;
use crate::tls::Tls;

pub(crate) struct Shared {
    pub service: Service,
    pub telemetry: Telemetry,
    pub leader_outage: LeaderOutage,
    pub last_calls: LastCalls,
    /// `None` if the API port serves plain HTTP.
    pub tls: Option<Tls>,
    /// The name that pods with managed claims are given as their scheduler, if any.
    pub adopting_scheduler: OnceLock<String>,
    pub pool_metrics: bool,
    pub log: Logger,
    stopping: AtomicBool,
}

impl Shared {
    pub fn new(service: Service, tls: Option<Tls>, pool_metrics: bool, log: Logger) -> Self {
        Self {
            service,
            telemetry: Telemetry::new(),
            leader_outage: LeaderOutage::default(),
            last_calls: LastCalls::default(),
            tls,
            adopting_scheduler: OnceLock::new(),
            pool_metrics,
            log,
            stopping: AtomicBool::new(false),
        }
    }

    /// From now on `/readyz` fails.
    pub fn begin_stopping(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }
}
