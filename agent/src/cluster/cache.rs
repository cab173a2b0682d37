//! The last known state of one kind, in which the agent's own writes outrank a watch that lags.

use std::collections::BTreeMap;
use std::rc::Rc;

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};

pub enum Update<K> {
    Applied(Box<K>),
    Deleted(Box<ObjectMeta>),
    Listed(Vec<K>),
}

struct Entry<K> {
    object: Rc<K>,
    /// It came from a write or a direct read, and the watch has yet to deliver it.
    assumed: bool,
}

pub struct Cache<K> {
    entries: BTreeMap<String, Entry<K>>,
    listed: bool,
    corrected: Vec<String>,
}

impl<K> Default for Cache<K> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), listed: false, corrected: Vec::new() }
    }
}

impl<K: Resource> Cache<K> {
    pub fn get(&self, name: &str) -> Option<&Rc<K>> {
        self.entries.get(name).map(|entry| &entry.object)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Rc<K>> {
        self.entries.values().map(|entry| &entry.object)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_listed(&self) -> bool {
        self.listed
    }

    /// Takes in the result of a write, ahead of the watch.
    pub fn assume(&mut self, object: K) -> Rc<K> {
        self.insert(object, true)
    }

    pub fn forget(&mut self, name: &str) {
        self.entries.remove(name);
    }

    /// Takes in a direct read.
    pub fn correct(&mut self, name: &str, found: Option<K>) {
        if self.get(name).map(|known| known.resource_version()) != found.as_ref().map(K::resource_version) {
            self.corrected.push(name.to_owned());
        }
        self.forget(name);
        if let Some(object) = found {
            self.assume(object);
        }
    }

    /// The names of the objects about which a direct read was news. The watch's event no longer will be.
    pub fn take_corrected(&mut self) -> Vec<String> {
        std::mem::take(&mut self.corrected)
    }

    /// Returns the names of the objects about which the update was news.
    pub fn absorb(&mut self, update: Update<K>) -> Vec<String> {
        match update {
            Update::Applied(object) => self.apply(*object).into_iter().collect(),
            Update::Deleted(meta) => self.delete(&meta).into_iter().collect(),
            Update::Listed(objects) => {
                self.listed = true;
                let mut unlisted = std::mem::take(&mut self.entries);
                let mut news = Vec::new();
                for object in objects {
                    self.entries.extend(unlisted.remove_entry(&object.name_any()));
                    news.extend(self.apply(object));
                }
                news.extend(unlisted.into_keys());
                news
            }
        }
    }

    fn apply(&mut self, object: K) -> Option<String> {
        let name = object.name_any();
        if let Some(entry) = self.entries.get_mut(&name) {
            if entry.object.resource_version() == object.resource_version() {
                entry.assumed = false;
                return None;
            }
            if entry.assumed && is_older(object.meta(), entry.object.meta()) {
                return None;
            }
        }
        self.insert(object, false);
        Some(name)
    }

    fn delete(&mut self, meta: &ObjectMeta) -> Option<String> {
        let name = meta.name.as_ref()?;
        let known = self.entries.get(name)?.object.meta();
        let is_predecessor = known.uid != meta.uid && is_older(meta, known);
        if is_predecessor {
            return None;
        }
        self.entries.remove(name);
        Some(name.clone())
    }

    fn insert(&mut self, mut object: K, assumed: bool) -> Rc<K> {
        object.meta_mut().managed_fields = None;
        let object = Rc::new(object);
        self.entries.insert(object.name_any(), Entry { object: object.clone(), assumed });
        object
    }
}

/// The versions of one kind are growing decimal numbers of any length.
fn is_older(one: &ObjectMeta, other: &ObjectMeta) -> bool {
    let [one, other] = [one, other].map(|meta| meta.resource_version.as_deref().unwrap_or_default());
    (one.len(), one) < (other.len(), other)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;

    use super::*;

    fn object(uid: &str, version: u32) -> Node {
        let meta = serde_json::json!({"name": "a", "uid": uid, "resourceVersion": version.to_string()});
        Node { metadata: serde_json::from_value(meta).unwrap(), ..Default::default() }
    }

    fn version(cache: &Cache<Node>) -> Option<String> {
        cache.get("a")?.resource_version()
    }

    #[test]
    fn an_own_write_stands_until_the_watch_passes_it() {
        let mut cache = Cache::default();
        cache.assume(object("x", 10));
        assert!(cache.absorb(Update::Applied(object("x", 9).into())).is_empty());
        assert!(cache.absorb(Update::Listed(vec![object("x", 8)])).is_empty());
        assert!(cache.absorb(Update::Applied(object("x", 10).into())).is_empty());
        assert_eq!(version(&cache).unwrap(), "10");
        assert_eq!(cache.absorb(Update::Applied(object("x", 11).into())), ["a"]);
        assert_eq!(version(&cache).unwrap(), "11");
    }

    #[test]
    fn what_a_direct_read_finds_is_news_once() {
        let mut cache = Cache::default();
        for (found, news) in [(None, 0), (Some(1), 1), (Some(1), 0), (Some(2), 1), (None, 1)] {
            cache.correct("a", found.map(|version| object("x", version)));
            assert_eq!(cache.take_corrected(), vec!["a"; news], "{found:?}");
            assert_eq!(version(&cache), found.map(|version| version.to_string()));
        }
    }

    #[test]
    fn a_restored_cluster_may_go_back_in_versions() {
        let mut cache = Cache::default();
        cache.absorb(Update::Applied(object("x", 10).into()));
        assert_eq!(cache.absorb(Update::Listed(vec![object("x", 3)])), ["a"]);
    }

    #[test]
    fn the_late_deletion_of_a_namesake_is_ignored() {
        let mut cache = Cache::default();
        cache.assume(object("new", 10));
        assert!(cache.absorb(Update::Deleted(object("old", 9).metadata.into())).is_empty());
        assert_eq!(cache.absorb(Update::Deleted(object("new", 11).metadata.into())), ["a"]);
        assert_eq!(version(&cache), None);
    }

    #[test]
    fn what_a_new_list_lacks_was_deleted() {
        let mut cache = Cache::default();
        cache.absorb(Update::Listed(vec![object("x", 1)]));
        assert_eq!(cache.absorb(Update::Listed(vec![])), ["a"]);
        assert_eq!(version(&cache), None);
    }
}
