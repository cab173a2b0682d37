//! TopoLVM: free space in Node annotations, and LogicalVolume resources.

use std::sync::Arc;
use std::time::Duration;

use headroom_ledger::Id;
use headroom_ledger::facts::{Fact, Location, Placement, PoolReport, Reach, Size, Sizing, Volume};

use super::{Module, phase, report};
use crate::builtin::StorageClass;
use crate::kind::{Context, Facts, Kind, Stage, parse};
use crate::lenient;
use crate::lenient::{Quantity, Text};
use crate::metadata::Metadata;

/// Also the API group, and the domain of the annotations and parameters.
pub(super) const PROVISIONER: &str = "topolvm.io";
pub(super) const LEGACY_PROVISIONER: &str = "topolvm.cybozu.com";
const DEFAULT_CLASS: &str = "00default";

/// The annotations are refreshed after each change, so this is all margin.
const REPORT_LAG: Duration = Duration::from_secs(60);

pub(super) static MODULE: Module = Module {
    label: Some("topolvm"),
    pool_noun: "device class",
    replicated: false,
    kinds: |provisioner| vec![if provisioner == PROVISIONER { &VOLUMES } else { &LEGACY_VOLUMES }],
    placement,
    node_pools,
};

const fn volumes(group: &'static str, translate: fn(&Context<'_>, &str) -> Result<Facts, String>) -> Kind {
    let removal = |it: &Context<'_>| vec![(it.id, Fact::Volume(None))];
    Kind {
        stage: Stage::Volumes,
        ..Kind::new((group, "v1"), ("LogicalVolume", "logicalvolumes"), translate, removal)
    }
}

static VOLUMES: Kind = volumes(PROVISIONER, |context, json| volume(PROVISIONER, context, json));
static LEGACY_VOLUMES: Kind =
    volumes(LEGACY_PROVISIONER, |context, json| volume(LEGACY_PROVISIONER, context, json));

fn tag(provisioner: &str, device_class: &str) -> Arc<str> {
    format!("{provisioner}:{}", if device_class.is_empty() { DEFAULT_CLASS } else { device_class }).into()
}

fn placement(class: &StorageClass) -> Result<(Placement, Sizing), String> {
    let device_class = class.parameter(&format!("{}/device-class", class.provisioner)).unwrap_or_default();
    let filesystem_minimum = match class.parameter("csi.storage.k8s.io/fstype") {
        Some("ext4") => 32 << 20,
        Some("btrfs") => 200 << 20,
        Some("xfs") => 300 << 20,
        _ => 0,
    };
    let sizing =
        Sizing { filesystem_minimum, block_minimum: 8 << 20, if_zero: 1 << 30, step: 4096, large_step: None };
    Ok((Placement::Tagged(tag(&class.provisioner, device_class)), sizing))
}

/// The default device class is published twice, and nothing says under which name. So each class with the
/// default's figure may be it, and gets its tag. Only if there is none is the default a pool of its own.
fn node_pools(provisioner: &str, node: &Metadata) -> Vec<PoolReport> {
    let prefix = format!("capacity.{provisioner}/");
    let classes: Vec<(&str, Option<i64>)> = (node.annotations.iter())
        .filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?, value.trim().parse::<u64>().ok())))
        .map(|(class, free)| (class, free.map(|free| i64::try_from(free).unwrap_or(i64::MAX))))
        .collect();
    let default = classes.iter().find(|(class, _)| *class == DEFAULT_CLASS).and_then(|(_, free)| *free);
    let is_twin =
        |&(class, free): &(&str, Option<i64>)| class != DEFAULT_CLASS && free.is_some() && free == default;
    let has_twin = classes.iter().any(is_twin);

    let pool = |entry @ &(class, free): &(&str, Option<i64>)| {
        let (name, reach) =
            (format!("{provisioner}:{}/{class}", &*node.name), Reach::Nodes(vec![node.name.0.clone()]));
        PoolReport {
            tags: [class]
                .into_iter()
                .chain(is_twin(entry).then_some(DEFAULT_CLASS))
                .map(|it| tag(provisioner, it))
                .collect(),
            fault: free.is_none().then(|| format!("bad capacity annotation {prefix}{class}").into()),
            ..report(name, reach, free.unwrap_or(0), REPORT_LAG)
        }
    };
    classes.iter().filter(|(class, _)| !has_twin || *class != DEFAULT_CLASS).map(pool).collect()
}

lenient! {
    struct LogicalVolume { metadata = "metadata": Metadata, spec = "spec": Spec, status = "status": Status }
    struct Spec { name = "name": Text, node = "nodeName": Text, size = "size": Quantity, class = "deviceClass": Text }
    struct Status { volume_id = "volumeID": Text, size = "currentSize": Quantity, code = "code": i64 }
}

fn volume(provisioner: &str, context: &Context<'_>, json: &str) -> Result<Facts, String> {
    let LogicalVolume { metadata, spec, status } = parse(json)?;
    let created = !status.volume_id.is_empty();
    // A creation that failed is not tried again: the controller deletes the object.
    let volume = (created || status.code == 0).then(|| Volume {
        owner: Id::of(if spec.name.is_empty() { &metadata.name } else { &spec.name }),
        location: Location::Tagged { tag: tag(provisioner, &spec.class), node: spec.node.0 },
        size: Size::Bytes(spec.size.0),
        phase: phase(&metadata, created),
        actual_size: status.size.if_positive().filter(|_| created),
        recent: context.is_recent(&metadata, REPORT_LAG),
    });
    Ok(vec![(context.id, Fact::Volume(volume))])
}
