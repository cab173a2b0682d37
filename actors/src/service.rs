//! The handle through which HTTP handlers ask the actor, always within a deadline.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use headroom_cluster::Drivers;
use headroom_ledger::facts::Change;
use headroom_ledger::view::{HoldView, PoolView};
use headroom_ledger::{
    Cause, Grant, HoldState, Ledger, MAX_RESERVATIONS, NodeNames, Outcome, Pod, Reason, Time, Verdicts,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot, watch};

use crate::mailbox::Handled;
use crate::reader::Reader;
use crate::reservation::{
    Calibrate, FilterAndScore, Inspect, Mailbox, Narrow, PodRequest, Remove, Reply, ReservationActor, WakeUp,
};
use crate::store::Store;
use crate::{Clock, Decision, Metrics, Standing};

/// How long a handler waits for an answer: a second less than kube-scheduler does.
pub const DEADLINE: Duration = Duration::from_secs(4);

/// A parked request is answered this long before its deadline.
const ANSWER_MARGIN: Duration = Duration::from_millis(500);

/// Requests in the mailbox or parked. More are shed; watcher events do not count against it.
pub(crate) const MAX_REQUESTS: usize = 1024;

/// Pools read in one message, so that a listing never keeps a request waiting for long.
const POOLS_PER_SLICE: usize = 500;
const HOLDS_PER_SLICE: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Hold,
    DryRun,
}

/// Why a request gets no verdicts, scores or pools.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Denial {
    /// The pod's claims cannot be used on any node.
    Claims(Reason),
    /// Headroom cannot answer safely just now.
    Unavailable(String),
    /// Another replica grants, at this address if it is known.
    Elsewhere(Option<Arc<str>>),
    TooManyReservations,
}

impl fmt::Display for Denial {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Claims(reason) => formatter.write_str(&reason.message),
            Self::Unavailable(why) => write!(formatter, "Headroom is unavailable: {why}"),
            Self::Elsewhere(_) => formatter.write_str("Headroom is unavailable: no leader can be reached"),
            Self::TooManyReservations => {
                write!(formatter, "too many live reservations: the limit is {MAX_RESERVATIONS}")
            }
        }
    }
}

impl Denial {
    /// What every node of a filter request fails with.
    pub fn reason(&self) -> Reason {
        match self {
            Self::Claims(reason) => reason.clone(),
            other => Reason::new(Cause::Unavailable, format!("unable to filter nodes: {other}")),
        }
    }

    fn stopping() -> Self {
        Self::Unavailable("it is stopping".into())
    }
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Service(pub(crate) Arc<Parts>);

pub(crate) struct Parts {
    pub mailbox: Mailbox,
    pub places: Arc<Semaphore>,
    pub standing: watch::Receiver<Standing>,
    pub reader: Arc<Reader>,
    pub store: Option<Store>,
    pub wake_up: Arc<WakeUp>,
    /// Asks the election to hand over, and is told when it has.
    pub resign: Option<mpsc::Sender<oneshot::Sender<()>>>,
    pub drivers: Arc<Drivers>,
    pub metrics: Metrics,
    pub clock: Clock,
}

/// An answer that is on its way. If the caller goes without taking it, what it granted is taken back.
struct Awaited<'a, T> {
    receiver: oneshot::Receiver<(Result<T, Denial>, Option<Remove>)>,
    mailbox: &'a Mailbox,
}

impl<T> Drop for Awaited<'_, T> {
    fn drop(&mut self) {
        self.receiver.close();
        if let Ok((_, Some(undo))) = self.receiver.try_recv() {
            self.mailbox.post(undo);
        }
    }
}

impl Service {
    /// The verdict on each node; `None` for a pod with no managed claim.
    pub async fn filter(
        &self,
        pod: &Pod,
        nodes: &Arc<NodeNames>,
        effect: Effect,
        deadline: Instant,
    ) -> Result<Option<Verdicts>, Denial> {
        self.ask_about_pod(FilterAndScore::Pod, pod, nodes, effect, deadline).await
    }

    /// The score of each node; `None` for a pod with no managed claim.
    pub async fn prioritize(
        &self,
        pod: &Pod,
        nodes: &Arc<NodeNames>,
        effect: Effect,
        deadline: Instant,
    ) -> Result<Option<Vec<u8>>, Denial> {
        self.ask_about_pod(Narrow::Pod, pod, nodes, effect, deadline).await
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
        self.ask(|reply| FilterAndScore::Pools { id, size, pools, ttl, reply }, deadline).await
    }

    /// Keeps the reservation in one pool. Returns once that would survive a restart.
    pub async fn narrow(
        &self,
        id: Arc<str>,
        pool: Arc<str>,
        ttl: Duration,
        deadline: Instant,
    ) -> Result<(), Denial> {
        let held = self.ask(|reply| Narrow::Reservation { id, pool, ttl, reply }, deadline).await?;
        let Some(store) = self.0.store.as_ref().filter(|_| held) else { return Ok(()) };
        let stored = self.by(deadline, store.flush()).await?;
        stored.map_err(|why| Denial::Unavailable(format!("cannot store the reservation: {why}")))
    }

    async fn ask_about_pod<T: Send + 'static, M: Handled<ReservationActor>>(
        &self,
        message: fn(PodRequest<T>) -> M,
        pod: &Pod,
        nodes: &Arc<NodeNames>,
        effect: Effect,
        deadline: Instant,
    ) -> Result<Option<T>, Denial> {
        if pod.claims.is_empty() {
            return Ok(None);
        }
        let (mut pod, mut found) = (pod.clone(), Vec::new());
        loop {
            let found_now = std::mem::take(&mut found);
            let request = |reply| {
                message(PodRequest {
                    pod: pod.clone(),
                    nodes: nodes.clone(),
                    effect,
                    found: found_now,
                    reply,
                })
            };
            let lookups = match self.ask(request, deadline).await? {
                Outcome::Decided(answer) => return Ok(Some(answer)),
                Outcome::Unmanaged => return Ok(None),
                Outcome::Failed(reason) => return Err(Denial::Claims(reason)),
                Outcome::Lookup(lookups) => lookups,
                Outcome::Wait | Outcome::Closed => return Err(Denial::Unavailable("not synced".into())),
            };
            let reads =
                futures::future::try_join_all(lookups.iter().map(|lookup| self.0.reader.look_up(lookup)));
            found =
                self.by(deadline, reads).await?.map_err(Denial::Unavailable)?.into_iter().flatten().collect();
            pod.looked_up.extend(lookups);
        }
    }

    async fn ask<T, M: Handled<ReservationActor>>(
        &self,
        message: impl FnOnce(Reply<T>) -> M,
        deadline: Instant,
    ) -> Result<T, Denial> {
        let (sender, receiver) = oneshot::channel();
        let wait_until = self.0.clock.at(deadline.checked_sub(ANSWER_MARGIN).unwrap_or(deadline));
        self.0.mailbox.post(message(Reply { sender, wait_until, _place: self.take_place()? }));
        let mut awaited = Awaited { receiver, mailbox: &self.0.mailbox };
        self.by(deadline, &mut awaited.receiver).await?.map_err(|_| Denial::stopping())?.0
    }

    fn take_place(&self) -> Result<OwnedSemaphorePermit, Denial> {
        self.0.places.clone().try_acquire_owned().map_err(|_| {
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

    /// Runs `look` in the actor. It must be quick, and must leave the holds as they are.
    pub async fn inspect<R: Send + 'static>(
        &self,
        look: impl FnOnce(&mut Ledger, Time) -> R + Send + 'static,
    ) -> Result<R, Denial> {
        self.inspect_actor(|actor, now| look(&mut actor.ledger, now)).await
    }

    async fn inspect_actor<R: Send + 'static>(
        &self,
        look: impl FnOnce(&mut ReservationActor, Time) -> R + Send + 'static,
    ) -> Result<R, Denial> {
        let place = self.take_place()?;
        let message = Inspect(move |actor: &mut ReservationActor, now| (look(actor, now), place).0);
        self.by(Instant::now() + DEADLINE, self.0.mailbox.send(message)).await?.ok_or_else(Denial::stopping)
    }

    /// Every pool, by name.
    pub async fn pools(&self) -> Result<Vec<PoolView>, Denial> {
        let (mut pools, mut start) = (Vec::new(), 0);
        loop {
            let end = start + POOLS_PER_SLICE;
            let (slice, all) = self
                .inspect(move |ledger, _| (ledger.pool_views(start..end), ledger.pool_positions()))
                .await?;
            pools.extend(slice);
            if end >= all {
                pools.sort_unstable_by(|a: &PoolView, b| a.name.cmp(&b.name));
                return Ok(pools);
            }
            start = end;
        }
    }

    /// Every hold that counts or has just expired, in no set order, each with at most `max_pools` pool names.
    pub async fn holds(&self, max_pools: usize) -> Result<Vec<HoldView>, Denial> {
        let counts = self.inspect(|ledger, _| HoldState::ALL.map(|state| ledger.hold_count(state))).await?;
        let slices = (counts.iter().sum::<usize>() / HOLDS_PER_SLICE + 1) as u64;
        let mut holds = Vec::new();
        for slice in 0..slices {
            holds
                .extend(self.inspect(move |ledger, _| ledger.hold_views_in(slice, slices, max_pools)).await?);
        }
        Ok(holds)
    }

    /// The latest filter decisions, newest first.
    pub async fn decisions(&self) -> Result<Vec<Decision>, Denial> {
        self.inspect_actor(|actor, _| actor.decisions.iter().cloned().collect()).await
    }

    /// Reads the pod `namespace/name` from the cluster or the snapshot.
    pub async fn find_pod(&self, name: &str) -> Result<Option<Pod>, String> {
        self.0.reader.pod(name).await
    }

    /// Tells a service that runs on a snapshot of changes, as a watcher would.
    pub async fn apply(&self, changes: Vec<Change>) {
        self.0.mailbox.send(Calibrate::Watched(changes)).await;
    }

    /// Says that a pod was refused without being judged, so that the scheduler is woken to try it again.
    pub fn owe_wake_up(&self) {
        self.0.wake_up.owed.store(true, Ordering::Relaxed);
    }

    /// Hands leadership to another replica, if this one has it. Returns whether there is an election at all.
    pub async fn resign(&self) -> bool {
        let (done, is_done) = oneshot::channel();
        let Some(resign) = &self.0.resign else { return false };
        resign.send(done).await.is_ok() && is_done.await.is_ok()
    }

    /// Does not wait for the actor, so probes are answered however busy that is.
    pub fn standing(&self) -> Standing {
        self.0.standing.borrow().clone()
    }

    /// Does not wait for the actor.
    pub fn load(&self) -> crate::Load {
        self.0.mailbox.meter.load()
    }

    pub fn is_on_snapshot(&self) -> bool {
        matches!(*self.0.reader, Reader::Snapshot { .. })
    }

    pub fn drivers(&self) -> &Drivers {
        &self.0.drivers
    }

    pub fn metrics(&self) -> &Metrics {
        &self.0.metrics
    }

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
    use crate::Options;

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
            service.0.mailbox.post(Inspect(move |_: &mut ReservationActor, _| resumed.recv()));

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
