//! Each driver that is named exists, and each local class is managed.

use headroom_cluster::{Drivers, STORAGE_CLASSES, csi_class};
use serde_json::Value;

use super::api::{Api, name_of, text};
use super::finding::{Finding, Unread, a_few, or_ok};
use super::installation::Installation;
use crate::idle_drivers;

/// What the cluster says of its storage drivers.
struct Storage {
    classes: Vec<Value>,
    csi_drivers: Vec<Value>,
}

impl Storage {
    async fn read(api: &Api) -> Result<Self, Unread> {
        Ok(Self {
            classes: api.list(&STORAGE_CLASSES.path(None), "", Some).await?,
            csi_drivers: api.list("/apis/storage.k8s.io/v1/csidrivers", "", Some).await?,
        })
    }

    fn has_class_of(&self, driver: &str) -> bool {
        self.classes.iter().any(|class| class["provisioner"] == driver)
    }

    /// Sorted, and each once.
    fn provisioners(&self) -> Vec<&str> {
        let of_classes = self.classes.iter().map(|class| text(&class["provisioner"]));
        let all: std::collections::BTreeSet<&str> =
            of_classes.chain(self.csi_drivers.iter().map(name_of)).collect();
        all.into_iter().collect()
    }

    fn publishes_capacity(&self, driver: &str) -> bool {
        self.csi_drivers.iter().any(|it| name_of(it) == driver && it["spec"]["storageCapacity"] == true)
    }
}

pub async fn check_drivers(api: &Api, installation: &Installation) -> Result<Vec<Finding>, Unread> {
    let storage = Storage::read(api).await?;
    let drivers: Vec<&str> = installation.config.drivers.names().collect();
    let idle = idle_drivers::worth_reporting(drivers.iter().map(|&it| (it, storage.has_class_of(it))));
    let mut faults: Vec<Finding> = idle.iter().map(|driver| idle_driver(&storage, driver)).collect();

    let used: Vec<&str> = drivers.into_iter().filter(|driver| storage.has_class_of(driver)).collect();
    let blind = used.iter().filter(|it| !Drivers::is_native(it) && !storage.publishes_capacity(it));
    faults.extend(blind.map(|driver| {
        Finding::failed(
            format!("{driver} publishes no capacity, so its claims pass unchecked."),
            "Set storageCapacity in its CSIDriver, and run its csi-provisioner with --enable-capacity.",
        )
    }));
    Ok(or_ok(faults, format!("In use: {}.", used.join(", "))))
}

fn idle_driver(storage: &Storage, driver: &str) -> Finding {
    let provisioners = storage.provisioners();
    if provisioners.contains(&driver) {
        return Finding::warning(format!("{driver} is installed, but has no StorageClass."), "Make one.");
    }
    let is_alike = |it: &&&str| it.to_lowercase().contains(&driver.to_lowercase()) || driver.contains(**it);
    let cure = match provisioners.iter().find(is_alike) {
        Some(alike) => format!("In `drivers`, write {alike} instead."),
        None if provisioners.is_empty() => {
            "Install a storage driver, or Headroom's own with csi.enabled=true.".into()
        }
        None => format!("Install it, or set `drivers` to what the cluster has: {}.", a_few(&provisioners)),
    };
    Finding::failed(format!("The cluster has no driver {driver}."), cure)
}

pub async fn check_classes(api: &Api, installation: &Installation) -> Result<Vec<Finding>, Unread> {
    let storage = Storage::read(api).await?;
    let is_managed = |class: &Value| installation.config.drivers.names().any(|it| class["provisioner"] == it);
    let fault_of =
        |class| if is_managed(class) { binds_too_early(class) } else { is_left_out(&storage, class) };
    let mut faults: Vec<Finding> = storage.classes.iter().filter_map(fault_of).collect();

    match installation.checkups() {
        // A replica that has not listed everything would find no pool for any class.
        Ok(checkups) => {
            if let Some(checkup) = checkups.0.iter().find(|checkup| checkup.problem.is_none()) {
                faults.extend(checkup.invalid_classes.iter().map(|(class, why)| {
                    Finding::failed(
                        format!("Class {class} cannot be used: {why}"),
                        "Make the class anew, as docs/drivers.md shows.",
                    )
                }));
                faults.extend(checkup.classes_without_pools.iter().map(|class| {
                    Finding::warning(
                        format!("No node has a ready pool for class {class}."),
                        "`headroom pools` shows what is reported.",
                    )
                }));
            }
        }
        Err(unread) => faults.push(unread.into()),
    }
    let managed: Vec<&str> = storage.classes.iter().filter(|it| is_managed(it)).map(name_of).collect();
    let all_well = if managed.is_empty() {
        "No class is local.".into()
    } else {
        format!("Managed: {}.", a_few(&managed))
    };
    Ok(or_ok(faults, all_well))
}

fn waits_for_a_pod(class: &Value) -> bool {
    class["volumeBindingMode"] == "WaitForFirstConsumer"
}

/// Headroom's own driver asks for its pool, so it needs no pod.
fn binds_too_early(class: &Value) -> Option<Finding> {
    (!waits_for_a_pod(class) && class["provisioner"] != csi_class::DRIVER).then(|| {
        Finding::warning(
            format!("Class {} makes its volumes before any pod is placed.", name_of(class)),
            "Make it anew with volumeBindingMode: WaitForFirstConsumer.",
        )
    })
}

/// Drivers of network storage publish capacity too, so only those that Headroom knows are surely local.
fn is_left_out(storage: &Storage, class: &Value) -> Option<Finding> {
    let (name, driver) = (name_of(class), text(&class["provisioner"]));
    if Drivers::is_native(driver) {
        Some(Finding::failed(
            format!("Class {name} is local, and is not managed."),
            format!("Add {driver} to `drivers`."),
        ))
    } else if waits_for_a_pod(class) && storage.publishes_capacity(driver) {
        let cure = format!("If its volumes are local, add {driver} to `drivers`.");
        Some(Finding::warning(format!("Class {name} publishes its capacity, and is not managed."), cure))
    } else {
        None
    }
}
