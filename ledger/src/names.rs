//! The node names of one request.

use std::ops::Range;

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

    pub fn push(&mut self, name: &str) {
        let start = self.text.len() as u32;
        self.text.push_str(name);
        self.spans.push((start, self.text.len() as u32));
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// The text that the names are ranges of.
    pub fn text(&self) -> &str {
        &self.text
    }

    #[inline]
    pub fn span(&self, index: usize) -> Range<usize> {
        let (start, end) = self.spans[index];
        start as usize..end as usize
    }

    #[inline]
    pub fn get(&self, index: usize) -> &str {
        self.text.get(self.span(index)).unwrap_or_default()
    }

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
