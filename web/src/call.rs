//! A request whose body is in, as a handler sees it, and the choice between this replica and the leader.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::HttpRequest;
use actix_web::web::{Bytes, Data};
use headroom_actors::{Denial, Service};
use slog::Logger;

use crate::answer::Answer;
use crate::budget::Budget;
use crate::error::RequestError;
use crate::forward::{self, ForwardError, Forwarder};
use crate::shared::Shared;

/// How often a request looks for a leader while there is none.
const LOOK_FOR_LEADER: Duration = Duration::from_millis(50);

const LEADER_IS_SILENT: &str = "no leader can be reached: the replica that holds the Lease does not answer";

/// The state of one worker thread of the API port or the admission port.
pub(crate) struct Worker {
    pub shared: Data<Shared>,
    pub forwarder: Forwarder,
    pub budget: Budget,
}

pub(crate) struct Call<'a> {
    pub worker: &'a Worker,
    pub request: &'a HttpRequest,
    pub body: &'a Bytes,
    pub deadline: Instant,
    /// Has the request's trace ID.
    pub log: &'a Logger,
}

/// Who answered.
pub(crate) enum Served<T> {
    Here(Result<T, Denial>),
    /// The leader has handled the whole request, and its answer is passed on as it is.
    ByLeader(Answer),
}

/// How the search for a replica that can answer ended.
pub(crate) enum Search<T> {
    Found(Served<T>),
    /// Only the leader could answer, and none was reached.
    NoLeader(Denial),
}

impl Call<'_> {
    pub fn service(&self) -> &Service {
        &self.worker.shared.service
    }

    /// As [`Self::find_who_answers`], for routes to which a missing leader is a denial like any other.
    pub async fn ask_actor_or_leader<T>(
        &self,
        ask: impl AsyncFn() -> Result<T, Denial>,
    ) -> Result<Served<T>, RequestError> {
        Ok(match self.find_who_answers(ask).await? {
            Search::Found(served) => served,
            Search::NoLeader(denial) => Served::Here(Err(denial)),
        })
    }

    /// Asks this replica's actor, and forwards the request if that names another as the leader. During a
    /// handover it tries until the deadline.
    pub async fn find_who_answers<T>(
        &self,
        ask: impl AsyncFn() -> Result<T, Denial>,
    ) -> Result<Search<T>, RequestError> {
        loop {
            let leader = match ask().await {
                Err(Denial::Elsewhere(leader)) => leader,
                answer => return Ok(Search::Found(Served::Here(answer))),
            };
            // Two replicas that each take the other for the leader must not pass a request back and forth.
            if self.was_forwarded() {
                return Err(RequestError::NotLeader);
            }
            if let Some(leader) = leader {
                if self.is_ruled_out(&leader) {
                    return Ok(Search::NoLeader(Denial::Unavailable(LEADER_IS_SILENT.into())));
                }
                if let Some(answer) = self.forward(leader).await {
                    return Ok(Search::Found(Served::ByLeader(answer)));
                }
            }
            if Instant::now() + 2 * LOOK_FOR_LEADER >= self.deadline {
                return Ok(Search::NoLeader(Denial::Elsewhere(None)));
            }
            tokio::time::sleep(LOOK_FOR_LEADER).await;
        }
    }

    /// The leader's answer to this request, if another replica leads and can be reached at the first try.
    pub async fn try_leader(&self) -> Option<Answer> {
        let leader = self.service().standing().leader()?;
        if self.was_forwarded() || self.is_ruled_out(&leader) {
            return None;
        }
        self.forward(leader).await
    }

    fn was_forwarded(&self) -> bool {
        forward::time_left(self.request).is_some()
    }

    fn is_ruled_out(&self, leader: &str) -> bool {
        self.worker.shared.leader_outage.rules_out(leader)
    }

    async fn forward(&self, leader: Arc<str>) -> Option<Answer> {
        let Worker { shared, forwarder, .. } = self.worker;
        let sent_at = Instant::now();
        let error = match forwarder.send(&leader, self.request, self.body.clone(), self.deadline).await {
            Ok(answer) => return Some(answer),
            Err(error) => error,
        };
        forwarder.report(self.log, &leader, &error);
        // A replica that says that it no longer leads can be reached, and is handing over.
        let has_answered = matches!(error, ForwardError::NotLeader);
        if !has_answered && shared.leader_outage.begin(&leader, sent_at) {
            let outage = shared.leader_outage.clone();
            actix::spawn(outage.probe(leader, forwarder.clone(), shared.service.clone(), shared.log.clone()));
        }
        None
    }
}
