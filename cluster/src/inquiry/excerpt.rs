//! Objects cut down to the fields that Headroom reads, so that they are safe to pass on.
//!
//! Everything here is an allow-list: a field, annotation or parameter that is not named is dropped.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde_json::Value;

use crate::Kind;
use crate::kind::parse;
use crate::snapshot::Object;

const IDENTITY: &str = "metadata{name namespace uid resourceVersion creationTimestamp deletionTimestamp}";
const EXPRESSION: &str = "{key operator values}";
const CLAIM: &str = "
    metadata{annotations{
        volume.kubernetes.io/selected-node volume.beta.kubernetes.io/storage-class
        volume.kubernetes.io/storage-provisioner volume.beta.kubernetes.io/storage-provisioner}}
    spec{storageClassName volumeName volumeMode resources{requests{storage}}
        dataSource{kind name namespace} dataSourceRef{kind name namespace}}";
const POD: &str = "
    metadata{annotations{scheduler.deckhouse.io/extra-pvcs}}
    spec{volumes{name persistentVolumeClaim{claimName} ephemeral}}";
const REPLICATION: &str =
    "storagePool volumeAccess topology zones replication failuresToTolerate guaranteedMinimumDataRedundancy";
const POOL_GROUPS: &str = "lvmVolumeGroups{name thinPoolName unschedulable ready}";

/// The fields of each kind, beside its identity. Lists are passed through, and `*` ends a prefix.
fn fields_of_kinds() -> Vec<(&'static str, String)> {
    let snapshot = "
        spec{source{persistentVolumeClaimName volumeSnapshotContentName volumeHandle snapshotHandle}}
        status{boundVolumeSnapshotContentName snapshotHandle}";
    let class = format!(
        "metadata{{annotations{{headroom.dev/strategy headroom.dev/shared-pool
            storageclass.kubernetes.io/is-default-class storageclass.beta.kubernetes.io/is-default-class}}}}
        provisioner volumeBindingMode allowedTopologies{{matchLabelExpressions{EXPRESSION}}}
        parameters{{local.csi.storage.deckhouse.io/lvm-type local.csi.storage.deckhouse.io/lvm-volume-groups
            topolvm.io/device-class topolvm.cybozu.com/device-class csi.storage.k8s.io/fstype
            volgroup vgpattern thinProvision}}"
    );
    let volume = format!(
        "spec{{capacity{{storage}} csi{{driver}}
        nodeAffinity{{required{{nodeSelectorTerms{{matchExpressions{EXPRESSION} matchFields{EXPRESSION}}}}}}}}}"
    );
    let capacity = format!(
        "metadata{{labels{{csi.storage.k8s.io/drivername}}}} storageClassName capacity maximumVolumeSize
        nodeTopology{{matchLabels{{*}} matchExpressions{EXPRESSION}}}"
    );
    let replica_class =
        format!("spec{{{REPLICATION}}} status{{storagePoolName configuration{{{REPLICATION}}}}}");
    let replica_pool = format!(
        "spec{{type {POOL_GROUPS}}} status{{eligibleNodes{{unschedulable nodeReady agentReady {POOL_GROUPS}}}}}"
    );
    let group = "status{phase nodes{name} vgSize vgFree extentSize
        thinPools{name actualSize usedSize allocatedSize availableSpace}}";
    let plain = [
        ("PersistentVolumeClaim", CLAIM),
        ("PersistentVolume", &volume),
        ("StorageClass", &class),
        // Any label may be one that a class, a volume or a capacity selects by.
        ("Node", "metadata{labels{*} annotations{capacity.topolvm.io/* capacity.topolvm.cybozu.com/*}}"),
        ("CSINode", "spec{drivers{name allocatable{count}}}"),
        ("Pod", &format!("{POD} spec{{nodeName}} status{{phase}}")),
        ("VolumeSnapshot", snapshot),
        ("VolumeSnapshotContent", snapshot),
        ("CSIDriver", "spec{storageCapacity}"),
        ("CSIStorageCapacity", &capacity),
        ("LVMVolumeGroup", group),
        ("LVMLogicalVolume", "spec{lvmVolumeGroupName size thin{poolName}} status{phase actualSize}"),
        ("LVMLogicalVolumeSnapshot", "spec{lvmLogicalVolumeName} status{nodeName}"),
        ("ModuleConfig", "spec{settings{newControlPlane}}"),
        ("ReplicatedStorageClass", &replica_class),
        ("ReplicatedStoragePool", &replica_pool),
        ("ReplicatedVolume", "status{datamesh{members{type nodeName zone}}}"),
        ("LogicalVolume", "spec{name nodeName size deviceClass} status{volumeID currentSize code}"),
        ("LVMNode", "volumeGroups{name size free}"),
        ("LVMVolume", "spec{ownerNodeID capacity volGroup thinProvision} status{state}"),
    ];
    plain.map(|(kind, fields)| (kind, format!("{IDENTITY} {fields}"))).into()
}

/// The fields of the manifests that a plan reads.
fn fields_of_manifests() -> Vec<(&'static str, String)> {
    let named = "metadata{name generateName namespace}";
    let pod = format!("{POD} spec{{volumes{{ephemeral{{volumeClaimTemplate{{{CLAIM}}}}}}}}}");
    let spec = format!(
        "spec{{replicas parallelism completions ordinals{{start}} template{{{pod}}}
        volumeClaimTemplates{{metadata{{name}} {CLAIM}}}}}"
    );
    let workloads = ["StatefulSet", "Deployment", "ReplicaSet", "ReplicationController", "Job", "DaemonSet"];
    let others =
        [("Pod", format!("{named} {pod}")), ("CronJob", format!("{named} spec{{jobTemplate{{{spec}}}}}"))];
    let storage = fields_of_kinds()
        .into_iter()
        .filter(|(kind, _)| matches!(*kind, "PersistentVolumeClaim" | "PersistentVolume" | "StorageClass"));
    workloads.map(|kind| (kind, format!("{named} {spec}"))).into_iter().chain(others).chain(storage).collect()
}

type Shapes = HashMap<&'static str, Shape>;

static KINDS: LazyLock<Shapes> = LazyLock::new(|| shapes(fields_of_kinds()));
static MANIFESTS: LazyLock<Shapes> = LazyLock::new(|| shapes(fields_of_manifests()));

fn shapes(fields: Vec<(&'static str, String)>) -> Shapes {
    let shape = |fields: &str| {
        let mut shape = Shape::default();
        shape.add(&mut fields.replace('{', " { ").replace('}', " } ").split_whitespace());
        shape
    };
    fields.into_iter().map(|(kind, fields)| (kind, shape(&fields))).collect()
}

/// The keys to keep of an object, each with what to keep of its value.
#[derive(Default)]
struct Shape(Vec<(String, Shape)>);

impl Shape {
    /// Reads keys up to the closing brace. A key that is named twice keeps the fields of both.
    fn add<'a>(&mut self, words: &mut impl Iterator<Item = &'a str>) {
        let mut last = 0;
        while let Some(word) = words.next().filter(|&word| word != "}") {
            if word == "{" {
                self.0[last].1.add(words);
            } else {
                last = self.0.iter().position(|(key, _)| key == word).unwrap_or_else(|| {
                    self.0.push((word.into(), Self::default()));
                    self.0.len() - 1
                });
            }
        }
    }

    fn of(&self, key: &str) -> Option<&Self> {
        let matches = |wanted: &str| match wanted.strip_suffix('*') {
            Some(prefix) => key.starts_with(prefix),
            None => key.eq_ignore_ascii_case(wanted),
        };
        self.0.iter().find(|(wanted, _)| matches(wanted)).map(|(_, shape)| shape)
    }

    fn cut(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.cut(item)),
            Value::Object(fields) => fields.retain(|key, value| {
                let Some(shape) = self.of(key) else { return false };
                shape.cut(value);
                if let ("volumes", Value::Array(volumes)) = (key.as_str(), &mut *value) {
                    // Of a volume that is no claim, only the name is left by now.
                    volumes.retain(|it| it.as_object().is_none_or(|it| it.keys().any(|key| key != "name")));
                }
                let is_map = matches!(key.as_str(), "annotations" | "labels" | "parameters");
                !(is_map && value.as_object().is_some_and(|map| map.is_empty()))
            }),
            _ => {}
        }
    }
}

fn cut(shapes: &Shapes, object: &Object) -> Result<Option<Value>, String> {
    let Some(shape) = shapes.get(object.kind.as_str()) else { return Ok(None) };
    let mut value: Value = parse(object.json.get())?;
    shape.cut(&mut value);
    let fields = value.as_object_mut().ok_or("it is not an object")?;
    fields.insert("apiVersion".into(), object.api_version.as_str().into());
    fields.insert("kind".into(), object.kind.as_str().into());
    Ok(Some(value))
}

/// What a snapshot keeps of an object of this kind; `None` if the kind is read only under another name.
pub fn excerpt(kind: &Kind, object: &Object) -> Result<Option<Value>, String> {
    let only = kind.field_selector.strip_prefix("metadata.name=");
    Ok(cut(&KINDS, object)?.filter(|value| only.is_none_or(|name| value["metadata"]["name"] == name)))
}

/// What a plan reads of a manifest; `None` for a kind that has no bearing on storage.
pub fn manifest_excerpt(object: &Object) -> Result<Option<Value>, String> {
    // Other projects define kinds named StatefulSet and Job, with other fields.
    let group = object.api_version.rsplit_once('/').map_or("", |(group, _)| group);
    if matches!(group, "" | "apps" | "batch" | "storage.k8s.io") { cut(&MANIFESTS, object) } else { Ok(None) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Drivers;

    #[test]
    fn every_kind_of_every_driver_has_its_fields() {
        let others = ["topolvm.io", "topolvm.cybozu.com", "local.csi.openebs.io", "csi.example.com"];
        let drivers = Drivers::new(Drivers::default().names().chain(others)).unwrap();
        for kind in drivers.kinds() {
            assert!(KINDS.contains_key(kind.name), "a snapshot would leave out each {}", kind.name);
        }
    }

    #[test]
    fn every_key_that_a_translation_reads_is_kept() {
        let kept: String = fields_of_kinds().into_iter().map(|(_, fields)| fields + " ").collect();
        let kept: Vec<&str> = kept.split([' ', '\n', '{', '}']).collect();
        let declared = regex_lite::Regex::new(r#"\w+ = "([^"]+)": [A-Za-z]"#).unwrap();
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let folders = ["builtin", "drivers"].map(|folder| std::fs::read_dir(root.join(folder)).unwrap());
        let files = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
        let mut keys = 0;
        for file in files.chain(["metadata.rs", "selector.rs"].map(|file| root.join(file))) {
            for key in declared.captures_iter(&std::fs::read_to_string(&file).unwrap()) {
                assert!(
                    kept.contains(&&key[1]),
                    "{} reads {}, which a snapshot drops",
                    file.display(),
                    &key[1]
                );
                keys += 1;
            }
        }
        assert!(keys > 100, "only {keys} keys were recognised");
    }
}
