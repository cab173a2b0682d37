//! A size for each of many pools.

use crate::bitset::BitSet;
use crate::bytes::Bytes;
use crate::id::{NumbersInUse, PoolId};

/// The size held in each pool. Sizes differ only where extents do, so pools are grouped by size.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct PoolSizes {
    groups: Vec<(Bytes, BitSet)>,
}

impl PoolSizes {
    /// Adds a pool. A new group is made large enough for `expected_pools` pool numbers, so that it need not grow.
    #[inline]
    pub fn add(&mut self, pool: PoolId, size: Bytes, expected_pools: usize) {
        match self.groups.iter_mut().find(|(other, _)| *other == size) {
            Some((_, pools)) => pools.insert(pool.index()),
            None => self.add_group(pool, size, expected_pools),
        }
    }

    #[cold]
    fn add_group(&mut self, pool: PoolId, size: Bytes, expected_pools: usize) {
        let mut pools = BitSet::below(expected_pools);
        pools.insert(pool.index());
        self.groups.reserve_exact(1);
        self.groups.push((size, pools));
    }

    /// A pool has several sizes only while replicas of different sizes are growing in it.
    #[inline]
    pub fn all_in(&self, pool: PoolId) -> impl Iterator<Item = Bytes> {
        self.groups.iter().filter(move |(_, pools)| pools.contains(pool.index())).map(|(size, _)| *size)
    }

    pub fn get(&self, pool: PoolId) -> Option<Bytes> {
        self.all_in(pool).next()
    }

    pub fn contains(&self, pool: PoolId) -> bool {
        self.get(pool).is_some()
    }

    /// Over thousands of pools, `for_each` on this is much faster than a `for` loop.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (PoolId, Bytes)> {
        self.groups.iter().flat_map(|(size, pools)| pools.iter().map(|pool| (PoolId::at(pool), *size)))
    }

    pub fn first_pool(&self) -> Option<PoolId> {
        self.iter().next().map(|(pool, _)| pool)
    }

    pub fn largest(&self) -> Option<Bytes> {
        self.groups.iter().filter(|(_, pools)| !pools.is_empty()).map(|(size, _)| *size).max()
    }

    pub fn len(&self) -> usize {
        self.groups.iter().map(|(_, pools)| pools.len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.groups.iter().all(|(_, pools)| pools.is_empty())
    }

    pub fn mark_numbers(&self, used: &mut NumbersInUse) {
        self.groups.iter().for_each(|(_, pools)| used.pools.unite(pools));
    }

    pub fn keep_only(&mut self, kept: &BitSet) {
        for (_, pools) in &mut self.groups {
            pools.intersect(kept);
        }
    }

    pub fn remove(&mut self, pool: PoolId) {
        for (_, pools) in &mut self.groups {
            pools.remove(pool.index());
        }
    }
}

/// Leaves out the pools whose size is zero.
impl FromIterator<(PoolId, Bytes)> for PoolSizes {
    fn from_iter<I: IntoIterator<Item = (PoolId, Bytes)>>(pairs: I) -> Self {
        let mut sizes = Self::default();
        for (pool, size) in pairs {
            if size > Bytes::ZERO {
                sizes.add(pool, size, 0);
            }
        }
        sizes
    }
}
