//! Node names, packed: those of one request, and an index of those in the cluster.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use hashbrown::HashTable;

/// The `name` of `namespace/name`.
#[doc(hidden)]
pub fn short_name(name: &str) -> &str {
    name.split_once('/').map_or(name, |(_, short)| short)
}

/// Names as ranges of one text, so that a request costs two allocations however many nodes it offers.
#[derive(Debug, Clone, Default)]
pub struct NodeNames {
    text: String,
    spans: Vec<(u32, u32)>,
}

impl NodeNames {
    /// Names at the given `(start, end)` byte offsets of `text`. One that is out of range reads as empty.
    pub fn within(text: String, spans: Vec<(u32, u32)>) -> Self {
        Self { text, spans }
    }

    /// Adds a name at the end.
    pub fn push(&mut self, name: &str) {
        let start = self.text.len() as u32;
        self.text.push_str(name);
        self.spans.push((start, self.text.len() as u32));
    }

    /// How many names there are.
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Whether there is no name.
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// The text that the names are ranges of.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Where the name at `index` lies in [`NodeNames::text`].
    #[inline]
    pub fn span(&self, index: usize) -> Range<usize> {
        let (start, end) = self.spans[index];
        start as usize..end as usize
    }

    /// The name at `index`, which must be below [`NodeNames::len`].
    #[inline]
    pub fn get(&self, index: usize) -> &str {
        self.text.get(self.span(index)).unwrap_or_default()
    }

    /// The names, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.len()).map(|index| self.get(index))
    }
}

impl<S: AsRef<str>> FromIterator<S> for NodeNames {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        let mut list = Self::default();
        names.into_iter().for_each(|name| list.push(name.as_ref()));
        list
    }
}

/// Finds a name's number. The names lie side by side, because with each in an allocation of its own, cache
/// misses in the comparison were the largest cost of a request.
#[derive(Debug, Clone, Default)]
pub(crate) struct NameIndex {
    bytes: Vec<u8>,
    entries: HashTable<Entry>,
}

#[derive(Debug, Clone, Copy)]
struct Entry {
    start: u32,
    end: u32,
    number: u32,
}

impl Entry {
    #[inline]
    fn name(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..self.end as usize]
    }
}

#[inline]
fn hash(name: &[u8]) -> u64 {
    let mut hasher = foldhash::fast::FixedState::default().build_hasher();
    hasher.write(name);
    hasher.finish()
}

impl NameIndex {
    #[inline(always)]
    pub fn get(&self, name: &str) -> Option<u32> {
        let name = name.as_bytes();
        self.entries.find(hash(name), |entry| entry.name(&self.bytes) == name).map(|entry| entry.number)
    }

    /// The name must not be in the index yet.
    pub fn insert(&mut self, name: &str, number: u32) {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(name.as_bytes());
        let entry = Entry { start, end: self.bytes.len() as u32, number };
        self.entries.insert_unique(hash(name.as_bytes()), entry, |entry| hash(entry.name(&self.bytes)));
    }
}
