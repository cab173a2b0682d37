//! The names, labels, annotations and finalizer that the driver puts on the agent's resources.

use headroom_cluster::csi_class::DRIVER;
use headroom_cluster::names::is_dns_label;
use headroom_cluster::resources::LVMLogicalVolume;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

/// The topology key. Its value is the node's name.
pub const NODE: &str = "lvm.headroom.dev/node";
/// The label of all that the driver has made. It deletes nothing else.
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// A finalizer, which keeps the agent from removing a volume that is mounted; and a label that says where.
pub const MOUNTED: &str = "lvm.headroom.dev/mounted";
/// An annotation. The volume has been handed out, so it may hold data even if it shows no signature.
pub const USED: &str = "lvm.headroom.dev/used";
/// Annotations of a snapshot, which outlives the volume that would tell its pool.
pub const GROUP: &str = "lvm.headroom.dev/group";
pub const THIN_POOL: &str = "lvm.headroom.dev/thin-pool";

/// The sidecars' names begin so. The extender finds a claim's volume by that name.
pub const VOLUME_PREFIX: &str = "pvc-";
pub const SNAPSHOT_PREFIX: &str = "snapshot-";

/// The ID, which is also the resource's name. CSI allows names that Kubernetes and LVM do not, so those are hashed.
pub fn id_for(prefix: &str, name: &str) -> String {
    if name.starts_with(prefix) && is_dns_label(name) {
        return name.into();
    }
    let digest = openssl::sha::sha256(name.as_bytes());
    format!("{prefix}{}", hex::encode(&digest[..16]))
}

pub fn metadata(id: &str, annotations: &[(&str, &str)], is_used: bool) -> ObjectMeta {
    let annotations = annotations.iter().copied().chain(is_used.then_some((USED, "true")));
    ObjectMeta {
        name: Some(id.into()),
        labels: Some([(MANAGED_BY.into(), DRIVER.into())].into()),
        annotations: Some(annotations.map(|(key, value)| (key.into(), value.into())).collect()),
        ..ObjectMeta::default()
    }
}

pub fn is_own(resource: &impl ResourceExt) -> bool {
    resource.labels().get(MANAGED_BY).is_some_and(|manager| manager == DRIVER)
}

pub fn is_used(resource: &impl ResourceExt) -> bool {
    resource.annotations().contains_key(USED)
}

pub fn is_mounted(resource: &impl ResourceExt) -> bool {
    resource.finalizers().iter().any(|finalizer| finalizer == MOUNTED)
}

pub fn is_deleted(resource: &impl ResourceExt) -> bool {
    resource.meta().deletion_timestamp.is_some()
}

/// The patch that says on which node the volume is mounted, if any. `None` if it says so already.
pub fn mounted_on(volume: &LVMLogicalVolume, node: Option<&str>) -> Option<Value> {
    let others = volume.finalizers().iter().map(String::as_str).filter(|finalizer| *finalizer != MOUNTED);
    let finalizers: Vec<_> = others.chain(node.map(|_| MOUNTED)).collect();
    let is_said =
        is_mounted(volume) == node.is_some() && volume.labels().get(MOUNTED).map(String::as_str) == node;
    (!is_said).then(|| json!({"metadata": {"finalizers": finalizers, "labels": {MOUNTED: node}}}))
}

/// The patch that marks the volume as used. `None` if it is.
pub fn used(volume: &LVMLogicalVolume) -> Option<Value> {
    (!is_used(volume)).then(|| json!({"metadata": {"annotations": {USED: "true"}}}))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::llv;

    #[test]
    fn a_name_is_kept_only_if_everything_accepts_it() {
        assert_eq!(id_for(VOLUME_PREFIX, "pvc-1"), "pvc-1");
        assert_eq!(id_for(VOLUME_PREFIX, "pvc-A"), "pvc-804559b0762d4ace173c1c275fff424b");
        let long = format!("pvc-{}", "a".repeat(124));
        let ids =
            ["pvc-A", "pvc-a/../b", "pvmove", "--help", "é", &long].map(|name| id_for(VOLUME_PREFIX, name));
        assert!(ids.iter().all(|id| is_dns_label(id) && id.len() == 36), "{ids:?}");
        assert_eq!(std::collections::BTreeSet::from(ids.clone()).len(), ids.len());
    }

    #[test]
    fn other_finalizers_stay() {
        let free = llv(json!({"metadata": {"finalizers": ["agent"]}}));
        let patch = mounted_on(&free, Some("n")).unwrap();
        assert_eq!(patch["metadata"]["finalizers"], json!(["agent", MOUNTED]));
        let mounted = llv(patch);
        assert_eq!((mounted_on(&free, None), mounted_on(&mounted, Some("n"))), (None, None));
        let undone = json!({"metadata": {"finalizers": ["agent"], "labels": {MOUNTED: null}}});
        assert_eq!(mounted_on(&mounted, None), Some(undone));
    }
}
