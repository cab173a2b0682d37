//! The [`Core`] itself: what it owns, and what each message does.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use headroom_cluster::{CLAIMS, Kind};
use headroom_ledger::facts::{Change, Fact};
use headroom_ledger::scheduling::{Sighting, StoredCapacity, StoredOffer};
use headroom_ledger::{Id, Ledger, Settings, Time};

use super::audit::Audit;
use super::capacity_storing::CapacityStoring;
use super::denial::Denial;
use super::effect::{Effect, Errand};
use super::election::Candidate;
use super::guard::Guard;
use super::leadership::{Leadership, Part, Situation};
use super::message::{Event, Facts, Message, Stored};
use super::mode::Mode;
use super::pending::{OpenRequest, Pending};
use super::requests::{Answer, Attempt, Decision, RequestId, Undo};
use super::standing::{NEVER, Role, Standing};
use super::storing::Storing;
use super::waking::Waking;
use super::watches::{Watch, WatchEvent, WatchProgress, WatchState};

/// Nothing is granted for this long after the first listing, so that the watches can deliver what it just
/// missed: the pin that follows a crashed predecessor's last grant, and the report on a volume just made.
/// Counted from the start of the process, a slow listing would use it up before any watch is open.
const PAUSE_AFTER_LISTING: Duration = Duration::from_secs(3);

const SWEEP_EVERY: Duration = Duration::from_secs(30);
const DECISIONS_KEPT: usize = 100;

/// What a core that watches a cluster starts with.
#[derive(Debug)]
pub struct CoreOptions {
    /// For its ledger.
    pub settings: Settings,
    /// The kinds that are watched. Messages and errands name each by its position here.
    pub kinds: Vec<&'static Kind>,
    /// Turns leader election on.
    pub candidate: Option<Candidate>,
    /// Nothing is granted once a required watch has been broken for longer.
    pub max_staleness: Option<Duration>,
}

/// The whole state of one replica.
pub struct Core {
    ledger: Ledger,
    standing: Standing,
    progress: WatchProgress,
    leadership: Leadership,
    pending: Pending,
    storing: Storing,
    /// Read from the store. They are restored as granting begins, when their claims are known.
    offers_to_restore: Vec<StoredOffer>,
    capacity_storing: CapacityStoring,
    /// Read from the store. They are recalled as the first listing ends.
    capacities_to_recall: Vec<StoredCapacity>,
    waking: Waking,
    audit: Audit,
    /// The latest first.
    decisions: VecDeque<Decision>,
    next_sweep: Time,
    /// A snapshot has nothing newer to read and nowhere to store, so its core sends no errands.
    is_on_snapshot: bool,
    /// The effects of the message that is being handled.
    effects: Vec<Effect>,
}

impl Core {
    /// A core that knows nothing yet.
    pub fn new(CoreOptions { settings, kinds, candidate, max_staleness }: CoreOptions) -> Self {
        let standing = Standing {
            watches: watches(&kinds, &WatchState::Pending { problem: None }),
            role: Role::Starting { problem: None },
            listed: false,
            attach_limits: false,
            takeover_problem: None,
            paused_until: NEVER,
            max_staleness,
            guard: Guard::default(),
            mode: Mode::default(),
        };
        Self::with(Ledger::new(settings), standing, Leadership::new(candidate), &kinds)
    }

    /// A core that grants at once, from a ledger that has had its listing.
    pub fn on_snapshot(ledger: Ledger, kinds: &[&'static Kind]) -> Self {
        let standing = Standing {
            watches: watches(kinds, &WatchState::Live { since: Time(0), until: NEVER }),
            role: Role::Leader { until: NEVER },
            listed: true,
            attach_limits: ledger.has_attach_limits(),
            takeover_problem: None,
            paused_until: Time(0),
            max_staleness: None,
            guard: Guard::default(),
            mode: Mode::default(),
        };
        Self { is_on_snapshot: true, ..Self::with(ledger, standing, Leadership::already_leading(), kinds) }
    }

    fn with(ledger: Ledger, standing: Standing, leadership: Leadership, kinds: &[&'static Kind]) -> Self {
        Self {
            ledger,
            standing,
            progress: WatchProgress::new(kinds),
            leadership,
            pending: Pending::default(),
            storing: Storing::default(),
            offers_to_restore: Vec::new(),
            capacity_storing: CapacityStoring::default(),
            capacities_to_recall: Vec::new(),
            waking: Waking::owed_from_the_start(),
            audit: Audit::default(),
            decisions: VecDeque::new(),
            next_sweep: Time(0),
            is_on_snapshot: false,
            effects: Vec::new(),
        }
    }

    /// The ledger as of the last message.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// The state of the watches, and the role.
    pub fn standing(&self) -> &Standing {
        &self.standing
    }

    /// The latest filter decisions, newest first.
    pub fn decisions(&self) -> impl Iterator<Item = &Decision> {
        self.decisions.iter()
    }

    /// What became of claims.
    pub fn audit(&self) -> &Audit {
        &self.audit
    }

    /// Handles one message whole. `now` never goes back.
    pub fn handle(&mut self, message: Message, now: Time) -> Vec<Effect> {
        let revision = self.ledger.revision();
        let may_open_gate = matches!(message, Message::Update(_) | Message::Tick);
        self.ledger.advance(now);
        match message {
            Message::Request { id, request, wait_until } => {
                self.attempt(OpenRequest { id, request, wait_until }, now);
            }
            Message::Abandon(id) => self.abandon(id),
            Message::Remove(Undo::Offer(pod, grant)) => self.ledger.undo_offer(&pod, grant),
            Message::Remove(Undo::Reservation(id, grant)) => self.ledger.undo_reservation(&id, grant, now),
            Message::Calibrate(facts) => self.calibrate(facts, now),
            Message::Update(event) => self.update(event, now),
            Message::Advance => {}
            Message::Tick => self.tick(now),
        }

        // What follows from any message.
        self.follow_ledger(now);
        self.follow_leadership(now);
        self.follow_guard(now);
        if may_open_gate || self.ledger.revision() != revision {
            for open in self.pending.take_parked() {
                self.attempt(open, now);
            }
        }
        self.confirm_pins(now);
        self.save_if_due(now);
        std::mem::take(&mut self.effects)
    }

    /// Answers the request, or leaves it waiting for what it needs.
    fn attempt(&mut self, mut open: OpenRequest, now: Time) {
        let may_wait = self.pending.may_park(&open, now);
        match open.request.attempt(&mut self.ledger, &self.standing, may_wait, now) {
            Attempt::Done(answer) => self.answer(&open, answer, now),
            Attempt::Park => self.pending.park(open),
            Attempt::Read(lookups) => {
                open.request.note_lookups(&lookups);
                if self.is_on_snapshot {
                    return self.attempt(open, now);
                }
                self.send(Errand::Read(open.id, lookups));
                self.pending.await_reads(open);
            }
            Attempt::Store(_) if self.is_on_snapshot => self.answer_narrows(vec![open.id], Ok(())),
            Attempt::Store(reservation) => self.storing.add_caller(open.id, reservation),
        }
    }

    fn answer(&mut self, open: &OpenRequest, answer: Result<Answer, Denial>, now: Time) {
        if let Some(decision) = open.request.decision(&answer, now) {
            self.decisions.truncate(DECISIONS_KEPT - 1);
            self.decisions.push_front(decision);
        }
        let undo =
            answer.as_ref().ok().and_then(|answer| open.request.undo(answer, self.ledger.last_grant()));
        if let Some(Undo::Offer(pod, _)) = &undo {
            self.audit.note_filter(pod.claims.iter().map(|claim| &*claim.name), &self.ledger, now);
        }
        self.effects.push(Effect::Answer { to: open.id, answer, undo });
    }

    fn answer_narrows(&mut self, callers: Vec<RequestId>, saved: Result<(), Arc<str>>) {
        let answer = match saved {
            Ok(()) => Ok(Answer::Narrowed { is_held: true }),
            Err(why) => Err(Denial::Unavailable(format!("cannot store the reservation: {why}"))),
        };
        let answers = callers.into_iter().map(|to| Effect::Answer { to, answer: answer.clone(), undo: None });
        self.effects.extend(answers);
    }

    fn abandon(&mut self, id: RequestId) {
        self.pending.forget_parked(id);
        if self.pending.take_reading(id).is_some() {
            self.send(Errand::CancelRead(id));
        }
    }

    fn calibrate(&mut self, facts: Facts, now: Time) {
        match facts {
            Facts::Watched(changes) => {
                for change in changes {
                    self.review(&change, now);
                    self.ledger.apply(change, now);
                }
            }
            Facts::Read { request, found } => {
                let Some(open) = self.pending.take_reading(request) else { return };
                match found {
                    Ok(found) => {
                        self.assume(found, now);
                        self.attempt(open, now);
                    }
                    Err(why) => self.answer(&open, Err(Denial::Unavailable(why.to_string())), now),
                }
            }
            Facts::Confirmed { claim, found, read_at } => {
                let exists = found.iter().any(|change| matches!(change.fact, Fact::Claim(Some(_))));
                self.assume(found, now);
                self.ledger.confirm(Id::of(&claim), exists, read_at, now);
            }
            Facts::Pod(pod, sighting) => self.ledger.note_pod(&pod, &sighting, now),
        }
    }

    fn assume(&mut self, found: Vec<Change>, now: Time) {
        for change in found {
            self.review(&change, now);
            self.ledger.assume(change, now);
        }
    }

    fn review(&mut self, change: &Change, now: Time) {
        let finding = self.audit.review(change, &mut self.ledger, &self.standing, now);
        self.effects.extend(finding.map(Effect::Report));
    }

    fn update(&mut self, event: Event, now: Time) {
        match event {
            Event::Watch(position, event) => self.note_watch(position, &event, now),
            Event::Lease(reply) => {
                let next_call = self.leadership.take_lease_reply(reply, &self.standing, now);
                self.effects.extend(next_call.map(Effect::Errand));
            }
            Event::Loaded { asked, stored } => {
                let is_awaited = self.leadership.take_load_result(
                    Part::Reservations,
                    asked,
                    stored.as_ref().err().cloned(),
                    now,
                );
                if let (true, Ok(stored)) = (is_awaited, stored) {
                    self.restore(&stored, now);
                }
            }
            Event::Saved(saved) => {
                let callers = self.storing.end_write(saved.is_ok(), now);
                // A successor that has read the store by now would never see this write.
                self.answer_narrows(callers, saved.and_then(|()| self.check_owns_holds(now)));
            }
            Event::SavedInPart(unsaved) => {
                let callers = self.storing.end_partial_write(&unsaved.ids, now);
                self.answer_narrows(callers.stored, self.check_owns_holds(now));
                self.answer_narrows(callers.failed, Err(unsaved.why));
            }
            Event::StoreDamaged => self.storing.forget_what_is_stored(),
            Event::OffersLoaded { asked, offers } => {
                let is_awaited = self.leadership.take_load_result(
                    Part::Offers,
                    asked,
                    offers.as_ref().err().cloned(),
                    now,
                );
                if let (true, Ok(offers)) = (is_awaited, offers) {
                    self.offers_to_restore = offers;
                }
            }
            Event::OffersSaved { has_succeeded } => self.storing.offers.end_write(has_succeeded, now),
            Event::CapacitiesLoaded(_) if self.standing.listed => {}
            Event::CapacitiesLoaded(capacities) => self.capacities_to_recall = capacities,
            Event::CapacitiesSaved { has_succeeded } => self.capacity_storing.end_write(has_succeeded),
            Event::Guard(guard) => {
                self.standing.guard = guard;
                self.effects.push(Effect::StandingChanged);
            }
            Event::Mode(mode) => {
                self.standing.mode = mode;
                self.effects.push(Effect::StandingChanged);
            }
            Event::WakeUpOwed => self.waking.owe(),
            Event::Resign => self.leadership.resign(now),
        }
    }

    fn note_watch(&mut self, position: usize, event: &WatchEvent, now: Time) {
        let watch = &mut self.standing.watches[position];
        if *event == WatchEvent::WentBack && std::ptr::eq(watch.kind, &CLAIMS) {
            self.ledger.forget_claim_versions(now);
        }
        let state = watch.state.after(event, now);
        if state != watch.state {
            watch.state = state;
            self.effects.push(Effect::StandingChanged);
        }
        self.progress.note(position, event, now);
        self.ledger.set_heard_through(self.progress.heard_through());
    }

    fn restore(&mut self, stored: &Stored, now: Time) {
        // What is left from an earlier term and is not stored has ended while another replica led.
        if stored.is_complete {
            for earlier in self.ledger.narrowed() {
                self.ledger.remove(&earlier.id, now);
            }
        }
        for reservation in &stored.reservations {
            self.ledger.restore(reservation, now);
        }
        self.storing.forget_what_is_stored();
    }

    fn tick(&mut self, now: Time) {
        if self.next_sweep <= now {
            self.next_sweep = now + SWEEP_EVERY;
            self.ledger.sweep(now);
            self.audit.sweep(&self.ledger, now);
        }
        for pod in self.ledger.review_offers(now) {
            if self.is_on_snapshot {
                self.ledger.note_pod(&pod, &Sighting::Forbidden, now);
            } else {
                self.send(Errand::ReadPod(pod));
            }
        }
        if self.waking.is_due(&mut self.ledger, &self.standing.gate(now), now) && !self.is_on_snapshot {
            self.send(Errand::Wake);
        }
    }

    /// Starts the watch of pods once a node limits volumes, and ends the first listing once every kind is in.
    fn follow_ledger(&mut self, now: Time) {
        if self.standing.attach_limits != self.ledger.has_attach_limits() {
            self.standing.attach_limits = self.ledger.has_attach_limits();
            self.effects.push(Effect::StandingChanged);
        }
        if !self.standing.listed && self.standing.has_listed_all() {
            self.ledger.recall(&std::mem::take(&mut self.capacities_to_recall), now);
            self.ledger.finish_listing(now);
            self.standing.listed = true;
            self.standing.paused_until = now + PAUSE_AFTER_LISTING;
            self.effects.push(Effect::StandingChanged);
        }
    }

    fn follow_leadership(&mut self, now: Time) {
        let Self { standing, progress, ledger, storing, .. } = self;
        let situation = Situation { standing, progress, ledger, storing, now };
        let role = self.leadership.advance(situation, &mut self.effects);
        let takeover_problem = self.leadership.takeover_problem().cloned();
        if role == self.standing.role && takeover_problem == self.standing.takeover_problem {
            return;
        }
        if matches!(role, Role::Leader { .. }) && !matches!(self.standing.role, Role::Leader { .. }) {
            // Whoever granted before took its list of refused pods with it.
            self.waking.owe();
            let offers = std::mem::take(&mut self.offers_to_restore);
            for offer in &offers {
                self.ledger.restore_offer(offer, now);
                self.audit.note_filter(offer.claims.iter().map(|claim| &**claim), &self.ledger, now);
            }
            self.storing.offers.start_from(offers);
            self.capacity_storing.forget_what_is_stored();
        }
        self.standing.role = role;
        self.standing.takeover_problem = takeover_problem;
        self.effects.push(Effect::StandingChanged);
    }

    /// Only a replica that grants is asked about pins, so only it can tell whether they come through the guard.
    fn follow_guard(&mut self, now: Time) {
        self.ledger.expect_guard(self.standing.guard.is_registered && self.standing.is_asked_about_pins(now));
    }

    /// Has the claims read whose holds only that can end. See `Ledger::take_claims_to_confirm`.
    fn confirm_pins(&mut self, now: Time) {
        for claim in self.ledger.take_claims_to_confirm() {
            if self.is_on_snapshot {
                self.ledger.confirm(Id::of(&claim), true, now, now);
            } else {
                self.send(Errand::Confirm(claim));
            }
        }
    }

    fn save_if_due(&mut self, now: Time) {
        if !self.standing.role.owns_holds(now) {
            let callers = self.storing.cancel_next_write();
            if !callers.is_empty() {
                self.answer_narrows(callers, self.check_owns_holds(now));
            }
        } else if !self.is_on_snapshot {
            if let Some(reservations) = self.storing.begin_write(&self.ledger, now) {
                self.send(Errand::Save(reservations));
            }
            if let Some(offers) = self.storing.offers.begin_write(&self.ledger, now) {
                self.send(Errand::SaveOffers(offers));
            }
            if self.standing.listed
                && let Some(capacities) = self.capacity_storing.begin_write(&self.ledger, now)
            {
                self.send(Errand::SaveCapacities(capacities));
            }
        }
    }

    fn check_owns_holds(&self, now: Time) -> Result<(), Arc<str>> {
        if self.standing.role.owns_holds(now) { Ok(()) } else { Err("this replica no longer leads".into()) }
    }

    fn send(&mut self, errand: Errand) {
        self.effects.push(Effect::Errand(errand));
    }
}

fn watches(kinds: &[&'static Kind], state: &WatchState) -> Vec<Watch> {
    kinds.iter().map(|kind| Watch { kind, state: state.clone() }).collect()
}
