//! The writes through which each storage driver shows its disks and makes its volumes.
//!
//! The tests' provisioner makes them as it sees claims, and the benchmarks make them at a pace of their own.

use anyhow::Result;
use serde_json::{Value, json};

use super::driver::Driver;
use super::store::ObjectStore;
use crate::cluster::Cluster;
use crate::objects::{self, HOSTNAME, With, namespaced, object, volume_name_of};

const OPENEBS_API: &str = "local.openebs.io/v1alpha1";

/// One driver's installation for one class.
pub struct Installation<Store> {
    /// Takes every write.
    pub store: Store,
    /// Decides which objects are written.
    pub driver: Driver,
    /// Of the driver's own objects, where those have one.
    pub namespace: String,
    /// The StorageClass's name.
    pub class: String,
}

/// Where a disk is.
pub struct Site {
    /// The name of its Node.
    pub node: String,
    /// The name of its LVMVolumeGroup. Only Deckhouse's driver has one.
    pub group: String,
}

impl Site {
    pub(super) fn named_like(node: &str) -> Self {
        Self { node: node.into(), group: node.into() }
    }
}

impl Installation<Cluster> {
    /// Creates the class and the first report of each empty disk.
    pub(super) async fn publish(&self, disks: &[(String, i64)]) -> Result<()> {
        for object in self.class_objects(&disks.iter().map(|(node, _)| node).collect::<Vec<_>>()) {
            match self.store.create(&object).await {
                // Every class of a driver shares its registration.
                Err(_) if object["kind"] == "CSIDriver" => self.store.get(&object).await?,
                created => created?,
            };
        }
        if self.driver == Driver::TopoLvm {
            for (node, bytes) in disks {
                self.report(&Site::named_like(node), *bytes, *bytes).await?;
            }
        } else {
            let reports =
                disks.iter().map(|(node, bytes)| self.report_object(&Site::named_like(node), *bytes, *bytes));
            self.store.create_all(reports).await?;
        }
        Ok(())
    }
}

impl<Store: ObjectStore> Installation<Store> {
    /// Publishes a disk's size and free space.
    pub async fn report(&self, site: &Site, total: i64, free: i64) -> Result<()> {
        let report = self.report_object(site, total, free);
        match self.driver {
            Driver::Deckhouse => self.store.patch_status(&report, objects::group_space(total, free)).await?,
            _ => self.store.patch(&report, report.clone()).await?,
        };
        Ok(())
    }

    /// Asks the node for a claim's volume. Gives the volume's resource, if the driver has such a thing.
    pub async fn request_volume(&self, claim: &Value, site: &Site, bytes: i64) -> Result<Option<Value>> {
        match self.volume_resource(&volume_name_of(claim), site, bytes) {
            Some(resource) => Ok(Some(self.store.create(&resource).await?)),
            None => Ok(None),
        }
    }

    /// Shows that the volume is on disk. Gives its objects: the PersistentVolume, and then the resource.
    pub async fn deliver_volume(
        &self,
        claim: &Value,
        site: &Site,
        resource: Option<Value>,
        bytes: i64,
    ) -> Result<Vec<Value>> {
        let resource = match resource {
            Some(resource) => Some(self.mark_created(&resource, bytes).await?),
            None => None,
        };
        let persistent = objects::persistent_volume(claim, self.driver.provisioner(), &site.node);
        let mut made = vec![self.store.create(&persistent).await?];
        made.extend(resource);
        Ok(made)
    }

    /// Binds a claim to its delivered volume, and gives the claim as it is then.
    pub async fn bind(&self, claim: &Value) -> Result<Value> {
        self.store.patch(claim, objects::bound_to(&volume_name_of(claim))).await
    }

    async fn mark_created(&self, resource: &Value, bytes: i64) -> Result<Value> {
        let mut patch = self.creation(resource, bytes);
        match self.driver {
            Driver::OpenEbs => self.store.patch(resource, patch).await,
            _ => self.store.patch_status(resource, patch["status"].take()).await,
        }
    }
}

/// The objects, with no write.
impl<Store> Installation<Store> {
    /// The driver's registration if it needs one, and its class. Only Deckhouse's names the `groups`.
    pub fn class_objects(&self, groups: &[impl AsRef<str>]) -> Vec<Value> {
        let class = |parameters| objects::class(&self.class, self.driver.provisioner(), parameters);
        match self.driver {
            Driver::Deckhouse => vec![objects::local_class(&self.class, groups)],
            Driver::TopoLvm => vec![class(json!({"topolvm.io/device-class": "ssd"}))],
            Driver::OpenEbs => vec![class(json!({"storage": "lvm", "volgroup": "data"}))],
            Driver::Capacity => {
                let registration = object("storage.k8s.io/v1", "CSIDriver", self.driver.provisioner())
                    .with(json!({"spec": {"storageCapacity": true, "attachRequired": false}}));
                vec![registration, class(json!({}))]
            }
        }
    }

    /// The resource of a volume that is on disk, if the driver has such a thing.
    pub fn created_volume(&self, name: &str, site: &Site, bytes: i64) -> Option<Value> {
        let resource = self.volume_resource(name, site, bytes)?;
        let creation = self.creation(&resource, bytes);
        Some(resource.with(creation))
    }

    /// What tells of a disk's size and free space. For TopoLVM it is a patch to the Node.
    pub fn report_object(&self, site: &Site, total: i64, free: i64) -> Value {
        let node = &site.node;
        match self.driver {
            Driver::Deckhouse => objects::group(&site.group, node, total, free),
            Driver::TopoLvm => object("v1", "Node", node).with(json!({"metadata": {
                "labels": {"topology.topolvm.io/node": node},
                "annotations": {
                    "capacity.topolvm.io/ssd": free.to_string(),
                    "capacity.topolvm.io/00default": free.to_string(),
                },
            }})),
            Driver::OpenEbs => namespaced(OPENEBS_API, "LVMNode", &self.namespace, node).with(json!({
                "volumeGroups": [{
                    "name": "data", "uuid": node, "size": total.to_string(), "free": free.to_string(),
                    "lvCount": 0, "maxLv": 0, "pvCount": 1, "maxPv": 0, "missingPvCount": 0, "snapCount": 0,
                    "metadataCount": 1, "metadataUsedCount": 1, "metadataSize": "1Mi", "metadataFree": "500Ki",
                    "allocationPolicy": 0, "permissions": 0,
                }],
            })),
            Driver::Capacity => {
                let name = format!("{}-{node}", self.class);
                namespaced("storage.k8s.io/v1", "CSIStorageCapacity", &self.namespace, &name).with(json!({
                    "storageClassName": self.class,
                    "nodeTopology": {"matchLabels": {HOSTNAME: node}},
                    "capacity": free.to_string(),
                }))
            }
        }
    }

    fn volume_resource(&self, name: &str, site: &Site, requested: i64) -> Option<Value> {
        let node = &site.node;
        match self.driver {
            Driver::Deckhouse => Some(objects::logical_volume(name, &site.group, requested)),
            Driver::TopoLvm => Some(object("topolvm.io/v1", "LogicalVolume", name).with(json!({
                "spec": {"name": name, "nodeName": node, "deviceClass": "ssd", "size": requested.to_string()},
            }))),
            Driver::OpenEbs => {
                Some(namespaced(OPENEBS_API, "LVMVolume", &self.namespace, name).with(json!({
                    "spec": {
                        "ownerNodeID": node,
                        "capacity": self.driver.rounded(requested).to_string(),
                        "vgPattern": "^data$",
                        "volGroup": "",
                        "thinProvision": "no",
                    },
                    "status": {"state": "Pending"},
                })))
            }
            Driver::Capacity => None,
        }
    }

    /// The patch with which a volume's resource says that it is on disk.
    fn creation(&self, resource: &Value, bytes: i64) -> Value {
        let size = bytes.to_string();
        match self.driver {
            Driver::Deckhouse => json!({"status": objects::created_status(&size)}),
            Driver::TopoLvm => {
                json!({"status": {"volumeID": objects::name_of(resource), "currentSize": size}})
            }
            Driver::OpenEbs => json!({"spec": {"volGroup": "data"}, "status": {"state": "Ready"}}),
            Driver::Capacity => json!({}),
        }
    }
}
