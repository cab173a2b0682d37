//! The ledger's public methods. Each is a question put to `decide`, or a change that `update` makes in a
//! transaction.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::bytes::Bytes;
use crate::decide::filter::{self, Finding};
use crate::decide::{figures, resolve, score};
use crate::facts::Change;
use crate::holds::part::HoldState;
use crate::id::{ClaimId, HoldId, Id, PoolId};
use crate::names::NodeNames;
use crate::refused_pods::RefusedPods;
use crate::request::{Access, Grant, Outcome, Pod, Reservation, TooManyReservations, Verdicts};
use crate::scheduling::{Candidate, PodState, StoredCapacity};
use crate::settings::Settings;
use crate::state::{State, Transaction};
use crate::time::Time;
use crate::update::offers::{self, Withdrawal};
use crate::update::{admissions, attempts, intake, names, reservations, volumes};
use crate::view::{HoldView, PoolFigures, PoolView, StuckResize};

/// Everything that Headroom knows and has promised.
#[derive(Clone)]
pub struct Ledger {
    state: State,
    refused_pods: RefusedPods,
}

/// Facts and time.
impl Ledger {
    /// An empty ledger. Apply what exists, then call [`Ledger::finish_listing`].
    pub fn new(settings: Settings) -> Self {
        Self::from_state(State::new(settings))
    }

    pub(crate) fn from_state(state: State) -> Self {
        Self { state, refused_pods: RefusedPods::default() }
    }

    /// Whether a growth is held depends on its pool's calibration, which ends a transaction. So one more follows the
    /// passing of time, and another follows the change.
    pub(crate) fn transaction<T>(&mut self, now: Time, change: impl FnOnce(&mut Transaction<'_>) -> T) -> T {
        self.state.transaction(now, volumes::review_growth);
        let result = self.state.transaction(now, change);
        self.state.transaction(now, volumes::review_growth);
        result
    }

    /// Takes in a watcher's event.
    pub fn apply(&mut self, change: Change, now: Time) {
        self.transaction(now, |tx| intake::apply(tx, change));
        if names::have_piled_up(&self.state) {
            self.forget_unused_names(now);
        }
    }

    /// Takes in a claim, PersistentVolume or class that was read directly, until the watcher catches up.
    pub fn assume(&mut self, change: Change, now: Time) {
        self.transaction(now, |tx| intake::assume(tx, change));
    }

    /// Says that the cluster's versions have gone back, so that whatever comes next of a claim is news.
    #[doc(hidden)]
    pub fn forget_claim_versions(&mut self, now: Time) {
        self.transaction(now, intake::forget_claim_versions);
    }

    /// Says that every kind has been listed once, and derives the holds and the free space.
    pub fn finish_listing(&mut self, now: Time) {
        if self.transaction(now, intake::finish_listing) {
            self.transaction(now, intake::choose_pinned_pools);
        }
    }

    /// The capacities that a successor cannot tell from a report while the pool has new volumes, in a set order.
    #[doc(hidden)]
    pub fn capacities(&self) -> Vec<StoredCapacity> {
        figures::capacities(&self.state)
    }

    /// Has each pool's first report tried against a predecessor's capacity. Call it just before
    /// [`Ledger::finish_listing`].
    #[doc(hidden)]
    pub fn recall(&mut self, capacities: &[StoredCapacity], now: Time) {
        self.transaction(now, |tx| {
            for StoredCapacity { pool, size } in capacities {
                if let Some(pool) = tx.inventory().reports().find(pool) {
                    tx.pools_mut().edit_account(pool, |account| account.recall(Bytes(*size)));
                }
            }
        });
    }

    /// Lets time pass: expired holds stop counting, and reports that have had their time are believed.
    /// Every call that takes `now` does this first.
    pub fn advance(&mut self, now: Time) {
        self.transaction(now, |_| ());
    }

    /// Clears the holds and attachment limits that have expired, and the objects that were read directly and never seen by a watcher.
    pub fn sweep(&mut self, now: Time) {
        let lapsed = self.transaction(now, |tx| {
            tx.clear_expired_holds();
            if tx.inventory().attachments().has_lapsed_limits(now) {
                tx.inventory_mut().attachments_mut().drop_lapsed_limits(now);
            }
            tx.direct_reads_mut().take_lapsed(now)
        });
        for object in lapsed {
            self.transaction(now, |tx| intake::store(tx, object.removal()));
        }
        self.state.forget_unused_values();
        if names::many_dangle(&self.state) {
            self.forget_unused_names(now);
        }
    }

    fn forget_unused_names(&mut self, now: Time) {
        let awaited = self.refused_pods.nodes();
        self.transaction(now, |tx| names::forget_unused(tx, awaited));
    }

    /// Says that the watches have delivered everything that was due by `time`. The default is for ever.
    ///
    /// A pool's doubts are settled only up to that time, because a watch that has died in silence must not
    /// make a volume look reported. Those that it makes due are settled at once.
    pub fn set_heard_through(&mut self, time: Time) {
        let now = self.state.now();
        self.transaction(now, |tx| tx.pools_mut().set_heard_through(time, now));
    }

    /// [`Ledger::set_heard_through`] for a caller that knows only whether a watch is broken.
    pub fn set_reports_delayed(&mut self, delayed: bool) {
        self.set_heard_through(if delayed { Time::default() } else { Time::NEVER });
    }
}

/// The scheduler's requests.
impl Ledger {
    /// Judges each node for the pod, and holds its claims' space on every node that passes.
    pub fn filter(&mut self, pod: &Pod, names: &NodeNames, access: Access, now: Time) -> Outcome<Verdicts> {
        self.judge(Candidate { pod, state: &PodState::default(), preempts: false }, names, access, now)
    }

    /// [`Ledger::filter`] for a pod whose state is known, so that its offers can end on evidence.
    #[doc(hidden)]
    pub fn judge(
        &mut self,
        candidate: Candidate<'_>,
        names: &NodeNames,
        access: Access,
        now: Time,
    ) -> Outcome<Verdicts> {
        let pod = candidate.pod;
        self.cache_layouts(pod);
        let finding = self.transaction(now, |tx| {
            let finding = filter::filter(tx, pod, names, access);
            match &finding {
                Finding::Fits(fit) => attempts::begin(tx, candidate, fit),
                Finding::Refused { .. } => attempts::follow_refusal(tx, candidate),
                Finding::AnswerOnly(_) => {}
            }
            finding
        });
        // After the transaction, so that a refusal is remembered with the revision that its withdrawal made.
        let outcome = match finding {
            Finding::Fits(fit) => {
                self.refused_pods.forget(pod.pod_id());
                Outcome::Decided(fit.verdicts)
            }
            Finding::Refused { outcome, .. } if candidate.preempts => outcome,
            Finding::Refused { outcome, nodes } => {
                self.refused_pods.remember(pod, &nodes, &mut self.state);
                outcome
            }
            Finding::AnswerOnly(outcome) => outcome,
        };
        if matches!(&outcome, Outcome::Decided(verdicts) if filter::blames_offers(verdicts))
            || outcome == Outcome::Wait
        {
            self.refused_pods.note_contest(now);
        }
        outcome
    }

    /// Scores each node, and gives up what the pod was offered on any other.
    pub fn prioritize(
        &mut self,
        pod: &Pod,
        names: &NodeNames,
        access: Access,
        now: Time,
    ) -> Outcome<Vec<u8>> {
        self.cache_layouts(pod);
        self.transaction(now, |tx| {
            let demands = match resolve::demands(tx, pod, access.may_grant) {
                Ok(demands) => demands,
                Err(early) => return early.into_outcome(),
            };
            let nodes = tx.inventory().nodes().find_all(names);
            let scores = score::scores(tx, &demands, &nodes);
            if access.may_hold {
                offers::narrow(tx, pod.pod_id(), &demands, &nodes);
            }
            Outcome::Decided(scores)
        })
    }

    /// Takes back what was offered to this pod, as when its caller has gone.
    pub fn withdraw(&mut self, pod: &Pod) {
        self.transaction(self.state.now(), |tx| offers::withdraw(tx, pod, Withdrawal::Undelivered));
    }

    /// The claims, as `namespace/name`, to read directly and pass to [`Ledger::confirm`].
    ///
    /// When a claim is offered a second time, a pin that arrives next may belong to the first attempt and be
    /// about to be withdrawn. So the offer stays beside the pin until a read shows that the pin is current.
    pub fn take_claims_to_confirm(&mut self) -> Vec<Arc<str>> {
        self.transaction(self.state.now(), |tx| tx.take_claims_to_confirm())
    }

    /// Reports a direct read of the claim that began at `read_at`. Pass its result to [`Ledger::assume`] first.
    ///
    /// If the claim no longer `exists`, its offer stays. The ledger may have the first attempt's pin to node A,
    /// while the second attempt pinned the claim to node B, began its volume there, and saw the claim deleted. The
    /// read cannot tell of that, and only the offer holds the space on B.
    pub fn confirm(&mut self, id: Id, exists: bool, read_at: Time, now: Time) {
        self.transaction(now, |tx| {
            if exists {
                offers::confirm_pin(tx, ClaimId(id), read_at);
                attempts::follow_read(tx, ClaimId(id), read_at);
            }
            admissions::follow_read(tx, ClaimId(id), read_at);
        });
    }

    /// The nodes that the scheduler last offered for the pod, if all were refused and none has come to fit since.
    #[doc(hidden)]
    pub fn nodes_last_offered(&self, pod: &Pod) -> Option<Vec<Arc<str>>> {
        self.refused_pods.nodes_offered(pod.pod_id(), &self.state)
    }

    /// Whether a refused pod would now pass. Each call checks a few of them in turn, and forgets those that
    /// it answers true for.
    pub fn should_wake(&mut self, now: Time) -> bool {
        self.advance(now);
        self.refused_pods.should_wake(&mut self.state)
    }

    pub(crate) fn cache_layouts(&mut self, pod: &Pod) {
        self.state.cache_layouts(pod.claim_ids());
    }

    pub(crate) fn cache_layout_of(&mut self, claim: ClaimId) {
        self.state.cache_layouts([claim].into_iter());
    }
}

/// The reservation API.
impl Ledger {
    /// Holds `size` in each named pool that has it, in place of what this name was offered, and returns those pools,
    /// best first. If none has it, the name keeps what it held. What it has narrowed stays held either way.
    pub fn reserve(
        &mut self,
        name: &Arc<str>,
        size: i64,
        pools: &[impl AsRef<str>],
        ttl: Duration,
        now: Time,
    ) -> Result<Vec<Grant>, TooManyReservations> {
        let grants = self.transaction(now, |tx| reservations::reserve(tx, name, Bytes(size), pools, ttl))?;
        if grants.len() < pools.len() {
            self.refused_pods.note_contest(now);
        }
        Ok(grants)
    }

    /// Keeps the name's reservation in one pool only, for a new `ttl`. It never adds a pool, and never revives
    /// a reservation that has expired. It replaces what the name had narrowed to any of the pools that it was offered,
    /// and leaves the rest, which are other replicas. An unknown pool or a `ttl` of zero ends them all.
    /// Returns whether the pool is now held.
    pub fn narrow(&mut self, name: &str, pool: &str, ttl: Duration, now: Time) -> bool {
        self.transaction(now, |tx| reservations::narrow(tx, HoldId::of(name), pool, ttl))
    }

    /// Ends all the name's reservations.
    pub fn remove(&mut self, name: &str, now: Time) {
        self.transaction(now, |tx| {
            tx.edit_hold(HoldId::of(name), |hold| {
                hold.reservation = None;
                hold.narrowed.clear();
            });
        });
    }

    /// Takes back a stored reservation, without asking whether it fits: it was promised already.
    pub fn restore(&mut self, stored: &Reservation, now: Time) {
        self.transaction(now, |tx| reservations::restore(tx, stored));
    }
}

/// Figures. [`Ledger::sketch`] is beside the type that it returns.
impl Ledger {
    /// Grows whenever an answer may have changed. A dry run, a wait and time with nothing due leave it alone.
    pub fn revision(&self) -> u64 {
        self.state.revision()
    }

    /// Whether any node limits the volumes of a managed driver, so that pods must be watched.
    pub fn has_attach_limits(&self) -> bool {
        self.state.inventory().attachments().has_limits()
    }

    /// Whether any offer is recent enough that its holder may still be acting on it.
    pub fn has_fresh_offers(&self) -> bool {
        let (holds, now) = (self.state.holds(), self.state.now());
        holds.iter().flat_map(|(_, hold)| hold.parts()).any(|part| part.is_fresh(now))
            || holds.volume_offers().iter().any(|(_, offer)| offer.is_fresh(now))
    }

    /// The live narrowed reservations, in no set order.
    pub fn narrowed(&self) -> Vec<Reservation> {
        let holds = self.state.holds().iter();
        holds.flat_map(|(_, hold)| figures::narrowed_reservations(&self.state, hold)).collect()
    }

    /// Changes whenever [`Ledger::narrowed`] does, and costs nothing to read.
    pub fn narrowed_digest(&self) -> u64 {
        self.state.holds().tally().narrowed_digest()
    }

    /// The bound for [`Ledger::pool_views`].
    pub fn pool_positions(&self) -> usize {
        self.state.inventory().reports().len()
    }

    /// The reported pools among these positions. A long list can so be read in slices.
    pub fn pool_views(&self, positions: Range<usize>) -> Vec<PoolView> {
        let positions = positions.start..positions.end.min(self.pool_positions());
        positions.filter_map(|position| figures::pool_view(&self.state, PoolId::at(position))).collect()
    }

    /// [`Ledger::pool_views`], each with [its named parts](Ledger::figures_of).
    #[doc(hidden)]
    pub fn pool_figures(&self, positions: Range<usize>) -> Vec<PoolFigures> {
        self.pool_views(positions).into_iter().map(|pool| self.figures_of(pool)).collect()
    }

    /// The pool of this name, if it is reported.
    pub fn pool(&self, name: &str) -> Option<PoolView> {
        figures::pool_view(&self.state, self.state.inventory().reports().find(name)?)
    }

    /// The view of one of this ledger's pools, with the parts of its unaccounted space that have a name.
    pub fn figures_of(&self, pool: PoolView) -> PoolFigures {
        figures::pool_figures(&self.state, pool)
    }

    /// Every hold that counts or has just expired, in no set order, each with at most `max_pools` pool names.
    pub fn hold_views(&self, max_pools: usize) -> Vec<HoldView> {
        self.hold_views_in(0, 1, max_pools)
    }

    /// One of `slices` parts of [`Ledger::hold_views`]. A hold stays in its part while others come and go.
    pub fn hold_views_in(&self, slice: u64, slices: u64, max_pools: usize) -> Vec<HoldView> {
        let holds = self.state.holds().iter().filter(|(id, _)| id.0.short() % slices.max(1) == slice);
        holds.flat_map(|(_, hold)| figures::hold_views(&self.state, hold, max_pools)).collect()
    }

    /// The growths that cannot happen, in no set order.
    pub fn stuck_resizes(&self) -> impl ExactSizeIterator<Item = &StuckResize> {
        self.state.holds().resizes().stuck()
    }

    /// Whether the pool's [`PoolView::problem`] is that its figures cannot be read.
    #[doc(hidden)]
    pub fn is_pool_unreadable(&self, name: &str) -> bool {
        let reports = self.state.inventory().reports();
        reports.find(name).is_some_and(|pool| reports[pool].fault().is_some())
    }

    /// The live holds in this state.
    pub fn hold_count(&self, state: HoldState) -> usize {
        self.state.holds().tally().live_parts(state)
    }

    pub(crate) fn refused_pods(&self) -> &RefusedPods {
        &self.refused_pods
    }

    pub(crate) fn refused_pods_mut(&mut self) -> &mut RefusedPods {
        &mut self.refused_pods
    }

    pub(crate) fn state(&self) -> &State {
        &self.state
    }
}
