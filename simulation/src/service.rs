//! The service around the ledger: it lists, watches, reads directly, crashes and starts again.

use headroom_cluster::{Identity, Kind, Stage};
use headroom_ledger::facts::Change;
use headroom_ledger::{Id, Ledger, Reservation, Settings, Time};

use crate::api::{Connection, Object, Watch, store};
use crate::coverage::Case;
use crate::driver::Driver;
use crate::objects::{NAMESPACE, timestamp};
use crate::timing::{Millis, NEVER, PAUSE, SECOND, STALE};
use crate::world::{self, Checked, Read, World};

pub struct Service {
    pub ledger: Ledger,
    /// Counts the crashes. What one run has planned does not happen in the next.
    pub run: u32,
    /// The end of the pause after the listing.
    pub opens: Millis,
    /// The end of the shortest pause that could follow the last crash.
    pub pins_due: Millis,
    /// The narrowed reservations, as stored before the last one was acknowledged.
    pub stored: Vec<Reservation>,
}

#[derive(Debug)]
pub struct Step {
    run: u32,
    task: Task,
}

#[derive(Debug)]
pub enum Task {
    List(Stage),
    Reconnect(Watch),
    /// The answer to a read that confirms a pin.
    Confirm {
        claim: Id,
        read: Option<Read>,
        began: Millis,
    },
    /// The answers to a filter's reads.
    Resume(Vec<Read>),
    /// Only makes a step, since the end of a pause or of a wait is no event.
    Look,
}

impl Service {
    pub fn new(driver: Driver) -> Self {
        let settings =
            Settings { drivers: driver.installation().drivers.for_ledger(), ..Settings::default() };
        Self { ledger: Ledger::new(settings), run: 0, opens: NEVER, pins_due: 0, stored: Vec::new() }
    }

    pub fn is_listed(&self) -> bool {
        self.opens != NEVER
    }
}

impl World {
    pub fn time(&self) -> Time {
        Time(self.now)
    }

    pub fn plan(&mut self, delay: Millis, task: Task) {
        self.after(delay, world::Step::Service(Step { run: self.service.run, task }));
    }

    /// When the watch that has been broken longest broke.
    pub fn broken_since(&self) -> Option<Millis> {
        let since = self.streams.iter().filter_map(|stream| match stream.connection {
            Connection::Broken { since } => Some(since),
            _ => None,
        });
        since.min()
    }

    pub fn may_grant(&self) -> bool {
        self.service.opens <= self.now && self.broken_since().is_none_or(|since| self.now < since + STALE)
    }

    pub fn start(&mut self, delay: Millis) {
        self.plan(delay, Task::List(Stage::Claims));
    }

    pub fn crash(&mut self) {
        note!(self, "the service crashes");
        self.counts.hit(Case::Restarts);
        self.prolong_flights();
        let stored = std::mem::take(&mut self.service.stored);
        let (run, pins_due) = (self.service.run + 1, self.now + PAUSE);
        self.service = Service { run, pins_due, stored, ..Service::new(self.driver) };
        for stream in &mut self.streams {
            (stream.connection, stream.seen) = (Connection::Unlisted, 0);
            stream.queue.clear();
            stream.known.clear();
        }
        self.drop_request();
        self.void_caller_offers();
        let downtime = [0, SECOND, 20 * SECOND][self.rng.usize(..3)];
        self.start(downtime);
    }

    pub fn break_watch(&mut self, watch: Watch, duration: Millis) {
        if self.service.opens <= self.now && self.stream(watch).connection == Connection::Live {
            note!(self, "the watch of {watch:?} breaks");
            self.streams[watch as usize].connection = Connection::Broken { since: self.now };
            self.service.ledger.set_reports_delayed(true);
            self.plan(duration, Task::Reconnect(watch));
        }
    }

    pub fn serve(&mut self, Step { run, task }: Step) -> Checked {
        match task {
            _ if run != self.service.run => {}
            Task::List(stage) => self.list_stage(stage)?,
            Task::Reconnect(watch) => self.reconnect(watch)?,
            Task::Confirm { claim, read, began } => {
                read.iter().try_for_each(|read| self.assume(read))?;
                note!(self, "ledger: the read of {began} ms confirms");
                self.counts.hit(Case::Confirmations);
                self.service.ledger.confirm(claim, read.is_some(), Time(began), Time(self.now));
            }
            Task::Resume(reads) => {
                reads.iter().try_for_each(|read| self.assume(read))?;
                self.resume_request();
            }
            Task::Look => {}
        }
        Ok(())
    }

    /// Returns whether it changed the ledger.
    pub fn let_time_pass(&mut self) -> bool {
        let revision = self.service.ledger.revision();
        self.service.ledger.advance(Time(self.now));
        self.service.ledger.revision() != revision
    }

    pub fn sweep(&mut self) {
        self.service.ledger.sweep(Time(self.now));
    }

    fn kind(&self, watch: Watch) -> Option<&'static Kind> {
        self.driver.installation().kinds[watch as usize]
    }

    fn list_stage(&mut self, stage: Stage) -> Checked {
        let now = self.time();
        if stage == Stage::Claims {
            let fixed = self.driver.installation().fixed.iter().cloned();
            fixed.for_each(|change| self.service.ledger.apply(change, now));
        }
        for watch in Watch::ALL {
            if self.kind(watch).map_or(Stage::Claims, |kind| kind.stage) == stage {
                self.list(watch)?;
            }
        }
        let delay = self.rng.u64(..400);
        match stage {
            Stage::Claims => self.plan(delay, Task::List(Stage::Volumes)),
            Stage::Volumes => self.plan(delay, Task::List(Stage::Reports)),
            Stage::Reports => self.finish_listing(),
        }
        Ok(())
    }

    fn finish_listing(&mut self) {
        note!(self, "ledger: listed, and restores {:?}", self.service.stored);
        let now = self.time();
        self.service.ledger.finish_listing(now);
        for stored in &self.service.stored {
            self.counts.hit(Case::Restorations);
            self.service.ledger.restore(stored, now);
        }
        (self.service.opens, self.last_activity) = (self.now + PAUSE, self.now);
        self.plan(PAUSE, Task::Look);
        self.forget_knowledge();
        self.wake_all();
    }

    /// Passes on what has changed since the watcher last heard, and then what has gone.
    fn list(&mut self, watch: Watch) -> Checked {
        let stream = &mut self.streams[watch as usize];
        let is_news = |it: &&Object| !stream.known.iter().any(|known| known.version == it.version);
        let gone = stream.known.iter().filter(|known| stream.get(&known.name).is_none());
        let removals =
            gone.map(|known| Object { name: known.name.clone(), version: self.version, json: None });
        let events: Vec<Object> = stream.objects.iter().filter(is_news).cloned().chain(removals).collect();
        stream.queue.clear();
        stream.connection = Connection::Live;
        events.iter().try_for_each(|event| self.deliver(watch, event))?;
        self.streams[watch as usize].seen = self.version;
        Ok(())
    }

    fn reconnect(&mut self, watch: Watch) -> Checked {
        self.prolong_flights();
        self.last_activity = self.now;
        if self.one_in(3) {
            note!(self, "the watch of {watch:?} resumes");
            self.counts.hit(Case::Resumes);
            self.streams[watch as usize].connection = Connection::Live;
            (0..self.stream(watch).queue.len()).try_for_each(|_| self.deliver_next(watch))?;
        } else {
            note!(self, "{watch:?} are listed again");
            self.counts.hit(Case::Relists);
            self.list(watch)?;
        }
        let delayed = self.broken_since().is_some();
        self.service.ledger.set_reports_delayed(delayed);
        Ok(())
    }

    pub fn deliver_next(&mut self, watch: Watch) -> Checked {
        let Some((_, event)) = self.streams[watch as usize].queue.pop_front() else { return Ok(()) };
        (self.streams[watch as usize].seen, self.last_activity) = (event.version, self.now);
        self.deliver(watch, &event)
    }

    fn deliver(&mut self, watch: Watch, event: &Object) -> Checked {
        note!(self, "ledger: sees {watch:?} {}", describe(event));
        self.counts.hit(Case::Events);
        store(&mut self.streams[watch as usize].known, event);
        let now = self.time();
        self.translate(watch, event)?.into_iter().for_each(|change| self.service.ledger.apply(change, now));
        Ok(())
    }

    pub fn assume(&mut self, (watch, object): &Read) -> Checked {
        note!(self, "ledger: reads {watch:?} {}", describe(object));
        let now = self.time();
        self.translate(*watch, object)?
            .into_iter()
            .for_each(|change| self.service.ledger.assume(change, now));
        if *watch == Watch::Claims {
            self.note_read(object);
        }
        Ok(())
    }

    fn translate(&self, watch: Watch, object: &Object) -> Result<Vec<Change>, String> {
        let kind = self.kind(watch).ok_or_else(|| format!("the driver has no {watch:?}"))?;
        let (drivers, mut identity) = (&self.driver.installation().drivers, Identity::default());
        (identity.name.0, identity.namespace.0) = (String::from(&*object.name), NAMESPACE.into());
        identity.resource_version.0 = object.version.to_string();
        match &object.json {
            Some(json) => kind.changes(drivers, &identity, json, Some(timestamp(self.now))),
            None => Ok(kind.removals(drivers, kind.id(&identity), object.version)),
        }
    }

    /// `name` may start with the namespace.
    pub fn read(&self, watch: Watch, name: &str) -> Option<Read> {
        Some((watch, self.stream(watch).get(name.rsplit('/').next()?)?.clone()))
    }

    pub fn take_confirmations(&mut self) {
        for name in self.service.ledger.take_claims_to_confirm() {
            let (read, delay) = (self.read(Watch::Claims, &name), self.rng.u64(..2 * SECOND));
            self.plan(delay, Task::Confirm { claim: Id::of(&name), read, began: self.now });
        }
    }
}

fn describe(object: &Object) -> String {
    let text = object.json.as_deref().map_or_else(|| format!("{} gone", object.name), str::to_owned);
    let text = text.replace('"', "").replace("00000000-0000-0000-0000-0000000000", "");
    format!("v{} {text}", object.version)
}
