//! What one replica tells `headroom doctor` of itself, at `/checkup` of the probe port.
//!
//! That port is open to whoever reads metrics, so nothing here names a pod or a claim. A doctor may be newer than the
//! service, so every field has a default.

use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::web::Data;
use headroom_actors::Role;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::answer::Answer;
use crate::budget::Budget;
use crate::error::RequestError;
use crate::shared::Shared;

/// The name of a pod or a claim that only asks whether Headroom is asked begins with this. It is always refused.
pub const PROBE_PREFIX: &str = "probe-by-headroom-doctor-";

/// The refusal of a probe. For a pod, the number of nodes that the scheduler offered follows.
pub const PROBE_ANSWER: &str = "Headroom was asked about this probe";

/// One replica's account of itself.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Checkup {
    /// When the process started.
    pub started: Timestamp,
    /// Whether it is the replica that grants.
    pub is_leader: bool,
    /// Why it is not ready, or refuses new claims.
    pub problem: Option<String>,
    /// The certificate that it serves, and its issuers, as PEM.
    pub certificates: String,
    /// When a scheduler last sent it a filter.
    pub last_filter: Option<Timestamp>,
    /// The nodes of the latest filter that had enough of them to be a sample.
    pub nodes_last_offered: Option<usize>,
    /// When the API server last asked its guard.
    pub last_admission: Option<Timestamp>,
    /// How many pins no filter came before.
    pub unasked_pins: u64,
    /// When the latest of those was seen.
    pub last_unasked_pin: Option<Timestamp>,
    /// When a pin last went past the guard.
    pub last_unguarded_pin: Option<Timestamp>,
    /// The longest from a filter to its pin in about the last hour.
    pub slowest_pin: Option<Duration>,
    /// Each managed class that cannot be used, and why.
    pub invalid_classes: Vec<(String, String)>,
    /// The other managed classes for which no node has a ready pool.
    pub classes_without_pools: Vec<String>,
}

pub(crate) async fn checkup(shared: Data<Shared>, budget: Data<Budget>) -> HttpResponse {
    let answer = take(&shared).await.and_then(|checkup| Ok(Answer::encode(&checkup)?));
    answer.unwrap_or_else(RequestError::into_answer).into_response(budget.lease(0))
}

async fn take(shared: &Shared) -> Result<Checkup, RequestError> {
    let (service, calls) = (&shared.service, shared.last_calls.latest());
    let (outcomes, classes) = (service.outcomes().await?, service.classes().await?);
    let (standing, clock) = (service.standing(), service.clock());
    let (now, on_wall) = (clock.now(), |time| clock.to_wall(time));
    let invalid =
        classes.iter().filter_map(|it| Some((it.name.to_string(), it.problem.as_ref()?.to_string())));
    let without_pools = classes.iter().filter(|it| it.metered && it.problem.is_none() && it.node.is_none());
    Ok(Checkup {
        started: on_wall(Default::default()),
        is_leader: matches!(standing.role, Role::Leader { until } if now < until),
        problem: standing.why_refusing(now),
        certificates: shared.tls.as_ref().map(|tls| tls.chain_as_pem()).unwrap_or_default(),
        last_filter: calls.filter.map(on_wall),
        nodes_last_offered: calls.nodes_offered,
        last_admission: calls.admission.map(on_wall),
        unasked_pins: outcomes.pins.unasked_pins,
        last_unasked_pin: outcomes.pins.last_unasked.map(on_wall),
        last_unguarded_pin: outcomes.last_unguarded_pin.map(on_wall),
        slowest_pin: outcomes.pins.slowest_pin.map(|(took, _)| took),
        invalid_classes: invalid.collect(),
        classes_without_pools: without_pools.map(|class| class.name.to_string()).collect(),
    })
}
