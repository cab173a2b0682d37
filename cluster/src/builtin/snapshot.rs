//! VolumeSnapshots and their contents, as links that lead to where the data lies.

use headroom_ledger::Id;
use headroom_ledger::facts::{Fact, Feature, Link, Source};

use crate::kind::{Context, Facts, Kind, Necessity, parse};
use crate::lenient;
use crate::lenient::Text;
use crate::metadata::Metadata;

const API: (&str, &str) = ("snapshot.storage.k8s.io", "v1");

pub(crate) static SNAPSHOTS: Kind = Kind {
    namespaced: true,
    necessity: Necessity::Optional,
    baseline: |readable| Some(Fact::Feature(Feature::Snapshots, readable)),
    ..Kind::new(API, ("VolumeSnapshot", "volumesnapshots"), snapshot, |it| {
        vec![(snapshot_link(it.id), Fact::Link(None))]
    })
};

pub(crate) static SNAPSHOT_CONTENTS: Kind = Kind {
    necessity: Necessity::Optional,
    ..Kind::new(API, ("VolumeSnapshotContent", "volumesnapshotcontents"), content, |it| {
        vec![(content_link(it.id), Fact::Link(None))]
    })
};

pub(super) fn snapshot_link(snapshot: Id) -> Id {
    snapshot.within("snapshot")
}

fn content_link(content: Id) -> Id {
    content.within("snapshot content")
}

/// The link under which a driver's own snapshot resource is found by its CSI handle.
pub(crate) fn handle_link(handle: Id) -> Id {
    handle.within("snapshot handle")
}

lenient! {
    struct Object { metadata = "metadata": Metadata, spec = "spec": Spec, status = "status": Status }
    struct Spec { source = "source": Origin }
    struct Origin {
        claim = "persistentVolumeClaimName": Option<Text>,
        content = "volumeSnapshotContentName": Option<Text>,
        volume_handle = "volumeHandle": Option<Text>,
        snapshot_handle = "snapshotHandle": Option<Text>,
    }
    struct Status { content = "boundVolumeSnapshotContentName": Option<Text>, handle = "snapshotHandle": Option<Text> }
}

fn snapshot(context: &Context<'_>, json: &str) -> Result<Facts, String> {
    let Object { metadata, spec, status } = parse(json)?;
    // The CSI snapshotter names what it asks a driver for after the VolumeSnapshot's UID.
    let made = Id::joined(&["snapshot-", &metadata.uid]);
    let to = [
        status.content.or(spec.source.content).map(|name| Source::Link(content_link(Id::of(&name)))),
        Some(Source::Link(handle_link(made))),
        Some(Source::Volume(made)),
        spec.source.claim.map(|name| Source::Claim(Id::namespaced(metadata.namespace(), &name))),
    ];
    Ok(vec![(
        snapshot_link(context.id),
        Fact::Link(Some(Link { to: to.into_iter().flatten().collect(), node: None })),
    )])
}

fn content(context: &Context<'_>, json: &str) -> Result<Facts, String> {
    let Object { spec, status, .. } = parse(json)?;
    let to = [
        status
            .handle
            .or(spec.source.snapshot_handle)
            .map(|handle| Source::Link(handle_link(Id::of(&handle)))),
        spec.source.volume_handle.map(|handle| Source::Volume(Id::of(&handle))),
    ];
    Ok(vec![(
        content_link(context.id),
        Fact::Link(Some(Link { to: to.into_iter().flatten().collect(), node: None })),
    )])
}
