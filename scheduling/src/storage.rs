//! Claims, volumes, classes and what CSI drivers publish. Sizes are in bytes.

use std::sync::Arc;

use crate::selector::{LabelSelector, Labels, NodeSelector};

/// A PersistentVolumeClaim.
#[derive(Debug, Clone, Default)]
pub struct Claim {
    /// `namespace/name`.
    pub name: Arc<str>,
    /// Empty in a manifest.
    pub uid: Arc<str>,
    /// `None` if it names none, or the empty one.
    pub class: Option<Arc<str>>,
    /// The size that it asks for.
    pub request: i64,
    /// What else a volume must offer.
    pub terms: Terms,
    /// The labels that a volume must have.
    pub selector: Option<LabelSelector>,
    /// `spec.volumeName`.
    pub volume: Option<Arc<str>>,
    /// It names its volume, and Kubernetes has not bound the two yet.
    pub only_names_volume: bool,
    /// The node that the scheduler has chosen for its volume.
    pub selected_node: Option<Arc<str>>,
    /// Whether it is being deleted.
    pub deleting: bool,
    /// It is only planned, so it is no fault that it has no volume yet.
    pub supposed: bool,
}

/// What a claim asks of a volume, and a volume offers, besides its size.
#[derive(Debug, Clone, Default)]
pub struct Terms {
    /// Such as `ReadWriteOnce`.
    pub access_modes: Vec<String>,
    /// Its `volumeMode` is `Block`.
    pub block_mode: bool,
    /// Empty for none.
    pub attributes_class: String,
}

/// A PersistentVolume.
#[derive(Debug, Clone, Default)]
pub struct Volume {
    /// Its name.
    pub name: Arc<str>,
    /// All of its labels.
    pub labels: Labels,
    /// The name of its class.
    pub class: Option<Arc<str>>,
    /// Its CSI driver.
    pub driver: Option<Arc<str>>,
    /// Its size.
    pub capacity: i64,
    /// What else it offers.
    pub terms: Terms,
    /// `None` if every node reaches it.
    pub affinity: Option<NodeSelector>,
    /// Its phase is `Available`, and it is not being deleted.
    pub available: bool,
    /// Its `claimRef`.
    pub kept_for: Option<ClaimReference>,
}

/// The claim that a volume is kept for.
#[derive(Debug, Clone)]
pub struct ClaimReference {
    /// `namespace/name`.
    pub name: Arc<str>,
    /// Empty if any claim of that name will do.
    pub uid: Arc<str>,
}

impl Volume {
    pub(crate) fn is_kept_for(&self, claim: &Claim) -> bool {
        self.kept_for
            .as_ref()
            .is_some_and(|it| it.name == claim.name && (it.uid.is_empty() || it.uid == claim.uid))
    }

    /// Whether the scheduler would bind an unbound claim of the same class to it, on a node that reaches it.
    pub(crate) fn suits(&self, claim: &Claim) -> bool {
        let (offered, wanted) = (&self.terms, &claim.terms);
        if self.capacity < claim.request
            || offered.block_mode != wanted.block_mode
            || offered.attributes_class != wanted.attributes_class
        {
            return false;
        }
        if self.kept_for.is_some() {
            return self.is_kept_for(claim);
        }
        claim.selector.as_ref().is_none_or(|selector| selector.matches(&self.labels))
            && wanted.access_modes.iter().all(|mode| offered.access_modes.contains(mode))
    }
}

/// A StorageClass.
#[derive(Debug, Clone)]
pub struct Class {
    /// Its name.
    pub name: Arc<str>,
    /// `None` if its volumes are made by hand.
    pub provisioner: Option<Arc<str>>,
    /// Whether the provisioner is known to be a CSI driver, even with no CSIDriver object.
    pub is_csi: bool,
    /// When its claims get their volumes.
    pub binding: Binding,
    /// `None` if it allows every node.
    pub allowed_topologies: Option<NodeSelector>,
}

/// A class's `volumeBindingMode`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    /// Before any pod is scheduled.
    Immediate,
    /// Once the scheduler has chosen a node.
    WaitForFirstConsumer,
}

/// A CSIDriver.
#[derive(Debug, Clone)]
pub struct Driver {
    /// Its name.
    pub name: Arc<str>,
    /// Whether the scheduler checks its CSIStorageCapacities.
    pub publishes_capacity: bool,
}

/// One driver in a CSINode.
#[derive(Debug, Clone)]
pub struct Registration {
    /// The node's name.
    pub node: Arc<str>,
    /// The driver's name.
    pub driver: Arc<str>,
    /// How many of its volumes the node can use at once.
    pub limit: Option<u32>,
}

/// A CSIStorageCapacity.
#[derive(Debug, Clone)]
pub struct Capacity {
    /// The name of its class.
    pub class: Arc<str>,
    /// The nodes that it is for.
    pub nodes: LabelSelector,
    /// Its `maximumVolumeSize`, or else its `capacity`.
    pub largest_volume: i64,
}
