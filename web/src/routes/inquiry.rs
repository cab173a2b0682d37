//! The read-only questions: `/v1/explain`, `/v1/plan`, `/v1/classes` and `/v1/accounts`.
//!
//! The actor only makes a copy of the ledger. Parsing, judging and encoding run on the blocking pool, so that
//! neither it nor a worker's other requests wait for them.

use std::sync::Arc;
use std::time::Instant;

use actix_web::web::Query;
use headroom_actors::{Denial, Role};
use headroom_cluster::dump::Dump;
use headroom_cluster::inquiry::{Classes, Detail, Question, Seen, stuck_resize_notes};
use headroom_cluster::scheduler::Progress;
use headroom_ledger::facts::Source;
use headroom_ledger::{Accounts, Pod, Sketch};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::answer::Answer;
use crate::call::Call;
use crate::error::{QuestionError, RequestError};
use crate::limits;

static QUESTION_PERMITS: Semaphore = Semaphore::const_new(limits::QUESTIONS_AT_ONCE);

pub(super) async fn explain(call: &Call<'_>) -> Result<Answer, RequestError> {
    let inquiry = Inquiry::admit(call).await?;
    let detail = match inquiry.parameter("all") {
        None | Some("false") => Detail::NearestNodes,
        Some("true") => Detail::AllNodes,
        Some(_) => return Err(QuestionError::AllNotBoolean.into()),
    };
    let (question, seen) = if call.body.is_empty() {
        inquiry.find_pod().await?
    } else {
        (inquiry.read_manifests(Some(1)).await?, Seen::default())
    };
    let sketch = inquiry.sketch(question.sources()).await?;
    let doubts = inquiry.doubts();
    let answer = move || {
        let mut diagnosis =
            question.diagnose_as_seen(sketch, seen, detail).map_err(QuestionError::Unanswerable)?;
        diagnosis.storage.notes.extend(doubts);
        Ok(Answer::encode(&diagnosis)?)
    };
    inquiry.on_blocking_pool(answer).await?
}

pub(super) async fn plan(call: &Call<'_>) -> Result<Answer, RequestError> {
    let inquiry = Inquiry::admit(call).await?;
    let replicas = inquiry.parameter("replicas").map(str::parse).transpose();
    let replicas = replicas.map_err(QuestionError::ReplicasNotNumber)?;
    let without: Vec<String> = inquiry.parameters("without").map(String::from).collect();
    let question = inquiry.read_manifests(replicas).await?;
    let sketch = inquiry.sketch(question.sources()).await?;
    let doubts = inquiry.doubts();
    let deadline = call.deadline;
    let answer = move || {
        let mut plan = question.whole_plan(sketch, None, &without, || Instant::now() < deadline)?;
        plan.notes.extend(doubts);
        Ok(Answer::encode(&plan)?)
    };
    inquiry.on_blocking_pool(answer).await?
}

pub(super) async fn classes(call: &Call<'_>) -> Result<Answer, RequestError> {
    let inquiry = Inquiry::admit(call).await?;
    let mut sketch = inquiry.sketch(Vec::new()).await?;
    let doubts = inquiry.doubts();
    let answer = move || {
        let mut notes = stuck_resize_notes(sketch.ledger().stuck_resizes());
        notes.extend(doubts);
        Ok(Answer::encode(&Classes { classes: sketch.classes(), notes })?)
    };
    inquiry.on_blocking_pool(answer).await?
}

/// What a command that has listed the cluster still needs in order to judge as this service does.
pub(super) async fn accounts(call: &Call<'_>) -> Result<Answer, RequestError> {
    #[derive(serde::Serialize)]
    struct Noted {
        #[serde(flatten)]
        accounts: Accounts,
        notes: Vec<String>,
    }
    let inquiry = Inquiry::admit(call).await?;
    let sketch = inquiry.sketch(Vec::new()).await?;
    let notes = inquiry.doubts();
    let answer = move || Ok(Answer::encode(&Noted { accounts: sketch.accounts(), notes })?);
    inquiry.on_blocking_pool(answer).await?
}

/// One of the few questions that are being worked on.
struct Inquiry<'a> {
    call: &'a Call<'a>,
    query: Vec<(String, String)>,
    permit: Arc<SemaphorePermit<'static>>,
}

impl<'a> Inquiry<'a> {
    /// Waits until few enough other questions are being worked on.
    async fn admit(call: &'a Call<'a>) -> Result<Self, RequestError> {
        let standing = call.service().standing();
        if !standing.listed {
            let why = standing.why_unready(call.service().clock().now());
            return Err(Denial::Unavailable(why.unwrap_or_else(|| "not synced".into())).into());
        }
        let Query(query) = Query::from_query(call.request.query_string()).map_err(QuestionError::Query)?;
        match tokio::time::timeout_at(call.deadline.into(), QUESTION_PERMITS.acquire()).await {
            Ok(Ok(permit)) => Ok(Self { call, query, permit: Arc::new(permit) }),
            _ => Err(Denial::Unavailable("it is busy with other questions; try again".into()).into()),
        }
    }

    fn parameters(&self, name: &str) -> impl Iterator<Item = &str> {
        self.query.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.trim())
    }

    fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters(name).last().filter(|value| !value.is_empty())
    }

    fn namespace(&self) -> &str {
        self.parameter("namespace").unwrap_or("default")
    }

    async fn find_pod(&self) -> Result<(Question, Seen), RequestError> {
        let (pod, progress) = self.read_pod().await?;
        let asked = pod.clone();
        let offered = self.call.service().read(move |ledger, _| ledger.nodes_last_offered(&asked)).await?;
        Ok((Question::about_pod(pod), Seen { progress, offered }))
    }

    async fn read_pod(&self) -> Result<(Pod, Progress), QuestionError> {
        let name = self.parameter("pod").ok_or(QuestionError::NoPod)?;
        let name = if name.contains('/') { name.to_owned() } else { format!("{}/{name}", self.namespace()) };
        if name.len() > limits::ID_LENGTH || name.contains(char::is_control) {
            return Err(QuestionError::BadPodName);
        }
        let read = self.call.service().find_pod_with_progress(&name);
        let Ok(found) = tokio::time::timeout_at(self.call.deadline.into(), read).await else {
            return Err(QuestionError::PodTooSlow(name));
        };
        match found.map_err(QuestionError::PodUnreadable)? {
            Some((pod, _)) if pod.claims.len() > limits::CLAIMS_PER_POD => Err(QuestionError::TooManyClaims),
            Some(found) => Ok(found),
            None => Err(QuestionError::PodNotFound(name)),
        }
    }

    async fn read_manifests(&self, replicas: Option<u32>) -> Result<Question, QuestionError> {
        if self.call.body.len() > limits::MANIFESTS {
            return Err(QuestionError::ManifestsTooLarge);
        }
        let body = self.call.body.clone();
        let namespace = self.namespace().to_owned();
        let drivers = self.call.service().drivers().clone();
        let read = move || {
            let manifests = Dump::parse_request(&body).map_err(QuestionError::NotManifests)?;
            Question::about_manifests(&manifests, &drivers, &namespace, replicas)
                .map_err(QuestionError::Unanswerable)
        };
        self.on_blocking_pool(read).await?
    }

    /// A copy of the ledger, with what it knows of the volumes that the question would clone or restore.
    async fn sketch(&self, sources: Vec<Source>) -> Result<Sketch, Denial> {
        self.call.service().read(move |ledger, now| ledger.sketch(&sources, now)).await
    }

    /// The work goes on if the caller hangs up, so it keeps the permit until it is done.
    async fn on_blocking_pool<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, QuestionError> {
        let permit = self.permit.clone();
        let work = move || {
            let _permit = permit;
            work()
        };
        tokio::task::spawn_blocking(work).await.map_err(QuestionError::Interrupted)
    }

    /// Notes on how far this replica's ledger can be trusted.
    fn doubts(&self) -> Vec<String> {
        let service = self.call.service();
        let standing = service.standing();
        let mut doubts = Vec::new();
        if let Some((watch, age)) = standing.stalest(service.clock().now()) {
            doubts.push(format!(
                "The service has not heard of {} for {}s, so the figures may be old.",
                watch.kind.plural,
                age.as_secs()
            ));
        }
        if matches!(standing.role, Role::Follower { .. }) {
            doubts
                .push("This replica cannot reach the leader, so offers and reservations are missing.".into());
        }
        doubts
    }
}
