//! The API server: objects with versions, and a watch for each kind that delivers in order but late.

use std::collections::VecDeque;
use std::rc::Rc;

use crate::timing::{Millis, NEVER};
use crate::world::World;

/// One counter serves all kinds, as in etcd.
pub type Version = u64;

/// The version of a write that has not happened.
pub const UNWRITTEN: Version = Version::MAX;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Watch {
    Claims,
    Bindings,
    Nodes,
    Volumes,
    Reports,
}

impl Watch {
    pub const ALL: [Self; 5] = [Self::Claims, Self::Bindings, Self::Nodes, Self::Volumes, Self::Reports];
}

#[derive(Debug, Clone)]
pub struct Object {
    pub name: Rc<str>,
    pub version: Version,
    /// `None` in the event of its deletion.
    pub json: Option<Rc<str>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Connection {
    #[default]
    Unlisted,
    Live,
    Broken {
        since: Millis,
    },
}

#[derive(Debug, Default)]
pub struct Stream {
    pub objects: Vec<Object>,
    pub connection: Connection,
    /// Events on their way, each with its time of arrival.
    pub queue: VecDeque<(Millis, Object)>,
    pub longest_delay: Millis,
    /// The objects that the watcher has passed on, for its next relist.
    pub known: Vec<Object>,
    /// The ledger has been told of every write up to this one.
    pub seen: Version,
}

impl Stream {
    pub fn get(&self, name: &str) -> Option<&Object> {
        self.objects.iter().find(|object| &*object.name == name)
    }

    pub fn next_arrival(&self) -> Millis {
        self.queue.front().map_or(NEVER, |(due, _)| *due)
    }
}

/// Replaces or removes the object of this name.
pub fn store(objects: &mut Vec<Object>, object: &Object) {
    objects.retain(|other| other.name != object.name);
    objects.extend(object.json.is_some().then(|| object.clone()));
}

impl World {
    pub fn stream(&self, watch: Watch) -> &Stream {
        &self.streams[watch as usize]
    }

    /// Writes or deletes an object, and returns its version. A write that changes nothing makes no event.
    pub fn write(&mut self, watch: Watch, name: &str, json: Option<String>) -> Version {
        let old = self.stream(watch).get(name);
        if old.and_then(|old| old.json.as_deref()) == json.as_deref() {
            return old.map_or(self.version, |old| old.version);
        }
        let name = old.map_or_else(|| name.into(), |old| old.name.clone());
        self.version += 1;
        self.last_activity = self.now;
        let object = Object { name, version: self.version, json: json.map(Rc::from) };
        let stream = &mut self.streams[watch as usize];
        store(&mut stream.objects, &object);
        let due = self.now + self.rng.u64(..=stream.longest_delay);
        let due = match stream.connection {
            Connection::Unlisted => return self.version,
            Connection::Broken { .. } => NEVER,
            // Assumed: a pin that was in flight at a crash is seen within the pause.
            Connection::Live if watch == Watch::Claims && self.now < self.service.pins_due => {
                due.min(self.service.pins_due - 1)
            }
            Connection::Live => due,
        };
        stream.queue.push_back((due, object));
        self.version
    }
}
