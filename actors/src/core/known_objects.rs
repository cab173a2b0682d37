//! Which objects of one kind exist, so that a relist can tell what changed and what was deleted meanwhile.

use headroom_ledger::{Id, PackedMap};

/// The low bits of a resource version: enough to tell whether an object has changed.
type ShortVersion = u32;

const UNKNOWN: ShortVersion = 0;

#[derive(Debug, Clone, Copy)]
struct Known {
    version: ShortVersion,
    /// It is from before a list that has not shown it yet.
    is_awaited: bool,
}

/// The ID and version of each object that a watcher has passed on.
#[derive(Debug, Default)]
pub struct KnownObjects(PackedMap<Id, Known>);

impl KnownObjects {
    /// Whether no object is known.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// From now on, an object counts as deleted unless [`KnownObjects::observe`] is told of it again.
    pub fn begin_list(&mut self) {
        self.0.values_mut().for_each(|known| known.is_awaited = true);
    }

    /// Notes an object, and returns whether this version of it is news. Version 0 stands for an unknown one.
    pub fn observe(&mut self, id: Id, version: u64) -> bool {
        let version = version as ShortVersion;
        let earlier = self.0.insert(id, Known { version, is_awaited: false });
        version == UNKNOWN || earlier.is_none_or(|earlier| earlier.version != version)
    }

    /// Whether a later version of the object than this one, from a list, has been passed on. An object that has
    /// not changed for two billion versions may be taken for one too.
    pub fn has_later_than(&self, id: Id, version: u64) -> bool {
        let Some(&Known { version: earlier, .. }) = self.0.get(&id) else { return false };
        let ahead_by = earlier.wrapping_sub(version as ShortVersion).cast_signed();
        version != 0 && earlier != UNKNOWN && ahead_by > 0
    }

    /// Makes every version of every object news.
    pub fn forget_versions(&mut self) {
        self.0.values_mut().for_each(|known| known.version = UNKNOWN);
    }

    /// Notes that an object was deleted.
    pub fn forget(&mut self, id: Id) {
        self.0.remove(&id);
    }

    /// Returns the objects that the list did not have.
    pub fn end_list(&mut self) -> impl Iterator<Item = Id> + use<> {
        let gone: Vec<Id> = self.0.iter().filter(|(_, known)| known.is_awaited).map(|&(id, _)| id).collect();
        gone.iter().for_each(|&id| self.forget(id));
        gone.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_that_went_back_is_told_from_one_that_wrapped_around() {
        let (mut known, id, last) = (KnownObjects::default(), Id::of("a"), u64::from(u32::MAX));
        known.observe(id, last);
        known.begin_list();
        assert_eq!(
            [last - 1, last, last + 2].map(|version| known.has_later_than(id, version)),
            [true, false, false]
        );
        known.forget_versions();
        assert!(!known.has_later_than(id, last - 1) && known.observe(id, last));
    }
}
