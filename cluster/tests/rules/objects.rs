//! Small Kubernetes objects. Sizes are in Gi, and the namespace is `shop`.

use std::hash::{DefaultHasher, Hash, Hasher};

use headroom_cluster::PodObject;
use headroom_ledger::Pod;
pub use serde_json::{Value, json};

pub const GI: i64 = 1 << 30;
pub const MI: i64 = 1 << 20;
pub const LOCAL: &str = "local.csi.storage.deckhouse.io";
pub const DECKHOUSE: &str = "storage.deckhouse.io/v1alpha1";
pub const STORAGE: &str = "storage.k8s.io/v1";
pub const GROUPS: &str = "local.csi.storage.deckhouse.io/lvm-volume-groups";
pub const LVM_TYPE: &str = "local.csi.storage.deckhouse.io/lvm-type";
pub const ZONE: &str = "topology.kubernetes.io/zone";

/// The date that objects' timestamps are compared with. It stands still.
pub const WALL_CLOCK: &str = "2025-01-01T00:00:00Z";

pub trait Edit: Sized {
    /// Merges objects key by key, and replaces anything else.
    fn with(self, patch: Value) -> Self;

    fn spec(self, spec: Value) -> Self {
        self.with(json!({"spec": spec}))
    }

    fn status(self, status: Value) -> Self {
        self.with(json!({"status": status}))
    }

    fn annotated(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    fn labelled(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    fn parameter(self, key: &str, value: &str) -> Self {
        self.with(json!({"parameters": {key: value}}))
    }

    fn pinned(self, node: &str) -> Self {
        self.annotated("volume.kubernetes.io/selected-node", node)
    }

    fn requesting(self, size: &str) -> Self {
        self.spec(json!({"resources": {"requests": {"storage": size}}}))
    }

    fn just_made(self) -> Self {
        self.with(json!({"metadata": {"creationTimestamp": WALL_CLOCK}}))
    }

    fn deleting(self) -> Self {
        self.with(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}))
    }
}

impl Edit for Value {
    fn with(self, patch: Value) -> Self {
        match (self, patch) {
            (Value::Object(mut fields), Value::Object(patch)) => {
                for (key, value) in patch {
                    let merged = fields.remove(&key).unwrap_or_default().with(value);
                    fields.insert(key, merged);
                }
                Value::Object(fields)
            }
            (_, patch) => patch,
        }
    }
}

pub fn gi(size: i64) -> String {
    format!("{size}Gi")
}

pub fn object(api: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api, "kind": kind, "metadata": {"name": name}})
}

pub fn namespaced(api: &str, kind: &str, name: &str) -> Value {
    object(api, kind, name).with(json!({"metadata": {"namespace": "shop", "uid": uid(name)}}))
}

fn uid(name: &str) -> String {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    format!("00000000-0000-4000-8000-{:012x}", hasher.finish() >> 16)
}

/// The name of the volume that is provisioned for a claim.
pub fn volume_of(claim: &str) -> String {
    format!("pvc-{}", uid(claim))
}

pub fn node(name: &str) -> Value {
    object("v1", "Node", name).labelled("kubernetes.io/hostname", name)
}

pub fn group(name: &str, node: &str, size: i64, free: i64) -> Value {
    object(DECKHOUSE, "LVMVolumeGroup", name).status(json!({
        "phase": "Ready", "nodes": [{"name": node}], "vgSize": gi(size), "vgFree": gi(free), "extentSize": "4Mi",
    }))
}

pub fn thin_pool(name: &str, allocated: i64, available: i64) -> Value {
    json!({"name": name, "allocatedSize": gi(allocated), "availableSpace": gi(available)})
}

pub fn pending(name: &str, group: &str, size: i64) -> Value {
    object(DECKHOUSE, "LVMLogicalVolume", name).spec(json!({"lvmVolumeGroupName": group, "size": gi(size)}))
}

pub fn created(name: &str, group: &str, size: i64) -> Value {
    pending(name, group, size).status(json!({"phase": "Created", "actualSize": gi(size)}))
}

pub fn class(name: &str, provisioner: &str) -> Value {
    object(STORAGE, "StorageClass", name)
        .with(json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}))
}

/// A Deckhouse class over pools written `group` or `group/thinpool`.
pub fn local_class(name: &str, pools: &str) -> Value {
    let entry = |pool: &str| match pool.split_once('/') {
        Some((group, thin)) => format!("- name: {group}\n  thin:\n    poolName: {thin}\n"),
        None => format!("- name: {pool}\n"),
    };
    class(name, LOCAL)
        .parameter(LVM_TYPE, if pools.contains('/') { "Thin" } else { "Thick" })
        .parameter(GROUPS, &pools.split(' ').map(entry).collect::<String>())
}

pub fn claim(name: &str, class: &str, size: i64) -> Value {
    namespaced("v1", "PersistentVolumeClaim", name)
        .spec(json!({"storageClassName": class}))
        .requesting(&gi(size))
}

pub fn bound(name: &str, class: &str, size: i64) -> Value {
    claim(name, class, size).spec(json!({"volumeName": volume_of(name)}))
}

/// The PersistentVolume of a claim, with no node affinity.
pub fn network_volume(claim: &str, driver: &str, size: i64) -> Value {
    object("v1", "PersistentVolume", &volume_of(claim))
        .spec(json!({"capacity": {"storage": gi(size)}, "csi": {"driver": driver}}))
}

pub fn persistent_volume(claim: &str, driver: &str, size: i64, node: &str) -> Value {
    let here = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node]});
    network_volume(claim, driver, size).spec(affinity(json!([{"matchExpressions": [here]}])))
}

pub fn affinity(terms: Value) -> Value {
    json!({"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}})
}

pub fn attach_limit(node: &str, driver: &str, count: Option<u32>) -> Value {
    object(STORAGE, "CSINode", node)
        .spec(json!({"drivers": [{"name": driver, "allocatable": {"count": count}}]}))
}

pub fn pod_object(name: &str, claims: &str) -> Value {
    let volume = |claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
    namespaced("v1", "Pod", name)
        .spec(json!({"volumes": claims.split_whitespace().map(volume).collect::<Value>()}))
}

pub fn to_pod(object: &Value) -> Pod {
    serde_json::from_str::<PodObject>(&object.to_string()).unwrap().to_pod()
}

/// A pod that is named after the claims that it mounts.
pub fn pod(claims: &str) -> Pod {
    to_pod(&pod_object(&claims.replace(' ', "-"), claims))
}

/// Nodes `n1` and `n2` with the empty 100Gi groups `vg1` and `vg2`, and the class `thick` over both.
pub fn two_nodes(more: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let groups = [group("vg1", "n1", 100, 100), group("vg2", "n2", 100, 100)];
    [node("n1"), node("n2"), local_class("thick", "vg1 vg2")].into_iter().chain(groups).chain(more).collect()
}
