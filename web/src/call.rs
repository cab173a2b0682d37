//! A request whose body is in, as a handler sees it, and the choice between this replica and the leader.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::HttpRequest;
use actix_web::web::{Bytes, Data};
use headroom_actors::{Denial, Service};
use slog::Logger;

use crate::answer::Answer;
use crate::error::RequestError;
use crate::forward::{self, Forwarder};
use crate::shared::Shared;

/// How often a request looks for a leader while there is none.
const LOOK_FOR_LEADER: Duration = Duration::from_millis(50);

/// The state of one worker thread of the API port.
pub(crate) struct Worker {
    pub shared: Data<Shared>,
    pub forwarder: Forwarder,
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

impl Call<'_> {
    pub fn service(&self) -> &Service {
        &self.worker.shared.service
    }

    /// Asks this replica's actor, and forwards the request if that names another as the leader. During a
    /// handover it tries until the deadline.
    pub async fn ask_actor_or_leader<T>(
        &self,
        ask: impl AsyncFn() -> Result<T, Denial>,
    ) -> Result<Served<T>, RequestError> {
        loop {
            let leader = match ask().await {
                Err(Denial::Elsewhere(leader)) => leader,
                answer => return Ok(Served::Here(answer)),
            };
            // Two replicas that each take the other for the leader must not pass a request back and forth.
            if self.was_forwarded() {
                return Err(RequestError::NotLeader);
            }
            if let Some(answer) = self.forward(leader).await {
                return Ok(Served::ByLeader(answer));
            }
            if Instant::now() + 2 * LOOK_FOR_LEADER >= self.deadline {
                return Ok(Served::Here(Err(Denial::Elsewhere(None))));
            }
            tokio::time::sleep(LOOK_FOR_LEADER).await;
        }
    }

    /// The leader's answer to this request, if another replica leads and can be reached at the first try.
    pub async fn try_leader(&self) -> Option<Answer> {
        if self.was_forwarded() {
            return None;
        }
        self.forward(self.service().standing().leader()).await
    }

    fn was_forwarded(&self) -> bool {
        forward::time_left(self.request).is_some()
    }

    async fn forward(&self, leader: Option<Arc<str>>) -> Option<Answer> {
        let leader = leader?;
        let forwarder = &self.worker.forwarder;
        match forwarder.send(&leader, self.request, self.body.clone(), self.deadline).await {
            Ok(answer) => Some(answer),
            Err(error) => {
                forwarder.report(self.log, &leader, &error);
                None
            }
        }
    }
}
