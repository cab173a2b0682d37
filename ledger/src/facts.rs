//! What the ledger is told about the cluster: each object cut down to what decisions need.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::bytes::round_up;
use crate::labels::{Labels, Selector};
use crate::{DriverId, Id, Strategy, VolumeName};

/// The present state of one object.
#[derive(Debug, Clone)]
pub struct Change {
    /// The ID of its name, or of `namespace/name`.
    pub id: Id,
    /// Orders the states of one claim. Other facts are applied in the order that they come.
    pub version: u64,
    pub fact: Fact,
}

/// `None` says that the object is gone.
#[derive(Debug, Clone)]
pub enum Fact {
    Node(Option<Node>),
    /// The pools that one object reports on; empty once it is gone.
    Report(Vec<PoolReport>),
    Volume(Option<Volume>),
    Claim(Option<Claim>),
    Binding(Option<Binding>),
    Class(Option<Box<Class>>),
    Link(Option<Link>),
    AttachLimits(Option<AttachLimits>),
    Mounts(Option<Mounts>),
    /// Whether a driver, identified by its name, publishes its capacity.
    Publishes(DriverId, bool),
    Feature(Feature, bool),
    ReplicaClass(Option<ReplicaClass>),
    ReplicaPool(Option<ReplicaPool>),
    Replicas(Option<Vec<Replica>>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Feature {
    /// Claims of replicated drivers are managed.
    Replication,
    /// Snapshots can be read, so one that cannot be traced to its pool is a reason to refuse.
    Snapshots,
}

#[derive(Debug, Clone)]
pub struct Node {
    pub name: String,
    pub labels: Labels,
    pub zone: Option<Id>,
}

/// What a storage system last said of one pool.
#[derive(Debug, Clone, PartialEq)]
pub struct PoolReport {
    pub name: Arc<str>,
    pub reach: Reach,
    /// Names under which classes and volumes can find the pool on its nodes.
    pub tags: Vec<Arc<str>>,
    pub ready: bool,
    /// Why the figures could not be read.
    pub fault: Option<Arc<str>>,
    /// Not every driver publishes it.
    pub total: Option<i64>,
    pub free: i64,
    /// Volumes take whole multiples of it. `None` if the rounding is unknown.
    pub extent: Option<i64>,
    pub largest_volume: Option<i64>,
    /// A thin pool's data really written, and its real size.
    pub thin_usage: Option<(i64, i64)>,
    /// The longest that a report may take to reflect a volume.
    pub lag: Duration,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Reach {
    Nodes(Vec<String>),
    Selected(Arc<Selector>),
}

/// A logical volume, made or yet to be made.
#[derive(Debug, Clone)]
pub struct Volume {
    /// The name of the PersistentVolume that it backs.
    pub owner: Id,
    pub location: Location,
    /// What it will take.
    pub size: Size,
    pub phase: Phase,
    /// What it takes now, if that is known.
    pub actual_size: Option<i64>,
    /// Made so lately that a report which is found at start-up may not include it.
    pub recent: bool,
}

#[derive(Debug, Clone)]
pub enum Location {
    Pool(String),
    /// Every pool of the node that has the tag.
    Tagged {
        node: String,
        tag: Arc<str>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Size {
    Bytes(i64),
    PercentOfPool(u8),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Pending,
    Created,
    /// The last attempt failed, and it will be tried again.
    Failed,
    /// Being wiped or deleted: it may leave the disk at any moment.
    Leaving,
}

/// Whose volume it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Provider {
    Unstated,
    Other,
    Managed(DriverId),
}

#[derive(Debug, Clone)]
pub struct Claim {
    /// `namespace/name`.
    pub name: Arc<str>,
    /// The name that a volume provisioned for it gets. It follows the UID, so it tells two claims of one
    /// name apart.
    pub own_volume: Id,
    /// The name of its PersistentVolume.
    pub bound_to: Option<VolumeName>,
    pub class: Option<Arc<str>>,
    pub provider: Provider,
    pub request: i64,
    pub block_mode: bool,
    pub selected_node: Option<Arc<str>>,
    pub deleting: bool,
    /// What it is cloned or restored from.
    pub source: Option<Box<Source>>,
}

/// A PersistentVolume.
#[derive(Debug, Clone)]
pub struct Binding {
    pub provider: Provider,
    pub capacity: i64,
    pub affinity: Option<Arc<Selector>>,
    /// As [`Volume::recent`].
    pub recent: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Claim(Id),
    Volume(Id),
    Link(Id),
}

/// One step on the way from a snapshot to where its data lies.
#[derive(Debug, Clone, Default)]
pub struct Link {
    /// Tried in order.
    pub to: Vec<Source>,
    /// Used if none of them leads anywhere.
    pub node: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Class {
    pub name: Arc<str>,
    pub provider: Provider,
    pub placement: Placement,
    pub allowed_topologies: Option<Arc<Selector>>,
    pub strategy: Option<Strategy>,
    pub sizing: Sizing,
    /// For a default class, when it was made, in seconds. The newest of several is the one that counts.
    pub default_since: Option<i64>,
}

/// How the driver picks a pool on a node.
#[derive(Debug, Clone)]
pub enum Placement {
    /// The pool of the first entry whose group is on the node and ready.
    FirstReady(Vec<Listed>),
    /// The pool with this tag. If several have it, any of them may be the one, so all are charged.
    Tagged(Arc<str>),
    /// As `Tagged`, for a driver that has no volume resources and is managed only while it publishes its
    /// capacity. Classes with the same `shared` name draw on the same bytes.
    Published { tag: Arc<str>, shared: Option<Arc<str>> },
    /// Among the pools with a matching tag, the fullest that fits.
    Tightest(TagPattern),
    /// A pool with a matching tag must exist, but there is no budget to hold against.
    Unmetered(TagPattern),
    /// As the [`ReplicaClass`] of the same name says.
    Replicated,
    /// Nothing is known about its space.
    Anywhere,
    /// Why its parameters cannot be used.
    Invalid(Arc<str>),
}

/// A pool in a class's list, and the group that it is in. For a thick pool they are the same.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listed {
    pub group: String,
    pub pool: String,
}

#[derive(Clone)]
pub struct TagPattern(pub Arc<dyn Fn(&str) -> bool + Send + Sync>);

impl fmt::Debug for TagPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("TagPattern")
    }
}

/// How the driver turns a request into a volume's size, before LVM rounds it to extents.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sizing {
    pub filesystem_minimum: i64,
    pub block_minimum: i64,
    /// Replaces a size that is still zero.
    pub if_zero: i64,
    pub step: i64,
    /// A size above it is rounded to multiples of it.
    pub large_step: Option<i64>,
}

impl Sizing {
    pub(crate) fn apply(&self, claim: &Claim) -> i64 {
        let minimum = if claim.block_mode { self.block_minimum } else { self.filesystem_minimum };
        let size = match claim.request.max(minimum) {
            0 => self.if_zero,
            size => size,
        };
        round_up(size, self.large_step.filter(|&large| size > large).unwrap_or(self.step))
    }

    /// The largest request whose volume takes at most `size`.
    pub(crate) fn largest_request(&self, size: i64) -> i64 {
        size - size % self.large_step.filter(|&large| size > large).unwrap_or(self.step).max(1)
    }
}

/// How many volumes of each driver a node can take.
#[derive(Debug, Clone)]
pub struct AttachLimits {
    pub node: String,
    pub limits: Vec<(DriverId, u32)>,
}

/// The claims that a pod uses on its node.
#[derive(Debug, Clone)]
pub struct Mounts {
    pub node: String,
    pub claims: Vec<Id>,
}

#[derive(Debug, Clone)]
pub struct ReplicaClass {
    /// The name of its [`ReplicaPool`].
    pub pool: String,
    pub access: VolumeAccess,
    pub topology: Topology,
    /// Empty allows every zone.
    pub zones: Vec<String>,
    /// How many copies of the data a volume has.
    pub replicas: u8,
    /// Matches the nodes that can use replicated volumes at all, and names the label that it asks for.
    pub required_label: (Arc<Selector>, &'static str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VolumeAccess {
    Local,
    EventuallyLocal,
    PreferablyLocal,
    Any,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topology {
    Ignored,
    Zonal,
    TransZonal,
}

/// The pools that may take a new replica, in order of preference.
#[derive(Debug, Clone)]
pub struct ReplicaPool {
    pub pools: Vec<Listed>,
}

/// One copy of a replicated volume's data.
#[derive(Debug, Clone)]
pub struct Replica {
    pub node: Box<str>,
    pub zone: Option<Id>,
}
