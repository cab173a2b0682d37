//! Headroom's processes. Each is the real `Core`; this is only its shell, and what can befall a process.

use headroom_actors::core::{
    Candidate, Core, CoreOptions, Effect, Errand, Event, Gate, Guard, Message, RequestId,
};
use headroom_ledger::{Ledger, Settings, Time};

use crate::api::{Version, Watch};
use crate::coverage::Case;
use crate::driver::MAX_NODES;
use crate::errands::Found;
use crate::feeds::{Feed, List};
use crate::timing::{CALM_AFTER, CALM_TICK, MAX_STALENESS, Millis, NEVER, SECOND, TICK};
use crate::world::{Checked, Step, World};

pub const MAX_REPLICAS: usize = 2;
pub const ADDRESSES: [&str; MAX_REPLICAS] = ["r0:8099", "r1:8099"];

pub struct Replica {
    /// `None` between one process and the next.
    pub core: Option<Core>,
    /// Counts the processes that have ended. What one has planned does not happen in the next.
    pub run: u32,
    /// Each process has a clock of its own, which starts at zero.
    pub started: Millis,
    /// Until then the process is stopped, as by SIGSTOP.
    pub frozen_until: Millis,
    /// Until then its calls to the API server fail.
    pub cut_off_until: Millis,
    /// It has had SIGTERM.
    pub is_stopping: bool,
    pub next_tick: Millis,
    /// Until then its ticks are as frequent as the actor's, since an offer is due in the store.
    pub ticks_promptly_until: Millis,
    pub feeds: [Feed; Watch::ALL.len()],
    /// The versions of the Lease and of the store on which its next writes are based.
    pub lease_read: Option<Version>,
    pub store_read: Version,
    pub offers_read: Version,
    /// Requests whose callers have gone. As the actor does, the shell says so ahead of the next message.
    pub abandoned: Vec<RequestId>,
    /// By node: until then it must keep to the node's count of volumes.
    pub knows_limit_until: [Millis; MAX_NODES],
    /// When it last stopped relying on the guard, so that old offers counted again.
    pub began_to_distrust: Millis,
    relied_on_guard: bool,
    was_open: bool,
    was_listed: bool,
}

impl Replica {
    /// `longest_delays` is by watch.
    pub fn new(longest_delays: [Millis; Watch::ALL.len()]) -> Self {
        Self {
            core: None,
            run: 0,
            started: 0,
            frozen_until: 0,
            cut_off_until: 0,
            is_stopping: false,
            next_tick: NEVER,
            ticks_promptly_until: 0,
            feeds: longest_delays.map(Feed::new),
            lease_read: None,
            store_read: 0,
            offers_read: 0,
            abandoned: Vec::new(),
            knows_limit_until: [0; MAX_NODES],
            began_to_distrust: 0,
            relied_on_guard: false,
            was_open: false,
            was_listed: false,
        }
    }

    pub fn time(&self, now: Millis) -> Time {
        Time(now - self.started)
    }

    /// Whether it can be asked.
    pub fn is_running(&self, now: Millis) -> bool {
        self.core.is_some() && self.frozen_until <= now
    }

    pub fn is_listed(&self) -> bool {
        self.was_listed
    }

    /// Whether its core says that it may grant.
    pub fn is_open(&self, now: Millis) -> bool {
        self.core.as_ref().is_some_and(|core| core.standing().gate(self.time(now)) == Gate::Open)
    }

    pub fn owns_holds(&self, now: Millis) -> bool {
        self.core.as_ref().is_some_and(|core| core.standing().role.owns_holds(self.time(now)))
    }

    pub fn ledger(&self) -> &Ledger {
        self.core.as_ref().expect("only a replica that has a process is looked into").ledger()
    }
}

/// Something that one process has planned.
#[derive(Debug)]
pub struct Plan {
    replica: usize,
    run: u32,
    task: Task,
}

#[derive(Debug)]
pub enum Task {
    Start,
    /// It gets SIGTERM or SIGKILL.
    Stop,
    Exit,
    Reconnect(Watch),
    ListPage(Watch, List),
    /// An errand reaches the API server.
    Call(Errand),
    /// Its result reaches the core.
    Reply(Message),
    /// So does the result of direct reads.
    Found(Found),
}

impl World {
    pub fn plan(&mut self, replica: usize, delay: Millis, task: Task) {
        self.after(delay, Step::Replica(Plan { replica, run: self.replicas[replica].run, task }));
    }

    pub fn carry_out(&mut self, plan: Plan) -> Checked {
        let (replica, frozen_until) = (plan.replica, self.replicas[plan.replica].frozen_until);
        if plan.run != self.replicas[replica].run {
            return Ok(());
        }
        // A call that has left the process arrives whether or not that is stopped.
        if self.now < frozen_until && !matches!(plan.task, Task::Call(_)) {
            self.after(frozen_until - self.now, Step::Replica(plan));
            return Ok(());
        }
        match plan.task {
            Task::Start => self.start(replica),
            Task::Stop if self.one_in(3) => self.crash(replica),
            Task::Stop => self.terminate(replica),
            Task::Exit => self.end_process(replica),
            Task::Reconnect(watch) => self.reconnect(replica, watch),
            Task::ListPage(watch, list) => self.take_page(replica, watch, list)?,
            Task::Call(errand) => self.serve_errand(replica, errand),
            Task::Reply(message) => self.tell(replica, message),
            Task::Found(found) => self.deliver_found(replica, found)?,
        }
        Ok(())
    }

    fn start(&mut self, replica: usize) {
        note!(self, "r{replica} starts");
        let installation = self.installation;
        let nonce = self.replicas[replica].run.into();
        let core = Core::new(CoreOptions {
            settings: Settings { drivers: installation.drivers.for_ledger(), ..Settings::default() },
            kinds: installation.kinds.iter().flatten().copied().collect(),
            candidate: (self.replicas.len() > 1)
                .then(|| Candidate { address: ADDRESSES[replica].into(), nonce }),
            max_staleness: Some(std::time::Duration::from_millis(MAX_STALENESS)),
        });
        let state = &mut self.replicas[replica];
        (state.core, state.started, state.next_tick) = (Some(core), self.now, self.now);
        self.note_activity(0);
        let guard = Guard { is_registered: self.habits.is_guarded, denies_resizes: false };
        self.tell(replica, Message::Update(Event::Guard(guard)));
        if !self.own.capacities.is_empty() {
            self.counts.hit(Case::RecalledCapacities);
            self.tell(replica, Message::Update(Event::CapacitiesLoaded(self.own.capacities.clone())));
        }
        self.begin_first_lists(replica);
    }

    /// Puts a message in the replica's mailbox. [`World::empty_mailboxes`] hands it over, at the same time.
    pub fn tell(&mut self, replica: usize, message: Message) {
        let abandoned = self.replicas[replica].abandoned.drain(..).map(Message::Abandon);
        self.mail.extend(abandoned.chain([message]).map(|message| (replica, message)));
    }

    pub fn empty_mailboxes(&mut self) -> Checked {
        while let Some((replica, message)) = self.mail.pop_front() {
            let state = &mut self.replicas[replica];
            let time = state.time(self.now);
            let Some(core) = &mut state.core else { continue };
            let revision = core.ledger().revision();
            let effects = core.handle(message, time);
            self.is_unchecked |= core.ledger().revision() != revision;
            self.follow_guard(replica);
            self.follow_standing(replica);
            for effect in effects {
                match effect {
                    Effect::Answer { to, answer, undo } => self.take_answer(replica, to, answer, undo)?,
                    Effect::StandingChanged => self.begin_first_lists(replica),
                    Effect::Resigned => {
                        let delay = self.rng.u64(..SECOND);
                        self.plan(replica, delay, Task::Exit);
                    }
                    Effect::Report(_) => {}
                    Effect::Errand(errand) => self.run_errand(replica, errand),
                }
            }
        }
        Ok(())
    }

    fn follow_guard(&mut self, replica: usize) {
        let state = &mut self.replicas[replica];
        let relies_on_guard = state.ledger().relies_on_guard();
        let relied_on_guard = std::mem::replace(&mut state.relied_on_guard, relies_on_guard);
        if relies_on_guard {
            self.leave_offers_to_guard();
        } else if relied_on_guard {
            state.began_to_distrust = self.now;
        }
    }

    fn follow_standing(&mut self, replica: usize) {
        let state = &mut self.replicas[replica];
        let is_listed = state.core.as_ref().is_some_and(|core| core.standing().listed);
        let is_open = state.is_open(self.now);
        let has_just_listed = is_listed && !std::mem::replace(&mut state.was_listed, is_listed);
        let was_open = std::mem::replace(&mut state.was_open, is_open);
        if has_just_listed {
            note!(self, "r{replica} has listed all");
            self.forget_knowledge(replica);
        }
        if is_open != was_open {
            note!(self, "r{replica} {}", if is_open { "grants" } else { "no longer grants" });
            self.is_unchecked = true;
            self.term += 1;
            self.note_activity(0);
            if is_open && self.last_granter.replace(replica).is_some_and(|last| last != replica) {
                self.counts.hit(Case::Takeovers);
            }
            if is_open {
                self.lose_unstored_offers(replica);
            } else if !self.replicas[replica].owns_holds(self.now) {
                self.endanger_offers(replica);
            }
            self.void_lost_offers();
        }
    }

    /// The actor ticks every 100 ms. Ticks here come later, which the core must also bear and which makes long
    /// calms cheap.
    pub fn tick(&mut self, replica: usize) {
        let delay = if !self.calls.is_empty() || self.now < self.replicas[replica].ticks_promptly_until {
            TICK
        } else if self.is_calm() {
            CALM_TICK
        } else {
            self.rng.u64(TICK..2 * SECOND)
        };
        self.replicas[replica].next_tick = self.now + delay;
        self.tell(replica, Message::Tick);
    }

    pub fn is_calm(&self) -> bool {
        self.last_activity + CALM_AFTER <= self.now
    }

    /// The replica that grants, if one does and can be asked.
    pub fn granter(&self) -> Option<usize> {
        self.replicas.iter().position(|replica| replica.is_running(self.now) && replica.is_open(self.now))
    }

    /// Accidents mostly befall the replica that matters.
    pub fn pick_victim(&mut self) -> Option<usize> {
        let any = self.rng.usize(..self.replicas.len());
        let victim = if self.rng.bool() { any } else { self.granter().unwrap_or(any) };
        self.replicas[victim].is_running(self.now).then_some(victim)
    }

    /// The worst moments for a process to go, which chance alone would seldom pick: just after it has given out
    /// space, or while the write waits.
    pub fn maybe_stop_soon(&mut self, replica: usize) {
        if self.one_in(20) {
            let delay = self.rng.u64(1..100);
            self.plan(replica, delay, Task::Stop);
        } else if self.habits.backlog > 0 && self.one_in(10) {
            let delay = self.rng.u64(..self.habits.backlog / 4);
            self.plan(replica, delay, Task::Stop);
        }
    }

    pub fn crash(&mut self, replica: usize) {
        self.counts.hit(Case::Crashes);
        self.endanger_offers(replica);
        self.end_process(replica);
    }

    /// SIGTERM.
    pub fn terminate(&mut self, replica: usize) {
        note!(self, "r{replica} is told to stop");
        self.counts.hit(Case::Resignations);
        self.replicas[replica].is_stopping = true;
        self.tell(replica, Message::Update(Event::Resign));
    }

    /// SIGSTOP, or a virtual machine that is paused. Its clock runs on.
    pub fn freeze(&mut self, replica: usize, duration: Millis) -> Checked {
        if !self.may_disturb(replica) {
            return Ok(());
        }
        for watch in Watch::ALL {
            self.deliver_old_events(replica, watch)?;
        }
        note!(self, "r{replica} is frozen for {duration} ms");
        self.counts.hit(Case::Freezes);
        self.endanger_offers(replica);
        self.replicas[replica].frozen_until = self.now + duration;
        self.note_activity(duration);
        Ok(())
    }

    /// Assumed: the only replica sees a pin that was admitted just before a crash within its pause after the start.
    pub fn may_disturb(&self, replica: usize) -> bool {
        let state = &self.replicas[replica];
        let is_ready = |core: &Core| core.standing().why_unready(state.time(self.now)).is_none();
        state.is_running(self.now) && (self.replicas.len() > 1 || state.core.as_ref().is_some_and(is_ready))
    }

    fn end_process(&mut self, replica: usize) {
        note!(self, "r{replica} ends");
        let old = &self.replicas[replica];
        let (run, cut_off_until) = (old.run + 1, old.cut_off_until);
        self.term += u32::from(old.was_open);
        let longest_delays = old.feeds.each_ref().map(|feed| feed.longest_delay);
        self.replicas[replica] = Replica { run, cut_off_until, ..Replica::new(longest_delays) };
        self.last_exit = self.now;
        self.note_activity(0);
        self.void_lost_offers();
        self.drop_calls_of(replica);
        let downtime = [0, SECOND, 20 * SECOND][self.rng.usize(..3)];
        self.plan(replica, downtime, Task::Start);
    }
}
