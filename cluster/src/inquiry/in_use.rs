//! Which drivers a cluster uses, for when no config says.

use std::collections::BTreeSet;

use crate::builtin::class::STORAGE_CLASSES;
use crate::drivers::capacity::{CSI_DRIVERS, CsiDriver};
use crate::dump::Object;
use crate::kind::Kind;
use crate::lenient;
use crate::lenient::parse;
use crate::metadata::Identity;
use crate::provisioners::Drivers;

lenient! {
    /// Less than a whole class, so that one with a broken field still names its driver, and is then reported.
    struct Class { provisioner = "provisioner": String }
}

/// What [`drivers_in_use`] looks at.
pub fn kinds_that_name_drivers() -> Vec<&'static Kind> {
    vec![&STORAGE_CLASSES, &CSI_DRIVERS]
}

/// The provisioners that have a class, and either a module of their own or published capacity.
pub fn drivers_in_use<'a>(objects: impl IntoIterator<Item = &'a Object>) -> BTreeSet<String> {
    let (mut used, mut publishing) = (BTreeSet::new(), BTreeSet::new());
    for object in objects {
        let json = object.json.get();
        if object.is(&STORAGE_CLASSES) {
            used.extend(parse(json).map(|Class { provisioner }| provisioner));
        } else if object.kind == CSI_DRIVERS.name
            && parse::<CsiDriver>(json).is_ok_and(|driver| driver.spec.publishes)
        {
            publishing.extend(Identity::read(json).map(|driver| driver.name.0));
        }
    }
    used.retain(|name| Drivers::is_native(name) || publishing.contains(name));
    used
}
