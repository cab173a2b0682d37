//! The kinds of object that the harness makes, and how an API server stores them.

use headroom_integration::objects::{DECKHOUSE_API, name_of, uid_of};
use serde_json::{Map, Value, json};

/// A kind of object that the harness makes.
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    /// Under `/registry` in etcd.
    pub etcd_folder: &'static str,
}

pub const KINDS: [Kind; 8] = [
    Kind::new("v1", "Node", "nodes", "minions"),
    Kind::new("v1", "PersistentVolume", "persistentvolumes", "persistentvolumes"),
    Kind::new("v1", "PersistentVolumeClaim", "persistentvolumeclaims", "persistentvolumeclaims"),
    Kind::new("storage.k8s.io/v1", "StorageClass", "storageclasses", "storageclasses"),
    Kind::new("storage.k8s.io/v1", "CSIDriver", "csidrivers", "csidrivers"),
    Kind::new("storage.k8s.io/v1", "CSIStorageCapacity", "csistoragecapacities", "csistoragecapacities"),
    Kind::new(DECKHOUSE_API, "LVMVolumeGroup", "lvmvolumegroups", "storage.deckhouse.io/lvmvolumegroups"),
    Kind::new(
        DECKHOUSE_API,
        "LVMLogicalVolume",
        "lvmlogicalvolumes",
        "storage.deckhouse.io/lvmlogicalvolumes",
    ),
];

impl Kind {
    const fn new(
        api_version: &'static str,
        name: &'static str,
        plural: &'static str,
        etcd_folder: &'static str,
    ) -> Self {
        Self { api_version, name, plural, etcd_folder }
    }

    /// The path of its objects in every namespace.
    pub fn path(&self) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        format!("/{root}/{}/{}", self.api_version, self.plural)
    }

    /// The place of an object's kind in [`KINDS`].
    pub fn index_of(object: &Value) -> usize {
        KINDS.iter().position(|kind| object["kind"] == kind.name).expect("the harness makes no other kind")
    }
}

/// `namespace/name`, or the name alone.
pub fn key_of(object: &Value) -> String {
    let name = name_of(object);
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{namespace}/{name}"),
        None => name.to_owned(),
    }
}

/// Adds the metadata that an API server gives every new object.
pub fn stamp(object: &mut Value) {
    if object["metadata"]["uid"].is_null() {
        object["metadata"]["uid"] = uid_of(&format!("{} {}", object["kind"], key_of(object))).into();
    }
    object["metadata"]["creationTimestamp"] = "2025-01-01T00:00:00Z".into();
}

/// Adds `managedFields`, which is a real object's bulk.
pub fn add_managed_fields(object: &mut Value) {
    let mut entry = json!({"manager": "bench", "operation": "Update", "fieldsType": "FieldsV1"});
    entry["fieldsV1"] = field_set(object);
    object["metadata"]["managedFields"] = vec![entry].into();
}

fn field_set(value: &Value) -> Value {
    let fields = value.as_object().into_iter().flatten();
    fields.map(|(name, value)| (format!("f:{name}"), field_set(value))).collect::<Map<_, _>>().into()
}
