//! The read-only questions: `/v1/explain`, `/v1/plan` and `/v1/classes`.
//!
//! The actor only makes a copy of the ledger. Parsing, judging and encoding run on the blocking pool, so that
//! neither it nor a worker's other requests wait for them.

use std::time::Instant;

use actix_web::http::StatusCode;
use actix_web::web::Query;
use headroom_actors::{Denial, Role};
use headroom_cluster::inquiry::{Classes, Detail, PlanError, Question, pod_not_found};
use headroom_cluster::snapshot::Snapshot;
use headroom_ledger::facts::Source;
use headroom_ledger::{Bytes, Sketch};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Call;
use crate::answer::Answer;
use crate::limits;

/// Each question has its own copy of the ledger and takes a core, which scheduling must not go short of.
static TURNS: Semaphore = Semaphore::const_new(2);

/// Thousands of pods and claims, as the commands send them.
const MAX_MANIFESTS: usize = 4 << 20;

pub(super) async fn explain(call: &Call<'_>) -> Result<Answer, Denial> {
    answer(call, async |inquiry: Inquiry<'_>| {
        let detail = match inquiry.parameter("all") {
            None | Some("false") => Detail::NearestNodes,
            Some("true") => Detail::AllNodes,
            Some(_) => return Err(Answer::bad_request("all: expected true or false")),
        };
        let (inquiry, question) = if call.body.is_empty() {
            let question = inquiry.find_pod().await?;
            (inquiry, question)
        } else {
            inquiry.read_manifests(Some(1)).await?
        };
        let sources = question.sources();
        let ask = move |sketch, notes| {
            let mut report = question.explain(sketch, detail).map_err(Answer::bad_request)?;
            report.notes.extend(notes);
            Ok(Answer::encode(&report))
        };
        inquiry.put(sources, ask).await
    })
    .await
}

pub(super) async fn plan(call: &Call<'_>) -> Result<Answer, Denial> {
    answer(call, async |inquiry: Inquiry<'_>| {
        let replicas = inquiry.parameter("replicas").map(str::parse).transpose();
        let replicas = replicas.map_err(|_| Answer::bad_request("replicas: expected a whole number"))?;
        let without: Vec<String> = inquiry.parameters("without").map(String::from).collect();
        let ((inquiry, question), deadline) = (inquiry.read_manifests(replicas).await?, call.deadline);
        let sources = question.sources();
        let ask = move |sketch, notes| match question.plan(sketch, &without, || Instant::now() < deadline) {
            Ok(mut plan) => {
                plan.notes.extend(notes);
                Ok(Answer::encode(&plan))
            }
            Err(error @ PlanError::OutOfTime) => Err(Answer::unavailable(error)),
            Err(error) => Err(Answer::bad_request(error)),
        };
        inquiry.put(sources, ask).await
    })
    .await
}

pub(super) async fn classes(call: &Call<'_>) -> Result<Answer, Denial> {
    let ask = |mut sketch: Sketch, notes| Ok(Answer::encode(&Classes { classes: sketch.classes(), notes }));
    answer(call, async |inquiry: Inquiry<'_>| inquiry.put(Vec::new(), ask).await).await
}

/// A request that has its turn.
struct Inquiry<'a> {
    call: &'a Call<'a>,
    query: Vec<(String, String)>,
    turn: SemaphorePermit<'static>,
}

async fn answer<'a>(
    call: &'a Call<'a>,
    work: impl AsyncFnOnce(Inquiry<'a>) -> Result<Answer, Answer>,
) -> Result<Answer, Denial> {
    let standing = call.service().standing();
    if !standing.listed {
        let why = standing.why_unready(call.service().clock().now());
        return Err(Denial::Unavailable(why.unwrap_or_else(|| "not synced".into())));
    }
    let Ok(Query(query)) = Query::from_query(call.request.query_string()) else {
        return Ok(Answer::bad_request("the query cannot be decoded"));
    };
    let Ok(Ok(turn)) = tokio::time::timeout_at(call.deadline.into(), TURNS.acquire()).await else {
        return Err(Denial::Unavailable("it is busy with other questions; try again".into()));
    };
    Ok(work(Inquiry { call, query, turn }).await.unwrap_or_else(|error| error))
}

impl Inquiry<'_> {
    fn parameters(&self, name: &str) -> impl Iterator<Item = &str> {
        self.query.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.trim())
    }

    fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters(name).last().filter(|value| !value.is_empty())
    }

    fn namespace(&self) -> &str {
        self.parameter("namespace").unwrap_or("default")
    }

    async fn find_pod(&self) -> Result<Question, Answer> {
        let name =
            self.parameter("pod").ok_or_else(|| Answer::bad_request("give a pod, as pod=NAMESPACE/NAME"))?;
        let name = if name.contains('/') { name.to_owned() } else { format!("{}/{name}", self.namespace()) };
        if name.len() > limits::ID_LENGTH || name.contains(char::is_control) {
            return Err(Answer::bad_request("pod: that cannot be the name of a pod"));
        }
        let read =
            tokio::time::timeout_at(self.call.deadline.into(), self.call.service().find_pod(&name)).await;
        match read
            .unwrap_or_else(|_| Err(format!("cannot read Pod {name} in time")))
            .map_err(Answer::unavailable)?
        {
            Some(pod) if pod.claims.len() > limits::CLAIMS_PER_POD => Err(Answer::bad_request(format_args!(
                "a pod can have at most {} claims",
                limits::CLAIMS_PER_POD
            ))),
            Some(pod) => Ok(Question::about_pod(pod)),
            None => Err(Answer::error(StatusCode::NOT_FOUND, pod_not_found(&name))),
        }
    }

    async fn read_manifests(self, replicas: Option<u32>) -> Result<(Self, Question), Answer> {
        if self.call.body.len() > MAX_MANIFESTS {
            let why = format!("the manifests are too large: the limit is {}B", Bytes(MAX_MANIFESTS as i64));
            return Err(Answer::bad_request(why));
        }
        let (body, namespace) = (self.call.body.clone(), self.namespace().to_owned());
        let drivers = self.call.service().drivers().clone();
        let read = move || {
            let manifests =
                Snapshot::parse(&body).map_err(|why| format!("POST the manifests as the body: {why}"))?;
            Question::about_manifests(&manifests, &drivers, &namespace, replicas)
        };
        let (inquiry, question) = self.off_the_worker(read).await?;
        Ok((inquiry, question.map_err(Answer::bad_request)?))
    }

    /// Gives `ask` a copy of the ledger, and notes on how far that can be trusted.
    async fn put(
        self,
        sources: Vec<Source>,
        ask: impl FnOnce(Sketch, Vec<String>) -> Result<Answer, Answer> + Send + 'static,
    ) -> Result<Answer, Answer> {
        let sketch = self.call.service().inspect(move |ledger, now| ledger.sketch(&sources, now)).await;
        let (sketch, notes) = (sketch.map_err(Answer::unavailable)?, self.doubts());
        self.off_the_worker(move || ask(sketch, notes)).await?.1
    }

    /// The turn goes with the work, which goes on if the caller hangs up.
    async fn off_the_worker<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<(Self, T), Answer> {
        let Self { call, query, turn } = self;
        let done = tokio::task::spawn_blocking(move || (work(), turn)).await;
        let (result, turn) = done.map_err(|_| Answer::unavailable("Headroom is stopping"))?;
        Ok((Self { call, query, turn }, result))
    }

    fn doubts(&self) -> Vec<String> {
        let (standing, now) = (self.call.service().standing(), self.call.service().clock().now());
        let stale = standing.stalest(now).map(|(watch, age)| {
            format!(
                "The service has not heard of {} for {}s, so the figures may be old.",
                watch.kind.plural,
                age.as_secs()
            )
        });
        let alone = matches!(standing.role, Role::Follower { .. }).then(|| {
            "This replica cannot reach the leader, so offers and reservations are missing.".to_owned()
        });
        stale.into_iter().chain(alone).collect()
    }
}
