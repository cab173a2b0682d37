//! A replica's connections to the API server: one list and watch for each kind, in order but late.
//!
//! They behave as the real ones do. A list comes in pages and can fail midway, the server ends each watch after 20 s,
//! and a watch may die without a word. One that broke is resumed, unless the server no longer has its version.

use std::collections::VecDeque;

use headroom_actors::core::{Core, Event, Facts, KnownObjects, Message, WatchEvent, WatchState};
use headroom_cluster::Kind;
use headroom_ledger::facts::Change;

use crate::api::{Object, Version, Watch};
use crate::coverage::Case;
use crate::replica::Task;
use crate::timing::{BEHIND_AT_BREAK, LANDING, Millis, NEVER, PAUSE, SECOND, WATCH_GRACE, WATCH_LASTS};
use crate::world::{Checked, World};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Connection {
    /// Its turn in the first listing has not come.
    Unstarted,
    /// Between a failure and the next try.
    Down,
    Listing,
    /// Resumed, and delivering what was missed. The core hears nothing of the connection meanwhile.
    CatchingUp {
        until: Millis,
    },
    Open {
        asked: Millis,
    },
    /// Dead, and the replica cannot tell until the server fails to end it.
    Silent {
        asked: Millis,
    },
}

#[derive(Debug)]
struct Sent {
    written: Millis,
    due: Millis,
    object: Object,
}

/// The objects as they were when a list began.
#[derive(Debug)]
pub struct List {
    /// Those that are still to come.
    objects: Vec<Object>,
    version: Version,
    began: Millis,
    ends: Millis,
}

#[derive(Debug)]
pub struct Feed {
    pub longest_delay: Millis,
    /// The core has been told of every write up to this one.
    pub seen: Version,
    /// It may have been told of writes up to this one, by a list that has not ended.
    pub glimpsed: Version,
    /// Until then, the connection is proved to have worked.
    pub proved_until: Millis,
    connection: Connection,
    events: VecDeque<Sent>,
    known: KnownObjects,
    last_heard: Millis,
    /// Lists fail until then.
    down_until: Millis,
    /// Its last list was whole, so there is a version to watch from.
    can_resume: bool,
    /// The core has asked for a list while one was under way.
    owes_list: bool,
    /// When its first watch opened.
    first_opened: Option<Millis>,
}

impl Feed {
    pub fn new(longest_delay: Millis) -> Self {
        Self {
            longest_delay,
            seen: 0,
            glimpsed: 0,
            proved_until: 0,
            connection: Connection::Unstarted,
            events: VecDeque::new(),
            known: KnownObjects::default(),
            last_heard: 0,
            down_until: 0,
            can_resume: false,
            owes_list: false,
            first_opened: None,
        }
    }

    pub fn is_started(&self) -> bool {
        self.connection != Connection::Unstarted
    }

    /// When an event arrives, or the watch ends or is found dead.
    pub fn next_due(&self) -> Millis {
        match self.connection {
            Connection::Open { asked } => {
                self.events.front().map_or(NEVER, |sent| sent.due).min(asked + WATCH_LASTS)
            }
            Connection::CatchingUp { until } => self.events.front().map_or(NEVER, |sent| sent.due).min(until),
            Connection::Silent { asked } => asked + WATCH_LASTS + WATCH_GRACE,
            Connection::Unstarted | Connection::Down | Connection::Listing => NEVER,
        }
    }
}

impl World {
    fn feed(&mut self, replica: usize, watch: Watch) -> &mut Feed {
        &mut self.replicas[replica].feeds[watch as usize]
    }

    fn tell_of_watch(&mut self, replica: usize, watch: Watch, event: WatchEvent) {
        let position = self.installation.position(watch);
        self.tell(replica, Message::Update(Event::Watch(position, event)));
    }

    pub fn send_event(&mut self, replica: usize, watch: Watch, object: Object) {
        let feed = &mut self.replicas[replica].feeds[watch as usize];
        if feed.is_started() {
            let due = self.now + self.rng.u64(..=feed.longest_delay);
            feed.events.push_back(Sent { written: self.now, due, object });
            self.hasten_last_pins(replica);
        }
    }

    /// Assumed: the only replica sees a pin that was admitted just before a crash within 3 s of beginning to watch.
    fn hasten_last_pins(&mut self, replica: usize) {
        let (is_alone, last_pin) = (self.replicas.len() == 1, self.last_exit + LANDING);
        let feed = self.feed(replica, Watch::Claims);
        let Some(opened) = feed.first_opened.filter(|_| is_alone) else { return };
        for sent in feed.events.iter_mut().take_while(|sent| sent.written <= last_pin) {
            sent.due = sent.due.min(opened + PAUSE - 1);
        }
    }

    pub fn begin_first_lists(&mut self, replica: usize) {
        let installation = self.installation;
        for watch in installation.watches() {
            let state = &self.replicas[replica];
            let is_its_turn = |core: &Core| core.standing().may_list(installation.position(watch));
            if !state.feeds[watch as usize].is_started() && state.core.as_ref().is_some_and(is_its_turn) {
                self.begin_list(replica, watch);
            }
        }
    }

    /// The core asks for a fresh list.
    pub fn relist(&mut self, replica: usize, watch: Watch) {
        match self.feed(replica, watch).connection {
            Connection::Open { .. } | Connection::Silent { .. } | Connection::CatchingUp { .. } => {
                self.begin_list(replica, watch)
            }
            Connection::Unstarted | Connection::Down | Connection::Listing => {
                self.feed(replica, watch).owes_list = true
            }
        }
    }

    /// The next try after a failure.
    pub fn reconnect(&mut self, replica: usize, watch: Watch) {
        let (now, is_version_gone) = (self.now, self.one_in(4));
        let cut_off_until = self.replicas[replica].cut_off_until;
        let feed = &mut self.replicas[replica].feeds[watch as usize];
        if now < feed.down_until.max(cut_off_until) {
            return self.fail(replica, watch, None);
        }
        if !feed.can_resume || is_version_gone || std::mem::take(&mut feed.owes_list) {
            return self.begin_list(replica, watch);
        }
        let until = now + self.rng.u64(..=self.list_delay);
        feed.events.iter_mut().for_each(|sent| sent.due = self.rng.u64(now..=until));
        feed.connection = Connection::CatchingUp { until };
        note!(self, "r{replica} resumes its watch of {watch:?}");
        self.note_activity(0);
    }

    fn catch_up(&mut self, replica: usize, watch: Watch, until: Millis) -> Checked {
        // A process that was stopped meanwhile finds the watch past its deadline.
        if until + WATCH_GRACE < self.now || self.one_in(20) {
            note!(self, "r{replica}'s watch of {watch:?} breaks while it catches up");
            self.counts.hit(Case::FailedResumptions);
            self.fail(replica, watch, None);
        } else if self.feed(replica, watch).events.front().is_some_and(|sent| sent.due <= until) {
            self.deliver_next(replica, watch)?;
        } else {
            self.counts.hit(Case::Resumptions);
            self.prolong_flights(replica);
            self.note_activity(0);
            self.open_watch(replica, watch);
        }
        Ok(())
    }

    fn begin_list(&mut self, replica: usize, watch: Watch) {
        let down_until = self.feed(replica, watch).down_until.max(self.replicas[replica].cut_off_until);
        self.feed(replica, watch).events.clear();
        self.feed(replica, watch).can_resume = false;
        self.note_activity(0);
        if self.now < down_until {
            return self.fail(replica, watch, None);
        }
        self.feed(replica, watch).connection = Connection::Listing;
        self.feed(replica, watch).known.begin_list();
        let (objects, ends) =
            (self.objects[watch as usize].clone(), self.now + self.rng.u64(..=self.list_delay));
        self.await_page(replica, watch, List { objects, version: self.version, began: self.now, ends });
    }

    fn await_page(&mut self, replica: usize, watch: Watch, list: List) {
        let delay = self.rng.u64(..=list.ends.saturating_sub(self.now));
        self.plan(replica, delay, Task::ListPage(watch, list));
    }

    /// Tells the core of a failure, and tries again once that can work.
    fn fail(&mut self, replica: usize, watch: Watch, silent_since: Option<Millis>) {
        let (now, state) = (self.now, &mut self.replicas[replica]);
        let silent_since = silent_since.map(|since| state.time(since));
        let feed = &mut state.feeds[watch as usize];
        feed.connection = Connection::Down;
        let delay = feed.down_until.max(state.cut_off_until).saturating_sub(now) + self.rng.u64(..3 * SECOND);
        self.tell_of_watch(replica, watch, WatchEvent::Broke { problem: "it broke".into(), silent_since });
        self.plan(replica, delay, Task::Reconnect(watch));
    }

    /// Passes on what has changed since the watcher last heard.
    pub fn take_page(&mut self, replica: usize, watch: Watch, mut list: List) -> Checked {
        if self.replicas[replica].is_listed() && self.one_in(20) {
            note!(self, "r{replica}'s list of {watch:?} fails midway");
            self.counts.hit(Case::FailedLists);
            self.fail(replica, watch, None);
            return Ok(());
        }
        if list.objects.is_empty() {
            self.end_list(replica, watch, &list);
            return Ok(());
        }
        let mut changes = Vec::new();
        for _ in 0..self.rng.usize(1..=list.objects.len()) {
            // A real list is in the order of names, which has nothing to do with that of the writes.
            let object = list.objects.swap_remove(self.rng.usize(..list.objects.len()));
            let id = self.kind(watch).id(&object.identity());
            if self.feed(replica, watch).known.observe(id, object.version) {
                note!(self, "r{replica} lists {watch:?} {}", object.describe());
                changes.extend(self.translate(watch, &object)?);
                if watch == Watch::Limits {
                    self.note_limit(replica, &object);
                }
            }
        }
        self.feed(replica, watch).glimpsed = list.version;
        self.tell(replica, Message::Calibrate(Facts::Watched(changes)));
        self.await_page(replica, watch, list);
        Ok(())
    }

    /// Passes on what has gone, and begins to watch.
    fn end_list(&mut self, replica: usize, watch: Watch, list: &List) {
        let (kind, installation) = (self.kind(watch), self.installation);
        let is_first = self.feed(replica, watch).first_opened.is_none();
        let mut changes =
            if is_first && watch == Watch::Claims { installation.fixed.clone() } else { Vec::new() };
        note!(self, "r{replica} has listed {watch:?} as of v{}", list.version);
        let gone = self.feed(replica, watch).known.end_list();
        changes.extend(gone.flat_map(|id| kind.removals(&installation.drivers, id, list.version)));
        if !is_first {
            self.counts.hit(Case::Relists);
            self.prolong_flights(replica);
        }

        let now = self.now;
        let feed = self.feed(replica, watch);
        (feed.seen, feed.proved_until) = (list.version, list.began);
        feed.can_resume = true;
        feed.first_opened.get_or_insert(now);
        self.is_unchecked = true;
        self.note_activity(0);
        self.tell(replica, Message::Calibrate(Facts::Watched(changes)));
        let began = self.replicas[replica].time(list.began);
        self.tell_of_watch(replica, watch, WatchEvent::Listed { began });
        self.open_watch(replica, watch);
        if std::mem::take(&mut self.feed(replica, watch).owes_list) {
            self.begin_list(replica, watch);
        }
    }

    fn open_watch(&mut self, replica: usize, watch: Watch) {
        let now = self.now;
        let feed = self.feed(replica, watch);
        (feed.connection, feed.last_heard) = (Connection::Open { asked: now }, now);
        // What was written while no watch was open takes a moment to come.
        if let Some(sent) = feed.events.front_mut().filter(|sent| sent.due < now) {
            sent.due = now + 20;
        }
        self.hasten_last_pins(replica);
        let asked = self.replicas[replica].time(now);
        self.tell_of_watch(replica, watch, WatchEvent::Opened { asked });
    }

    /// Does what [`Feed::next_due`] named.
    pub fn advance_feed(&mut self, replica: usize, watch: Watch) -> Checked {
        let feed = self.feed(replica, watch);
        match feed.connection {
            Connection::Open { asked }
                if feed.events.front().is_some_and(|sent| sent.due <= asked + WATCH_LASTS) =>
            {
                self.deliver_next(replica, watch)?;
            }
            Connection::Open { asked } => {
                feed.proved_until = asked + WATCH_LASTS;
                self.tell_of_watch(replica, watch, WatchEvent::Ended);
                self.empty_mailboxes()?;
                let position = self.installation.position(watch);
                let state =
                    self.replicas[replica].core.as_ref().map(|core| &core.standing().watches[position].state);
                if matches!(state, Some(WatchState::Live { .. })) {
                    self.open_watch(replica, watch);
                } else {
                    self.begin_list(replica, watch);
                }
            }
            Connection::CatchingUp { until } => self.catch_up(replica, watch, until)?,
            _ => {
                let last_heard = feed.last_heard;
                note!(self, "r{replica} finds its watch of {watch:?} dead");
                self.fail(replica, watch, Some(last_heard));
            }
        }
        Ok(())
    }

    pub fn deliver_next(&mut self, replica: usize, watch: Watch) -> Checked {
        let (now, kind) = (self.now, self.kind(watch));
        let feed = self.feed(replica, watch);
        let Some(Sent { object, .. }) = feed.events.pop_front() else { return Ok(()) };
        (feed.seen, feed.last_heard) = (object.version, now);
        let id = kind.id(&object.identity());
        match object.json {
            Some(_) => _ = feed.known.observe(id, object.version),
            None => feed.known.forget(id),
        }
        note!(self, "r{replica} sees {watch:?} {}", object.describe());
        if watch == Watch::Limits {
            self.note_limit(replica, &object);
        }
        self.counts.hit(Case::Events);
        self.is_unchecked = true;
        self.note_activity(0);
        self.tell(replica, Message::Calibrate(Facts::Watched(self.translate(watch, &object)?)));
        self.empty_mailboxes()
    }

    /// Assumed: a write is seen within 60 s, or granting has stopped by then.
    pub fn deliver_old_events(&mut self, replica: usize, watch: Watch) -> Checked {
        let now = self.now;
        while let feed = self.feed(replica, watch)
            && matches!(feed.connection, Connection::Open { .. })
            && feed.events.front().is_some_and(|sent| sent.written + BEHIND_AT_BREAK <= now)
        {
            self.deliver_next(replica, watch)?;
        }
        Ok(())
    }

    /// Ends a watch. Its events wait, and new tries fail, for `duration`.
    pub fn break_watch(
        &mut self,
        replica: usize,
        watch: Watch,
        duration: Millis,
        is_silent: bool,
    ) -> Checked {
        self.deliver_old_events(replica, watch)?;
        let now = self.now;
        let feed = self.feed(replica, watch);
        let Connection::Open { asked } = feed.connection else { return Ok(()) };
        feed.down_until = now + duration;
        if is_silent {
            feed.connection = Connection::Silent { asked };
            self.counts.hit(Case::SilentWatches);
        } else {
            self.fail(replica, watch, None);
        }
        note!(self, "r{replica}'s watch of {watch:?} breaks for {duration} ms; silently: {is_silent}");
        self.note_activity(duration);
        Ok(())
    }

    fn kind(&self, watch: Watch) -> &'static Kind {
        self.installation.kinds[watch as usize].expect("only the driver's kinds are written")
    }

    pub fn translate(&self, watch: Watch, object: &Object) -> Result<Vec<Change>, String> {
        self.installation.translate(watch, object, self.now)
    }
}
