//! Erasing a volume in pieces, so that each command fits its time limit and other work gets a turn.

use std::ops::Range;

use headroom_cluster::resources::VolumeCleanup;

use crate::lvm::{Command, Group, LogicalVolume, OutputError, command};
use crate::size;

/// A few seconds of a slow disk.
const OVERWRITE_PIECE: i64 = 128 << 20;
const DISCARD_PIECE: i64 = 4 << 30;
const SECTOR: i64 = 512;

/// How far the erasure of one volume has come. It is not saved: after a restart it begins again.
pub struct Erasure {
    pub method: VolumeCleanup,
    /// The byte ranges that are left, the next one last.
    left: Vec<Range<i64>>,
}

impl Erasure {
    pub fn new(method: VolumeCleanup, ranges: &[Range<i64>]) -> Self {
        let passes = if method == VolumeCleanup::RandomFillThreePass { 3 } else { 1 };
        let left = std::iter::repeat_n(ranges, passes).flatten().filter(|range| !range.is_empty());
        Self { method, left: left.rev().cloned().collect() }
    }

    fn piece(&self) -> Option<Range<i64>> {
        let limit = if self.method == VolumeCleanup::Discard { DISCARD_PIECE } else { OVERWRITE_PIECE };
        self.left.last().map(|range| range.start..range.end.min(range.start.saturating_add(limit)))
    }

    /// The same command until `advance` says that it succeeded.
    pub fn command(&self, group: &str, volume: &str) -> Option<Command> {
        let erase = if self.method == VolumeCleanup::Discard { command::discard } else { command::overwrite };
        Some(erase(group, volume, &self.piece()?))
    }

    pub fn advance(&mut self) {
        if let (Some(piece), Some(range)) = (self.piece(), self.left.pop()) {
            self.left.extend(Some(piece.end..range.end).filter(|rest| !rest.is_empty()));
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "erasing the volume could fill the thin pool {pool}: about {} may be shared with snapshots or clones, and {} \
     is free. Delete those, or grow the pool",
    size::format(*.needed),
    size::format(*.free)
)]
pub struct NoRoomToErase {
    pool: String,
    needed: i64,
    free: i64,
}

/// Overwriting a block that a snapshot or a clone shares takes a new one, and a full pool stops all its volumes.
pub fn check_room(group: &Group, volume: &LogicalVolume) -> Result<(), NoRoomToErase> {
    let Some(pool) = group.volume(&volume.pool) else { return Ok(()) };
    // LVM gives usage in hundredths of a percent, and none for an inactive volume.
    let rounding = |volume: &LogicalVolume| volume.size / 10_000;
    let mapped = |volume: &LogicalVolume| match volume.is_active() {
        true => volume.used.saturating_add(rounding(volume)).min(volume.size),
        false => volume.size,
    };
    // Origins do not tell what is shared, since LVM forgets one that is removed. But a shared block counts
    // in each of its volumes, and only once in the pool.
    let others = group.volumes.iter().filter(|other| other.pool == pool.name && other.name != volume.name);
    let others = others.map(mapped).fold(0, i64::saturating_add);
    let counted_twice = others.saturating_add(mapped(volume)) - (pool.used - rounding(pool)).max(0);
    let (needed, free) = (mapped(volume).min(others).min(counted_twice), pool.size - mapped(pool));
    if needed <= free {
        return Ok(());
    }
    let whole_mebibytes = |bytes: i64| bytes >> 20 << 20;
    Err(NoRoomToErase {
        pool: pool.name.clone(),
        needed: whole_mebibytes(needed),
        free: whole_mebibytes(free),
    })
}

/// The byte ranges of a thin volume that hold data, from thin_dump's XML, which has an element to a line.
pub fn mapped_ranges(dump: &str, volume_size: i64) -> Result<Vec<Range<i64>>, OutputError> {
    let number = |line: &str, name: &'static str| {
        let value = line
            .split_once(&format!(" {name}=\""))
            .and_then(|(_, rest)| rest.split('"').next()?.parse().ok());
        value
            .filter(|value: &i64| *value >= 0)
            .ok_or_else(|| OutputError::NoAttribute { attribute: name, line: line.to_owned() })
    };
    let (mut block, mut expected, mut found) = (0, None, 0_i64);
    let mut ranges: Vec<Range<i64>> = Vec::new();
    for line in dump.lines().map(str::trim) {
        let (first, count) = match line.split(' ').next() {
            Some("<single_mapping") => (number(line, "origin_block")?, 1),
            Some("<range_mapping") => (number(line, "origin_begin")?, number(line, "length")?),
            Some("<superblock") => {
                block = number(line, "data_block_size")?.saturating_mul(SECTOR);
                continue;
            }
            Some("<device") => {
                expected = Some(number(line, "mapped_blocks")?);
                continue;
            }
            _ => continue,
        };
        found = found.saturating_add(count);
        let [start, end] =
            [first, first.saturating_add(count)].map(|at| at.saturating_mul(block).min(volume_size));
        match ranges.last_mut() {
            Some(last) if last.end == start => last.end = end,
            _ => ranges.push(start..end),
        }
    }
    if block == 0
        || expected.is_none_or(|expected| found < expected)
        || !dump.trim_end().ends_with("</superblock>")
    {
        return Err(OutputError::IncompleteDump);
    }
    Ok(ranges)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DUMP: &str = r#"<superblock uuid="" time="0" data_block_size="128" nr_data_blocks="16384">
  <device dev_id="1" mapped_blocks="4" transaction="0">
    <range_mapping origin_begin="0" data_begin="7" length="2" time="0"/>
    <single_mapping origin_block="2" data_block="0" time="0"/>
    <single_mapping origin_block="9" data_block="1" time="0"/>
  </device>
</superblock>
"#;

    fn commands(method: VolumeCleanup, ranges: &[Range<i64>]) -> Vec<String> {
        let mut erasure = Erasure::new(method, ranges);
        let next = || {
            let command = erasure.command("vg", "v")?;
            erasure.advance();
            Some(command.to_string().rsplit("fsync ").next()?.to_owned())
        };
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn every_byte_is_covered_on_every_pass() {
        let ranges = [0..132 << 20, 200 << 20..(200 << 20) + 65536];
        let once = [
            "of=/dev/vg/v bs=4194304 seek=0 count=32",
            "of=/dev/vg/v bs=4194304 seek=32 count=1",
            "of=/dev/vg/v bs=65536 seek=3200 count=1",
        ];
        assert_eq!(commands(VolumeCleanup::RandomFillSinglePass, &ranges), once);
        assert_eq!(commands(VolumeCleanup::RandomFillThreePass, &ranges), once.repeat(3));
        assert_eq!(
            commands(VolumeCleanup::Discard, &ranges[..1]),
            ["blkdiscard -o 0 -l 138412032 /dev/vg/v"]
        );
    }

    #[test]
    fn shared_blocks_are_overwritten_only_if_the_pool_has_room_for_copies() {
        let (nearly_full, roomy) = ("p twi-aotz-- 1 used=800", "p twi-aotz-- 2 used=800");
        for (pool, other, fits) in [
            (nearly_full, "s Vwi-a-tz-- 1 used=600 pool=p origin=v", false),
            (nearly_full, "sibling Vwi-a-tz-- 1 used=600 pool=p", false),
            (nearly_full, "inactive Vwi---tz-k 1 pool=p origin=v", false),
            (nearly_full, "diverged Vwi-a-tz-- 1 used=300 pool=p origin=v", true),
            (nearly_full, "unrelated Vwi-a-tz-- 1 used=200 pool=p", true),
            (nearly_full, "elsewhere Vwi-a-tz-- 1 used=600 pool=q", true),
            (roomy, "s Vwi-a-tz-- 1 used=600 pool=p origin=v", true),
        ] {
            let group = crate::fixtures::group(&["v Vwi-a-tz-- 1 used=600 pool=p", pool, other]);
            assert_eq!(check_room(&group, &group.volumes[0]).is_ok(), fits, "{pool}, {other}");
        }
    }

    #[test]
    fn a_dump_gives_joined_ranges_or_an_error() {
        assert_eq!(mapped_ranges(DUMP, 1 << 30).unwrap(), [0..3 << 16, 9 << 16..10 << 16]);
        for broken in ["", &DUMP[..DUMP.len() - 20], &DUMP.replace("<range_mapping", "<ref")] {
            assert!(mapped_ranges(broken, 1 << 30).is_err(), "{broken}");
        }
    }
}
