//! What the drivers' reports and volumes have in common.

use std::sync::Arc;
use std::time::Duration;

use headroom_ledger::Id;
use headroom_ledger::details::Details;
use headroom_ledger::facts::{Fact, LogicalVolume, Phase, PoolReport, Reach};

use crate::kind::{Context, Facts};
use crate::metadata::Metadata;

/// LVM's default, used where a driver does not publish the extent size.
pub(super) const DEFAULT_EXTENT: i64 = 4 << 20;

/// For a driver whose volume resources say only whether they have been made.
pub(super) fn phase(metadata: &Metadata, is_made: bool) -> Phase {
    match (&metadata.deletion, is_made) {
        (Some(_), _) => Phase::Leaving,
        (None, true) => Phase::Created,
        (None, false) => Phase::Pending,
    }
}

/// The fact of a volume resource, after the date of its deletion mark if it has one.
pub(super) fn volume_facts(
    context: &Context<'_>,
    metadata: &Metadata,
    volume: Option<LogicalVolume>,
) -> Facts {
    let marked = metadata.deletion.as_ref().and_then(|timestamp| context.age(timestamp));
    let details = marked.map(|ago| Fact::Details(Details::Leaving(ago)));
    details.into_iter().chain([Fact::Volume(volume)]).map(|fact| (context.id, fact)).collect()
}

/// The ID under which a snapshot is charged. It is of another kind than a volume, so it may have the name of one.
pub(super) fn snapshot_volume(snapshot: Id) -> Id {
    snapshot.within("snapshot volume")
}

/// A ready pool of which only the free space is known. Each driver adds what else it publishes.
pub(super) fn report(name: impl Into<Arc<str>>, reach: Reach, free: i64, lag: Duration) -> PoolReport {
    PoolReport {
        name: name.into(),
        reach,
        tags: Vec::new(),
        ready: true,
        fault: None,
        total: None,
        free,
        extent: Some(DEFAULT_EXTENT),
        largest_volume: None,
        thin_usage: None,
        lag,
    }
}
