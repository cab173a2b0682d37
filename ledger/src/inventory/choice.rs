//! Which pool a class's driver would choose on a node.

use super::classes::{Classes, ListEntry, PoolList};
use super::nodes::NodeRecord;
use super::reports::{PoolRecord, Reports};
use crate::facts::Placement;
use crate::id::{ClassId, PoolId};
use crate::reason::Cause;

/// Where a class puts a volume on one node.
#[derive(Debug, Clone)]
pub(crate) enum PoolChoice {
    One(PoolId),
    /// One of these, with no telling which, so the volume must fit in every one.
    Every(Box<[PoolId]>),
    /// The fullest of these that has the space.
    Tightest(Box<[PoolId]>),
    /// Any of these that has the space. Whoever makes the volume asks Headroom again which one.
    AnyOf(Box<[PoolId]>),
    /// A thin pool that is not reported. Unless it has volumes, the first will create it in this group.
    UnreportedThin {
        group: PoolId,
        thin_pool: PoolId,
    },
    /// Allowed, with no budget to hold against.
    Unmetered,
    /// The node takes no new volume, though one that is already on its way is still `expected_in` these pools.
    Closed {
        cause: Cause,
        expected_in: Box<[PoolId]>,
    },
}

impl PoolChoice {
    pub(super) fn of(id: ClassId, node: &NodeRecord, classes: &Classes, reports: &Reports) -> Self {
        let Some(class) = classes.get(id) else { return Self::Unmetered };
        let pools_where = |wanted: &dyn Fn(&PoolRecord) -> bool| -> Vec<PoolId> {
            node.pools.iter().copied().filter(|&pool| wanted(&reports[pool])).collect()
        };
        let choice = match &class.placement {
            Placement::Anywhere | Placement::Invalid(_) => Self::Unmetered,
            _ if node.deleted => Self::closed(Cause::NodeDeleted),
            _ if node.pools.is_empty() => Self::closed(Cause::NoPools),
            Placement::FirstReady(_) => Self::first_ready(&node.pools, classes.pool_list(id), reports),
            Placement::Replicated => Self::any_ready(&node.pools, classes.pool_list(id), reports),
            Placement::Tagged(own) | Placement::Published { tag: own, .. } => {
                let tags = classes.tags(class);
                let pools = pools_where(&|pool| pool.has_any_tag(&tags));
                if !pools.iter().any(|&pool| reports[pool].has_tag(|tag| *tag == **own)) {
                    // The classes that share its bytes may still be reported.
                    return Self::Closed { cause: Cause::NoMatchingPool, expected_in: pools.into() };
                }
                Self::every(pools)
            }
            Placement::Tightest(pattern) => {
                let matching = pools_where(&|pool| pool.has_tag(&*pattern.0));
                let ready: Vec<_> =
                    matching.iter().copied().filter(|&pool| reports[pool].is_ready()).collect();
                Self::among(if ready.is_empty() { matching } else { ready }, Self::Tightest)
            }
            Placement::Unmetered(pattern) => {
                Self::thin_pool_of_fullest(&pools_where(&|pool| pool.has_tag(&*pattern.0)), reports)
            }
        };
        choice.closed_if_unready(reports)
    }

    pub fn every(pools: Vec<PoolId>) -> Self {
        Self::among(pools, Self::Every)
    }

    /// Every pool that a volume might land in.
    #[inline]
    pub fn pools(&self) -> &[PoolId] {
        match self {
            Self::One(pool) | Self::UnreportedThin { group: pool, .. } => std::slice::from_ref(pool),
            Self::Every(pools) | Self::Tightest(pools) | Self::AnyOf(pools) => pools,
            Self::Unmetered => &[],
            Self::Closed { expected_in, .. } => expected_in,
        }
    }

    pub fn closed_if_unready(self, reports: &Reports) -> Self {
        let Some(&unready) = self.pools().iter().find(|&&pool| !reports[pool].is_ready()) else {
            return self;
        };
        let cause =
            if reports[unready].fault().is_some() { Cause::PoolUnreadable } else { Cause::PoolNotReady };
        let expected_in = if let Self::Every(pools) = self { pools } else { [unready].into() };
        Self::Closed { cause, expected_in }
    }

    fn closed(cause: Cause) -> Self {
        Self::Closed { cause, expected_in: Box::default() }
    }

    fn among(pools: Vec<PoolId>, several: fn(Box<[PoolId]>) -> Self) -> Self {
        match pools[..] {
            [] => Self::closed(Cause::NoMatchingPool),
            [pool] => Self::One(pool),
            _ => several(pools.into()),
        }
    }

    /// The first entry of the list whose group is among `groups` and ready; failing that, the first that is there.
    fn first_ready(groups: &[PoolId], list: Option<&PoolList>, reports: &Reports) -> Self {
        let first =
            entries_in(groups, list).min_by_key(|entry| (!reports[entry.group].is_ready(), entry.position));
        match first {
            None => Self::closed(Cause::NoMatchingPool),
            Some(entry) if reports[entry.pool].report().is_none() => Self::closed(Cause::ThinPoolMissing),
            Some(entry) => Self::One(entry.pool),
        }
    }

    /// Every listed pool that is in one of `groups` and ready; failing that, the one that tells why there is none.
    fn any_ready(groups: &[PoolId], list: Option<&PoolList>, reports: &Reports) -> Self {
        let pools = entries_in(groups, list).map(|entry| entry.pool);
        let ready: Vec<PoolId> = pools.filter(|&pool| reports[pool].is_ready()).collect();
        if ready.is_empty() {
            Self::first_ready(groups, list, reports)
        } else {
            Self::among(ready, Self::AnyOf)
        }
    }

    /// The driver tries the groups by rising free space, and goes on to the next where LVM refuses.
    fn thin_pool_of_fullest(groups: &[PoolId], reports: &Reports) -> Self {
        let fullest = groups.iter().copied().min_by_key(|&group| {
            let record = &reports[group];
            let thin_pool = record.thin_pool.map(|pool| &reports[pool]);
            let is_closed = thin_pool.is_some_and(|pool| pool.report().is_some() && !pool.is_ready());
            (!record.is_ready() || is_closed, record.report().map(|report| report.free), &record.name)
        });
        let Some(group) = fullest else { return Self::closed(Cause::NoMatchingPool) };
        match reports[group].thin_pool {
            Some(thin_pool) if reports[thin_pool].report().is_some() => Self::One(thin_pool),
            Some(thin_pool) => Self::UnreportedThin { group, thin_pool },
            None => Self::Unmetered,
        }
    }
}

fn entries_in(groups: &[PoolId], list: Option<&PoolList>) -> impl Iterator<Item = ListEntry> {
    list.into_iter().flat_map(|list| groups.iter().flat_map(|&group| list.in_group(group)))
}
