//! The objects through which each storage driver shows its disks and volumes.

use anyhow::Result;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::objects::{self, GI, HOSTNAME, LOCAL_DRIVER, MI, With, namespaced, object};

const EXTENT: i64 = 4 * MI;
const OPENEBS_API: &str = "local.openebs.io/v1alpha1";

/// The driver that a [`Provisioner`](super::Provisioner) stands in for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// Thick volumes, in an LVMVolumeGroup that is named like its node.
    Deckhouse,
    /// The device class `ssd`, which is also the default.
    TopoLvm,
    /// The volume group `data`.
    OpenEbs,
    /// A driver that publishes nothing but CSIStorageCapacity.
    Capacity,
}

impl Driver {
    pub fn provisioner(self) -> &'static str {
        match self {
            Self::Deckhouse => LOCAL_DRIVER,
            Self::TopoLvm => "topolvm.io",
            Self::OpenEbs => "local.csi.openebs.io",
            Self::Capacity => "capacity.csi.example.com",
        }
    }

    /// What a volume of `requested` bytes takes on disk.
    pub(super) fn rounded(self, requested: i64) -> i64 {
        let unit = if self == Self::OpenEbs && requested > GI { GI } else { EXTENT };
        (requested + unit - 1) / unit * unit
    }
}

/// One driver's installation for one class.
pub(super) struct Installation {
    pub cluster: Cluster,
    pub driver: Driver,
    pub namespace: String,
    pub class: String,
}

impl Installation {
    /// Creates the class and the first report of each empty disk.
    pub async fn publish(&self, disks: &[(String, i64)]) -> Result<()> {
        let class = |parameters| objects::class(&self.class, self.driver.provisioner(), parameters);
        let class = match self.driver {
            Driver::Deckhouse => {
                objects::local_class(&self.class, &disks.iter().map(|(node, _)| node).collect::<Vec<_>>())
            }
            Driver::TopoLvm => class(json!({"topolvm.io/device-class": "ssd"})),
            Driver::OpenEbs => class(json!({"storage": "lvm", "volgroup": "data"})),
            Driver::Capacity => {
                self.register_for_capacity_tracking().await?;
                class(json!({}))
            }
        };
        self.cluster.create(&class).await?;
        if self.driver == Driver::TopoLvm {
            for (node, bytes) in disks {
                self.report(node, *bytes, *bytes).await?;
            }
        } else {
            let reports = disks.iter().map(|(node, bytes)| self.report_object(node, *bytes, *bytes));
            self.cluster.create_all(reports).await?;
        }
        Ok(())
    }

    async fn register_for_capacity_tracking(&self) -> Result<()> {
        let registration = object("storage.k8s.io/v1", "CSIDriver", self.driver.provisioner())
            .with(json!({"spec": {"storageCapacity": true, "attachRequired": false}}));
        if self.cluster.create(&registration).await.is_err() {
            // Every class of this driver shares the registration.
            self.cluster.get(&registration).await?;
        }
        Ok(())
    }

    pub async fn report(&self, node: &str, total: i64, free: i64) -> Result<()> {
        let report = self.report_object(node, total, free);
        match self.driver {
            Driver::Deckhouse => self.cluster.patch_status(&report, report["status"].clone()).await?,
            _ => self.cluster.patch(&report, report.clone()).await?,
        };
        Ok(())
    }

    fn report_object(&self, node: &str, total: i64, free: i64) -> Value {
        match self.driver {
            Driver::Deckhouse => objects::group(node, node, total, free),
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

    /// The resource that asks a node for a volume, if the driver has one.
    pub fn volume_resource(&self, name: &str, node: &str, requested: i64) -> Option<Value> {
        match self.driver {
            Driver::Deckhouse => Some(objects::logical_volume(name, node, requested)),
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

    pub async fn mark_created(&self, resource: &Value, bytes: i64) -> Result<()> {
        let (cluster, size) = (&self.cluster, bytes.to_string());
        match self.driver {
            Driver::Deckhouse => {
                cluster.patch_status(resource, json!({"phase": "Created", "actualSize": size})).await?
            }
            Driver::TopoLvm => {
                let status = json!({"volumeID": objects::name_of(resource), "currentSize": size});
                cluster.patch_status(resource, status).await?
            }
            Driver::OpenEbs => {
                cluster
                    .patch(resource, json!({"spec": {"volGroup": "data"}, "status": {"state": "Ready"}}))
                    .await?
            }
            Driver::Capacity => return Ok(()),
        };
        Ok(())
    }
}
