//! The kinds that the agent works on, and the cached objects of each.

use std::fmt::Debug;
use std::rc::Rc;

use headroom_cluster::resources::{
    BlockDevice, BlockDeviceFilter, LVMLogicalVolume, LVMLogicalVolumeSnapshot, LVMVolumeGroup,
    LVMVolumeGroupSet,
};
use k8s_openapi::ClusterResourceScope;
use k8s_openapi::api::core::v1::Node;
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::cache::{Cache, Update};

pub(super) const FINALIZER: &str = "storage.deckhouse.io/sds-node-configurator";

#[derive(Default)]
pub struct Resources {
    /// Only this node's. The other kinds have no label that names a node.
    pub devices: Cache<BlockDevice>,
    pub filters: Cache<BlockDeviceFilter>,
    pub groups: Cache<LVMVolumeGroup>,
    pub volumes: Cache<LVMLogicalVolume>,
    pub snapshots: Cache<LVMLogicalVolumeSnapshot>,
    /// This kind and the next are not waited for: all else works without leave to read them.
    pub sets: Cache<LVMVolumeGroupSet>,
    pub own_node: Cache<Node>,
}

impl Resources {
    /// A kind that has not been listed yet.
    pub fn awaited(&self) -> Option<&'static str> {
        let kinds = [
            ("BlockDevices", self.devices.is_listed()),
            ("BlockDeviceFilters", self.filters.is_listed()),
            ("LVMVolumeGroups", self.groups.is_listed()),
            ("LVMLogicalVolumes", self.volumes.is_listed()),
            ("LVMLogicalVolumeSnapshots", self.snapshots.is_listed()),
        ];
        kinds.into_iter().find_map(|(kind, listed)| (!listed).then_some(kind))
    }

    pub fn groups_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Rc<LVMVolumeGroup>> {
        self.groups.iter().filter(move |group| node_of(group) == node)
    }
}

pub fn node_of(group: &LVMVolumeGroup) -> &str {
    group.spec.local.as_ref().map_or("", |local| &local.node_name)
}

/// A kind that the agent watches and caches.
pub trait Kind:
    Resource<DynamicType = (), Scope = ClusterResourceScope>
    + Clone
    + Debug
    + PartialEq
    + Serialize
    + DeserializeOwned
    + Send
    + Unpin
    + 'static
{
    fn cache(resources: &mut Resources) -> &mut Cache<Self>;
    fn change(update: Update<Self>) -> Change;

    fn is_deleted(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    fn has_finalizer(&self) -> bool {
        self.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
    }

    /// Deleted, and no other controller's finalizer holds it back.
    fn is_due_for_removal(&self) -> bool {
        self.is_deleted() && self.finalizers().iter().all(|finalizer| finalizer == FINALIZER)
    }
}

macro_rules! kinds {
    ($($variant:ident($kind:ty) in $field:ident),*) => {
        /// What a watcher saw.
        pub enum Change {
            $($variant(Update<$kind>)),*
        }
        $(impl Kind for $kind {
            fn cache(resources: &mut Resources) -> &mut Cache<Self> {
                &mut resources.$field
            }
            fn change(update: Update<Self>) -> Change {
                Change::$variant(update)
            }
        })*
    };
}

kinds!(
    Device(BlockDevice) in devices,
    Filter(BlockDeviceFilter) in filters,
    Group(LVMVolumeGroup) in groups,
    Volume(LVMLogicalVolume) in volumes,
    Snapshot(LVMLogicalVolumeSnapshot) in snapshots,
    Set(LVMVolumeGroupSet) in sets,
    OwnNode(Node) in own_node
);

impl actix::Message for Change {
    type Result = ();
}
