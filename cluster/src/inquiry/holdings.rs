//! Every volume of the managed drivers, traced to its claim and its workload. Sizes are in bytes.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use headroom_ledger::details::Details;
use headroom_ledger::facts::{Claim, DataSource, Fact, Phase, Provider};
use headroom_ledger::{Id, Sketch};
use headroom_scheduling::Cluster;
use serde::{Deserialize, Serialize};

use super::residents::{Resident, WorkloadName};
use crate::builtin::claim::CLAIMS;
use crate::builtin::persistent_volume::PERSISTENT_VOLUMES;
use crate::builtin::pod::PODS;
use crate::dump::Dump;
use crate::kind::Stage;
use crate::lenient::{Text, parse};
use crate::metadata::{Identity, or_default_namespace};
use crate::provisioners::Drivers;
use crate::{lenient, scheduler};

lenient! {
    struct VolumeObject { spec = "spec": VolumeSpec, status = "status": VolumeStatus }
    struct VolumeSpec { class = "storageClassName": Text, claim = "claimRef": Option<Identity> }
    struct VolumeStatus { phase = "phase": String }
}

/// What a volume is doing.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum VolumeState {
    /// A pod names its claim, whether or not that pod runs.
    InUse,
    /// No pod names its claim.
    UnusedClaim,
    /// Its claim has been deleted, and its PersistentVolume kept.
    Released,
    /// Its PersistentVolume waits for a claim.
    Available,
    /// Only its driver knows of it.
    NoPersistentVolume,
    /// It is a snapshot.
    Snapshot,
    /// Its driver is deleting it.
    Leaving,
    /// The objects that would tell are missing.
    Unknown,
}

impl VolumeState {
    /// Whether nothing in the cluster uses it.
    pub fn is_reclaimable(self) -> bool {
        matches!(self, Self::UnusedClaim | Self::Released | Self::Available | Self::NoPersistentVolume)
    }
}

/// One volume, with all its replicas.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holding {
    /// The name of its PersistentVolume, or else of its driver's resource.
    pub volume: String,
    /// What it is doing.
    pub state: VolumeState,
    /// `namespace/name`. For a Released volume, the claim that it had.
    pub claim: Option<String>,
    /// The kind of the workload whose pods name the claim.
    pub workload_kind: Option<String>,
    /// Its `namespace/name`. Of several, the first.
    pub workload: Option<String>,
    /// Its StorageClass.
    pub class: Option<String>,
    /// What it takes of its pools.
    pub size: i64,
    /// The nodes that have it.
    pub nodes: Vec<Arc<str>>,
    /// Empty if its driver does not say.
    pub pools: Vec<Arc<str>>,
}

/// A volume as the objects name it, before a ledger has said where it lies.
struct Found {
    name: String,
    /// `None` if it has no PersistentVolume.
    persistent: Option<Persistent>,
    is_snapshot: bool,
    is_leaving: bool,
}

struct Persistent {
    fields: VolumeObject,
    capacity: i64,
    is_managed: bool,
}

/// The volumes of a dump, with the claims and pods that lead to them.
#[doc(hidden)]
pub struct Holdings<'a> {
    dump: &'a Dump,
    volumes: HashMap<Id, Found>,
    /// By the name of the volume that each has, or is being given.
    claims: HashMap<Id, Claim>,
    /// By claim.
    users: HashMap<Arc<str>, WorkloadName>,
    knows_pods: bool,
    /// Whether every claim and every PersistentVolume could be read.
    knows_bindings: bool,
}

impl<'a> Holdings<'a> {
    /// Reads the dump's claims, pods and volumes.
    pub fn find(dump: &'a Dump, drivers: &Drivers) -> Self {
        let (residents, unreadable) = Resident::all(dump);
        let mut holdings = Self {
            dump,
            volumes: HashMap::new(),
            claims: HashMap::new(),
            users: HashMap::new(),
            knows_pods: dump.has(&PODS) && unreadable.is_empty(),
            knows_bindings: dump.has(&CLAIMS) && dump.has(&PERSISTENT_VOLUMES),
        };
        for resident in residents {
            for claim in resident.pod.claims {
                holdings.users.entry(claim.name).or_insert_with(|| resident.workload.clone());
            }
        }
        let mut kinds = drivers.kinds();
        kinds.retain(|&kind| kind.stage != Stage::Reports && !std::ptr::eq(kind, &PODS));
        for kind in kinds {
            for object in dump.objects.iter().filter(|object| object.is(kind)) {
                let json = object.json.get();
                let identity = Identity::read(json).unwrap_or_default();
                match kind.read(drivers, &identity, json, None) {
                    Ok(changes) => {
                        let facts = changes.into_iter().map(|change| (change.id, change.fact));
                        holdings.add(&identity.name, json, facts);
                    }
                    Err(_) if object.is(&CLAIMS) || object.is(&PERSISTENT_VOLUMES) => {
                        holdings.knows_bindings = false;
                    }
                    // The ledger leaves it out too, and says so.
                    Err(_) => {}
                }
            }
        }
        holdings
    }

    /// Takes in the facts of one object. Its details come first.
    fn add(&mut self, name: &str, json: &str, facts: impl Iterator<Item = (Id, Fact)>) {
        let (mut is_snapshot, mut only_names_volume) = (false, false);
        for (id, fact) in facts {
            match fact {
                Fact::Details(Details::Claim(Some(details))) => only_names_volume = details.only_names_volume,
                Fact::Claim(Some(claim)) => {
                    let volume =
                        claim.bound_to.as_ref().map_or(claim.own_volume, |it| Id::of(&it.to_string()));
                    if !only_names_volume || !self.claims.contains_key(&volume) {
                        self.claims.insert(volume, claim);
                    }
                }
                Fact::Binding(Some(volume)) => {
                    let found = self.volume(id, name);
                    found.name = name.into();
                    found.persistent = Some(Persistent {
                        fields: parse(json).unwrap_or_default(),
                        capacity: volume.capacity,
                        is_managed: matches!(volume.provider, Provider::Managed(_)),
                    });
                }
                Fact::Details(Details::Handle(_)) => is_snapshot = true,
                Fact::Details(Details::Snapshot(Some(_))) => self.volume(id, name).is_snapshot = true,
                Fact::Volume(Some(volume)) => {
                    let found = self.volume(volume.owner, name);
                    found.is_snapshot |= is_snapshot;
                    found.is_leaving |= volume.phase == Phase::Leaving;
                }
                _ => {}
            }
        }
    }

    fn volume(&mut self, id: Id, name: &str) -> &mut Found {
        let new = || Found { name: name.into(), persistent: None, is_snapshot: false, is_leaving: false };
        self.volumes.entry(id).or_insert_with(new)
    }

    /// What a sketch must include to place and size them.
    pub fn sources(&self) -> Vec<DataSource> {
        self.volumes.keys().map(|&id| DataSource::Volume(id)).collect()
    }

    /// What the dump lacks for telling whether a volume is used.
    pub(super) fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.dump.is_early_snapshot() {
            notes.push("The states of PersistentVolumes are missing, so none is called Released.".into());
        }
        if !self.knows_pods {
            notes.push("Pods are missing or unreadable, so no claim is called unused.".into());
        }
        if !self.knows_bindings && !self.volumes.is_empty() {
            notes.push(
                "Claims or PersistentVolumes are missing or unreadable, so no volume is said to lack one."
                    .into(),
            );
        }
        notes
    }

    /// Each volume of a managed driver, the largest first.
    pub(super) fn list(&self, sketch: &Sketch) -> Vec<Holding> {
        let (cluster, _) = scheduler::cluster_of(self.dump);
        let mut list = Vec::new();
        for (&id, found) in &self.volumes {
            let Some(place) = Place::of(id, found, sketch, &cluster) else { continue };
            let claim = self.claims.get(&id).filter(|_| !found.is_released());
            let user = claim.and_then(|claim| self.users.get(&claim.name));
            let fields = found.persistent.as_ref().map(|volume| &volume.fields.spec);
            let former_claim = fields.and_then(|spec| spec.claim.as_ref());
            let former_claim =
                former_claim.map(|it| format!("{}/{}", or_default_namespace(&it.namespace), &*it.name));
            let class = fields.map(|spec| &*spec.class).filter(|class| !class.is_empty());
            list.push(Holding {
                volume: found.name.clone(),
                state: self.state(found, claim.is_some(), user.is_some()),
                claim: claim.map(|claim| claim.name.to_string()).or(former_claim),
                workload_kind: user.map(|user| user.kind.clone()),
                workload: user.map(|user| user.name.clone()),
                class: class.or(claim.and_then(|claim| claim.class.as_deref())).map(String::from),
                size: place.size,
                nodes: place.nodes,
                pools: place.pools,
            });
        }
        list.sort_unstable_by(|a, b| (b.size, &a.claim, &a.volume).cmp(&(a.size, &b.claim, &b.volume)));
        list
    }

    fn state(&self, found: &Found, has_claim: bool, has_user: bool) -> VolumeState {
        match &found.persistent {
            _ if has_user => VolumeState::InUse,
            _ if found.is_leaving => VolumeState::Leaving,
            _ if has_claim && self.knows_pods => VolumeState::UnusedClaim,
            _ if has_claim => VolumeState::Unknown,
            _ if found.is_released() => VolumeState::Released,
            Some(volume) if volume.fields.status.phase == "Available" => VolumeState::Available,
            None if found.is_snapshot => VolumeState::Snapshot,
            None if self.knows_bindings => VolumeState::NoPersistentVolume,
            _ => VolumeState::Unknown,
        }
    }
}

impl Found {
    /// A volume has Failed if it was released, and could not be deleted.
    fn is_released(&self) -> bool {
        self.persistent.as_ref().is_some_and(|it| matches!(&*it.fields.status.phase, "Released" | "Failed"))
    }
}

struct Place {
    size: i64,
    nodes: Vec<Arc<str>>,
    pools: Vec<Arc<str>>,
}

impl Place {
    /// `None` for a volume that takes nothing of a managed driver.
    fn of(id: Id, found: &Found, sketch: &Sketch, cluster: &Cluster) -> Option<Self> {
        let (copies, mut nodes) = (sketch.copies_of(id), sketch.nodes_with_data(id));
        if !copies.is_empty() {
            let size = copies.iter().fold(0, |sum, copy| copy.size.saturating_add(sum));
            let pools: BTreeSet<_> = copies.into_iter().map(|copy| copy.pool).collect();
            return Some(Self { size, nodes, pools: pools.into_iter().collect() });
        }
        // Its driver has no volume resources, so the PersistentVolume is all there is to go by.
        let persistent = found.persistent.as_ref().filter(|volume| volume.is_managed)?;
        let size = persistent.capacity.saturating_mul(nodes.len().max(1) as i64);
        if nodes.is_empty() {
            nodes = nodes_by_affinity(cluster, &found.name);
        }
        Some(Self { size, nodes, pools: Vec::new() })
    }
}

/// The nodes that can use the PersistentVolume. Empty if it is not tied to any.
pub(super) fn nodes_by_affinity(cluster: &Cluster, volume: &str) -> Vec<Arc<str>> {
    let Some(volume) = cluster.volume(volume).filter(|volume| volume.affinity.is_some()) else {
        return Vec::new();
    };
    cluster.nodes_of_volume(volume).into_iter().map(|node| node.name.clone()).collect()
}
