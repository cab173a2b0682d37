//! Giving numbers to names, and taking back those that are no longer used.

use crate::bitset::BitSet;
use crate::collections::keep_places;

/// Roughly what a name costs beyond its text.
const RECORD_BYTES: usize = 256;

/// Names may take this much before any is looked for that can go.
const LEAST_BYTES: usize = 256 << 10;

/// The numbers of one table. The lowest are given first, so that the table can shrink from its end.
#[derive(Debug, Clone, Default)]
pub(crate) struct Numbering {
    /// One more than the highest number that is given.
    end: usize,
    /// The numbers below `end` that are not given, the lowest last.
    vacant: Vec<usize>,
    /// What the names cost now, and what they did after the unused ones were last taken back.
    bytes: usize,
    bytes_kept: usize,
}

impl Numbering {
    pub fn give(&mut self, name: &str) -> usize {
        self.bytes += RECORD_BYTES + name.len();
        self.vacant.pop().unwrap_or_else(|| {
            self.end += 1;
            self.end - 1
        })
    }

    /// How many numbers are given.
    pub fn count(&self) -> usize {
        self.end - self.vacant.len()
    }

    pub fn is_vacant(&self, number: usize) -> bool {
        self.vacant.binary_search_by(|vacant| number.cmp(vacant)).is_ok()
    }

    pub fn has_doubled(&self) -> bool {
        self.bytes > LEAST_BYTES + 2 * self.bytes_kept
    }

    /// Takes back every other number, empties its place in `records`, and cuts off the places that are left at the end.
    pub fn keep_only<T: Default>(&mut self, used: &BitSet, records: &mut Vec<T>, name_of: fn(&T) -> &str) {
        self.end = used.iter().last().map_or(0, |highest| highest + 1);
        self.vacant = (0..self.end).rev().filter(|&number| !used.contains(number)).collect();
        keep_places(records, used, self.end);
        self.bytes_kept = used.iter().map(|number| RECORD_BYTES + name_of(&records[number]).len()).sum();
        self.bytes = self.bytes_kept;
    }
}
