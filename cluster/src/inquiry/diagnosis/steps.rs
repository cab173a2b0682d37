//! What would remove a plain cause, or one of kube-scheduler's refusals. Most of a pod's spec, and of a claim's, cannot
//! be edited, so each step says where an object must be made again.

use headroom_ledger::Bytes;
use headroom_scheduling::{Amount, Claim, Cluster, Obstacle, Owner, Pod, Refusal, Toleration};

use crate::inquiry::remedies::Origin;
use crate::names::short_name;

pub(super) const HOSTNAME: &str = "kubernetes.io/hostname";
const CONTROL_PLANE_TAINTS: [&str; 2] =
    ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
const CLASSES_NAMED: usize = 5;

pub(super) const DATA_NODE_GONE: &str = "Bring that node back. To start with no data instead, delete the claim and the pod, and create them again.";

pub(super) const NODE_DOWN: &str = "Bring that node back. If it is lost, `headroom plan --without NODE` says which pods lose data, and whether there is room to rebuild them.";

pub(super) const NO_SINGLE_STEP: &str = "No single step was found. A node is listed under its first fault, and may have others: mend one, and ask again.";

/// Ends a step that changes the pod, whose controller would otherwise make it again as it was.
fn in_template(owner: Option<&Owner>) -> String {
    match owner {
        None => String::new(),
        Some(Owner { kind, name }) if &**kind == "Job" => {
            format!(
                " The pod comes from Job {name}, whose template cannot be edited, so create that again too."
            )
        }
        Some(Owner { kind, name }) => {
            format!(" The pod comes from {kind} {name}, so change its template too.")
        }
    }
}

/// Ends a step that makes a claim again, which Kubernetes would otherwise make as it was.
fn in_claim_template(origin: Origin) -> &'static str {
    match origin {
        Origin::Manifest | Origin::Cluster => "",
        Origin::Ephemeral => {
            " The claim is that of an ephemeral volume, so change it in the pod, and create the pod again."
        }
        Origin::StatefulSet => {
            " The claim comes from a StatefulSet's template, which cannot be edited, so delete the StatefulSet with \
             --cascade=orphan, delete the claim and the pod, and create the StatefulSet again."
        }
    }
}

pub(super) fn start_scheduler(name: &str, owner: Option<&Owner>) -> String {
    let template = in_template(owner);
    format!(
        "Start a scheduler named {name}, or create the pod again with the schedulerName of one that runs.{template}"
    )
}

/// What the steps for a pod's obstacles go by. The default is for the service, which knows none of it.
#[derive(Default)]
pub(super) struct Circumstances<'a> {
    /// The names of those that exist.
    pub classes: Vec<&'a str>,
    pub owner: Option<&'a Owner>,
    /// The label that selects the node of the pod's `nodeName`, if the scheduler would let the pod go there.
    pub usable_hostname: Option<&'a str>,
}

/// `origin` tells where a claim comes from, by its name without the namespace.
pub(super) fn for_obstacle(
    obstacle: &Obstacle,
    Circumstances { classes, owner, usable_hostname }: &Circumstances<'_>,
    origin: impl Fn(&str) -> Origin,
) -> Option<String> {
    let template = in_template(*owner);
    let claim_template = |claim| in_claim_template(origin(claim));
    Some(match obstacle {
        Obstacle::PodDeleting => return None,
        Obstacle::Gated { gate } => {
            format!("Remove the gate {gate} from the pod, or wait for whatever set it.")
        }
        Obstacle::NodeNotFound { .. } | Obstacle::NodeNameSet { .. } => match usable_hostname {
            Some(hostname) => {
                format!(
                    "Create the pod again with the nodeSelector {HOSTNAME}={hostname} in place of nodeName.{template}"
                )
            }
            None => format!("Create the pod again without nodeName.{template}"),
        },
        Obstacle::ClaimNotFound { claim } => format!(
            "Create claim {claim}. Kubernetes itself creates that of an ephemeral volume, and the pod's events say why it has not."
        ),
        Obstacle::ClaimDeleting { claim } => {
            format!("Wait until claim {claim} is gone, and create it again.")
        }
        Obstacle::VolumeNotFound { claim, volume } => {
            format!("Restore PersistentVolume {volume}, or create claim {claim} again without it.")
        }
        Obstacle::NotBound { claim, volume } => format!(
            "Check that PersistentVolume {volume} is kept for no other claim, and has the class, size and modes of claim {claim}."
        ),
        Obstacle::NoClass { claim } => {
            format!(
                "Create claim {claim} again with a storageClassName{}.{}",
                listed(classes),
                claim_template(claim)
            )
        }
        Obstacle::ClassNotFound { claim, class } => format!(
            "Create StorageClass {class}, or create claim {claim} again with a class that exists{}.{}",
            listed(classes),
            claim_template(claim)
        ),
        Obstacle::ImmediateClaim { claim, .. } => format!(
            "Create claim {claim} again with a WaitForFirstConsumer class, so that a node with room is chosen, or see in its events why the driver makes no volume.{}",
            claim_template(claim)
        ),
        Obstacle::DriverNotRegistered { driver, .. } => {
            format!(
                "Start the node plugin of {driver}. `kubectl get csinodes -o yaml` shows where it has registered."
            )
        }
        Obstacle::ClaimInUse { pod, .. } => format!("Delete pod {pod}, or wait until it ends."),
    })
}

fn listed(classes: &[&str]) -> String {
    match classes.len() {
        0 => String::new(),
        1..=CLASSES_NAMED => format!(" ({})", classes.join(", ")),
        _ => " (`kubectl get storageclasses` lists them)".into(),
    }
}

/// A node that fails one of the scheduler's checks, and passes all the others.
pub(super) struct NearNode<'a> {
    pub cluster: &'a Cluster,
    pub pod: &'a Pod,
    pub node: &'a str,
    pub refusal: Refusal<'a>,
    /// Whether Headroom checks the space of every claim that the pod has.
    pub is_space_managed: bool,
}

impl NearNode<'_> {
    /// Workloads are kept off such a node on purpose, so no step leads there.
    pub fn is_control_plane(&self) -> bool {
        matches!(self.refusal, Refusal::Taint(taint) if CONTROL_PLANE_TAINTS.contains(&&*taint.key))
    }

    /// `None` if there is none that is sure to work.
    pub fn step(&self) -> Option<String> {
        let node = self.node;
        let again = |change: String| self.create_again(&change);
        match self.refusal {
            Refusal::Cordoned => Some(format!("Run `kubectl uncordon {node}`.")),
            Refusal::Taint(taint) if taint.key.starts_with("node.kubernetes.io/") => {
                Some(format!("Mend {node}, so that Kubernetes lifts the taint {taint}."))
            }
            Refusal::Taint(taint) => self
                .passes_with(|pod| {
                    pod.tolerations.push(Toleration { key: Some(taint.key.clone()), ..Toleration::default() })
                })
                .then(|| self.change_pod(format!("Add a toleration of {taint} to the pod"))),
            Refusal::NodeSelector(label) => self
                .passes_with(|pod| pod.node_selector.0.retain(|it| it != label))
                .then(|| again(format!("without {label} in its nodeSelector"))),
            Refusal::NodeAffinity => self
                .passes_with(|pod| pod.node_affinity = None)
                .then(|| again("without its required node affinity".into())),
            Refusal::SpreadLabel { key } | Refusal::Spread { key, .. } => self
                .passes_with(|pod| pod.spread.retain(|it| *it.topology_key != *key))
                .then(|| again(format!("with whenUnsatisfiable: ScheduleAnyway for {key}"))),
            Refusal::PodAffinity { .. } => Some(again("without its required pod affinity".into())),
            Refusal::AntiAffinity { key, other } | Refusal::OthersAntiAffinity { key, other } => {
                Some(if key == HOSTNAME && self.is_free_to_move() {
                    format!("Add another node like {node}, with room for the pod's claims.")
                } else {
                    format!("Move pod {}, and any like it, out of the {key} of {node}.", other.full_name())
                })
            }
            Refusal::HostPort { user, .. } => Some(format!("Move pod {} off {node}.", user.full_name())),
            Refusal::Insufficient { resource: "pods", left, .. } => {
                Some(format!("Move {} of the pods off {node}.", 1_i64.saturating_sub(left)))
            }
            Refusal::Insufficient { resource, requested, left } => {
                self.free_resource(resource, requested, left)
            }
            Refusal::VolumeLimit { driver, .. } => {
                Some(format!("Move pods with volumes of {driver} off {node}."))
            }
            Refusal::NoVolume(claim) => Some(format!(
                "Create a PersistentVolume of {} or more on {node}, with the class and modes of claim {}.",
                Bytes(claim.request),
                short_name(&claim.name)
            )),
            Refusal::AllowedTopologies(claim) => Some(format!(
                "Add {node} to the allowedTopologies of StorageClass {}.",
                claim.class.as_ref()?
            )),
            Refusal::PinnedElsewhere(claim) => Some(format!(
                "Remove the annotation volume.kubernetes.io/selected-node from claim {}. The pod can then go to {node}.",
                short_name(&claim.name)
            )),
            Refusal::Capacity { claim, .. } => self.publish_capacity(claim),
            Refusal::Gone | Refusal::NodeName | Refusal::VolumeAffinity(_) | Refusal::VolumeZone(_) => None,
        }
    }

    fn create_again(&self, change: &str) -> String {
        self.change_pod(format!("Create the pod again {change}"))
    }

    fn change_pod(&self, how: String) -> String {
        format!("{how}. It can then go to {}.{}", self.node, in_template(self.pod.owner.as_ref()))
    }

    /// A change to the pod also changes which nodes its spread counts, so it is judged again.
    fn passes_with(&self, change: impl FnOnce(&mut Pod)) -> bool {
        let mut pod = self.pod.clone();
        change(&mut pod);
        let judgement = self.cluster.judge(&pod);
        self.cluster.position(self.node).is_some_and(|position| judgement.refusal(position).is_none())
    }

    fn is_free_to_move(&self) -> bool {
        let mut claims = self.pod.claims.iter().filter_map(|name| self.cluster.claim(name));
        claims.all(|claim| claim.volume.is_none() && claim.selected_node.is_none())
    }

    fn free_resource(&self, resource: &str, requested: i64, left: i64) -> Option<String> {
        let (node, lacking) = (self.node, Amount(resource, requested.saturating_sub(left)));
        let total = self.cluster.node(node)?.allocatable.as_ref()?.get(resource).copied().unwrap_or(0);
        if requested <= total {
            Some(format!(
                "Free {lacking} of {resource} on {node}, by moving pods off it or lowering their requests."
            ))
        } else if left > 0 {
            let most = Amount(resource, left);
            Some(self.create_again(&format!("with a request of {most} of {resource} at most")))
        } else {
            Some(format!("Give {node} {lacking} more of {resource}."))
        }
    }

    fn publish_capacity(&self, claim: &Claim) -> Option<String> {
        let class = self.cluster.class(claim.class.as_ref()?)?;
        let (driver, node) = (class.provisioner.as_ref()?, self.node);
        Some(if self.is_space_managed {
            format!(
                "Set storageCapacity: false in CSIDriver {driver}. Headroom finds room on {node}, though the driver publishes too little."
            )
        } else {
            format!(
                "Free or add space on {node}, until {driver} publishes {} for class {}.",
                Bytes(claim.request),
                class.name
            )
        })
    }
}
