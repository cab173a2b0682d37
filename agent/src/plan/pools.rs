//! Thin pools: their sizes, and how much may be allocated in them.

use headroom_cluster::resources::{LVMVolumeGroup, ThinPoolSpec};

use crate::lvm::{self, Group, Volume};
use crate::size::{self, Request};

/// A pool that takes the whole group is not grown for less: its metadata and the spare may need this much.
const SMALLEST_REMAINDER: i64 = 256 << 20;

#[derive(Debug, PartialEq)]
pub struct Change<'a> {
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
) -> Result<Vec<Change<'a>>, String> {
    let (mut changes, mut needed) = (Vec::new(), 0_i64);
    for (index, spec) in specs.iter().enumerate() {
        let pool = spec.name.as_str();
        lvm::check_name("the thin pool name", pool)?;
        let invalid = |cause: &str| format!("thin pool {pool}: {cause}");
        if specs[..index].iter().any(|earlier| earlier.name == pool) {
            return Err(invalid("it is listed twice"));
        }
        let request = Request::parse(&spec.size).map_err(|cause| invalid(&cause))?;
        let (wanted, existing) = (request.aligned(group.size, group.extent), group.volume(pool));
        let actual = existing.map_or(0, |existing| existing.size);
        if existing.is_some_and(|existing| !existing.is_pool()) {
            return Err(invalid("a logical volume of that name exists and is not a thin pool"));
        }
        if request.bytes(group.size) > raw_size {
            return Err(invalid(&format!("{} exceeds the group's {}", spec.size, size::format(group.size))));
        }
        if wanted < actual - group.extent {
            return Err(invalid(&format!("it cannot shrink from {} to {}", size::format(actual), spec.size)));
        }
        let exists = existing.is_some();
        if wanted >= group.size {
            if specs.len() > 1 {
                return Err(invalid("it takes the whole group, so it must be the only pool"));
            }
            if !exists || group.free >= SMALLEST_REMAINDER {
                changes.push(Change { pool, exists, bytes: None });
            }
        } else if wanted > actual {
            needed = needed.saturating_add(request.bytes(group.size) - actual);
            changes.push(Change { pool, exists, bytes: Some(wanted) });
        }
    }
    if needed > group.free {
        let [needed, free] = [needed, group.free].map(size::format);
        return Err(format!("the thin pools need {needed} more, plus their metadata, and {free} is free"));
    }
    Ok(changes)
}

/// The limit as `N%`. A pool that was dropped from the spec keeps the one it had.
pub fn allocation_limit(resource: &LVMVolumeGroup, pool: &str) -> String {
    let wanted = resource.spec.thin_pools.iter().map(|spec| (&spec.name, &spec.allocation_limit));
    let reported = resource.status.iter().flat_map(|status| &status.thin_pools);
    let mut limits = wanted.chain(reported.map(|status| (&status.name, &status.allocation_limit)));
    let limit = limits.find(|(name, limit)| *name == pool && percent(limit).is_some());
    limit.map_or_else(ThinPoolSpec::default_allocation_limit, |(_, limit)| limit.clone())
}

fn percent(limit: &str) -> Option<u16> {
    limit.strip_suffix('%')?.parse().ok()
}

/// How large the pool's volumes may be together.
pub fn capacity(resource: &LVMVolumeGroup, pool: &Volume) -> i64 {
    size::percent_of(pool.size, percent(&allocation_limit(resource, &pool.name)).unwrap_or(0).into())
}

pub fn available(resource: &LVMVolumeGroup, group: &Group, pool: &Volume) -> i64 {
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
            let describe = |change: &Change| {
                let verb = if change.exists { "grow" } else { "create" };
                format!("{verb} {} {}", change.pool, change.bytes.map_or("all".into(), size::format))
            };
            let outcome = changes(&specs, &group(volumes), 10 * GI)
                .map(|changes| format!("[{}]", changes.iter().map(describe).collect::<Vec<_>>().join(", ")));
            assert_has(&outcome.unwrap_or_else(|cause| cause), expected);
        }
    }
}
