//! A map for what a cluster has hundreds of thousands of, with hardly a byte beside each entry.
//!
//! A third of a tree's places are empty, and up to half of a hash table's. IDs are spread evenly, so their first bits
//! can instead pick one of some short sorted lists.

use crate::id::{ClaimId, Id, VolumeId};

/// With a million entries, an insertion moves 2,000 of them on average.
const LISTS: usize = 256;

/// A key that is ordered first by an ID.
pub trait Key: Copy + Ord {
    /// That ID.
    fn leading_id(&self) -> Id;
}

impl Key for Id {
    fn leading_id(&self) -> Id {
        *self
    }
}

impl Key for ClaimId {
    fn leading_id(&self) -> Id {
        self.0
    }
}

impl Key for VolumeId {
    fn leading_id(&self) -> Id {
        self.0
    }
}

impl<First: Key, Second: Copy + Ord> Key for (First, Second) {
    fn leading_id(&self) -> Id {
        self.0.leading_id()
    }
}

/// Its methods do what those of a `BTreeMap` do, and it has the same order.
#[derive(Debug, Clone)]
pub struct PackedMap<K, V> {
    lists: Vec<Vec<(K, V)>>,
}

impl<K, V> Default for PackedMap<K, V> {
    fn default() -> Self {
        Self { lists: std::iter::repeat_with(Vec::new).take(LISTS).collect() }
    }
}

fn list_of(id: Id) -> usize {
    (id.short() >> (u64::BITS - LISTS.ilog2())) as usize
}

/// What a list of this length grows by, and may have to spare.
fn slack(len: usize) -> usize {
    len / 16 + 1
}

#[allow(missing_docs)]
impl<K: Key, V> PackedMap<K, V> {
    pub fn is_empty(&self) -> bool {
        self.lists.iter().all(Vec::is_empty)
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        let (list, found) = self.find(key);
        Some(&self.lists[list][found.ok()?].1)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        let (list, found) = self.find(key);
        Some(&mut self.lists[list][found.ok()?].1)
    }

    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let (list, found) = self.find(&key);
        let list = &mut self.lists[list];
        match found {
            Ok(position) => Some(std::mem::replace(&mut list[position].1, value)),
            Err(position) => {
                if list.len() == list.capacity() {
                    list.reserve_exact(slack(list.len()));
                }
                list.insert(position, (key, value));
                None
            }
        }
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        let (list, found) = self.find(key);
        let list = &mut self.lists[list];
        let (_, value) = list.remove(found.ok()?);
        if list.capacity() > list.len() + 4 * slack(list.len()) {
            list.shrink_to(list.len() + slack(list.len()));
        }
        Some(value)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.lists.iter().flatten()
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.lists.iter_mut().flatten().map(|(_, value)| value)
    }

    /// The keys whose leading ID this is.
    pub fn keys_under(&self, id: Id) -> impl Iterator<Item = K> {
        let list = &self.lists[list_of(id)];
        let from_there = &list[list.partition_point(|(key, _)| key.leading_id() < id)..];
        from_there.iter().map(|(key, _)| *key).take_while(move |key| key.leading_id() == id)
    }

    /// The key's list, and where in it the key is or belongs.
    fn find(&self, key: &K) -> (usize, Result<usize, usize>) {
        let list = list_of(key.leading_id());
        (list, self.lists[list].binary_search_by(|(other, _)| other.cmp(key)))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn behaves_as_a_tree(edits in vec((0..300_u16, 0..3_u8, any::<Option<u8>>()), 0..1500)) {
            let (mut map, mut model) = (PackedMap::default(), BTreeMap::new());
            for (name, second, value) in edits {
                let key = (Id::of(&name.to_string()), second);
                match value {
                    Some(value) => prop_assert_eq!(map.insert(key, value), model.insert(key, value)),
                    None => prop_assert_eq!(map.remove(&key), model.remove(&key)),
                }
                prop_assert_eq!(map.get(&key), model.get(&key));
                prop_assert!(map.keys_under(key.0).eq(model.range((key.0, 0)..(key.0, 3)).map(|(key, _)| *key)));
            }
            prop_assert!(map.iter().copied().eq(model));
        }
    }

    #[test]
    fn memory_follows_the_entries_down() {
        let (mut map, ids) = (PackedMap::default(), (0..20_000).map(|name| Id::of(&name.to_string())));
        ids.clone().for_each(|id| _ = map.insert(id, ()));
        ids.for_each(|id| _ = map.remove(&id));
        assert!(map.is_empty() && map.lists.iter().all(|list| list.capacity() <= 4));
    }
}
