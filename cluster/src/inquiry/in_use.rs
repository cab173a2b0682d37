//! Which drivers a cluster uses, for when no config says.

use std::collections::BTreeSet;

use crate::kind::parse;
use crate::lenient::Text;
use crate::snapshot::Object;
use crate::{Drivers, Kind, STORAGE_CLASSES, lenient};

lenient! {
    struct Class { provisioner = "provisioner": String }
    struct CsiDriver { metadata = "metadata": Named, spec = "spec": Spec }
    struct Named { name = "name": Text }
    struct Spec { publishes = "storageCapacity": bool }
}

/// What [`drivers_in_use`] looks at.
pub fn kinds_that_name_drivers() -> Vec<&'static Kind> {
    let mut kinds = Drivers::new(["any.other.driver"]).unwrap_or_default().kinds();
    kinds.retain(|kind| matches!(kind.name, "StorageClass" | "CSIDriver"));
    kinds
}

/// The provisioners that have a class, and either a module of their own or published capacity.
pub fn drivers_in_use<'a>(objects: impl IntoIterator<Item = &'a Object>) -> BTreeSet<String> {
    let (mut used, mut publishing) = (BTreeSet::new(), BTreeSet::new());
    for object in objects {
        if object.is(&STORAGE_CLASSES) {
            used.extend(parse(object.json.get()).map(|Class { provisioner }| provisioner));
        } else if object.kind == "CSIDriver" {
            let driver = parse::<CsiDriver>(object.json.get()).ok().filter(|driver| driver.spec.publishes);
            publishing.extend(driver.map(|driver| driver.metadata.name.0));
        }
    }
    used.retain(|name| Drivers::is_native(name) || publishing.contains(name));
    used
}
