//! Which pool a class's driver would choose on a node.

use super::classes::{Classes, PoolList};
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
    /// Allowed, with no budget to hold against.
    Unmetered,
    /// The node takes no new volume, though one that is already on its way is still `expected_in` a pool.
    Closed {
        cause: Cause,
        expected_in: Option<PoolId>,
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
            Placement::FirstReady(_) | Placement::Replicated => {
                Self::first_ready(&node.pools, classes.pool_list(id), reports)
            }
            Placement::Tagged(own) | Placement::Published { tag: own, .. } => {
                if pools_where(&|pool| pool.has_tag(|tag| *tag == **own)).is_empty() {
                    return Self::closed(Cause::NoMatchingPool);
                }
                let tags = classes.tags(class);
                Self::every(pools_where(&|pool| pool.has_any_tag(&tags)))
            }
            Placement::Tightest(pattern) => {
                let matching = pools_where(&|pool| pool.has_tag(&*pattern.0));
                let ready: Vec<_> =
                    matching.iter().copied().filter(|&pool| reports[pool].is_ready()).collect();
                Self::among(if ready.is_empty() { matching } else { ready }, Self::Tightest)
            }
            Placement::Unmetered(pattern) => {
                let matching = pools_where(&|pool| pool.has_tag(&*pattern.0));
                if matching.is_empty() { Self::closed(Cause::NoMatchingPool) } else { Self::Unmetered }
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
            Self::One(pool) => std::slice::from_ref(pool),
            Self::Every(pools) | Self::Tightest(pools) => pools,
            Self::Unmetered => &[],
            Self::Closed { expected_in, .. } => expected_in.as_slice(),
        }
    }

    pub fn closed_if_unready(self, reports: &Reports) -> Self {
        let Some(&unready) = self.pools().iter().find(|&&pool| !reports[pool].is_ready()) else {
            return self;
        };
        let cause =
            if reports[unready].fault().is_some() { Cause::PoolUnreadable } else { Cause::PoolNotReady };
        Self::Closed { cause, expected_in: Some(unready) }
    }

    fn closed(cause: Cause) -> Self {
        Self::Closed { cause, expected_in: None }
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
        let listed = groups.iter().filter_map(|&group| Some((group, list?.get(&group)?)));
        match listed.min_by_key(|&(group, entry)| (!reports[group].is_ready(), entry.position)) {
            None => Self::closed(Cause::NoMatchingPool),
            Some((_, entry)) if reports[entry.pool].report().is_none() => {
                Self::closed(Cause::ThinPoolMissing)
            }
            Some((_, entry)) => Self::One(entry.pool),
        }
    }
}
