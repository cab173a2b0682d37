//! A compact set of small numbers. An offer over 5,000 pools takes 625 bytes, and one over a single pool, 8.

/// Two sets that were built in different ways may compare as unequal though they have the same members.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct BitSet {
    first_word: usize,
    words: Vec<u64>,
}

impl BitSet {
    /// An empty set that takes any number below `bound` without growing.
    pub fn below(bound: usize) -> Self {
        Self { first_word: 0, words: vec![0; bound.div_ceil(64)] }
    }

    #[inline]
    pub fn insert(&mut self, number: usize) {
        let word = number / 64;
        if word.wrapping_sub(self.first_word) >= self.words.len() {
            self.cover(word);
        }
        self.words[word - self.first_word] |= 1 << (number % 64);
    }

    #[cold]
    fn cover(&mut self, word: usize) {
        if self.words.is_empty() {
            self.first_word = word;
        } else if word < self.first_word {
            self.words.splice(..0, std::iter::repeat_n(0, self.first_word - word));
            self.first_word = word;
        }
        self.words.resize(self.words.len().max(word - self.first_word + 1), 0);
    }

    pub fn remove(&mut self, number: usize) {
        if let Some(word) = self.words.get_mut((number / 64).wrapping_sub(self.first_word)) {
            *word &= !(1 << (number % 64));
        }
    }

    #[inline]
    pub fn contains(&self, number: usize) -> bool {
        self.word(number / 64) >> (number % 64) & 1 == 1
    }

    #[inline]
    fn word(&self, index: usize) -> u64 {
        self.words.get(index.wrapping_sub(self.first_word)).copied().unwrap_or(0)
    }

    pub fn intersect(&mut self, other: &Self) {
        for (index, word) in self.words.iter_mut().enumerate() {
            *word &= other.word(self.first_word + index);
        }
    }

    pub fn unite(&mut self, other: &Self) {
        for (index, &word) in other.words.iter().enumerate().filter(|(_, word)| **word != 0) {
            self.cover(other.first_word + index);
            self.words[other.first_word + index - self.first_word] |= word;
        }
    }

    pub fn len(&self) -> usize {
        self.words.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.words.iter().all(|&word| word == 0)
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> + '_ {
        self.words.iter().enumerate().flat_map(|(index, &word)| {
            let (base, mut rest) = ((self.first_word + index) * 64, word);
            std::iter::from_fn(move || {
                let bit = (rest != 0).then(|| rest.trailing_zeros() as usize)?;
                rest &= rest - 1;
                Some(base + bit)
            })
        })
    }
}

impl FromIterator<usize> for BitSet {
    fn from_iter<I: IntoIterator<Item = usize>>(numbers: I) -> Self {
        let mut set = Self::default();
        numbers.into_iter().for_each(|number| set.insert(number));
        set
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn behaves_as_a_set(
            bound in prop_oneof![Just(0), 0_usize..300],
            edits in vec((any::<bool>(), 0_usize..400), 0..60),
            kept in vec(0_usize..400, 0..200),
        ) {
            let (mut set, mut model) = (BitSet::below(bound), BTreeSet::new());
            for (adds, number) in edits {
                if adds {
                    set.insert(number);
                    model.insert(number);
                } else {
                    set.remove(number);
                    model.remove(&number);
                }
            }
            prop_assert!((0..500).all(|number| set.contains(number) == model.contains(&number)));
            set.intersect(&kept.iter().copied().collect());
            model.retain(|number| kept.contains(number));
            prop_assert_eq!((set.len(), set.is_empty()), (model.len(), model.is_empty()));
            prop_assert!(set.iter().eq(model));
        }
    }
}
