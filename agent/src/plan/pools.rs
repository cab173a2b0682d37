//! Thin pools: their sizes, and how much may be allocated in them.

use headroom_cluster::resources::{LVMVolumeGroup, SpecSize, ThinPoolSpec};

use crate::lvm::{self, Group, InvalidName, LogicalVolume};
use crate::size::{self, Request, SizeError};

/// LVM gives a pool's metadata a thousandth of the pool's size, up to this, and keeps one spare of it.
const LARGEST_METADATA: i64 = 128 << 20;
/// A pool that takes all free space is not grown for less: its metadata and the spare may need this much.
const SMALLEST_REMAINDER: i64 = 2 * LARGEST_METADATA;

/// Why a group's thin pools cannot be made as its spec asks.
#[derive(Debug, thiserror::Error)]
pub enum PoolsError {
    #[error(transparent)]
    Name(#[from] InvalidName),
    #[error("thin pool {pool}: {source}")]
    Spec { pool: String, source: PoolSpecError },
    #[error(
        "the thin pools need {} more, plus their metadata, and {} is free",
        size::format(*.needed),
        size::format(*.free)
    )]
    NoSpace { needed: i64, free: i64 },
}

#[derive(Debug, thiserror::Error)]
pub enum PoolSpecError {
    #[error(transparent)]
    Size(#[from] SizeError),
    #[error("it is listed twice")]
    ListedTwice,
    #[error("a logical volume of that name exists and is not a thin pool")]
    NameTaken,
    #[error("{wanted} exceeds the group's {}", size::format(*.group_bytes))]
    TooLarge { wanted: SpecSize, group_bytes: i64 },
    #[error("it cannot shrink from {} to {wanted}", size::format(*.actual_bytes))]
    Shrinks { wanted: SpecSize, actual_bytes: i64 },
    #[error("it takes the whole group, so it must be the only pool")]
    NotAlone,
}

/// A thin pool to create or to grow.
#[derive(Debug, PartialEq)]
pub struct PoolChange<'a> {
    pub pool: &'a str,
    pub exists: bool,
    /// `None` for all free space.
    pub bytes: Option<i64>,
}

/// The pools to create or grow, in order. `raw_size` is that of the devices, a little above the group's.
pub fn changes<'a>(
    specs: &'a [ThinPoolSpec],
    group: &Group,
    raw_size: i64,
) -> Result<Vec<PoolChange<'a>>, PoolsError> {
    let (mut changes, mut requested, mut needed) = (Vec::new(), 0_i64, 0_i64);
    let mut last_is_percent = false;
    for spec in specs {
        let pool = spec.name.as_str();
        lvm::check_name("the thin pool name", pool)?;
        let request = validate(spec, specs, group, raw_size)
            .map_err(|source| PoolsError::Spec { pool: pool.to_owned(), source })?;
        let (wanted, actual) =
            (request.aligned(group.size, group.extent), group.volume(pool).map(|pool| pool.size));
        requested = requested.saturating_add(request.bytes(group.size));
        if wanted >= group.size {
            return Ok(remainder(pool, group).into_iter().collect());
        } else if wanted > actual.unwrap_or(0) {
            needed = needed.saturating_add(request.bytes(group.size) - actual.unwrap_or(0));
            last_is_percent = matches!(request, Request::Percent(_));
            changes.push(PoolChange { pool, exists: actual.is_some(), bytes: Some(wanted) });
        }
    }
    if needed <= group.free {
        return Ok(changes);
    }
    // Percentages that add up to 100 leave no room for metadata, so the last pool takes what is left.
    let metadata = (specs.len() as i64 + 1) * ((group.size / 1000).min(LARGEST_METADATA) + 2 * group.extent);
    if !last_is_percent || requested > group.size || needed - group.free > metadata {
        let needed = Request::Bytes(needed).aligned(0, group.extent);
        return Err(PoolsError::NoSpace { needed, free: group.free });
    }
    let last = changes.pop().and_then(|last| remainder(last.pool, group));
    Ok(changes.into_iter().chain(last).collect())
}

fn remainder<'a>(pool: &'a str, group: &Group) -> Option<PoolChange<'a>> {
    let exists = group.volume(pool).is_some();
    (!exists || group.free >= SMALLEST_REMAINDER).then_some(PoolChange { pool, exists, bytes: None })
}

fn validate(
    spec: &ThinPoolSpec,
    all: &[ThinPoolSpec],
    group: &Group,
    raw_size: i64,
) -> Result<Request, PoolSpecError> {
    let request = Request::parse(&spec.size)?;
    let (wanted, existing) = (request.aligned(group.size, group.extent), group.volume(&spec.name));
    let actual = existing.map_or(0, |existing| existing.size);
    if all.iter().filter(|other| other.name == spec.name).count() > 1 {
        Err(PoolSpecError::ListedTwice)
    } else if existing.is_some_and(|existing| !existing.is_pool()) {
        Err(PoolSpecError::NameTaken)
    } else if request.bytes(group.size) > raw_size {
        Err(PoolSpecError::TooLarge { wanted: spec.size.clone(), group_bytes: group.size })
    } else if wanted < actual - group.extent {
        Err(PoolSpecError::Shrinks { wanted: spec.size.clone(), actual_bytes: actual })
    } else if wanted >= group.size && all.len() > 1 {
        Err(PoolSpecError::NotAlone)
    } else {
        Ok(request)
    }
}

/// The limit as `N%`. A pool that was dropped from the spec keeps the one it had.
pub fn allocation_limit(resource: &LVMVolumeGroup, pool: &str) -> String {
    let wanted = resource.spec.thin_pools.iter().map(|spec| (&spec.name, &spec.allocation_limit));
    let reported = resource.status.iter().flat_map(|status| &status.thin_pools);
    let mut limits = wanted.chain(reported.map(|status| (&status.name, &status.allocation_limit)));
    let limit = limits.find(|(name, limit)| *name == pool && percent(limit).is_some());
    limit.map_or_else(ThinPoolSpec::default_allocation_limit, |(_, limit)| limit.clone())
}

/// Unlike a size, a limit may be above 100%.
fn percent(limit: &str) -> Option<u16> {
    limit.strip_suffix('%')?.parse().ok()
}

/// How large the pool's volumes may be together.
pub fn capacity(resource: &LVMVolumeGroup, pool: &LogicalVolume) -> i64 {
    size::percent_of(pool.size, percent(&allocation_limit(resource, &pool.name)).unwrap_or(0).into())
}

pub fn available(resource: &LVMVolumeGroup, group: &Group, pool: &LogicalVolume) -> i64 {
    capacity(resource, pool) - group.allocated_in(&pool.name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{GI, assert_has, group};

    #[test]
    fn pools_are_created_and_grown_but_never_shrunk() {
        let pool = "p twi-a-tz-- 2";
        for (wanted, volumes, expected) in [
            ("p=2Gi q=50%", &[][..], "[create p 2Gi, create q 5Gi]"),
            ("p=50% q=50%", &[], "[create p 5Gi, create q 5Gi]"),
            ("p=100%", &[], "[create p all]"),
            ("p=50% q=50%", &["p twi-a-tz-- 5"], "[create q all]"),
            ("p=50% q=51%", &[], "more, plus their metadata"),
            ("p=50% q=50%", &["v -wi-a----- 1"], "more, plus their metadata"),
            ("p=10Gi", &[], "[create p all]"),
            ("p=2Gi", &[pool], "[]"),
            ("p=2044Mi", &[pool], "[]"),
            ("q=1Gi", &[pool], "[create q 1Gi]"),
            ("p=3Gi", &[pool], "[grow p 3Gi]"),
            ("p=100%", &[pool], "[grow p all]"),
            ("p=2040Mi", &[pool], "cannot shrink"),
            ("p=11Gi", &[], "exceeds the group"),
            ("p=8Ei q=8Ei", &[], "exceeds the group"),
            ("p=6Gi q=6Gi", &[], "need 12Gi more"),
            ("p=2Gi q=8Gi", &[pool], "need 8Gi more"),
            ("p=100% q=1Gi", &[], "only pool"),
            ("p=0", &[], "above zero"),
            ("p=1Gi p=2Gi", &[], "twice"),
            ("--yes=1Gi", &[], "not a valid LVM name"),
            ("p=1Gi", &["p -wi-a----- 1"], "not a thin pool"),
        ] {
            let spec = |(name, size): (&str, &str)| ThinPoolSpec {
                name: name.into(),
                size: size.into(),
                allocation_limit: "150%".into(),
            };
            let specs: Vec<_> = wanted.split(' ').filter_map(|pair| pair.split_once('=')).map(spec).collect();
            let describe = |change: &PoolChange| {
                let verb = if change.exists { "grow" } else { "create" };
                format!("{verb} {} {}", change.pool, change.bytes.map_or("all".into(), size::format))
            };
            let outcome = changes(&specs, &group(volumes), 10 * GI)
                .map(|changes| format!("[{}]", changes.iter().map(describe).collect::<Vec<_>>().join(", ")));
            assert_has(&outcome.unwrap_or_else(|cause| cause.to_string()), expected);
        }
    }
}
