//! The set-ups that are simulated: their classes, their pools on each node, and their kinds.

use std::sync::LazyLock;

use headroom_cluster::{Drivers, Identity, Kind};
use headroom_ledger::facts::Change;

use crate::api::{Object, Watch};
use crate::objects;
use crate::timing::{DELIVERY, Millis, SECOND};

pub const MAX_NODES: usize = 3;
pub const REPLICATED: &str = "replicated.csi.storage.deckhouse.io";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Driver {
    Thick,
    /// A thin pool beside the thick space of its group.
    Thin,
    /// Replicas reserved through the API, competing with local thick volumes.
    Replicated,
    /// Two device classes, one of them the default.
    TopoLvm,
    /// Two volume groups, each with a class.
    OpenEbs,
    /// CSIStorageCapacity, with two classes that share one pool.
    Capacity,
}

/// What is the same for every seed of a driver.
pub struct Installation {
    pub drivers: Drivers,
    pub kinds: [Option<&'static Kind>; Watch::ALL.len()],
    /// The classes and the CSIDriver, which never change.
    pub fixed: Vec<Change>,
}

impl Installation {
    /// The watches that the driver has, in the order of the core's kinds.
    pub fn watches(&self) -> impl Iterator<Item = Watch> {
        Watch::ALL.into_iter().filter(|&watch| self.kinds[watch as usize].is_some())
    }

    /// The facts of an event that arrives `now`.
    pub fn translate(&self, watch: Watch, object: &Object, now: Millis) -> Result<Vec<Change>, String> {
        let kind = self.kinds[watch as usize].expect("only the driver's kinds are written");
        let identity = object.identity();
        match &object.json {
            Some(json) => kind.changes(&self.drivers, &identity, json, Some(objects::timestamp(now))),
            None => Ok(kind.removals(&self.drivers, kind.id(&identity), object.version)),
        }
    }

    /// Among the core's kinds.
    pub fn position(&self, watch: Watch) -> usize {
        self.kinds[..watch as usize].iter().flatten().count()
    }
}

impl Driver {
    pub const ALL: [Self; 6] =
        [Self::Thick, Self::Thin, Self::Replicated, Self::TopoLvm, Self::OpenEbs, Self::Capacity];

    pub fn of(seed: u64) -> Self {
        Self::ALL[(seed % Self::ALL.len() as u64) as usize]
    }

    pub fn is_deckhouse(self) -> bool {
        matches!(self, Self::Thick | Self::Thin | Self::Replicated)
    }

    pub fn provisioner(self) -> &'static str {
        match self {
            Self::Thick | Self::Thin | Self::Replicated => "local.csi.storage.deckhouse.io",
            Self::TopoLvm => "topolvm.io",
            Self::OpenEbs => "local.csi.openebs.io",
            Self::Capacity => "csi.example.com",
        }
    }

    pub fn pools_per_node(self) -> usize {
        if matches!(self, Self::Thin | Self::TopoLvm | Self::OpenEbs) { 2 } else { 1 }
    }

    /// Each class, and which of a node's pools it uses.
    pub fn classes(self) -> &'static [(&'static str, usize)] {
        match self {
            Self::Thick | Self::Replicated => &[("thick", 0)],
            Self::Thin => &[("thick", 0), ("thin", 1)],
            Self::TopoLvm => &[("default", 0), ("ssd", 0), ("hdd", 1)],
            Self::OpenEbs => &[("ssd", 0), ("hdd", 1)],
            Self::Capacity => &[("ext4", 0), ("xfs", 0)],
        }
    }

    /// The names under which the ledger knows one true pool.
    pub fn pool_names(self, node: usize, position: usize) -> Vec<String> {
        let disk = ["ssd", "hdd"][position];
        match self {
            Self::TopoLvm => vec![format!("topolvm.io:n{node}/{disk}")],
            Self::OpenEbs => vec![format!("openebs:n{node}/{disk}")],
            Self::Capacity => {
                self.classes().iter().map(|(class, _)| format!("capacity:{class}/node=n{node}")).collect()
            }
            _ => vec![format!("vg{node}{}", ["", "/tp"][position])],
        }
    }

    /// From a change on disk until Headroom has its report, at most.
    pub fn lag(self) -> Millis {
        match self {
            Self::TopoLvm => 60 * SECOND,
            Self::OpenEbs | Self::Capacity => 150 * SECOND,
            _ => 20 * SECOND,
        }
    }

    /// From a change on disk until its report is written, at most.
    pub fn scan_delay(self) -> Millis {
        if matches!(self, Self::OpenEbs | Self::Capacity) { 80 * SECOND } else { 4 * SECOND }
    }

    pub fn report_watch(self) -> Watch {
        if self == Self::TopoLvm { Watch::Nodes } else { Watch::Reports }
    }

    pub fn longest_delivery(self, watch: Watch) -> Millis {
        let left_of_lag = self.lag() - self.scan_delay() - 1;
        if watch == self.report_watch() { left_of_lag.min(DELIVERY) } else { DELIVERY }
    }

    /// CSINodes and pods are watched only in the seeds that have limits, which keeps the others quick.
    pub fn installation(self, has_limits: bool) -> &'static Installation {
        static ALL: LazyLock<[[Installation; 2]; 6]> =
            LazyLock::new(|| Driver::ALL.map(|driver| [driver.install(false), driver.install(true)]));
        &ALL[self as usize][usize::from(has_limits)]
    }

    fn install(self, has_limits: bool) -> Installation {
        let drivers = Drivers::new([self.provisioner(), REPLICATED]).expect("two drivers are allowed");
        let kind = |plural: &str| drivers.kinds().into_iter().find(|kind| kind.plural == plural);
        let (volumes, reports) = match self {
            Self::TopoLvm => ("logicalvolumes", ""),
            Self::OpenEbs => ("lvmvolumes", "lvmnodes"),
            Self::Capacity => ("", "csistoragecapacities"),
            _ => ("lvmlogicalvolumes", "lvmvolumegroups"),
        };
        let (limits, pods) = if has_limits { ("csinodes", "pods") } else { ("", "") };
        let kinds = ["persistentvolumeclaims", "persistentvolumes", "nodes", volumes, reports, limits, pods]
            .map(kind);
        let fixed = objects::fixed(self).into_iter().flat_map(|(plural, json)| {
            let identity = Identity::of(&json).expect("a fixed object has metadata");
            let kind = kind(plural).expect("the driver reads this kind");
            kind.changes(&drivers, &identity, &json, None).expect("a fixed object is readable")
        });
        Installation { fixed: fixed.collect(), kinds, drivers }
    }
}
