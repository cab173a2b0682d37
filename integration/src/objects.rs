//! Kubernetes objects as JSON, valid under the schemas that their owners publish.

use serde_json::{Value, json};
use uuid::Uuid;

/// The bytes in a mebibyte.
pub const MI: i64 = 1 << 20;
/// The bytes in a gibibyte.
pub const GI: i64 = 1 << 30;

/// The provisioner name of Deckhouse's local driver.
pub const LOCAL_DRIVER: &str = "local.csi.storage.deckhouse.io";
/// The `apiVersion` of Deckhouse's storage resources.
pub const DECKHOUSE_API: &str = "storage.deckhouse.io/v1alpha1";
/// The label that names a node.
pub const HOSTNAME: &str = "kubernetes.io/hostname";
/// The annotation with which kube-scheduler pins a claim to a node.
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// Adjusts a built object.
pub trait With {
    /// Applies a JSON merge patch: maps merge, `null` removes, anything else replaces.
    fn with(self, patch: Value) -> Value;
}

impl With for Value {
    fn with(mut self, patch: Value) -> Value {
        json_patch::merge(&mut self, &patch);
        self
    }
}

/// An object's name, or the empty string.
pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// `pvc-<uid>`, the name of a stored claim's volume.
pub fn volume_name_of(claim: &Value) -> String {
    format!("pvc-{}", claim["metadata"]["uid"].as_str().unwrap_or_default())
}

/// A UID that follows from a name, for an object that no API server has stored.
#[doc(hidden)]
pub fn uid_of(name: &str) -> String {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, name.as_bytes()).to_string()
}

/// A cluster-scoped object with nothing but its name.
pub fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

/// An object with nothing but its namespace and name.
pub fn namespaced(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    object(api_version, kind, name).with(json!({"metadata": {"namespace": namespace}}))
}

/// A Namespace with no labels.
pub fn namespace(name: &str) -> Value {
    object("v1", "Namespace", name)
}

/// A Ready node with 64 CPUs and room for 500 pods.
pub fn node(name: &str) -> Value {
    let resources = json!({"cpu": "64", "memory": "256Gi", "pods": "500"});
    object("v1", "Node", name).with(json!({
        "metadata": {"labels": {HOSTNAME: name}},
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }))
}

/// A StorageClass that waits for the first consumer.
pub fn class(name: &str, provisioner: &str, parameters: Value) -> Value {
    object("storage.k8s.io/v1", "StorageClass", name).with(json!({
        "provisioner": provisioner,
        "parameters": parameters,
        "volumeBindingMode": "WaitForFirstConsumer",
        "allowVolumeExpansion": true,
    }))
}

/// A class of Deckhouse's local driver. Pools are `group` (thick) or `group/thinpool` (thin).
pub fn local_class(name: &str, pools: &[impl AsRef<str>]) -> Value {
    let entry = |pool: &str| match pool.split_once('/') {
        Some((group, thin_pool)) => format!("- name: {group}\n  thin:\n    poolName: {thin_pool}\n"),
        None => format!("- name: {pool}\n"),
    };
    let is_thin = pools.iter().any(|pool| pool.as_ref().contains('/'));
    let entries: String = pools.iter().map(|pool| entry(pool.as_ref())).collect();
    let parameters = json!({
        format!("{LOCAL_DRIVER}/lvm-type"): if is_thin { "Thin" } else { "Thick" },
        format!("{LOCAL_DRIVER}/lvm-volume-groups"): entries,
    });
    class(name, LOCAL_DRIVER, parameters)
}

/// A Ready LVMVolumeGroup with extents of 4Mi.
pub fn group(name: &str, node: &str, total_bytes: i64, free_bytes: i64) -> Value {
    object(DECKHOUSE_API, "LVMVolumeGroup", name).with(json!({
        "spec": {
            "type": "Local",
            "local": {"nodeName": node},
            "actualVGNameOnTheNode": "data",
            "blockDeviceSelector": {"matchLabels": {HOSTNAME: node}},
        },
        "status": group_space(total_bytes, free_bytes).with(json!({
            "phase": "Ready",
            "extentSize": "4Mi",
            "nodes": [{"name": node}],
        })),
    }))
}

/// The part of a group's status that reports its space.
pub fn group_space(total_bytes: i64, free_bytes: i64) -> Value {
    json!({
        "vgSize": total_bytes.to_string(),
        "vgFree": free_bytes.to_string(),
        "allocatedSize": (total_bytes - free_bytes).to_string(),
    })
}

/// An entry for a group's `status.thinPools`, not overprovisioned.
pub fn thin_pool(name: &str, total_bytes: i64, free_bytes: i64) -> Value {
    json!({
        "name": name,
        "ready": true,
        "actualSize": total_bytes.to_string(),
        "usedSize": "0",
        "allocationLimit": "100%",
        "allocatedSize": (total_bytes - free_bytes).to_string(),
        "availableSpace": free_bytes.to_string(),
    })
}

/// An LVMLogicalVolume with no status yet, in `group` or `group/thinpool`.
pub fn logical_volume(name: &str, pool: &str, bytes: i64) -> Value {
    let place = match pool.split_once('/') {
        Some((group, thin)) => {
            json!({"type": "Thin", "lvmVolumeGroupName": group, "thin": {"poolName": thin}})
        }
        None => json!({"type": "Thick", "lvmVolumeGroupName": pool}),
    };
    let spec = place.with(json!({"actualLVNameOnTheNode": name, "size": bytes.to_string()}));
    object(DECKHOUSE_API, "LVMLogicalVolume", name).with(json!({"spec": spec}))
}

/// The status of an LVMLogicalVolume that is on disk. `size` is a quantity.
#[doc(hidden)]
pub fn created_status(size: &str) -> Value {
    json!({"phase": "Created", "actualSize": size})
}

/// An unbound claim. A snapshot's claims also need a `metadata.uid`.
pub fn claim(namespace: &str, name: &str, class: &str, bytes: i64) -> Value {
    namespaced("v1", "PersistentVolumeClaim", namespace, name).with(json!({"spec": {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": class,
        "resources": {"requests": {"storage": bytes.to_string()}},
    }}))
}

/// The patch with which kube-scheduler pins a claim to a node.
pub fn pinned_to(node: &str) -> Value {
    json!({"metadata": {"annotations": {SELECTED_NODE: node}}})
}

/// The patch with which a claim is bound.
pub fn bound_to(volume: &str) -> Value {
    json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": volume}})
}

/// The status of a claim that is bound to a volume of this size, a quantity.
#[doc(hidden)]
pub fn bound_status(size: &str) -> Value {
    json!({"phase": "Bound", "capacity": {"storage": size}})
}

/// The PersistentVolume of a stored claim, reachable only from `node`.
pub fn persistent_volume(claim: &Value, driver: &str, node: &str) -> Value {
    let (name, metadata) = (volume_name_of(claim), &claim["metadata"]);
    let on_node = json!({"key": HOSTNAME, "operator": "In", "values": [node]});
    object("v1", "PersistentVolume", &name).with(json!({"spec": {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": claim["spec"]["storageClassName"],
        "capacity": {"storage": claim["spec"]["resources"]["requests"]["storage"]},
        "claimRef": {"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]},
        "csi": {"driver": driver, "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
    }}))
}

/// A pod that mounts `claims`.
pub fn pod(namespace: &str, name: &str, claims: &[&str]) -> Value {
    let volume =
        |(index, claim)| json!({"name": format!("v{index}"), "persistentVolumeClaim": {"claimName": claim}});
    namespaced("v1", "Pod", namespace, name).with(json!({"spec": {
        "containers": [{"name": "main", "image": "never-pulled"}],
        "terminationGracePeriodSeconds": 0,
        "volumes": claims.iter().enumerate().map(volume).collect::<Vec<_>>(),
    }}))
}

/// One RBAC rule. The core API group is the empty string.
pub fn rule(api_group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [api_group], "resources": resources, "verbs": verbs})
}

/// A ClusterRole, whose rules come from [`rule`].
pub fn cluster_role(name: &str, rules: &[Value]) -> Value {
    object("rbac.authorization.k8s.io/v1", "ClusterRole", name).with(json!({"rules": rules}))
}

/// Gives a user the ClusterRole `role`. The binding is named like the role.
pub fn cluster_role_binding(role: &str, user: &str) -> Value {
    object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", role).with(json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
        "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": user}],
    }))
}
