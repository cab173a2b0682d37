//! Which objects of one kind exist, so that a relist can tell what changed and what was deleted meanwhile.

use std::collections::BTreeMap;

use headroom_ledger::Id;

/// The low bits of a resource version: enough to tell whether an object has changed.
type ShortVersion = u32;

/// The ID and version of each object that a watcher has passed on.
#[derive(Debug, Default)]
pub struct KnownObjects {
    known: BTreeMap<Id, ShortVersion>,
    /// The objects from before a list that it has not shown yet.
    awaited: BTreeMap<Id, ShortVersion>,
}

impl KnownObjects {
    /// Whether no object is known.
    pub fn is_empty(&self) -> bool {
        self.known.is_empty() && self.awaited.is_empty()
    }

    /// From now on, an object counts as deleted unless [`KnownObjects::observe`] is told of it again.
    pub fn begin_list(&mut self) {
        self.awaited.append(&mut self.known);
    }

    /// Notes an object, and returns whether this version of it is news. Version 0 stands for an unknown one.
    pub fn observe(&mut self, id: Id, version: u64) -> bool {
        let short = version as ShortVersion;
        let earlier = self.known.insert(id, short).or_else(|| self.awaited.remove(&id));
        version == 0 || earlier != Some(short)
    }

    /// Notes that an object was deleted.
    pub fn forget(&mut self, id: Id) {
        self.known.remove(&id);
    }

    /// Returns the objects that the list did not have.
    pub fn end_list(&mut self) -> impl Iterator<Item = Id> + use<> {
        std::mem::take(&mut self.awaited).into_keys()
    }
}
