//! Collections that several modules share.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use crate::bitset::BitSet;

/// A map with a fixed seed, so that the same events always give the same order of iteration.
pub(crate) type Map<K, V> = HashMap<K, V, foldhash::fast::FixedState>;

/// Inserts the value, or removes the key if there is none.
pub(crate) fn set_or_remove<K: Eq + Hash, V>(map: &mut Map<K, V>, key: K, value: Option<V>) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}

/// The item at this place of a list that grows on demand.
#[inline]
pub(crate) fn place_in<T: Default>(list: &mut Vec<T>, place: usize) -> &mut T {
    if list.len() <= place {
        grow(list, place + 1);
    }
    &mut list[place]
}

#[cold]
fn grow<T: Default>(list: &mut Vec<T>, len: usize) {
    list.resize_with(len, T::default);
}

/// Cuts the list to `len` places at most, and empties those that are not `used`.
pub(crate) fn keep_places<T: Default>(list: &mut Vec<T>, used: &BitSet, len: usize) {
    list.truncate(len);
    list.shrink_to(2 * len);
    for (place, item) in list.iter_mut().enumerate() {
        if !used.contains(place) {
            *item = T::default();
        }
    }
}

/// Stores a value once, however many objects have it.
#[derive(Debug)]
pub(crate) struct Interner<T: ?Sized>(foldhash::HashSet<Arc<T>>);

impl<T: ?Sized + Eq + Hash> Interner<T> {
    /// The stored value that equals this one.
    pub fn intern(&mut self, value: Arc<T>) -> Arc<T> {
        if let Some(known) = self.0.get(&value) {
            return known.clone();
        }
        self.0.insert(value.clone());
        value
    }

    pub fn forget_unused(&mut self) {
        self.0.retain(|value| Arc::strong_count(value) > 1);
    }
}

impl<T: ?Sized> Default for Interner<T> {
    fn default() -> Self {
        Self(foldhash::HashSet::default())
    }
}

impl<T: ?Sized> Clone for Interner<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
