//! The handle through which HTTP handlers ask the actor, always within a deadline.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use headroom_cluster::Drivers;
use headroom_cluster::scheduler::Progress;
use headroom_ledger::facts::Change;
use headroom_ledger::scheduling::{ClaimWrite, PodState};
use headroom_ledger::view::{HoldView, PoolFigures, PoolView};
use headroom_ledger::{Grant, HoldState, Ledger, NodeNames, Pod, Time, Verdicts};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::clock::Clock;
use crate::core::{
    Admission, Answer, Core, Decision, Denial, Event, Facts, Guard, Intent, Mode, PodRequest, Request,
    Standing,
};
use crate::errands::reader::Reader;
use crate::load::Load;
use crate::metrics::Metrics;
use crate::reservation::actor::{Caller, Reply};
use crate::reservation::mailbox::Mailbox;

/// How long a handler waits for an answer: a second less than kube-scheduler does.
pub const DEADLINE: Duration = Duration::from_secs(4);

/// A parked request is answered this long before its deadline.
const ANSWER_MARGIN: Duration = Duration::from_millis(500);

/// Requests and inspections in the mailbox. More are shed; watcher events do not count against it.
const MAX_REQUESTS: usize = 1024;

/// Pools read in one message, so that a listing never keeps a request waiting for long.
const POOLS_PER_SLICE: usize = 500;
const HOLDS_PER_SLICE: usize = 1000;

/// A running Headroom, without its HTTP. Cheap to clone.
#[derive(Clone)]
pub struct Service(Arc<Shared>);

/// What all clones of a service have in common.
struct Shared {
    mailbox: Mailbox,
    request_permits: Arc<Semaphore>,
    backing: Backing,
    drivers: Arc<Drivers>,
    metrics: Metrics,
    clock: Clock,
}

/// Where the service's objects come from.
pub(crate) enum Backing {
    Cluster {
        reader: Arc<Reader>,
        has_election: bool,
    },
    /// The ledger has everything but the pods, which are here by `namespace/name`.
    Snapshot {
        pods: HashMap<Arc<str>, (Pod, Progress)>,
    },
}

/// An answer that is on its way. If the caller goes without taking it, what it granted is taken back.
struct Awaited<'a> {
    receiver: oneshot::Receiver<Reply>,
    mailbox: &'a Mailbox,
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.receiver.close();
        if let Ok(Reply { undo: Some(undo), .. }) = self.receiver.try_recv() {
            self.mailbox.remove(undo);
        }
    }
}

fn stopping() -> Denial {
    Denial::Unavailable("it is stopping".into())
}

impl Service {
    pub(crate) fn new(
        mailbox: Mailbox,
        backing: Backing,
        drivers: Arc<Drivers>,
        metrics: Metrics,
        clock: Clock,
    ) -> Self {
        let request_permits = Arc::new(Semaphore::new(MAX_REQUESTS));
        Self(Arc::new(Shared { mailbox, request_permits, backing, drivers, metrics, clock }))
    }

    /// The verdict on each node; `None` for a pod with no managed claim.
    pub async fn filter(
        &self,
        pod: &Pod,
        nodes: &Arc<NodeNames>,
        intent: Intent,
        deadline: Instant,
    ) -> Result<Option<Verdicts>, Denial> {
        let request =
            PodRequest { pod: pod.clone(), state: PodState::default(), nodes: nodes.clone(), intent };
        self.judge(Request::Filter, request, deadline).await
    }

    /// [`Service::filter`] for a pod whose state is known. `verb` is `Request::Filter` or `Request::Preempt`.
    #[doc(hidden)]
    pub async fn judge(
        &self,
        verb: fn(PodRequest) -> Request,
        request: PodRequest,
        deadline: Instant,
    ) -> Result<Option<Verdicts>, Denial> {
        match self.ask_about_pod(verb, request, deadline).await? {
            Answer::Verdicts(verdicts) => Ok(Some(verdicts)),
            Answer::Unmanaged => Ok(None),
            other => unreachable!("a filter was answered with {other:?}"),
        }
    }

    /// Says how the guard is set up. Call it once, before serving.
    #[doc(hidden)]
    pub async fn set_guard(&self, guard: Guard) {
        self.0.mailbox.update(Event::Guard(guard)).await;
    }

    /// Says whether verdicts count. Call it once, before serving.
    #[doc(hidden)]
    pub async fn set_mode(&self, mode: Mode) {
        self.0.mailbox.update(Event::Mode(mode)).await;
    }

    /// Whether nothing is to be refused. It does not wait for the actor.
    #[doc(hidden)]
    pub fn is_observing(&self) -> bool {
        self.0.mailbox.standing.borrow().mode == Mode::Observe
    }

    /// Whether one of the pod's claims is managed. A follower can tell too.
    #[doc(hidden)]
    pub async fn has_managed_claim(&self, pod: Pod, deadline: Instant) -> Result<bool, Denial> {
        Ok(self.ask(Request::Classify(pod), deadline).await? == Answer::Managed)
    }

    /// Checks a write to a claim, and holds its space. `Denial::Elsewhere` says that the claim is managed; after any
    /// other denial that is not known.
    #[doc(hidden)]
    pub async fn admit(
        &self,
        write: &ClaimWrite,
        intent: Intent,
        deadline: Instant,
    ) -> Result<Admission, Denial> {
        match self.ask(Request::Admit(Box::new(write.clone()), intent), deadline).await? {
            Answer::Admission(admission) => Ok(admission),
            other => unreachable!("an admit was answered with {other:?}"),
        }
    }

    /// The answer about a write to a managed claim, when no leader can be reached to check it.
    #[doc(hidden)]
    pub fn admission_without_leader(&self, write: &ClaimWrite, denial: &Denial) -> Admission {
        self.0.mailbox.standing.borrow().guard.object_to(write, denial.unchecked())
    }

    /// The score of each node; `None` for a pod with no managed claim.
    pub async fn prioritize(
        &self,
        pod: &Pod,
        nodes: &Arc<NodeNames>,
        intent: Intent,
        deadline: Instant,
    ) -> Result<Option<Vec<u8>>, Denial> {
        let request =
            PodRequest { pod: pod.clone(), state: PodState::default(), nodes: nodes.clone(), intent };
        match self.ask_about_pod(Request::Prioritize, request, deadline).await? {
            Answer::Scores(scores) => Ok(Some(scores)),
            Answer::Unmanaged => Ok(None),
            other => unreachable!("a prioritize was answered with {other:?}"),
        }
    }

    /// Holds `size` in each of the pools that has it, and returns those, best first.
    pub async fn reserve(
        &self,
        id: Arc<str>,
        size: i64,
        pools: Arc<[String]>,
        ttl: Duration,
        deadline: Instant,
    ) -> Result<Vec<Grant>, Denial> {
        match self.ask(Request::Reserve { id, size, pools, ttl }, deadline).await? {
            Answer::Grants(grants) => Ok(grants),
            other => unreachable!("a reserve was answered with {other:?}"),
        }
    }

    /// Keeps the reservation in one pool. Returns once that would survive a restart.
    pub async fn narrow(
        &self,
        id: Arc<str>,
        pool: Arc<str>,
        ttl: Duration,
        deadline: Instant,
    ) -> Result<(), Denial> {
        self.ask(Request::Narrow { id, pool, ttl }, deadline).await.map(drop)
    }

    async fn ask_about_pod(
        &self,
        verb: fn(PodRequest) -> Request,
        request: PodRequest,
        deadline: Instant,
    ) -> Result<Answer, Denial> {
        // Without the actor, so that such a pod passes however busy that is.
        if request.pod.claims.is_empty() {
            return Ok(Answer::Unmanaged);
        }
        self.ask(verb(request), deadline).await
    }

    async fn ask(&self, request: Request, deadline: Instant) -> Result<Answer, Denial> {
        let (reply, receiver) = oneshot::channel();
        let wait_until = self.0.clock.at(deadline.checked_sub(ANSWER_MARGIN).unwrap_or(deadline));
        self.0.mailbox.ask(request, Caller { reply, wait_until, permit: self.take_permit()? });
        let mut awaited = Awaited { receiver, mailbox: &self.0.mailbox };
        self.by(deadline, &mut awaited.receiver).await?.map_err(|_| stopping())?.answer
    }

    fn take_permit(&self) -> Result<OwnedSemaphorePermit, Denial> {
        self.0.request_permits.clone().try_acquire_owned().map_err(|_| {
            self.0.mailbox.meter.rejections.inc();
            Denial::Unavailable("it is overloaded".into())
        })
    }

    async fn by<T>(&self, deadline: Instant, work: impl Future<Output = T>) -> Result<T, Denial> {
        tokio::time::timeout_at(deadline.into(), work).await.map_err(|_| {
            self.0.mailbox.meter.timeouts.inc();
            Denial::Unavailable(format!("no answer within the deadline of {DEADLINE:?}"))
        })
    }

    /// Asks the ledger a question. `look` runs in the actor, so it must be quick.
    pub async fn read<R: Send + 'static>(
        &self,
        look: impl FnOnce(&Ledger, Time) -> R + Send + 'static,
    ) -> Result<R, Denial> {
        self.read_core(|core, now| look(core.ledger(), now)).await
    }

    /// As [`Service::read`], on a copy of the whole ledger, since only the actor may change the real one.
    /// It remains for programs that were written before `read`.
    #[doc(hidden)]
    pub async fn inspect<R: Send + 'static>(
        &self,
        look: impl FnOnce(&mut Ledger, Time) -> R + Send + 'static,
    ) -> Result<R, Denial> {
        self.read(|ledger, now| look(&mut ledger.clone(), now)).await
    }

    pub(crate) async fn read_core<R: Send + 'static>(
        &self,
        look: impl FnOnce(&Core, Time) -> R + Send + 'static,
    ) -> Result<R, Denial> {
        let permit = self.take_permit()?;
        let seen = self.0.mailbox.inspect(move |core, now| {
            let _held_while_in_the_mailbox = permit;
            look(core, now)
        });
        self.by(Instant::now() + DEADLINE, seen).await?.map_err(|_| stopping())
    }

    /// Every pool, by name.
    pub async fn pools(&self) -> Result<Vec<PoolView>, Denial> {
        Ok(self.pool_figures().await?.into_iter().map(|figures| figures.pool).collect())
    }

    /// [`Service::pools`], with the parts of their unaccounted space that have a name.
    #[doc(hidden)]
    pub async fn pool_figures(&self) -> Result<Vec<PoolFigures>, Denial> {
        let (mut pools, mut start) = (Vec::new(), 0);
        loop {
            let end = start + POOLS_PER_SLICE;
            let (slice, all) = self
                .read(move |ledger, _| (ledger.pool_figures(start..end), ledger.pool_positions()))
                .await?;
            pools.extend(slice);
            if end >= all {
                pools.sort_unstable_by(|a: &PoolFigures, b| a.name.cmp(&b.name));
                return Ok(pools);
            }
            start = end;
        }
    }

    /// Every hold that counts or has just expired, in no set order, each with at most `max_pools` pool names.
    pub async fn holds(&self, max_pools: usize) -> Result<Vec<HoldView>, Denial> {
        let counts = self.read(|ledger, _| HoldState::ALL.map(|state| ledger.hold_count(state))).await?;
        let slices = (counts.iter().sum::<usize>() / HOLDS_PER_SLICE + 1) as u64;
        let mut holds = Vec::new();
        for slice in 0..slices {
            holds.extend(self.read(move |ledger, _| ledger.hold_views_in(slice, slices, max_pools)).await?);
        }
        Ok(holds)
    }

    /// The latest filter decisions, newest first.
    pub async fn decisions(&self) -> Result<Vec<Decision>, Denial> {
        self.read_core(|core, _| core.decisions().cloned().collect()).await
    }

    /// Reads the pod `namespace/name` from the cluster or the snapshot.
    pub async fn find_pod(&self, name: &str) -> Result<Option<Pod>, String> {
        Ok(self.find_pod_with_progress(name).await?.map(|(pod, _)| pod))
    }

    /// The same, with the pod's own account of its scheduling.
    #[doc(hidden)]
    pub async fn find_pod_with_progress(&self, name: &str) -> Result<Option<(Pod, Progress)>, String> {
        match &self.0.backing {
            Backing::Cluster { reader, .. } => reader.pod(name).await.map_err(|error| error.to_string()),
            Backing::Snapshot { pods } => Ok(pods.get(name).cloned()),
        }
    }

    /// Tells a service that runs on a snapshot of changes, as a watcher would.
    pub async fn apply(&self, changes: Vec<Change>) {
        self.0.mailbox.calibrate(Facts::Watched(changes)).await;
    }

    /// Says that a pod was refused without being judged, so that the scheduler is woken to try it again.
    pub fn owe_wake_up(&self) {
        self.0.mailbox.signals.wake_up_owed.store(true, Ordering::Relaxed);
    }

    /// Stores the narrowed reservations a last time, and hands leadership to another replica if this one has it.
    /// Returns whether there is an election at all.
    pub async fn resign(&self) -> bool {
        let Backing::Cluster { has_election, .. } = self.0.backing else { return false };
        let resigned = self.0.mailbox.signals.resigned.notified();
        self.0.mailbox.update(Event::Resign).await;
        resigned.await;
        has_election
    }

    /// The state of the watches, and the role. It does not wait for the actor, so probes are answered however
    /// busy that is.
    pub fn standing(&self) -> Standing {
        self.0.mailbox.standing.borrow().clone()
    }

    /// How busy the actor is. It does not wait for it.
    pub fn load(&self) -> Load {
        self.0.mailbox.meter.load()
    }

    /// Whether it serves a file, and not a cluster.
    pub fn is_on_snapshot(&self) -> bool {
        matches!(self.0.backing, Backing::Snapshot { .. })
    }

    /// The drivers whose claims are managed.
    pub fn drivers(&self) -> &Drivers {
        &self.0.drivers
    }

    /// The actors' metrics.
    pub fn metrics(&self) -> &Metrics {
        &self.0.metrics
    }

    /// The clock that every [`Time`] of this service is read from.
    pub fn clock(&self) -> Clock {
        self.0.clock
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use headroom_cluster::snapshot::Snapshot;
    use headroom_ledger::Settings;

    use super::*;
    use crate::start::Options;

    const GROUP: &str = "
        apiVersion: storage.deckhouse.io/v1alpha1
        kind: LVMVolumeGroup
        metadata: {name: vg}
        status: {phase: Ready, vgSize: 100Gi, vgFree: 100Gi, nodes: [{name: node}]}";

    #[test]
    fn a_stalled_actor_sheds_requests_past_its_bound_and_those_that_timed_out_hold_nothing() {
        actix::System::new().block_on(async {
            let options = Options {
                drivers: Drivers::new(["local.csi.storage.deckhouse.io"]).unwrap(),
                settings: Settings::default(),
                log: slog::Logger::root(slog::Discard, slog::o!()),
            };
            let service = Service::on_snapshot(options, &Snapshot::parse(GROUP.as_bytes()).unwrap());
            let reserve = |id: usize, size, within| {
                let (pools, ttl) = (Arc::from(["vg".to_owned()]), Duration::from_secs(600));
                service.reserve(id.to_string().into(), size, pools, ttl, Instant::now() + within)
            };
            let (resume, resumed) = std::sync::mpsc::channel::<()>();
            let _stalled = service.0.mailbox.inspect(move |_, _| resumed.recv());

            let requests = (0..MAX_REQUESTS + 3).map(|id| reserve(id, 1, Duration::from_millis(10)));
            assert!(join_all(requests).await.iter().all(Result::is_err));
            let load = service.load();
            assert_eq!((load.timeouts, load.rejections), (MAX_REQUESTS as u64, 3));
            assert_eq!(load.depth, MAX_REQUESTS as i64 + 1);

            drop(resume);
            // An event is never shed, and is handled after all that came before it.
            service.apply(Vec::new()).await;
            assert_eq!(reserve(MAX_REQUESTS, 100 << 30, DEADLINE).await.unwrap().len(), 1);
        });
    }
}
