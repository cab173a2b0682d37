//! TopoLVM: free space in Node annotations, and LogicalVolume resources.

use std::sync::Arc;
use std::time::Duration;

use headroom_ledger::Id;
use headroom_ledger::details::{ClassDetails, Details};
use headroom_ledger::facts::{
    Fact, Location, LogicalVolume, Placement, PoolReport, Reach, Sizing, VolumeSize,
};

use super::pools_and_volumes::{phase, report, volume_facts};
use super::space_factor;
use crate::builtin::volume_snapshot::handle_link;
use crate::error::{ClassError, ObjectError};
use crate::kind::{Api, Context, Facts, Kind, Resource, Stage};
use crate::lenient::{Quantity, Text};
use crate::metadata::Metadata;
use crate::provisioners::Module;
use crate::shape::object_fields;
use crate::storage_class::StorageClass;

/// Also the API group, and the domain of the annotations and parameters.
pub(super) const PROVISIONER: &str = "topolvm.io";
pub(super) const LEGACY_PROVISIONER: &str = "topolvm.cybozu.com";
const FILESYSTEM: &str = "csi.storage.k8s.io/fstype";
const SPACE_FACTOR: &str = "headroom.dev/space-factor";
const DEFAULT_CLASS: &str = "00default";

/// The annotations are refreshed after each change, so this is all margin.
const REPORT_LAG: Duration = Duration::from_secs(60);

pub(super) static MODULE: Module = Module {
    label: Some("topolvm"),
    pool_noun: "device class",
    replicated: false,
    placement,
    class_details,
    class_parameters: &["topolvm.io/device-class", "topolvm.cybozu.com/device-class", FILESYSTEM],
    class_annotations: &[SPACE_FACTOR],
    source_in_handle: |_| None,
    node_pools,
    node_annotation_prefixes: &["capacity.topolvm.io/", "capacity.topolvm.cybozu.com/"],
};

pub(super) static KINDS: &[&Kind] = &[&VOLUMES];
pub(super) static LEGACY_KINDS: &[&Kind] = &[&LEGACY_VOLUMES];

static VOLUMES: Kind = volumes(PROVISIONER);
static LEGACY_VOLUMES: Kind = volumes(LEGACY_PROVISIONER);

const fn volumes(group: &'static str) -> Kind {
    let api = Api { group, version: "v1" };
    Kind { stage: Stage::Volumes, ..Kind::of::<VolumeObject>(api, "LogicalVolume", "logicalvolumes") }
}

fn tag(provisioner: &str, device_class: &str) -> Arc<str> {
    format!("{provisioner}:{}", if device_class.is_empty() { DEFAULT_CLASS } else { device_class }).into()
}

fn placement(class: &StorageClass) -> Result<(Placement, Sizing), ClassError> {
    let device_class = class.parameter(&format!("{}/device-class", class.provisioner)).unwrap_or_default();
    let filesystem_minimum = match class.parameter(FILESYSTEM) {
        Some("ext4") => 32 << 20,
        Some("btrfs") => 200 << 20,
        Some("xfs") => 300 << 20,
        _ => 0,
    };
    let sizing =
        Sizing { filesystem_minimum, block_minimum: 8 << 20, if_zero: 1 << 30, step: 4096, large_step: None };
    Ok((Placement::Tagged(tag(&class.provisioner, device_class)), sizing))
}

/// A RAID level is an option in lvmd's own configuration, so only the class's author can say what it costs.
fn class_details(class: &StorageClass) -> Result<ClassDetails, ClassError> {
    let raid = class.annotation(SPACE_FACTOR, space_factor::parse)?.flatten();
    Ok(ClassDetails { raid, ..ClassDetails::default() })
}

/// One capacity annotation of a node.
struct DeviceClass<'a> {
    name: &'a str,
    /// `None` if the annotation is no number.
    free: Option<i64>,
}

/// The default device class is published twice, and nothing says under which name. So each class with the
/// default's figure may be it, and gets its tag. Only if there is none is the default a pool of its own.
fn node_pools(provisioner: &str, node: &Metadata) -> Vec<PoolReport> {
    let prefix = format!("capacity.{provisioner}/");
    let mut classes = Vec::new();
    for (key, value) in &node.annotations {
        if let Some(name) = key.strip_prefix(&prefix) {
            let free = value.trim().parse::<u64>().ok().map(|free| i64::try_from(free).unwrap_or(i64::MAX));
            classes.push(DeviceClass { name, free });
        }
    }
    let default_free = classes.iter().find(|class| class.name == DEFAULT_CLASS).and_then(|class| class.free);
    let may_be_default = |class: &DeviceClass| {
        class.name != DEFAULT_CLASS && class.free.is_some() && class.free == default_free
    };
    if classes.iter().any(may_be_default) {
        classes.retain(|class| class.name != DEFAULT_CLASS);
    }

    let pool = |class: &DeviceClass| {
        let mut tags = vec![tag(provisioner, class.name)];
        if may_be_default(class) {
            tags.push(tag(provisioner, DEFAULT_CLASS));
        }
        let name = format!("{provisioner}:{}/{}", &*node.name, class.name);
        let reach = Reach::Nodes(vec![node.name.0.clone()]);
        PoolReport {
            tags,
            fault: class
                .free
                .is_none()
                .then(|| format!("bad capacity annotation {prefix}{}", class.name).into()),
            ..report(name, reach, class.free.unwrap_or(0), REPORT_LAG)
        }
    };
    classes.iter().map(pool).collect()
}

object_fields! {
    struct VolumeObject { metadata = "metadata": Metadata, spec = "spec": Spec, status = "status": Status }
    struct Spec {
        name = "name": Text,
        node = "nodeName": Text,
        size = "size": Quantity,
        class = "deviceClass": Text,
        access = "accessType": String,
    }
    struct Status { volume_id = "volumeID": Text, size = "currentSize": Quantity, code = "code": i64 }
}

impl Resource for VolumeObject {
    fn facts(self, context: &Context<'_>) -> Result<Facts, ObjectError> {
        let Self { metadata, spec, status } = self;
        let created = !status.volume_id.is_empty();
        // A creation that failed is not tried again: the controller deletes the object.
        let volume = (created || status.code == 0).then(|| LogicalVolume {
            owner: Id::of(if spec.name.is_empty() { &metadata.name } else { &spec.name }),
            location: Location::Tagged { tag: tag(context.api_group, &spec.class), node: spec.node.0 },
            size: VolumeSize::Bytes(spec.size.0),
            phase: phase(&metadata, created),
            actual_size: status.size.if_positive().filter(|_| created),
            recent: context.is_recent(&metadata, REPORT_LAG),
        });
        let mut facts = Facts::new();
        let is_snapshot = spec.access == "ro";
        if is_snapshot && created {
            facts.push((context.id, Fact::Details(Details::Handle(handle_link(Id::of(&status.volume_id))))));
        }
        facts.extend(volume_facts(context, &metadata, volume));
        Ok(facts)
    }

    fn removal(context: &Context<'_>) -> Facts {
        vec![(context.id, Fact::Volume(None))]
    }
}
